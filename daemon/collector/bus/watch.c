/* The methods for processes and threads. */
#include "daemon/collector/watch.h"
#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/collector/bus/interface.h"
#include "daemon/collector/bus/rows.h"
#include "daemon/collector/manager.h"
#include "daemon/common/bus_names.h"

static const char *error_name(int code)
{
    switch (code) {
    case -ESRCH:
        return BUS_ERROR("NoSuchProcess");
    case -EINVAL:
        return BUS_ERROR("InvalidArgument");
    case -ENOENT:
        return BUS_ERROR("UnknownMetric");
    case -EMFILE:
    case -ENFILE:
        return BUS_ERROR("Limit");
    default:
        return BUS_ERROR("NotCounted");
    }
}

/* The names are the call's. */
static int read_names(sd_bus_message *call, Arena *arena, Strings *names, sd_bus_error *error)
{
    const char *name;

    int r = sd_bus_message_enter_container(call, 'a', "s");
    while (r >= 0 && (r = sd_bus_message_read(call, "s", &name)) > 0) {
        if (names->n == WATCH_METRIC_LIMIT)
            return bus_fail(error, BUS_ERROR("Limit"), "a watch takes at most %d names", WATCH_METRIC_LIMIT);
        if (!*name || strlen(name) > NAME_MAX)
            return bus_fail(error, BUS_ERROR("InvalidArgument"), "a metric's name has 1 to %d bytes",
                            NAME_MAX);
        r = array_push(arena, names, name);
    }
    return r;
}

int method_watch(sd_bus_message *call, void *manager, sd_bus_error *error)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    Strings metrics = { 0 };
    Error why = { "" };
    int32_t pid;

    int r = bus_authorize(call, error);
    if (r >= 0)
        r = sd_bus_message_read(call, "i", &pid);
    if (r >= 0)
        r = read_names(call, &arena, &metrics, error);
    if (r < 0)
        return r;
    if (pid <= 0)
        return bus_fail(error, BUS_ERROR("InvalidArgument"), "%d is not a pid", pid);

    r = watches_add(watches_of(manager), pid, &metrics, &why);
    return r < 0 ? bus_fail(error, error_name(r), "%s", error_message(&why, r))
                 : sd_bus_reply_method_return(call, "");
}

int method_unwatch(sd_bus_message *call, void *manager, sd_bus_error *error)
{
    int32_t pid;

    int r = bus_authorize(call, error);
    if (r >= 0)
        r = sd_bus_message_read(call, "i", &pid);
    if (r < 0)
        return r;
    if (!watches_remove(watches_of(manager), pid))
        return bus_fail(error, BUS_ERROR("NotCounted"), "process %d is not being watched", pid);
    return sd_bus_reply_method_return(call, "");
}

int bus_append_watches(sd_bus_message *reply, void *manager)
{
    int r = sd_bus_message_open_container(reply, 'a', "(isu)");

    FOR_EACH_WATCH(watch, watches_of(manager)) {
        const Tracker *tracker = watch->tracker;
        char comm[sizeof(tracker->comm)];

        text_repair_utf8(memcpy(comm, tracker->comm, sizeof(comm)));
        if (r >= 0 && !process_has_exited(&tracker->process))
            r = sd_bus_message_append(reply, "(isu)", tracker->process.pid, comm,
                                      (uint32_t)(tracker->threads.n_living + tracker->threads.n_left_out));
    }
    return r < 0 ? r : sd_bus_message_close_container(reply);
}

/* The values of a process or a thread, or the reason why it has none. */
typedef struct Answer {
    const Plan *plan;
    Watch *watch;
    const UsageReport *report;
    size_t place;
    const char *why_none;
    bool is_at_limit;
    Error where;
} Answer;

/* A thread that is not counted, or no longer, may still be one of a watched process. */
static const Thread *find_thread(const Watches *watches, pid_t tid, Watch **owner)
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
        /* One that has exited is answered for, until its tid goes to another. */
        if (thread && !ended &&
            (thread_read_facts((ThreadId){ tid, tid }, &facts) < 0 || facts.born == thread->facts.born)) {
            *owner = watch;
            ended = thread;
        }
    }
    return ended;
}

static const char *why_not_measured(const Answer *answer, const Manager *manager, int cpu)
{
    if (engine_is_paused(manager->engine))
        return "counting is paused";
    if (answer->watch->failure.message[0] || !answer->watch->tracker->meter.plan)
        return error_message(&answer->watch->failure, -ENOMEM);
    return cpu == -1 ? NULL : layout_why_unmeasured(&answer->plan->layout, cpu);
}

static const Usage *choose_usage(Answer *answer, const Thread *thread, int cpu)
{
    if (!thread) {
        answer->is_at_limit = answer->watch->tracker->threads.n_left_out > 0;
        answer->why_none = answer->is_at_limit ? "its process has more threads than can be told apart"
                                               : "that thread is new, and is counted from the next sample on";
        return NULL;
    }
    if (cpu == -1)
        return thread->usage;
    if (!thread->by_cpu) {
        answer->is_at_limit = true;
        answer->why_none = "for lack of descriptors, that thread is counted only for all CPUs together";
        return NULL;
    }
    answer->place = answer->plan->layout.place_of[cpu][SCOPE_CPU];
    answer->why_none = "it has not run on that CPU";
    return thread->by_cpu[cpu];
}

