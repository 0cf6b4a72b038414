/*
 * Version 2 of the saved state has two sections where version 3 has the meter's:
 *
 *   waiting:  the host, a count, and so many cgroups. Each is: its path; the totals of waiting, throttled,
 *             pressure, steal and the other culprits; a count, then each culprit: name, is shown, total
 *   ibs:      for each socket: its id, whether ops and fetches were sampled, a count, and so many of the
 * numbers of an IbsTally
 */
#include "core/frame/cpu_columns.h"
#include "core/ibs/columns.h"
#include "core/meter/ledger.h"
#include "core/meter/meter.h"
#include "core/meter/state.h"

typedef struct Conversion {
    Ledger ledger;
    LedgerRow *row; /* the one that is being filled */
    int result;
} Conversion;

static void conversion_done(Conversion *conversion)
{
    ledger_done(&conversion->ledger);
}

static bool begin_row(Conversion *conversion, const Subject *subject)
{
    conversion->row = ledger_add_row(&conversion->ledger, subject);
    if (!conversion->row)
        conversion->result = -ENOMEM;
    return conversion->row != NULL;
}

/* `counts` ends with the amount, which is NaN if it was never measured. `key` is NULL for a plain counter. */
static void add(Conversion *conversion, const char *column, const PartKey *key, bool shown,
                const double *counts, size_t n)
{
    size_t account;

    if (isnan(counts[n - 1]))
        return;
    if (ledger_open_account(&conversion->ledger, column, "", &account) < 0) {
        conversion->result = -ENOMEM;
        return;
    }
    total_post(&conversion->row->totals[account], counts[n - 1], 0);
    if (!key)
        return;

    LedgerPart *part = ledger_add_part(conversion->row, account, key, n);
    if (!part) {
        conversion->result = -ENOMEM;
        return;
    }
    part->shown = shown;
    memcpy(part->totals, counts, n * sizeof(double));
}

static double take_total(WordReader *reader)
{
    double total = words_take_double(reader);

    reader->damaged |= !isnan(total) && !words_is_amount(total);
    return reader->damaged ? NAN : total;
}

static void convert_waiter(Conversion *conversion, WordReader *reader, SubjectKind kind)
{
    static const char *const columns[] = { COLUMN_WAITING, COLUMN_THROTTLED, COLUMN_PRESSURE, COLUMN_STEAL };

    if (!begin_row(conversion, &(Subject){ .kind = kind, .name = words_take_text(reader) }))
        return;
    for (size_t i = 0; i < ELEMENTS(columns); i++)
        add(conversion, columns[i], NULL, true, &(double){ take_total(reader) }, 1);
    add(conversion, COLUMN_DISPLACED, &(PartKey){ { OTHER_PARTS } }, true, &(double){ take_total(reader) },
        1);

    for (size_t n = words_take_count(reader); n > 0 && !reader->damaged; n--) {
        PartKey key = { { words_take_text(reader) } };
        bool shown = words_take(reader, true);

        add(conversion, COLUMN_DISPLACED, &key, shown, &(double){ take_total(reader) }, 1);
    }
    if (reader->damaged)
        ledger_remove_row(&conversion->ledger, conversion->row);
}

static void convert_waiting(Conversion *conversion, WordReader *reader)
{
    convert_waiter(conversion, reader, SUBJECT_PLACE);
    for (size_t n = words_take_count(reader); n > 0 && !reader->damaged && conversion->result == 0; n--)
        convert_waiter(conversion, reader, SUBJECT_CGROUP);
}

static void add_ibs_part(void *conversion, const Column *column, const PartKey *key, const double *counts)
{
    add(conversion, column->name, key, true, counts, column_width(column));
}

static void convert_ibs(Conversion *conversion, WordReader *reader)
{
    while (reader->at < reader->end && !reader->damaged) {
        int socket = (int)words_take(reader, INT_MAX);
        bool sampled[N_IBS_KINDS];
        IbsTally tally = { 0 };

        sampled[IBS_OP] = words_take(reader, true);
        sampled[IBS_FETCH] = words_take(reader, true);
        for (size_t i = 0, n = words_take(reader, sizeof(tally) / WORD); i < n; i++)
            memcpy((char *)&tally + i * WORD, &(double){ words_take_amount(reader) }, WORD);

        Subject subject = { .place = { .scope = SCOPE_SOCKET, .id = socket, .socket = socket } };
        if (!reader->damaged && begin_row(conversion, &subject))
            ibs_tally_visit(&tally, sampled, add_ibs_part, conversion);
    }
}

/* The old sections stay, and nothing reads them. Damage in one costs only what comes after it there. */
int state_convert_v2(Buffer *state)
{
    CLEANUP(conversion_done) Conversion conversion = { 0 };
    WordReader waiting = { 0 }, ibs = { 0 };

    if (state_find_section(state, "waiting", &waiting))
        convert_waiting(&conversion, &waiting);
    if (state_find_section(state, "ibs", &ibs))
        convert_ibs(&conversion, &ibs);

    size_t start = state_begin_section(state, METER_SECTION);
    ledger_save(&conversion.ledger, state);
    ledger_save_parts(&conversion.ledger, state);

    /* A section that goes on past its end tells the meter, and so the operator, that something was lost. */
    if (waiting.damaged || ibs.damaged)
        WORDS_PUT(state, 0);
    state_end_section(state, start);
    return conversion.result;
}
