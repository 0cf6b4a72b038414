#include "core/catalog/definition.h"

#include "core/base/text.h"

int constraint_parse(const char *text)
{
    if (!text)
        return CONSTRAINT_NONE;
    if (text_equal(text, "NO_GROUP_EVENTS"))
        return CONSTRAINT_ALWAYS;
    if (text_equal(text, "NO_GROUP_EVENTS_NMI") || text_equal(text, "NO_NMI_WATCHDOG"))
        return CONSTRAINT_NMI;
    if (text_equal(text, "NO_GROUP_EVENTS_SMT"))
        return CONSTRAINT_SMT;
    return text_equal(text, "NO_THRESHOLD_AND_NMI") ? CONSTRAINT_THRESHOLD_AND_NMI : -EINVAL;
}

int repetition_parse(const char *text)
{
    if (!text)
        return REPEAT_NEVER;
    if (text_equal(text, "PerChip"))
        return REPEAT_PER_CHIP;
    return text_equal(text, "PerCore") ? REPEAT_PER_CORE : -EINVAL;
}

const char *origin_name(Origin origin)
{
    return origin == ORIGIN_USER ? "define" : origin == ORIGIN_BUILT_IN ? "built-in" : "catalog";
}

/* Intel's descriptions end in "Sample with: A;B", and perhaps then ". Related metrics: ...". */
static int read_hint(Definition *definition, Arena *arena, const Entry *entry)
{
    static const char marker[] = "Sample with: ";
    const char *found = strstr(entry_text(entry, "PublicDescription") ?: "", marker);

    if (!found)
        return 0;
    found += strlen(marker);
    size_t length = strcspn(found, " ");
    definition->sample_with = arena_strndup(arena, found, length - (length > 0 && found[length - 1] == '.'));
    return definition->sample_with ? 0 : -ENOMEM;
}

int definition_read(Definition *definition, Arena *arena, const Entry *entry, Origin origin)
{
    int constraint = constraint_parse(entry_text(entry, "MetricConstraint"));
    int repetition = repetition_parse(entry_text(entry, "AggregationMode"));

    *definition = (Definition){
        .name = entry_text(entry, "MetricName"),
        .formula = entry_text(entry, "MetricExpr"),
        .description = entry_description(entry),
        .groups = entry_text(entry, "MetricGroup"),
        .scale_unit = entry_text(entry, "ScaleUnit"),
        .threshold = entry_text(entry, "MetricThreshold"),
        .constraint = constraint < 0 ? CONSTRAINT_NONE : (Constraint)constraint,
        .repetition = repetition < 0 ? REPEAT_NEVER : (Repetition)repetition,
        .origin = origin,
    };
    if (origin == ORIGIN_USER) {
        definition->standard = entry_text(entry, "ArchStdEvent");
        definition->name = definition->name ?: definition->standard;
    }
    if (origin != ORIGIN_CATALOG)
        definition->cpu_id = entry_text(entry, "CpuId");
    if (origin == ORIGIN_BUILT_IN) {
        definition->not_for = entry_text(entry, "NotFor");
        definition->level = entry_text(entry, "Level");
        definition->follows = entry_text(entry, "Follows");
        definition->lacks = entry_text(entry, "Lacks");
    }
    return read_hint(definition, arena, entry) ?: entry_pmu(entry, arena, &definition->pmu);
}

int definition_adopt(Definition *definition, Arena *arena)
{
    const char **texts[] = { &definition->name,       &definition->formula,    &definition->description,
                             &definition->groups,     &definition->scale_unit, &definition->threshold,
                             &definition->sample_with };

    assert(definition->origin == ORIGIN_CATALOG);
    for (size_t i = 0; i < ELEMENTS(texts); i++)
        if (arena_adopt(arena, texts[i]) < 0)
            return -ENOMEM;
    return 0;
}
