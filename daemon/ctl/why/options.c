#include "daemon/ctl/command.h"

static const Flag flags[] = {
    { "cgroup", 'G', "PATH", "look at this cgroup and those below it", .only_once = true },
    { "pid", 'p', "PID", "look at this process and its descendants", .only_once = true },
    { "for", 0, "DURATION", "measure for that long, such as 30s, in place of 5 to 10 seconds",
      .only_once = true },
    { 0 },
};

const Command why_command = {
    .name = "why",
    .usage = "[--for DURATION] [--cgroup PATH | -p PID | -- COMMAND...]",
    .summary = "Say what holds the host, a service, a process or a command back",
    .flags = flags,
    .settings = SETTINGS_LOADED,
    .runs_command = true,
    .run = command_why,
};
