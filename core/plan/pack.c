/*
 * This is bin packing with shared items, which has no quick exact answer. One attempt fills a group at a
 * time, preferring sets that bring few new events. Further attempts keep some groups of the best
 * result and pack the rest anew with the preferences jittered, for as long as a bound on the work allows.
 */
#include "core/plan/pack.h"

enum { MOST_ATTEMPTS = 1500, MOST_PROBES = 1500, MOST_STEPS = 1000000 };

#define KEPT_SHARE 0.5

/* A wanted set that a group may have room for. */
typedef struct Candidate {
    double score;
    size_t index;
} Candidate;

typedef struct Packer {
    Arena *arena;
    const PackRules *rules;
    EventSets wanted;
    EventSets fitting, unfitting; /* what the kernel has answered */
    size_t steps;
    uint64_t random;
    bool *placed;
    Candidate *candidates;
    size_t *sizes; /* the room that each wanted set takes by itself */
} Packer;

bool event_set_has(const EventSet *set, size_t event)
{
    for (size_t i = 0; set->signature >> event % 64 & 1 && i < set->n; i++)
        if (set->items[i] == event)
            return true;
    return false;
}

bool event_set_add(EventSet *set, size_t event)
{
    if (event_set_has(set, event))
        return true;
    if (set->n == GROUP_LIMIT)
        return false;

    size_t i = set->n++;
    for (; i > 0 && set->items[i - 1] > event; i--)
        set->items[i] = set->items[i - 1];
    set->items[i] = (uint16_t)event;
    set->signature |= UINT64_C(1) << event % 64;
    return true;
}

inline bool event_set_contains(const EventSet *set, const EventSet *part)
{
    if (part->signature & ~set->signature)
        return false;
    for (size_t i = 0, j = 0; j < part->n; i++, j++) {
        while (i < set->n && set->items[i] < part->items[j])
            i++;
        if (i == set->n || set->items[i] != part->items[j])
            return false;
    }
    return true;
}

static bool unite(EventSet *set, const EventSet *other)
{
    for (size_t i = 0; i < other->n; i++)
        if (!event_set_add(set, other->items[i]))
            return false;
    return true;
}

/* The room that a set would take beyond what the group has taken. */
static size_t room_needed(const Packer *packer, const EventSet *set, const EventSet *group)
{
    size_t room = 0;

    for (size_t i = 0; i < set->n; i++)
        room += packer->rules->takes_room[set->items[i]] && !(group && event_set_has(group, set->items[i]));
    return room;
}

static bool fits(Packer *packer, const EventSet *set)
{
    if (room_needed(packer, set, NULL) > packer->rules->room)
        return false;
    FOR_EACH(known, packer->fitting)
        if (event_set_contains(known, set))
            return true;
    FOR_EACH(known, packer->unfitting)
        if (event_set_contains(set, known))
            return false;

    bool answer = packer->rules->fits(packer->rules->context, set);
    (void)array_push(packer->arena, answer ? &packer->fitting : &packer->unfitting,
                     *set); /* or it is asked again */
    return answer;
}

/* A number from 0 to 1, from a fixed sequence. */
static double next_random(Packer *packer)
{
    packer->random = packer->random * 6364136223846793005ULL + 1442695040888963407ULL;
    return (double)(packer->random >> 11) * 0x1p-53;
}

/* Large sets go first, and of those the ones that the group has most of. Negative if there is no room. */
static double score(Packer *packer, size_t index, const EventSet *group, size_t taken, double jitter)
{
    const EventSet *set = &packer->wanted.items[index];
    size_t size = packer->sizes[index];
    size_t added = set->signature & group->signature ? room_needed(packer, set, group) : size;

    packer->steps++;
    if (taken + added > packer->rules->room)
        return -1;
    return (double)(2 * size - added) + (double)set->n / 8 + jitter * next_random(packer);
}

/* Removes the best of n candidates, the earliest set among equals, and returns its index. */
static size_t take_best(Candidate *candidates, size_t n)
{
    Candidate *best = candidates;

    for (Candidate *other = candidates + 1; other < candidates + n; other++)
        if (other->score > best->score || (other->score == best->score && other->index < best->index))
            best = other;

    size_t index = best->index;
    *best = candidates[n - 1];
    return index;
}

/* Adds the best set that fits. False if none does. An empty group takes any set. */
static bool grow_group(Packer *packer, EventSet *group, double jitter)
{
    size_t taken = room_needed(packer, group, NULL), n = 0;

    for (size_t i = 0; i < packer->wanted.n; i++) {
        if (packer->placed[i])
            continue;
        packer->candidates[n] = (Candidate){ score(packer, i, group, taken, jitter), i };
        n += packer->candidates[n].score >= 0 || group->n == 0;
    }

    for (; n > 0; n--) {
        const EventSet *set = &packer->wanted.items[take_best(packer->candidates, n)];
        EventSet grown = *group;

        if (unite(&grown, set) && (group->n == 0 || fits(packer, &grown))) {
            *group = grown;
            return true;
        }
    }
    return false;
}

