#include <stdio.h>

#include "core/base/suggest.h"
#include "core/base/text.h"
#include "daemon/ctl/command.h"
#include "daemon/log.h"

enum { ANY_NUMBER = INT_MAX };

typedef struct Command {
    const char *name, *usage, *summary;
    int (*run)(Invocation *invocation);
    size_t least, most; /* arguments */
    const char *flags;  /* its own, separated by blanks */
    bool needs_daemon;
} Command;

static const Command commands[] = {
    { "status", "", "Show the daemon's state, and what is missing", command_status, 0, 0, "", true },
    { "top", "[--count N]", "Show the daemon's values live, with top-down bars", command_top, 0, 0, "count",
      true },
    { "get", "METRIC [--cpu N] [--thread TID]", "Show one metric's current value", command_get, 1, 1,
      "cpu thread", true },
    { "reload", "", "Make the daemon read its settings again", command_reload, 0, 0, "", true },
    { "reset", "", "Set the daemon's totals to zero", command_reset, 0, 0, "", true },
    { "pause", "[--for TIME] [-- COMMAND]", "Free the counters while COMMAND runs, or for a time (10m)",
      command_pause, 0, 0, "for", true },
    { "resume", "", "End all pauses", command_resume, 0, 0, "", true },
    { "stat", "[--count N] [--summary] [--no-scale]", "Measure now, and print each interval", command_stat, 0,
      0, "count summary no-scale", false },
    { "list", "[metrics|groups|events] [PATTERN] [--all]", "Show what this host offers", command_list, 0, 2,
      "all", false },
    { "explain", "METRIC", "Show a metric's formula and events, and whether it is available", command_explain,
      1, 1, "", false },
    { "plan", "", "Show the groups that would be opened", command_plan, 0, 0, "", false },
    { "rules", "[--by LABELS]... [--range TIME] [--output DIR]",
      "Write Prometheus recording rules for the configured metrics", command_rules, 0, 0, "by range output",
      false },
    { "catalog", "import SOURCE DIR", "Take perf's catalog from a kernel tree, tarball or source package",
      command_catalog, 3, 3, "", false },
    { "eval", "EXPR [ID=VALUE]... | --batch", "Try a formula", command_eval, 0, ANY_NUMBER, "batch", false },
};

int invocation_count(const Invocation *invocation, uint64_t *count)
{
    if (invocation->count && (text_to_u64(invocation->count, count) < 0 || *count == 0))
        return error_set(invocation->error, -EINVAL, "--count: expected a whole number above 0, not '%s'",
                         invocation->count);
    return 0;
}

static int print_help(void)
{
    puts("Usage: perfstatctl COMMAND [--json] [FLAG]...\n");
    for (size_t i = 0; i < ELEMENTS(commands); i++)
        printf("  %s%s%s\n      %s\n", commands[i].name, *commands[i].usage ? " " : "", commands[i].usage,
               commands[i].summary);
    printf("\nThe commands from stat on need no daemon, and take its settings. The others take --bus.\n%s",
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

static int check_usage(Invocation *invocation, const Command *command, const Flag *flags)
{
    CommandLine *line = &invocation->line;

    for (; flags->name; flags++)
        if (*flags->value && !text_equal(flags->name, "json") &&
            !text_list_has(command->flags, ' ', flags->name))
            return error_set(invocation->error, -EINVAL, "%s takes no --%s", command->name, flags->name);

    /* For a command that runs no other, "--" only ends the flags. */
    for (; line->command && *line->command && !strstr(command->usage, "-- COMMAND"); line->command++)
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
        { "output", 0, true, &invocation->output, NULL },
        { "all", 0, false, &invocation->all, NULL },
        { "cpu", 0, true, &invocation->cpu, NULL },
        { "thread", 0, true, &invocation->thread, NULL },
        { "for", 0, true, &invocation->length, NULL },
        { 0 },
    };
    const Command *command;

    int r = command_line_parse(&invocation->line, argv, flags, invocation->error);
    if (r < 0)
        return r;
    if (invocation->version)
        return puts("perfstatctl " PERFSTATD_VERSION) < 0 ? negative_errno() : 0;
    if (invocation->help ||
        (invocation->line.words.n > 0 && text_equal(invocation->line.words.items[0], "help")))
        return print_help();
    if (invocation->line.words.n == 0)
        return error_set(invocation->error, -EINVAL, "expected a command; see --help");

    r = find_command(invocation->line.words.items[0], &command, invocation->error);
    if (r == 0)
        r = check_usage(invocation, command, flags);
    if (r == 0 && !command->needs_daemon)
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
