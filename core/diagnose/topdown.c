#include "core/diagnose/topdown.h"

/* Below level 1, shares are estimates. Two that are this near cannot be told apart. */
#define TOO_CLOSE 0.05

/* No CPU is faster, so cycles over this are a lower bound on the time that it was busy. */
#define MOST_HERTZ 6e9

#define UNSETTLED \
    "the load has just begun or changed, and the latest samples do not agree with the window yet"

#define NO_NODE ((NodeShare){ .node = NO_INDEX })

/* Where the shares of a tree's nodes are read from. */
typedef struct Shares {
    const Schema *tree;
    const Table *table;
    size_t row;
} Shares;

bool topdown_is_child(const Metric *metric, size_t parent, const char *pmu)
{
    return metric->node.level > 0 && metric->parent == parent && text_equal(metric->pmu, pmu) &&
           metric->availability.reason == REASON_OK;
}

bool path_needs(const Path *path, const Schema *tree, const Metric *metric)
{
    if (path->end != PATH_UNMEASURED)
        return false;
    if (topdown_is_child(metric, path_last(path), path->pmu))
        return true;

    /* A grandchild may decide whether a child crosses its threshold. */
    return metric->node.lifts_parent &&
           topdown_is_child(&tree->metrics.items[metric->parent], path_last(path), path->pmu);
}

/* The table's metric for a node of the tree, or NULL. */
static const Metric *find_metric(const Shares *shares, size_t node)
{
    const Metric *wanted = &shares->tree->metrics.items[node];

    if (shares->table->schema == shares->tree)
        return wanted;
    FOR_EACH(metric, shares->table->schema->metrics)
        if (text_equal(metric->name, wanted->name) && text_equal(metric->pmu, wanted->pmu))
            return metric;
    return NULL;
}

static double share_of(const Shares *shares, size_t node)
{
    const Metric *metric = find_metric(shares, node);
    if (!metric)
        return NAN;

    const MetricValue *value = table_value(shares->table, metric, shares->row);
    return value ? value->value * metric->unit.base_scale : NAN;
}

static Flaw flaw_of(const Shares *shares, size_t node)
{
    const Metric *metric = find_metric(shares, node);
    if (!metric || metric->hidden)
        return FLAW_NONE;

    const MetricValue *values = table_metric(shares->table, metric)->values;
    return values ? values[shares->row].flaw : FLAW_NONE;
}

static bool crosses(const Shares *shares, NodeShare candidate)
{
    const Metric *metrics = shares->tree->metrics.items;

    if (isnan(candidate.share))
        return false;
    if (candidate.share > metrics[candidate.node].node.threshold)
        return true;
    for (size_t i = 0; i < shares->tree->metrics.n; i++)
        if (metrics[i].parent == candidate.node && metrics[i].node.lifts_parent &&
            share_of(shares, i) > metrics[i].node.threshold)
            return true;
    return false;
}

static bool overlaps(const Schema *tree, NodeShare candidate)
{
    return tree->metrics.items[candidate.node].node.overlaps;
}

static bool outranks(const Schema *tree, NodeShare candidate, NodeShare other)
{
    if (other.node == NO_INDEX)
        return true;
    if (overlaps(tree, candidate) != overlaps(tree, other))
        return overlaps(tree, other);
    return candidate.share > other.share;
}

/* Adds a node and returns true, or sets the path's end. */
static bool descend(Path *path, const Shares *shares)
{
    const Schema *tree = shares->tree;
    NodeShare first = NO_NODE, second = NO_NODE;
    bool has_children = false, has_values = false;

    for (size_t i = 0; i < tree->metrics.n && path->n < PATH_LIMIT; i++) {
        const Metric *metric = &tree->metrics.items[i];
        if (!topdown_is_child(metric, path_last(path), path->pmu))
            continue;

        NodeShare child = { .node = i, .share = share_of(shares, i) };
        has_children = true;

        /* One that lifts its parent is measured along with that, and says nothing about its siblings. */
        if (!isnan(child.share) && !metric->node.lifts_parent)
            has_values = true;
        if (!crosses(shares, child))
            continue;
        if (outranks(tree, child, first)) {
            second = first;
            first = child;
        } else if (outranks(tree, child, second)) {
            second = child;
        }
    }

    if (!has_values) {
        path->end = has_children ? PATH_UNMEASURED : PATH_AT_LEAF;
        return false;
    }
    if (first.node == NO_INDEX) {
        path->end = PATH_BELOW_THRESHOLDS;
        return false;
    }
    if (path->n > 0 && second.node != NO_INDEX && !overlaps(tree, second) &&
        first.share - second.share < TOO_CLOSE) {
        path->end = PATH_TOO_CLOSE;
        path->rivals[0] = first;
        path->rivals[1] = second;
        return false;
    }
    path->nodes[path->n++] = first;
    return true;
}

