#include "core/source/cpus/drilldown.h"

#include "core/diagnose/topdown.h"

/*
 * A path goes deeper at once. It shrinks, or moves to another branch, only after that many samples in a row
 * have found a path that does not lead through its last node.
 */
enum { SAMPLES_TO_TURN = 3 };

static const FrameRequest system_only = { .length = WHOLE_WINDOW, .scopes = SCOPE_BIT(SCOPE_SYSTEM) };

typedef struct Drilldown {
    Source source;
    Engine *engine;
    const Schema *schema; /* that the paths are in; NULL if it does not drill down */
    Path paths[CORE_TYPE_LIMIT];
    size_t n_paths;
    unsigned doubts[CORE_TYPE_LIMIT]; /* for each path: such samples so far */
    Frame *frame;                     /* filled again at each sample, so that none allocates */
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

/* Cuts the path off at the first node that the new schema lacks. */
static void carry_over(Path *path, const Schema *old, const Schema *schema)
{
    for (size_t level = 0; level < path->n; level++) {
        const char *name = old->metrics.items[path->nodes[level].node].name;
        size_t parent = level > 0 ? path->nodes[level - 1].node : NO_INDEX;

        path->nodes[level].node = NO_INDEX;
        for (size_t i = 0; i < schema->metrics.n; i++)
            if (topdown_is_child(&schema->metrics.items[i], parent, path->pmu) &&
                text_equal(schema->metrics.items[i].name, name))
                path->nodes[level].node = i;
        if (path->nodes[level].node == NO_INDEX)
            path->n = level;
    }
    path->pmu = path->n > 0 ? schema->metrics.items[path->nodes[0].node].pmu : NULL;
}

static int source_start(Source *source, const SourceSetup *setup)
{
    Drilldown *drilldown = (Drilldown *)source;
    CLEANUP(schema_unrefp) Schema *old = (Schema *)drilldown->schema;

    /* The frame must not keep the old schema alive. */
    frame_clear(drilldown->frame, &system_only);
    drilldown->schema = setup->plan->schema->drills_down ? schema_ref(setup->plan->schema) : NULL;
    if (!drilldown->schema)
        drilldown->n_paths = 0;
    for (size_t i = 0; i < drilldown->n_paths; i++)
        carry_over(&drilldown->paths[i], old, drilldown->schema);
    if (drilldown->schema)
        follow(drilldown);
    return 0;
}

static bool leads_on_from(const Path *path, const Path *earlier)
{
    if (path->n < earlier->n)
        return false;
    return earlier->n == 0 || path->nodes[earlier->n - 1].node == path_last(earlier);
}

/* Returns whether the path now ends at another node. */
static bool update_path(Path *path, unsigned *doubts, const Path *found)
{
    if (!leads_on_from(found, path) && ++*doubts < SAMPLES_TO_TURN)
        return false;

    bool has_changed = path_last(path) != path_last(found);
    *path = *found;
    *doubts = 0;
    return has_changed;
}

static void source_read(Source *source)
{
    Drilldown *drilldown = (Drilldown *)source;

    if (!drilldown->schema)
        return;
    frame_clear(drilldown->frame, &system_only);
    if (engine_report(drilldown->engine, drilldown->frame) < 0)
        return;

    Topdown found = topdown_of_row(frame_table(drilldown->frame, SUBJECT_PLACE), SYSTEM_PLACE);
    bool has_changed = found.n_paths < drilldown->n_paths;
    for (size_t i = 0; i < found.n_paths; i++) {
        if (i >= drilldown->n_paths)
            drilldown->paths[i].n = 0;
        if (update_path(&drilldown->paths[i], &drilldown->doubts[i], &found.paths[i]))
            has_changed = true;
    }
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
    Drilldown *drilldown = (Drilldown *)source;

    frame_unref(drilldown->frame);
    schema_unref(drilldown->schema);
    free(drilldown);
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
    CLEANUP(frame_unrefp) Frame *frame = frame_new(&system_only);
    if (!frame)
        return NULL;

    Drilldown *drilldown = calloc(1, sizeof(*drilldown));
    if (!drilldown)
        return NULL;
    *drilldown = (Drilldown){ .source.kind = &kind, .engine = engine, .frame = STEAL(frame) };
    return &drilldown->source;
}
