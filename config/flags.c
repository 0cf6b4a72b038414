/*
 * We do not use getopt_long(), because it accepts abbreviations. It would take --cpu for --cpus, and any new
 * flag would break some script.
 */
#include "config/flags.h"

#include <ctype.h>
#include <stdio.h>

#include "core/base/suggest.h"
#include "core/base/text.h"

const Flag common_flags[] = {
    { "config", 0, "FILE", .help = "read the settings from FILE, and conf.d beside it" },
    { "bus", 0, "BUS", "the daemon's bus: system, session or none (system)", .setting = "bus" },
    { "log-level", 0, "LEVEL", .help = "err, warning, notice, info or debug (info)" },
    { "help", 'h', .help = "print this help" },
    { "version", .help = "print the version" },
    { 0 },
};

const Flag settings_flags[] = {
    { "listen", 0, "ADDRESS", "serve HTTP on ADDRESS:PORT or :PORT (127.0.0.1:10370)", .setting = "listen" },
    { "web.listen-address", 0, "ADDRESS", "the same as --listen", .setting = "listen" },
    { "interval", 'I', "TIME", "time between samples (5s)", .setting = "interval" },
    { "window", 0, "TIME", "time that a gauge covers (1m)", .setting = "window" },
    { "metrics", 'M', "NAMES", "metrics and metric groups (Essentials)", .setting = "metrics" },
    { "events", 'e', "EVENTS", "further events, in perf's syntax", .setting = "events" },
    { "scopes", 0, "SCOPES", "of system, socket, node, die, core, cpu (system,socket)", .setting = "scopes" },
    { "cpus", 'C', "LIST", "CPUs to measure, such as 0-3,8, or all", .setting = "cpus" },
    { "counter-budget", 0, "N", "use at most N general-purpose counters at once",
      .setting = "counter_budget" },
    { "catalog", 0, "DIR", "perf's pmu-events/arch data", .setting = "catalog" },
    { "thresholds", .help = "also count the events that only thresholds need", .setting = "thresholds" },
    { "reader", 0, "READER", "auto, bpf or syscall (auto)", .setting = "reader" },
    { "web.config.file", 0, "FILE", "TLS, users and headers, in the YAML of Prometheus's exporters",
      .setting = "web_config_file" },
    { "auto-reload", .help = "reload when a file of settings changes", .setting = "auto_reload" },
    { 0 },
};

typedef struct Parser {
    CommandLine *line;
    const Flag *const *tables;
    Syntax syntax;
    char **next; /* the first argument that has not been used */
    Error *error;
} Parser;

static bool is_spelt_as(const Flag *flag, const char *spelling)
{
    if (spelling[1] == '-')
        return text_equal(spelling + 2, flag->name);
    return flag->letter != 0 && spelling[1] == flag->letter;
}

const Flag *flags_find(const Flag *const *tables, const char *spelling)
{
    for (; *tables; tables++)
        for (const Flag *flag = *tables; flag->name; flag++)
            if (is_spelt_as(flag, spelling))
                return flag;
    return NULL;
}

void flags_print_help(const Flag *const *tables)
{
    for (const Flag *const *table = tables; *table; table++) {
        putchar('\n');
        for (const Flag *flag = *table; flag->name; flag++) {
            char letter[] = { '-', flag->letter, ',', '\0' }, spelling[64];
            bool has_letter = flags_find(tables, letter) == flag;

            snprintf(spelling, sizeof(spelling), "--%s %s", flag->name, flag->value ?: "");
            printf("  %3s %-23s  %s\n", has_letter ? letter : "", spelling, flag->help);
        }
    }
}

static GivenFlag *find_given(const CommandLine *line, const char *name)
{
    FOR_EACH(given, line->given)
        if (text_equal(given->flag->name, name))
            return given;
    return NULL;
}

const Strings *command_line_flag_values(const CommandLine *line, const char *name)
{
    static const Strings none;
    const GivenFlag *given = find_given(line, name);

    return given ? &given->values : &none;
}

const char *command_line_flag(const CommandLine *line, const char *name)
{
    const Strings *values = command_line_flag_values(line, name);

    return values->n > 0 ? values->items[values->n - 1] : NULL;
}

static int refuse_flag(Parser *parser, const char *spelling)
{
    Suggestion suggestion = { .wanted = spelling + strspn(spelling, "-") };
    size_t n_tables = 0;

    /* The last table goes first, so that a setting's flag wins a tie with a command's alias for it. */
    while (parser->tables[n_tables])
        n_tables++;
    while (n_tables-- > 0)
        for (const Flag *flag = parser->tables[n_tables]; flag->name; flag++)
            suggestion_offer(&suggestion, flag->name);

    parser->line->unknown = spelling;
    error_format(parser->error, "unknown flag '%s'", spelling);
    if (suggestion_is_close(&suggestion))
        error_append(parser->error, "; did you mean '--%s'?", suggestion.nearest[0]);
    return -EINVAL;
}

