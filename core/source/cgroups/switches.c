/*
 * Counts for cgroups with the host's own counters, through core/kernel/bpf/switches.bpf.c. That credits the
 * nearest exported cgroup, and keeps a list of the rows that it has used; ancestors get their share here. So
 * a sample costs by the cgroups that ran, and not by those that exist.
 */
#include <sys/epoll.h>

#include "core/kernel/bpf/module.h"
#include "core/kernel/bpf/switches.h"
#include "core/source/cgroups/cgroups.h"
#include "core/source/changeover.h"

/* Rows up to this size are not worth saving, since more of them means loading the program again. */
enum { SMALL_ROWS_SIZE = 2 << 20, MOVES_SIZE = 64 << 10 };

typedef struct Switches {
    BpfModule *module;
    SwitchConstants constants;
    CpuSet cpus;
    size_t n_cpus;
    uint64_t opens; /* the engine's, when it lent its counters */
    int counters, indices, settle;
    volatile SwitchState *states;
    char *rows;
} Switches;

static void switches_free(Switches *switches)
{
    if (switches)
        bpf_module_free(switches->module);
    free(switches);
}

DEFINE_CLEANUP(Switches *, switches_free)

static size_t indices_wanted(const Cgroups *cgroups, const UsageSet *layout)
{
    size_t small =
        SMALL_ROWS_SIZE / (2 * cpu_set_end(&layout->plan->layout.selected) * SWITCH_ROW_SIZE(layout->width));
    size_t most = MAX(FIRST_CGROUP_INDEX + cgroups->options.settings->limit, cgroups->end_index), n = 16;

    while (n < cgroups->end_index + cgroups->end_index / 2)
        n *= 2;
    return MIN(MAX(n, small), most);
}

/* Those after them are clocks, which count what the group's running time does. */
static size_t count_members_to_read(const Plan *plan, const Group *group)
{
    size_t n = group->counters.n;

    while (n > 0 && event_code_is_clock(&plan->counters.items[group->counters.items[n - 1]].codes[0]))
        n--;
    return n;
}

static void describe_plan(const Cgroups *cgroups, const UsageSet *usages, SwitchConstants *constants)
{
    *constants = (SwitchConstants){
        .width = (uint32_t)usages->width,
        .n_indices = (uint32_t)indices_wanted(cgroups, usages),
        .has_times = !engine_plan(cgroups->engine)->reader.bpf_lacks_times,
    };
    for (size_t i = 0; i < usages->plan->groups.n; i++) {
        const Group *group = &usages->plan->groups.items[i];
        uint8_t *words = constants->words + usages->offsets[i];

        memset(words + DELTA_VALUES, SWITCH_WORD_COUNTER, count_members_to_read(usages->plan, group));
        words[DELTA_RUNNING] = constants->has_times ? SWITCH_WORD_TIMES : SWITCH_WORD_CLOCK;
        if (constants->has_times)
            words[DELTA_VALUES] = SWITCH_WORD_NONE;
    }
}

/* The program that it has interrupted is done a moment later. */
static int run_settle(const Switches *switches, int cpu, uint64_t argument)
{
    enum { MOST_TRIES = 16 };

    for (int tries = 0; tries < MOST_TRIES; tries++) {
        int r = bpf_run_on(switches->settle, cpu, argument);
        if (r != SETTLE_TURNED_AWAY)
            return r;
    }
    return -EBUSY;
}

static void on_move(void *context, uint32_t process)
{
    const Switches *switches = context;

    for (size_t cpu = 0; cpu < switches->n_cpus; cpu++)
        if (switches->states[cpu].measured && switches->states[cpu].process == process)
            run_settle(switches, (int)cpu, SETTLE_ONLY);
}

void cgroup_switches_follow_moves(Cgroups *cgroups)
{
    bpf_module_dispatch(cgroups->switches->module);
}

static int load_program(Switches *switches, Error *error)
{
    const SwitchConstants *constants = &switches->constants;
    size_t n_cpus = switches->n_cpus;
    const BpfMapSize maps[] = {
        { "counters", n_cpus * constants->width, 0 },
        { "indices", constants->n_indices, 0 },
        { "states", n_cpus, 0 },
        { "rows", n_cpus * 2 * constants->n_indices, SWITCH_ROW_SIZE(constants->width) },
        { "moves", MOVES_SIZE, 0 },
        { 0 },
    };

    return bpf_module_load(&switches->module,
                           &(BpfRequest){ "switches", constants, sizeof(*constants), maps }, error);
}

