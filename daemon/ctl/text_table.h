/* Tables and trees for people, laid out by libsmartcols. */
#pragma once

#include <stdio.h>

#include "core/base/buffer.h"

enum { TEXT_TABLE_GAP = 2 }; /* the blanks between columns */

/* Set the first three, and zero the rest. A failure is remembered, and reported by text_table_print(). */
typedef struct TextTable {
    const char *alignment; /* for each column: 'l' or 'r', or 't' for a tree */
    bool uncut;            /* otherwise the last column is cut to fit a terminal */
    FILE *out;             /* NULL for stdout */
    struct libscols_table *table;
    bool failed;
} TextTable;

typedef struct libscols_line TextRow;

/* Cells are separated by tabs. The second adds a row below another in the tree, or at its top for NULL. */
#define text_table_add(table, ...) text_table_add_below(table, NULL, __VA_ARGS__)
TextRow *text_table_add_below(TextTable *text, TextRow *parent, const char *format, ...) PRINTF(3, 4);

/* Adds a row that was put together in a buffer, and empties that. */
void text_table_take_line(TextTable *text, Buffer *cells);

size_t text_table_count_rows(const TextTable *text);

/* Prints the rows and empties the table. */
int text_table_print(TextTable *text);
void text_table_done(TextTable *text);
