#include "core/catalog/catalog.h"

#include <stdio.h>

#include "core/base/file.h"
#include "core/base/json_value.h"
#include "core/base/text.h"
#include "core/host/pattern.h"

enum { FILE_LIMIT = 64 << 20, DEEPEST_SYSTEM_DIRECTORY = 3 };

#define BLANKS " \t\r\n"
#define UNUSABLE_PATTERN "a pattern of CPU ids is malformed or too complex"

const char *const catalog_architectures[] = { "x86", "arm64", "powerpc", "s390", "riscv", NULL };

typedef struct Loader {
    Catalog *catalog;
    const Host *host;
    Arena scratch;
    ARRAY(cJSON *) trees; /* of the standard entries */
    Buffer mapfile, file, terms;
    const char *path; /* of the file that is being read */
    Map standard;     /* the architecture's own events and metrics, which ArchStdEvent refers to */
} Loader;

/* Takes in one item of a file's list. It returns 1 if the item is needed until loading ends. */
typedef int Visitor(Loader *loader, cJSON *item);

static void loader_done(Loader *loader)
{
    FOR_EACH(tree, loader->trees)
        cJSON_Delete(*tree);
    buffer_done(&loader->mapfile);
    buffer_done(&loader->file);
    buffer_done(&loader->terms);
    arena_done(&loader->scratch);
}

static bool compat_matches(const char *compat, const Pmu *pmu)
{
    return !compat ||
           (pmu->identifier && sysfs_check(pmu->sysfs, pattern_match(pmu->identifier, compat)) > 0);
}

bool catalog_event_is_for(const CatalogEvent *event, const Pmu *pmu)
{
    if (!event->pmu)
        return pmu->kind == PMU_CORE && !pmu->other_model;
    return pmu_matches(pmu, event->pmu) && compat_matches(event->compat, pmu);
}

static int note_damage(Loader *loader, const char *path, const char *why)
{
    Catalog *catalog = loader->catalog;
    const char *note = arena_printf(&catalog->arena, "%s: %s", path, why);

    return note ? array_push(&catalog->arena, &catalog->damage, note) : -ENOMEM;
}

static int add_standard(Loader *loader, cJSON *item)
{
    Entry entry = { .json = item };
    const char *name = entry_text(&entry, "EventName") ?: entry_text(&entry, "MetricName");

    return name ? map_put(&loader->scratch, &loader->standard, name, item) ?: 1 : 0;
}

static Entry complete_entry(const Loader *loader, const cJSON *object)
{
    Entry entry = { .json = object };
    const char *standard = loader->standard.n > 0 ? entry_text(&entry, "ArchStdEvent") : NULL;

    entry.standard = standard ? map_get(&loader->standard, standard) : NULL;
    return entry;
}

static int add_event(Loader *loader, const Entry *entry, const char *name)
{
    Catalog *catalog = loader->catalog;
    CatalogEvent *event = arena_new(&catalog->arena, CatalogEvent, 1);

    buffer_clear(&loader->terms);
    entry_print_terms(entry, &loader->terms);
    if (!event || !buffer_text(&loader->terms))
        return -ENOMEM;

    *event = (CatalogEvent){
        .name = name,
        .compat = entry_text(entry, "Compat"),
        .terms = loader->terms.data,
        .description = catalog->describes_events ? entry_description(entry) : NULL,
        .retirement_latency = entry_number(entry, "RetirementLatencyMean"),
    };
    const char **texts[] = { &event->name, &event->compat, &event->terms, &event->description };
    for (size_t i = 0; i < ELEMENTS(texts); i++)
        if (arena_adopt(&catalog->arena, texts[i]) < 0)
            return -ENOMEM;
    if (entry_pmu(entry, &catalog->arena, &event->pmu) < 0 ||
        array_push(&catalog->arena, &catalog->events, event) < 0)
        return -ENOMEM;

    CatalogEvent *last = map_get(&catalog->events_by_name, name);
    if (!last)
        return map_put(&catalog->arena, &catalog->events_by_name, event->name, event);
    while (last->namesake)
        last = last->namesake;
    last->namesake = event;
    return 0;
}

static int note_unknown_standard(Loader *loader, const char *name)
{
    const char *why = arena_printf(&loader->catalog->arena, "the architecture has no standard '%s'", name);

    return why ? note_damage(loader, loader->path, why) : -ENOMEM;
}

