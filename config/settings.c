#include "config/keys.h"
#include "core/base/duration.h"
#include "core/base/file.h"
#include "core/base/suggest.h"
#include "core/base/text.h"

#define DEFAULT_FILE "/etc/perfstatd/perfstatd.json"

void settings_free(Settings *settings)
{
    if (!settings)
        return;
    cJSON_Delete(settings->define);
    cJSON_Delete(settings->built_in_json);
    arena_done(&settings->arena);
    free(settings);
}

static uint32_t key_bit(const Key *key)
{
    return UINT32_C(1) << (key - settings_keys);
}

bool settings_given(const Settings *settings, const char *key)
{
    return settings->given & key_bit(settings_key_find(key));
}

static int set_defaults(Settings *settings)
{
    settings->interval = 5 * SECOND;
    settings->window = 15 * SECOND;
    settings->scopes = SCOPE_BIT(SCOPE_SYSTEM) | SCOPE_BIT(SCOPE_SOCKET);
    settings->define = cJSON_CreateArray();
    if (!settings->define || array_push(&settings->arena, &settings->listen, "127.0.0.1:10370") < 0 ||
        array_push(&settings->arena, &settings->metrics, "Essentials") < 0)
        return -ENOMEM;
    return read_built_in_metrics(settings);
}

static int refuse_key(const JsonFile *file, const cJSON *item, Error *error)
{
    Suggestion suggestion = { .wanted = item->string };

    for (const Key *key = settings_keys; key->name; key++)
        suggestion_offer(&suggestion, key->name);
    error_format(error, "%s:%u: unknown key '%s'", file->path, json_file_line(file, item), item->string);
    suggestion_append(&suggestion, error);
    return -EINVAL;
}

static int read_key(Settings *settings, const JsonFile *file, const Key *key, const cJSON *value,
                    Error *error)
{
    KeyInput input = { settings, file, key->adds_up && (settings->given & key_bit(key)), value, error };

    int r = key->read(&input, value);
    if (r < 0)
        return error_prefix(error, r, "%s:%u: %s", file->path, json_file_line(file, input.culprit),
                            key->name);
    settings->given |= key_bit(key);
    return 0;
}

static int read_file(Settings *settings, const char *path, Error *error)
{
    CLEANUP(json_file_done) JsonFile file = { 0 };
    const cJSON *item;

    int r = path ? json_file_read(&file, path, error) : -ENOMEM;
    if (r == 0)
        r = strings_add(&settings->arena, &settings->files, path);
    if (r < 0 || !file.root)
        return r;

    /* A file of metrics in perf's own form is taken as it is. */
    if (cJSON_IsArray(file.root) && cJSON_IsObject(file.root->child))
        return read_key(settings, &file, settings_key_find("define"), file.root, error);
    if (!cJSON_IsObject(file.root))
        return error_set(error, -EINVAL, "%s:%u: expected an object of settings, not %s", path,
                         json_file_line(&file, file.root), json_kind(file.root));

    cJSON_ArrayForEach(item, file.root) {
        const Key *key = settings_key_find(item->string);
        r = key ? read_key(settings, &file, key, item, error) : refuse_key(&file, item, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int read_files(Settings *settings, const char *chosen, Error *error)
{
    const char *path = chosen ?: DEFAULT_FILE, *slash = strrchr(path, '/');
    Strings names = { 0 };

    int r = read_file(settings, path, error);
    if (r < 0 && (chosen || r != -ENOENT))
        return r;
    error->message[0] = '\0';

    const char *directory =
        arena_printf(&settings->arena, "%.*sconf.d", slash ? (int)(slash - path) + 1 : 0, path);
    r = directory ? file_list(&settings->arena, &names, "%s", directory) : -ENOMEM;
    if (r < 0 && r != -ENOENT && r != -ENOTDIR)
        return error_set(error, r, "cannot read %s: %s", directory, strerror(-r));

    FOR_EACH(name, names) {
        r = text_ends_with(*name, ".json")
                ? read_file(settings, arena_printf(&settings->arena, "%s/%s", directory, *name), error)
                : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

/* A flag replaces what the files say, and a list flag adds to itself when it is repeated. */
static int read_overrides(Settings *settings, const SettingsSource *source, Error *error)
{
    uint32_t overridden = 0;

    FOR_EACH(override, source->overrides) {
        const Key *key = settings_key_find(override->key);
        const cJSON value = { .type = cJSON_String, .valuestring = (char *) override->value };
        KeyInput input = { settings, NULL, (overridden & key_bit(key)) != 0, NULL, error };

        int r = key->read(&input, &value);
        if (r < 0)
            return error_prefix(error, r, "--%s", override->flag);
        overridden |= key_bit(key);
    }
    settings->given |= overridden;
    return 0;
}

int settings_load(Settings **out, const SettingsSource *source, Error *error)
{
    CLEANUP(settings_freep) Settings *settings = calloc(1, sizeof(*settings));

    int r = settings ? set_defaults(settings) : -ENOMEM;
    if (r == 0)
        r = read_files(settings, source->file, error);
    if (r == 0)
        r = read_overrides(settings, source, error);
    if (r == 0)
        r = check_guard(&settings->guard, error);
    if (r < 0)
        return r == -ENOMEM ? r : -EINVAL;

    if (!settings_given(settings, "window"))
        settings->window = MAX(settings->window, settings->interval);
    if (settings->window < settings->interval)
        return error_set(error, -EINVAL, "window: expected at least one interval, which is %s, not %s",
                         duration_text(settings->interval).text, duration_text(settings->window).text);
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
        .cpus = cpu_set_count(&settings->cpus) > 0 ? &settings->cpus : NULL,
        .counter_budget = settings->counter_budget,
        .thresholds = settings->thresholds,
        .descriptor_limit = SIZE_MAX,
    };
}
