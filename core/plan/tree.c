/* The top-down tree. The catalog puts a node into a group that is named after the node above it, plus
 * "_group". */
#include "core/base/text.h"
#include "core/plan/planner.h"

#define SUFFIX "_group"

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

    for (size_t i = start; i < start + plan_count_variants(plan, first); i++)
        if (text_equal(plan->metrics.items[i].pmu, plan->metrics.items[child].pmu) &&
            !is_at_or_below(plan, i, child))
            return i;
    return NO_INDEX;
}

static int link_metric(Plan *plan, Arena *scratch, const Map *by_name, size_t index)
{
    Metric *metric = &plan->metrics.items[index];
    char *groups = arena_strdup(scratch, metric->groups ?: "");

    if (!groups)
        return -ENOMEM;
    while (groups && metric->parent == NO_INDEX) {
        char *name = text_trim(strsep(&groups, ";"));
        if (!text_ends_with(name, SUFFIX))
            continue;

        name[strlen(name) - strlen(SUFFIX)] = '\0';
        const Metric *first = map_get(by_name, name);
        if (first)
            metric->parent = choose_variant(plan, first, index);
    }
    return 0;
}

int plan_link_tree(Plan *plan, Arena *scratch)
{
    Map by_name = { 0 };

    FOR_EACH(metric, plan->metrics)
        metric->parent = NO_INDEX;
    FOR_EACH_METRIC_NAME(metric, plan)
        if (map_put(scratch, &by_name, metric->name, (void *)metric) < 0)
            return -ENOMEM;
    for (size_t i = 0; i < plan->metrics.n; i++)
        if (link_metric(plan, scratch, &by_name, i) < 0)
            return -ENOMEM;
    return 0;
}
