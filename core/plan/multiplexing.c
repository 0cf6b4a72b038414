/*
 * How the groups of one stage share a bank's counters when they do not all fit.
 *
 * There are two ways, and the engine uses both. The kernel can rotate the groups. Or we enable one turn at a
 * time, which is a row of neighbouring groups that fit together. Here each group gets its turn, and the share
 * of the time that it can expect on the counters: its coverage.
 *
 * Here "the essentials" are only the counters for IPC and frequency, not the metric group of that name. They
 * stay well covered however much else is asked for: they join every turn that has room for them, and get
 * turns of their own if that is not enough.
 */
#include <math.h>

#include "core/base/log.h"
#include "core/plan/grouping.h"

/* IPC and frequency are promised 30%. The rest is for what switching loses. */
#define ESSENTIAL_COVERAGE 0.32

/* The counters that are on the PMU at one time. */
typedef struct Occupancy {
    size_t counters[GROUP_LIMIT], n;
    bool is_exclusive; /* its group tolerates no other */
} Occupancy;

/* Neighbours among the plan's groups. Adding a group to the plan may move them. */
typedef struct GroupRange {
    Group *items;
    size_t n;
} GroupRange;

static GroupRange groups_of(const Grouping *grouping)
{
    const Plan *plan = grouping->planner->plan;

    return (GroupRange){ plan->groups.items + grouping->first_group, plan->groups.n - grouping->first_group };
}

static bool leader_has_flag(const Grouping *grouping, const Group *group, uint32_t flag)
{
    return grouping->planner->counters.items[group->counters.items[0]].identity.flags & flag;
}

/* Under a budget even a pinned group has to wait for its turn. */
static bool is_always_on(const Grouping *grouping, const Group *group)
{
    return grouping->budget == 0 && leader_has_flag(grouping, group, EVENT_PINNED);
}

/* Adds the counters if they fit, and returns whether they did. Any group fits on an empty PMU. */
static bool occupancy_add(Occupancy *occupancy, const Grouping *grouping, const size_t *counters, size_t n)
{
    size_t total = occupancy->n + n;

    if (total > GROUP_LIMIT || occupancy->is_exclusive)
        return false;
    memcpy(occupancy->counters + occupancy->n, counters, n * sizeof(*counters));
    if (occupancy->n > 0 && !grouping_fits(grouping, occupancy->counters, total))
        return false;
    occupancy->n = total;
    return true;
}

static bool occupancy_add_group(Occupancy *occupancy, const Grouping *grouping, const Group *group)
{
    bool is_exclusive = leader_has_flag(grouping, group, EVENT_EXCLUSIVE);

    if (is_exclusive && occupancy->n > 0)
        return false;
    if (!occupancy_add(occupancy, grouping, group->counters.items, group->counters.n))
        return false;
    occupancy->is_exclusive = is_exclusive;
    return true;
}

/* What every turn starts from. */
static Occupancy occupancy_of_pinned(const Grouping *grouping)
{
    Occupancy occupancy = { .n = 0 };

    FOR_EACH(counter, grouping->pinned)
        occupancy.counters[occupancy.n++] = *counter;
    return occupancy;
}

/* Goes through the groups in order. One that does not fit begins the next turn. */
static void assign_turns(Grouping *grouping)
{
    GroupRange groups = groups_of(grouping);
    Occupancy pinned = occupancy_of_pinned(grouping), occupancy = pinned;
    unsigned turn = 0;
    bool is_first = true;

    FOR_EACH(group, groups) {
        if (is_always_on(grouping, group)) {
            group->turn = EVERY_TURN;
            continue;
        }
        if (!occupancy_add_group(&occupancy, grouping, group) && !is_first) {
            turn++;
            occupancy = pinned;
            occupancy_add_group(&occupancy, grouping, group);
        }
        group->turn = turn;
        is_first = false;
    }
    grouping->n_turns = turn + 1;
}

