/*
 * The section "cpus" of the saved state has the ledger, and then the last reading of each open group:
 *
 *   groups:  count, then each: CPU, has waited, time read, enabled, running, count,
 *                              then for each member: type, flags, three configs, id, value
 *
 * Descriptors come back in any order. Each is matched to its member by the id that the kernel has for it.
 */
#include "core/source/cpus/internal.h"

static bool has_descriptors(const CounterGroup *group)
{
    return counter_group_is_open(group) && !counter_group_is_cpu_time(group);
}

static bool is_worth_saving(const Engine *engine, const CounterGroup *group)
{
    return !engine->keeps_descriptors && has_descriptors(group) && group->has_baseline;
}

static void put_group(Buffer *out, Kernel *kernel, CounterGroup *group)
{
    WORDS_PUT(out, group->cpu, group->has_waited, group->read_at, group->last.enabled, group->last.running,
              group->n);
    for (size_t i = 0; i < group->n; i++) {
        const EventCode *code = &group->codes[i];

        if (group->ids[i] == 0)
            kernel->identify(kernel, group->fds[i], &group->ids[i]);
        WORDS_PUT(out, code->type, code->flags, code->config[0], code->config[1], code->config[2],
                  group->ids[i], group->last.values[i]);
    }
}

void engine_save(Source *source, Buffer *out)
{
    Engine *engine = (Engine *)source;
    size_t n = 0;

    tallies_post(engine->active);
    ledger_save(&engine->ledger, out);

    FOR_EACH(group, engine->active->groups)
        n += is_worth_saving(engine, group);
    WORDS_PUT(out, n);
    FOR_EACH(group, engine->active->groups)
        if (is_worth_saving(engine, group))
            put_group(out, engine->kernel, group);
}

static int take_group(WordReader *reader, Arena *arena, CounterGroup *group)
{
    const EventCode no_codes[GROUP_LIMIT] = { { 0 } };
    int cpu = (int)words_take(reader, CPU_LIMIT - 1);
    bool has_waited = words_take(reader, true);
    uint64_t read_at = words_take(reader, UINT64_MAX);
    uint64_t enabled = words_take(reader, UINT64_MAX);
    uint64_t running = words_take(reader, UINT64_MAX);
    size_t n = (size_t)words_take(reader, GROUP_LIMIT);

    reader->damaged |= n == 0;
    if (counter_group_init(group, arena, no_codes, n, cpu, 0) < 0)
        return -ENOMEM;
    group->has_waited = has_waited;
    group->read_at = read_at;
    group->last.enabled = enabled;
    group->last.running = running;
    for (size_t i = 0; i < n; i++) {
        group->codes[i].type = (uint32_t)words_take(reader, UINT32_MAX);
        group->codes[i].flags = (uint32_t)words_take(reader, UINT32_MAX);
        for (size_t word = 0; word < PMU_CONFIGS; word++)
            group->codes[i].config[word] = words_take(reader, UINT64_MAX);
        group->ids[i] = words_take(reader, UINT64_MAX);
        group->last.values[i] = words_take(reader, UINT64_MAX);
    }
    return 0;
}

static int take_groups(Engine *engine, WordReader *reader)
{
    for (size_t n = words_take_count(reader); n > 0 && !reader->damaged; n--) {
        CounterGroup group;

        if (take_group(reader, &engine->inherited_memory, &group) < 0 ||
            array_push(&engine->inherited_memory, &engine->inherited, group) < 0)
            return -ENOMEM;
    }
    return reader->damaged ? -EBADMSG : 0;
}

int engine_restore(Source *source, WordReader *section)
{
    Engine *engine = (Engine *)source;

    assert(!engine->active);
    int r = ledger_restore(&engine->ledger, section);
    if (r == 0)
        r = take_groups(engine, section);
    if (r < 0) {
        ledger_done(&engine->ledger);
        engine->inherited.n = 0;
    }
    return r;
}

static size_t find_descriptor(uint64_t id, const int *fds, const uint64_t *ids, size_t n_fds)
{
    for (size_t i = 0; id != 0 && i < n_fds; i++)
        if (fds[i] >= 0 && ids[i] == id)
            return i;
    return NO_INDEX;
}

/* Takes all of the group's descriptors or none, and returns how many. */
static size_t claim_group(CounterGroup *group, Kernel *kernel, int *fds, const uint64_t *ids, size_t n_fds)
{
    size_t found[GROUP_LIMIT] = { 0 };

    for (size_t i = 0; i < group->n; i++) {
        found[i] = find_descriptor(group->ids[i], fds, ids, n_fds);
        if (found[i] == NO_INDEX)
            return 0;
        for (size_t earlier = 0; earlier < i; earlier++)
            if (found[earlier] == found[i])
                return 0;
    }
    for (size_t i = 0; i < group->n; i++) {
        group->fds[i] = steal_fd(&fds[found[i]]);
        if (kernel->adopt)
            kernel->adopt(kernel, group->fds[i], &group->codes[i]);
    }

    /* Its state is not saved. Assuming the opposite of what we want makes sure that the kernel is told. */
    group->state = group->has_waited ? GROUP_ENABLED : GROUP_DISABLED;
    counter_group_set_turn(group, kernel, group->has_waited ? GROUP_WAITING : GROUP_HAS_TURN);
    group->has_baseline = true;
    return group->n;
}

int engine_claim_descriptors(Engine *engine, int *fds, size_t n)
{
    CLEANUP(freep) uint64_t *ids = calloc(n + 1, sizeof(*ids));
    size_t taken = 0;

    if (!ids)
        return -ENOMEM;
    for (size_t i = 0; i < n; i++)
        engine->kernel->identify(engine->kernel, fds[i], &ids[i]);
    FOR_EACH(group, engine->inherited)
        taken += claim_group(group, engine->kernel, fds, ids, n);
    return (int)taken;
}

size_t engine_count_inherited(const Engine *engine)
{
    size_t n = 0;

    FOR_EACH(group, engine->inherited)
        n += counter_group_is_open(group) && group->cpu == engine->inherited.items[0].cpu;
    return n;
}

void engine_list_descriptors(const Engine *engine, Buffer *fds)
{
    FOR_EACH(group, engine->active->groups)
        if (has_descriptors(group))
            buffer_append(fds, group->fds, group->n * sizeof(*group->fds));
}

void engine_set_hands_over(Engine *engine, bool hands_over)
{
    engine->keeps_descriptors = !hands_over;
}
