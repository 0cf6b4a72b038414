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

int library_build(Library *library, Arena *arena, const PlanRequest *request, const Catalog *catalog)
{
    const Definitions *sources[N_ORIGINS] = { &request->defined, &request->built_in, &catalog->metrics };

    *library = (Library){ .arena = arena };
    for (Origin origin = 0; origin < N_ORIGINS; origin++)
        FOR_EACH(given, *sources[origin]) {
            const Definition *definition = complete(arena, given, catalog);

            if (definition && definition->standard && !definition->formula)
                continue;
            if (definition && origin != ORIGIN_BUILT_IN)
                definition = correct(arena, definition, &request->corrections);
            if (!definition || add(library, definition) < 0)
                return -ENOMEM;
        }
    return 0;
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
