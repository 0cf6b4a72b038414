#include "config/flags.h"

#include <ctype.h>
#include <stdio.h>

#include "core/base/suggest.h"
#include "core/base/text.h"

const char settings_flags_help[] =
    "      --config FILE        read FILE, and conf.d beside it\n"
    "      --listen ADDRESS     serve HTTP on ADDRESS:PORT or :PORT (127.0.0.1:10370)\n"
    "  -I, --interval TIME      time between samples (5s)\n"
    "      --window TIME        time that a gauge covers (1m)\n"
    "  -M, --metrics NAMES      metrics and metric groups (Essentials)\n"
    "  -e, --events EVENTS      further events, in perf's syntax\n"
    "      --scopes SCOPES      of system, socket, node, die, core, cpu (system,socket)\n"
    "  -C, --cpus LIST          CPUs to measure, such as 0-3,8, or all\n"
    "      --counter-budget N   use at most N general-purpose counters at once\n"
    "      --catalog DIR        perf's pmu-events/arch data\n"
    "      --thresholds         also count the events that only thresholds need\n"
    "      --reader READER      auto, bpf or syscall\n"
    "      --bus BUS            system, session or none\n"
    "      --web.config.file F  TLS, users and headers, in the YAML of Prometheus's exporters\n"
    "      --auto-reload        reload when a file of settings changes\n"
    "      --log-level LEVEL    err, warning, notice, info or debug (info)\n";

static const struct {
    Flag flag;
    const char *key;
} settings_flags[] = {
    { { "listen", 0, true, NULL, NULL }, "listen" },
    { { "web.listen-address", 0, true, NULL, NULL }, "listen" },
    { { "interval", 'I', true, NULL, NULL }, "interval" },
    { { "window", 0, true, NULL, NULL }, "window" },
    { { "metrics", 'M', true, NULL, NULL }, "metrics" },
    { { "events", 'e', true, NULL, NULL }, "events" },
    { { "scopes", 0, true, NULL, NULL }, "scopes" },
    { { "cpus", 'C', true, NULL, NULL }, "cpus" },
    { { "counter-budget", 0, true, NULL, NULL }, "counter_budget" },
    { { "catalog", 0, true, NULL, NULL }, "catalog" },
    { { "thresholds", 0, false, NULL, NULL }, "thresholds" },
    { { "reader", 0, true, NULL, NULL }, "reader" },
    { { "bus", 0, true, NULL, NULL }, "bus" },
    { { "web.config.file", 0, true, NULL, NULL }, "web_config_file" },
    { { "auto-reload", 0, false, NULL, NULL }, "auto_reload" },
};

enum { MOST_FLAGS = 64 };

/* All the flags of one command. getopt_long() would take --cpu for --cpus, and any new flag would break some
 * abbreviation. */
typedef struct OptionTable {
    size_t n;
    Flag flags[MOST_FLAGS];
    const char *keys[MOST_FLAGS]; /* the setting that each stands for, if any */
} OptionTable;

static void add_option(OptionTable *table, Flag flag, const char *key)
{
    assert(table->n < MOST_FLAGS);
    table->flags[table->n] = flag;
    table->keys[table->n++] = key;
}

/* The spelling is "-x" or "--name". NULL if there is no such flag. */
static const Flag *find_flag(const OptionTable *table, const char *spelling)
{
    for (const Flag *flag = table->flags; flag < table->flags + table->n; flag++)
        if (spelling[1] == '-' ? text_equal(spelling + 2, flag->name) : spelling[1] == flag->letter)
            return flag;
    return NULL;
}

static int refuse_flag(CommandLine *line, const OptionTable *table, const char *spelling, Error *error)
{
    Suggestion suggestion = { .wanted = spelling + strspn(spelling, "-") };

    line->unknown = spelling;
    for (size_t i = table->n; i-- > 0;) /* of equals, a setting's flag before an alias for it */
        suggestion_offer(&suggestion, table->flags[i].name);
    error_format(error, "unknown flag '%s'", spelling);
    if (suggestion_is_close(&suggestion))
        error_append(error, "; did you mean '--%s'?", suggestion.nearest[0]);
    return -EINVAL;
}

