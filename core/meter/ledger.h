/*
 * The exported totals. They are kept by name and place rather than by group, and outlive every plan, so that
 * nothing that happens to CPUs, groups or settings can make one fall.
 */
#pragma once

#include "core/plan/layout.h"

/* Doubles, because a busy host's slots or microjoules pass 2^64 within weeks. */
typedef struct Total {
    double count, observed_seconds;
    bool kept; /* whether the event has ever been open at this place */
} Total;

typedef struct Account {
    const char *event, *pmu;
    Total *totals; /* by the ledger's place */
    size_t n_totals;
} Account;

/* A zeroed Ledger is empty. Places and accounts are only ever added. */
typedef struct Ledger {
    Arena arena;
    ARRAY(Place) places;
    ARRAY(Account *) accounts;
} Ledger;

void ledger_done(Ledger *ledger);

/* Finds the place among the first n, or adds it. The search starts at *index. */
int ledger_enter_place(Ledger *ledger, const Place *place, size_t n, size_t *index);

/* Finds the account or adds it, with room for all the places entered so far. */
int ledger_open_account(Ledger *ledger, const char *event, const char *pmu, Account **out);

void ledger_zero(Ledger *ledger);
