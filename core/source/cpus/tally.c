/*
 * From the groups' deltas to the ledger's totals. Each sample adds to a tally for each counter and site, and
 * the tallies are posted when someone wants the totals.
 *
 * A place's count is the sum over its sites, and users divide it by the place's observed time. That is the
 * average over the sites, as long as they were observed alike. If they were not, each weighs by its recent
 * rate: missing a second of the one busy CPU is missing nearly all of that second's events.
 */
#include "core/base/duration.h"
#include "core/meter/scale.h"
#include "core/source/cpus/internal.h"

/* How far back a site's recent rate reaches, in time for which it was observed. */
#define RATE_MEMORY ((double)MINUTE)

/* Sites are read one after another, so their times always differ a little. The next sample evens that out. */
#define READ_JITTER MILLISECOND

static size_t count_sites(const Plan *plan, size_t counter)
{
    return plan->banks.items[plan->counters.items[counter].bank].sites.n;
}

int tallies_prepare(ActivePlan *active)
{
    const Plan *plan = active->plan;

    active->tallies = arena_new(&active->arena, Tally *, plan->counters.n);
    active->place_tallies = arena_new(&active->arena, PlaceTally, plan->layout.places.n);
    if (!active->tallies || !active->place_tallies)
        return -ENOMEM;

    for (size_t i = 0; i < plan->counters.n; i++) {
        active->tallies[i] = arena_new(&active->arena, Tally, count_sites(plan, i));
        if (!active->tallies[i])
            return -ENOMEM;
    }
    return 0;
}

static void tally_site(const ActivePlan *active, const Counter *counter, size_t site, Tally *tally)
{
    Merge merge = { 0 };

    FOR_EACH(member, counter->memberships) {
        const Reading *delta = &active->sites[member->group][site].delta;

        if (delta->running > 0)
            merge_add(&merge, count_from_change(delta->values[member->position]), (double)delta->enabled,
                      (double)delta->running);
    }
    if (merge.running == 0)
        return;

    /* A counter that has just been caught out gives no weight either. */
    if (isnan(merge.count)) {
        tally->rate = tally->rate_time = 0;
        return;
    }

    double observed = observed_time(merge.enabled, merge.running);
    double count = scale_count(merge.count, observed, merge.running);

    tally->count += count;
    tally->observed += observed;

    double remembered = MIN(tally->rate_time, RATE_MEMORY);
    tally->rate_time = remembered + observed;
    tally->rate = (tally->rate * remembered + count) / tally->rate_time;
}

void tallies_add_sample(ActivePlan *active)
{
    const Plan *plan = active->plan;

    for (size_t i = 0; i < plan->counters.n; i++)
        for (size_t site = 0, n_sites = count_sites(plan, i); site < n_sites; site++)
            tally_site(active, &plan->counters.items[i], site, &active->tallies[i][site]);
    active->is_posted = false;
}

static void place_tally_add(PlaceTally *sum, const Tally *site)
{
    sum->shortest = sum->n_sites > 0 ? MIN(sum->shortest, site->observed) : site->observed;
    sum->longest = MAX(sum->longest, site->observed);
    sum->n_sites++;
    sum->count += site->count;
    sum->observed += site->observed;

    sum->n_rates += site->rate_time > 0;
    sum->rate += site->rate;
    sum->weighted += site->rate * site->observed;
}

static double place_tally_observed(const PlaceTally *sum)
{
    if (sum->longest - sum->shortest <= (double)READ_JITTER || sum->rate == 0)
        return sum->observed / sum->n_sites;

    /* A site that has no rate yet is taken to be like the average of the others. */
    double whole_rate = sum->rate / sum->n_rates * sum->n_sites;
    return sum->weighted / whole_rate;
}

static void post_at_scope(const ActivePlan *active, size_t counter, Scope scope, size_t account)
{
    const Plan *plan = active->plan;
    const Layout *layout = &plan->layout;
    const Bank *bank = &plan->banks.items[plan->counters.items[counter].bank];

    for (size_t site = 0; site < bank->sites.n; site++) {
        size_t place = layout->place_of[bank->sites.items[site].cpu][scope];

        place_tally_add(&active->place_tallies[place], &active->tallies[counter][site]);
    }
    for (size_t place = layout->first[scope]; place < layout->first[scope + 1]; place++) {
        PlaceTally *sum = &active->place_tallies[place];

        if (sum->n_sites > 0 && active->ledger_rows[place])
            total_post(&active->ledger_rows[place]->totals[account], sum->count,
                       place_tally_observed(sum) / SECOND);
        *sum = (PlaceTally){ 0 };
    }
}

/* All scopes are kept, so that one which is switched on later has the same history as the others. */
static void post_event(const ActivePlan *active, size_t counter, size_t account)
{
    const Plan *plan = active->plan;

    FOR_EACH_SCOPE(scope, plan->banks.items[plan->counters.items[counter].bank].scopes)
        post_at_scope(active, counter, scope, account);
}

void tallies_post(ActivePlan *active)
{
    const Plan *plan = active->plan;

    if (active->is_posted)
        return;
    active->is_posted = true;
    for (size_t i = 0; i < plan->events.n; i++)
        if (active->accounts[i] != NO_INDEX)
            post_event(active, plan->events.items[i].counter, active->accounts[i]);
    for (size_t i = 0; i < plan->counters.n; i++)
        for (size_t site = 0, n_sites = count_sites(plan, i); site < n_sites; site++)
            active->tallies[i][site].count = active->tallies[i][site].observed = 0;
}
