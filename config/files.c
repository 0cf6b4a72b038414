/* The files of settings: the main one, and the folders conf.d and library.d beside it. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "config/keys.h"
#include "core/base/file.h"
#include "core/base/hash.h"
#include "core/base/suggest.h"
#include "core/base/text.h"

#define DEFAULT_FILE "/etc/perfstatd/perfstatd.json"

enum { ALL_FILES_LIMIT = 16 << 20 };

typedef enum FileKind { MAIN_FILE, DROP_IN, LIBRARY_FILE, N_FILE_KINDS } FileKind;

static const char *const folders[N_FILE_KINDS] = { [DROP_IN] = "conf.d", [LIBRARY_FILE] = "library.d" };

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
static int read_key(KeyInput input, FileKind kind, const Key *key, const cJSON *value)
{
    Settings *settings = input.settings;
    const JsonFile *file = input.file;
    const char **origin = &settings->origins[key - settings_keys];

    input.adds = key->adds_up && (kind != MAIN_FILE || *origin);
    input.culprit = value;
    if (kind == LIBRARY_FILE && !text_list_has("define library", ' ', key->name))
        return error_set(input.error, -EINVAL,
                         "%s:%u: a file of the library has only metrics; '%s' belongs in conf.d", file->path,
                         json_line(value), key->name);
    if (kind == LIBRARY_FILE)
        key = settings_key_find("library");
    if (settings->only_named && !text_list_has("catalog define library", ' ', key->name))
        return 0;
    int r = key->read(&input, value);
    if (r < 0)
        return error_prefix(input.error, r, "%s:%u: %s", file->path, json_line(input.culprit), key->name);
    *origin = arena_printf(&settings->arena, "%s:%u: %s", file->path, json_line(value), key->name);
    return *origin ? 0 : -ENOMEM;
}

/* A vendor's file need not be edited: its name may end in @CPUID.json. */
static int find_cpu_id(KeyInput *input)
{
    const JsonFile *file = input->file;
    const cJSON *member =
        is_catalog_entry(file->root) ? NULL : cJSON_GetObjectItemCaseSensitive(file->root, "CpuId");
    const char *mark = strrchr(file->path, '@');

    if (member) {
        input->cpu_id = cJSON_GetStringValue(member);
        int r = check_cpu_id(input->cpu_id, input->error);
        return r < 0 ? error_prefix(input->error, r, "%s:%u: CpuId", file->path, json_line(member)) : 0;
    }
    if (!mark || strchr(mark, '/') || !text_ends_with(mark, ".json"))
        return 0;
    const char *pattern = arena_strndup(&input->settings->arena, mark + 1, strlen(mark) - strlen("@.json"));
    if (pattern && check_cpu_id(pattern, &(Error){ "" }) == 0)
        input->cpu_id = pattern;
    return pattern ? 0 : -ENOMEM;
}

static int read_file(Settings *settings, const char *path, FileKind kind, Error *error)
{
    CLEANUP(json_file_done) JsonFile file = { 0 };
    KeyInput input = { .settings = settings, .file = &file, .error = error };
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
    if (r == 0 && file.root)
        r = find_cpu_id(&input);
    if (r < 0 || !file.root)
        return r;

    settings->main_file_has_content |= kind == MAIN_FILE;
    if (strings_add(&settings->arena, &settings->files_with_content, path) < 0)
        return -ENOMEM;

    /* A file of metrics in perf's own form is taken as it is. */
    if (is_catalog_entry(file.root) ||
        (cJSON_IsArray(file.root) && (!file.root->child || cJSON_IsObject(file.root->child))))
        return read_key(input, kind, settings_key_find("define"), file.root);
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
        if (text_equal(item->string, "CpuId"))
            continue;
        if (key && cJSON_HasObjectItem(file.root, "CpuId") &&
            !text_list_has("define library", ' ', key->name))
            return error_set(error, -EINVAL, "%s:%u: CpuId is only for metrics; put '%s' into another file",
                             path, json_line(item), key->name);
        r = key ? read_key(input, kind, key, item) : refuse_key(&file, item, error);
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

static int read_drop_in(Settings *settings, FileKind kind, const char *directory, const char *name,
                        Error *error)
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
    return read_file(settings, path, kind, error);
}

