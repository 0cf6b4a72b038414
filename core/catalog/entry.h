/* One object of perf's JSON, which describes an event, a metric or both. */
#pragma once

#include <cjson/cJSON.h>

#include "core/base/arena.h"
#include "core/base/buffer.h"

typedef struct Entry {
    const cJSON *json;
    const cJSON *standard; /* the object that its ArchStdEvent names, or NULL */
} Entry;

/* A text field, from the standard object if the entry leaves it out. NULL if it is missing or empty. */
const char *entry_text(const Entry *entry, const char *key);

const char *entry_description(const Entry *entry);

/* The name pattern of the PMUs that its Unit stands for; NULL for the core PMU. */
int entry_pmu(const Entry *entry, Arena *arena, const char **pattern);

/* Appends the event's encoding, such as "event=0x3c,umask=1". */
void entry_print_terms(const Entry *entry, Buffer *out);

/* A field's number, written as one or as text; NaN if there is none. */
double entry_number(const Entry *entry, const char *key);
