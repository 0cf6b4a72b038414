#pragma once

#include "core/base/guard_settings.h"
#include "core/plan/plan.h"

typedef enum Reader { READER_AUTO, READER_SYSCALL } Reader;
typedef enum BusKind { BUS_SYSTEM, BUS_SESSION, BUS_NONE } BusKind;

/* The defaults, the files and the flags, merged and checked. */
typedef struct Settings {
    Arena arena;
    Strings files; /* that were read */

    Strings listen, metrics, events;
    uint64_t interval, window;
    cJSON *define; /* the objects as they were written */
    Definitions defined, built_in;
    ScopeMask scopes;
    CpuSet cpus;             /* empty for the default */
    unsigned counter_budget; /* 0 for no limit */
    const char *catalog;     /* NULL for the installed one */
    bool thresholds;
    Reader reader;
    BusKind bus;
    GuardSettings guard;

    uint32_t given; /* a bit for each key that a file or a flag has set */
    cJSON *built_in_json;
} Settings;

typedef struct Override {
    const char *key, *flag, *value;
} Override;

/* Where settings come from. It is kept, so that a reload can read them again. */
typedef struct SettingsSource {
    const char *file; /* NULL for the default one, which need not exist */
    ARRAY(Override) overrides;
} SettingsSource;

/* Whatever is wrong with a file or a flag is -EINVAL, with a message that says where. */
int settings_load(Settings **out, const SettingsSource *source, Error *error);
void settings_free(Settings *settings);
DEFINE_CLEANUP(Settings *, settings_free)

bool settings_given(const Settings *settings, const char *key);

/* A settings file that has the same effect, to be freed by the caller; NULL if memory ran out. */
char *settings_print(const Settings *settings);

/* Borrows from the settings. The limits and paths of the process are left for the caller. */
PlanRequest settings_request(const Settings *settings);
