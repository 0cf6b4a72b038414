/* One column of one subject, as the meter keeps it. Its totals are in the subject's row of the ledger. */
#pragma once

#include "core/kernel/kernel_time.h"
#include "core/meter/ledger.h"
#include "core/meter/window.h"

/* What a cell or a part has had in the window. */
typedef struct Recent {
    /* A counter has a WindowRing of width 1, with room for the longest window and the whole run. */
    uint64_t serial;
    double buckets[WINDOW_MOST_BUCKETS + WINDOW_SPARE_BUCKETS + 1];

    /* A gauge has only its level. That is NaN once a sample has gone by without setting it. */
    double level;
    bool level_is_fresh;
} Recent;

typedef struct CellPart {
    LIST_ENTRY(CellPart) link;
    LedgerPart *saved;
    KernelTime reading;
    double fresh;        /* of the interval that is open, if the column has `most_parts` */
    uint64_t touched_at; /* the window's serial number when it last had an amount */
    Recent recent;
} CellPart;

/* What every sample and scrape needs comes first, since a cell has left the cache by the next. */
typedef struct Cell {
    const Column *column;
    LedgerRow *row;
    size_t account;
    LIST_HEAD(, CellPart) parts;
    double most_per_second; /* see meter_limit_rate(); or 0 */
    Recent recent;          /* of all parts together */
    KernelTime reading;     /* see meter_add_reading() */
} Cell;

/* Takes over the parts that the row has for the account. NULL if memory ran out. */
Cell *cell_new(const Column *column, LedgerRow *row, size_t account);
void cell_free(Cell *cell);

/* `counts` has a histogram's buckets, and then the amount. `key` is NULL for OTHER_PARTS, or if there are no
 * labels. */
void cell_add(Cell *cell, const Window *window, const PartKey *key, const double *counts);

/* Where the last reading of a running sum is kept. NULL if memory ran out. */
KernelTime *cell_reading(Cell *cell, const PartKey *key);
void cell_forget_readings(Cell *cell);

/* Before the window advances: the first for a column with `most_parts`, and the second for a gauge. */
void cell_choose_parts(Cell *cell, const Window *window);
void cell_expire_levels(Cell *cell);

void cell_clear_window(Cell *cell);

/* `duration` is the time in seconds that `length` stands for. */
int cell_report(Cell *cell, const Window *window, uint64_t length, double duration, Arena *arena,
                ColumnValue *value);
