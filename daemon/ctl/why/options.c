#include "daemon/ctl/command.h"

static const Flag flags[] = {
    { "cgroup", 'G', "PATH", "look at this cgroup and those below it", .only_once = true },
    { "pid", 'p', "PID", "look at this process and its descendants", .only_once = true },
    { 0 },
};

const Command why_command = {
    .name = "why",
    .usage = "[--cgroup PATH | -p PID | -- COMMAND...]",
    .summary = "Say what holds the host, a service, a process or a command back",
    .flags = flags,
    .settings = SETTINGS_LOADED,
    .runs_command = true,
    .run = command_why,
};
