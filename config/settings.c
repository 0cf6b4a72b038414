#include "config/keys.h"
#include "core/base/duration.h"
#include "core/base/text.h"

void settings_free(Settings *settings)
{
    if (!settings)
        return;
    cJSON_Delete(settings->define);
    cJSON_Delete(settings->library);
    cJSON_Delete(settings->built_in_json);
    cJSON_Delete(settings->corrections_json);
    cJSON_Delete(settings->topdown_json);
    arena_done(&settings->arena);
    free(settings);
}

bool settings_given(const Settings *settings, const char *key)
{
    return settings->origins[settings_key_find(key) - settings_keys];
}

bool settings_given_by_flag(const Settings *settings, const char *key)
{
    return text_after(settings->origins[settings_key_find(key) - settings_keys] ?: "", "--");
}

void settings_cover_all_cpus(Settings *settings)
{
    if (!settings_given_by_flag(settings, "cpus"))
        memset(&settings->cpus, 0xff, sizeof(settings->cpus));
}

int settings_note(Settings *settings, const char *note)
{
    return note ? array_push(&settings->arena, &settings->notes, note) : -ENOMEM;
}

static int set_defaults(Settings *settings)
{
    settings->interval = 5 * SECOND;
    settings->window = MINUTE; /* Prometheus's default scrape interval */
    settings->scopes = SCOPE_BIT(SCOPE_SYSTEM) | SCOPE_BIT(SCOPE_SOCKET);
    settings->waiting = true;
    settings->ibs = default_ibs_settings;
    settings->define = cJSON_CreateArray();
    settings->library = cJSON_CreateArray();
    if (!settings->define || !settings->library ||
        array_push(&settings->arena, &settings->listen, "127.0.0.1:10370") < 0 ||
        array_push(&settings->arena, &settings->metrics, "Essentials") < 0)
        return -ENOMEM;
    return read_built_in_data(settings);
}

/* A flag replaces what the files say, and a list flag adds to itself when it is repeated. */
static int read_overrides(Settings *settings, const SettingsSource *source, Error *error)
{
    bool overridden[KEY_LIMIT] = { false };

    FOR_EACH(override, source->overrides) {
        const Key *key = settings_key_find(override->key);
        size_t index = (size_t)(key - settings_keys);
        const cJSON value = { .type = cJSON_String, .valuestring = (char *) override->value };
        KeyInput input = { settings, NULL, overridden[index], NULL, error, 0, NULL };

        settings->origins[index] = arena_printf(&settings->arena, "--%s", override->flag);
        if (!settings->origins[index])
            return -ENOMEM;
        int r = key->read(&input, &value);
        if (r < 0)
            return error_prefix(error, r, "%s", settings->origins[index]);
        overridden[index] = true;
    }
    return 0;
}

static int finish_keys(Settings *settings, Error *error)
{
    for (const Key *key = settings_keys; key->name; key++) {
        int r = key->finish ? key->finish(settings, error) : 0;
        if (r < 0)
            return error_prefix(error, r, "%s", settings->origins[key - settings_keys] ?: key->name);
    }
    return 0;
}

int settings_load(Settings **out, const SettingsSource *source, Error *error)
{
    CLEANUP(settings_freep) Settings *settings = calloc(1, sizeof(*settings));

    int r = settings ? set_defaults(settings) : -ENOMEM;
    if (r == 0) {
        settings->only_named = source->only_definitions;
        r = settings_read_files(settings, source->file, error);
    }
    if (r == 0)
        r = read_overrides(settings, source, error);
    if (r == 0)
        r = finish_keys(settings, error);
    if (r < 0)
        return is_shortage(r) ? r : -EINVAL;
    *out = STEAL(settings);
    return 0;
}

char *settings_print(const Settings *settings)
{
    cJSON *root = cJSON_CreateObject();
    bool complete = root;

    for (const Key *key = settings_keys; complete && key->name; key++)
        complete = cJSON_AddItemToObjectCS(root, key->name, key->write(settings));
    char *text = complete ? cJSON_Print(root) : NULL;
    cJSON_Delete(root);
    return text;
}

PlanRequest settings_request(const Settings *settings)
{
    return (PlanRequest){
        .metrics = settings->metrics,
        .events = settings->events,
        .defined = settings->defined,
        .built_in = settings->built_in,
        .corrections = settings->corrections,
        .node_notes = settings->node_notes,
        .drilldown = settings->drilldown,
        .cpus = cpu_set_count(&settings->cpus) > 0 ? &settings->cpus : NULL,
        .counter_budget = settings->counter_budget,
        .thresholds = settings->thresholds,
        .judges_tasks = settings->judges_tasks,
        .only_named = settings->only_named,
        .descriptor_limit = SIZE_MAX,
        .reader = reader_choose(settings->reader),
        .cgroups = { settings->cgroups.match.n > 0, settings->cgroups.metrics, settings->cgroups.events },
    };
}
