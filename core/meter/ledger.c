#include "core/meter/ledger.h"

#include "core/base/text.h"

static void row_free(LedgerRow *row)
{
    for (LedgerPart *part = TAILQ_FIRST(&row->parts), *next; part; part = next) {
        next = TAILQ_NEXT(part, link);
        free(part);
    }
    free(row->totals);
    free(row);
}

void ledger_done(Ledger *ledger)
{
    for (LedgerRow *row = TAILQ_FIRST(&ledger->rows), *next; row; row = next) {
        next = TAILQ_NEXT(row, link);
        row_free(row);
    }
    arena_done(&ledger->arena);
    *ledger = (Ledger){ 0 };
}

static int grow_row(LedgerRow *row, size_t n, size_t room)
{
    Total *totals = reallocarray(row->totals, MAX(room, 1), sizeof(*totals));
    if (!totals)
        return -ENOMEM;
    for (size_t i = n; i < room; i++)
        totals[i] = (Total){ NAN, NAN };
    row->totals = totals;
    return 0;
}

static int make_room(Ledger *ledger)
{
    size_t room = ledger->room + ledger->room / 4 + 2;

    if (ledger->accounts.n < ledger->room)
        return 0;
    FOR_EACH_LEDGER_ROW(row, ledger)
        if (grow_row(row, ledger->room, room) < 0)
            return -ENOMEM;
    ledger->room = room;
    return 0;
}

int ledger_open_account(Ledger *ledger, const char *event, const char *pmu, size_t *index)
{
    Account account = { .event = event, .pmu = pmu };
    Indices *alike = map_get(&ledger->by_event, event);

    for (size_t i = 0; alike && i < alike->n; i++) {
        const Account *known = &ledger->accounts.items[alike->items[i]];

        *index = alike->items[i];
        if (text_equal(known->event, event) && text_equal(known->pmu, pmu))
            return 0;
    }
    if (make_room(ledger) < 0 || arena_adopt(&ledger->arena, &account.event) < 0 ||
        arena_adopt(&ledger->arena, &account.pmu) < 0)
        return -ENOMEM;
    if (!alike) {
        alike = arena_new(&ledger->arena, Indices, 1);
        if (!alike || map_put(&ledger->arena, &ledger->by_event, account.event, alike) < 0)
            return -ENOMEM;
    }

    *index = ledger->accounts.n;
    if (array_push(&ledger->arena, &ledger->accounts, account) < 0)
        return -ENOMEM;
    int r = array_push(&ledger->arena, alike, *index);
    if (r < 0)
        ledger->accounts.n--;
    return r;
}

size_t *ledger_open_accounts(Ledger *ledger, const Plan *plan, Arena *arena)
{
    size_t *accounts = arena_new(arena, size_t, plan->events.n);

    for (size_t i = 0; accounts && i < plan->events.n; i++) {
        const PlannedEvent *event = &plan->events.items[i];

        accounts[i] = NO_INDEX;
        if (event->availability.reason == REASON_OK &&
            ledger_open_account(ledger, event->name, event->pmu, &accounts[i]) < 0)
            return NULL;
    }
    return accounts;
}

void ledger_show_accounts(Ledger *ledger, const size_t *accounts, size_t n, bool keeps_others)
{
    FOR_EACH(account, ledger->accounts)
        account->shown &= keeps_others;
    for (size_t i = 0; i < n; i++)
        if (accounts[i] != NO_INDEX)
            ledger->accounts.items[accounts[i]].shown = true;
}

LedgerRow *ledger_add_row(Ledger *ledger, const Subject *subject)
{
    size_t length = strlen(subject->name ?: "");
    LedgerRow *row = calloc(1, sizeof(*row) + length + 1);

    if (!row || grow_row(row, 0, ledger->room) < 0) {
        free(row);
        return NULL;
    }
    memcpy(row->name, subject->name ?: "", length + 1);
    row->subject =
        (Subject){ .kind = subject->kind, .place = subject->place, .pid = subject->pid, .name = row->name };
    TAILQ_INIT(&row->parts);

    if (TAILQ_EMPTY(&ledger->rows))
        TAILQ_INIT(&ledger->rows);
    TAILQ_INSERT_TAIL(&ledger->rows, row, link);
    return row;
}

