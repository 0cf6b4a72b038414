/*
 * A job for the worker: all that is slow about a reload, a new plan, a new watch or a look at files. Probing
 * can take many seconds. The job shares nothing with the loop but the settings, which do not change, and the
 * machine, which is lent to it.
 */
#pragma once

#include "core/session/session.h"
#include "daemon/collector/renewal.h"
#include "daemon/common/machine.h"

typedef struct WatchPlanning {
    pid_t pid;
    Strings metrics;
    Plan *plan; /* NULL if it could not be made */
    int result;
    const char *failure;
} WatchPlanning;

typedef enum PlanningKind {
    PLANNING_RELOAD,
    PLANNING_AGAIN,
    PLANNING_WATCH,
    PLANNING_LOOK_AT_FILES
} PlanningKind;

typedef struct Planning {
    Arena arena;
    PlanningKind kind;

    /* What is in force. At the start there are no settings, and the machine is zeroed. */
    const SettingsSource *source;
    const Settings *settings;
    Machine *machine;
    size_t n_rivals;   /* groups of ours that are open on one CPU */
    bool is_automatic; /* nobody has asked for it */
    Renewal renewal;
    ARRAY(WatchPlanning) watches;
    StarvedGroup starved; /* if there is one, a plan is made only if that would split it */

    /* What comes of it. Only a reload has new settings and a new machine. */
    int result;
    Error error;
    Plan *plan; /* the host's, or NULL */
    Settings *new_settings;
    uint64_t settings_hash;
    Machine new_machine;
    bool secrets_are_refused; /* so that the same settings may pass once other files have changed */
    bool follows_settings;    /* after a look: a change of the next calls for a reload */
    uint64_t fingerprint;     /* of the files of settings */
} Planning;

/* Copies the names. */
int planning_add_watch(Planning *planning, pid_t pid, const Strings *metrics);

void planning_run(Planning *planning);
void planning_done(Planning *planning);
