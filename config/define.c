/* Metric definitions: the user's, which are checked strictly, and the built-in ones. */
#include <ctype.h>

#include "config/keys.h"
#include "core/base/suggest.h"
#include "core/base/text.h"

extern const char built_in_metrics_json[];

static const char *const metric_keys[] = {
    "MetricName",       "MetricExpr",         "MetricGroup",
    "MetricThreshold",  "MetricConstraint",   "ScaleUnit",
    "BriefDescription", "PublicDescription",  "Unit",
    "AggregationMode",  "MetricgroupNoGroup", "DefaultMetricgroupName",
};

/* A metric pasted from the kernel's files may have these too. They change nothing about it. */
#define TOLERATED_KEYS                                                                                   \
    "Compat Counter DefaultShowEvents Deprecated EventCode EventName Experimental FCMask Filter PerPkg " \
    "PortMask "                                                                                          \
    "PublicDescrition UMask"

static int check_key(KeyInput *input, const cJSON *field)
{
    Suggestion suggestion = { .wanted = field->string };

    input->culprit = field;
    for (size_t i = 0; i < ELEMENTS(metric_keys); i++) {
        if (!text_equal(field->string, metric_keys[i]))
            suggestion_offer(&suggestion, metric_keys[i]);
        else if (cJSON_IsString(field))
            return 0;
        else
            return error_set(input->error, -EINVAL, "%s: expected a text, not %s", field->string,
                             json_kind(field));
    }
    if (text_list_has(TOLERATED_KEYS, ' ', field->string))
        return 0;
    error_format(input->error, "unknown key '%s' in a metric", field->string);
    suggestion_append(&suggestion, input->error);
    return -EINVAL;
}

static bool is_usable_name(const char *text)
{
    if (isspace((unsigned char)text[0]) || isspace((unsigned char)text[strlen(text) - 1]))
        return false;
    while (*text && !isalnum((unsigned char)*text))
        text++;
    return *text;
}

static int check_field(const cJSON *field, Error *error)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    const char *key = field->string, *text = cJSON_GetStringValue(field);
    Formula formula;
    Unit unit;

    if (!text || !*text)
        return 0;
    if (text_equal(key, "MetricExpr") || text_equal(key, "MetricThreshold"))
        return formula_parse(&formula, &scratch, text, 0, error);
    if (text_equal(key, "MetricName") && !is_usable_name(text))
        return error_set(error, -EINVAL,
                         "a series name needs an ASCII letter or digit in it, and no blank around it");
    if (text_equal(key, "ScaleUnit") && unit_parse(&unit, text) < 0)
        return error_set(error, -EINVAL,
                         "expected a factor and a unit, such as \"100%%\" or \"1.5MB/s\", not '%s'", text);
    if (text_equal(key, "MetricConstraint") && constraint_parse(text) < 0)
        return error_set(error, -EINVAL,
                         "expected NO_GROUP_EVENTS, NO_GROUP_EVENTS_NMI, NO_GROUP_EVENTS_SMT or "
                         "NO_THRESHOLD_AND_NMI, not '%s'",
                         text);
    if (text_equal(key, "AggregationMode") && repetition_parse(text) < 0)
        return error_set(error, -EINVAL, "expected PerChip or PerCore, not '%s'", text);
    return 0;
}

static int check_metric(KeyInput *input, const cJSON *object)
{
    const Entry entry = { .json = object };
    const cJSON *field;

    input->culprit = object;
    if (!cJSON_IsObject(object))
        return error_set(input->error, -EINVAL, "expected an object with MetricName and MetricExpr, not %s",
                         json_kind(object));
    cJSON_ArrayForEach(field, object) {
        int r = check_key(input, field);
        if (r < 0)
            return r;
    }

    input->culprit = object;
    const char *name = entry_text(&entry, "MetricName");
    if (!name)
        return error_set(input->error, -EINVAL, "a metric needs a MetricName");
    if (!entry_text(&entry, "MetricExpr"))
        return error_set(input->error, -EINVAL, "metric '%s' needs a MetricExpr", name);
    cJSON_ArrayForEach(field, object) {
        input->culprit = field;
        int r = check_field(field, input->error);
        if (r < 0)
            return error_prefix(input->error, r, "metric '%s': %s", name, field->string);
    }
    input->culprit = object;
    return 0;
}

static int add_metric(KeyInput *input, const cJSON *object)
{
    Settings *settings = input->settings;
    Definition definition;

    int r = check_metric(input, object);
    if (r < 0)
        return r;
    cJSON *copy = cJSON_Duplicate(object, true);
    if (!cJSON_AddItemToArray(settings->define, copy) ||
        definition_read(&definition, &settings->arena, &(Entry){ .json = copy }, ORIGIN_USER) < 0)
        return -ENOMEM;

    FOR_EACH(other, settings->defined)
        if (text_equal_nocase(other->name, definition.name) &&
            (!other->pmu || !definition.pmu || text_equal(other->pmu, definition.pmu)))
            return error_set(input->error, -EINVAL, "metric '%s' is already defined at %s", definition.name,
                             other->where);

    definition.where =
        arena_printf(&settings->arena, "%s:%u", input->file->path, json_file_line(input->file, object));
    return definition.where ? array_push(&settings->arena, &settings->defined, definition) : -ENOMEM;
}

int read_define(KeyInput *input, const cJSON *value)
{
    const cJSON *object;

    if (!cJSON_IsArray(value))
        return add_metric(input, value);
    cJSON_ArrayForEach(object, value) {
        int r = add_metric(input, object);
        if (r < 0)
            return r;
    }
    return 0;
}

/* A built-in metric lists its Ways: definitions that inherit its other fields, the best one first. */
int read_built_in_metrics(Settings *settings)
{
    const cJSON *metric, *way;

    settings->built_in_json = cJSON_Parse(built_in_metrics_json);
    if (!settings->built_in_json)
        return -ENOMEM;

    cJSON_ArrayForEach(metric, settings->built_in_json) {
        const cJSON *ways = cJSON_GetObjectItemCaseSensitive(metric, "Ways");

        cJSON_ArrayForEach(way, ways) {
            Definition definition;
            if (definition_read(&definition, &settings->arena, &(Entry){ way, metric }, ORIGIN_BUILT_IN) <
                    0 ||
                array_push(&settings->arena, &settings->built_in, definition) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}
