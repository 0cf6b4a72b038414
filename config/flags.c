#include "config/flags.h"

#include <ctype.h>
#include <getopt.h>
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
    "      --log-level LEVEL    err, warning, notice, info or debug (info)\n";

#define FLAG_LETTERS "CIMeh"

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
};

enum { MOST_FLAGS = 48 };

/* All the flags of one command, also in the two forms that getopt_long() takes. */
typedef struct OptionTable {
    size_t n;
    Flag flags[MOST_FLAGS];
    const char *keys[MOST_FLAGS]; /* the setting that each stands for, if any */
    struct option options[MOST_FLAGS + 1];
    char letters[2 * MOST_FLAGS + 3];
} OptionTable;

static void add_option(OptionTable *table, Flag flag, const char *key)
{
    /* A setting that is true or false may be given as --thresholds=false. */
    int without_value = key ? optional_argument : no_argument;
    size_t length = strlen(table->letters);

    assert(table->n < MOST_FLAGS);
    table->options[table->n] =
        (struct option){ flag.name, flag.takes_value ? required_argument : without_value, NULL, 0 };
    table->flags[table->n] = flag;
    table->keys[table->n++] = key;
    if (flag.letter)
        snprintf(table->letters + length, sizeof(table->letters) - length, "%c%s", flag.letter,
                 flag.takes_value ? ":" : "");
}

/* getopt_long() would take --cpu for --cpus, and every new flag would break some abbreviation. */
static int find_flag(const OptionTable *table, const char *word, Error *error)
{
    char name[64];
    Suggestion suggestion = { .wanted = name };

    snprintf(name, sizeof(name), "%s", word + strspn(word, "-"));
    name[strcspn(name, "=")] = '\0';
    for (size_t i = 0; i < table->n; i++) {
        const Flag *flag = &table->flags[i];

        if (word[1] == flag->letter || (strspn(word, "-") == 2 && text_equal(name, flag->name)))
            return (int)i;
        suggestion_offer(&suggestion, flag->name);
    }

    error_format(error, "unknown flag '%s'", word);
    if (suggestion_is_close(&suggestion))
        error_append(error, "; did you mean '--%s'?", suggestion.nearest[0]);
    return -EINVAL;
}

/* A formula may begin with a minus too. It has a blank where a flag has none, or no flag's letter. */
static bool looks_like_flag(const char *word)
{
    const char *name = word + strspn(word, "-");

    if (name == word || !isalpha((unsigned char)*name) || name[strcspn(name, "= ")] == ' ')
        return false;
    if (name > word + 1)
        return true;
    /* -p takes a number, so -page_faults is a formula. */
    return *name == 'p' ? !name[1 + strspn(name + 1, "0123456789")] : strchr(FLAG_LETTERS, *name) != NULL;
}

/* Takes the flag that the arguments begin with, and returns how many of them that used up. */
static int take_flag(CommandLine *line, const OptionTable *table, char **arguments, Error *error)
{
    char *argv[] = { "", arguments[0], arguments[1], NULL };

    int index = find_flag(table, arguments[0], error);
    if (index < 0) {
        line->unknown = arguments[0];
        return index;
    }

    const Flag *flag = &table->flags[index];
    const char *key = table->keys[index];
    optind = 0;
    int result = getopt_long(arguments[1] ? 3 : 2, argv, table->letters, table->options, NULL);
    if (result == ':')
        return error_set(error, -EINVAL, "--%s needs a value", flag->name);
    if (result == '?' || optind == 1)
        return error_set(error, -EINVAL, "--%s takes no value", flag->name);

    const char *value = optarg ?: "";
    if (key && array_push(&line->arena, &line->settings.overrides,
                          (Override){ key, flag->name, optarg ?: "true" }) < 0)
        return -ENOMEM;
    if (flag->values && array_push(&line->arena, flag->values, value) < 0)
        return -ENOMEM;
    if (flag->value)
        *flag->value = value;
    return optind - 1;
}

int command_line_parse(CommandLine *line, char **arguments, const Flag *flags, bool one_word, Error *error)
{
    OptionTable table = { .letters = "+:" };

    for (; flags->name; flags++)
        add_option(&table, *flags, NULL);
    for (size_t i = 0; i < ELEMENTS(settings_flags); i++)
        add_option(&table, settings_flags[i].flag, settings_flags[i].key);
    add_option(&table, (Flag){ "config", 0, true, &line->settings.file, NULL }, NULL);
    add_option(&table, (Flag){ "log-level", 0, true, &line->log_level, NULL }, NULL);

    while (*arguments && !text_equal(*arguments, "--") && !(one_word && line->words.n > 0)) {
        int r = 1;

        if (looks_like_flag(*arguments))
            r = take_flag(line, &table, arguments, error);
        else if (array_push(&line->arena, &line->words, *arguments) < 0)
            r = -ENOMEM;
        if (r < 0)
            return r;
        arguments += r;
    }
    line->rest = arguments;
    line->command = text_equal(*arguments, "--") ? arguments + 1 : NULL;
    return 0;
}

void command_line_done(CommandLine *line)
{
    arena_done(&line->arena);
}
