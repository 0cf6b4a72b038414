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
    size_t offset;      /* of the Member being read */
    const char *cpu_id; /* for the file's metrics that have none of their own; or NULL */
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

/* files.c. `chosen` is NULL for the default one. */
int settings_read_files(Settings *settings, const char *chosen, Error *error);

/* Takes a text in the settings' arena; NULL means that memory ran out. */
int settings_note(Settings *settings, const char *note);

/* The `define` and `library` keys, which are in define.c. */
int read_define(KeyInput *input, const cJSON *value);
int read_library(KeyInput *input, const cJSON *value);
int check_cpu_id(const char *pattern, Error *error);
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

/* The `tls`, `auth` and `web_config_file` keys, which are in access.c. */
int read_tls(KeyInput *input, const cJSON *value);
int read_auth(KeyInput *input, const cJSON *value);
cJSON *write_tls(const Settings *settings);
cJSON *write_auth(const Settings *settings);
int read_web_config_file(KeyInput *input, const cJSON *value);
cJSON *write_web_config_file(const Settings *settings);
int finish_tls(Settings *settings, Error *error);
int finish_auth(Settings *settings, Error *error);