void ledger_remove_row(Ledger *ledger, LedgerRow *row)
{
    TAILQ_REMOVE(&ledger->rows, row, link);
    row_free(row);
}

LedgerPart *ledger_add_part(LedgerRow *row, size_t account, const PartKey *key, size_t n_totals)
{
    size_t size = sizeof(LedgerPart) + n_totals * sizeof(double);

    for (size_t i = 0; i < MOST_COLUMN_LABELS; i++)
        size += strlen(part_key_label(key, i)) + 1;
    LedgerPart *part = calloc(1, size);
    if (!part)
        return NULL;

    char *text = (char *)(part->totals + n_totals);
    for (size_t i = 0; i < MOST_COLUMN_LABELS; i++) {
        part->key.labels[i] = text;
        text = stpcpy(text, part_key_label(key, i)) + 1;
    }
    part->account = account;
    part->n_totals = n_totals;
    TAILQ_INSERT_TAIL(&row->parts, part, link);
    return part;
}

void ledger_remove_part(LedgerRow *row, LedgerPart *part)
{
    TAILQ_REMOVE(&row->parts, part, link);
    free(part);
}

int ledger_report(const Ledger *ledger, Table *table, Arena *arena, LedgerRow *const *rows)
{
    for (size_t account = 0; account < ledger->accounts.n; account++) {
        const Account *names = &ledger->accounts.items[account];
        if (!names->shown)
            continue;

        EventTotals column = { arena_strdup(arena, names->event), arena_strdup(arena, names->pmu),
                               arena_new(arena, Total, table->n_rows) };
        if (!column.event || !column.pmu || !column.totals || array_push(arena, &table->totals, column) < 0)
            return -ENOMEM;
        for (size_t row = 0; row < table->n_rows; row++)
            column.totals[row] = rows[row] ? rows[row]->totals[account] : (Total){ NAN, NAN };
    }
    for (size_t row = 0; row < table->n_rows; row++)
        table->rows[row].cpu_seconds = rows[row] ? rows[row]->cpu_seconds : 0;
    return 0;
}

void ledger_zero(Ledger *ledger)
{
    FOR_EACH_LEDGER_ROW(row, ledger) {
        LedgerPart *part;

        TAILQ_FOREACH(part, &row->parts, link)
            memset(part->totals, 0, part->n_totals * sizeof(double));
        row->cpu_seconds = 0;
        for (size_t i = 0; i < ledger->accounts.n; i++)
            if (!isnan(row->totals[i].count))
                row->totals[i] = (Total){ 0 };
    }
}

/*
 * accounts:  count, then each: event, PMU
 * rows:      count, then each: kind, scope, id, socket, die, first CPU, pid, name, CPU seconds,
 *                              then for each account: count, observed seconds
 */
void ledger_save(const Ledger *ledger, Buffer *out)
{
    size_t n_rows = 0;

    WORDS_PUT(out, ledger->accounts.n);
    FOR_EACH(account, ledger->accounts) {
        words_put_text(out, account->event);
        words_put_text(out, account->pmu);
    }

    FOR_EACH_LEDGER_ROW(row, ledger)
        if (!row->is_unsaved)
            n_rows++;
    WORDS_PUT(out, n_rows);
    FOR_EACH_LEDGER_ROW(row, ledger) {
        const Place *place = &row->subject.place;
        if (row->is_unsaved)
            continue;

        WORDS_PUT(out, row->subject.kind, place->scope, place->id, place->socket, place->die,
                  place->first_cpu, row->subject.pid);
        words_put_text(out, row->name);
        WORDS_PUT_AMOUNTS(out, row->cpu_seconds);
        buffer_append(out, row->totals, ledger->accounts.n * sizeof(Total));
    }
}

int ledger_restore_accounts(Ledger *ledger, WordReader *reader)
{
    for (size_t i = 0, n = words_take_count(reader); i < n && !reader->damaged; i++) {
        const char *event = words_take_text(reader);
        const char *pmu = words_take_text(reader);
        size_t index;

        if (ledger_open_account(ledger, event, pmu, &index) < 0)
            return -ENOMEM;
        reader->damaged |= index != i;
    }
    return 0;
}

