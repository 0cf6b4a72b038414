/* The user's metric definitions, which are checked strictly. */
#include <ctype.h>

#include "config/values.h"
#include "core/base/suggest.h"
#include "core/base/text.h"
#include "core/base/typo.h"
#include "core/host/pattern.h"

enum { NAME_LIMIT = 256 };

static const char *const metric_keys[] = {
    "MetricName",
    "MetricExpr",
    "MetricGroup",
    "MetricThreshold",
    "MetricConstraint",
    "ScaleUnit",
    "BriefDescription",
    "PublicDescription",
    "Unit",
    "AggregationMode",
    "MetricgroupNoGroup",
    "DefaultMetricgroupName",
    "ArchStdEvent",
    "CpuId",
};

/* A metric pasted from the kernel's files may have these too. They change nothing about it. */
static const char tolerated_keys[] =
    "AnyThread CollectPEBSRecord Compat ConfigCode Counter CounterHTOff CounterMask Data_LA "
    "DefaultShowEvents "
    "Deprecated EdgeDetect Errata EventCode EventName Experimental ExtSel FCMask Filter Invert MSRIndex "
    "MSRValue PEBS PEBScounters PerPkg PortMask PublicDescrition SampleAfterValue Speculative UMask";

static bool has_key(const cJSON *object, const char *key)
{
    return cJSON_IsObject(object) && cJSON_HasObjectItem(object, key);
}

static bool is_metric(const cJSON *object)
{
    return has_key(object, "MetricName") || has_key(object, "MetricExpr") || has_key(object, "ArchStdEvent");
}

bool is_catalog_entry(const cJSON *value)
{
    return is_metric(value) || has_key(value, "EventName");
}

const char *foreign_format_of(const cJSON *root)
{
    if (has_key(root, "Header") && (has_key(root, "Metrics") || has_key(root, "Events")))
        return "Intel's perfmon";
    if (cJSON_IsObject(cJSON_GetObjectItemCaseSensitive(root, "events")) &&
        cJSON_IsObject(cJSON_GetObjectItemCaseSensitive(root, "metrics")))
        return "Arm's telemetry";
    return NULL;
}

static int check_key(KeyInput *input, const cJSON *field)
{
    Suggestion suggestion = { .wanted = field->string };

    input->culprit = field;
    for (size_t i = 0; i < ELEMENTS(metric_keys); i++) {
        if (!text_equal(field->string, metric_keys[i]))
            suggestion_offer(&suggestion, metric_keys[i]);
        else if (cJSON_IsString(field) || cJSON_IsNull(field))
            return 0;
        else
            return error_set(input->error, -EINVAL, "%s: expected a text, not %s", field->string,
                             json_kind(field));
    }
    if (text_list_has(tolerated_keys, ' ', field->string))
        return 0;
    error_format(input->error, "unknown key '%s' in a metric", field->string);
    suggestion_append(&suggestion, input->error);
    return -EINVAL;
}

static int check_name(const char *name, Error *error)
{
    const char *c = name;

    if (strlen(name) > NAME_LIMIT)
        return error_set(error, -EINVAL, "the name is longer than %d bytes", NAME_LIMIT);
    while (*c && !isalnum((unsigned char)*c))
        c++;
    return *c ? 0 : error_set(error, -EINVAL, "a series name needs an ASCII letter or digit in it");
}

/* In "1 000MB", "1.000.000B" and "1/1024KB", the rest of the number would be taken for the unit. */
static bool continues_number(const char *unit)
{
    const char *operand = *unit && strchr("*/^", *unit) ? unit + 1 : text_after(unit, "\u00d7");

    if (operand && isdigit((unsigned char)operand[strspn(operand, " (*+-")]))
        return true;
    return strspn(unit + (*unit && strchr(".'_", *unit)), "0123456789") >= 3 || *unit == '.' || *unit == ',';
}

static int check_scale_unit(KeyInput *input, const cJSON *field)
{
    static const char wanted[] = "a factor and a unit, such as \"100%\" or \"1.5MB/s\"";
    Unit unit;

    if (unit_parse(&unit, field->valuestring) < 0 || typo_explain(unit.text))
        return number_expected(input, field, wanted);
    const char *typo = tolower((unsigned char)*unit.text) == 'e' ? typo_explain(unit.text + 1) : NULL;
    if (typo)
        return error_set(input->error, -EINVAL, "in the exponent of '%s', %s", field->valuestring, typo);
    if (continues_number(unit.text))
        return error_set(input->error, -EINVAL,
                         "the factor of '%s' must be one number, with no separators or arithmetic",
                         field->valuestring);
    return 0;
}

int check_cpu_id(const char *pattern, Error *error)
{
    static const char beginnings[] = "\\(?(GenuineIntel|AuthenticAMD|HygonGenuine|IBM|0x|\\.\\*).*";

    if (pattern && pattern_is_tame(pattern) && text_match_regex(pattern, beginnings) != 0)
        return 0;
    return error_set(error, -EINVAL,
                     "expected a pattern as in the catalog's mapfile.csv, such as GenuineIntel-6-8F or "
                     "AuthenticAMD-25-.*");
}

