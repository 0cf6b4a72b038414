/*
 * Follows the top-down path from sample to sample, and has the engine open the stages on it.
 *
 * It goes by each sample alone. A window that holds an old load and a new one may have its largest share at a
 * node that was the bottleneck of neither. Only one sample can hold both, so a node is reported once two in a
 * row have found it.
 */
#include "core/source/cpus/drilldown.h"

#include "core/diagnose/topdown.h"

/*
 * A path goes deeper at once. It shrinks, or moves to another branch, only after that many samples in a row
 * have found a path that does not lead through its last node.
 */
enum { SAMPLES_TO_TURN = 3 };

/* A sample with this many times less work than the last is a lull, and does not move the path. */
enum { LULL = 10 };

static const FrameRequest system_only = { .length = LAST_SAMPLE, .scopes = SCOPE_BIT(SCOPE_SYSTEM) };

/* The way down one core type's tree. */
typedef struct Trail {
    Path path;          /* the stages below its nodes are open */
    size_t n_confirmed; /* of those nodes */
    Path last_found;
    unsigned n_doubts; /* samples in a row that have found another path */
} Trail;

typedef struct Drilldown {
    Source source;
    Engine *engine;
    const Schema *schema; /* that the paths are in; NULL if it does not drill down */
    uint64_t window;
    double last_work; /* the rate of cycles in the last sample that was not a lull */
    uint64_t last_work_at;
    Trail trails[CORE_TYPE_LIMIT];
    size_t n_trails;
    Frame *frame; /* filled again at each sample, so that none allocates */
} Drilldown;

typedef struct Nodes {
    size_t items[CORE_TYPE_LIMIT * PATH_LIMIT], n;
} Nodes;

static Nodes list_nodes(const Drilldown *drilldown)
{
    Nodes nodes = { .n = 0 };

    for (const Trail *trail = drilldown->trails; trail < drilldown->trails + drilldown->n_trails; trail++)
        for (size_t level = 0; level < trail->path.n; level++)
            nodes.items[nodes.n++] = trail->path.nodes[level].node;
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
        drilldown->n_trails = 0;
    drilldown->window = setup->options.window;
    for (Trail *trail = drilldown->trails; trail < drilldown->trails + drilldown->n_trails; trail++) {
        carry_over(&trail->path, old, drilldown->schema);
        carry_over(&trail->last_found, old, drilldown->schema);
        trail->n_confirmed = MIN(trail->n_confirmed, trail->path.n);
    }
    if (drilldown->schema)
        follow(drilldown);
    return 0;
}

static size_t count_common_nodes(const Path *a, const Path *b)
{
    size_t n = 0;

    while (n < a->n && n < b->n && a->nodes[n].node == b->nodes[n].node)
        n++;
    return n;
}

/* A lull that has lasted for a whole window is the new load. */
static bool is_lull(const Drilldown *drilldown, double work, uint64_t now)
{
    return work * LULL < drilldown->last_work && now - drilldown->last_work_at < drilldown->window;
}

/* Returns whether the path now ends at another node. */
static bool update_trail(Trail *trail, const Path *found)
{
    size_t n_found_twice = count_common_nodes(found, &trail->last_found);
    size_t n_on_path = count_common_nodes(found, &trail->path);

    trail->last_found = *found;
    if (n_on_path < trail->path.n && ++trail->n_doubts < SAMPLES_TO_TURN) {
        trail->n_confirmed = MAX(trail->n_confirmed, MIN(n_found_twice, n_on_path));
        return false;
    }

    bool has_changed = path_last(&trail->path) != path_last(found);
    trail->path = *found;
    trail->n_confirmed = MAX(MIN(trail->n_confirmed, n_on_path), n_found_twice);
    trail->n_doubts = 0;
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

    const Table *table = frame_table(drilldown->frame, SUBJECT_PLACE);
    Topdown found = topdown_of_row(table, SYSTEM_PLACE);
    if (is_lull(drilldown, found.least_cpus, table->sampled_at))
        return;
    drilldown->last_work = found.least_cpus;
    drilldown->last_work_at = table->sampled_at;

    bool has_changed = found.n_paths < drilldown->n_trails;
    for (size_t i = 0; i < found.n_paths; i++) {
        Trail *trail = &drilldown->trails[i];

        if (i >= drilldown->n_trails)
            *trail = (Trail){ .n_confirmed = 0 };
        if (update_trail(trail, &found.paths[i]))
            has_changed = true;
    }
    drilldown->n_trails = found.n_paths;
    if (has_changed)
        follow(drilldown);
}

static int source_report(Source *source, Frame *frame)
{
    const Drilldown *drilldown = (Drilldown *)source;

    for (const Trail *trail = drilldown->trails; trail < drilldown->trails + drilldown->n_trails; trail++)
        for (size_t level = 0; level < trail->n_confirmed; level++)
            if (array_push(&frame->arena, &frame->bottlenecks, trail->path.nodes[level].node) < 0)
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
