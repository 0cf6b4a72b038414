/* Whether a metric can be measured here, on which CPUs, and if it cannot, why. */
#include <math.h>

#include "core/plan/planner.h"

/* The nearest valid name is costly to find, so it is looked for only here, where it will be shown. */
static int blame_leaf(Planner *planner, const Context *context, Bound *bound, const Meaning *meaning)
{
    Availability availability = meaning->availability;

    if (availability.reason == REASON_UNKNOWN && bound->is_users &&
        planner->n_suggestions++ < MOST_SUGGESTIONS) {
        planner->resolver.suggests = true;
        const Expr *again = leaf_for_event(planner, context, meaning->id);
        planner->resolver.suggests = false;
        if (!again)
            return -ENOMEM;
        availability = ((const Meaning *)again->meaning)->availability;
    }

    /* What holds for the whole host reads better, and can be logged once, without the event's name. */
    bool general = availability.reason == REASON_PERMISSION || availability.reason == REASON_NO_PMU;
    if (!general)
        availability.detail = arena_printf(&planner->scratch, "%s: %s", meaning->id, availability.detail);
    bound->availability = availability;
    return availability.detail ? 0 : -ENOMEM;
}

/* All per-CPU events of a metric are summed over the same CPUs: those that have every one of them. */
static int find_cpus(Planner *planner, Bound *bound)
{
    const Layout *layout = &planner->plan->layout;
    CpuSet per_cpu = layout->selected, shared = { 0 };
    bool has_per_cpu = false, has_shared = false;

    FOR_EACH(leaf, bound->leaves) {
        const Meaning *meaning = (*leaf)->meaning;
        CpuSet counted = { 0 };
        bool is_per_cpu = false;

        FOR_EACH(event, meaning->events) {
            size_t index;
            if (planner_find_bank(planner, event, &index) < 0)
                return -ENOMEM;
            const Bank *bank = &planner->plan->banks.items[index];
            cpu_set_unite(bank->kind == PMU_UNCORE ? &shared : &counted, &bank->cpus);
            is_per_cpu |= bank->kind != PMU_UNCORE;
            has_shared |= bank->kind == PMU_UNCORE;
            bound->uses_core |= bank->kind == PMU_CORE;
        }
        if (is_per_cpu)
            cpu_set_intersect(&per_cpu, &counted);
        has_per_cpu |= is_per_cpu;
    }
    bound->uses_cpus = has_per_cpu;
    bound->uses_uncore = has_shared;
    bound->cpus =
        arena_copy(&planner->scratch, has_shared && !has_per_cpu ? &shared : &per_cpu, 1, sizeof(CpuSet));
    return bound->cpus ? 0 : -ENOMEM;
}

/* What no operator can change comes first, so that nobody is sent after a privilege that would not help. */
static bool is_worse(Reason reason, Reason than)
{
    bool is_final = reason_is_final(reason);

    if (reason == REASON_OK || than == REASON_OK || is_final == reason_is_final(than))
        return reason > than;
    return is_final;
}

/* The obstacle, if any, that no single leaf is to blame for. */
static const char *judge_as_a_whole(const Planner *planner, const Context *context, const Bound *bound)
{
    bool is_nan = bound->root->op == EXPR_NUMBER && isnan(bound->root->number);

    if (is_nan && bound->definition && bound->definition->lacks)
        return bound->definition->lacks;
    if (is_nan && !bound->is_users)
        return "this host has nothing that it measures";
    if (bound->needs_whole_cores && planner->host->topology.smt_on &&
        planner_literal(planner, context, LITERAL_CORE_WIDE) == 0)
        return "it has an event that counts both threads of a core, and holds only where both are measured";
    return NULL;
}

int bound_judge(Planner *planner, Context *context, Bound *bound)
{
    const Meaning *worst = NULL;

    if (bound->judged)
        return 0;
    bound->judged = true;

    int r = planner_spend_on(planner, bound->root)
                ?: expr_list_leaves(bound->root, &planner->scratch, &bound->leaves);
    if (r < 0)
        return r;
    FOR_EACH(leaf, bound->leaves) {
        Meaning *meaning = (*leaf)->meaning;
        r = meaning_probe(planner, meaning);
        if (r < 0)
            return r;
        if (is_worse(meaning->availability.reason, worst ? worst->availability.reason : REASON_OK))
            worst = meaning;
    }

    r = find_cpus(planner, bound);
    if (r < 0)
        return r;
    const char *obstacle = judge_as_a_whole(planner, context, bound);
    if (obstacle && !(worst && reason_is_final(worst->availability.reason))) {
        bound->availability = (Availability){ REASON_UNSUPPORTED, obstacle };
        return 0;
    }
    return worst ? blame_leaf(planner, context, bound, worst) : 0;
}