/* It measures no CPU, and so does nothing while it is loaded. */
static int try_program(bool has_times, Error *error)
{
    Switches smallest = {
        .n_cpus = 1,
        .constants = { .width = DELTA_GROUPS + DELTA_VALUES + 1,
                       .n_indices = FIRST_CGROUP_INDEX + 1,
                       .has_times = has_times,
                       .words[DELTA_GROUPS + DELTA_RUNNING] =
                           has_times ? SWITCH_WORD_TIMES : SWITCH_WORD_CLOCK },
    };
    int r = load_program(&smallest, error);

    bpf_module_free(smallest.module);
    return r;
}

/* Some stable releases of Linux 6.12 offer bpf_perf_event_read_value() to no type of program. */
int cgroup_switches_try(bool *lacks_times, Error *error)
{
    int r = try_program(true, error);

    *lacks_times = r == -EOPNOTSUPP;
    return *lacks_times ? try_program(false, error) : r;
}

static int load(Switches **out, const Cgroups *cgroups, const UsageSet *layout, Error *error)
{
    CLEANUP(switches_freep) Switches *switches = calloc(1, sizeof(*switches));
    if (!switches)
        return error_set(error, -ENOMEM, "there is no memory for BPF");

    switches->cpus = layout->plan->layout.selected;
    switches->n_cpus = cpu_set_end(&switches->cpus);
    describe_plan(cgroups, layout, &switches->constants);
    int r = load_program(switches, error);
    if (r < 0)
        return r;

    BpfModule *module = switches->module;
    switches->counters = bpf_module_map(module, "counters");
    switches->indices = bpf_module_map(module, "indices");
    switches->settle = bpf_module_program(module, "settle");
    switches->states = bpf_module_share(module, "states");
    switches->rows = bpf_module_share(module, "rows");
    if (!switches->states || !switches->rows || bpf_module_listen(module, "moves", on_move, switches) < 0 ||
        epoll_ctl(cgroups->changes, EPOLL_CTL_ADD, bpf_module_map(module, "moves"),
                  &(struct epoll_event){ .events = EPOLLIN }) < 0)
        return error_set(error, -ENOMEM, "cannot share memory with the BPF program: %m");
    *out = STEAL(switches);
    return 0;
}

static int lend_group(const Switches *switches, const Group *group, const Group *whole,
                      const CounterGroup *open, size_t offset)
{
    uint32_t first = (uint32_t)((size_t)open->cpu * switches->constants.width + offset);
    int r = 0;

    if (whole->has_clock)
        r = bpf_map_put(switches->counters, first + DELTA_RUNNING, (uint32_t)open->fds[open->n - 1]);
    for (uint32_t i = 0; r == 0 && i < group->counters.n; i++)
        r = bpf_map_put(switches->counters, first + DELTA_VALUES + i,
                        (uint32_t)open->fds[indices_find(&whole->counters, group->counters.items[i])]);
    return r;
}

static int lend_counters(const Cgroups *cgroups, const UsageSet *usages, const Switches *switches)
{
    const Plan *host = engine_plan(cgroups->engine);
    int r = 0;

    for (size_t i = 0; i < usages->plan->groups.n; i++) {
        const Group *group = &usages->plan->groups.items[i], *whole = &host->groups.items[group->shared];
        const CounterGroup *sites = engine_sites(cgroups->engine, group->shared);

        for (const CounterGroup *open = sites; open < sites + host->banks.items[group->bank].sites.n; open++)
            if (counter_group_is_open(open) && r == 0)
                r = lend_group(switches, group, whole, open, usages->offsets[i]);
    }
    return r;
}

/*
 * The kernel's enabled time leaves out the turns in which we had a hardware group wait. A group that is not
 * open has none, nor has one with a clock. The cgroup's own time then stands in. It is read a moment apart,
 * so it is not taken where the two nearly agree.
 */
