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
    "      --bus BUS            system, session or none\n";

#define FLAG_LETTERS "CIMeh"

/* A flag without a key names the file. */
static const struct {
    Flag flag;
    const char *key;
} settings_flags[] = {
    { { "config", 0, true, NULL, NULL }, NULL },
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

typedef struct Match {
    const Flag *flag;
    const char *key;
    const char *attached; /* the value in --name=value or -Nvalue */
} Match;

static bool matches(const Flag *flag, const char *word, Match *match, Suggestion *suggestion)
{
    const char *rest = word[1] == '-'            ? text_after(word + 2, flag->name)
                       : word[1] == flag->letter ? word + 2
                                                 : NULL;

    suggestion_offer(suggestion, flag->name);
    if (!rest || (word[1] == '-' && *rest && *rest != '='))
        return false;
    match->flag = flag;
    match->attached = *rest ? rest + (word[1] == '-') : NULL;
    return true;
}

static int find_flag(const char *word, const Flag *flags, Match *match, Error *error)
{
    char name[64];
    Suggestion suggestion = { .wanted = name };

    snprintf(name, sizeof(name), "%s", word + strspn(word, "-"));
    name[strcspn(name, "=")] = '\0';
    for (; flags->name; flags++)
        if (matches(flags, word, match, &suggestion))
            return 0;
    for (size_t i = 0; i < ELEMENTS(settings_flags); i++)
        if (matches(&settings_flags[i].flag, word, match, &suggestion)) {
            match->key = settings_flags[i].key;
            return 0;
        }

    error_format(error, "unknown flag '%s'", word);
    if (strlen(name) > 1 && suggestion.nearest[0])
        error_append(error, "; the nearest is '--%s'", suggestion.nearest[0]);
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

int command_line_parse(CommandLine *line, char **argv, const Flag *flags, Error *error)
{
    *line = (CommandLine){ 0 };
    for (argv++; *argv && !text_equal(*argv, "--"); argv++) {
        const char *word = *argv;
        Match match = { 0 };

        if (!looks_like_flag(word)) {
            if (array_push(&line->arena, &line->words, word) < 0)
                return -ENOMEM;
            continue;
        }
        int r = find_flag(word, flags, &match, error);
        if (r < 0)
            return r;

        const Flag *flag = match.flag;
        const char *value = match.attached ?: flag->takes_value ? *++argv : match.key ? "true" : "";
        if (!value)
            return error_set(error, -EINVAL, "--%s needs a value", flag->name);
        if (match.attached && !flag->takes_value && !match.key)
            return error_set(error, -EINVAL, "--%s takes no value", flag->name);

        if (flag->values && array_push(&line->arena, flag->values, value) < 0)
            return -ENOMEM;
        if (flag->value)
            *flag->value = value;
        else if (!match.key)
            line->settings.file = value;
        else if (array_push(&line->arena, &line->settings.overrides,
                            (Override){ match.key, flag->name, value }) < 0)
            return -ENOMEM;
    }
    line->command = *argv ? argv + 1 : NULL;
    return 0;
}

void command_line_done(CommandLine *line)
{
    arena_done(&line->arena);
}
