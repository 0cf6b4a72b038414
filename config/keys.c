#include "config/keys.h"

#include <stdio.h>

#include "config/address.h"
#include "core/base/duration.h"
#include "core/base/suggest.h"
#include "core/base/text.h"
#include "core/event/syntax.h"

#define SHORTEST_INTERVAL (10 * MILLISECOND)
#define LONGEST_DURATION (24 * HOUR)

static const char *const readers[] = { "auto", "syscall", NULL };
static const char *const buses[] = { "system", "session", "none", NULL };

typedef struct Scalar {
    char digits[32];
} Scalar;

static int expected(KeyInput *input, const cJSON *value, const char *what)
{
    input->culprit = value;
    if (cJSON_IsString(value))
        return error_set(input->error, -EINVAL, "expected %s, not '%s'", what, value->valuestring);
    if (cJSON_IsNumber(value))
        return error_set(input->error, -EINVAL, "expected %s, not %g", what, value->valuedouble);
    return error_set(input->error, -EINVAL, "expected %s, not %s", what, json_kind(value));
}

/* A flag can only give text, so a number and its digits in quotes are the same everywhere. */
static const char *scalar_text(Scalar *scalar, const cJSON *value)
{
    if (!cJSON_IsNumber(value))
        return cJSON_GetStringValue(value) ?: "";
    snprintf(scalar->digits, sizeof(scalar->digits), "%.15g", value->valuedouble);
    return scalar->digits;
}

typedef int WordReader(KeyInput *input, const char *word);

static int read_text_item(KeyInput *input, const cJSON *item, bool split, WordReader *read)
{
    if (!cJSON_IsString(item))
        return expected(input, item, "a text or a list of texts");
    input->culprit = item;

    char *rest = arena_strdup(&input->settings->arena, item->valuestring);
    int r = rest ? 0 : -ENOMEM;
    for (char *word; r == 0 && (word = strsep(&rest, split ? "," : ""));) {
        word = text_trim(word);
        r = *word ? read(input, word) : 0;
    }
    return r;
}

