/* What perfstatctl prints: tables for people, and one JSON object a line for programs. */
#pragma once

#include <cjson/cJSON.h>
#include <stdio.h>

#include "core/base/error.h"
#include "core/frame/reason.h"
#include "core/host/layout.h"
#include "daemon/ctl/text_table.h"

DEFINE_CLEANUP(cJSON *, cJSON_Delete)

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
void json_line_indices(JsonLine *line, const char *key, const Indices *indices);

/* Adds an empty list, to which other lines can be moved as objects. */
cJSON *json_line_list(JsonLine *line, const char *key);
void json_line_append(JsonLine *line, cJSON *list, JsonLine *item);

/* Adds "available", "reason" and, where there is one, "detail". */
void json_line_availability(JsonLine *line, Availability availability);

/* Prints the line and empties it. */
int json_line_print(JsonLine *line);
int json_line_write(JsonLine *line, FILE *out);

/* Replaces the file's content. */
int output_save(const char *path, Buffer *content, Error *error);

typedef struct ShortText {
    char text[64];
} ShortText;

/* About four significant digits, and thousands set apart. */
ShortText number_for_people(double number);

/* The name of a task, disarmed and in valid UTF-8. */
ShortText name_text(const char *name);

/* "system", "cpu 3" or "socket 1 die 0 core 2". */
ShortText place_text(const Place *place);

/* `before`, and then each word after a blank, quoted as a shell needs it. NULL if memory ran out. */
const char *shell_words(Arena *arena, const char *before, const char *const *words);