static int add_entry(Loader *loader, cJSON *item)
{
    Catalog *catalog = loader->catalog;
    Entry entry = complete_entry(loader, item);
    const char *event_name = entry_text(&entry, "EventName");
    Definition metric;

    if (!entry.standard && entry_text(&entry, "ArchStdEvent") &&
        !(event_name && entry_text(&entry, "EventCode")) && !entry_text(&entry, "MetricExpr"))
        return note_unknown_standard(loader, entry_text(&entry, "ArchStdEvent"));
    if (event_name && add_event(loader, &entry, event_name) < 0)
        return -ENOMEM;
    if (!entry_text(&entry, "MetricName") || !entry_text(&entry, "MetricExpr"))
        return 0;
    if (definition_read(&metric, &catalog->arena, &entry, ORIGIN_CATALOG) < 0 ||
        definition_adopt(&metric, &catalog->arena) < 0)
        return -ENOMEM;
    return array_push(&catalog->arena, &catalog->metrics, metric);
}

/* The events in the common folder are the generic ones, which need no catalog. */
static int add_common_entry(Loader *loader, cJSON *item)
{
    return entry_text(&(Entry){ .json = item }, "EventName") ? 0 : add_entry(loader, item);
}

/* Entries for devices around the CPU are not in the mapfile: they apply where their device is found. */
static int add_system_entry(Loader *loader, cJSON *item)
{
    Entry entry = complete_entry(loader, item);
    const char *pattern;

    int r = entry_pmu(&entry, &loader->scratch, &pattern);
    if (r < 0 || !pattern)
        return r;
    FOR_EACH(pmu, loader->host->pmus)
        if (pmu_matches(*pmu, pattern) && compat_matches(entry_text(&entry, "Compat"), *pmu))
            return add_entry(loader, item);
    return 0;
}

