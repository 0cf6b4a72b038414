#pragma once

#include "config/flags.h"

/* Those that only stat and diff take. */
typedef struct StatFlags {
    const char *all_cpus, *per_cpu, *per_socket, *per_die, *per_core, *per_node;
    const char *interval, *interval_count, *delay, *timeout, *repeat, *warmup, *pre, *post;
    const char *separator, *perf_json, *append, *log_fd, *markdown;
    Strings events, tids, each_cgroup, details, runs, bounds;
} StatFlags;

/* One run of perfstatctl. A flag that was not given is NULL. */
typedef struct Invocation {
    CommandLine line;
    Settings *settings; /* for the commands that need no daemon */
    const char *const *arguments;
    size_t n_arguments;
    const char *json, *help, *version, *batch, *count, *summary, *no_scale, *all, *cpu, *thread, *length;
    const char *by, *range, *output, *cgroups, *pid, *per_thread, *host;
    Strings groupings, pids, cgroup_list, hosts; /* every --by, --pid, --cgroup and --host */
    StatFlags stat;
    Error *error;
} Invocation;

/* Leaves *count as it is if --count was not given. */
int invocation_count(const Invocation *invocation, uint64_t *count);

/* What follows "--", or NULL if nothing does. */
char **invocation_command(const Invocation *invocation);

int pid_parse(const char *text, pid_t *pid, Error *error);

/* Each returns a negative errno, or an exit status. */
int command_capture(Invocation *invocation);
int command_catalog(Invocation *invocation);
int command_decode(Invocation *invocation);
int command_diff(Invocation *invocation);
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

/* For a flag of perf stat that ours lacks: what to use instead. NULL for any other. */
const char *stat_advice_for(const char *flag);
