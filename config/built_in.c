/* The data that is compiled into the programs: built-in-metrics.json, corrections.json and topdown.json. */
#include "config/keys.h"

extern const char built_in_metrics_json[], corrections_json[], topdown_json[];

static const cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

/* A metric lists its Ways: definitions that inherit its other fields, the best one first. */
static int read_metrics(Settings *settings)
{
    const cJSON *metric, *way;

    cJSON_ArrayForEach(metric, settings->built_in_json)
        cJSON_ArrayForEach(way, member(metric, "Ways")) {
            Definition definition;

            int r = definition_read(&definition, &settings->arena, &(Entry){ way, metric }, ORIGIN_BUILT_IN);
            if (r < 0 || array_push(&settings->arena, &settings->built_in, definition) < 0)
                return -ENOMEM;
        }
    return 0;
}

/* A fault has a Reason, and the Metrics that have it. Each of those lists the formulas that it Replaces. */
static int read_corrections(Settings *settings)
{
    const cJSON *fault, *metric, *original;

    cJSON_ArrayForEach(fault, settings->corrections_json)
        cJSON_ArrayForEach(metric, member(fault, "Metrics"))
            cJSON_ArrayForEach(original, member(metric, "Replaces")) {
                const Entry entry = { metric, fault };
                Correction correction = {
                    .name = entry_text(&entry, "MetricName"),
                    .original = original->valuestring,
                    .formula = entry_text(&entry, "MetricExpr"),
                    .reason = entry_text(&entry, "Reason"),
                    .scale_unit = entry_text(&entry, "ScaleUnit"),
                };

                if (array_push(&settings->arena, &settings->corrections, correction) < 0)
                    return -ENOMEM;
            }
    return 0;
}

/* An entry is about several Nodes, which are the same thing on different CPUs. */
static int read_node_notes(Settings *settings)
{
    const cJSON *item, *name;

    cJSON_ArrayForEach(item, settings->topdown_json)
        cJSON_ArrayForEach(name, member(item, "Nodes")) {
            const Entry entry = { .json = item };
            NodeNote note = {
                .name = name->valuestring,
                .title = entry_text(&entry, "Title"),
                .meaning = entry_text(&entry, "Meaning"),
                .sample_with = entry_text(&entry, "SampleWith"),
                .threshold = entry_number(&entry, "Threshold"),
                .is_root = cJSON_IsTrue(member(item, "IsRoot")),
                .overlaps = cJSON_IsTrue(member(item, "Overlaps")),
            };

            if (array_push(&settings->arena, &settings->node_notes, note) < 0)
                return -ENOMEM;
        }
    return 0;
}

int read_built_in_data(Settings *settings)
{
    settings->built_in_json = cJSON_Parse(built_in_metrics_json);
    settings->corrections_json = cJSON_Parse(corrections_json);
    settings->topdown_json = cJSON_Parse(topdown_json);
    if (!settings->built_in_json || !settings->corrections_json || !settings->topdown_json)
        return -ENOMEM;
    return read_metrics(settings) ?: read_corrections(settings) ?: read_node_notes(settings);
}
