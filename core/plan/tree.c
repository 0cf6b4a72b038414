/*
 * The top-down tree. The catalog puts a node into a group that is named after the node above it, plus
 * "_group".
 *
 * A plan may have level 1 twice, under the catalog's names and under the built-in ones. A diagnosis follows
 * one of these families, and nodes whose own parent is missing hang below its counterpart there.
 */
#include <ctype.h>
#include <stdio.h>

#include "core/base/text.h"
#include "core/plan/planner.h"

#define SUFFIX "_group"

/* For a node that has no threshold of its own, and none in config/topdown.json. */
#define USUAL_THRESHOLD 0.1

typedef struct Linker {
    Planner *planner;
    Plan *plan;
    Map by_name, notes;
    const char *family; /* the prefix of the roots' names */
} Linker;

static bool is_at_or_below(const Plan *plan, size_t node, size_t ancestor)
{
    while (node != NO_INDEX && node != ancestor)
        node = plan->metrics.items[node].parent;
    return node == ancestor;
}

/* The variant of `first` that is for the same core type as the child. A user's groups may form a cycle. */
static size_t choose_variant(const Plan *plan, const Metric *first, size_t child)
{
    size_t start = (size_t)(first - plan->metrics.items);

    for (size_t i = start; i < start + metrics_count_variants(&plan->metrics, first); i++)
        if (text_equal(plan->metrics.items[i].pmu, plan->metrics.items[child].pmu) &&
            !is_at_or_below(plan, i, child))
            return i;
    return NO_INDEX;
}

static const char *family_of(const char *root)
{
    static const char *const prefixes[] = { "tma_", "topdown_", "stalled_" };

    for (size_t i = 0; i < ELEMENTS(prefixes); i++)
        if (text_after(root, prefixes[i]))
            return prefixes[i];
    return "";
}

static bool may_be_root(const Linker *linker, const Metric *metric)
{
    const NodeNote *note = map_get(&linker->notes, metric->name);

    return note && note->is_root && !metric->hidden && text_equal(metric->unit.base, "ratio") &&
           metric->availability.reason == REASON_OK;
}

static const Metric *find_parent(const Linker *linker, const char *name)
{
    const Metric *parent = map_get(&linker->by_name, name);
    char counterpart[64];

    if (parent || !linker->family || topdown_share_of(name) == NO_INDEX)
        return parent;
    snprintf(counterpart, sizeof(counterpart), "%s%s", linker->family, name + strlen(family_of(name)));
    return map_get(&linker->by_name, counterpart);
}

static int link_metric(Linker *linker, size_t index)
{
    Metric *metric = &linker->plan->metrics.items[index];
    char *groups = arena_strdup(&linker->planner->scratch, metric->groups ?: "");

    if (!groups)
        return -ENOMEM;
    while (groups && metric->parent == NO_INDEX) {
        char *name = text_trim(strsep(&groups, ";"));
        if (!text_ends_with(name, SUFFIX))
            continue;

        name[strlen(name) - strlen(SUFFIX)] = '\0';
        const Metric *first = find_parent(linker, name);
        if (first)
            metric->parent = choose_variant(linker->plan, first, index);
    }
    return 0;
}

static int link_metrics(Linker *linker)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < linker->plan->metrics.n; i++)
        r = link_metric(linker, i);
    return r;
}

/*
 * The one with the most roots and children of roots. Of equals, the catalog's, which may have SMT contention.
 */
static const char *choose_family(const Linker *linker)
{
    static const char *const families[] = { "tma_", "", "topdown_", "stalled_" };
    const Metric *metrics = linker->plan->metrics.items;
    const char *best = NULL;
    size_t most = 0;

    for (size_t i = 0; i < ELEMENTS(families); i++) {
        size_t n = 0;

        FOR_EACH(metric, linker->plan->metrics) {
            const Metric *root = metric->parent == NO_INDEX ? metric : &metrics[metric->parent];

            n += may_be_root(linker, root) && text_equal(family_of(root->name), families[i]);
        }
        if (n > most) {
            most = n;
            best = families[i];
        }
    }
    return best;
}

static unsigned level_of(const Linker *linker, const Metric *metric)
{
    unsigned level = 1;

    for (; metric->parent != NO_INDEX; level++)
        metric = &linker->plan->metrics.items[metric->parent];
    return may_be_root(linker, metric) && text_equal(family_of(metric->name), linker->family) ? level : 0;
}

