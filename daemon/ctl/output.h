/* What perfstatctl prints: tables for people, and one JSON object a line for programs. */
#pragma once

#include <cjson/cJSON.h>

#include "core/base/arena.h"
#include "core/base/buffer.h"

/* A failure to allocate is remembered, and reported by json_line_print(). */
typedef struct JsonLine {
    cJSON *object;
    bool failed;
} JsonLine;

/* Keys are borrowed. A NULL text, and a number that is not finite, are null. */
void json_line_text(JsonLine *line, const char *key, const char *text);
void json_line_number(JsonLine *line, const char *key, double number);
void json_line_bool(JsonLine *line, const char *key, bool value);
void json_line_strings(JsonLine *line, const char *key, const Strings *strings);

/* Prints the line and empties it. */
int json_line_print(JsonLine *line);

/* Columns as wide as their widest cell. The last one is cut to fit a terminal. */
typedef struct Table {
    const char *alignment; /* 'l' or 'r' for each column */
    Buffer cells;
} Table;

/* Cells are separated by tabs. */
void table_add_row(Table *table, const char *format, ...) PRINTF(2, 3);

/* Prints the rows and empties the table. */
int table_print(Table *table);
void table_done(Table *table);

typedef struct NumberText {
    char text[32];
} NumberText;

/* About four significant digits, and thousands set apart. */
NumberText number_text(double number);