/* Marks the sets that the group holds, and returns how many of them had no group yet. */
static size_t place_sets(Packer *packer, const EventSet *group)
{
    size_t n = 0;

    for (size_t i = 0; i < packer->wanted.n; i++)
        if (!packer->placed[i] && event_set_contains(group, &packer->wanted.items[i])) {
            packer->placed[i] = true;
            n++;
        }
    return n;
}

/* A group that is kept loses the events that earlier groups have made needless. */
static EventSet trim_group(const Packer *packer, const EventSet *group)
{
    EventSet needed = { 0 };

    for (size_t i = 0; i < packer->wanted.n; i++)
        if (!packer->placed[i] && event_set_contains(group, &packer->wanted.items[i]))
            unite(&needed, &packer->wanted.items[i]);
    return needed;
}

/* `groups` has room for one group for each wanted set. Returns how many it took. */
static size_t attempt(Packer *packer, const EventSets *best, double jitter, EventSet *groups)
{
    size_t n = 0, left = packer->wanted.n, first = (size_t)(next_random(packer) * (double)best->n);

    memset(packer->placed, 0, packer->wanted.n * sizeof(*packer->placed));
    for (size_t i = 0; i < best->n && left > 0; i++) {
        if (next_random(packer) > KEPT_SHARE)
            continue;
        groups[n] = trim_group(packer, &best->items[(first + i) % best->n]);
        left -= place_sets(packer, &groups[n]);
        n += groups[n].n > 0;
    }
    for (size_t i = 0; left > 0; i++) {
        if (i == n)
            groups[n++] = (EventSet){ 0 };
        while (left > 0 && grow_group(packer, &groups[i], jitter))
            left -= place_sets(packer, &groups[i]);
    }
    return n;
}

static size_t count_events(const EventSet *sets, size_t n)
{
    size_t events = 0;

    for (size_t i = 0; i < n; i++)
        events += sets[i].n;
    return events;
}

/* A set inside another one is placed with it for free. */
static int keep_largest(Packer *packer, const EventSets *wanted)
{
    FOR_EACH(set, *wanted) {
        bool inside = false;
        FOR_EACH(other, *wanted)
            inside |= (other->n > set->n || other < set) && event_set_contains(other, set);
        if (!inside && array_push(packer->arena, &packer->wanted, *set) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Whether no event is opened twice, and no fewer groups could hold them all. */
static bool is_perfect(const Packer *packer, const EventSets *groups)
{
    size_t room = 0;

    FOR_EACH(group, *groups) {
        room += room_needed(packer, group, NULL);
        for (const EventSet *earlier = groups->items; earlier < group; earlier++)
            for (size_t i = 0; i < group->n; i++)
                if (event_set_has(earlier, group->items[i]))
                    return false;
    }
    return groups->n <= 1 || room > (groups->n - 1) * packer->rules->room;
}

static bool may_go_on(const Packer *packer, size_t attempts)
{
    size_t worthwhile = MIN(packer->wanted.n * packer->wanted.n, MOST_ATTEMPTS);
    return attempts < worthwhile && packer->fitting.n + packer->unfitting.n < MOST_PROBES &&
           packer->steps < MOST_STEPS;
}

int pack(Arena *arena, const EventSets *wanted, const PackRules *rules, EventSets *groups)
{
    Packer packer = { .arena = arena, .rules = rules };

    *groups = (EventSets){ 0 };
    if (keep_largest(&packer, wanted) < 0)
        return -ENOMEM;
    size_t n_wanted = packer.wanted.n;
    EventSet *trial = arena_new(arena, EventSet, n_wanted), all = { 0 };
    groups->items = arena_new(arena, EventSet, n_wanted);
    packer.placed = arena_new(arena, bool, n_wanted);
    packer.candidates = arena_new(arena, Candidate, n_wanted);
    packer.sizes = arena_new(arena, size_t, n_wanted);
    if (!trial || !groups->items || !packer.placed || !packer.candidates || !packer.sizes)
        return -ENOMEM;
    for (size_t i = 0; i < n_wanted; i++)
        packer.sizes[i] = room_needed(&packer, &packer.wanted.items[i], NULL);
    groups->room = n_wanted;

    /* Most often everything fits at once, and knowing that answers all later questions. */
    bool small = n_wanted > 1;
    FOR_EACH(set, packer.wanted)
        small = small && unite(&all, set);
    if (small)
        fits(&packer, &all);

    for (size_t i = 0; i == 0 || (!is_perfect(&packer, groups) && may_go_on(&packer, i)); i++) {
        size_t n = attempt(&packer, groups, (double)(i % 8), trial);
        if (i == 0 || n < groups->n ||
            (n == groups->n && count_events(trial, n) <= count_events(groups->items, n))) {
            memcpy(groups->items, trial, n * sizeof(*trial));
            groups->n = n;
        }
    }
    return 0;
}
