#include <criterion/criterion.h>

#include "core/diagnose/explain.h"

enum { RETIRING, BACKEND, FRONTEND, HEAVY, LIGHT, MEMORY, CORE, DRAM, LATENCY, N_NODES };

static const struct {
    const char *name;
    size_t parent;
    Node node;
} nodes[N_NODES] = {
    [RETIRING] = { "retiring", NO_INDEX, { .level = 1, .threshold = 0.7 } },
    [BACKEND] = { "backend", NO_INDEX, { .level = 1, .threshold = 0.2 } },
    [FRONTEND] = { "frontend", NO_INDEX, { .level = 1, .threshold = 0.15 } },
    [HEAVY] = { "heavy", RETIRING, { .level = 2, .threshold = 0.1, .lifts_parent = true } },
    [LIGHT] = { "light", RETIRING, { .level = 2, .threshold = 0.6 } },
    [MEMORY] = { "memory", BACKEND, { .level = 2, .threshold = 0.2 } },
    [CORE] = { "core", BACKEND, { .level = 2, .threshold = 0.1 } },
    [DRAM] = { "dram", MEMORY, { .level = 3, .threshold = 0.1 } },
    [LATENCY] = { "latency", MEMORY, { .level = 3, .threshold = 0.1, .overlaps = true } },
};

static Arena arena;

static void free_all(void)
{
    arena_done(&arena);
}

TestSuite(topdown, .fini = free_all);

/* The system's table, with all nodes; or with those that `path` needs, as in a step of why. */
static Table *make_table(const double shares[N_NODES], const Schema *tree, const Path *path)
{
    Schema *schema = arena_new(&arena, Schema, 1);
    Table *table = arena_new(&arena, Table, 1);
    MetricValue *values = arena_new(&arena, MetricValue, N_NODES);

    *table = (Table){ .schema = schema,
                      .n_rows = 1,
                      .rows = arena_new(&arena, TableRow, 1),
                      .metrics = arena_new(&arena, MetricState, N_NODES) };
    for (size_t i = 0; i < N_NODES; i++) {
        Metric metric = { .name = nodes[i].name, .parent = nodes[i].parent, .node = nodes[i].node };

        if (path && !path_needs(path, tree, &tree->metrics.items[i]))
            continue;
        metric.unit.base_scale = 1;
        metric.node.title = metric.name;
        values[i] = (MetricValue){ .value = shares[i], .flaw = isnan(shares[i]) ? FLAW_SHARE : FLAW_NONE };
        table->metrics[schema->metrics.n].values = &values[i];
        cr_assert_eq(array_push(&arena, &schema->metrics, metric), 0);
    }
    return table;
}

static Explanation explain(const double shares[N_NODES])
{
    Table *table = make_table(shares, NULL, NULL);
    Frame frame = { .tables = { .items = &table, .n = 1 } };
    Diagnosis diagnosis = diagnose(&frame, &table->rows[0].subject);
    Explanation explanation;

    cr_assert_eq(diagnosis.verdict == VERDICT_BOTTLENECK, diagnosis.topdown.paths[0].n > 0);
    cr_assert_eq(diagnosis_explain(&diagnosis, NULL, &arena, &explanation), 0);
    return explanation;
}

#define SHARES(...) ((const double[N_NODES]){ __VA_ARGS__ })

Test(topdown, a_node_that_overlaps_yields_to_a_smaller_sibling)
{
    Explanation explanation = explain(SHARES([BACKEND] = 0.6, [MEMORY] = 0.5, [DRAM] = 0.2, [LATENCY] = 0.4));

    cr_expect_str_eq(explanation.paths[0].nodes, "backend 60% > memory 50% > dram 20%");
}

Test(topdown, it_stops_above_two_that_are_too_close)
{
    Explanation explanation = explain(SHARES([BACKEND] = 0.6, [MEMORY] = 0.31, [CORE] = 0.29));

    cr_expect_str_eq(explanation.paths[0].nodes, "backend 60%");
    cr_expect_str_eq(explanation.paths[0].comment,
                     "Below that, memory 31% and core 29% are too close to call.");
}

Test(topdown, a_child_can_lift_its_parent)
{
    cr_expect_str_eq(explain(SHARES([RETIRING] = 0.5, [HEAVY] = 0.3)).paths[0].nodes,
                     "retiring 50% > heavy 30%");
    cr_expect_str_eq(explain(SHARES([RETIRING] = 0.5)).paths[0].comment,
                     "No top-down share crosses its threshold.");
}

Test(topdown, a_share_that_cannot_be_true_is_passed_by_and_named)
{
    Explanation explanation = explain(SHARES([BACKEND] = 0.6, [MEMORY] = NAN, [CORE] = 0.2));

    cr_expect_str_eq(explanation.paths[0].nodes, "backend 60% > core 20%");
    cr_assert_eq(explanation.not_looked_at.n, 2);
    cr_expect(text_after(explanation.not_looked_at.items[1], "memory, because"));
}

Test(topdown, level_by_level_it_finds_the_path_of_the_whole_tree)
{
    for (unsigned short seed = 0; seed < 1000; seed++) {
        unsigned short state[3] = { 5, seed, 6 };
        double shares[N_NODES];

        for (size_t i = 0; i < N_NODES; i++)
            shares[i] = erand48(state) * erand48(state);

        const Table *whole = make_table(shares, NULL, NULL);
        Path expected = topdown_of_row(whole, 0).paths[0];
        Topdown topdown = topdown_begin(whole->schema);
        for (int level = 1; level <= 3 && topdown.paths[0].end == PATH_UNMEASURED; level++)
            topdown_follow(&topdown, make_table(shares, whole->schema, &topdown.paths[0]), 0);

        cr_assert_eq(path_last(&topdown.paths[0]), path_last(&expected), "seed %u", seed);
        cr_assert_eq(topdown.paths[0].end, expected.end, "seed %u", seed);
        arena_done(&arena);
    }
}
