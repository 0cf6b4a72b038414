/*
 * A thread's schedstat goes when the thread does. Its running time lives on in its process and then in the
 * parent, but its waiting is lost from the last look on.
 *
 * kernel_time_advance() does not fit these times. It is for a sum that only grows, and ours fall by any
 * amount as processes come and go. It also refuses a step that is booked more than a few seconds late, and a
 * starved thread's wait can be. So the total since the first look is held against the time that there was.
 */
#include "core/source/scheduler/process_times.h"

#include <math.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "core/base/duration.h"
#include "core/base/file.h"
#include "core/kernel/kernel_time.h"

/* In seconds: more than can come from rounding to ticks. */
#define MUCH_UNSEEN 0.1

/* The schedstat of a thread that runs moves at least once a second, even on a CPU without ticks. */
#define LONGER_THAN_ANY_TICK (1200 * MILLISECOND)

static int read_schedstat(ThreadId id, ThreadTimes *thread)
{
    char text[128], *rest;

    int r = file_read_text(text, sizeof(text), "/proc/%d/task/%d/schedstat", id.pid, id.tid);
    if (r < 0)
        return r;
    *thread = (ThreadTimes){ .pid = id.pid, .tid = id.tid };
    thread->ran = strtod(text, &rest) / 1e9;
    thread->waited = strtod(rest, NULL) / 1e9;
    return 0;
}

/* A zombie still has its pid and its books. Once it is reaped, the pid may be another's. */
static bool is_reaped(const Process *process)
{
    return syscall(SYS_pidfd_send_signal, process->pidfd, 0, NULL, 0) < 0 && errno == ESRCH;
}

static bool is_subreaper(void)
{
    int is_set = 0;

    return prctl(PR_GET_CHILD_SUBREAPER, &is_set) == 0 && is_set;
}

static int list_family(pid_t pid, ThreadList *list)
{
    size_t root = (size_t)pid;

    return threads_list_families(&(Indices){ .items = &root, .n = 1 }, list);
}

/* Notes what is in a subreaper's family, but not in that of the process. */
static int find_unrelated(const Process *process, ProcessTimes *times)
{
    CLEANUP(thread_list_done) ThreadList ours = { 0 };
    CLEANUP(thread_list_done) ThreadList related = { 0 };

    if (list_family(getpid(), &ours) < 0 || list_family(process->pid, &related) < 0)
        return -ENOMEM;
    FOR_EACH(id, ours.ids)
        if (thread_list_find(&related, id->tid) == NO_INDEX &&
            indices_add(&times->arena, &times->unrelated, (size_t)id->pid) < 0)
            return -ENOMEM;
    return 0;
}

static int keep_unrelated(const ProcessTimes *before, ProcessTimes *times)
{
    FOR_EACH(pid, before->unrelated)
        if (array_push(&times->arena, &times->unrelated, *pid) < 0)
            return -ENOMEM;
    return 0;
}

static int list_threads(const Process *process, const ProcessTimes *before, bool with_ours, ThreadList *list)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    Indices roots = { 0 };

    if (with_ours && array_push(&arena, &roots, (size_t)getpid()) < 0)
        return -ENOMEM;
    if (array_push(&arena, &roots, (size_t)process->pid) < 0)
        return -ENOMEM;
    FOR_EACH(thread, before->threads)
        if (thread->tid == thread->pid && array_push(&arena, &roots, (size_t)thread->pid) < 0)
            return -ENOMEM;
    return threads_list_families(&roots, list);
}

