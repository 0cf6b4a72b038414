#include "core/source/cpus/bpf_reader.h"

#include "core/base/shortage.h"
#include "core/kernel/bpf/collect.h"

/* Cells grow in steps, so that a slightly larger plan needs no new program. */
enum { LENGTH_STEP = 64 };

typedef struct Demand {
    uint32_t n_groups, n_words;
} Demand;

static Cell *cell_of(const BpfReader *collector, size_t cpu)
{
    return (Cell *)(collector->cells + cpu * CELL_SIZE(collector->length));
}

static size_t count_words(const CounterGroup *group)
{
    return COLLECTED_VALUES + group->n;
}

static bool is_collectable(const CounterGroup *group)
{
    return group->open && !group->is_read_whole && !counter_group_is_cpu_time(group);
}

void bpf_reader_done(BpfReader *collector)
{
    bpf_module_free(collector->module);
    *collector = (BpfReader){ 0 };
}

static int load(BpfReader *collector, size_t n_cpus, size_t length, Error *error)
{
    const BpfMapSize maps[] = { { "counters", n_cpus * length, 0 },
                                { "cells", n_cpus, CELL_SIZE(length) },
                                { 0 } };
    CollectConstants constants = { (uint32_t)length };

    bpf_reader_done(collector);
    int r = bpf_module_load(&collector->module,
                            &(BpfRequest){ "collect", &constants, sizeof(constants), maps }, error);
    if (r < 0)
        return r;
    collector->cells = bpf_module_share(collector->module, "cells");
    if (!collector->cells)
        return error_set(error, -ENOMEM, "cannot share memory with the BPF program: %m");
    collector->counters = bpf_module_map(collector->module, "counters");
    collector->program = bpf_module_program(collector->module, "collect");
    collector->n_cpus = n_cpus;
    collector->length = length;
    return 0;
}

int bpf_reader_try(Error *error)
{
    CLEANUP(bpf_reader_done) BpfReader collector = { 0 };
    return load(&collector, 1, LENGTH_STEP, error);
}

static int add_group(BpfReader *collector, CounterGroup *group)
{
    Cell *cell = cell_of(collector, (size_t)group->cpu);
    size_t start = (size_t)cell->n_words, first = start + COLLECTED_VALUES;
    uint8_t *kinds = CELL_KINDS(cell, collector->length);
    int r = 0;

    if (start + count_words(group) > collector->length)
        return 0;
    cell->n_words += count_words(group);
    memset(kinds + first, WORD_NEXT_COUNTER, group->n);
    kinds[first] = WORD_FIRST_COUNTER;
    group->collected = (uint64_t *)cell->words + start;
    collector->n_groups++;

    for (size_t i = 0; r == 0 && i < group->n; i++)
        r = bpf_map_put(collector->counters, (uint32_t)((size_t)group->cpu * collector->length + first + i),
                        (uint32_t)group->fds[i]);
    return r;
}

int bpf_reader_fill(BpfReader *collector, const CounterGroups *groups, size_t least, Error *error)
{
    size_t n_cpus = 0, length = 0;

    FOR_EACH(group, *groups)
        n_cpus = MAX(n_cpus, (size_t)group->cpu + 1);
    CLEANUP(freep) Demand *demands = calloc(n_cpus + 1, sizeof(*demands));
    if (!demands)
        return error_set(error, shortage_note(-ENOMEM), "there is no memory for BPF");

    FOR_EACH(group, *groups) {
        Demand *demand = &demands[group->cpu];
        if (!is_collectable(group))
            continue;
        demand->n_words += (uint32_t)count_words(group);
        if (++demand->n_groups >= least)
            length = MAX(length, MIN(roundup(demand->n_words, LENGTH_STEP), CELL_WORD_LIMIT));
    }

    int r = length == 0 || (n_cpus <= collector->n_cpus && length <= collector->length)
                ? 0
                : load(collector, n_cpus, length, error);
    FOR_EACH(group, *groups)
        if (r == 0 && is_collectable(group) && demands[group->cpu].n_groups >= least &&
            (r = add_group(collector, group)) < 0)
            error_format(error, "BPF cannot read these counters: %s", strerror(-r));
    if (r < 0)
        bpf_reader_empty(collector, groups);
    if (collector->n_groups == 0)
        bpf_reader_done(collector);
    return shortage_note(r);
}

void bpf_reader_empty(BpfReader *collector, const CounterGroups *groups)
{
    for (size_t cpu = 0; collector->n_groups > 0 && cpu < collector->n_cpus; cpu++) {
        Cell *cell = cell_of(collector, cpu);

        for (size_t word = 0; word < cell->n_words; word++)
            if (CELL_KINDS(cell, collector->length)[word] != WORD_NO_COUNTER)
                bpf_map_remove(collector->counters, (uint32_t)(cpu * collector->length + word));
        memset(cell, 0, CELL_SIZE(collector->length));
    }
    FOR_EACH(group, *groups)
        group->collected = NULL;
    collector->n_groups = 0;
}

void bpf_reader_run(const BpfReader *collector)
{
    for (size_t cpu = 0; collector->n_groups > 0 && cpu < collector->n_cpus; cpu++)
        if (cell_of(collector, cpu)->n_words > 0)
            bpf_run_on(collector->program, (int)cpu, 0);
}

void bpf_reader_set_tail_call(const BpfReader *collector, int program)
{
    if (collector->module && program >= 0)
        bpf_map_put(bpf_module_map(collector->module, "tail_call"), 0, (uint32_t)program);
    else if (collector->module)
        bpf_map_remove(bpf_module_map(collector->module, "tail_call"), 0);
}
