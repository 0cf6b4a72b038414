#pragma once

#include "config/access_settings.h"
#include "core/plan/plan.h"
#include "core/plan/reader.h"
#include "core/source/settings.h"

typedef enum BusKind { BUS_SYSTEM, BUS_SESSION, BUS_NONE } BusKind;

enum { KEY_LIMIT = 32 };

/* The defaults, the files and the flags, merged and checked. */
typedef struct Settings {
    Arena arena;
    Strings files;  /* that were read */
    size_t n_bytes; /* of them all */
    Strings notes;  /* on what was passed over */
    Strings files_with_content;
    const char *empty_main_file; /* its path, if it is an ordinary file without content; or NULL */

    Strings listen, metrics, events;
    uint64_t interval, window;
    cJSON *define, *library; /* the objects as they were written */
    size_t n_define;
    Definitions defined, built_in;
    Corrections corrections;
    NodeNotes node_notes;
    Map defined_names;
    ScopeMask scopes;
    CpuSet cpus;             /* empty for the default */
    unsigned counter_budget; /* 0 for no limit */
    const char *catalog;     /* NULL for the installed one */
    bool thresholds, drilldown, waiting, auto_reload;
    bool waiting_is_set; /* by the user, and not by default */
    Reader reader;
    BusKind bus;
    CgroupSettings cgroups;
    IbsSettings ibs;
    AccessSettings access;

    bool only_named;   /* definitions are measured only if `metrics` has them */
    bool judges_tasks; /* as in the PlanRequest */

    const char *origins[KEY_LIMIT]; /* by key: the last file and line, or flag, that set it */
    bool cgroups_match_given, main_file_has_content;
    cJSON *built_in_json, *corrections_json, *topdown_json;
} Settings;

typedef struct Override {
    const char *key, *flag, *value;
} Override;

/* Where settings come from. It is kept, so that a reload can read them again. */
typedef struct SettingsSource {
    const char *file;      /* NULL for the default one, which need not exist */
    bool only_definitions; /* take nothing from the files but those and the catalog */
    ARRAY(Override) overrides;
} SettingsSource;

/* Whatever is wrong with a file or a flag is -EINVAL, with a message that says where. */
int settings_load(Settings **out, const SettingsSource *source, Error *error);
void settings_free(Settings *settings);
DEFINE_CLEANUP(Settings *, settings_free)

/* Changes whenever one of the files does, or one comes or goes. It reads none of them. */
int settings_fingerprint(const SettingsSource *source, uint64_t *fingerprint);

/* 1 if the main file was empty when the settings were read, and no longer is; 0 if not; or a shortage. */
int settings_main_file_is_back(const Settings *settings);

bool settings_given(const Settings *settings, const char *key);

/* Whether a flag has set it, and not a file. */
bool settings_given_by_flag(const Settings *settings, const char *key);

/* For a workload, which is counted wherever it runs unless a flag says otherwise. */
void settings_cover_all_cpus(Settings *settings);

/* A settings file that has the same effect, to be freed by the caller; NULL if memory ran out. */
char *settings_print(const Settings *settings);

/* Borrows from the settings. The limits and paths of the process are left for the caller. */
PlanRequest settings_request(const Settings *settings);