/* One text stands for a list of one. */
static int read_words(KeyInput *input, const cJSON *value, bool split, WordReader *read)
{
    const cJSON *item;

    if (!cJSON_IsArray(value))
        return read_text_item(input, value, split, read);
    cJSON_ArrayForEach(item, value) {
        int r = read_text_item(input, item, split, read);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_once(KeyInput *input, Strings *list, const char *word)
{
    return strings_have(list, word) ? 0 : array_push(&input->settings->arena, list, word);
}

static cJSON *write_strings(const Strings *list)
{
    return list->n > 0 ? cJSON_CreateStringArray(list->items, (int)list->n) : cJSON_CreateArray();
}

static int read_address(KeyInput *input, const char *word)
{
    Address address;
    int r = address_parse(&address, word, input->error);
    return r < 0 ? r : add_once(input, &input->settings->listen, word);
}

static int read_listen(KeyInput *input, const cJSON *value)
{
    if (!input->adds)
        input->settings->listen.n = 0;
    return read_words(input, value, true, read_address);
}

static cJSON *write_listen(const Settings *settings)
{
    return write_strings(&settings->listen);
}

static int read_duration(KeyInput *input, const cJSON *value, uint64_t *duration)
{
    if (duration_parse(scalar_text(&(Scalar){ 0 }, value), duration) < 0)
        return expected(input, value, "a duration such as \"5s\" or \"500ms\"");
    if (*duration < SHORTEST_INTERVAL || *duration > LONGEST_DURATION)
        return expected(input, value, "a duration from 10ms to 24h");
    return 0;
}

static int read_interval(KeyInput *input, const cJSON *value)
{
    return read_duration(input, value, &input->settings->interval);
}

static cJSON *write_interval(const Settings *settings)
{
    return cJSON_CreateString(duration_text(settings->interval).text);
}

static int read_window(KeyInput *input, const cJSON *value)
{
    return read_duration(input, value, &input->settings->window);
}

static cJSON *write_window(const Settings *settings)
{
    return cJSON_CreateString(duration_text(settings->window).text);
}

static int read_metric(KeyInput *input, const char *word)
{
    return add_once(input, &input->settings->metrics, word);
}

static int read_metrics(KeyInput *input, const cJSON *value)
{
    if (!input->adds)
        input->settings->metrics.n = 0;
    return read_words(input, value, true, read_metric);
}

static cJSON *write_metrics(const Settings *settings)
{
    return write_strings(&settings->metrics);
}

static int read_event_list(KeyInput *input, const char *text)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    EventList list = { 0 };

    int r = event_list_parse(&list, &scratch, text, input->error);
    return r < 0 ? r : array_push(&input->settings->arena, &input->settings->events, text);
}

static int read_events(KeyInput *input, const cJSON *value)
{
    if (!input->adds)
        input->settings->events.n = 0;
    return read_words(input, value, false, read_event_list);
}

static cJSON *write_events(const Settings *settings)
{
    return write_strings(&settings->events);
}

static cJSON *write_define(const Settings *settings)
{
    return cJSON_Duplicate(settings->define, true);
}

/* Returns the word's position among the choices. */
static int choose(KeyInput *input, const char *word, const char *const *choices)
{
    Suggestion suggestion = { .wanted = word };

    for (int i = 0; choices[i]; i++)
        if (text_equal_nocase(word, choices[i]))
            return i;

    error_format(input->error, "expected ");
    for (int i = 0; choices[i]; i++) {
        error_append(input->error, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
        suggestion_offer(&suggestion, choices[i]);
    }
    error_append(input->error, ", not '%s'", word);
    suggestion_append(&suggestion, input->error);
    return -EINVAL;
}

static int read_choice(KeyInput *input, const cJSON *value, const char *const *choices)
{
    return cJSON_IsString(value) ? choose(input, value->valuestring, choices)
                                 : expected(input, value, "a text");
}

static int read_scope(KeyInput *input, const char *word)
{
    const char *names[N_SCOPES + 1] = { NULL };

    FOR_EACH_SCOPE(scope, ALL_SCOPES)
        names[scope] = scope_name(scope);
    int r = choose(input, word, names);
    if (r >= 0)
        input->settings->scopes |= SCOPE_BIT(r);
    return MIN(r, 0);
}

static int read_scopes(KeyInput *input, const cJSON *value)
{
    if (!input->adds)
        input->settings->scopes = 0;
    int r = read_words(input, value, true, read_scope);
    return r == 0 && input->settings->scopes == 0
               ? error_set(input->error, -EINVAL, "expected at least one scope")
               : r;
}

static cJSON *write_scopes(const Settings *settings)
{
    const char *names[N_SCOPES];
    int n = 0;

    FOR_EACH_SCOPE(scope, settings->scopes)
        names[n++] = scope_name(scope);
    return cJSON_CreateStringArray(names, n);
}

static int read_cpu_list(KeyInput *input, const cJSON *value)
{
    const char *text = scalar_text(&(Scalar){ 0 }, value);
    CpuSet cpus;

    if (text_equal_nocase(text, "all"))
        memset(&cpus, 0xff, sizeof(cpus));
    else if (cpu_set_parse(&cpus, text) < 0 || cpu_set_count(&cpus) == 0)
        return expected(input, value, "a CPU list such as \"0-3,8\", or \"all\"");
    cpu_set_unite(&input->settings->cpus, &cpus);
    return 0;
}

static int read_cpus(KeyInput *input, const cJSON *value)
{
    const cJSON *item;

    if (!input->adds)
        input->settings->cpus = (CpuSet){ 0 };
    if (cJSON_IsNull(value))
        return 0;
    if (!cJSON_IsArray(value) || !value->child)
        return read_cpu_list(input, value);
    cJSON_ArrayForEach(item, value) {
        int r = read_cpu_list(input, item);
        if (r < 0)
            return r;
    }
    return 0;
}

static cJSON *write_cpus(const Settings *settings)
{
    CLEANUP(buffer_done) Buffer list = { 0 };
    size_t n = cpu_set_count(&settings->cpus);

    if (n == 0 || n == CPU_LIMIT)
        return n == 0 ? cJSON_CreateNull() : cJSON_CreateString("all");
    cpu_set_print(&settings->cpus, &list);
    return buffer_text(&list) ? cJSON_CreateString(list.data) : NULL;
}

static int read_counter_budget(KeyInput *input, const cJSON *value)
{
    uint64_t budget = 0;

    if (!cJSON_IsNull(value) &&
        (text_to_u64(scalar_text(&(Scalar){ 0 }, value), &budget) < 0 || budget < 1 || budget > GROUP_LIMIT))
        return expected(input, value, "a whole number from 1 to 64");
    input->settings->counter_budget = (unsigned)budget;
    return 0;
}

static cJSON *write_counter_budget(const Settings *settings)
{
    return settings->counter_budget > 0 ? cJSON_CreateNumber(settings->counter_budget) : cJSON_CreateNull();
}

static int read_catalog(KeyInput *input, const cJSON *value)
{
    const char *path = cJSON_GetStringValue(value);

    if (!cJSON_IsNull(value) && (!path || !*path))
        return expected(input, value, "the path of a directory");
    input->settings->catalog = path;
    return arena_adopt(&input->settings->arena, &input->settings->catalog);
}

static cJSON *write_catalog(const Settings *settings)
{
    return settings->catalog ? cJSON_CreateString(settings->catalog) : cJSON_CreateNull();
}

static int read_thresholds(KeyInput *input, const cJSON *value)
{
    const char *word = cJSON_IsBool(value) ? json_kind(value)
                       : input->file       ? NULL
                                           : cJSON_GetStringValue(value);

    input->settings->thresholds = text_equal(word, "true");
    return input->settings->thresholds || text_equal(word, "false") ? 0
                                                                    : expected(input, value, "true or false");
}

static cJSON *write_thresholds(const Settings *settings)
{
    return cJSON_CreateBool(settings->thresholds);
}

static int read_reader(KeyInput *input, const cJSON *value)
{
    int r = read_choice(input, value, readers);
    input->settings->reader = (Reader)MAX(r, 0);
    return MIN(r, 0);
}

static cJSON *write_reader(const Settings *settings)
{
    return cJSON_CreateString(readers[settings->reader]);
}

static int read_bus(KeyInput *input, const cJSON *value)
{
    int r = read_choice(input, value, buses);
    input->settings->bus = (BusKind)MAX(r, 0);
    return MIN(r, 0);
}

static cJSON *write_bus(const Settings *settings)
{
    return cJSON_CreateString(buses[settings->bus]);
}

const Key settings_keys[] = {
    { "listen", read_listen, write_listen, false },
    { "interval", read_interval, write_interval, false },
    { "window", read_window, write_window, false },
    { "metrics", read_metrics, write_metrics, true },
    { "events", read_events, write_events, true },
    { "define", read_define, write_define, true },
    { "scopes", read_scopes, write_scopes, false },
    { "cpus", read_cpus, write_cpus, false },
    { "counter_budget", read_counter_budget, write_counter_budget, false },
    { "catalog", read_catalog, write_catalog, false },
    { "thresholds", read_thresholds, write_thresholds, false },
    { "reader", read_reader, write_reader, false },
    { "bus", read_bus, write_bus, false },
    { "tls", read_tls, write_tls, true },
    { "auth", read_auth, write_auth, true },
    { NULL, NULL, NULL, false },
};

const Key *settings_key_find(const char *name)
{
    for (const Key *key = settings_keys; key->name; key++)
        if (text_equal(key->name, name))
            return key;
    return NULL;
}