static void complete_delta(const UsageSet *usages, uint64_t *delta)
{
    for (size_t i = 0; i < usages->plan->groups.n; i++) {
        const Group *group = &usages->plan->groups.items[i];
        uint64_t *words = delta + usages->offsets[i], time = delta[DELTA_TIME];
        bool may_wait = usages->plan->banks.items[group->bank].kind != PMU_FREE;

        for (size_t clock = count_members_to_read(usages->plan, group); clock < group->counters.n; clock++)
            words[DELTA_VALUES + clock] = words[DELTA_RUNNING];

        words[DELTA_ENABLED] = MAX(words[DELTA_ENABLED], words[DELTA_RUNNING]);
        if (words[DELTA_RUNNING] == 0 || (may_wait && words[DELTA_ENABLED] < time - time / 128))
            words[DELTA_ENABLED] = time;
    }
}

/* One of a CPU's two tables of rows. */
typedef struct RowTable {
    const Switches *switches;
    int cpu;
    size_t number;
} RowTable;

typedef struct Credit {
    SwitchRow *row;
    Cgroup *cgroup;
} Credit;

static SwitchRow *row_at(const RowTable *table, size_t index)
{
    const SwitchConstants *constants = &table->switches->constants;
    size_t key = SWITCH_ROW(*constants, (size_t)table->cpu, table->number, index);

    return (SwitchRow *)(table->switches->rows + key * SWITCH_ROW_SIZE(constants->width));
}

static void add_row(Cgroups *cgroups, const Cgroup *cgroup, int cpu, SwitchRow *row)
{
    uint64_t *delta = (uint64_t *)row->delta;

    complete_delta(&cgroups->usages, delta);
    for (; cgroup; cgroup = cgroups_parent(cgroups, cgroup)) {
        usage_add(cgroup->usage, &cgroups->usages, cpu, delta);
        usage_add_unobserved(cgroup->usage, &cgroups->usages, cpu, row->unobserved);
    }
}

/* Each step down to a usage's totals is a cache miss, so it is taken for a whole batch at once. */
static void post(Cgroups *cgroups, const RowTable *table, const Credit *batch, size_t n)
{
    UsageSet *usages = &cgroups->usages;

    for (const Credit *credit = batch; credit < batch + n; credit++) {
        if (!credit->cgroup)
            continue;
        prefetch(credit->cgroup->usage, sizeof(Usage));
        __builtin_prefetch(&credit->cgroup->entry->parent);
    }
    for (const Credit *credit = batch; credit < batch + n; credit++)
        if (credit->cgroup)
            usage_prefetch(credit->cgroup->usage, usages);

    for (const Credit *credit = batch; credit < batch + n; credit++)
        if (credit->cgroup)
            add_row(cgroups, credit->cgroup, table->cpu, credit->row);
}

/* Empties the table that the program has just left. */
static void drain(Cgroups *cgroups, const Switches *switches, int cpu, bool credits)
{
    volatile SwitchState *state = &switches->states[cpu];
    const RowTable table = { switches, cpu, !state->table };
    size_t width = switches->constants.width;
    Credit batch[16];

    credits = credits && cgroups->usages.plan;
    for (size_t link = state->heads[table.number]; link >= LINK_FIRST_INDEX;) {
        size_t n = 0;

        for (; link >= LINK_FIRST_INDEX && n < ELEMENTS(batch); link = batch[n++].row->link) {
            size_t index = link - LINK_FIRST_INDEX;

            batch[n].row = row_at(&table, index);
            batch[n].cgroup = credits && index < cgroups->end_index ? cgroups->by_index.items[index] : NULL;
            prefetch(batch[n].row, SWITCH_ROW_SIZE(width));
            __builtin_prefetch(batch[n].cgroup);
        }
        post(cgroups, &table, batch, n);
        for (size_t i = 0; i < n; i++)
            memset(batch[i].row, 0, SWITCH_ROW_SIZE(width));
    }
    state->heads[table.number] = 0;
}

static void settle_cpu(Cgroups *cgroups, const Switches *switches, int cpu, bool credits)
{
    int r = run_settle(switches, cpu, SETTLE_AND_CHANGE_TABLES);

    if (r == 0)
        drain(cgroups, switches, cpu, credits);
    cgroups->read_errors += r < 0 && r != -ENXIO;
}

static bool has_left_rows(const Switches *switches, int cpu)
{
    return switches->states[cpu].heads[!switches->states[cpu].table] != 0;
}

/* The program changes tables only if the other one is empty. */
static void settle_cpu_now(Cgroups *cgroups, int cpu)
{
    if (has_left_rows(cgroups->switches, cpu))
        drain(cgroups, cgroups->switches, cpu, true);
    settle_cpu(cgroups, cgroups->switches, cpu, true);
}

