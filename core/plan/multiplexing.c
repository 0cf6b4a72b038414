/*
 * How the groups of one bank share its counters when they do not all fit.
 *
 * There are two ways, and the engine uses both. The kernel can rotate the groups. Or we enable one turn at a
 * time, which is a run of groups that fit together.
 */
#include <math.h>

#include "core/plan/grouping.h"

/* IPC and frequency are promised 30%. The rest is for what switching loses. */
#define ESSENTIAL_COVERAGE 0.32

/* Counters that are on the PMU at one time. */
typedef struct Load {
    size_t counters[GROUP_LIMIT], n;
    bool is_exclusive;
} Load;

typedef struct Groups {
    Group *items;
    size_t n;
} Groups;

static Groups groups_of(const Grouping *grouping)
{
    const Plan *plan = grouping->planner->plan;

    return (Groups){ plan->groups.items + grouping->first_group, plan->groups.n - grouping->first_group };
}

static uint32_t flags_of(const Grouping *grouping, const Group *group)
{
    return grouping->planner->counters.items[group->counters.items[0]].identity.flags & EVENT_GROUP_FLAGS;
}

/* Under a budget even a pinned group has to wait for its turn. */
static bool is_always_on(const Grouping *grouping, const Group *group)
{
    return grouping->budget == 0 && (flags_of(grouping, group) & EVENT_PINNED);
}

/* Adds the counters, if there is room for them. */
static bool load_add(Load *load, const Grouping *grouping, const Indices *counters)
{
    size_t total = load->n + counters->n;

    if (total > GROUP_LIMIT || load->is_exclusive)
        return false;
    memcpy(load->counters + load->n, counters->items, counters->n * sizeof(*counters->items));
    if (load->n > 0 && !grouping_fits(grouping, load->counters, total))
        return false;
    load->n = total;
    return true;
}

static bool load_add_group(Load *load, const Grouping *grouping, const Group *group)
{
    bool is_exclusive = flags_of(grouping, group) & EVENT_EXCLUSIVE;

    if ((is_exclusive && load->n > 0) || !load_add(load, grouping, &group->counters))
        return false;
    load->is_exclusive = is_exclusive;
    return true;
}

static Load load_of_pinned(const Grouping *grouping)
{
    Groups groups = groups_of(grouping);
    Load load = { .n = 0 };

    FOR_EACH(group, groups)
        if (is_always_on(grouping, group))
            load_add_group(&load, grouping, group);
    return load;
}

static void assign_turns(Grouping *grouping)
{
    Groups groups = groups_of(grouping);
    Load pinned = load_of_pinned(grouping), load = pinned;
    unsigned turn = 0;
    bool is_empty = true;

    FOR_EACH(group, groups) {
        group->turn = EVERY_TURN;
        if (is_always_on(grouping, group))
            continue;
        if (!load_add_group(&load, grouping, group) && !is_empty) {
            turn++;
            load = pinned;
            load_add_group(&load, grouping, group);
        }
        group->turn = turn;
        is_empty = false;
    }
    grouping->n_turns = turn + 1;
}

/* At each tick the kernel starts one group further down its list, and goes on until one does not fit. */
static void expect_rotation(const Grouping *grouping)
{
    Groups groups = groups_of(grouping);
    Load pinned = load_of_pinned(grouping);
    size_t n_flexible = 0;

    FOR_EACH(group, groups) {
        group->expected_coverage = 0;
        n_flexible += group->turn != EVERY_TURN;
    }
    for (size_t first = 0; n_flexible > 0 && first < groups.n; first++) {
        Load load = pinned;

        for (size_t i = first; i < first + groups.n && groups.items[first].turn != EVERY_TURN; i++) {
            Group *group = &groups.items[i % groups.n];

            if (group->turn == EVERY_TURN)
                continue;
            if (!load_add_group(&load, grouping, group))
                break;
            group->expected_coverage++;
        }
    }
    FOR_EACH(group, groups)
        group->expected_coverage =
            group->turn == EVERY_TURN ? 1 : group->expected_coverage / (double)n_flexible;
}

/* A group can count on the lower of what the two ways give it. */
static void share_out(Grouping *grouping)
{
    Groups groups = groups_of(grouping);

    assign_turns(grouping);
    if (grouping->budget == 0)
        expect_rotation(grouping);
    FOR_EACH(group, groups) {
        double by_turns = group->turn == EVERY_TURN ? 1 : 1.0 / grouping->n_turns;

        group->expected_coverage = grouping->budget > 0 ? by_turns : MIN(group->expected_coverage, by_turns);
    }
}