static const Definition *definition_of(const Linker *linker, size_t index)
{
    return linker->planner->selection->metrics.items[index].bound->definition;
}

/*
 * What a threshold such as "tma_memory_bound > 0.2 & tma_backend_bound > 0.2" holds the name against; or NaN.
 */
static double bound_in(const char *threshold, const char *name)
{
    for (const char *at = threshold ?: ""; (at = strstr(at, name)); at++)
        if (text_after(at + strlen(name), " > ") &&
            (at == threshold || !(isalnum((unsigned char)at[-1]) || at[-1] == '_')))
            return strtod(at + strlen(name) + strlen(" > "), NULL);
    return NAN;
}

static const char *make_title(Arena *arena, const char *name)
{
    char *title = arena_strdup(arena, name + strlen(family_of(name)));

    for (char *at = title; at && (at = strchr(at, '_'));)
        *at = ' ';
    return title;
}

/* The first that this CPU has. Intel's names for precise sampling end in _PS, which is no part of the
 * event's. */
static int choose_event(const Linker *linker, size_t index, const char *list, const char **out)
{
    Planner *planner = linker->planner;
    char *rest = arena_strdup(&planner->scratch, list ?: "");

    if (!rest)
        return -ENOMEM;
    for (char *name; !*out && (name = strsep(&rest, ";")) && *name;) {
        bool is_precise = text_ends_with(name, "_PS");
        const char *pmu = linker->plan->metrics.items[index].pmu;

        name[strlen(name) - (is_precise ? strlen("_PS") : 0)] = '\0';
        const Expr *leaf =
            leaf_for_event(planner, planner->selection->metrics.items[index].context, text_lower(name));
        if (!leaf)
            return -ENOMEM;
        if (leaf->op != EXPR_ID || ((const Meaning *)leaf->meaning)->kind != MEANS_EVENTS)
            continue;
        if (pmu)
            *out = arena_printf(&planner->plan->arena, "%s/%s/%s", pmu, name, is_precise ? "pp" : "");
        else
            *out = arena_printf(&planner->plan->arena, "%s%s", name, is_precise ? ":pp" : "");
        if (!*out)
            return -ENOMEM;
    }
    return 0;
}

static int describe_node(const Linker *linker, size_t index)
{
    Arena *arena = &linker->planner->plan->arena;
    Metric *metric = &linker->plan->metrics.items[index];
    const Definition *definition = definition_of(linker, index);
    const NodeNote *note = map_get(&linker->notes, metric->name) ?: &(NodeNote){ .threshold = NAN };
    Node *node = &metric->node;

    node->threshold = bound_in(definition->threshold, metric->name) * metric->unit.base_scale;
    if (isnan(node->threshold))
        node->threshold = isnan(note->threshold) ? USUAL_THRESHOLD : note->threshold;
    node->lifts_parent = metric->parent != NO_INDEX &&
                         !isnan(bound_in(definition_of(linker, metric->parent)->threshold, metric->name));
    node->overlaps = note->overlaps;
    node->meaning = note->meaning;
    node->title = note->title ? arena_strdup(arena, note->title) : make_title(arena, metric->name);
    if (!node->title || arena_adopt(arena, &node->meaning) < 0)
        return -ENOMEM;
    if (!linker->planner->selection->request->drilldown)
        return 0;
    return choose_event(linker, index, definition->sample_with, &node->sample_with)
               ?: choose_event(linker, index, note->sample_with, &node->sample_with);
}

int planner_link_tree(Planner *planner)
{
    Linker linker = { .planner = planner, .plan = planner->selection->plan };

    FOR_EACH(metric, linker.plan->metrics)
        metric->parent = NO_INDEX;
    FOR_EACH_METRIC_NAME(metric, linker.plan)
        if (metric->formula && map_put(&planner->scratch, &linker.by_name, metric->name, (void *)metric) < 0)
            return -ENOMEM;
    FOR_EACH(note, planner->selection->request->node_notes)
        if (map_put(&planner->scratch, &linker.notes, note->name, note) < 0)
            return -ENOMEM;

    int r = link_metrics(&linker);
    linker.family = choose_family(&linker);
    if (r < 0 || !linker.family)
        return r;
    r = link_metrics(&linker);
    for (size_t i = 0; r == 0 && i < linker.plan->metrics.n; i++) {
        Metric *metric = &linker.plan->metrics.items[i];

        metric->node.level = level_of(&linker, metric);
        if (metric->node.level > 0)
            r = describe_node(&linker, i);
    }
    return r;
}
