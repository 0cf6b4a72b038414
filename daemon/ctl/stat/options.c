/* The flags of stat have the names and meanings that perf stat gives them. request.c reads most of them. */
#include "daemon/ctl/command.h"

static const Flag flags[] = {
    /* What to count */
    { "all-cpus", 'a', .help = "count all that runs on every CPU" },
    { "cpu", 'C', "LIST", "count all that runs on these CPUs", .setting = "cpus" },
    { "pid", 'p', "PIDS", .help = "count these processes, as one" },
    { "tid", 't', "TIDS", .help = "count these threads, as one" },
    { "cgroup", 'G', "PATHS", .help = "count each of these cgroups; with as many events, one event each" },
    { "for-each-cgroup", 0, "PATHS", .help = "count all the events for each of these cgroups" },
    { "event", 0, "EVENTS", "the same as --events", .setting = "events" },
    { "detailed", 'd', .help = "add cache events, and more of them if it is repeated" },

    /* How to break it down */
    { "per-thread", .help = "also show each thread" },
    { "no-aggr", 'A', .help = "show each CPU", .setting = "scopes", .implies = "cpu" },
    { "per-core", .help = "show each core", .setting = "scopes", .implies = "core" },
    { "per-die", .help = "show each die", .setting = "scopes", .implies = "die" },
    { "per-socket", .help = "show each socket", .setting = "scopes", .implies = "socket" },
    { "per-node", .help = "show each NUMA node", .setting = "scopes", .implies = "node" },

    /* When */
    { "interval-print", 0, "TIME", "the same as -I: print each interval; a bare TIME is milliseconds",
      .setting = "interval" },
    { "count", 0, "N", .help = "print only N intervals" },
    { "interval-count", 0, "N", .help = "the same as --count" },
    { "summary", .help = "after the intervals, print the whole run" },
    { "delay", 'D', "MS", .help = "start counting after so many milliseconds" },
    { "timeout", 0, "MS", .help = "stop after so many milliseconds, and send the command SIGTERM" },
    { "repeat", 'r', "N", .help = "run the command N times, and print the medians" },
    { "warmup", 0, "N", .help = "first run it N times, and discard those runs" },
    { "pre", 0, "COMMAND", .help = "run this shell command before each run" },
    { "post", 0, "COMMAND", .help = "run this shell command after each run" },

    /* The output */
    { "field-separator", 'x', "SEP", .help = "print perf's CSV, with this separator" },
    { "json-output", 'j', .help = "print perf's JSON" },
    { "output", 'o', "FILE", .help = "print the results to FILE" },
    { "append", .help = "with -o, add to the end of FILE" },
    { "log-fd", 0, "N", .help = "print the results to this file descriptor" },
    { "no-scale", .help = "do not scale counts for the time without a counter" },
    { 0 },
};

const Command stat_command = {
    .name = "stat",
    .usage = "[FLAG]... [[--] COMMAND...]",
    .summary = "Measure the host, cgroups, processes or a command now, with the flags of perf stat",
    .flags = flags,
    .settings = SETTINGS_ACCEPTED,
    .syntax = SYNTAX_COMMAND,
    .runs_command = true,
    .advice_for = stat_advice_for,
    .run = command_stat,
};
