/* The tables of watched processes, and of the one process or thread that a request names. */
#include "core/source/tasks/watches.h"

/* The one that it is counted by, which may be an earlier one. */
static const Plan *plan_of(const Watch *watch)
{
    return watch->tracker->usages.plan ?: watch->plan;
}

static Availability find_obstacle(const Watches *watches, const Watch *watch)
{
    if (watches->setup.paused)
        return (Availability){ REASON_PAUSED, "counting is paused" };
    if (watch->failure.message[0] || !watch->tracker->usages.plan)
        return (Availability){ REASON_UNSUPPORTED, error_message(&watch->failure, -ENOMEM) };
    return (Availability){ REASON_OK, NULL };
}

static int report_process(const Watches *watches, const Watch *watch, Frame *frame)
{
    Tracker *tracker = watch->tracker;
    UsageRow row = { tracker_subject(tracker), tracker->usage, SYSTEM_PLACE };
    Availability obstacle = find_obstacle(watches, watch);

    if (!tracker->usages.plan)
        return frame_add_obstacle(frame, watch->plan->schema, SUBJECT_PROCESS, obstacle);

    row.subject.partly_measured = tracker_may_stray(tracker);
    Table *table = usage_set_report(&tracker->usages, frame, SUBJECT_PROCESS, &row, 1, obstacle);
    if (!table)
        return -ENOMEM;
    table->rows[0].threads_counted = (uint32_t)tracker->threads.n_living;
    table->rows[0].threads_left_out = (uint32_t)tracker->threads.n_left_out;
    return 0;
}

/* A thread that is not counted, or no longer, may still be one of a watched process. */
static const Thread *find_thread(const Watches *watches, pid_t tid, const Watch **owner)
{
    const Thread *ended = NULL;

    FOR_EACH_WATCH(watch, watches) {
        const Process *process = &watch->tracker->process;
        const Thread *thread = threads_find(&watch->tracker->threads, tid);
        ThreadFacts facts;

        if (thread_read_facts((ThreadId){ process->pid, tid }, &facts) == 0 && !process_has_exited(process)) {
            *owner = watch;
            return thread && thread->facts.born == facts.born ? thread : NULL;
        }
        if (!thread || ended)
            continue;

        /* One that has exited is answered for, until its tid goes to another. */
        if (thread_read_facts((ThreadId){ tid, tid }, &facts) < 0 || facts.born == thread->facts.born) {
            *owner = watch;
            ended = thread;
        }
    }
    return ended;
}

/* `thread` is NULL for one that has no counters. */
static Availability find_thread_obstacle(const Watches *watches, const Watch *watch, const Thread *thread,
                                         int cpu)
{
    Availability obstacle = find_obstacle(watches, watch);
    const char *unmeasured = cpu == -1 ? NULL : layout_why_unmeasured(&plan_of(watch)->layout, cpu);

    if (obstacle.reason != REASON_OK)
        return obstacle;
    if (unmeasured)
        return (Availability){ REASON_UNSUPPORTED, unmeasured };
    if (!thread && watch->tracker->threads.n_left_out > 0)
        return (Availability){ REASON_LIMIT, "its process has more threads than can be told apart" };
    if (!thread)
        return (Availability){ REASON_STARVED, "that thread is new, and is counted from the next sample on" };
    if (cpu != -1 && !thread->by_cpu)
        return (Availability){ REASON_LIMIT,
                               "for lack of descriptors, that thread is counted only for all CPUs together" };
    if (cpu != -1 && !thread->by_cpu[cpu])
        return (Availability){ REASON_STARVED, "it has not run on that CPU" };
    return obstacle;
}

static int report_thread(const Watches *watches, Frame *frame)
{
    pid_t tid = frame->request.task_id;
    int cpu = frame->request.task_cpu;
    const Watch *watch = NULL;
    const Thread *thread = tid > 0 ? find_thread(watches, tid, &watch) : NULL;

    if (!watch)
        return frame_add_obstacle(frame, watches->setup.plan->schema, SUBJECT_THREAD,
                                  (Availability){ REASON_UNKNOWN, "that thread is not being watched" });
    Availability obstacle = find_thread_obstacle(watches, watch, thread, cpu);
    if (!thread || obstacle.reason != REASON_OK)
        return frame_add_obstacle(frame, plan_of(watch)->schema, SUBJECT_THREAD, obstacle);

    UsageRow row = { thread_subject(thread), thread->usage, SYSTEM_PLACE };
    if (cpu != -1) {
        row.usage = thread->by_cpu[cpu];
        row.place = plan_of(watch)->layout.place_of[cpu][SCOPE_CPU];
        row.subject.place = plan_of(watch)->layout.places.items[row.place];
    }
    return usage_set_report(&watch->tracker->usages, frame, SUBJECT_THREAD, &row, 1, obstacle) ? 0 : -ENOMEM;
}

int watches_report(Source *source, Frame *frame)
{
    const Watches *watches = (const Watches *)source;
    const FrameRequest *request = &frame->request;

    if (request->task_kind == SUBJECT_THREAD)
        return report_thread(watches, frame);
    if (request->task_kind == SUBJECT_PROCESS) {
        const Watch *watch = watches_find(watches, request->task_id);

        if (watch)
            return report_process(watches, watch, frame);
        return frame_add_obstacle(frame, watches->setup.plan->schema, SUBJECT_PROCESS,
                                  (Availability){ REASON_UNKNOWN, "it is not being watched" });
    }
    FOR_EACH_WATCH(watch, watches)
        if (request->processes && report_process(watches, watch, frame) < 0)
            return -ENOMEM;
    return 0;
}