/* A formula may begin with a minus too. It has a blank where a flag has none, or no flag's letter. */
static bool looks_like_flag(const OptionTable *table, const char *word)
{
    const char *name = word + strspn(word, "-");

    if (name == word || !isalpha((unsigned char)*name) || name[strcspn(name, "= ")] == ' ')
        return false;
    if (name > word + 1)
        return true;
    /* -p takes a number, so -page_faults is a formula. */
    return *name == 'p' ? !name[1 + strspn(name + 1, "0123456789")] : find_flag(table, word) != NULL;
}

/* `attached` is a value in the flag's own word, or NULL. Returns 1 if it has used up the next word. */
static int take_flag(CommandLine *line, const OptionTable *table, const Flag *flag, const char *attached,
                     const char *next, Error *error)
{
    const char *key = table->keys[flag - table->flags];
    const char *value = attached ?: flag->takes_value ? next : key ? "true" : "";

    if (!value)
        return error_set(error, -EINVAL, "--%s needs a value", flag->name);
    if (attached && !flag->takes_value && !key) /* a setting may be given as --thresholds=false */
        return error_set(error, -EINVAL, "--%s takes no value", flag->name);
    if (key && array_push(&line->arena, &line->settings.overrides, (Override){ key, flag->name, value }) < 0)
        return -ENOMEM;
    if (flag->values && array_push(&line->arena, flag->values, value) < 0)
        return -ENOMEM;
    if (flag->value)
        *flag->value = value;
    return flag->takes_value && !attached;
}

/* "--name", "--name=value", or letters as in "-ddd" and "-ax,". Returns as take_flag() does. */
static int take_flags(CommandLine *line, const OptionTable *table, const char *word, const char *next,
                      Error *error)
{
    bool is_long = word[1] == '-';

    for (const char *rest = word + 1;;) {
        size_t length = is_long ? strcspn(rest, "=") : 1;
        const char *spelling = arena_printf(&line->arena, "-%.*s", (int)length, rest);
        const Flag *flag = spelling ? find_flag(table, spelling) : NULL;
        if (!flag)
            return spelling ? refuse_flag(line, table, spelling, error) : -ENOMEM;

        rest += length;
        if (!*rest || is_long || flag->takes_value)
            return take_flag(line, table, flag, *rest ? rest + is_long : NULL, next, error);
        int r = take_flag(line, table, flag, NULL, NULL, error);
        if (r < 0)
            return r;
    }
}

int command_line_parse(CommandLine *line, char **arguments, const Flag *flags, ParseUntil until, Error *error)
{
    OptionTable table = { .n = 0 };

    for (; flags->name; flags++)
        add_option(&table, *flags, NULL);
    for (size_t i = 0; i < ELEMENTS(settings_flags); i++)
        add_option(&table, settings_flags[i].flag, settings_flags[i].key);
    add_option(&table, (Flag){ "config", 0, true, &line->settings.file, NULL }, NULL);
    add_option(&table, (Flag){ "log-level", 0, true, &line->log_level, NULL }, NULL);

    while (*arguments && !text_equal(*arguments, "--") &&
           !(until == UNTIL_AFTER_A_WORD && line->words.n > 0)) {
        const char *word = *arguments;
        int r = 0;

        if (until == UNTIL_A_COMMAND ? word[0] == '-' && word[1] : looks_like_flag(&table, word))
            r = take_flags(line, &table, word, arguments[1], error);
        else if (until == UNTIL_A_COMMAND)
            break;
        else
            r = array_push(&line->arena, &line->words, word);
        if (r < 0)
            return r;
        arguments += 1 + r;
    }
    line->rest = arguments;
    if (text_equal(*arguments, "--"))
        line->command = arguments + 1;
    else
        line->command = until == UNTIL_A_COMMAND && *arguments ? arguments : NULL;
    return 0;
}

void command_line_done(CommandLine *line)
{
    arena_done(&line->arena);
}