/*
 * At each rotation the kernel starts one group further down its list, and goes on until one does not fit.
 * This plays through all starts, adds 1 to a group's coverage for each at which it runs, and returns their
 * number.
 */
static size_t simulate_rotation(const Grouping *grouping)
{
    GroupRange groups = groups_of(grouping);
    Occupancy pinned = occupancy_of_pinned(grouping);
    size_t n_starts = 0;

    FOR_EACH(first, groups) {
        size_t start = (size_t)(first - groups.items);
        Occupancy occupancy = pinned;

        if (first->turn == EVERY_TURN)
            continue;
        n_starts++;
        for (size_t i = 0; i < groups.n; i++) {
            Group *group = &groups.items[(start + i) % groups.n];

            if (group->turn == EVERY_TURN)
                continue;
            if (!occupancy_add_group(&occupancy, grouping, group))
                break;
            group->expected_coverage++;
        }
    }
    return n_starts;
}

/* A group can count on the lower of what the two ways give it. Under a budget the kernel never rotates. */
static void assign_turns_and_coverage(Grouping *grouping)
{
    GroupRange groups = groups_of(grouping);

    assign_turns(grouping);
    FOR_EACH(group, groups)
        group->expected_coverage = 0;

    size_t n_starts = grouping->budget == 0 ? simulate_rotation(grouping) : 0;
    double by_turns = 1.0 / grouping->n_turns;
    FOR_EACH(group, groups) {
        if (group->turn == EVERY_TURN)
            group->expected_coverage = 1;
        else if (grouping->budget > 0)
            group->expected_coverage = by_turns;
        else
            group->expected_coverage = MIN(group->expected_coverage / (double)n_starts, by_turns);
    }
}

static int list_essentials(const Grouping *grouping, Indices *essentials)
{
    Planner *planner = grouping->planner;

    FOR_EACH(request, planner->group_requests) {
        if (!request->is_essential)
            continue;
        FOR_EACH(counter, request->counters)
            if (planner->plan->counters.items[*counter].bank == grouping->index &&
                indices_add(&planner->scratch, essentials, *counter) < 0)
                return -ENOMEM;
    }
    return 0;
}

/* Lists the essentials that the group lacks, and returns their number. */
static size_t find_lacking(const Group *group, const Indices *essentials, size_t lacking[GROUP_LIMIT])
{
    size_t n = 0;

    assert(essentials->n <= GROUP_LIMIT);
    FOR_EACH(counter, *essentials)
        if (indices_find(&group->counters, *counter) == NO_INDEX)
            lacking[n++] = *counter;
    return n;
}

static size_t count_lacking(const Group *group, const Indices *essentials)
{
    size_t lacking[GROUP_LIMIT];

    return find_lacking(group, essentials, lacking);
}

/* The group that lacks the fewest gets the rest, if the turn has room. On fixed counters they always fit. */
static int add_essentials_to_turn(const Grouping *grouping, unsigned turn, const Indices *essentials)
{
    GroupRange groups = groups_of(grouping);
    Occupancy occupancy = occupancy_of_pinned(grouping);
    Group *taker = NULL;
    size_t lacking[GROUP_LIMIT];

    FOR_EACH(group, groups) {
        if (group->turn != turn)
            continue;
        if (!occupancy_add_group(&occupancy, grouping, group))
            return 0;
        if (!taker || count_lacking(group, essentials) < count_lacking(taker, essentials))
            taker = group;
    }
    if (!taker)
        return 0;

    size_t n = find_lacking(taker, essentials, lacking);
    if (n == 0 || !occupancy_add(&occupancy, grouping, lacking, n))
        return 0;
    for (size_t i = 0; i < n; i++)
        if (array_push(&grouping->planner->plan->arena, &taker->counters, lacking[i]) < 0)
            return -ENOMEM;
    return 0;
}

static double coverage_of(const Grouping *grouping, const Indices *essentials)
{
    GroupRange groups = groups_of(grouping);
    double coverage = 0;

    FOR_EACH(group, groups)
        if (count_lacking(group, essentials) == 0)
            coverage += group->expected_coverage;
    return coverage;
}

