#include "daemon/ctl/command.h"

/* Those from --repeat on are for --run, and are read as stat's are, by stat/request.c. */
static const Flag flags[] = {
    { "fail-above", 0, "NAME=N%", .help = "exit with 1 if NAME has changed significantly, and beyond N%" },
    { "markdown", .help = "print the table as Markdown" },
    { "run", 0, "COMMAND", .help = "given twice: run these shell commands in turns, and compare them" },
    { "repeat", 'r', "N", .help = "run each command N times (10)" },
    { "warmup", 0, "N", .help = "first run each N times, and discard those runs (1)" },
    { "pre", 0, "COMMAND", .help = "run this shell command before each run" },
    { "post", 0, "COMMAND", .help = "run this shell command after each run" },
    { "all-cpus", 'a', .help = "count all that runs on every CPU, and not just the command" },
    { "event", 0, "EVENTS", "the same as --events", .setting = "events" },
    { "detailed", 'd', .help = "add cache events, and more of them if it is repeated" },
    { 0 },
};

const Command diff_command = {
    .name = "diff",
    .usage = "[FLAG]... (A B | --run COMMAND --run COMMAND)",
    .summary = "Say whether two recordings of 'stat -r N --json', or two commands, really differ",
    .flags = flags,
    .settings = SETTINGS_ACCEPTED,
    .most_arguments = 2,
    .run = command_diff,
};
