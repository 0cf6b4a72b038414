#pragma once

#include "config/flags.h"

/* One run of perfstatctl. A flag that was not given is NULL. */
typedef struct Invocation {
    CommandLine line;
    Settings *settings; /* for the commands that need no daemon */
    const char *const *arguments;
    size_t n_arguments;
    const char *json, *help, *version, *batch, *count, *summary, *no_scale, *all, *cpu, *thread, *length;
    const char *by, *range, *output, *cgroups, *pid, *per_thread;
    Strings groupings, pids, cgroup_list; /* every --by, --pid and --cgroup */
    Error *error;
} Invocation;

/* Leaves *count as it is if --count was not given. */
int invocation_count(const Invocation *invocation, uint64_t *count);

/* What follows "--", or NULL if nothing does. */
char **invocation_command(const Invocation *invocation);

int pid_parse(const char *text, pid_t *pid, Error *error);

/* Each returns a negative errno, or an exit status. */
int command_catalog(Invocation *invocation);
int command_decode(Invocation *invocation);
int command_doctor(Invocation *invocation);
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
int command_unwatch(Invocation *invocation);
int command_watch(Invocation *invocation);
int command_why(Invocation *invocation);

/* The part of stat that is for a process or a command. */
int stat_task(Invocation *invocation, uint64_t count);