static int add_group_descriptions(Loader *loader, cJSON *item)
{
    Catalog *catalog = loader->catalog;
    const cJSON *group;

    cJSON_ArrayForEach(group, item)
        if (!cJSON_IsString(group))
            return note_damage(loader, loader->path,
                               "it has an object where perf's files have a list, as a vendor's own files do");
    cJSON_ArrayForEach(group, item) {
        const char *name = arena_strdup(&catalog->arena, group->string);
        char *description = arena_strdup(&catalog->arena, group->valuestring);

        if (!name || !description ||
            map_put(&catalog->arena, &catalog->group_descriptions, name, description) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Parses the value at *at, and moves past it. -EINVAL if there is none. */
static int load_item(Loader *loader, const char **at, const char *end, Visitor *visit)
{
    cJSON *item = NULL;
    Error why;

    int r = json_value_parse(at, end, &item, &why);
    if (r < 0)
        return r;
    *at += strspn(*at, BLANKS);

    r = cJSON_IsObject(item) ? visit(loader, item) : 0;
    if (r > 0) {
        r = array_push(&loader->scratch, &loader->trees, item);
        if (r == 0)
            return 0;
    }
    cJSON_Delete(item);
    return r;
}

/* A list is parsed an item at a time, which keeps megabytes of trees from piling up. */
static int load_text(Loader *loader, const char *at, const char *end, Visitor *visit)
{
    at += text_bom_length(at);
    at += strspn(at, BLANKS);
    if (*at != '[')
        return *at == '{' ? load_item(loader, &at, end, add_group_descriptions) : -EINVAL;

    while (*at == '[' || *at == ',') {
        at += 1 + strspn(at + 1, BLANKS);
        int r = *at == ']' ? 0 : load_item(loader, &at, end, visit);
        if (r < 0)
            return r;
    }
    return *at == ']' ? 0 : -EINVAL;
}

static int load_file(Loader *loader, const char *path, Visitor *visit)
{
    int r = file_read(path, FILE_LIMIT, &loader->file);
    if (r < 0)
        return is_shortage(r) ? r : note_damage(loader, path, strerror(-r));

    loader->path = path;
    r = load_text(loader, loader->file.data, loader->file.data + loader->file.length, visit);
    if (r == -E2BIG)
        return note_damage(loader, path, "an entry is too large");
    return r == -EINVAL ? note_damage(loader, path, "not a valid JSON list") : r;
}

static int load_directory(Loader *loader, const char *directory, Visitor *visit)
{
    Arena *arena = &loader->scratch;
    Strings names = { 0 };

    int r = file_list(arena, &names, "%s", directory);
    if (r < 0)
        return is_shortage(r) ? r : note_damage(loader, directory, strerror(-r));

    FOR_EACH(name, names) {
        if (!text_ends_with(*name, ".json"))
            continue;
        const char *path = arena_printf(arena, "%s/%s", directory, *name);
        r = path ? load_file(loader, path, visit) : -ENOMEM;
        if (r < 0)
            return r;
    }
    return 0;
}

static int load_system_directories(Loader *loader, const char *directory, int depth)
{
    Arena *arena = &loader->scratch;
    Strings names = { 0 };

    if (text_ends_with(directory, "/sys"))
        return load_directory(loader, directory, add_system_entry);
    int r = depth < DEEPEST_SYSTEM_DIRECTORY ? file_list(arena, &names, "%s", directory) : 0;
    if (is_shortage(r))
        return r;

    FOR_EACH(name, names) {
        if (strchr(*name, '.'))
            continue;
        const char *path = arena_printf(arena, "%s/%s", directory, *name);
        r = path ? load_system_directories(loader, path, depth + 1) : -ENOMEM;
        if (r < 0)
            return r;
    }
    return 0;
}

/*
 * A line is pattern,version,directory,type. Finds the first match's directory, and cuts it out of the text.
 */
static int mapfile_find(Loader *loader, const char *path, const char **model)
{
    char *text = loader->mapfile.data;
    bool noted = false;

    for (char *line; (line = strsep(&text, "\n"));) {
        const char *pattern = text_trim(strsep(&line, ","));
        strsep(&line, ",");
        char *directory = strsep(&line, ",");

        if (!directory || pattern[0] == '#')
            continue;
        int matches = cpu_id_match(loader->host->identity.id, pattern);
        if (matches < 0)
            return matches;
        if (matches) {
            *model = text_trim(directory);
            break;
        }
        if (noted || pattern_is_tame(pattern))
            continue;
        noted = true;
        if (note_damage(loader, path, UNUSABLE_PATTERN) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int load_architecture(Loader *loader, const char *directory, const char *architecture)
{
    Catalog *catalog = loader->catalog;
    const char *base = arena_printf(&catalog->arena, "%s/%s", directory, architecture);
    const char *mapfile = base ? arena_printf(&catalog->arena, "%s/mapfile.csv", base) : NULL;

    int r = mapfile ? file_read(mapfile, FILE_LIMIT, &loader->mapfile) : -ENOMEM;
    if (r < 0)
        return r;

    bool identified = false;
    FOR_EACH(pmu, loader->host->pmus)
        identified |= (*pmu)->identifier != NULL;
    const char *model = NULL;
    if (!catalog->model && mapfile_find(loader, mapfile, &model) < 0)
        return -ENOMEM;
    if (!model && !identified)
        return 0;

    const char *model_directory = NULL;
    if (model) {
        catalog->model = arena_printf(&catalog->arena, "%s/%s", architecture, model);
        model_directory = arena_printf(&catalog->arena, "%s/%s", base, model);
        if (!catalog->model || !model_directory)
            return -ENOMEM;
    }

    loader->standard = (Map){ 0 };
    r = load_directory(loader, base, add_standard);
    if (r == 0 && model_directory)
        r = load_directory(loader, model_directory, add_entry);
    if (r == 0 && identified)
        r = load_system_directories(loader, base, 0);
    return r;
}

/* These come last, so that a model's own metric of the same name is found first. */
static int load_common(Loader *loader, const char *directory)
{
    const char *path =
        arena_printf(&loader->catalog->arena, "%s/" CATALOG_COMMON "/" CATALOG_COMMON, directory);
    if (!path)
        return -ENOMEM;

    loader->standard = (Map){ 0 };
    int r = file_look_up("%s", path);
    if (r < 0)
        return is_shortage(r) ? r : 0;
    return load_directory(loader, path, add_common_entry);
}

int catalog_load(Catalog *catalog, const char *directory, const Host *host)
{
    CLEANUP(loader_done) Loader loader = { .catalog = catalog, .host = host };
    int result = -ENOENT;

    /* Ids of different architectures never look alike, so PERF_CPUID can name a CPU of any. */
    for (const char *const *architecture = catalog_architectures; *architecture; architecture++) {
        int r = load_architecture(&loader, directory, *architecture);
        if (is_shortage(r))
            return r;
        if (r != -ENOENT && result < 0)
            result = r;
    }
    return result < 0 ? result : load_common(&loader, directory);
}

void catalog_done(Catalog *catalog)
{
    arena_done(&catalog->arena);
    *catalog = (Catalog){ 0 };
}
