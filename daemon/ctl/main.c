#include <stdio.h>

#include "core/base/suggest.h"
#include "core/base/text.h"
#include "daemon/common/log.h"
#include "daemon/ctl/command.h"

enum { ANY_NUMBER = INT_MAX };

typedef struct Command {
    const char *name, *usage, *summary;
    int (*run)(Invocation *invocation);
    size_t least, most;  /* arguments */
    const char *flags;   /* its own, separated by blanks */
    bool takes_settings; /* stat and diff load theirs by themselves */
} Command;

static const Command commands[] = {
    { "status", "", "Show the daemon's state, and what is missing", command_status, 0, 0, "", false },
    { "top", "[--cgroups] [--count N]", "Show the daemon's values live, with top-down bars or by cgroup",
      command_top, 0, 0, "cgroups count", false },
    { "get", "METRIC [--cpu N] [--thread TID] [-p PID]", "Show one metric's current value", command_get, 1, 1,
      "cpu thread pid", false },
    { "reload", "", "Make the daemon read its settings again", command_reload, 0, 0, "", false },
    { "reset", "", "Set the daemon's totals to zero", command_reset, 0, 0, "", false },
    { "pause", "[--for TIME] [-- COMMAND]", "Free the counters while COMMAND runs, or for a time (10m)",
      command_pause, 0, 0, "for", false },
    { "resume", "", "End all pauses", command_resume, 0, 0, "", false },
    { "watch", "PID [-M METRICS]", "Make the daemon count a process and its threads", command_watch, 1, 1, "",
      false },
    { "unwatch", "PID", "Stop counting a process", command_unwatch, 1, 1, "", false },
    { "why", "[--cgroup PATH | -p PID | -- COMMAND]",
      "Say what holds the host, a service, a process or a command back", command_why, 0, 0, "cgroup pid",
      true },
    { "stat", "[-a] [-p PIDS] [-G CGROUPS] [-r N] [-x SEP | -j] [-o FILE] [FLAG]... [-- COMMAND]",
      "Measure the host, cgroups, processes or a command now, with the flags of perf stat", command_stat, 0,
      0,
      "count summary no-scale pid tid per-thread all-cpus cpu no-aggr per-socket per-die per-core per-node "
      "cgroup "
      "for-each-cgroup event detailed interval-print interval-count delay timeout repeat warmup pre post "
      "field-separator json-output output append log-fd",
      false },
    { "diff", "A B | --run COMMAND --run COMMAND [-r N] [--fail-above NAME=N%]... [--markdown]",
      "Say whether two recordings of 'stat -r N --json', or two commands, really differ", command_diff, 0, 2,
      "run repeat warmup pre post all-cpus event detailed fail-above markdown", false },
    { "list", "[metrics|groups|events] [PATTERN] [--all] [--host FILE]", "Show what this host offers",
      command_list, 0, 2, "all host", true },
    { "explain", "METRIC [--host FILE]", "Show a metric's formula and events, and whether it is available",
      command_explain, 1, 1, "host", true },
    { "plan", "[--host FILE]", "Show the groups that would be opened", command_plan, 0, 0, "host", true },
    { "capture", "[-o FILE]", "Save this host's description, so that --host FILE can plan for it anywhere",
      command_capture, 0, 0, "output", true },
    { "doctor", "", "Check whether this host's counters can be used and trusted", command_doctor, 0, 0, "",
      true },
    { "rules", "[--by LABELS]... [--range TIME] [--host FILE]... [--output DIR]",
      "Write Prometheus recording rules for the configured metrics", command_rules, 0, 0,
      "by range output host", true },
    { "catalog", "import SOURCE DIR", "Take perf's catalog from a kernel tree, tarball or source package",
      command_catalog, 3, 3, "", true },
    { "eval", "EXPR [ID=VALUE]... | --batch", "Try a formula", command_eval, 0, ANY_NUMBER, "batch", true },
    { "decode", "FILE [--summary]", "Show the AMD IBS samples of a perf.data file, or their load latency",
      command_decode, 1, 1, "summary", false },
};

int invocation_count(const Invocation *invocation, uint64_t *count)
{
    if (invocation->count && (text_to_u64(invocation->count, count) < 0 || *count == 0))
        return error_set(invocation->error, -EINVAL, "--count: expected a whole number above 0, not '%s'",
                         invocation->count);
    return 0;
}

