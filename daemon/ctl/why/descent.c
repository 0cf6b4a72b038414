/*
 * Measures the top-down tree for topdown_follow(), one level at a time. Each step counts only what the paths
 * need next, so that those events are well covered.
 */
#include "daemon/ctl/why/observer.h"

#define STEP (1500 * MILLISECOND)
#define STEP_FOR_A_COMMAND (700 * MILLISECOND) /* which may not last long */

enum { USUAL_DEPTH = 4 };

/* A path that is shorter than `depth` has been measured further already, to no avail. */
static int list_needed_metrics(Arena *arena, const Topdown *topdown, size_t depth, Strings *names)
{
    for (const Path *path = topdown->paths; path < topdown->paths + topdown->n_paths; path++) {
        if (path->n < depth)
            continue;
        FOR_EACH(metric, topdown->tree->metrics) {
            if (!path_needs(path, topdown->tree, metric) || strings_have(names, metric->name))
                continue;
            if (array_push(arena, names, metric->name) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}

static int measure_step(Observer *observer, const Settings *settings, Frame **frame, Error *error)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;
    MeterOptions options = { .interval = 1, .window = 1, .keeps_summary = true };
    uint64_t length = observer->has_command ? STEP_FOR_A_COMMAND : STEP;
    Counting *counting = &observer->counting;

    /* The time that the user has allowed has to do for several levels. */
    if (observer->duration > 0)
        length = MIN(length, observer->duration / USUAL_DEPTH);

    counting->targets.at_exec = observer->has_command && observer->started_at == 0;
    int r = counting_plan(counting, settings, &plan, error);
    if (r < 0)
        return r;
    r = counting_start(counting, plan, &options, error);
    if (r < 0)
        return r;

    /* The subject may end at any time, and all groups should have had a turn by then. */
    session_schedule(counting->session, monotonic_now(), ANY_INTERVAL);
    r = observer_wait(observer, length);
    if (r < 0)
        return r;

    session_sample_now(counting->session);
    r = counting_report(counting, WHOLE_RUN, SCOPE_BIT(SCOPE_SYSTEM), frame);
    if (r < 0)
        return r;
    return (*frame)->tables.n > 0 && (*frame)->tables.items[0]->n_rows > 0 ? 0 : -ENOENT;
}

static const char *why_no_tree(const Schema *tree)
{
    FOR_EACH(metric, tree->metrics)
        if (metric->availability.reason != REASON_OK)
            return metric->availability.detail;
    return "no top-down metrics are known for this CPU";
}

/* Says why the levels from that depth on have not been measured. */
static int give_up(Arena *arena, Topdown *topdown, size_t depth, const char *why)
{
    const char **reason = depth == 0 ? &topdown->absence : &topdown->interruption;

    *reason = why;
    return arena_adopt(arena, reason);
}

int observer_descend(Observer *observer, const Settings *settings, const Schema *tree, Topdown *out)
{
    Arena *arena = &observer->arena;
    const char *cycles = "cycles";

    *out = topdown_begin(tree);
    if (out->n_paths == 0)
        return give_up(arena, out, 0, why_no_tree(tree));

    for (size_t depth = 0;; depth++) {
        CLEANUP(frame_unrefp) Frame *frame = NULL;
        Settings step = *settings;
        Error error = { "" };

        /* Cycles tell which core type does most of the work. */
        step.events = (Strings){ .items = &cycles, .n = depth == 0 ? 1 : 0 };
        step.metrics = (Strings){ 0 };
        int r = list_needed_metrics(arena, out, depth, &step.metrics);
        if (r < 0 || step.metrics.n == 0)
            return r;
        if (observer->is_over)
            return give_up(arena, out, depth, "the measurement ended too soon");

        r = measure_step(observer, &step, &frame, &error);
        counting_stop(&observer->counting);
        if (r < 0)
            return give_up(arena, out, depth, error_message(&error, r));

        topdown_follow(out, frame->tables.items[0], 0);
        r = arena_adopt(arena, &out->absence);
        if (r < 0)
            return r;
    }
}