Place ledger_take_place(WordReader *reader)
{
    Place place = { .scope = (Scope)words_take(reader, N_SCOPES - 1) };

    place.id = (int)words_take(reader, INT_MAX);
    place.socket = (int)words_take(reader, INT_MAX);
    place.die = (int)words_take(reader, INT_MAX);
    place.first_cpu = (int)words_take(reader, CPU_LIMIT - 1);
    return place;
}

static Total take_total(WordReader *reader)
{
    Total total;

    total.count = words_take_double(reader);
    total.observed_seconds = words_take_double(reader);
    if (isnan(total.count) && isnan(total.observed_seconds))
        return (Total){ NAN, NAN };
    reader->damaged |= !words_is_amount(total.count) || !words_is_amount(total.observed_seconds);
    return total;
}

int ledger_restore_row(Ledger *ledger, const Subject *subject, WordReader *reader)
{
    LedgerRow *row = ledger_add_row(ledger, subject);
    if (!row)
        return -ENOMEM;

    row->cpu_seconds = words_take_amount(reader);
    for (size_t i = 0; i < ledger->accounts.n; i++)
        row->totals[i] = take_total(reader);
    if (reader->damaged)
        ledger_remove_row(ledger, row);
    return 0;
}

int ledger_restore(Ledger *ledger, WordReader *reader)
{
    assert(ledger->accounts.n == 0 && TAILQ_EMPTY(&ledger->rows));
    if (ledger_restore_accounts(ledger, reader) < 0)
        return -ENOMEM;

    for (size_t n = words_take_count(reader); n > 0 && !reader->damaged; n--) {
        Subject subject = { .kind = (SubjectKind)words_take(reader, N_SUBJECT_KINDS - 1) };

        subject.place = ledger_take_place(reader);
        subject.pid = (pid_t)words_take(reader, INT_MAX);
        subject.name = words_take_text(reader);
        if (ledger_restore_row(ledger, &subject, reader) < 0)
            return -ENOMEM;
    }
    return reader->damaged ? -EBADMSG : 0;
}

/* For each row, a count, then each part: account, is shown, its labels, a count, and so many totals. */
void ledger_save_parts(const Ledger *ledger, Buffer *out)
{
    FOR_EACH_LEDGER_ROW(row, ledger) {
        const LedgerPart *part;
        size_t n_parts = 0;
        if (row->is_unsaved)
            continue;

        TAILQ_FOREACH(part, &row->parts, link)
            n_parts++;
        WORDS_PUT(out, n_parts);
        TAILQ_FOREACH(part, &row->parts, link) {
            WORDS_PUT(out, part->account, part->shown);
            for (size_t i = 0; i < MOST_COLUMN_LABELS; i++)
                words_put_text(out, part->key.labels[i]);
            WORDS_PUT(out, part->n_totals);
            buffer_append(out, part->totals, part->n_totals * sizeof(double));
        }
    }
}

static int restore_part(const Ledger *ledger, LedgerRow *row, WordReader *reader)
{
    size_t account = words_take(reader, UINT32_MAX);
    bool shown = words_take(reader, true);
    PartKey key;

    for (size_t i = 0; i < MOST_COLUMN_LABELS; i++)
        key.labels[i] = words_take_text(reader);
    size_t n_totals = words_take_count(reader);
    if (reader->damaged || account >= ledger->accounts.n || n_totals == 0)
        return -EBADMSG;

    LedgerPart *part = ledger_add_part(row, account, &key, n_totals);
    if (!part)
        return -ENOMEM;
    part->shown = shown;
    for (size_t i = 0; i < n_totals; i++)
        part->totals[i] = words_take_amount(reader);
    return 0;
}

int ledger_restore_parts(Ledger *ledger, WordReader *reader)
{
    FOR_EACH_LEDGER_ROW(row, ledger)
        for (size_t n = words_take_count(reader); n > 0; n--) {
            int r = restore_part(ledger, row, reader);
            if (r < 0)
                return r;
        }
    return reader->damaged ? -EBADMSG : 0;
}