/* A folder that is not there has no names. */
static int list_folder(Arena *arena, const char *main_file, FileKind kind, const char **directory,
                       Strings *names)
{
    const char *slash = strrchr(main_file, '/');

    *directory =
        arena_printf(arena, "%.*s%s", slash ? (int)(slash - main_file) + 1 : 0, main_file, folders[kind]);
    int r = *directory ? file_list(arena, names, "%s", *directory) : -ENOMEM;
    return r == -ENOENT || r == -ENOTDIR ? 0 : r;
}

int settings_read_files(Settings *settings, const char *chosen, Error *error)
{
    int r = read_file(settings, chosen ?: DEFAULT_FILE, MAIN_FILE, error);
    if (r < 0 && (chosen || r != -ENOENT))
        return r;
    error->message[0] = '\0';

    struct stat status;
    if (r == 0 && !settings->main_file_has_content && stat(chosen ?: DEFAULT_FILE, &status) == 0 &&
        S_ISREG(status.st_mode))
        settings->empty_main_file = chosen ?: DEFAULT_FILE;

    for (FileKind kind = DROP_IN; kind < N_FILE_KINDS; kind++) {
        const char *directory;
        Strings names = { 0 };

        r = list_folder(&settings->arena, chosen ?: DEFAULT_FILE, kind, &directory, &names);
        if (r < 0 && !(r == -EACCES && settings->only_named))
            return error_set(error, r, "cannot read %s: %s", directory ?: folders[kind], strerror(-r));
        FOR_EACH(name, names) {
            r = read_drop_in(settings, kind, directory, *name, error);
            if (r < 0)
                return r;
        }
    }
    return 0;
}

int settings_main_file_is_back(const Settings *settings)
{
    CLEANUP(json_file_done) JsonFile file = { 0 };

    if (!settings->empty_main_file)
        return 0;
    int r = json_file_read(&file, settings->empty_main_file, &(Error){ "" });
    if (is_shortage(r))
        return r;

    /* Content with a mistake in it counts, so that the mistake is told. */
    return r == -EINVAL || file.root;
}

static void add_to_fingerprint(uint64_t *fingerprint, const char *path)
{
    char facts[PATH_MAX + 128];
    struct stat status;

    if (stat(path, &status) < 0)
        return;
    snprintf(facts, sizeof(facts), "%" PRIu64 " %s %ju %jd %jd.%ld", *fingerprint, path,
             (uintmax_t)status.st_ino, (intmax_t)status.st_size, (intmax_t)status.st_ctim.tv_sec,
             status.st_ctim.tv_nsec);
    *fingerprint = hash_bytes(facts, strlen(facts));
}

int settings_fingerprint(const SettingsSource *source, uint64_t *fingerprint)
{
    CLEANUP(arena_done) Arena arena = { 0 };

    *fingerprint = 0;
    add_to_fingerprint(fingerprint, source->file ?: DEFAULT_FILE);
    for (FileKind kind = DROP_IN; kind < N_FILE_KINDS; kind++) {
        const char *directory;
        Strings names = { 0 };

        int r = list_folder(&arena, source->file ?: DEFAULT_FILE, kind, &directory, &names);
        if (is_shortage(r))
            return r;
        FOR_EACH(name, names) {
            const char *path = arena_printf(&arena, "%s/%s", directory, *name);

            if (!path)
                return -ENOMEM;
            if (text_ends_with(path, ".json"))
                add_to_fingerprint(fingerprint, path);
        }
    }
    return 0;
}
