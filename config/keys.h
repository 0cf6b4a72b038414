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
    size_t offset; /* of the Member being read */
} KeyInput;

typedef struct Key {
    const char *name;
    int (*read)(KeyInput *input, const cJSON *value);
    cJSON *(*write)(const Settings *settings);
    bool adds_up; /* across files */
    /* Optional: what has to wait until all files and flags are read. Keys take their turns in order. */
    int (*finish)(Settings *settings, Error *error);
} Key;

/* Ends in one without a name. */
extern const Key settings_keys[];

const Key *settings_key_find(const char *name);

/* Takes a text in the settings' arena; NULL means that memory ran out. */
int settings_note(Settings *settings, const char *note);

/* The `define` key, which is in define.c. */
int read_define(KeyInput *input, const cJSON *value);
bool is_catalog_entry(const cJSON *value);

/* Whose own format of events or metrics a file has, such as "Intel's perfmon"; or NULL. */
const char *foreign_format_of(const cJSON *root);

/* built_in.c */
int read_built_in_data(Settings *settings);

/* The `cgroups` key, which is in cgroups.c. */
int read_cgroups(KeyInput *input, const cJSON *value);
cJSON *write_cgroups(const Settings *settings);
int finish_cgroups(Settings *settings, Error *error);

/* The `ibs` key, which is in ibs.c. */
extern const IbsSettings default_ibs_settings;
int read_ibs(KeyInput *input, const cJSON *value);
cJSON *write_ibs(const Settings *settings);

/* The `tls` and `auth` keys, which are in access.c. */
int read_tls(KeyInput *input, const cJSON *value);
int read_auth(KeyInput *input, const cJSON *value);
cJSON *write_tls(const Settings *settings);
cJSON *write_auth(const Settings *settings);
int finish_tls(Settings *settings, Error *error);
int finish_auth(Settings *settings, Error *error);
