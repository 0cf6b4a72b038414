/* JSON as people save it: with comments, trailing commas and byte-order marks, and with lines for errors. */
#pragma once

#include <cjson/cJSON.h>

#include "core/base/buffer.h"
#include "core/base/error.h"

typedef struct JsonFile {
    const char *path;
    Buffer text; /* with comments and trailing commas blanked out */
    cJSON *root; /* NULL if the file has nothing but comments */
} JsonFile;

/* Borrows the path. What cJSON would misread, such as a repeated key or an escaped NUL, is refused. */
int json_file_read(JsonFile *file, const char *path, Error *error);

/* Its two steps. After the first, the text is valid UTF-8, and may begin with a byte-order mark. */
int json_file_read_text(JsonFile *file, const char *path, size_t limit, Error *error);
int json_file_parse(JsonFile *file, Error *error);

void json_file_done(JsonFile *file);

/* The line on which a value of a JsonFile, or its key, begins. */
unsigned json_line(const cJSON *item);

/* "a number", "a list" and so on. */
const char *json_kind(const cJSON *item);
