#include "core/source/cpus/run.h"

#include "core/base/duration.h"
#include "core/base/text.h"
#include "core/meter/scale.h"

DEFINE_CLEANUP(Run *, run_free)

void run_free(Run *run)
{
    if (!run)
        return;
    plan_free(run->plan);
    arena_done(&run->arena);
    free(run);
}

static int make_groups(Run *run, const Plan *plan)
{
    FOR_EACH(group, plan->groups)
        run->groups.room += plan->banks.items[group->bank].sites.n;
    run->groups.items = arena_new(&run->arena, CounterGroup, run->groups.room);
    run->sites = arena_new(&run->arena, CounterGroup *, plan->groups.n);
    if (!run->groups.items || !run->sites)
        return -ENOMEM;

    FOR_EACH(group, plan->groups) {
        const Bank *bank = &plan->banks.items[group->bank];

        run->sites[group - plan->groups.items] = run->groups.items + run->groups.n;
        run->n_turns = MAX(run->n_turns, bank->n_turns);
        FOR_EACH(site, bank->sites) {
            CounterGroup *open = &run->groups.items[run->groups.n++];
            EventCode codes[GROUP_LIMIT];

            plan_group_codes(plan, group, site, codes);
            if (counter_group_init(open, &run->arena, codes, group->counters.n, site->cpu,
                                   SUMMARY_ROW(run) + 1) < 0)
                return -ENOMEM;
            open->takes_turns = bank->n_turns > 1;
            open->is_read_whole = group->is_read_whole;
            open->saturates = text_after(bank->name, "amd_umc");
            run->uses_cpu_times |= counter_group_is_cpu_time(open);
        }
    }
    return 0;
}

static int compare_cpus(const void *a, const void *b)
{
    const CounterGroup *first = *(CounterGroup *const *)a, *second = *(CounterGroup *const *)b;

    return first->cpu != second->cpu ? first->cpu - second->cpu : (first > second) - (first < second);
}

/* Waking an idle CPU is the dearest part of a read(), so all of its groups are read while it is awake. */
static int order_by_cpu(Run *run)
{
    run->by_cpu = arena_new(&run->arena, CounterGroup *, run->groups.n);
    if (!run->by_cpu)
        return -ENOMEM;
    for (size_t i = 0; i < run->groups.n; i++)
        run->by_cpu[i] = &run->groups.items[i];
    qsort(run->by_cpu, run->groups.n, sizeof(CounterGroup *), compare_cpus);
    return 0;
}

static int make_tallies(Run *run, const Plan *plan)
{
    const Layout *layout = &plan->layout;

    run->tallies = arena_new(&run->arena, Tally *, plan->counters.n);
    run->site_counts = arena_new(&run->arena, uint32_t *, plan->banks.n);
    if (!run->tallies || !run->site_counts)
        return -ENOMEM;

    for (size_t i = 0; i < plan->counters.n; i++)
        if (!(run->tallies[i] =
                  arena_new(&run->arena, Tally, plan->banks.items[plan->counters.items[i].bank].sites.n)))
            return -ENOMEM;
    for (size_t i = 0; i < plan->banks.n; i++) {
        if (!(run->site_counts[i] = arena_new(&run->arena, uint32_t, layout->places.n)))
            return -ENOMEM;
        FOR_EACH(site, plan->banks.items[i].sites)
            FOR_EACH_SCOPE(scope, ALL_SCOPES)
                run->site_counts[i][layout->place_of[site->cpu][scope]]++;
    }
    return 0;
}

static int enter_places(Run *run, const Layout *layout, Ledger *ledger, const Snapshot *earlier)
{
    size_t index = 0, n_earlier = ledger->places.n;

    run->ledger_places = arena_new(&run->arena, size_t, layout->places.n);
    bool *shown = arena_new(&run->arena, bool, ledger->places.n + layout->places.n);
    if (!run->ledger_places || !shown)
        return -ENOMEM;

    /*
     * The totals of CPUs that went offline stay in view, or a sum over the host would fall. Under the same
     * settings, one that is not measured must not appear when it goes, and vanish again when it returns.
     */
    for (size_t i = 0; i < ledger->places.n; i++)
        shown[i] = earlier ? i < earlier->n_ledger_places && earlier->place_shown[i]
                           : !cpu_set_has(&layout->online, ledger->places.items[i].first_cpu);

    for (size_t i = 0; i < layout->places.n; i++) {
        Place place = layout->places.items[i];

        place.first_cpu = cpu_set_next(&layout->selected, place.first_cpu);
        while (place.first_cpu >= 0 && layout->place_of[place.first_cpu][place.scope] != i)
            place.first_cpu = cpu_set_next(&layout->selected, place.first_cpu + 1);
        if (place.first_cpu < 0)
            continue;
        if (ledger_enter_place(ledger, &place, n_earlier, &index) < 0)
            return -ENOMEM;
        run->ledger_places[i] = index;
        shown[index] = true;
    }
    run->snapshot.place_shown = shown;
    run->snapshot.n_ledger_places = ledger->places.n;
    return 0;
}

