/*
 * The format never leaves its machine, and is a series of native 64-bit words. A text is its length and then
 * its bytes, padded with at least one NUL to a whole word. Version 1:
 *
 *   "perfstat", version, sequence, size in bytes, checksum of the rest
 *   places:    count, then each: scope, id, socket, die, first CPU
 *   accounts:  count, then each: event, PMU, count, then for each place: count, observed seconds, kept
 *   groups:    count, then each: CPU, takes turns, time read, enabled, running, count,
 *                                then for each member: type, flags, three configs, id, value
 */
#include "core/count/state.h"

#include <inttypes.h>

#include "core/base/hash.h"
#include "core/count/run.h"

enum { STATE_VERSION = 1, WORD = sizeof(uint64_t) };

typedef struct Header {
    char magic[WORD];
    uint64_t version, sequence, size, checksum;
} Header;

static const Header blank_header = { { 'p', 'e', 'r', 'f', 's', 't', 'a', 't' }, STATE_VERSION, 0, 0, 0 };

#define PUT(out, ...) \
    buffer_append(out, (const uint64_t[]){ __VA_ARGS__ }, sizeof((const uint64_t[]){ __VA_ARGS__ }))

static void put_text(Buffer *out, const char *text)
{
    size_t length = strlen(text);

    PUT(out, length);
    buffer_append(out, text, length);
    buffer_append(out, &(uint64_t){ 0 }, WORD - length % WORD);
}

static void put_ledger(Buffer *out, const Ledger *ledger)
{
    PUT(out, ledger->places.n);
    FOR_EACH(place, ledger->places)
        PUT(out, place->scope, place->id, place->socket, place->die, place->first_cpu);

    PUT(out, ledger->accounts.n);
    FOR_EACH(item, ledger->accounts) {
        const Account *account = *item;

        put_text(out, account->event);
        put_text(out, account->pmu);
        PUT(out, account->n_totals);
        for (const Total *total = account->totals; total && total < account->totals + account->n_totals;
             total++) {
            buffer_append(out, (const double[]){ total->count, total->observed_seconds }, 2 * sizeof(double));
            PUT(out, total->kept);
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
    PUT(out, n);

    FOR_EACH(group, *groups) {
        if (!has_descriptors(group) || !group->has_baseline)
            continue;
        PUT(out, group->cpu, group->takes_turns, group->read_at, group->last.enabled, group->last.running,
            group->n);
        for (size_t i = 0; i < group->n; i++) {
            const EventCode *code = &group->codes[i];

            if (group->ids[i] == 0)
                kernel->identify(kernel, group->fds[i], &group->ids[i]);
            PUT(out, code->type, code->flags, code->config[0], code->config[1], code->config[2],
                group->ids[i], group->last.values[i]);
        }
    }
}

int engine_save(Engine *engine, uint64_t sequence, Buffer *out)
{
    Header header = blank_header;

    run_post_tallies(engine->run);
    buffer_clear(out);
    buffer_append(out, &header, sizeof(header));
    put_ledger(out, &engine->ledger);
    put_groups(out, engine->kernel, &engine->run->groups);
    if (out->failed)
        return -ENOMEM;

    header.sequence = sequence;
    header.size = out->length;
    header.checksum = hash_bytes(out->data + sizeof(header), out->length - sizeof(header));
    memcpy(out->data, &header, sizeof(header));
    return 0;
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

/* Past the end, or after any value that is out of range, it yields zeros and remembers that. */
typedef struct Reader {
    const char *at, *end;
    bool damaged;
} Reader;

static uint64_t take(Reader *reader, uint64_t most)
{
    uint64_t word = 0;

    reader->damaged |= reader->end - reader->at < WORD;
    if (!reader->damaged) {
        memcpy(&word, reader->at, WORD);
        reader->at += WORD;
    }
    reader->damaged |= word > most;
    return reader->damaged ? 0 : word;
}

static size_t take_count(Reader *reader)
{
    return (size_t)take(reader, (uint64_t)(reader->end - reader->at));
}

static double take_amount(Reader *reader)
{
    uint64_t bits = take(reader, UINT64_MAX);
    double amount;

    memcpy(&amount, &bits, sizeof(amount));
    reader->damaged |= !isfinite(amount) || amount < 0;
    return amount;
}

static const char *take_text(Reader *reader)
{
    size_t length = take_count(reader), padded = length + WORD - length % WORD;
    const char *text = reader->at;

    reader->damaged |= padded > (size_t)(reader->end - reader->at) || text[length] != '\0';
    reader->at += reader->damaged ? 0 : padded;
    return reader->damaged ? "" : text;
}

static int take_ledger(Reader *reader, Ledger *ledger)
{
    for (size_t n = take_count(reader); n > 0 && !reader->damaged; n--) {
        Place place = { .scope = (Scope)take(reader, N_SCOPES - 1) };
        place.id = (int)take(reader, INT_MAX);
        place.socket = (int)take(reader, INT_MAX);
        place.die = (int)take(reader, INT_MAX);
        place.first_cpu = (int)take(reader, CPU_LIMIT - 1);
        if (array_push(&ledger->arena, &ledger->places, place) < 0)
            return -ENOMEM;
    }

    for (size_t n = take_count(reader); n > 0 && !reader->damaged; n--) {
        const char *event = take_text(reader), *pmu = take_text(reader);
        Account *account;

        if (ledger_open_account(ledger, event, pmu, &account) < 0)
            return -ENOMEM;
        for (size_t i = 0, n_totals = (size_t)take(reader, ledger->places.n); i < n_totals; i++) {
            account->totals[i].count = take_amount(reader);
            account->totals[i].observed_seconds = take_amount(reader);
            account->totals[i].kept = take(reader, true);
        }
    }
    return 0;
}

static int take_group(Reader *reader, Arena *arena, CounterGroup *group)
{
    const EventCode no_codes[GROUP_LIMIT] = { { 0 } };
    int cpu = (int)take(reader, CPU_LIMIT - 1);
    bool takes_turns = take(reader, true);
    uint64_t read_at = take(reader, UINT64_MAX), enabled = take(reader, UINT64_MAX),
             running = take(reader, UINT64_MAX);
    size_t n = (size_t)take(reader, GROUP_LIMIT);

    reader->damaged |= n == 0;
    if (counter_group_init(group, arena, no_codes, n, cpu, 0) < 0)
        return -ENOMEM;
    group->takes_turns = takes_turns;
    group->read_at = read_at;
    group->last.enabled = enabled;
    group->last.running = running;
    for (size_t i = 0; i < n; i++) {
        group->codes[i].type = (uint32_t)take(reader, UINT32_MAX);
        group->codes[i].flags = (uint32_t)take(reader, UINT32_MAX);
        for (size_t word = 0; word < PMU_CONFIGS; word++)
            group->codes[i].config[word] = take(reader, UINT64_MAX);
        group->ids[i] = take(reader, UINT64_MAX);
        group->last.values[i] = take(reader, UINT64_MAX);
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

    Reader reader = { (const char *)data + sizeof(header), (const char *)data + header.size, false };
    r = take_ledger(&reader, &ledger);
    for (size_t n = take_count(&reader); r == 0 && n > 0 && !reader.damaged; n--) {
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
