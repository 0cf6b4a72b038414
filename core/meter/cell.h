/* One column of one subject, as the meter keeps it. Its totals are in the subject's row of the ledger. */
#pragma once

#include "core/kernel/kernel_time.h"
#include "core/meter/ledger.h"
#include "core/meter/window.h"

/* A ring of width 1, with room for the longest window and the whole run. */
typedef struct AmountRing {
    uint64_t serial;
    double cells[WINDOW_MOST_BUCKETS + WINDOW_SPARE_BUCKETS + 1];
} AmountRing;

typedef struct CellPart {
    LIST_ENTRY(CellPart) link;
    LedgerPart *saved;
    double fresh;        /* of the interval that is open, if the column has `most_parts` */
    uint64_t touched_at; /* the window's serial number when it last had an amount */
    AmountRing ring;
} CellPart;

typedef struct Cell {
    const Column *column;
    LedgerRow *row;
    size_t account;
    KernelTime reading; /* see meter_add_reading() */
    AmountRing ring;    /* of all parts together */
    LIST_HEAD(, CellPart) parts;
} Cell;

/* Takes over the parts that the row has for the account. NULL if memory ran out. */
Cell *cell_new(const Column *column, LedgerRow *row, size_t account);
void cell_free(Cell *cell);

/* `counts` has a histogram's buckets, and then the amount. `key` is NULL for OTHER_PARTS, or if there are no
 * labels. */
void cell_add(Cell *cell, const Window *window, const PartKey *key, const double *counts);

/* For a column with `most_parts`, before the window advances. */
void cell_end_interval(Cell *cell, const Window *window);

void cell_clear_window(Cell *cell);

int cell_report(Cell *cell, const Window *window, uint64_t length, Arena *arena, ColumnValue *value);
