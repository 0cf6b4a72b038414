/*
 * kernel_time_advance() does not fit these times. It is for a sum that only grows, and refuses any fall of
 * more than a few ticks. Ours fall by any amount in the normal course of things, as processes and threads
 * come and go. It also refuses a step that is booked more than a few seconds late, and a starved thread's
 * wait can be. So the total since the first look is held against the time that there was, and not each step.
 */
#include "daemon/ctl/why/task_times.h"

#include <math.h>

#include "core/base/duration.h"
#include "core/base/file.h"
#include "core/kernel/kernel_time.h"

/* A process's own time, and that of the children which it has waited for. So those that end are not lost. */
static double read_running(pid_t pid)
{
    enum { FIELDS_FROM_NAME_TO_USER_TIME = 12, N_TIMES = 4 };
    char stat[2048], *field;
    double ticks = 0;

    if (file_read_text(stat, sizeof(stat), "/proc/%d/stat", pid) < 0)
        return 0;
    field = strrchr(stat, ')');
    for (int i = 0; field && i < FIELDS_FROM_NAME_TO_USER_TIME; i++)
        field = strchr(field + 1, ' ');
    for (int i = 0; field && i < N_TIMES; i++)
        ticks += strtod(field, &field);
    return ticks / (double)sysconf(_SC_CLK_TCK);
}

/* The file has the nanoseconds that it has run, and then those that it has waited. */
static double read_waiting(ThreadId id)
{
    char text[128];

    if (file_read_text(text, sizeof(text), "/proc/%d/task/%d/schedstat", id.pid, id.tid) < 0)
        return NAN;
    return strtod(text + strcspn(text, " "), NULL) / 1e9;
}

/* Returns what the thread has waited since the look that gave `before`, or NaN if that cannot be true. */
static double count_wait(ThreadWait *wait, const ThreadWait *before, double elapsed)
{
    /* It falls when another thread takes over the tid, as by exec. */
    double step = fmax(wait->seconds - before->seconds, 0);

    /* A wait is booked when it ends, so one may have begun before the first look. That part is not ours. */
    if (!time_is_possible(before->counted + step, elapsed + LATEST_BOOKING, 1))
        return NAN;
    wait->counted = fmin(before->counted + step, elapsed);
    return wait->counted - before->counted;
}

/*
 * The sum falls for one look if a child is reaped while we read, and for good if one is orphaned or the
 * kernel's books step back. In that case it goes on from where it is.
 */
static void count_running(TaskTimes *times, double ran, double elapsed)
{
    double total = ran - times->ran_before;

    if (isnan(times->running))
        return;
    if (total < times->running) {
        if (times->has_fallen)
            times->ran_before = ran - times->running;
        times->has_fallen = !times->has_fallen;
        return;
    }
    times->has_fallen = false;
    times->running = time_is_possible(total, elapsed, count_possible_cpus()) ? total : NAN;
}

void task_times_look(TaskTimes *times, const Process *process)
{
    CLEANUP(thread_list_done) ThreadList list = { 0 };
    bool is_first = times->began_at == 0;
    uint64_t now = monotonic_now();
    TaskTimes next = *times;
    size_t known = 0;
    double ran = 0;

    if (process_list_threads(process, true, &list) < 0)
        return;
    next.arena = (Arena){ 0 };
    memset(&next.threads, 0, sizeof(next.threads));
    if (is_first) {
        next.began_at = now;
        next.waiting = (Delay){ NAN, NAN };
    }

    double elapsed = (double)(monotonic_now() - next.began_at) / SECOND;
    FOR_EACH(id, list.ids) {
        ThreadWait wait = { .tid = id->tid, .seconds = read_waiting(*id) };
        ThreadWait before = { .seconds = is_first ? wait.seconds : 0 };

        ran += id->tid == id->pid ? read_running(id->pid) : 0;
        while (known < times->threads.n && times->threads.items[known].tid < id->tid)
            known++;
        if (known < times->threads.n && times->threads.items[known].tid == id->tid)
            before = times->threads.items[known];
        if (isnan(wait.seconds) || delay_has_gap(next.waiting))
            continue;

        double step = count_wait(&wait, &before, elapsed);
        if (array_push(&next.arena, &next.threads, wait) < 0)
            continue;
        next.waiting.total = fmax(next.waiting.total, 0) + fmax(step, 0);
        next.waiting.recent = isnan(step) ? NAN : next.waiting.total;
    }
    if (is_first)
        next.ran_before = ran;
    count_running(&next, ran, elapsed);
    task_times_done(times);
    *times = next;
}

void task_times_done(TaskTimes *times)
{
    arena_done(&times->arena);
}
