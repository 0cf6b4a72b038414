#include "core/source/tasks/latecomers.h"

#include <time.h>

#include "core/base/duration.h"

int latecomers_find(Latecomers *late, const ThreadList *before, const ThreadList *after)
{
    FOR_EACH(id, after->ids)
        if (thread_list_find(before, id->tid) == NO_INDEX &&
            array_push(&late->threads.arena, &late->threads.ids, *id) < 0)
            return -ENOMEM;
    return 0;
}

void latecomers_done(Latecomers *late)
{
    thread_list_done(&late->threads);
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

bool latecomers_call_for_retry(Latecomers *late)
{
    if (have_exited(late)) {
        latecomers_done(late);
        return false;
    }

    /* A process may start threads for ever, so tries come at samples 1, 2, 4, 8 and so on. */
    late->n_samples++;
    return (late->n_samples & (late->n_samples - 1)) == 0;
}
