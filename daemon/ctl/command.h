#pragma once

#include "config/flags.h"

/* One run of perfstatctl. A flag that was not given is NULL. */
typedef struct Invocation {
    CommandLine line;
    Settings *settings; /* for the commands that need no daemon */
    const char *const *arguments;
    size_t n_arguments;
    const char *json, *help, *version, *batch, *count, *summary, *no_scale, *all, *cpu, *thread, *length;
    const char *by, *range, *output;
    Strings groupings; /* every --by */
    Error *error;
} Invocation;

/* Leaves *count as it is if --count was not given. */
int invocation_count(const Invocation *invocation, uint64_t *count);

/* Each returns a negative errno, or an exit status. */
int command_catalog(Invocation *invocation);
int command_eval(Invocation *invocation);
int command_explain(Invocation *invocation);
int command_get(Invocation *invocation);
int command_list(Invocation *invocation);
int command_pause(Invocation *invocation);
int command_plan(Invocation *invocation);
int command_reload(Invocation *invocation);
int command_reset(Invocation *invocation);
int command_resume(Invocation *invocation);
int command_rules(Invocation *invocation);
int command_stat(Invocation *invocation);
int command_status(Invocation *invocation);
int command_top(Invocation *invocation);