static int store_flag(Parser *parser, const Flag *flag, const char *value)
{
    CommandLine *line = parser->line;

    if (flag->only_once && find_given(line, flag->name))
        return error_set(parser->error, -EINVAL, "--%s may be given only once", flag->name);
    if (text_equal(flag->name, "config"))
        line->settings.file = value;
    if (flag->setting && array_push(&line->arena, &line->settings.overrides,
                                    (Override){ flag->setting, flag->name, value }) < 0)
        return -ENOMEM;
    if (!find_given(line, flag->name) &&
        array_push(&line->arena, &line->given, (GivenFlag){ .flag = flag }) < 0)
        return -ENOMEM;
    return array_push(&line->arena, &find_given(line, flag->name)->values, value);
}

/* `attached` is a value in the flag's own word, or NULL. */
static int take_flag(Parser *parser, const Flag *flag, const char *attached)
{
    bool is_boolean_setting = flag->setting && !flag->value && !flag->implies;

    if (is_boolean_setting)
        return store_flag(parser, flag, attached ?: "true");
    if (!flag->value && attached)
        return error_set(parser->error, -EINVAL, "--%s takes no value", flag->name);
    if (!flag->value)
        return store_flag(parser, flag, flag->implies ?: "");
    if (attached)
        return store_flag(parser, flag, attached);
    if (!*parser->next)
        return error_set(parser->error, -EINVAL, "--%s needs a value", flag->name);
    return store_flag(parser, flag, *parser->next++);
}

/* "--name" or "--name=value". */
static int take_long_flag(Parser *parser, const char *word)
{
    const char *spelling = arena_strndup(&parser->line->arena, word, strcspn(word, "="));
    if (!spelling)
        return -ENOMEM;

    const Flag *flag = flags_find(parser->tables, spelling);
    if (!flag)
        return refuse_flag(parser, spelling);

    const char *equals = strchr(word, '=');
    return take_flag(parser, flag, equals ? equals + 1 : NULL);
}

/* As in "-ddd" and "-ax,". The first letter that takes a value gets the rest of the word. */
static int take_letters(Parser *parser, const char *word)
{
    for (const char *letter = word + 1; *letter; letter++) {
        const char *spelling = arena_printf(&parser->line->arena, "-%c", *letter);
        if (!spelling)
            return -ENOMEM;

        const Flag *flag = flags_find(parser->tables, spelling);
        if (!flag)
            return refuse_flag(parser, spelling);
        if (flag->value && letter[1])
            return take_flag(parser, flag, letter + 1);

        int r = take_flag(parser, flag, NULL);
        if (r < 0)
            return r;
    }
    return 0;
}

static bool is_flag(const Parser *parser, const char *word)
{
    const char *name = word + strspn(word, "-");

    if (name == word || !word[1])
        return false;
    if (parser->syntax == SYNTAX_COMMAND)
        return true;
    if (!isalpha((unsigned char)*name))
        return false;
    if (parser->syntax != SYNTAX_FORMULAS)
        return true;

    /* "-e + 1" has a blank where a flag has none, and "-page_faults" does not begin with a flag's letter. */
    if (name[strcspn(name, "= ")] == ' ')
        return false;
    return word[1] == '-' || flags_find(parser->tables, word) != NULL;
}

static bool is_at_end(const Parser *parser)
{
    const char *word = *parser->next;

    if (!word || text_equal(word, "--"))
        return true;
    if (parser->syntax == SYNTAX_ONE_WORD)
        return parser->line->words.n > 0;
    return parser->syntax == SYNTAX_COMMAND && !is_flag(parser, word);
}

int command_line_parse(CommandLine *line, char **arguments, const Flag *const *tables, Syntax syntax,
                       Error *error)
{
    Parser parser = { line, tables, syntax, arguments, error };

    while (!is_at_end(&parser)) {
        const char *word = *parser.next++;
        int r;

        if (!is_flag(&parser, word))
            r = array_push(&line->arena, &line->words, word);
        else if (word[1] == '-')
            r = take_long_flag(&parser, word);
        else
            r = take_letters(&parser, word);
        if (r < 0)
            return r;
    }

    line->rest = parser.next;
    line->command = NULL;
    if (text_equal(*line->rest, "--"))
        line->command = line->rest + 1;
    else if (syntax == SYNTAX_COMMAND && *line->rest)
        line->command = line->rest;
    return 0;
}

void command_line_done(CommandLine *line)
{
    arena_done(&line->arena);
}