char **invocation_command(const Invocation *invocation)
{
    return invocation->line.command && *invocation->line.command ? invocation->line.command : NULL;
}

int pid_parse(const char *text, pid_t *pid, Error *error)
{
    uint64_t number;

    if (text_to_u64(text, &number) < 0 || number == 0 || number > INT32_MAX)
        return error_set(error, -EINVAL, "expected a pid, not '%s'", text);
    *pid = (pid_t)number;
    return 0;
}

static int print_help(void)
{
    puts("Usage: perfstatctl COMMAND [--json] [FLAG]...\n");
    for (size_t i = 0; i < ELEMENTS(commands); i++)
        printf("  %s%s%s\n      %s\n", commands[i].name, *commands[i].usage ? " " : "", commands[i].usage,
               commands[i].summary);
    printf("\nThe commands from why on need no daemon, and all but decode take its settings.\n"
           "The others take --bus.\n%s",
           settings_flags_help);
    return 0;
}

static int find_command(const char *name, const Command **command, Error *error)
{
    Suggestion suggestion = { .wanted = name };

    for (*command = commands; *command < commands + ELEMENTS(commands); ++*command) {
        if (text_equal((*command)->name, name))
            return 0;
        suggestion_offer(&suggestion, (*command)->name);
    }
    error_format(error, "unknown command '%s'", name);
    suggestion_append(&suggestion, error);
    return -EINVAL;
}

/* With NULL, whether every command takes it. */
static bool takes_flag(const Command *command, const Flag *flag)
{
    return text_list_has("json help version", ' ', flag->name) ||
           (command && text_list_has(command->flags, ' ', flag->name));
}

static bool is_spelt_as(const Flag *flag, const char *word)
{
    return word[1] == '-' ? text_equal(word + 2, flag->name) : word[1] == flag->letter;
}

/* Parses by the command's own table of flags. Without a command, it stops when it has found that. */
static int parse(Invocation *invocation, char **arguments, const Command *command, const Flag *all)
{
    Flag own[40] = { { 0 } };
    size_t n = 0;

    for (const Flag *flag = all; flag->name; flag++)
        if (takes_flag(command, flag))
            own[n++] = *flag;
    assert(n < ELEMENTS(own));

    bool is_stat = command && command->run == command_stat;
    ParseUntil until = is_stat ? UNTIL_A_COMMAND : command ? UNTIL_THE_END : UNTIL_AFTER_A_WORD;
    int r = command_line_parse(&invocation->line, arguments, own, until, invocation->error);
    if (is_stat && invocation->line.unknown && stat_advice_for(invocation->line.unknown))
        return error_set(invocation->error, -EINVAL, "%s is a flag of perf stat that perfstatctl lacks; %s",
                         invocation->line.unknown, stat_advice_for(invocation->line.unknown));
    for (const Flag *flag = all; invocation->line.unknown && flag->name; flag++) {
        if (!is_spelt_as(flag, invocation->line.unknown))
            continue;
        if (command)
            return error_set(invocation->error, -EINVAL, "%s takes no --%s", command->name, flag->name);
        return error_set(invocation->error, -EINVAL, "--%s goes after the command", flag->name);
    }
    return r;
}

static int check_usage(Invocation *invocation, const Command *command)
{
    CommandLine *line = &invocation->line;

    if (invocation->pids.n > 1 && command->run != command_stat)
        return error_set(invocation->error, -EINVAL, "--pid takes one process, and is given %zu times",
                         invocation->pids.n);

    if (invocation->hosts.n > 1 && command->run != command_rules)
        return error_set(invocation->error, -EINVAL, "%s takes one --host", command->name);

    /* For a command that runs no other, "--" only ends the flags. */
    bool runs_another = strstr(command->usage, "-- COMMAND");
    if (runs_another && line->command && !*line->command)
        return error_set(invocation->error, -EINVAL, "expected a command after --");
    for (; line->command && *line->command && !runs_another; line->command++)
        if (array_push(&line->arena, &line->words, *line->command) < 0)
            return -ENOMEM;
    invocation->arguments = line->words.items + 1;
    invocation->n_arguments = line->words.n - 1;
    if (invocation->n_arguments < command->least || invocation->n_arguments > command->most)
        return error_set(invocation->error, -EINVAL, "usage: perfstatctl %s %s", command->name,
                         command->usage);
    return 0;
}