/* A group of the essentials goes between two turns. Beside one that has them, both would share a turn. */
static bool essentials_may_follow(const Group *group, const Group *next, const Indices *essentials)
{
    if (count_lacking(group, essentials) == 0)
        return false;
    if (!next)
        return true;
    return next->turn != group->turn && count_lacking(next, essentials) > 0;
}

/* Inserts up to so many groups that have only the essentials, and returns how many. */
static int insert_essential_groups(Grouping *grouping, const Indices *essentials, int n_wanted)
{
    int n_inserted = 0;

    for (size_t i = 0; i < groups_of(grouping).n && n_inserted < n_wanted; i++) {
        GroupRange groups = groups_of(grouping);
        const Group *next = i + 1 < groups.n ? &groups.items[i + 1] : NULL;

        if (!essentials_may_follow(&groups.items[i], next, essentials))
            continue;
        if (grouping_add_group(grouping, essentials->items, essentials->n) < 0)
            return -ENOMEM;

        groups = groups_of(grouping);
        Group added = groups.items[groups.n - 1];
        memmove(&groups.items[i + 2], &groups.items[i + 1], (groups.n - i - 2) * sizeof(Group));
        groups.items[i + 1] = added;
        n_inserted++;
    }
    return n_inserted;
}

static int favour_essentials(Grouping *grouping)
{
    Indices essentials = { 0 };

    int r = list_essentials(grouping, &essentials);
    if (r < 0 || essentials.n == 0)
        return r;
    if (!grouping_fits(grouping, essentials.items, essentials.n)) {
        log_debug("PMU %s: IPC and frequency are not favoured, because their %zu events do not fit together",
                  grouping->bank->name, essentials.n);
        return 0;
    }

    for (unsigned turn = 0; turn < grouping->n_turns; turn++) {
        r = add_essentials_to_turn(grouping, turn, &essentials);
        if (r < 0)
            return r;
    }

    /* Each new turn shortens all the others, so it may take several attempts. */
    do {
        assign_turns_and_coverage(grouping);

        double coverage = coverage_of(grouping, &essentials);
        if (coverage >= ESSENTIAL_COVERAGE)
            return 0;
        log_debug("PMU %s: %u turns would cover IPC and frequency only %.0f%% of the time",
                  grouping->bank->name, grouping->n_turns, 100 * coverage);
        r = insert_essential_groups(grouping, &essentials,
                                    (int)ceil((ESSENTIAL_COVERAGE - coverage) * grouping->n_turns));
    } while (r > 0);
    return r;
}

bool grouping_has_single_turns(const Grouping *grouping)
{
    GroupRange groups = groups_of(grouping);
    const Group *previous = NULL;

    /* The kernel's rotation goes round, so the last group is a neighbour of the first. */
    FOR_EACH(group, groups)
        if (group->turn != EVERY_TURN)
            previous = group;
    FOR_EACH(group, groups) {
        Occupancy occupancy = occupancy_of_pinned(grouping);

        if (group->turn == EVERY_TURN)
            continue;
        if (occupancy_add_group(&occupancy, grouping, previous) &&
            occupancy_add_group(&occupancy, grouping, group))
            return false;
        previous = group;
    }
    return true;
}

int grouping_multiplex(Grouping *grouping)
{
    assert(grouping->bank->kind != PMU_FREE);
    grouping->bank->keeps_budget = grouping->budget > 0;
    assign_turns_and_coverage(grouping);
    if (grouping->n_turns > 1)
        log_debug("PMU %s: %zu groups do not fit at once, and take %u turns", grouping->bank->name,
                  groups_of(grouping).n, grouping->n_turns);

    /* A drilldown's stage always competes with the base stage. */
    bool competes = grouping->n_turns > 1 || (grouping->stage != BASE_STAGE && groups_of(grouping).n > 0);
    return competes ? favour_essentials(grouping) : 0;
}
