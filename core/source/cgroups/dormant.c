#include "core/source/cgroups/dormant.h"

#include <search.h>

enum { DORMANT_LIMIT = 65536 };

typedef struct DormantRow {
    const char *path; /* first, so that the struct can be searched for by it */
    TAILQ_ENTRY(DormantRow) link;
    LedgerRow *row;
} DormantRow;

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool has_counted(const Ledger *ledger, const LedgerRow *row)
{
    for (size_t i = 0; i < ledger->accounts.n; i++)
        if (row->totals[i].count > 0 || row->totals[i].observed_seconds > 0)
            return true;
    return row->cpu_seconds > 0;
}

void dormant_keep(DormantRows *dormant, Ledger *ledger, LedgerRow *row)
{
    DormantRow *kept = dormant->n < DORMANT_LIMIT && has_counted(ledger, row) ? malloc(sizeof(*kept)) : NULL;

    if (kept)
        *kept = (DormantRow){ .path = row->name, .row = row };
    if (!kept || !tsearch(kept, &dormant->by_path, compare_paths)) {
        free(kept);
        ledger_remove_row(ledger, row);
        return;
    }
    if (dormant->n++ == 0)
        TAILQ_INIT(&dormant->queue);
    TAILQ_INSERT_TAIL(&dormant->queue, kept, link);
}

LedgerRow *dormant_find(const DormantRows *dormant, const char *path)
{
    DormantRow **found = tfind(&path, &dormant->by_path, compare_paths);

    return found ? (*found)->row : NULL;
}

LedgerRow *dormant_take(DormantRows *dormant, const char *path)
{
    DormantRow **found = tfind(&path, &dormant->by_path, compare_paths);
    if (!found)
        return NULL;

    CLEANUP(freep) DormantRow *kept = *found;
    tdelete(kept, &dormant->by_path, compare_paths);
    TAILQ_REMOVE(&dormant->queue, kept, link);
    dormant->n--;
    return kept->row;
}

LedgerRow *dormant_next(DormantRows *dormant)
{
    DormantRow *first = TAILQ_FIRST(&dormant->queue);
    if (!first)
        return NULL;

    TAILQ_REMOVE(&dormant->queue, first, link);
    TAILQ_INSERT_TAIL(&dormant->queue, first, link);
    return first->row;
}