static int run(Invocation *invocation, char **argv)
{
    StatFlags *stat = &invocation->stat;
    const Flag flags[] = {
        { "json", 0, false, &invocation->json, NULL },
        { "help", 'h', false, &invocation->help, NULL },
        { "version", 0, false, &invocation->version, NULL },
        { "batch", 0, false, &invocation->batch, NULL },
        { "count", 0, true, &invocation->count, NULL },
        { "summary", 0, false, &invocation->summary, NULL },
        { "no-scale", 0, false, &invocation->no_scale, NULL },
        { "by", 0, true, &invocation->by, &invocation->groupings },
        { "range", 0, true, &invocation->range, NULL },
        { "output", 'o', true, &invocation->output, NULL },
        { "all", 0, false, &invocation->all, NULL },
        { "cgroups", 0, false, &invocation->cgroups, NULL },
        { "cgroup", 'G', true, NULL, &invocation->cgroup_list },
        { "cpu", 'C', true, &invocation->cpu, NULL },
        { "thread", 0, true, &invocation->thread, NULL },
        { "pid", 'p', true, &invocation->pid, &invocation->pids },
        { "per-thread", 0, false, &invocation->per_thread, NULL },
        { "for", 0, true, &invocation->length, NULL },
        { "host", 0, true, &invocation->host, &invocation->hosts },
        { "all-cpus", 'a', false, &stat->all_cpus, NULL },
        { "no-aggr", 'A', false, &stat->per_cpu, NULL },
        { "per-socket", 0, false, &stat->per_socket, NULL },
        { "per-die", 0, false, &stat->per_die, NULL },
        { "per-core", 0, false, &stat->per_core, NULL },
        { "per-node", 0, false, &stat->per_node, NULL },
        { "tid", 't', true, NULL, &stat->tids },
        { "for-each-cgroup", 0, true, NULL, &stat->each_cgroup },
        { "event", 0, true, NULL, &stat->events },
        { "detailed", 'd', false, NULL, &stat->details },
        { "interval-print", 0, true, &stat->interval, NULL },
        { "interval-count", 0, true, &stat->interval_count, NULL },
        { "delay", 'D', true, &stat->delay, NULL },
        { "timeout", 0, true, &stat->timeout, NULL },
        { "repeat", 'r', true, &stat->repeat, NULL },
        { "warmup", 0, true, &stat->warmup, NULL },
        { "pre", 0, true, &stat->pre, NULL },
        { "post", 0, true, &stat->post, NULL },
        { "field-separator", 'x', true, &stat->separator, NULL },
        { "json-output", 'j', false, &stat->perf_json, NULL },
        { "append", 0, false, &stat->append, NULL },
        { "log-fd", 0, true, &stat->log_fd, NULL },
        { "run", 0, true, NULL, &stat->runs },
        { "fail-above", 0, true, NULL, &stat->bounds },
        { "markdown", 0, false, &stat->markdown, NULL },
        { 0 },
    };
    const CommandLine *line = &invocation->line;
    const Command *command = NULL;

    int r = parse(invocation, argv + 1, NULL, flags);
    if (r == 0 && line->words.n > 0 && text_equal(line->words.items[0], "help"))
        return print_help();
    if (r == 0 && line->words.n > 0)
        r = find_command(line->words.items[0], &command, invocation->error);
    if (r == 0 && command)
        r = parse(invocation, line->rest, command, flags);
    if (r < 0)
        return r;

    if (invocation->version)
        return puts("perfstatctl " PERFSTATD_VERSION) < 0 ? negative_errno() : 0;
    if (invocation->help)
        return print_help();
    if (!command)
        return error_set(invocation->error, -EINVAL, "expected a command; see --help");

    r = log_set_level(line->log_level, invocation->error);
    if (r == 0)
        r = check_usage(invocation, command);
    if (r == 0 && command->takes_settings)
        r = settings_load(&invocation->settings, &invocation->line.settings, invocation->error);
    if (r == 0)
        r = command->run(invocation);
    return r == 0 && fflush(stdout) != 0 ? negative_errno() : r;
}

int main(int argc, char **argv)
{
    Error error = { "" };
    Invocation invocation = { .error = &error };

    int r = run(&invocation, argv);
    settings_free(invocation.settings);
    command_line_done(&invocation.line);
    return log_exit_status(r, &error);
}
