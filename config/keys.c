#include "config/keys.h"

#include "config/address.h"
#include "config/values.h"
#include "core/base/suggest.h"
#include "core/base/text.h"

static const char *const readers[] = { "auto", "syscall", "bpf", NULL };
static const char *const buses[] = { "system", "session", "none", NULL };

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
    return read_words(input, value, WORDS_AT_COMMAS, read_address);
}

static cJSON *write_listen(const Settings *settings)
{
    return write_strings(&settings->listen);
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

static int finish_window(Settings *settings, Error *error)
{
    if (!settings_given(settings, "window"))
        settings->window = MAX(settings->window, settings->interval);
    if (settings->window < settings->interval)
        return error_set(error, -EINVAL, "expected at least one interval, which is %s, not %s",
                         duration_text(settings->interval).text, duration_text(settings->window).text);
    return 0;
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
    return read_words(input, value, WORDS_AT_COMMAS, read_metric);
}

static cJSON *write_metrics(const Settings *settings)
{
    return write_strings(&settings->metrics);
}

static int read_event_list(KeyInput *input, const char *text)
{
    return add_event_list(input, &input->settings->events, text);
}

static int read_events(KeyInput *input, const cJSON *value)
{
    if (!input->adds)
        input->settings->events.n = 0;
    return read_words(input, value, WORDS_WHOLE, read_event_list);
}

static cJSON *write_events(const Settings *settings)
{
    return write_strings(&settings->events);
}

static cJSON *write_define(const Settings *settings)
{
    return cJSON_Duplicate(settings->define, true);
}

static cJSON *write_library(const Settings *settings)
{
    return cJSON_Duplicate(settings->library, true);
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
                                 : value_expected(input, value, "a text");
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
    int r = read_words(input, value, WORDS_AT_COMMAS, read_scope);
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
        return value_expected(input, value, "a CPU list such as \"0-3,8\", or \"all\"");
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

    int r = read_whole_number(input, value, 1, GROUP_LIMIT, &budget);
    if (r < 0)
        return r;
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
        return value_expected(input, value, "the path of a directory");
    input->settings->catalog = path;
    return arena_adopt(&input->settings->arena, &input->settings->catalog);
}

static cJSON *write_catalog(const Settings *settings)
{
    return settings->catalog ? cJSON_CreateString(settings->catalog) : cJSON_CreateNull();
}

static int read_boolean(KeyInput *input, const cJSON *value, bool *on)
{
    const char *word = cJSON_IsBool(value) ? json_kind(value)
                       : input->file       ? NULL
                                           : cJSON_GetStringValue(value);

    *on = text_equal(word, "true");
    return *on || text_equal(word, "false") ? 0 : value_expected(input, value, "true or false");
}

static int read_drilldown(KeyInput *input, const cJSON *value)
{
    return read_boolean(input, value, &input->settings->drilldown);
}

static cJSON *write_drilldown(const Settings *settings)
{
    return cJSON_CreateBool(settings->drilldown);
}

static int read_waiting(KeyInput *input, const cJSON *value)
{
    input->settings->waiting_is_set = true;
    return read_boolean(input, value, &input->settings->waiting);
}

static cJSON *write_waiting(const Settings *settings)
{
    return cJSON_CreateBool(settings->waiting);
}

static int read_auto_reload(KeyInput *input, const cJSON *value)
{
    return read_boolean(input, value, &input->settings->auto_reload);
}

static cJSON *write_auto_reload(const Settings *settings)
{
    return cJSON_CreateBool(settings->auto_reload);
}

static int read_thresholds(KeyInput *input, const cJSON *value)
{
    return read_boolean(input, value, &input->settings->thresholds);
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
    { "listen", read_listen, write_listen, false, NULL },
    { "interval", read_interval, write_interval, false, NULL },
    { "window", read_window, write_window, false, finish_window },
    { "metrics", read_metrics, write_metrics, true, NULL },
    { "events", read_events, write_events, true, NULL },
    { "define", read_define, write_define, true, NULL },
    { "library", read_library, write_library, true, NULL },
    { "scopes", read_scopes, write_scopes, false, NULL },
    { "cpus", read_cpus, write_cpus, false, NULL },
    { "counter_budget", read_counter_budget, write_counter_budget, false, NULL },
    { "catalog", read_catalog, write_catalog, false, NULL },
    { "thresholds", read_thresholds, write_thresholds, false, NULL },
    { "drilldown", read_drilldown, write_drilldown, false, NULL },
    { "waiting", read_waiting, write_waiting, false, NULL },
    { "reader", read_reader, write_reader, false, NULL },
    { "bus", read_bus, write_bus, false, NULL },
    { "cgroups", read_cgroups, write_cgroups, true, finish_cgroups },
    { "ibs", read_ibs, write_ibs, true, NULL },
    { "tls", read_tls, write_tls, true, finish_tls },
    { "auth", read_auth, write_auth, true, finish_auth },
    { "web_config_file", read_web_config_file, write_web_config_file, false, NULL },
    { "auto_reload", read_auto_reload, write_auto_reload, false, NULL },
    { NULL, NULL, NULL, false, NULL },
};
_Static_assert(ELEMENTS(settings_keys) <= KEY_LIMIT, "each key needs an origin");

const Key *settings_key_find(const char *name)
{
    for (const Key *key = settings_keys; key->name; key++)
        if (text_equal(key->name, name))
            return key;
    return NULL;
}
