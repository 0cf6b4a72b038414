/* Walks down the top-down tree. Each step measures only the children of the nodes reached, so they are well
 * covered. */
#include "daemon/ctl/why/inquiry.h"

#define STEP (1500 * MILLISECOND)
#define STEP_FOR_A_COMMAND (700 * MILLISECOND) /* which may not last long */

/* The metrics that the paths need next. One that has fallen short of that depth has been tried already. */
static int list_wanted(Inquiry *inquiry, size_t depth, Strings *names)
{
    const Topdown *topdown = &inquiry->topdown;

    for (const Path *path = topdown->paths; path < topdown->paths + topdown->n_paths; path++) {
        if (path->n < depth)
            continue;
        FOR_EACH(metric, topdown->tree->metrics) {
            if (!path_needs(path, topdown->tree, metric) || strings_have(names, metric->name))
                continue;
            if (array_push(&inquiry->arena, names, metric->name) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}

static int measure_step(Inquiry *inquiry, const Settings *settings, Frame **frame, Error *error)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;
    uint64_t length = inquiry->has_command ? STEP_FOR_A_COMMAND : STEP;
    Counting *counting = &inquiry->counting;

    counting->targets.at_exec = inquiry->has_command && !inquiry->child_has_started;
    int r = counting_plan(counting, settings, &plan, error)
                ?: counting_start(counting, plan, &(MeterOptions){ .interval = 1, .window = 1 }, error);
    if (r < 0)
        return r;

    unsigned n_turns = counting->engine ? engine_turns(counting->engine) : 1;
    for (unsigned turn = 0; turn < n_turns; turn++) {
        if (turn > 0)
            engine_next_turn(counting->engine);
        inquiry_wait(inquiry, monotonic_now() + length / n_turns);
    }
    counting_sample(counting);
    return counting_report(counting, WHOLE_WINDOW, SCOPE_BIT(SCOPE_SYSTEM), frame);
}

static const char *why_no_tree(const Plan *tree)
{
    FOR_EACH(metric, tree->metrics)
        if (metric->availability.reason != REASON_OK)
            return metric->availability.detail;
    return "no top-down metrics are known for this CPU";
}

/* Says why that level, and those below it, have not been measured. */
static int give_up(Inquiry *inquiry, size_t depth, const char *why)
{
    const char **reason = depth == 0 ? &inquiry->topdown.absence : &inquiry->topdown.interruption;

    *reason = why;
    return arena_adopt(&inquiry->arena, reason);
}

int inquiry_descend(Inquiry *inquiry)
{
    Settings settings = *inquiry->settings;
    const char *cycles = "cycles";

    inquiry->topdown = topdown_begin(inquiry->tree);
    if (inquiry->topdown.n_paths == 0)
        return give_up(inquiry, 0, why_no_tree(inquiry->tree));

    for (size_t depth = 0;; depth++) {
        CLEANUP(frame_unrefp) Frame *frame = NULL;
        Error error = { "" };

        settings.metrics = (Strings){ 0 };
        settings.events = (Strings){ .items = &cycles, .n = depth == 0 ? 1 : 0 };
        int r = list_wanted(inquiry, depth, &settings.metrics);
        if (r < 0 || settings.metrics.n == 0)
            return r;
        if (inquiry->is_over)
            return give_up(inquiry, depth, "the measurement ended too soon");

        r = measure_step(inquiry, &settings, &frame, &error);
        counting_stop(&inquiry->counting);
        if (r < 0 || frame->tables.n == 0 || frame->tables.items[0]->n_rows == 0)
            return give_up(inquiry, depth, error_message(&error, r ?: -ENOENT));

        topdown_follow(&inquiry->topdown, frame->tables.items[0], 0);
        r = arena_adopt(&inquiry->arena, &inquiry->topdown.absence);
        if (r < 0)
            return r;
    }
}