static int list_essentials(const Grouping *grouping, Indices *essentials)
{
    Planner *planner = grouping->planner;

    FOR_EACH(request, planner->group_requests)
        FOR_EACH(counter, request->counters)
            if (request->is_essential && planner->plan->counters.items[*counter].bank == grouping->index &&
                indices_add(&planner->scratch, essentials, *counter) < 0)
                return -ENOMEM;
    return 0;
}

/* Those of the essentials that the group lacks. */
static Load lacking_in(const Group *group, const Indices *essentials)
{
    Load lacking = { .n = 0 };

    FOR_EACH(counter, *essentials)
        if (indices_find(&group->counters, *counter) == NO_INDEX)
            lacking.counters[lacking.n++] = *counter;
    return lacking;
}

/* The group that lacks the fewest gets the rest, if the turn has room. On fixed counters they always fit. */
static int add_to_turn(const Grouping *grouping, Groups turn, const Indices *essentials)
{
    Load load = load_of_pinned(grouping), lacking = { .n = GROUP_LIMIT };
    Group *taker = NULL;

    FOR_EACH(group, turn) {
        Load own = lacking_in(group, essentials);

        if (group->turn == EVERY_TURN)
            continue;
        load_add_group(&load, grouping, group);
        if (own.n < lacking.n) {
            lacking = own;
            taker = group;
        }
    }
    if (!taker || lacking.n == 0 || !load_add(&load, grouping, &(Indices){ lacking.counters, lacking.n, 0 }))
        return 0;
    for (size_t i = 0; i < lacking.n; i++)
        if (array_push(&grouping->planner->plan->arena, &taker->counters, lacking.counters[i]) < 0)
            return -ENOMEM;
    return 0;
}

static int add_to_turns(const Grouping *grouping, const Indices *essentials)
{
    Groups groups = groups_of(grouping);
    size_t end = 0;
    int r = 0;

    for (unsigned turn = 0; r == 0 && turn < grouping->n_turns; turn++) {
        size_t first = end;

        while (end < groups.n && (groups.items[end].turn == turn || groups.items[end].turn == EVERY_TURN))
            end++;
        r = add_to_turn(grouping, (Groups){ groups.items + first, end - first }, essentials);
    }
    return r;
}

static double coverage_of(const Grouping *grouping, const Indices *essentials)
{
    Groups groups = groups_of(grouping);
    double coverage = 0;

    FOR_EACH(group, groups)
        if (lacking_in(group, essentials).n == 0)
            coverage += group->expected_coverage;
    return coverage;
}

/* Each copy goes between two turns that lack the essentials. Next to another, it would only run with that. */
static int add_copies(Grouping *grouping, const Indices *essentials, size_t n_copies)
{
    size_t since_last = 0;

    for (size_t i = 0; n_copies > 0; i++) {
        Groups groups = groups_of(grouping); /* a copy may have moved them */
        if (!groups.items || i >= groups.n)
            break;

        bool ends_turn = i + 1 == groups.n || groups.items[i + 1].turn != groups.items[i].turn;

        since_last = lacking_in(&groups.items[i], essentials).n == 0 ? 0 : since_last + 1;
        if (since_last == 0 || !ends_turn ||
            (i + 1 < groups.n && lacking_in(&groups.items[i + 1], essentials).n == 0))
            continue;
        if (grouping_add_group(grouping, essentials->items, essentials->n) < 0)
            return -ENOMEM;

        groups = groups_of(grouping);
        Group copy = groups.items[groups.n - 1];
        memmove(&groups.items[i + 2], &groups.items[i + 1], (groups.n - i - 2) * sizeof(Group));
        groups.items[i + 1] = copy;
        n_copies--;
    }
    return 0;
}

/* Adds the essentials wherever there is room, and gives them turns of their own while that is too little. */
static int favour_essentials(Grouping *grouping)
{
    Indices essentials = { 0 };

    int r = list_essentials(grouping, &essentials);
    if (r < 0 || essentials.n == 0 || !grouping_fits(grouping, essentials.items, essentials.n))
        return r;
    r = add_to_turns(grouping, &essentials);

    for (size_t n_before = 0; r == 0 && groups_of(grouping).n > n_before;) {
        n_before = groups_of(grouping).n;
        share_out(grouping);

        double shortfall = ESSENTIAL_COVERAGE - coverage_of(grouping, &essentials);
        if (shortfall > 0)
            r = add_copies(grouping, &essentials, (size_t)ceil(shortfall * grouping->n_turns));
    }
    return r;
}

int grouping_multiplex(Grouping *grouping)
{
    grouping->bank->keeps_budget = grouping->budget > 0;
    share_out(grouping);

    /* A stage always shares the counters with the base. */
    bool has_rivals = grouping->n_turns > 1 || (grouping->stage != BASE_STAGE && groups_of(grouping).n > 0);
    return has_rivals ? favour_essentials(grouping) : 0;
}
