#include "core/source/cpus/bpf_reader.h"

#include "core/kernel/bpf/collect.h"

/* Cells grow in steps, so that a slightly larger plan needs no new program. */
enum { LENGTH_STEP = 64 };

typedef struct Demand {
    uint32_t n_groups, n_words;
} Demand;

static Cell *cell_of(const BpfReader *reader, size_t cpu)
{
    return (Cell *)(reader->cells + cpu * CELL_SIZE(reader->length));
}

static size_t count_words(const CounterGroup *group)
{
    return COLLECTED_VALUES + group->n;
}

static bool is_collectable(const CounterGroup *group)
{
    return counter_group_is_open(group) && !group->is_read_whole && !counter_group_is_cpu_time(group);
}

void bpf_reader_done(BpfReader *reader)
{
    bpf_module_free(reader->module);
    *reader = (BpfReader){ 0 };
}

static int load(BpfReader *reader, size_t n_cpus, size_t length, Error *error)
{
    const BpfMapSize maps[] = { { "counters", n_cpus * length, 0 },
                                { "cells", n_cpus, CELL_SIZE(length) },
                                { 0 } };
    CollectConstants constants = { (uint32_t)length };

    bpf_reader_done(reader);
    int r = bpf_module_load(&reader->module, &(BpfRequest){ "collect", &constants, sizeof(constants), maps },
                            error);
    if (r < 0)
        return r;
    reader->cells = bpf_module_share(reader->module, "cells");
    if (!reader->cells)
        return error_set(error, -ENOMEM, "cannot share memory with the BPF program: %m");
    reader->counters = bpf_module_map(reader->module, "counters");
    reader->program = bpf_module_program(reader->module, "collect");
    reader->n_cpus = n_cpus;
    reader->length = length;
    return 0;
}

int bpf_reader_try(Error *error)
{
    CLEANUP(bpf_reader_done) BpfReader reader = { 0 };
    return load(&reader, 1, LENGTH_STEP, error);
}

static int add_group(BpfReader *reader, CounterGroup *group)
{
    Cell *cell = cell_of(reader, (size_t)group->cpu);
    size_t start = (size_t)cell->n_words, first = start + COLLECTED_VALUES;
    uint8_t *kinds = CELL_KINDS(cell, reader->length);
    int r = 0;

    if (start + count_words(group) > reader->length)
        return 0;
    cell->n_words += count_words(group);
    memset(kinds + first, WORD_NEXT_COUNTER, group->n);
    kinds[first] = WORD_FIRST_COUNTER;
    group->collected = (uint64_t *)cell->words + start;
    reader->n_groups++;

    for (size_t i = 0; r == 0 && i < group->n; i++)
        r = bpf_map_put(reader->counters, (uint32_t)((size_t)group->cpu * reader->length + first + i),
                        (uint32_t)group->fds[i]);
    return r;
}

int bpf_reader_fill(BpfReader *reader, const CounterGroups *groups, size_t least, Error *error)
{
    size_t n_cpus = 0, length = 0;

    FOR_EACH(group, *groups)
        n_cpus = MAX(n_cpus, (size_t)group->cpu + 1);
    CLEANUP(freep) Demand *demands = calloc(n_cpus + 1, sizeof(*demands));
    if (!demands)
        return error_set(error, -ENOMEM, "there is no memory for BPF");

    FOR_EACH(group, *groups) {
        Demand *demand = &demands[group->cpu];
        if (!is_collectable(group))
            continue;
        demand->n_words += (uint32_t)count_words(group);
        if (++demand->n_groups >= least)
            length = MAX(length, MIN(roundup(demand->n_words, LENGTH_STEP), CELL_WORD_LIMIT));
    }

    int r = 0;
    if (length > 0 && (n_cpus > reader->n_cpus || length > reader->length))
        r = load(reader, n_cpus, length, error);
    FOR_EACH(group, *groups) {
        if (r < 0 || !is_collectable(group) || demands[group->cpu].n_groups < least)
            continue;
        r = add_group(reader, group);
        if (r < 0)
            error_format(error, "BPF cannot read these counters: %s", strerror(-r));
    }
    if (r < 0)
        bpf_reader_empty(reader, groups);
    if (reader->n_groups == 0)
        bpf_reader_done(reader);
    return r;
}

void bpf_reader_empty(BpfReader *reader, const CounterGroups *groups)
{
    for (size_t cpu = 0; reader->n_groups > 0 && cpu < reader->n_cpus; cpu++) {
        Cell *cell = cell_of(reader, cpu);

        for (size_t word = 0; word < cell->n_words; word++)
            if (CELL_KINDS(cell, reader->length)[word] != WORD_NO_COUNTER)
                bpf_map_remove(reader->counters, (uint32_t)(cpu * reader->length + word));
        memset(cell, 0, CELL_SIZE(reader->length));
    }
    FOR_EACH(group, *groups)
        group->collected = NULL;
    reader->n_groups = 0;
}

void bpf_reader_run(const BpfReader *reader)
{
    for (size_t cpu = 0; reader->n_groups > 0 && cpu < reader->n_cpus; cpu++)
        if (cell_of(reader, cpu)->n_words > 0)
            bpf_run_on(reader->program, (int)cpu, 0);
}

void bpf_reader_set_tail_call(const BpfReader *reader, int program)
{
    if (reader->module && program >= 0)
        bpf_map_put(bpf_module_map(reader->module, "tail_call"), 0, (uint32_t)program);
    else if (reader->module)
        bpf_map_remove(bpf_module_map(reader->module, "tail_call"), 0);
}
