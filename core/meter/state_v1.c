/*
 * Version 1 of the saved state has, after the same header:
 *
 *   places:    count, then each: scope, id, socket, die, first CPU
 *   accounts:  count, then each: event, PMU, count, then for each place: count, observed seconds, ever posted
 *   groups:    as in the section "cpus" of version 2
 *   annexes:   any number, each: its content, its size in bytes, its name in one word, "annex"
 *
 * The annex "ibs" is like the section of that name. The annex "cgroups" is a ledger whose rows have only a
 * path for their subject.
 */
#include "core/base/text.h"
#include "core/meter/ledger.h"
#include "core/meter/state.h"

static void copy_rest(const WordReader *reader, Buffer *state)
{
    buffer_append(state, reader->at, (size_t)(reader->end - reader->at));
}

static int take_account(WordReader *reader, Ledger *ledger)
{
    const char *event = words_take_text(reader);
    const char *pmu = words_take_text(reader);
    size_t n_totals = words_take_count(reader), account;

    if (ledger_open_account(ledger, event, pmu, &account) < 0)
        return -ENOMEM;
    FOR_EACH_LEDGER_ROW(row, ledger) {
        if (n_totals == 0)
            break;
        n_totals--;

        double count = words_take_amount(reader);
        double observed_seconds = words_take_amount(reader);
        if (words_take(reader, true))
            row->totals[account] = (Total){ count, observed_seconds };
    }
    reader->damaged |= n_totals > 0;
    return 0;
}

static int convert_cpus(WordReader *reader, Buffer *state)
{
    CLEANUP(ledger_done) Ledger ledger = { 0 };

    for (size_t n = words_take_count(reader); n > 0 && !reader->damaged; n--)
        if (!ledger_add_row(&ledger, &(Subject){ .kind = SUBJECT_PLACE, .place = ledger_take_place(reader) }))
            return -ENOMEM;
    for (size_t n = words_take_count(reader); n > 0 && !reader->damaged; n--)
        if (take_account(reader, &ledger) < 0)
            return -ENOMEM;

    size_t start = state_begin_section(state, "cpus");
    ledger_save(&ledger, state);
    copy_rest(reader, state);
    state_end_section(state, start);
    return reader->damaged ? -EBADMSG : 0;
}

static int convert_cgroups(WordReader *reader, Buffer *state)
{
    CLEANUP(ledger_done) Ledger ledger = { 0 };

    if (ledger_restore_accounts(&ledger, reader) < 0)
        return -ENOMEM;
    for (size_t n = words_take_count(reader); n > 0 && !reader->damaged; n--) {
        Subject subject = { .kind = SUBJECT_CGROUP, .name = words_take_text(reader) };

        if (ledger_restore_row(&ledger, &subject, reader) < 0)
            return -ENOMEM;
    }
    ledger_save(&ledger, state);
    return 0;
}

/* Cuts the last annex off the content. False if there is none. */
static bool take_annex(WordReader *content, char name[WORD], WordReader *annex)
{
    struct {
        uint64_t size;
        char name[WORD], mark[WORD];
    } trailer;
    size_t left = (size_t)(content->end - content->at);

    if (left < sizeof(trailer))
        return false;
    memcpy(&trailer, content->end - sizeof(trailer), sizeof(trailer));
    if (memcmp(trailer.mark, "annex\0\0", WORD) != 0 || trailer.size > left - sizeof(trailer))
        return false;

    memcpy(name, trailer.name, WORD);
    name[WORD - 1] = '\0';
    annex->end = content->end - sizeof(trailer);
    annex->at = content->end = annex->end - trailer.size;
    annex->damaged = false;
    return true;
}

int state_convert_v1(WordReader content, Buffer *state)
{
    WordReader annex;
    char name[WORD];

    while (take_annex(&content, name, &annex)) {
        size_t start = state_begin_section(state, name);

        if (!text_equal(name, "cgroups"))
            copy_rest(&annex, state);
        else if (convert_cgroups(&annex, state) < 0)
            return -ENOMEM;
        state_end_section(state, start);
    }
    return convert_cpus(&content, state);
}
