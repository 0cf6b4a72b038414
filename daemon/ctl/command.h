/* What a command of perfstatctl declares, and what it is given when it runs. main.c has the list of them. */
#pragma once

#include "config/flags.h"

/* One run of perfstatctl. */
typedef struct Invocation {
    CommandLine line;
    Settings *settings; /* with SETTINGS_LOADED */
    const char *const *arguments;
    size_t n_arguments;
    bool json;
    Error *error;
} Invocation;

typedef enum SettingsUse {
    SETTINGS_REFUSED,  /* the settings' flags are an error */
    SETTINGS_ACCEPTED, /* the command finds them in Invocation.line */
    SETTINGS_LOADED,   /* the command finds them, merged with the files, in Invocation.settings */
} SettingsUse;

typedef struct Command {
    const char *name;
    const char *usage;   /* what follows the name; NULL for nothing */
    const char *summary; /* one sentence, without the full stop */
    const Flag *flags;   /* its own; NULL for none */
    SettingsUse settings;
    Syntax syntax;
    size_t least_arguments, most_arguments;
    bool runs_command; /* what follows "--" is a command, and not more arguments */

    /* Optional: for a flag that users know from perf, what to use instead. NULL for any other flag. */
    const char *(*advice_for)(const char *flag);

    /* Returns a negative errno, or an exit status. */
    int (*run)(Invocation *invocation);
} Command;

extern const Command capture_command, catalog_command, decode_command, diff_command, doctor_command,
    eval_command, explain_command, get_command, list_command, pause_command, plan_command, reload_command,
    reset_command, resume_command, rules_command, stat_command, status_command, top_command, unwatch_command,
    watch_command, why_command;

/* The flag's last value, "" if it takes none, or NULL if it was not given. */
const char *invocation_flag(const Invocation *invocation, const char *name);

/* All its values, in order. Never NULL. */
const Strings *invocation_flag_values(const Invocation *invocation, const char *name);

/* Reads a flag's value as a whole number. Leaves *number as it is if the flag was not given. */
int invocation_number(const Invocation *invocation, const char *name, uint64_t least, uint64_t most,
                      uint64_t *number);

/* What follows "--", or NULL if nothing does. */
char **invocation_command(const Invocation *invocation);

int pid_parse(const char *text, pid_t *pid, Error *error);

/* These commands are declared in the options.c of their folders. */
int command_diff(Invocation *invocation);
int command_doctor(Invocation *invocation);
int command_stat(Invocation *invocation);
int command_why(Invocation *invocation);
const char *stat_advice_for(const char *flag);
