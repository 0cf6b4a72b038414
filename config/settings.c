#include <sys/stat.h>

#include "config/keys.h"
#include "core/base/duration.h"
#include "core/base/file.h"
#include "core/base/suggest.h"
#include "core/base/text.h"

#define DEFAULT_FILE "/etc/perfstatd/perfstatd.json"

enum { ALL_FILES_LIMIT = 16 << 20 };

void settings_free(Settings *settings)
{
    if (!settings)
        return;
    cJSON_Delete(settings->define);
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
    settings->ibs = default_ibs_settings;
    settings->define = cJSON_CreateArray();
    if (!settings->define || array_push(&settings->arena, &settings->listen, "127.0.0.1:10370") < 0 ||
        array_push(&settings->arena, &settings->metrics, "Essentials") < 0)
        return -ENOMEM;
    return read_built_in_data(settings);
}

static int refuse_key(const JsonFile *file, const cJSON *item, Error *error)
{
    Suggestion suggestion = { .wanted = item->string };

    for (const Key *key = settings_keys; key->name; key++)
        suggestion_offer(&suggestion, key->name);
    error_format(error, "%s:%u: unknown key '%s'", file->path, json_line(item), item->string);
    suggestion_append(&suggestion, error);
    return -EINVAL;
}

/* A drop-in adds to what is there, be that the default. The main file replaces the default. */
static int read_key(Settings *settings, const JsonFile *file, bool is_drop_in, const Key *key,
                    const cJSON *value, Error *error)
{
    const char **origin = &settings->origins[key - settings_keys];
    KeyInput input = { settings, file, key->adds_up && (is_drop_in || *origin), value, error, 0 };

    if (settings->only_named && !text_list_has("catalog define", ' ', key->name))
        return 0;
    int r = key->read(&input, value);
    if (r < 0)
        return error_prefix(error, r, "%s:%u: %s", file->path, json_line(input.culprit), key->name);
    *origin = arena_printf(&settings->arena, "%s:%u: %s", file->path, json_line(value), key->name);
    return *origin ? 0 : -ENOMEM;
}

static int read_file(Settings *settings, const char *path, bool is_drop_in, Error *error)
{
    CLEANUP(json_file_done) JsonFile file = { 0 };
    const cJSON *item;

    int r = path ? json_file_read(&file, path, error) : -ENOMEM;
    if (r == -EACCES && settings->only_named)
        return settings_note(settings, arena_strdup(&settings->arena, error->message));
    if (r == 0)
        r = strings_add(&settings->arena, &settings->files, path);
    settings->n_bytes += file.text.length;
    if (r == 0 && settings->n_bytes > ALL_FILES_LIMIT)
        return error_set(error, -EINVAL, "%s: with this one, the files are larger than %d MiB together", path,
                         ALL_FILES_LIMIT >> 20);
    if (r < 0 || !file.root)
        return r;

    /* A file of metrics in perf's own form is taken as it is. */
    if (is_catalog_entry(file.root) ||
        (cJSON_IsArray(file.root) && (!file.root->child || cJSON_IsObject(file.root->child))))
        return read_key(settings, &file, is_drop_in, settings_key_find("define"), file.root, error);
    if (foreign_format_of(file.root))
        return error_set(error, -EINVAL,
                         "%s:%u: this file is in %s format; metrics have to be in perf's, a list of objects "
                         "with MetricName and MetricExpr, as in the kernel's tools/perf/pmu-events",
                         path, json_line(file.root), foreign_format_of(file.root));
    if (!cJSON_IsObject(file.root))
        return error_set(error, -EINVAL, "%s:%u: expected an object of settings, not %s", path,
                         json_line(file.root), json_kind(file.root));

    cJSON_ArrayForEach(item, file.root) {
        const Key *key = settings_key_find(item->string);
        r = key ? read_key(settings, &file, is_drop_in, key, item, error) : refuse_key(&file, item, error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* As opposed to a backup, a package manager's leftover, or a file that was renamed to turn it off. */
static bool looks_like_settings(const char *name)
{
    const char *ending = strcasestr(name, ".json") ?: strrchr(name, '.');

    return ending && text_list_has(".json .json.txt .jsonc .json5 .conf .yaml .yml", ' ', ending);
}

static int read_drop_in(Settings *settings, const char *directory, const char *name, Error *error)
{
    const char *path = arena_printf(&settings->arena, "%s/%s", directory, name);
    struct stat status;

    if (!path)
        return -ENOMEM;
    if (!text_ends_with(name, ".json"))
        return looks_like_settings(name)
                   ? settings_note(settings,
                                   arena_printf(&settings->arena,
                                                "%s is not read, because its name does not end in .json",
                                                path))
                   : 0;
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return error_set(error, -EINVAL,
                         "%s: expected a file, not a pipe, on which a reload could wait for ever", path);
    return read_file(settings, path, true, error);
}

static int read_files(Settings *settings, const char *chosen, Error *error)
{
    const char *path = chosen ?: DEFAULT_FILE, *slash = strrchr(path, '/');
    Strings names = { 0 };

    int r = read_file(settings, path, false, error);
    if (r < 0 && (chosen || r != -ENOENT))
        return r;
    error->message[0] = '\0';

    const char *directory =
        arena_printf(&settings->arena, "%.*sconf.d", slash ? (int)(slash - path) + 1 : 0, path);
    r = directory ? file_list(&settings->arena, &names, "%s", directory) : -ENOMEM;
    if (r < 0 && r != -ENOENT && r != -ENOTDIR && !(r == -EACCES && settings->only_named))
        return error_set(error, r, "cannot read %s: %s", directory, strerror(-r));

    FOR_EACH(name, names) {
        r = read_drop_in(settings, directory, *name, error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* A flag replaces what the files say, and a list flag adds to itself when it is repeated. */
static int read_overrides(Settings *settings, const SettingsSource *source, Error *error)
{
    bool overridden[KEY_LIMIT] = { false };

    FOR_EACH(override, source->overrides) {
        const Key *key = settings_key_find(override->key);
        size_t index = (size_t)(key - settings_keys);
        const cJSON value = { .type = cJSON_String, .valuestring = (char *) override->value };
        KeyInput input = { settings, NULL, overridden[index], NULL, error, 0 };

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
        r = read_files(settings, source->file, error);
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
