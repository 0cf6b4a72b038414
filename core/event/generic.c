#include "core/event/generic.h"

#include <linux/perf_event.h>
#include <stdio.h>

#include "core/base/text.h"

#define HARDWARE(what) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##what
#define SOFTWARE(what) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##what

static const struct {
    uint32_t type;
    uint64_t config;
    const char *name, *alias, *x86_name, *arm_name;
} simple_events[] = {
    { HARDWARE(CPU_CYCLES), "cycles", "cpu-cycles", "cpu-cycles", "cpu_cycles" },
    { HARDWARE(INSTRUCTIONS), "instructions", NULL, "instructions", "inst_retired" },
    { HARDWARE(CACHE_REFERENCES), "cache-references", NULL, "cache-references", NULL },
    { HARDWARE(CACHE_MISSES), "cache-misses", NULL, "cache-misses", NULL },
    { HARDWARE(BRANCH_INSTRUCTIONS), "branches", "branch-instructions", "branch-instructions", NULL },
    { HARDWARE(BRANCH_MISSES), "branch-misses", NULL, "branch-misses", NULL },
    { HARDWARE(BUS_CYCLES), "bus-cycles", NULL, "bus-cycles", NULL },
    { HARDWARE(STALLED_CYCLES_FRONTEND), "stalled-cycles-frontend", "idle-cycles-frontend", NULL, NULL },
    { HARDWARE(STALLED_CYCLES_BACKEND), "stalled-cycles-backend", "idle-cycles-backend", NULL, NULL },
    { HARDWARE(REF_CPU_CYCLES), "ref-cycles", NULL, "ref-cycles", NULL },
    { SOFTWARE(CPU_CLOCK), "cpu-clock", NULL, NULL, NULL },
    { SOFTWARE(TASK_CLOCK), "task-clock", NULL, NULL, NULL },
    { SOFTWARE(PAGE_FAULTS), "page-faults", "faults", NULL, NULL },
    { SOFTWARE(CONTEXT_SWITCHES), "context-switches", "cs", NULL, NULL },
    { SOFTWARE(CPU_MIGRATIONS), "cpu-migrations", "migrations", NULL, NULL },
    { SOFTWARE(PAGE_FAULTS_MIN), "minor-faults", NULL, NULL, NULL },
    { SOFTWARE(PAGE_FAULTS_MAJ), "major-faults", NULL, NULL, NULL },
    { SOFTWARE(ALIGNMENT_FAULTS), "alignment-faults", NULL, NULL, NULL },
    { SOFTWARE(EMULATION_FAULTS), "emulation-faults", NULL, NULL, NULL },
    { SOFTWARE(DUMMY), "dummy", NULL, NULL, NULL },
    { SOFTWARE(BPF_OUTPUT), "bpf-output", NULL, NULL, NULL },
    { SOFTWARE(CGROUP_SWITCHES), "cgroup-switches", NULL, NULL, NULL },
    { EVENT_TYPE_CPU_TIME, CPU_TIME_USER, "user_time", NULL, NULL, NULL },
    { EVENT_TYPE_CPU_TIME, CPU_TIME_SYSTEM, "system_time", NULL, NULL, NULL },
};

/* Each row has the spellings of one of the kernel's cache, operation or result numbers; ours come first. */
typedef const char *const Spellings[4];
static Spellings caches[] = {
    { "l1-dcache", "l1-d", "l1d", "l1-data" },
    { "l1-icache", "l1-i", "l1i", "l1-instruction" },
    { "llc", "l2" },
    { "dtlb", "d-tlb", "data-tlb" },
    { "itlb", "i-tlb", "instruction-tlb" },
    { "branch", "bpu", "btb", "bpc" },
    { "node" },
};
static Spellings operations[] = {
    { "load", "loads", "read" },
    { "store", "stores", "write" },
    { "prefetch", "prefetches", "speculative-read", "speculative-load" },
};
static Spellings results[] = {
    { "refs", "reference", "ops", "access" },
    { "misses", "miss" },
};

static GenericEvent simple_event(size_t i)
{
    GenericEvent event = {
        .code = { .type = simple_events[i].type, .config = { simple_events[i].config } },
        .sysfs_names = { simple_events[i].x86_name, simple_events[i].arm_name },
    };

    snprintf(event.name, sizeof(event.name), "%s", simple_events[i].name);
    return event;
}

static GenericEvent cache_event(size_t cache, size_t operation, size_t result)
{
    GenericEvent event = { .code = { .type = PERF_TYPE_HW_CACHE,
                                     .config = { cache | operation << 8 | result << 16 } } };
    bool miss = result == PERF_COUNT_HW_CACHE_RESULT_MISS;

    snprintf(event.name, sizeof(event.name), "%s-%s%s", caches[cache][0], operations[operation][!miss],
             miss ? "-misses" : "");
    return event;
}

/* Takes a spelling and the hyphen after it. Returns its row, or NO_INDEX. */
static size_t take_part(const char **name, Spellings *rows, size_t n_rows)
{
    for (size_t row = 0; row < n_rows; row++)
        for (size_t i = 0; i < ELEMENTS(rows[row]) && rows[row][i]; i++) {
            size_t length = strlen(rows[row][i]);
            if (strncasecmp(*name, rows[row][i], length) != 0 || ((*name)[length] && (*name)[length] != '-'))
                continue;
            *name += length + ((*name)[length] == '-');
            return row;
        }
    return NO_INDEX;
}

bool generic_event_find(const char *name, GenericEvent *event)
{
    for (size_t i = 0; i < ELEMENTS(simple_events); i++)
        if (text_equal_nocase(name, simple_events[i].name) ||
            text_equal_nocase(name, simple_events[i].alias)) {
            *event = simple_event(i);
            return true;
        }

    size_t cache = take_part(&name, caches, ELEMENTS(caches));
    size_t operation = take_part(&name, operations, ELEMENTS(operations));
    size_t result = take_part(&name, results, ELEMENTS(results));
    if (cache == NO_INDEX || *name || (operation == NO_INDEX && result == NO_INDEX))
        return false;
    *event = cache_event(cache, operation == NO_INDEX ? 0 : operation, result == NO_INDEX ? 0 : result);
    return true;
}

bool generic_event_at(size_t index, GenericEvent *event)
{
    const size_t per_cache = ELEMENTS(operations) * ELEMENTS(results);

    if (index < ELEMENTS(simple_events)) {
        *event = simple_event(index);
        return true;
    }
    index -= ELEMENTS(simple_events);
    if (index >= ELEMENTS(caches) * per_cache)
        return false;
    *event = cache_event(index / per_cache, index % per_cache / ELEMENTS(results), index % ELEMENTS(results));
    return true;
}
