#include "core/source/cpus/drilldown.h"

#include "core/diagnose/topdown.h"

/* A path grows at once. It turns or shrinks only after so many samples that all speak for that. */
enum { SAMPLES_TO_TURN = 3 };

typedef struct Drilldown {
    Source source;
    Engine *engine;
    const Plan *plan; /* that the paths are in; NULL if it does not drill down */
    Path paths[CORE_TYPE_LIMIT];
    size_t n_paths;
    unsigned doubts[CORE_TYPE_LIMIT];
} Drilldown;

typedef struct Nodes {
    size_t items[CORE_TYPE_LIMIT * PATH_LIMIT], n;
} Nodes;

static Nodes list_nodes(const Drilldown *drilldown)
{
    Nodes nodes = { .n = 0 };

    for (size_t i = 0; i < drilldown->n_paths; i++)
        for (size_t level = 0; level < drilldown->paths[i].n; level++)
            nodes.items[nodes.n++] = drilldown->paths[i].nodes[level].node;
    return nodes;
}

static void follow(const Drilldown *drilldown)
{
    Nodes nodes = list_nodes(drilldown);

    engine_follow_path(drilldown->engine, &(Indices){ nodes.items, nodes.n, 0 });
}

/* Cuts the path off at the first node that the new plan lacks. */
static void carry_over(Path *path, const Plan *old, const Plan *plan)
{
    for (size_t level = 0; level < path->n; level++) {
        const char *name = old->metrics.items[path->nodes[level].node].name;
        size_t parent = level > 0 ? path->nodes[level - 1].node : NO_INDEX;

        path->nodes[level].node = NO_INDEX;
        for (size_t i = 0; i < plan->metrics.n; i++)
            if (topdown_is_child(&plan->metrics.items[i], parent, path->pmu) &&
                text_equal(plan->metrics.items[i].name, name))
                path->nodes[level].node = i;
        if (path->nodes[level].node == NO_INDEX)
            path->n = level;
    }
    path->pmu = path->n > 0 ? plan->metrics.items[path->nodes[0].node].pmu : NULL;
}

static int source_start(Source *source, const SourceSetup *setup)
{
    Drilldown *drilldown = (Drilldown *)source;
    CLEANUP(plan_unrefp) Plan *old = (Plan *)drilldown->plan;

    drilldown->plan = setup->plan->drills_down ? plan_ref(setup->plan) : NULL;
    if (!drilldown->plan)
        drilldown->n_paths = 0;
    for (size_t i = 0; i < drilldown->n_paths; i++)
        carry_over(&drilldown->paths[i], old, drilldown->plan);
    if (drilldown->plan)
        follow(drilldown);
    return 0;
}

static bool leads_on_from(const Path *path, const Path *earlier)
{
    if (path->n < earlier->n)
        return false;
    return earlier->n == 0 || path->nodes[earlier->n - 1].node == path_last(earlier);
}

static void source_read(Source *source)
{
    Drilldown *drilldown = (Drilldown *)source;
    bool has_changed = false;

    if (!drilldown->plan)
        return;
    CLEANUP(frame_unrefp)
    Frame *frame = frame_new(&(FrameRequest){ .length = WHOLE_WINDOW, .scopes = SCOPE_BIT(SCOPE_SYSTEM) });
    if (!frame || engine_report(drilldown->engine, frame) < 0)
        return;

    Topdown found = topdown_of_row(frame_table(frame, SUBJECT_PLACE), SYSTEM_PLACE);
    for (size_t i = 0; i < found.n_paths; i++) {
        Path *path = &drilldown->paths[i];

        if (i >= drilldown->n_paths)
            path->n = 0;
        if (!leads_on_from(&found.paths[i], path) && ++drilldown->doubts[i] < SAMPLES_TO_TURN)
            continue;
        has_changed |= path_last(path) != path_last(&found.paths[i]);
        *path = found.paths[i];
        drilldown->doubts[i] = 0;
    }
    has_changed |= found.n_paths < drilldown->n_paths;
    drilldown->n_paths = found.n_paths;
    if (has_changed)
        follow(drilldown);
}

static int source_report(Source *source, Frame *frame)
{
    Nodes nodes = list_nodes((Drilldown *)source);

    for (size_t i = 0; i < nodes.n; i++)
        if (array_push(&frame->arena, &frame->bottlenecks, nodes.items[i]) < 0)
            return -ENOMEM;
    return 0;
}

static void source_free(Source *source)
{
    plan_unref(((Drilldown *)source)->plan);
    free(source);
}

Source *drilldown_source_new(Engine *engine)
{
    static const SourceKind kind = {
        .topic = "drilldown",
        .start = source_start,
        .read = source_read,
        .report = source_report,
        .free = source_free,
    };
    Drilldown *drilldown = calloc(1, sizeof(*drilldown));

    if (drilldown)
        *drilldown = (Drilldown){ .source.kind = &kind, .engine = engine };
    return (Source *)drilldown;
}