static int check_field(KeyInput *input, const cJSON *field)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    const char *key = field->string, *text = cJSON_GetStringValue(field);
    Error *error = input->error;
    Formula formula;

    if (!text || !*text)
        return 0;
    if (text_equal(key, "MetricExpr") || text_equal(key, "MetricThreshold"))
        return formula_parse(&formula, &scratch, text, 0, error);
    if (text_equal(key, "MetricName") || text_equal(key, "ArchStdEvent"))
        return check_name(text, error);
    if (text_equal(key, "CpuId"))
        return check_cpu_id(text, error);
    if (text_equal(key, "ScaleUnit"))
        return check_scale_unit(input, field);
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
    const char *name = entry_text(&entry, "MetricName") ?: entry_text(&entry, "ArchStdEvent");
    if (!name)
        return error_set(input->error, -EINVAL, "a metric needs a MetricName");
    if (!entry_text(&entry, "MetricExpr") && !entry_text(&entry, "ArchStdEvent"))
        return error_set(input->error, -EINVAL, "metric '%s' needs a MetricExpr", name);
    cJSON_ArrayForEach(field, object) {
        input->culprit = field;
        int r = check_field(input, field);
        if (r < 0)
            return error_prefix(input->error, r, "metric '%.100s': %s", name, field->string);
    }
    input->culprit = object;
    return 0;
}

/* "A; B" has the groups A and B. */
static void tidy_groups(char *groups)
{
    char *to = groups;

    for (char *rest = groups, *group; (group = strsep(&rest, ";"));) {
        group = text_trim(group);
        size_t length = strlen(group);
        to = (char *)memmove(to, group, length + 1) + length;
        *to++ = rest ? ';' : '\0';
    }
}

/*
 * Stray blanks would change a series' name or unit. Formulas keep theirs, so that errors have true columns.
 */
static void tidy_fields(cJSON *object)
{
    cJSON *field;

    cJSON_ArrayForEach(field, object) {
        char *text = cJSON_GetStringValue(field);

        if (!text ||
            !text_list_has("MetricName MetricGroup MetricConstraint ScaleUnit Unit AggregationMode CpuId",
                           ' ', field->string))
            continue;
        const char *tidy = typo_tidy(text);
        memmove(text, tidy, strlen(tidy) + 1);
        if (text_equal(field->string, "MetricGroup"))
            tidy_groups(text);
    }
}

static const Definition *find_rival(const Settings *settings, const Definition *definition)
{
    if (!map_get(&settings->defined_names, definition->name))
        return NULL;
    FOR_EACH(other, settings->defined)
        if (text_equal_nocase(other->name, definition->name) &&
            text_equal(other->cpu_id, definition->cpu_id) &&
            (!other->pmu || !definition->pmu || text_equal(other->pmu, definition->pmu)))
            return other;
    return NULL;
}

/* Some of the kernel's files have a metric twice. */
static bool is_repetition(const Definition *a, const Definition *b)
{
    return text_equal(a->formula, b->formula) && text_equal(a->scale_unit, b->scale_unit) &&
           text_equal(a->threshold, b->threshold) && text_equal(a->pmu, b->pmu) &&
           (b->is_offered || !a->is_offered);
}

static int add_metric(KeyInput *input, const cJSON *object, bool is_offered)
{
    Settings *settings = input->settings;
    cJSON *copy = cJSON_Duplicate(object, true);
    Definition definition;

    if (!cJSON_AddItemToArray(is_offered ? settings->library : settings->define, copy))
        return -ENOMEM;
    if (cJSON_IsObject(copy))
        tidy_fields(copy);
    int r = check_metric(input, copy);
    if (r < 0)
        return r;
    if (input->cpu_id && !entry_text(&(Entry){ .json = copy }, "CpuId")) {
        cJSON_DeleteItemFromObject(copy, "CpuId");
        if (!cJSON_AddStringToObject(copy, "CpuId", input->cpu_id))
            return -ENOMEM;
    }
    if (settings->n_define++ >= METRIC_LIMIT)
        return error_set(input->error, -EINVAL, "more than %d metrics are defined", METRIC_LIMIT);
    if (definition_read(&definition, &settings->arena, &(Entry){ .json = copy }, ORIGIN_USER) < 0 ||
        !(definition.where = arena_printf(&settings->arena, "%s:%u", input->file->path, json_line(object))))
        return -ENOMEM;
    definition.is_offered = is_offered;

    const Definition *rival = find_rival(settings, &definition);
    if (rival && !is_repetition(rival, &definition))
        return error_set(
            input->error, -EINVAL,
            "metric '%s' is already defined at %s; if they are for different CPUs, give each a CpuId",
            definition.name, rival->where);
    if (rival)
        return settings_note(settings, arena_printf(&settings->arena,
                                                    "%s: metric '%s' repeats the one at %s, and is skipped",
                                                    definition.where, definition.name, rival->where));
    return map_put(&settings->arena, &settings->defined_names, definition.name, copy)
               ?: array_push(&settings->arena, &settings->defined, definition);
}

/* A list may be pasted into a list, and the kernel's have events among their metrics. */
static int add_entries(KeyInput *input, const cJSON *value, bool are_offered, size_t *n_events)
{
    const cJSON *item;

    if (is_catalog_entry(value) && !is_metric(value)) {
        ++*n_events;
        return 0;
    }
    if (!cJSON_IsArray(value))
        return add_metric(input, value, are_offered);
    cJSON_ArrayForEach(item, value) {
        int r = add_entries(input, item, are_offered, n_events);
        if (r < 0)
            return r;
    }
    return 0;
}

static int read_metrics(KeyInput *input, const cJSON *value, bool are_offered)
{
    size_t n_events = 0;

    int r = add_entries(input, value, are_offered, &n_events);
    if (r < 0 || n_events == 0)
        return r;
    return settings_note(
        input->settings,
        arena_printf(&input->settings->arena,
                     "%s:%u: %zu event%s among the metrics skipped; only the catalog defines events",
                     input->file->path, json_line(value), n_events, text_plural(n_events)));
}

int read_define(KeyInput *input, const cJSON *value)
{
    return read_metrics(input, value, false);
}

int read_library(KeyInput *input, const cJSON *value)
{
    return read_metrics(input, value, true);
}
