/*
 * Takes the place of worker.c and bus/thread.c in daemon/collector. All runs on one thread, so that calls
 * come in the same order in every run.
 */
#include "daemon/collector/bus/thread.h"
#include "daemon/collector/planning.h"
#include "daemon/collector/worker.h"
#include "tests/faults/inject.h"

struct BusThread {
    Bus *bus;
    BusKind kind;
};

static void on_finished(Letter *letter)
{
    Worker *worker = CONTAINER_OF(letter, Worker, letter);

    worker->is_busy = false;
    worker->done(worker->context);
}

void real_planning_run(Planning *planning) __asm__("__real_planning_run");
void our_planning_run(Planning *planning) __asm__("__wrap_planning_run");

void our_planning_run(Planning *planning)
{
    bool was_armed = injector.armed;

    if (injector.plans_as_one_call) {
        static void *volatile block;

        block = malloc(1);
        if (!block) {
            planning->result = error_set(&planning->error, -ENOMEM, "%s", strerror(ENOMEM));
            return;
        }
        free(block);
        injector.armed = false;
    }
    real_planning_run(planning);
    injector.armed = was_armed;
}

int worker_start(Worker *worker)
{
    worker->is_busy = true;
    worker->work(worker->context);
    worker->letter.open = on_finished;
    mailbox_post(worker->mailbox, &worker->letter);
    return 0;
}

int bus_thread_new(BusThread **out, Mailbox *mailbox, const BusService *service)
{
    *out = calloc(1, sizeof(**out));
    return *out ? bus_new(&(*out)->bus, sd_event_source_get_event(mailbox->bell), service) : -ENOMEM;
}

int bus_thread_start(BusThread *thread)
{
    return 0;
}

bool bus_thread_stop(BusThread *thread)
{
    return true;
}

void bus_thread_free(BusThread *thread)
{
    if (thread)
        bus_free(thread->bus);
    free(thread);
}

void bus_thread_select(BusThread *thread, BusKind kind)
{
    thread->kind = kind;
    bus_select(thread->bus, kind);
}

void bus_thread_announce(BusThread *thread)
{
    bus_announce(thread->bus);
}

bool bus_thread_is_settled(const BusThread *thread)
{
    return thread->kind == BUS_NONE || bus_has_tried(thread->bus);
}