/* Among the children of the path's last node. */
static void note_flaws(Topdown *topdown, const Path *path, const Shares *shares)
{
    for (size_t i = 0; i < topdown->tree->metrics.n && topdown->n_flawed < FLAWED_NODE_LIMIT; i++) {
        if (!topdown_is_child(&topdown->tree->metrics.items[i], path_last(path), path->pmu))
            continue;

        Flaw flaw = flaw_of(shares, i);
        if (flaw != FLAW_NONE)
            topdown->flawed[topdown->n_flawed++] = (FlawedNode){ .node = i, .flaw = flaw };
    }
}

static void take_cycles(Topdown *topdown, const Table *table, size_t row)
{
    for (size_t i = 0; i < table->schema->events.n; i++) {
        const PlannedEvent *event = &table->schema->events.items[i];
        if (!table->events[i].estimates || !text_equal(event->name, "cycles"))
            continue;

        const Estimate *cycles = &table->events[i].estimates[row];
        if (!(cycles->count > 0))
            continue;
        double seconds = estimate_duration(cycles, &table->rows[row]) / SECOND;
        topdown->least_cpus += cycles->count / MOST_HERTZ / seconds;
        for (size_t p = 0; p < topdown->n_paths; p++)
            if (text_equal(topdown->paths[p].pmu, event->pmu))
                topdown->paths[p].cycles = cycles->count;
    }
}

static bool has_level_1(const Topdown *topdown)
{
    for (size_t i = 0; i < topdown->n_paths; i++)
        if (!path_is_unmeasured(&topdown->paths[i]))
            return true;
    return false;
}

/* NULL if it is only because the subject did not run. */
static const char *explain_absence(const Shares *shares)
{
    const Table *table = shares->table;

    if (table->kind != SUBJECT_PLACE && table->rows[shares->row].cpu_time == 0)
        return NULL;
    for (size_t i = 0; i < shares->tree->metrics.n; i++) {
        const Metric *root = shares->tree->metrics.items[i].node.level == 1 ? find_metric(shares, i) : NULL;

        if (root)
            return table_why_absent(table, root, shares->row);
    }
    return "no top-down metrics are measured";
}

static bool has_path_for(const Topdown *topdown, const char *pmu)
{
    for (size_t i = 0; i < topdown->n_paths; i++)
        if (text_equal(topdown->paths[i].pmu, pmu))
            return true;
    return false;
}

Topdown topdown_begin(const Schema *tree)
{
    Topdown topdown = { .tree = tree };

    FOR_EACH(root, tree->metrics)
        if (root->node.level == 1 && topdown.n_paths < CORE_TYPE_LIMIT && !has_path_for(&topdown, root->pmu))
            topdown.paths[topdown.n_paths++] = (Path){ .pmu = root->pmu, .end = PATH_UNMEASURED };
    return topdown;
}

void topdown_follow(Topdown *topdown, const Table *table, size_t row)
{
    Shares shares = { .tree = topdown->tree, .table = table, .row = row };

    assert(row < table->n_rows);
    if (topdown->least_cpus == 0)
        take_cycles(topdown, table, row);

    for (Path *path = topdown->paths; path < topdown->paths + topdown->n_paths; path++) {
        if (path->end != PATH_UNMEASURED)
            continue;
        do
            note_flaws(topdown, path, &shares);
        while (descend(path, &shares));
    }

    /* One reason for all of level 1 says more than one for each of its nodes. */
    if (!has_level_1(topdown)) {
        topdown->absence = explain_absence(&shares);
        topdown->n_flawed = 0;
    }
}

Topdown topdown_of_row(const Table *table, size_t row)
{
    Topdown topdown = topdown_begin(table->schema);

    topdown_follow(&topdown, table, row);
    return topdown;
}

void topdown_confine(Topdown *topdown, const Indices *nodes)
{
    for (Path *path = topdown->paths; path < topdown->paths + topdown->n_paths; path++) {
        size_t n = 0;

        while (n < path->n && indices_find(nodes, path->nodes[n].node) != NO_INDEX)
            n++;
        if (n == path->n)
            continue;

        path->n = n;
        path->end = PATH_UNMEASURED;
        if (n > 0)
            topdown->interruption = UNSETTLED;
        else
            topdown->absence = UNSETTLED;
    }
}