void cgroup_switches_settle(Cgroups *cgroups)
{
    FOR_EACH_CPU(cpu, &cgroups->switches->cpus)
        settle_cpu_now(cgroups, cpu);
}

int cgroup_switches_prepare(Switches **out, Cgroups *cgroups, const UsageSet *layout, Error *error)
{
    CLEANUP(switches_freep) Switches *switches = NULL;

    if (layout->width > SWITCH_WORD_LIMIT)
        return error_set(error, -E2BIG,
                         "there are too many events for the BPF program to read at each switch");
    int r = load(&switches, cgroups, layout, error);
    if (r < 0)
        return r;

    switches->opens = engine_statistics(cgroups->engine)->opens;
    r = lend_counters(cgroups, layout, switches);
    FOR_EACH_CGROUP(cgroup, cgroups)
        if (r == 0 && cgroup->node)
            r = bpf_map_put(switches->indices, cgroup->node->id, (uint32_t)cgroup->index);
    if (r < 0)
        return error_set(error, r, "BPF cannot read these counters: %s", strerror(-r));
    *out = STEAL(switches);
    return 0;
}

void cgroup_switches_take_baseline(Cgroups *cgroups, const Switches *next)
{
    FOR_EACH_CPU(cpu, &next->cpus)
        settle_cpu(cgroups, next, cpu, false);
}

void cgroup_switches_install(Cgroups *cgroups, Switches *next)
{
    SWAP(cgroups->switches, next);
    engine_set_tail_call(cgroups->engine, cgroups->switches ? cgroups->switches->settle : -1);
    switches_free(next);
}

/* On each CPU, the old program gives its last counts straight after the new one's baseline. */
void cgroup_switches_replace(Cgroups *cgroups, Switches *next)
{
    const Switches *old = cgroups->switches;
    CpuSet cpus = next ? next->cpus : (CpuSet){ 0 };

    if (old)
        cpu_set_unite(&cpus, &old->cpus);
    FOR_EACH_CPU(cpu, &cpus) {
        Changeover changeover = changeover_begin(cgroups->kernel);
        do {
            if (next && cpu_set_has(&next->cpus, cpu))
                settle_cpu(cgroups, next, cpu, false);
            if (old && cpu_set_has(&old->cpus, cpu))
                settle_cpu_now(cgroups, cpu);
        } while (changeover_was_slow(&changeover));
    }
    cgroup_switches_install(cgroups, next);
}

bool cgroup_switches_have_right_counters(const Cgroups *cgroups)
{
    return cgroups->switches->opens == engine_statistics(cgroups->engine)->opens;
}

static int resize(Cgroups *cgroups)
{
    Switches *next = NULL;

    int r = cgroup_switches_prepare(&next, cgroups, &cgroups->usages, &(Error){ "" });
    if (r >= 0)
        cgroup_switches_replace(cgroups, next);
    return r;
}

static void announce_indices(const Switches *switches)
{
    for (size_t cpu = 0; cpu < switches->n_cpus; cpu++)
        switches->states[cpu].index_is_stale = true;
}

static int attach(Cgroups *cgroups, Cgroup *cgroup)
{
    if (cgroup->index >= cgroups->switches->constants.n_indices)
        return resize(cgroups);

    int r = bpf_map_put(cgroups->switches->indices, cgroup->node->id, (uint32_t)cgroup->index);
    announce_indices(cgroups->switches);
    return r;
}

static void detach(Cgroups *cgroups, Cgroup *cgroup)
{
    bpf_map_remove(cgroups->switches->indices, cgroup->node->id);
    announce_indices(cgroups->switches);
}

/* As a rule the engine's reader has just run the program. An offline CPU keeps its rows until it is back. */
static void collect(Cgroups *cgroups)
{
    if (4 * indices_wanted(cgroups, &cgroups->usages) <= cgroups->switches->constants.n_indices &&
        resize(cgroups) == 0)
        return;

    FOR_EACH_CPU(cpu, &cgroups->switches->cpus)
        if (has_left_rows(cgroups->switches, cpu))
            drain(cgroups, cgroups->switches, cpu, true);
        else
            settle_cpu(cgroups, cgroups->switches, cpu, true);
}

const CgroupMethod cgroup_switches_method = { "bpf", attach, detach, collect };
