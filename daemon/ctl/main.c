/*
 * Finds the command, and parses the rest of the line by that command's own table of flags. Flags that do not
 * belong to one command, such as --json and those of the settings, may also stand before its name.
 */
#include <stdio.h>

#include "core/base/suggest.h"
#include "core/base/text.h"
#include "daemon/common/log.h"
#include "daemon/ctl/command.h"

/* In the order of --help. */
static const Command *const commands[] = {
    &status_command,  &top_command,     &get_command,     &reload_command,  &reset_command,  &pause_command,
    &resume_command,  &watch_command,   &unwatch_command, &why_command,     &stat_command,   &diff_command,
    &list_command,    &explain_command, &plan_command,    &capture_command, &doctor_command, &rules_command,
    &catalog_command, &eval_command,    &decode_command,
};

static const Flag output_flags[] = {
    { "json", .help = "print one JSON object a line, instead of tables" },
    { 0 },
};

static const Flag *const leading_flags[] = { output_flags, common_flags, settings_flags, NULL };

typedef struct FlagTables {
    const Flag *items[5]; /* ends in NULL */
} FlagTables;

static FlagTables flags_of(const Command *command)
{
    FlagTables tables = { 0 };
    size_t n = 0;

    if (command->flags)
        tables.items[n++] = command->flags;
    tables.items[n++] = output_flags;
    tables.items[n++] = common_flags;
    if (command->settings != SETTINGS_REFUSED)
        tables.items[n] = settings_flags;
    return tables;
}

static int print_commands(void)
{
    puts("Usage: perfstatctl COMMAND [FLAG]...\n"
         "Query and control perfstatd, or measure without it.\n");
    for (size_t i = 0; i < ELEMENTS(commands); i++)
        printf("  %-8s  %s\n", commands[i]->name, commands[i]->summary);
    flags_print_help(leading_flags);
    puts("\nThe commands from why on need no daemon. 'perfstatctl COMMAND --help' shows a command's flags.");
    return 0;
}

static int print_help(const Command *command)
{
    FlagTables tables = flags_of(command);

    printf("Usage: perfstatctl %s %s\n%s.\n", command->name, command->usage ?: "[FLAG]...", command->summary);
    flags_print_help(tables.items);
    return 0;
}

static int find_command(const char *name, const Command **command, Error *error)
{
    Suggestion suggestion = { .wanted = name };

    for (size_t i = 0; i < ELEMENTS(commands); i++) {
        if (text_equal(commands[i]->name, name)) {
            *command = commands[i];
            return 0;
        }
        suggestion_offer(&suggestion, commands[i]->name);
    }
    error_format(error, "unknown command '%s'", name);
    suggestion_append(&suggestion, error);
    return -EINVAL;
}

static bool some_command_takes(const char *spelling)
{
    for (size_t i = 0; i < ELEMENTS(commands); i++) {
        FlagTables tables = flags_of(commands[i]);

        if (flags_find(tables.items, spelling))
            return true;
    }
    return false;
}

/* Parses up to the command's name. *command stays NULL if there is none. */
static int parse_command(CommandLine *line, char **arguments, const Command **command, Error *error)
{
    static char *help_alone[] = { "--help", NULL };

    int r = command_line_parse(line, arguments, leading_flags, SYNTAX_ONE_WORD, error);
    if (line->unknown && some_command_takes(line->unknown))
        return error_set(error, -EINVAL, "%s goes after the command", line->unknown);
    if (r < 0 || line->words.n == 0)
        return r;

    const char *name = line->words.items[0];
    line->words.n = 0;
    if (!text_equal(name, "help"))
        return find_command(name, command, error);

    /* "help COMMAND" is "--help COMMAND". */
    char **rest = line->rest;
    r = command_line_parse(line, help_alone, leading_flags, SYNTAX_WORDS, error);
    if (r < 0)
        return r;
    return parse_command(line, rest, command, error);
}

static int parse_flags(CommandLine *line, const Command *command, Error *error)
{
    FlagTables tables = flags_of(command);

    /* These stood before the command's name. */
    FOR_EACH(given, line->given) {
        char spelling[64];

        snprintf(spelling, sizeof(spelling), "--%s", given->flag->name);
        if (!flags_find(tables.items, spelling))
            return error_set(error, -EINVAL, "%s takes no %s", command->name, spelling);
    }

    int r = command_line_parse(line, line->rest, tables.items, command->syntax, error);
    if (!line->unknown)
        return r;

    const char *advice = command->advice_for ? command->advice_for(line->unknown) : NULL;
    if (advice)
        return error_set(error, -EINVAL, "%s is a flag of perf %s that perfstatctl lacks; %s", line->unknown,
                         command->name, advice);
    if (some_command_takes(line->unknown))
        return error_set(error, -EINVAL, "%s takes no %s", command->name, line->unknown);
    return r;
}

static int take_arguments(Invocation *invocation, const Command *command)
{
    CommandLine *line = &invocation->line;

    if (command->runs_command && line->command && !*line->command)
        return error_set(invocation->error, -EINVAL, "expected a command after --");

    /* For a command that runs no other, "--" only ends the flags. */
    if (!command->runs_command)
        for (; line->command && *line->command; line->command++)
            if (array_push(&line->arena, &line->words, *line->command) < 0)
                return -ENOMEM;

    if (line->words.n < command->least_arguments || line->words.n > command->most_arguments)
        return error_set(invocation->error, -EINVAL, "usage: perfstatctl %s %s", command->name,
                         command->usage ?: "[FLAG]...");
    invocation->arguments = line->words.items;
    invocation->n_arguments = line->words.n;
    return 0;
}

static int run_command(Invocation *invocation, const Command *command)
{
    int r = log_set_level(invocation_flag(invocation, "log-level"), invocation->error);
    if (r < 0)
        return r;

    r = take_arguments(invocation, command);
    if (r < 0)
        return r;

    if (command->settings == SETTINGS_LOADED) {
        r = settings_load(&invocation->settings, &invocation->line.settings, invocation->error);
        if (r < 0)
            return r;
    }
    invocation->json = invocation_flag(invocation, "json") != NULL;
    return command->run(invocation);
}

static int run(Invocation *invocation, char **arguments)
{
    const Command *command = NULL;

    int r = parse_command(&invocation->line, arguments, &command, invocation->error);
    if (r < 0)
        return r;
    if (command) {
        r = parse_flags(&invocation->line, command, invocation->error);
        if (r < 0)
            return r;
    }

    if (invocation_flag(invocation, "version"))
        return puts("perfstatctl " PERFSTATD_VERSION) < 0 ? negative_errno() : 0;
    if (invocation_flag(invocation, "help"))
        return command ? print_help(command) : print_commands();
    if (!command)
        return error_set(invocation->error, -EINVAL, "expected a command; see --help");
    return run_command(invocation, command);
}

int main(int argc, char **argv)
{
    Error error = { "" };
    Invocation invocation = { .error = &error };

    int r = run(&invocation, argv + 1);
    if (r == 0 && fflush(stdout) != 0)
        r = negative_errno();
    settings_free(invocation.settings);
    command_line_done(&invocation.line);
    return log_exit_status(r, &error);
}