/* The running time of the orphans that a subreaper has reaped. */
static double time_of_reaped_orphans(void)
{
    struct rusage usage;

    if (getrusage(RUSAGE_CHILDREN, &usage) < 0)
        return 0;
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static int read_threads(const Process *process, const ProcessTimes *before, ProcessTimes *times,
                        double *ticks)
{
    CLEANUP(thread_list_done) ThreadList list = { 0 };
    bool is_first = before->began_at == 0;

    if (is_first)
        times->is_subreaper = is_subreaper();
    int r = is_first && times->is_subreaper ? find_unrelated(process, times) : keep_unrelated(before, times);
    if (r < 0)
        return r;
    r = list_threads(process, before, times->is_subreaper, &list);
    if (r < 0)
        return r;

    *ticks = times->is_subreaper ? time_of_reaped_orphans() : 0;
    FOR_EACH(id, list.ids) {
        ThreadTimes thread;

        if (indices_find(&times->unrelated, (size_t)id->pid) != NO_INDEX)
            continue;
        if (id->tid == id->pid)
            *ticks += process_cpu_seconds(id->pid);
        if (read_schedstat(*id, &thread) == 0 && array_push(&times->arena, &times->threads, thread) < 0)
            return -ENOMEM;
    }
    return is_reaped(process) ? -ESRCH : 0;
}

static int compare_tids(const void *a, const void *b)
{
    return ((const ThreadTimes *)a)->tid - ((const ThreadTimes *)b)->tid;
}

/* A thread that was not there at that look began with nothing. */
static ThreadTimes find_thread(const ProcessTimes *times, const ThreadTimes *thread)
{
    const ThreadTimes *found = NULL;

    if (times->threads.n > 0)
        found = bsearch(thread, times->threads.items, times->threads.n, sizeof(*thread), compare_tids);
    return found ? *found : (ThreadTimes){ 0 };
}

/* A thread that is starved outright has no wait that ends, and would pass for idle. */
static void find_unbooked_wait(ThreadTimes *thread, const ThreadTimes *before, uint64_t now)
{
    ThreadFacts facts;

    if (thread->ran != before->ran || thread->waited != before->waited)
        return;
    if (thread_read_facts((ThreadId){ thread->pid, thread->tid }, &facts) < 0 || !facts.is_runnable)
        return;

    thread->stalled_since = before->stalled_since ?: now;
    if (now - thread->stalled_since >= LONGER_THAN_ANY_TICK)
        thread->unbooked = (double)(now - thread->stalled_since) / SECOND;
}

/* Returns what the thread has waited since the look that gave `before`, or NaN if that cannot be true. */
static double count_waiting(ThreadTimes *thread, const ThreadTimes *before, double elapsed)
{
    double step = (thread->waited + thread->unbooked) - (before->waited + before->unbooked);

    /* It falls when another thread takes over the tid, as by exec. */
    double total = before->counted + fmax(step, 0);

    /* A wait that we have seen going on is real, however long it turns out to be. */
    thread->counted = before->counted;
    if (before->stalled_since == 0 && !time_is_possible(total, elapsed + LATEST_BOOKING, 1))
        return NAN;

    /* A wait is booked when it ends, so one may have begun before the first look. That part is not ours. */
    double off_cpu = elapsed - (thread->ran - thread->ran_before);
    thread->counted = fmax(fmin(total, fmin(off_cpu, elapsed)), before->counted);
    return thread->counted - before->counted;
}

/*
 * The sum falls for one look if a child is reaped while we read, and for good if one is orphaned or the
 * kernel's books step back. In that case it goes on from where it is.
 */
static void count_ticks(ProcessTimes *times, double ticks)
{
    double total = ticks - times->ticks_before;

    if (total >= times->ran_in_ticks) {
        times->ran_in_ticks = total;
        times->ticks_have_fallen = false;
    } else if (times->ticks_have_fallen) {
        times->ticks_before = ticks - times->ran_in_ticks;
        times->ticks_have_fallen = false;
    } else {
        times->ticks_have_fallen = true;
    }
}

static double running_so_far(const ProcessTimes *times)
{
    return fmax(times->ran_in_sight, times->ran_in_ticks);
}

static void count_step(ProcessTimes *times, const ProcessTimes *before, double ticks, ProcessStep *step)
{
    uint64_t now = monotonic_now();
    double elapsed = (double)(now - times->began_at) / SECOND;

    FOR_EACH(thread, times->threads) {
        ThreadTimes earlier = find_thread(before, thread);

        thread->ran_before = earlier.ran_before;
        find_unbooked_wait(thread, &earlier, now);
        times->ran_in_sight += fmax(thread->ran - earlier.ran, 0);
        step->waiting += count_waiting(thread, &earlier, elapsed);
    }
    count_ticks(times, ticks);

    step->running = running_so_far(times) - running_so_far(before);
    if (!time_is_possible(running_so_far(times), elapsed, count_possible_cpus()))
        step->running = NAN;

    /* If most of the work was done by threads that came and went between two looks, so was most waiting. */
    double unseen = times->ran_in_ticks - times->ran_in_sight;
    if (unseen > MUCH_UNSEEN && unseen > times->ran_in_sight)
        step->waiting = NAN;
}

int process_times_look(ProcessTimes *times, const Process *process, ProcessStep *step)
{
    CLEANUP(process_times_done) ProcessTimes next = *times;
    double ticks;

    next.arena = (Arena){ 0 };
    memset(&next.threads, 0, sizeof(next.threads));
    next.unrelated = (Indices){ 0 };
    int r = read_threads(process, times, &next, &ticks);
    if (r < 0)
        return r;

    *step = (ProcessStep){ .knows_waiting = next.threads.n > 0 };
    if (times->began_at == 0) {
        next.began_at = monotonic_now();
        next.ticks_before = ticks;
        FOR_EACH(thread, next.threads)
            thread->ran_before = thread->ran;
    } else {
        count_step(&next, times, ticks, step);
    }
    SWAP(*times, next);
    return 0;
}

void process_times_done(ProcessTimes *times)
{
    arena_done(&times->arena);
    *times = (ProcessTimes){ 0 };
}