static int make_snapshot(Run *run, const Plan *plan, Ledger *ledger)
{
    Snapshot *snapshot = &run->snapshot;
    size_t n_places = plan->layout.places.n;

    snapshot->plan = plan;
    snapshot->ledger = ledger;
    snapshot->metrics = arena_new(&run->arena, MetricState, plan->metrics.n);
    snapshot->events = arena_new(&run->arena, EventState, plan->events.n);
    run->accounts = arena_new(&run->arena, Account *, plan->events.n);
    run->estimates = arena_new(&run->arena, Estimate *, plan->inputs.n);
    if (!snapshot->metrics || !snapshot->events || !run->accounts || !run->estimates)
        return -ENOMEM;

    for (size_t i = 0; i < plan->inputs.n; i++)
        if (!(run->estimates[i] = arena_new(&run->arena, Estimate, n_places)))
            return -ENOMEM;
    for (size_t i = 0; i < plan->metrics.n; i++)
        if (plan->metrics.items[i].availability.reason == REASON_OK &&
            !(snapshot->metrics[i].values = arena_new(&run->arena, MetricValue, n_places)))
            return -ENOMEM;
    for (size_t i = 0; i < plan->events.n; i++) {
        const PlannedEvent *event = &plan->events.items[i];

        if (event->availability.reason != REASON_OK)
            continue;
        if (ledger_open_account(ledger, event->name, event->pmu, &run->accounts[i]) < 0 ||
            array_push(&run->arena, &snapshot->accounts, run->accounts[i]) < 0)
            return -ENOMEM;
        snapshot->events[i].estimates = run->estimates[event->input];
    }
    return 0;
}

static int make_registers(Run *run, const Plan *plan)
{
    size_t most = 0;

    FOR_EACH(metric, plan->metrics) {
        most = MAX(most, program_n_registers(&metric->recipe.program));
        most = MAX(most, program_n_registers(&metric->threshold.program));
    }
    run->registers = arena_new(&run->arena, Lanes, most);
    return run->registers ? 0 : -ENOMEM;
}

static int keep_showing(Run *run, const Snapshot *earlier, Ledger *ledger)
{
    FOR_EACH(old, earlier->accounts) {
        Account *account;
        bool shown = false;

        FOR_EACH(current, run->snapshot.accounts)
            shown |= *current == *old;
        if (!shown && (ledger_open_account(ledger, (*old)->event, (*old)->pmu, &account) < 0 ||
                       array_push(&run->arena, &run->snapshot.accounts, account) < 0))
            return -ENOMEM;
    }
    return 0;
}

int run_new(Run **out, Plan *plan, const EngineOptions *options, Ledger *ledger, const Run *earlier)
{
    CLEANUP(run_freep) Run *run = calloc(1, sizeof(*run));
    if (!run)
        return -ENOMEM;
    run->options = *options;
    run->window = window_make(options->window, options->interval);
    run->n_turns = 1;

    if (make_groups(run, plan) < 0 || order_by_cpu(run) < 0 || make_tallies(run, plan) < 0 ||
        make_registers(run, plan) < 0 ||
        enter_places(run, &plan->layout, ledger, earlier ? &earlier->snapshot : NULL) < 0 ||
        make_snapshot(run, plan, ledger) < 0 ||
        (earlier && keep_showing(run, &earlier->snapshot, ledger) < 0))
        return -ENOMEM;
    run->plan = plan;
    *out = STEAL(run);
    return 0;
}

/* A counter in several groups is merged by running time, which may add up to more than the interval. */
static void tally_site(const Run *run, const Counter *counter, size_t site, Tally *tally)
{
    double count = 0, enabled = 0, running = 0;

    FOR_EACH(membership, counter->memberships) {
        const Reading *delta = &run->sites[membership->group][site].delta;
        if (delta->running == 0)
            continue;
        count += count_from_change(delta->values[membership->position]);
        running += (double)delta->running;
        enabled = MAX(enabled, (double)delta->enabled);
    }
    if (running == 0 || isnan(count))
        return;
    tally->count += scale_count(count, enabled, running);
    tally->observed += enabled;
}

void run_tally(Run *run)
{
    const Plan *plan = run->plan;

    for (size_t i = 0; i < plan->counters.n; i++) {
        const Counter *counter = &plan->counters.items[i];
        for (size_t site = 0, n = plan->banks.items[counter->bank].sites.n; site < n; site++)
            tally_site(run, counter, site, &run->tallies[i][site]);
    }
}

/* Sites that follow each other mostly share their wider places, so each stretch of them is entered once. */
static void post_at_scope(const Run *run, size_t counter, Scope scope, Account *account)
{
    const Plan *plan = run->plan;
    size_t bank_index = plan->counters.items[counter].bank;
    const Bank *bank = &plan->banks.items[bank_index];
    const Tally *tallies = run->tallies[counter];

    for (size_t site = 0; site < bank->sites.n;) {
        size_t place = plan->layout.place_of[bank->sites.items[site].cpu][scope];
        Total *total = &account->totals[run->ledger_places[place]];
        Tally sum = { 0 };

        do {
            sum.count += tallies[site].count;
            sum.observed += tallies[site].observed;
        } while (++site < bank->sites.n &&
                 plan->layout.place_of[bank->sites.items[site].cpu][scope] == place);

        total->count += sum.count;
        total->observed_seconds += sum.observed / ((double)SECOND * run->site_counts[bank_index][place]);
        total->kept = true;
    }
}

/* All scopes are kept, so that one which is switched on later has the same history as the others. */
static void post_event(const Run *run, size_t counter, Account *account)
{
    const Plan *plan = run->plan;

    FOR_EACH_SCOPE(scope, plan->banks.items[plan->counters.items[counter].bank].scopes)
        post_at_scope(run, counter, scope, account);
}

void run_post_tallies(Run *run)
{
    const Plan *plan = run->plan;

    for (size_t i = 0; i < plan->events.n; i++)
        if (run->accounts[i])
            post_event(run, plan->events.items[i].counter, run->accounts[i]);
    for (size_t i = 0; i < plan->counters.n; i++)
        memset(run->tallies[i], 0, plan->banks.items[plan->counters.items[i].bank].sites.n * sizeof(Tally));
}
