/*
 * The format never leaves its machine, and is a series of words as in words.h. Version 1:
 *
 *   "perfstat", version, sequence, size in bytes, checksum of the rest
 *   places:    count, then each: scope, id, socket, die, first CPU
 *   accounts:  count, then each: event, PMU, count, then for each place: count, observed seconds, kept
 *   groups:    count, then each: CPU, takes turns, time read, enabled, running, count,
 *                                then for each member: type, flags, three configs, id, value
 *   annexes:   any number, each: its words, their size in bytes, its name in one word, "annex"
 */
#include "core/meter/state.h"

#include <inttypes.h>

#include "core/base/hash.h"
#include "core/base/words.h"
#include "core/source/cpus/run.h"

enum { STATE_VERSION = 1 };

typedef struct Header {
    char magic[WORD];
    uint64_t version, sequence, size, checksum;
} Header;

static const Header blank_header = { { 'p', 'e', 'r', 'f', 's', 't', 'a', 't' }, STATE_VERSION, 0, 0, 0 };

static void put_ledger(Buffer *out, const Ledger *ledger)
{
    WORDS_PUT(out, ledger->places.n);
    FOR_EACH(place, ledger->places)
        WORDS_PUT(out, place->scope, place->id, place->socket, place->die, place->first_cpu);

    WORDS_PUT(out, ledger->accounts.n);
    FOR_EACH(item, ledger->accounts) {
        const Account *account = *item;

        words_put_text(out, account->event);
        words_put_text(out, account->pmu);
        WORDS_PUT(out, account->n_totals);
        for (const Total *total = account->totals; total && total < account->totals + account->n_totals;
             total++) {
            WORDS_PUT_AMOUNTS(out, total->count, total->observed_seconds);
            WORDS_PUT(out, total->kept);
        }
    }
}

static bool has_descriptors(const CounterGroup *group)
{
    return group->open && !counter_group_is_cpu_time(group);
}

static void put_groups(Buffer *out, Kernel *kernel, const CounterGroups *groups)
{
    size_t n = 0;

    FOR_EACH(group, *groups)
        n += has_descriptors(group) && group->has_baseline;
    WORDS_PUT(out, n);

    FOR_EACH(group, *groups) {
        if (!has_descriptors(group) || !group->has_baseline)
            continue;
        WORDS_PUT(out, group->cpu, group->takes_turns, group->read_at, group->last.enabled,
                  group->last.running, group->n);
        for (size_t i = 0; i < group->n; i++) {
            const EventCode *code = &group->codes[i];

            if (group->ids[i] == 0)
                kernel->identify(kernel, group->fds[i], &group->ids[i]);
            WORDS_PUT(out, code->type, code->flags, code->config[0], code->config[1], code->config[2],
                      group->ids[i], group->last.values[i]);
        }
    }
}

static int seal(Buffer *state)
{
    Header header;

    if (state->failed)
        return -ENOMEM;
    memcpy(&header, state->data, sizeof(header));
    header.size = state->length;
    header.checksum = hash_bytes(state->data + sizeof(header), state->length - sizeof(header));
    memcpy(state->data, &header, sizeof(header));
    return 0;
}

int engine_save(Engine *engine, uint64_t sequence, Buffer *out)
{
    Header header = blank_header;

    header.sequence = sequence;
    run_post_tallies(engine->run);
    buffer_clear(out);
    buffer_append(out, &header, sizeof(header));
    put_ledger(out, &engine->ledger);
    put_groups(out, engine->kernel, &engine->run->groups);
    return seal(out);
}

static const char annex_mark[WORD] = "annex";

int state_close_annex(Buffer *state, size_t start, const char *name)
{
    char padded[WORD] = "";

    if (state->length == start && !state->failed)
        return 0;
    memcpy(padded, name, strnlen(name, WORD));
    WORDS_PUT(state, state->length - start);
    buffer_append(state, padded, WORD);
    buffer_append(state, annex_mark, WORD);
    return seal(state);
}

WordReader state_open_annex(const void *state, const char *name)
{
    struct {
        uint64_t size;
        char name[WORD], mark[WORD];
    } trailer;
    const char *first = (const char *)state + sizeof(Header);
    Header header;

    memcpy(&header, state, sizeof(header));
    for (size_t left = header.size - sizeof(header); left >= sizeof(trailer); left -= trailer.size) {
        left -= sizeof(trailer);
        memcpy(&trailer, first + left, sizeof(trailer));
        if (memcmp(trailer.mark, annex_mark, WORD) != 0 || trailer.size > left)
            break;
        if (strncmp(trailer.name, name, WORD) == 0)
            return (WordReader){ first + left - trailer.size, first + left, false };
    }
    return (WordReader){ first, first, false };
}

size_t engine_count_inherited(const Engine *engine)
{
    size_t n = 0;

    FOR_EACH(group, engine->inherited)
        n += group->open && group->cpu == engine->inherited.items[0].cpu;
    return n;
}

void engine_list_descriptors(const Engine *engine, Buffer *fds)
{
    FOR_EACH(group, engine->run->groups)
        if (has_descriptors(group))
            buffer_append(fds, group->fds, group->n * sizeof(*group->fds));
}

