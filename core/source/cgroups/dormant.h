/*
 * The totals of cgroups that exist but are not exported for now, because the settings or a limit leave them
 * out. If one is exported again, it goes on from there. Its row stays in the ledger meanwhile, and so in the
 * saved state.
 */
#pragma once

#include "core/meter/ledger.h"

/* A zeroed one has none. */
typedef struct DormantRows {
    TAILQ_HEAD(, DormantRow) queue;
    void *by_path; /* for tsearch() */
    size_t n;
} DormantRows;

/* Takes the row. It is removed from the ledger if it has nothing to keep, or if there is no room. */
void dormant_keep(DormantRows *dormant, Ledger *ledger, LedgerRow *row);

/* NULL if there is none for that path. Once it is taken, it is no longer dormant. */
LedgerRow *dormant_find(const DormantRows *dormant, const char *path);
LedgerRow *dormant_take(DormantRows *dormant, const char *path);

/* Goes round them all, one in each call. NULL if there is none. */
LedgerRow *dormant_next(DormantRows *dormant);
