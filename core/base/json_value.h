/*
 * One JSON value out of a text that has many. A number takes 2 bytes in the text and 80 in cJSON's tree, so
 * each value is measured before it is parsed.
 */
#pragma once

#include <cjson/cJSON.h>

#include "core/base/error.h"

/* The first has room for the longest command line that Linux takes. */
enum { JSON_VALUE_BYTE_LIMIT = 8 << 20, JSON_VALUE_ITEM_LIMIT = 20000 };

/*
 * Where the object or list that begins at `start` ends, or `end` if it does not. It looks no further than the
 * limits, and gives NULL beyond them.
 */
const char *json_value_end(const char *start, const char *end);

/* Parses the value at *at, and moves past it. -EINVAL if there is none, and -E2BIG, with a message, beyond
 * the limits. */
int json_value_parse(const char **at, const char *end, cJSON **out, Error *error);
