/* What the flags of stat ask for. diff --run has a part of them. */
#pragma once

#include "daemon/ctl/command.h"
#include "daemon/ctl/counting.h"

typedef enum Format { FORMAT_PEOPLE, FORMAT_JSON, FORMAT_PERF_CSV, FORMAT_PERF_JSON } Format;

typedef struct Request {
    Settings *settings;
    Targets targets;
    bool counts_command;   /* so the one task is to be filled in for each run */
    Strings typed_cgroups; /* in step with the targets' paths */
    Strings cgroup_events; /* likewise, if each cgroup has an event of its own */
    Strings times;         /* those of duration_time, user_time and system_time that are listed as events */
    ScopeMask scopes;      /* to be shown */

    uint64_t interval;       /* 0 for one total */
    uint64_t count;          /* of intervals, at the most */
    uint64_t delay, timeout; /* 0 for none */
    uint64_t repeat, warmup; /* likewise */
    const char *pre, *post;  /* for the shell */
    bool summary, unscaled;

    Format format;
    const char *separator;
} Request;

/* Also loads the invocation's settings, and borrows from it. */
int request_parse(Request *request, Invocation *invocation, bool has_command);

static inline bool format_is_perfs(Format format)
{
    return format == FORMAT_PERF_CSV || format == FORMAT_PERF_JSON;
}
