#include "daemon/collector/bus/thread.h"

#include <semaphore.h>

#include "core/base/duration.h"

#define STOP_PATIENCE (300 * MILLISECOND)

struct BusThread {
    BusService service;
    Mailbox *outbox, inbox;
    sd_event *loop;
    Bus *bus;
    pthread_t thread;
    bool is_running, is_stopping;
    _Atomic BusKind kind;
    Letter select, announce, stop;
};

DEFINE_CLEANUP(BusThread *, bus_thread_free)

/* A call of the service for which the thread waits. All are quick. */
typedef struct Call {
    Letter letter;
    enum { CALL_GET_FRAME, CALL_RESET, CALL_SET_PAUSED, CALL_UNWATCH, CALL_SUBMIT } kind;
    const BusService *service;
    sem_t returned;
    int result;

    const FrameRequest *frame_request;
    Frame **frame;
    const char *reason;
    uint64_t ends_at;
    pid_t pid;
    BusRequest *request;
} Call;

static void on_call(Letter *letter)
{
    Call *call = CONTAINER_OF(letter, Call, letter);
    const BusService *service = call->service;

    switch (call->kind) {
    case CALL_GET_FRAME:
        call->result = service->get_frame(service->context, call->frame_request, call->frame);
        break;
    case CALL_RESET:
        service->reset(service->context);
        break;
    case CALL_SET_PAUSED:
        service->set_paused(service->context, call->reason, call->ends_at);
        break;
    case CALL_UNWATCH:
        call->result = service->unwatch(service->context, call->pid);
        break;
    case CALL_SUBMIT:
        service->submit(service->context, call->request);
        break;
    }
    sem_post(&call->returned);
}

static int call_on_loop(BusThread *thread, Call call)
{
    call.letter.open = on_call;
    call.service = &thread->service;
    sem_init(&call.returned, false, 0);
    mailbox_post(thread->outbox, &call.letter);
    while (sem_wait(&call.returned) < 0)
        continue;
    sem_destroy(&call.returned);
    return call.result;
}

static int get_frame(void *thread, const FrameRequest *request, Frame **out)
{
    return call_on_loop(thread, (Call){ .kind = CALL_GET_FRAME, .frame_request = request, .frame = out });
}

static void reset(void *thread)
{
    call_on_loop(thread, (Call){ .kind = CALL_RESET });
}

static void set_paused(void *thread, const char *reason, uint64_t ends_at)
{
    call_on_loop(thread, (Call){ .kind = CALL_SET_PAUSED, .reason = reason, .ends_at = ends_at });
}

static bool unwatch(void *thread, pid_t pid)
{
    return call_on_loop(thread, (Call){ .kind = CALL_UNWATCH, .pid = pid });
}

static void submit(void *context, BusRequest *request)
{
    BusThread *thread = context;

    request->mailbox = &thread->inbox;
    call_on_loop(thread, (Call){ .kind = CALL_SUBMIT, .request = request });
}

static void on_select(Letter *letter)
{
    BusThread *thread = CONTAINER_OF(letter, BusThread, select);

    bus_select(thread->bus, thread->kind);
}

static void on_announce(Letter *letter)
{
    CpuSet cpus;

    if (cpu_set_get_affinity(&cpus, getpid()) == 0)
        cpu_set_confine_caller(&cpus);
    bus_announce(CONTAINER_OF(letter, BusThread, announce)->bus);
}

static void on_stop(Letter *letter)
{
    CONTAINER_OF(letter, BusThread, stop)->is_stopping = true;
}

int bus_thread_new(BusThread **out, Mailbox *mailbox, const BusService *service)
{
    CLEANUP(bus_thread_freep) BusThread *thread = malloc(sizeof(*thread));
    if (!thread)
        return -ENOMEM;

    *thread = (BusThread){
        .service = *service,
        .outbox = mailbox,
        .kind = BUS_NONE,
        .select.open = on_select,
        .announce.open = on_announce,
        .stop.open = on_stop,
    };
    int r = sd_event_new(&thread->loop);
    if (r >= 0)
        r = mailbox_init(&thread->inbox, thread->loop);
    if (r >= 0)
        r = bus_new(&thread->bus, thread->loop,
                    &(BusService){ get_frame, reset, set_paused, unwatch, submit, thread });
    if (r < 0)
        return r;
    *out = STEAL(thread);
    return 0;
}

/* Turn by turn, since the end of sd_event_loop() would wait until a bus has read all that it is sent. */
static void *run(void *context)
{
    BusThread *thread = context;

    while (!thread->is_stopping)
        if (sd_event_run(thread->loop, UINT64_MAX) < 0)
            usleep(STOP_PATIENCE / MICROSECOND);
    return NULL;
}

int bus_thread_start(BusThread *thread)
{
    thread->is_running = pthread_create(&thread->thread, NULL, run, thread) == 0;
    return thread->is_running ? 0 : -ENOMEM;
}

bool bus_thread_stop(BusThread *thread)
{
    uint64_t deadline = monotonic_now() + STOP_PATIENCE;

    mailbox_post(&thread->inbox, &thread->stop);
    while (thread->is_running && monotonic_now() < deadline) {
        mailbox_empty(thread->outbox); /* it may be waiting for us */
        thread->is_running = pthread_tryjoin_np(thread->thread, NULL) != 0;
        if (thread->is_running)
            usleep(MILLISECOND / MICROSECOND);
    }
    return !thread->is_running;
}

void bus_thread_free(BusThread *thread)
{
    if (!thread)
        return;
    assert(!thread->is_running);
    bus_free(thread->bus);
    mailbox_done(&thread->inbox);
    sd_event_unref(thread->loop);
    free(thread);
}

void bus_thread_select(BusThread *thread, BusKind kind)
{
    thread->kind = kind;
    mailbox_post(&thread->inbox, &thread->select);
}

void bus_thread_announce(BusThread *thread)
{
    mailbox_post(&thread->inbox, &thread->announce);
}

bool bus_thread_is_settled(const BusThread *thread)
{
    return thread->kind == BUS_NONE || bus_has_tried(thread->bus);
}