int state_check(const void *data, size_t size, uint64_t *sequence, Error *error)
{
    Header header = { 0 };

    if (size >= sizeof(header))
        memcpy(&header, data, sizeof(header));
    if (memcmp(header.magic, blank_header.magic, WORD) != 0)
        return error_set(error, -EBADMSG, "it is not perfstatd's");
    if (header.version != STATE_VERSION)
        return error_set(error, -EBADMSG, "it has version %" PRIu64 ", and this release reads version %d",
                         header.version, STATE_VERSION);
    if (header.size < sizeof(header) || header.size > size ||
        header.checksum != hash_bytes((const char *)data + sizeof(header), header.size - sizeof(header)))
        return error_set(error, -EBADMSG, "it is damaged");
    *sequence = header.sequence;
    return 0;
}

static int take_ledger(WordReader *reader, Ledger *ledger)
{
    for (size_t n = words_take_count(reader); n > 0 && !reader->damaged; n--) {
        Place place = { .scope = (Scope)words_take(reader, N_SCOPES - 1) };
        place.id = (int)words_take(reader, INT_MAX);
        place.socket = (int)words_take(reader, INT_MAX);
        place.die = (int)words_take(reader, INT_MAX);
        place.first_cpu = (int)words_take(reader, CPU_LIMIT - 1);
        if (array_push(&ledger->arena, &ledger->places, place) < 0)
            return -ENOMEM;
    }

    for (size_t n = words_take_count(reader); n > 0 && !reader->damaged; n--) {
        const char *event = words_take_text(reader), *pmu = words_take_text(reader);
        Account *account;

        if (ledger_open_account(ledger, event, pmu, &account) < 0)
            return -ENOMEM;
        for (size_t i = 0, n_totals = (size_t)words_take(reader, ledger->places.n); i < n_totals; i++) {
            account->totals[i].count = words_take_amount(reader);
            account->totals[i].observed_seconds = words_take_amount(reader);
            account->totals[i].kept = words_take(reader, true);
        }
    }
    return 0;
}

static int take_group(WordReader *reader, Arena *arena, CounterGroup *group)
{
    const EventCode no_codes[GROUP_LIMIT] = { { 0 } };
    int cpu = (int)words_take(reader, CPU_LIMIT - 1);
    bool takes_turns = words_take(reader, true);
    uint64_t read_at = words_take(reader, UINT64_MAX), enabled = words_take(reader, UINT64_MAX),
             running = words_take(reader, UINT64_MAX);
    size_t n = (size_t)words_take(reader, GROUP_LIMIT);

    reader->damaged |= n == 0;
    if (counter_group_init(group, arena, no_codes, n, cpu, 0) < 0)
        return -ENOMEM;
    group->takes_turns = takes_turns;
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

/* Descriptors come back in any order. Returns how many the group took. */
static size_t claim_descriptors(CounterGroup *group, Kernel *kernel, int *fds, const uint64_t *ids,
                                size_t n_fds)
{
    size_t found[GROUP_LIMIT] = { 0 };

    for (size_t i = 0; i < group->n; i++) {
        for (found[i] = 0; found[i] < n_fds && (fds[found[i]] < 0 || ids[found[i]] != group->ids[i]);)
            found[i]++;
        if (found[i] == n_fds || group->ids[i] == 0)
            return 0;
        for (size_t earlier = 0; earlier < i; earlier++)
            if (found[earlier] == found[i])
                return 0;
    }
    for (size_t i = 0; i < group->n; i++)
        group->fds[i] = steal_fd(&fds[found[i]]);

    /* Whose turn it was is not saved. */
    group->open = group->enabled = group->has_baseline = true;
    if (group->takes_turns)
        counter_group_enable(group, kernel, false);
    return group->n;
}

int engine_restore(Engine *engine, const void *data, size_t size, int *fds, size_t n_fds, Error *error)
{
    CLEANUP(ledger_done) Ledger ledger = { 0 };
    CLEANUP(arena_done) Arena arena = { 0 };
    CounterGroups groups = { 0 };
    uint64_t sequence, *ids = arena_new(&arena, uint64_t, n_fds);
    Header header;

    int r = ids ? state_check(data, size, &sequence, error) : -ENOMEM;
    if (r < 0)
        return r;
    memcpy(&header, data, sizeof(header));

    WordReader reader = { (const char *)data + sizeof(header), (const char *)data + header.size, false };
    r = take_ledger(&reader, &ledger);
    for (size_t n = words_take_count(&reader); r == 0 && n > 0 && !reader.damaged; n--) {
        CounterGroup group;
        r = take_group(&reader, &arena, &group) ?: array_push(&arena, &groups, group);
    }
    if (r < 0 || reader.damaged)
        return r < 0 ? r : error_set(error, -EBADMSG, "it is damaged");

    size_t taken = 0;
    for (size_t i = 0; i < n_fds; i++)
        engine->kernel->identify(engine->kernel, fds[i], &ids[i]);
    FOR_EACH(group, groups)
        taken += claim_descriptors(group, engine->kernel, fds, ids, n_fds);

    engine->inherited = groups;
    engine->inherited_memory = arena;
    engine->ledger = ledger;
    arena = (Arena){ 0 };
    ledger = (Ledger){ 0 };
    return (int)taken;
}
