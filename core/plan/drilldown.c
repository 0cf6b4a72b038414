/* Adds a whole top-down tree to a plan. The children of each node form a stage, which the engine can wake. */
#include "core/plan/planner.h"

static int list_children(Planner *planner, const char *node, Strings *names)
{
    const char *group = arena_printf(&planner->scratch, "%s_group", node);

    int r = group ? library_expand(&planner->library, group, names, &(Error){ "" }) : -ENOMEM;
    return r == -ENOENT ? 0 : r;
}

/* Intel's and AMD's catalogs have a tree. Arm's has at most the roots, so there the built-in one serves. */
static int list_roots(Planner *planner, Strings *names)
{
    Strings children = { 0 };

    int r = list_children(planner, "tma_backend_bound", &children)
                ?: list_children(planner, "backend_bound", &children);
    if (r < 0)
        return r;
    FOR_EACH(note, planner->selection->request->node_notes) {
        const LibraryEntry *entry =
            note->is_root ? library_find(&planner->library, note->name, ORIGIN_BUILT_IN) : NULL;

        if (entry && (entry->definition->origin == ORIGIN_CATALOG) == (children.n > 0) &&
            !text_list_has(entry->definition->groups, ';', "EssentialStalls") &&
            array_push(&planner->scratch, names, note->name) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool is_available(const Plan *plan, const char *name)
{
    FOR_EACH(metric, plan->metrics)
        if (text_equal_nocase(metric->name, name) && metric->availability.reason == REASON_OK)
            return true;
    return false;
}

/* The list grows by the children of each node that this host can measure. Returns how many of those there
 * were. */
static int add_nodes(Planner *planner, Strings *names, Map *taken)
{
    Map seen = { 0 };
    int n = 0;

    for (size_t i = 0; i < names->n; i++) {
        const char *name = names->items[i];
        if (map_get(&seen, name))
            continue;

        int r = map_put(&planner->scratch, &seen, name, names);
        if (r == 0 && !map_get(taken, name))
            r = map_put(&planner->scratch, taken, name, names) ?: planner_add_metric(planner, name);
        if (r == 0 && is_available(planner->selection->plan, name)) {
            n++;
            r = list_children(planner, name, names);
        }
        if (r < 0)
            return r;
    }
    return n;
}

int planner_select_tree(Planner *planner, Map *taken)
{
    Strings names = { 0 }, stalls = { 0 };

    planner->defers = true;
    int r = list_roots(planner, &names) ?: add_nodes(planner, &names, taken);

    /* Neoverse N1 counts no slots, but it does count stalled cycles. */
    if (r == 0 && planner->host->core_pmus.n > 0)
        r = library_expand(&planner->library, "EssentialStalls", &stalls, planner->error)
                ?: add_nodes(planner, &stalls, taken);
    planner->defers = false;
    return MIN(r, 0);
}

int planner_count_stages(Planner *planner)
{
    Metric *metrics = planner->plan->metrics.items;

    for (size_t i = 0; i < planner->plan->metrics.n; i++) {
        const MetricDraft *draft = &planner->selection->metrics.items[i];
        size_t above = metrics[i].parent;

        if (!draft->is_deferred || metrics[i].availability.reason != REASON_OK ||
            planner->selection->request->survey)
            continue;
        if (above != NO_INDEX && metrics[i].node.lifts_parent)
            above = metrics[above].parent;
        if (above != NO_INDEX && !draft->is_compared)
            metrics[i].stage = STAGE_BELOW(above);

        int r = planner_require_events(planner, draft->bound, metrics[i].stage);
        if (r < 0)
            return r;
    }
    return 0;
}
