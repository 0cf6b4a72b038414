/* How each key is read and written. Files and flags both come through here. */
#pragma once

#include "config/json.h"
#include "config/settings.h"

typedef struct KeyInput {
    Settings *settings;
    const JsonFile *file; /* NULL for a flag */
    bool adds;            /* to the list so far, rather than replacing it */
    const cJSON *culprit; /* the part of the value that an error is about */
    Error *error;
} KeyInput;

typedef struct Key {
    const char *name;
    int (*read)(KeyInput *input, const cJSON *value);
    cJSON *(*write)(const Settings *settings);
    bool adds_up; /* across files */
} Key;

/* Ends in one without a name. */
extern const Key settings_keys[];

const Key *settings_key_find(const char *name);

/* The `define` key, which is in define.c. */
int read_define(KeyInput *input, const cJSON *value);
int read_built_in_metrics(Settings *settings);

/* The `tls` and `auth` keys, which are in guard.c. */
int read_tls(KeyInput *input, const cJSON *value);
int read_auth(KeyInput *input, const cJSON *value);
cJSON *write_tls(const Settings *settings);
cJSON *write_auth(const Settings *settings);
int check_guard(const GuardSettings *guard, Error *error);
