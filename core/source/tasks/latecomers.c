#include "core/source/tasks/latecomers.h"

#include <time.h>

#include "core/base/duration.h"

static int add_unknown(Latecomers *late, const ThreadList *list)
{
    FOR_EACH(id, list->ids)
        if (thread_list_find(&late->known, id->tid) == NO_INDEX &&
            array_push(&late->threads.arena, &late->threads.ids, *id) < 0)
            return -ENOMEM;
    return 0;
}

int latecomers_find(Latecomers *late, ThreadList *before, const ThreadList *after)
{
    SWAP(late->known, *before);
    return add_unknown(late, after);
}

void latecomers_done(Latecomers *late)
{
    thread_list_done(&late->threads);
    thread_list_done(&late->known);
    *late = (Latecomers){ .n_samples = 0 };
}

/* Of all its threads, past and present; 0 once it is gone. */
static uint64_t read_cpu_clock(const Process *process)
{
    struct timespec time;
    clockid_t clock;

    if (clock_getcpuclockid(process->pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
        return 0;
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

void latecomers_start_clock(Latecomers *late, const Process *process)
{
    if (latecomers_exist(late))
        late->explained = read_cpu_clock(process);
}

uint64_t latecomers_find_missed_time(Latecomers *late, const Process *process, uint64_t counted)
{
    uint64_t used = read_cpu_clock(process);

    late->explained += counted;
    uint64_t missed = used - MIN(late->explained, used);
    late->explained += missed;
    return missed;
}

static bool have_exited(const Latecomers *late)
{
    ThreadFacts facts;

    FOR_EACH(id, late->threads.ids)
        if (thread_read_facts(*id, &facts) != -ESRCH)
            return false;
    return true;
}

/* A thread without counters has none to hand down. Where all threads are brief, the heirs soon exit too. */
static void pass_to_heirs(Latecomers *late, const Process *process)
{
    CLEANUP(thread_list_done) ThreadList present = { 0 };

    late->threads.ids.n = 0;
    if (late->are_heirs || process_list_threads(process, false, &present) < 0 ||
        add_unknown(late, &present) < 0)
        latecomers_done(late);
    else
        late->are_heirs = true;
}

bool latecomers_call_for_retry(Latecomers *late, const Process *process)
{
    if (have_exited(late)) {
        pass_to_heirs(late, process);
        return false;
    }

    /* A process may start threads for ever, so tries come at samples 1, 2, 4, 8 and so on. */
    late->n_samples++;
    return (late->n_samples & (late->n_samples - 1)) == 0;
}
