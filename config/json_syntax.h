/* From the text that people save to the JSON that cJSON reads, and from its failures to their causes. */
#pragma once

#include "config/json.h"

#define JSON_BLANKS " \t\r\n"

/* Blanks out all that is not strict JSON. Nothing moves, so positions stay true. */
int json_make_strict(JsonFile *file, Error *error);

/* `at` is where cJSON gave up. Returns -EINVAL. */
int json_explain_failure(const JsonFile *file, const char *at, Error *error);

/* From the opening quote to just past the closing one, or to the end of the line if there is none. */
char *json_skip_string(const char *at);

/* How many lines end between the two. */
unsigned json_count_lines(const char *from, const char *to);
