/*
 * The exported totals: a row for each subject, with a total for each account. An account is the name of an
 * event or a column. A row can also have parts, which split an account's total by labels.
 *
 * Totals are kept by name rather than by group, and outlive every plan, so that nothing that happens to CPUs,
 * groups or settings can make one fall. Samples do not write here. Each source keeps tallies by its plan's
 * indices, and posts them when the totals are asked for or the plan ends.
 */
#pragma once

#include <math.h>
#include <sys/queue.h>

#include "core/base/map.h"
#include "core/base/words.h"
#include "core/frame/column.h"
#include "core/frame/table.h"
#include "core/plan/plan.h"
#include "core/subject/subject.h"

typedef struct Account {
    const char *event, *pmu;
    bool shown;
} Account;

typedef struct LedgerPart {
    TAILQ_ENTRY(LedgerPart) link;
    size_t account;
    PartKey key; /* no label is NULL */
    bool shown;
    size_t n_totals;
    double totals[]; /* the part's own comes last, after the buckets of a histogram */
} LedgerPart;

typedef struct LedgerRow {
    TAILQ_ENTRY(LedgerRow) link;
    Subject subject;    /* its kind, place, pid and name */
    bool shown;         /* for its source to use */
    bool is_unsaved;    /* nobody has seen its totals, so a restart may lose them */
    double cpu_seconds; /* of a cgroup or a process */
    Total *totals;      /* by account */
    TAILQ_HEAD(, LedgerPart) parts;
    char name[];
} LedgerRow;

/* A zeroed Ledger is empty. It must not move once it has a row. Accounts are only ever added. */
typedef struct Ledger {
    Arena arena;
    ARRAY(Account) accounts;
    Map by_event; /* the indices of the accounts whose events are spelt alike */
    size_t room;  /* for totals, in every row */
    TAILQ_HEAD(, LedgerRow) rows;
} Ledger;

#define FOR_EACH_LEDGER_ROW(row, ledger) \
    for (LedgerRow *row = TAILQ_FIRST(&(ledger)->rows); row; (row) = TAILQ_NEXT(row, link))

void ledger_done(Ledger *ledger);

/* Finds the account, or adds it. */
int ledger_open_account(Ledger *ledger, const char *event, const char *pmu, size_t *index);

/* The account of each of the plan's events, or NO_INDEX where it is not counted. NULL if memory ran out. */
size_t *ledger_open_accounts(Ledger *ledger, const Plan *plan, Arena *arena);

/* Shows those that ledger_open_accounts() gave. The others are hidden, unless `keeps_others`. */
void ledger_show_accounts(Ledger *ledger, const size_t *accounts, size_t n, bool keeps_others);

/* NULL if memory ran out. */
LedgerRow *ledger_add_row(Ledger *ledger, const Subject *subject);
void ledger_remove_row(Ledger *ledger, LedgerRow *row);

/* Copies the key. The totals begin at 0. NULL if memory ran out. */
LedgerPart *ledger_add_part(LedgerRow *row, size_t account, const PartKey *key, size_t n_totals);
void ledger_remove_part(LedgerRow *row, LedgerPart *part);

static inline void total_post(Total *total, double count, double observed_seconds)
{
    assert(count >= 0 && observed_seconds >= 0);
    if (isnan(total->count))
        *total = (Total){ 0 };
    total->count += count;
    total->observed_seconds += observed_seconds;
}

/* Copies the shown accounts into a table. `rows` has the ledger's row for each of the table's, or NULL. */
int ledger_report(const Ledger *ledger, Table *table, Arena *arena, LedgerRow *const *rows);

/* The only way for a total to fall. */
void ledger_zero(Ledger *ledger);

void ledger_save(const Ledger *ledger, Buffer *out);

/* Fills an empty ledger. After damage (-EBADMSG) it has the rows that came before that. */
int ledger_restore(Ledger *ledger, WordReader *reader);

/* A ledger whose rows have parts is saved with these after it. */
void ledger_save_parts(const Ledger *ledger, Buffer *out);
int ledger_restore_parts(Ledger *ledger, WordReader *reader);

/* The pieces of the format which version 1 of the state has too. Damage shows in the reader. */
int ledger_restore_accounts(Ledger *ledger, WordReader *reader);
int ledger_restore_row(Ledger *ledger, const Subject *subject, WordReader *reader);
Place ledger_take_place(WordReader *reader);
