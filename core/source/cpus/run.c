#include "core/source/cpus/run.h"

#include "core/base/text.h"

DEFINE_CLEANUP(Run *, run_free)

void run_free(Run *run)
{
    if (!run)
        return;
    plan_unref(run->plan);
    arena_done(&run->arena);
    free(run);
}

static int make_groups(Run *run, const Plan *plan)
{
    FOR_EACH(group, plan->groups)
        run->groups.room += plan->banks.items[group->bank].sites.n;
    run->groups.items = arena_new(&run->arena, CounterGroup, run->groups.room);
    run->sites = arena_new(&run->arena, CounterGroup *, plan->groups.n);
    run->rotations = arena_new(&run->arena, uint64_t, plan->banks.n);
    if (!run->groups.items || !run->sites || !run->rotations)
        return -ENOMEM;

    FOR_EACH(group, plan->groups) {
        const Bank *bank = &plan->banks.items[group->bank];

        run->rotations[group->bank] += bank->probe_site.rotation;
        run->sites[group - plan->groups.items] = run->groups.items + run->groups.n;
        FOR_EACH(site, bank->sites) {
            CounterGroup *open = &run->groups.items[run->groups.n++];
            EventCode codes[GROUP_LIMIT];

            plan_group_codes(plan, group, site, codes);
            if (counter_group_init(open, &run->arena, codes, group->counters.n, site->cpu,
                                   SUMMARY_INDEX(run) + 1) < 0)
                return -ENOMEM;
            open->is_read_whole = group->is_read_whole;
            open->may_overlap = !(codes[0].flags & EVENT_GROUP_FLAGS) &&
                                (bank->kind != PMU_CORE || plan->counter_budget == 0);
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

/* A place is known by its first measured CPU, which is negative if it has none. */
static Place measured_place(const Layout *layout, size_t index)
{
    Place place = layout->places.items[index];

    place.first_cpu = cpu_set_next(&layout->selected, place.first_cpu);
    while (place.first_cpu >= 0 && layout->place_of[place.first_cpu][place.scope] != index)
        place.first_cpu = cpu_set_next(&layout->selected, place.first_cpu + 1);
    return place;
}

/* The rows that the ledger had before this plan. Those that the plan has taken are NULL. */
typedef struct EarlierRows {
    ARRAY(LedgerRow *) rows;
    size_t next; /* two plans mostly agree, so a search goes on where the last one ended */
} EarlierRows;

static LedgerRow *take_earlier_row(EarlierRows *earlier, const Place *place)
{
    for (size_t i = 0; i < earlier->rows.n; i++) {
        size_t index = (earlier->next + i) % earlier->rows.n;
        LedgerRow **row = &earlier->rows.items[index];

        if (*row && place_equal(&(*row)->subject.place, place)) {
            earlier->next = index + 1;
            return STEAL(*row);
        }
    }
    return NULL;
}

/*
 * The totals of CPUs that went offline stay in view, or a sum over the host would fall. Under the same
 * settings, one that is not measured must not appear when it goes, and vanish again when it returns.
 */
static bool stays_in_view(const LedgerRow *row, const Layout *layout, bool keeps_series)
{
    return keeps_series ? row->shown : !cpu_set_has(&layout->online, row->subject.place.first_cpu);
}

static int open_rows(Run *run, Ledger *ledger, bool keeps_series)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    const Layout *layout = &run->plan->layout;
    EarlierRows earlier = { .next = 0 };

    run->ledger_rows = arena_new(&run->arena, LedgerRow *, layout->places.n);
    if (!run->ledger_rows)
        return -ENOMEM;
    FOR_EACH_LEDGER_ROW(row, ledger)
        if (array_push(&scratch, &earlier.rows, row) < 0)
            return -ENOMEM;

    for (size_t i = 0; i < layout->places.n; i++) {
        Subject subject = { .kind = SUBJECT_PLACE, .place = measured_place(layout, i) };
        if (subject.place.first_cpu < 0)
            continue;

        LedgerRow *row = take_earlier_row(&earlier, &subject.place) ?: ledger_add_row(ledger, &subject);
        if (!row)
            return -ENOMEM;
        row->subject.place = subject.place;
        run->ledger_rows[i] = row;
    }
    FOR_EACH(row, earlier.rows)
        if (*row && stays_in_view(*row, layout, keeps_series) &&
            array_push(&run->arena, &run->departed, *row) < 0)
            return -ENOMEM;
    return 0;
}

int run_new(Run **out, const Plan *plan, const MeterOptions *options, Ledger *ledger, bool keeps_series)
{
    CLEANUP(run_freep) Run *run = calloc(1, sizeof(*run));
    if (!run)
        return -ENOMEM;

    assert(!plan->for_tasks);
    run->plan = plan_ref(plan);
    run->options = *options;
    run->window = window_make(options->window, options->interval);
    run->accounts = ledger_open_accounts(ledger, plan, &run->arena);
    if (!run->accounts || make_groups(run, plan) < 0 || order_by_cpu(run) < 0 || tallies_prepare(run) < 0 ||
        turns_prepare(run) < 0 || plausibility_prepare(run) < 0 || open_rows(run, ledger, keeps_series) < 0)
        return -ENOMEM;
    *out = STEAL(run);
    return 0;
}

void run_begin(const Run *run, Ledger *ledger, bool keeps_series)
{
    ledger_show_accounts(ledger, run->accounts, run->plan->events.n, keeps_series);
    FOR_EACH_LEDGER_ROW(row, ledger)
        row->shown = false;
    FOR_EACH(row, run->departed)
        (*row)->shown = true;
    for (size_t i = 0; i < run->plan->layout.places.n; i++)
        if (run->ledger_rows[i])
            run->ledger_rows[i]->shown = true;
}