static void find_answer(Answer *answer, const Manager *manager, const TaskQuery *query)
{
    const Watches *watches = watches_of(manager);
    const Thread *thread = NULL;

    *answer = (Answer){ .plan = engine_plan(manager->engine), .place = SYSTEM_PLACE };
    if (query->is_thread) {
        error_format(&answer->where, " (CPU %d, thread %d)", query->cpu, query->id);
        thread = query->id > 0 ? find_thread(watches, query->id, &answer->watch) : NULL;
    } else {
        error_format(&answer->where, " (process %d)", query->id);
        answer->watch = watches_find(watches, query->id);
    }
    if (!answer->watch) {
        answer->why_none = query->is_thread ? "that thread is not being watched" : "it is not being watched";
        return;
    }

    Tracker *tracker = answer->watch->tracker;
    answer->plan = answer->watch->setup.plan;
    answer->why_none = why_not_measured(answer, manager, query->cpu);
    if (answer->why_none)
        return;
    const Usage *usage = query->is_thread ? choose_usage(answer, thread, query->cpu) : tracker->usage;
    if (!usage)
        return;

    answer->report = usage_report_over(usage, &tracker->meter, answer->place, query->length);
    answer->why_none = answer->report->duration == 0   ? "no sample has been taken yet"
                       : answer->report->cpu_time == 0 ? "it has not run on a measured CPU during the window"
                       : answer->report->coverage == 0
                           ? "an event has had no counter for a whole window"
                           : "its formula has no value, as after a division by zero";
}

static const MetricValue *value_of(const Answer *answer, const Metric *metric)
{
    const MetricValue *value =
        answer->report ? &answer->report->metrics[metric - answer->plan->metrics.items] : NULL;
    return value && !isnan(value->value) ? value : NULL;
}

static int fail_for(const Answer *answer, const Metric *metric, sd_bus_error *error)
{
    bool is_unavailable = answer->watch && metric->availability.reason != REASON_OK;

    return bus_fail(error,
                    answer->is_at_limit && !is_unavailable ? BUS_ERROR("Limit") : BUS_ERROR("NotCounted"),
                    "metric '%s'%s is not counted: %s", metric->name, answer->where.message,
                    is_unavailable ? metric->availability.detail : answer->why_none);
}

int bus_compute_for_thread(sd_bus_message *call, void *manager, const char *name, const TaskQuery *query,
                           sd_bus_error *error)
{
    Answer answer;

    int r = bus_authorize(call, error);
    if (r < 0)
        return r;
    find_answer(&answer, manager, query);
    const Metric *first = bus_find_metric(answer.plan, name, answer.where.message, error);
    if (!first)
        return -ENOENT;

    size_t n_variants = plan_count_variants(answer.plan, first);
    if (answer.report && query->cpu == -1 && n_variants > 1)
        return bus_fail(error, BUS_ERROR("Ambiguous"),
                        "metric '%s'%s has a value for each core type; name a CPU, or call GetMetrics",
                        first->name, answer.where.message);
    for (const Metric *metric = first; metric < first + n_variants; metric++)
        if (value_of(&answer, metric))
            return sd_bus_reply_method_return(call, "d", value_of(&answer, metric)->value);
    return fail_for(&answer, first, error);
}

static void add_value(Rows *rows, const Answer *answer, const TaskQuery *query, const Metric *metric)
{
    const MetricValue *value = value_of(answer, metric);

    row_begin(rows, "metric", metric->name, metric->pmu);
    row_add(rows, "scope", "s", query->is_thread ? "thread" : "process");
    row_add(rows, "id", "i", query->id);
    if (query->cpu != -1)
        row_add(rows, "cpu", "i", query->cpu);
    if (metric->level)
        row_add_text(rows, "level", metric->level);
    row_add(rows, "value", "d", value->value * metric->unit.scale);
    row_add_text(rows, "unit", metric->unit.text);
    row_add(rows, "coverage", "d", round(value->coverage * 1e6) / 1e6);
    row_add(rows, "age", "d", (double)(monotonic_now() - answer->watch->tracker->meter.sampled_at) / SECOND);
    row_end(rows);
}

static bool is_wanted(const Answer *answer, const Metric *metric, const Strings *metrics, const Strings *pmus)
{
    return value_of(answer, metric) && bus_lets_through(metrics, metric->name) &&
           bus_lets_through(pmus, metric->pmu);
}

int bus_get_task_metrics(sd_bus_message *call, void *manager, const Strings *metrics, const Strings *pmus,
                         const TaskQuery *query, sd_bus_error *error)
{
    const Metric *named = NULL;
    bool has_any = false;
    Answer answer;

    int r = query->is_thread ? bus_authorize(call, error) : 0;
    if (r < 0)
        return r;
    find_answer(&answer, manager, query);
    FOR_EACH(name, *metrics)
        if (!(named = bus_find_metric(answer.plan, *name, answer.where.message, error)))
            return -ENOENT;
    FOR_EACH(metric, answer.plan->metrics)
        has_any |= is_wanted(&answer, metric, metrics, pmus);
    if (!has_any && named)
        return fail_for(&answer, named, error);

    Rows rows = rows_begin(call);
    FOR_EACH(metric, answer.plan->metrics)
        if (is_wanted(&answer, metric, metrics, pmus))
            add_value(&rows, &answer, query, metric);
    return rows_send(&rows);
}
