#include "core/source/cpus/internal.h"

#include "core/base/text.h"

DEFINE_CLEANUP(ActivePlan *, active_plan_free)

void active_plan_free(ActivePlan *active)
{
    if (!active)
        return;
    plan_unref(active->plan);
    arena_done(&active->arena);
    free(active);
}

static int make_groups(ActivePlan *active, const Plan *plan)
{
    FOR_EACH(group, plan->groups)
        active->groups.room += plan->banks.items[group->bank].sites.n;
    active->groups.items = arena_new(&active->arena, CounterGroup, active->groups.room);
    active->sites = arena_new(&active->arena, CounterGroup *, plan->groups.n);
    active->rotations = arena_new(&active->arena, uint64_t, plan->banks.n);
    if (!active->groups.items || !active->sites || !active->rotations)
        return -ENOMEM;

    FOR_EACH(group, plan->groups) {
        const Bank *bank = &plan->banks.items[group->bank];

        active->rotations[group->bank] += bank->probe_site.rotation;
        active->sites[group - plan->groups.items] = active->groups.items + active->groups.n;
        FOR_EACH(site, bank->sites) {
            CounterGroup *open = &active->groups.items[active->groups.n++];
            EventCode codes[GROUP_LIMIT];

            plan_group_codes(plan, group, site, codes);
            if (counter_group_init(open, &active->arena, codes, group->counters.n, site->cpu,
                                   SUMMARY_INDEX(active) + 1) < 0)
                return -ENOMEM;
            open->stage = group->stage;
            open->n_references = group->n_references;
            open->is_read_whole = group->is_read_whole;
            open->may_overlap = !(codes[0].flags & EVENT_GROUP_FLAGS) &&
                                (bank->kind != PMU_CORE || plan->counter_budget == 0);
            open->saturates = text_after(bank->name, "amd_umc");
            active->uses_cpu_times |= counter_group_is_cpu_time(open);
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
static int order_by_cpu(ActivePlan *active)
{
    active->by_cpu = arena_new(&active->arena, CounterGroup *, active->groups.n);
    if (!active->by_cpu)
        return -ENOMEM;
    for (size_t i = 0; i < active->groups.n; i++)
        active->by_cpu[i] = &active->groups.items[i];
    qsort(active->by_cpu, active->groups.n, sizeof(CounterGroup *), compare_cpus);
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

static int open_rows(ActivePlan *active, Ledger *ledger, bool keeps_series)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    const Layout *layout = &active->plan->layout;
    EarlierRows earlier = { .next = 0 };

    active->ledger_rows = arena_new(&active->arena, LedgerRow *, layout->places.n);
    if (!active->ledger_rows)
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
        active->ledger_rows[i] = row;
    }
    FOR_EACH(row, earlier.rows)
        if (*row && stays_in_view(*row, layout, keeps_series) &&
            array_push(&active->arena, &active->departed, *row) < 0)
            return -ENOMEM;
    return 0;
}

int active_plan_new(ActivePlan **out, const Plan *plan, const MeterOptions *options, Ledger *ledger,
                    bool keeps_series)
{
    CLEANUP(active_plan_freep) ActivePlan *active = calloc(1, sizeof(*active));
    if (!active)
        return -ENOMEM;

    assert(!plan->for_tasks);
    active->plan = plan_ref(plan);
    active->options = *options;
    active->window = window_make(options->window, options->interval);
    active->accounts = ledger_open_accounts(ledger, plan, &active->arena);
    if (!active->accounts || make_groups(active, plan) < 0 || order_by_cpu(active) < 0 ||
        tallies_prepare(active) < 0 || turns_prepare(active) < 0 || plausibility_prepare(active) < 0 ||
        open_rows(active, ledger, keeps_series) < 0)
        return -ENOMEM;
    *out = STEAL(active);
    return 0;
}

void active_plan_begin(const ActivePlan *active, Ledger *ledger, bool keeps_series)
{
    ledger_show_accounts(ledger, active->accounts, active->plan->events.n, keeps_series);
    FOR_EACH_LEDGER_ROW(row, ledger)
        row->shown = false;
    FOR_EACH(row, active->departed)
        (*row)->shown = true;
    for (size_t i = 0; i < active->plan->layout.places.n; i++)
        if (active->ledger_rows[i])
            active->ledger_rows[i]->shown = true;
}
