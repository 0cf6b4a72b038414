#include "core/plan/library.h"

#include "core/base/suggest.h"
#include "core/base/text.h"

/* Intel's names for the top-down levels select the first of these that the host has. */
static const char *const equivalent_groups[][4] = {
    { "TopdownL1", "PipelineL1", "Topdown_L1", "EssentialTopdown" },
    { "TopdownL2", "PipelineL2", "Topdown_L2" },
};

static int add(Library *library, const Definition *definition)
{
    LibraryEntry *entry = arena_new(library->arena, LibraryEntry, 1);
    if (!entry)
        return -ENOMEM;
    *entry = (LibraryEntry){ .definition = definition, .index = library->entries.n };
    if (array_push(library->arena, &library->entries, entry) < 0)
        return -ENOMEM;

    LibraryEntry *last = map_get(&library->by_name, definition->name);
    if (!last)
        return map_put(library->arena, &library->by_name, definition->name, entry);
    while (last->namesake)
        last = last->namesake;
    last->namesake = entry;
    return 0;
}

/* What a definition with ArchStdEvent leaves out comes from the catalog. NULL if memory ran out. */
static const Definition *complete(Arena *arena, const Definition *definition, const Catalog *catalog)
{
    if (!definition->standard)
        return definition;
    FOR_EACH(standard, catalog->metrics) {
        if (!text_equal_nocase(standard->name, definition->standard))
            continue;
        Definition whole = *definition;
        whole.formula = whole.formula ?: standard->formula;
        whole.description = whole.description ?: standard->description;
        whole.groups = whole.groups ?: standard->groups;
        whole.scale_unit = whole.scale_unit ?: standard->scale_unit;
        whole.threshold = whole.threshold ?: standard->threshold;
        return arena_copy(arena, &whole, 1, sizeof(whole));
    }
    return definition;
}

/* NULL if memory ran out. */
static const Definition *correct(Arena *arena, const Definition *definition, const Corrections *corrections)
{
    const Correction *correction = correction_find(corrections, definition);
    if (!correction)
        return definition;

    Definition *corrected = arena_copy(arena, definition, 1, sizeof(*definition));
    if (corrected)
        correction_apply(correction, corrected);
    return corrected;
}

static bool is_for_host(const Definition *definition, const Host *host)
{
    bool is_for = sysfs_check(host->sysfs, cpu_id_match(host->identity.id, definition->cpu_id)) > 0;

    FOR_EACH(pmu, host->core_pmus)
        is_for |= sysfs_check(host->sysfs, cpu_id_match((*pmu)->cpu_id, definition->cpu_id)) > 0;
    return is_for;
}

/* On Arm each core type has an id of its own, and may have a definition of its own. */
static int refuse_overlap(const Library *library, const Definition *definition, const Host *host,
                          Error *error)
{
    for (const LibraryEntry *entry = map_get(&library->by_name, definition->name); entry;
         entry = entry->namesake) {
        const Definition *other = entry->definition;

        if ((!other->pmu || !definition->pmu || text_equal(other->pmu, definition->pmu)) &&
            cpu_id_match(host->identity.id, other->cpu_id) > 0 &&
            cpu_id_match(host->identity.id, definition->cpu_id) > 0)
            return error_set(error, -EINVAL, "%s: metric '%s' is already defined for %s, at %s",
                             definition->where, definition->name, host->identity.id, other->where);
    }
    return 0;
}

static int offer(Library *library, const Definition *given, const PlanRequest *request,
                 const Catalog *catalog)
{
    const Definition *definition = complete(library->arena, given, catalog);

    if (definition && definition->standard && !definition->formula)
        return 0;
    if (definition && definition->origin != ORIGIN_BUILT_IN)
        definition = correct(library->arena, definition, &request->corrections);
    return definition ? add(library, definition) : -ENOMEM;
}

/* Of the user's namesakes, one with a CpuId goes first. */
int library_build(Library *library, Arena *arena, const PlanRequest *request, const Host *host,
                  const Catalog *catalog, Error *error)
{
    const Definitions *sources[N_ORIGINS] = { &request->defined, &request->built_in, &catalog->metrics };
    int r = 0;

    *library = (Library){ .arena = arena };
    FOR_EACH(given, request->defined)
        if (r == 0 && given->cpu_id && is_for_host(given, host))
            r = refuse_overlap(library, given, host, error) ?: offer(library, given, request, catalog);
    for (Origin origin = 0; origin < N_ORIGINS; origin++)
        FOR_EACH(given, *sources[origin])
            if (r == 0 && !(origin == ORIGIN_USER && given->cpu_id))
                r = offer(library, given, request, catalog);
    return r;
}

const LibraryEntry *library_find(const Library *library, const char *name, Origin origin)
{
    const LibraryEntry *entry = map_get(&library->by_name, name);

    while (entry && entry->definition->origin < origin)
        entry = entry->namesake;
    return entry;
}

static int add_members(const Library *library, const char *group, Strings *metrics)
{
    FOR_EACH(entry, library->entries) {
        const Definition *definition = (*entry)->definition;
        if (text_list_has(definition->groups, ';', group) &&
            array_push(library->arena, metrics, definition->name) < 0)
            return -ENOMEM;
    }
    return 0;
}

int library_list_groups(const Library *library, Strings *groups)
{
    Map seen = { 0 };

    FOR_EACH(entry, library->entries) {
        char *list = arena_strdup(library->arena, (*entry)->definition->groups ?: "");
        if (!list)
            return -ENOMEM;
        for (char *group; (group = strsep(&list, ";"));)
            if (*group && !map_get(&seen, group) &&
                (map_put(library->arena, &seen, group, group) < 0 ||
                 array_push(library->arena, groups, group) < 0))
                return -ENOMEM;
    }
    return 0;
}

int library_suggest(const Library *library, const char *name, Error *error)
{
    Suggestion suggestion = { .wanted = name };
    CLEANUP(arena_done) Arena scratch = { 0 };
    Library view = *library;
    Strings groups = { 0 };

    view.arena = &scratch;
    if (library_list_groups(&view, &groups) < 0)
        return -ENOMEM;
    FOR_EACH(group, groups)
        suggestion_offer(&suggestion, *group);
    FOR_EACH(entry, library->entries)
        suggestion_offer(&suggestion, (*entry)->definition->name);
    if (!text_equal_nocase(name, equivalent_groups[0][0]))
        suggestion_offer(&suggestion, equivalent_groups[0][0]);

    suggestion_append(&suggestion, error);
    return 0;
}

int library_expand(const Library *library, const char *name, Strings *metrics, Error *error)
{
    size_t before = metrics->n;

    if ((map_get(&library->by_name, name) && array_push(library->arena, metrics, name) < 0) ||
        add_members(library, name, metrics) < 0)
        return -ENOMEM;

    for (size_t row = 0; row < ELEMENTS(equivalent_groups); row++) {
        const char *const *names = equivalent_groups[row];
        if (!text_equal_nocase(name, names[0]))
            continue;
        for (size_t i = 1; i < ELEMENTS(equivalent_groups[row]) && names[i] && metrics->n == before; i++)
            if (add_members(library, names[i], metrics) < 0)
                return -ENOMEM;
    }
    return metrics->n > before ? 0
                               : error_set(error, -ENOENT, "no metric or group of this name is known here");
}
