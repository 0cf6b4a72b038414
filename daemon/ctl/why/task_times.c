#include "daemon/ctl/why/task_times.h"

#include <math.h>

#include "core/base/file.h"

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

void task_times_look(TaskTimes *times, const Process *process)
{
    CLEANUP(thread_list_done) ThreadList list = { 0 };
    TaskTimes next = { .running = times->running,
                       .waiting = times->has_looked ? times->waiting : NAN,
                       .has_looked = true };
    size_t known = 0;
    double ran = 0;

    if (process_list_threads(process, true, &list) < 0)
        return;
    FOR_EACH(id, list.ids) {
        ThreadWait wait = { id->tid, read_waiting(*id) };

        ran += id->tid == id->pid ? read_running(id->pid) : 0;
        if (isnan(wait.seconds) || array_push(&next.arena, &next.threads, wait) < 0)
            continue;
        while (known < times->threads.n && times->threads.items[known].tid < id->tid)
            known++;

        double before = times->has_looked ? 0 : wait.seconds;
        if (known < times->threads.n && times->threads.items[known].tid == id->tid)
            before = times->threads.items[known].seconds;
        next.waiting = fmax(next.waiting, 0) + fmax(wait.seconds - before, 0);
    }
    next.ran_before = times->has_looked ? times->ran_before : ran;
    next.running = fmax(next.running, ran - next.ran_before);
    task_times_done(times);
    *times = next;
}

void task_times_done(TaskTimes *times)
{
    arena_done(&times->arena);
}
