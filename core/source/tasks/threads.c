#include "core/source/tasks/threads.h"

/* Its Usage for one CPU is made when it first runs there, and covers the same time as the one for all. */
static Usage *usage_on(Thread *thread, UsageSet *usages, int cpu)
{
    if (thread->by_cpu && !thread->by_cpu[cpu])
        thread->by_cpu[cpu] = usage_new(usages, NULL, thread->usage->since);
    return thread->by_cpu ? thread->by_cpu[cpu] : NULL;
}

static void thread_read(Thread *thread, Threads *threads)
{
    for (size_t i = 0; i < thread->counters.n_sites; i++) {
        const uint64_t *delta = task_counters_read(&thread->counters, i, threads->usages, threads->kernel);
        int cpu = thread->counters.sites[i].set.cpu;
        Usage *on_cpu = delta[DELTA_TIME] > 0 ? usage_on(thread, threads->usages, cpu) : NULL;

        usage_add(thread->usage, threads->usages, cpu, delta);
        if (on_cpu)
            usage_add(on_cpu, threads->usages, cpu, delta);
    }
}

static void thread_end(Thread *thread, Threads *threads)
{
    if (thread->ended_at != 0)
        return;
    thread->ended_at = threads->kernel->now(threads->kernel);
    threads->n_living--;
    threads->budget->used -= thread->counters.n_descriptors;
    task_counters_close(&thread->counters, threads->kernel);
}

static void thread_free(Thread *thread, Threads *threads)
{
    thread_end(thread, threads);
    TAILQ_REMOVE(&threads->all, thread, link);
    for (size_t cpu = 0; thread->by_cpu && cpu < cpu_set_end(&threads->usages->plan->layout.selected); cpu++)
        usage_free(thread->by_cpu[cpu]);
    free(thread->by_cpu);
    usage_free(thread->usage);
    free(thread);
}

/* Also takes note of a new name. */
static bool thread_lives(Thread *thread)
{
    ThreadFacts now;

    int r = thread_read_facts(thread->id, &now);
    if (r < 0)
        return r != -ESRCH;
    if (now.born != thread->facts.born)
        return false;
    thread->facts = now;
    return !now.has_exited;
}

static int thread_open(Thread *thread, Threads *threads, bool at_exec)
{
    const Plan *plan = threads->usages->plan;
    Target target = { .kind = TARGET_TASK, .id = thread->id.tid, .starts_at_exec = at_exec };
    DescriptorBudget *budget = threads->budget;

    /* Telling CPUs apart is a luxury, which must not take the descriptors that later threads need. */
    bool by_cpu =
        !task_counters_may_roam(plan) ||
        (threads->by_cpu && budget->used + task_counters_descriptors(plan, true) <= budget->limit / 2);
    if (budget->used + task_counters_descriptors(plan, by_cpu) > budget->limit)
        return -EMFILE;

    thread->usage = usage_new(threads->usages, NULL, threads->kernel->now(threads->kernel));
    if (by_cpu && threads->by_cpu)
        thread->by_cpu = calloc(cpu_set_end(&plan->layout.selected), sizeof(Usage *));
    if (!thread->usage)
        return -ENOMEM;

    int r = task_counters_open(&thread->counters, threads->usages, threads->kernel, target, by_cpu);
    budget->used += thread->counters.n_descriptors;
    return r;
}

/* -ESRCH if it is gone, or if its tid changed hands while the counters were being opened. */
static int add_thread(Threads *threads, const Process *process, ThreadId id, bool at_exec)
{
    ThreadFacts facts;

    if (threads->n_living >= threads->limit)
        return -EMFILE;
    int r = thread_read_facts(id, &facts);
    if (r < 0)
        return r;
    if (facts.has_exited)
        return -ESRCH;

    Thread *thread = calloc(1, sizeof(*thread));
    if (!thread)
        return -ENOMEM;
    *thread = (Thread){ .id = id, .facts = facts };
    TAILQ_INSERT_TAIL(&threads->all, thread, link);
    threads->n_living++;

    r = thread_open(thread, threads, at_exec);
    if (r == 0 && (!thread_lives(thread) || process_has_exited(process)))
        r = -ESRCH;
    if (r < 0)
        thread_free(thread, threads);
    return r;
}

void threads_update(Threads *threads, const Process *process, const ThreadList *list, bool at_exec)
{
    CLEANUP(freep) bool *is_known = calloc(list->ids.n + 1, sizeof(*is_known));
    bool all_gone = process_has_exited(process);

    FOR_EACH_THREAD(thread, threads) {
        if (thread->ended_at != 0)
            continue;
        size_t index = thread_list_find(list, thread->id.tid);
        if (!thread_lives(thread) || all_gone) {
            thread_read(thread, threads);
            thread_end(thread, threads);
        } else if (is_known && index != NO_INDEX) {
            is_known[index] = true;
        }
    }

    threads->n_left_out = 0;
    for (size_t i = 0; is_known && i < list->ids.n; i++) {
        int r = is_known[i] ? 0 : add_thread(threads, process, list->ids.items[i], at_exec);
        threads->n_left_out += r < 0 && r != -ESRCH && r != -ENODEV; /* both are for one that exits */
    }
}

void threads_read(Threads *threads)
{
    FOR_EACH_THREAD(thread, threads)
        thread_read(thread, threads);
}

void threads_forget(Threads *threads, uint64_t ended_before)
{
    for (Thread *thread = TAILQ_FIRST(&threads->all), *next; thread; thread = next) {
        next = TAILQ_NEXT(thread, link);
        if (thread->ended_at != 0 && thread->ended_at < ended_before)
            thread_free(thread, threads);
    }
}

void threads_limit_ended(Threads *threads, size_t most)
{
    size_t n = 0;

    FOR_EACH_THREAD(thread, threads)
        n += thread->ended_at != 0;
    for (Thread *thread = TAILQ_FIRST(&threads->all), *next; thread && n > most; thread = next) {
        next = TAILQ_NEXT(thread, link);
        if (thread->ended_at != 0) {
            thread_free(thread, threads);
            n--;
        }
    }
}

void threads_clear(Threads *threads)
{
    FOR_EACH_THREAD(thread, threads)
        thread_end(thread, threads);
    threads_forget(threads, UINT64_MAX);
    threads->n_left_out = 0;
}

const Thread *threads_find(const Threads *threads, pid_t tid)
{
    const Thread *latest = NULL;

    FOR_EACH_THREAD(thread, threads)
        if (thread->id.tid == tid)
            latest = thread;
    return latest;
}
