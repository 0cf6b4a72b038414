#include "core/diagnose/topdown.h"

/* Below level 1, shares are estimates. Two that are this near cannot be told apart. */
#define TOO_CLOSE 0.05

bool topdown_is_child(const Metric *metric, size_t parent, const char *pmu)
{
    return metric->node.level > 0 && metric->parent == parent && text_equal(metric->pmu, pmu) &&
           metric->availability.reason == REASON_OK;
}

static bool crosses(const Plan *plan, const double *shares, size_t node)
{
    const Metric *metrics = plan->metrics.items;

    for (size_t i = 0; i < plan->metrics.n; i++)
        if (metrics[i].parent == node && metrics[i].node.lifts_parent &&
            shares[i] > metrics[i].node.threshold)
            return !isnan(shares[node]);
    return shares[node] > metrics[node].node.threshold;
}

static bool outranks(const Plan *plan, const double *shares, size_t node, size_t other)
{
    if (other == NO_INDEX)
        return true;
    if (plan->metrics.items[node].node.overlaps != plan->metrics.items[other].node.overlaps)
        return plan->metrics.items[other].node.overlaps;
    return shares[node] > shares[other];
}

/* Adds a node and returns true, or sets the path's end. */
static bool descend(Path *path, const Plan *plan, const double *shares)
{
    size_t first = NO_INDEX, second = NO_INDEX;

    path->end = PATH_AT_LEAF;
    for (size_t i = 0; i < plan->metrics.n && path->n < PATH_LIMIT; i++) {
        const Metric *metric = &plan->metrics.items[i];
        if (!topdown_is_child(metric, path_last(path), path->pmu))
            continue;

        /* One that lifts its parent is measured along with that, and says nothing about its siblings. */
        if (isnan(shares[i]) || metric->node.lifts_parent)
            path->end = MAX(path->end, PATH_UNMEASURED);
        else
            path->end = PATH_BELOW_THRESHOLDS;
        if (!crosses(plan, shares, i))
            continue;
        if (outranks(plan, shares, i, first)) {
            second = first;
            first = i;
        } else if (outranks(plan, shares, i, second)) {
            second = i;
        }
    }
    if (first == NO_INDEX || path->end == PATH_UNMEASURED)
        return false;
    if (path->n > 0 && second != NO_INDEX && !plan->metrics.items[second].node.overlaps &&
        shares[first] - shares[second] < TOO_CLOSE) {
        path->end = PATH_TOO_CLOSE;
        path->rivals[0] = first;
        path->rivals[1] = second;
        return false;
    }
    path->nodes[path->n++] = first;
    return true;
}

Paths topdown_walk(const Plan *plan, const double *shares)
{
    Paths paths = { .n = 0 };

    FOR_EACH(root, plan->metrics) {
        size_t i = 0;

        while (i < paths.n && !text_equal(paths.items[i].pmu, root->pmu))
            i++;
        if (root->node.level != 1 || i < paths.n || i == CORE_TYPE_LIMIT)
            continue;
        Path *path = &paths.items[paths.n++];
        path->pmu = root->pmu;
        while (descend(path, plan, shares))
            continue;
    }
    return paths;
}

static void print_node(Buffer *out, const Plan *plan, const double *shares, size_t node)
{
    buffer_printf(out, "%s %.0f%%", plan->metrics.items[node].node.title, 100 * shares[node]);
}

void path_print(Buffer *out, const Path *path, const Plan *plan, const double *shares)
{
    for (size_t i = 0; i < path->n; i++) {
        buffer_add(out, i > 0 ? " > " : "");
        print_node(out, plan, shares, path->nodes[i]);
    }
}

void path_print_meaning(Buffer *out, const Path *path, const Plan *plan)
{
    if (path->n == 0)
        return;

    const Metric *last = &plan->metrics.items[path_last(path)];
    const char *text = last->node.meaning ?: last->description ?: "", *stop = strstr(text, ". ");

    if (last->node.meaning || !*text)
        buffer_add(out, text);
    else
        buffer_printf(out, "%.*s%s", (int)(stop ? (size_t)(stop - text) : strlen(text)), text,
                      !stop && text_ends_with(text, ".") ? "" : ".");
}

void path_print_end(Buffer *out, const Path *path, const Plan *plan, const double *shares)
{
    if (path->end == PATH_TOO_CLOSE) {
        buffer_add(out, "Below that, ");
        print_node(out, plan, shares, path->rivals[0]);
        buffer_add(out, " and ");
        print_node(out, plan, shares, path->rivals[1]);
        buffer_add(out, " are too close to call.");
    } else if (path->end == PATH_BELOW_THRESHOLDS) {
        buffer_add(out, path->n > 0 ? "Nothing below that crosses its threshold."
                                    : "No top-down share crosses its threshold.");
    } else if (path->end == PATH_UNMEASURED) {
        buffer_add(out, path->n > 0 ? "The level below that has not been measured."
                                    : "Top-down has not been measured.");
    }
}

const char *core_type_title(const char *pmu)
{
    if (text_equal(pmu, "cpu_core"))
        return "P-cores";
    return text_equal(pmu, "cpu_atom") ? "E-cores" : pmu;
}
