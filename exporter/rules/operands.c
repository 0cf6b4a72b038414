/* The first rules of a formula: each operand on each host or cgroup, and which of those go into sums. */
#include "core/base/duration.h"
#include "exporter/prometheus.h"
#include "exporter/rules/translator.h"

#define CGROUP_LABELS "cgroup, nested, unit, pod_uid, container_id"

/* A pod's own cgroup, as the kubelet's cgroupfs and systemd drivers name it. */
#define POD_PATH ".*[/-]pod[0-9a-f_-]+([.]slice)?"

/* A container that its runtime keeps outside the pod's cgroup, which then stays empty. */
#define DETACHED_CONTAINER_PATH ".*-pod[0-9a-f_]+[.]slice:[^/]+"

static void add_info(Translator *translator)
{
    buffer_printf(&translator->expression, "group without (metric) (%s_metric_info{formula=\"%s\"})",
                  translator->prefix, translator->formula.hash);
}

static void add_literal(Translator *translator, const Operand *operand)
{
    buffer_printf(&translator->expression,
                  "sum without (metric, literal) (%s_metric_literal{formula=\"%s\",literal=\"%s\"})",
                  translator->prefix, translator->formula.hash, operand->name);
}

static void add_counter(Translator *translator, const char *family, const Operand *operand)
{
    buffer_printf(&translator->expression, "perfstat_%s_%s_total{event=\"",
                  translator->plan->for_tasks ? "cgroup" : "system", family);
    prometheus_escape(&translator->expression, operand->name, true);
    buffer_add(&translator->expression, "\"}");
}

static void add_rate_while_observed(Translator *translator, const Operand *operand)
{
    buffer_add(&translator->expression, "rate(");
    add_counter(translator, "events", operand);
    buffer_printf(&translator->expression, "[%s]) / (rate(", translator->options->range_text);
    add_counter(translator, "observed_seconds", operand);
    buffer_printf(&translator->expression, "[%s]) > 0)", translator->options->range_text);
}

/* An event's count over the range is its rate while observed, times the length. */
static void add_length(Translator *translator, const Operand *operand)
{
    buffer_add(&translator->expression, " * ");
    buffer_add_number(&translator->expression, operand->factor * (double)translator->options->range / SECOND);
}

static void add_host_count(Translator *translator, const Operand *operand)
{
    bool is_core = fleet_is_core_operand(&translator->formula, operand);

    add_info(translator);
    buffer_add(&translator->expression,
               is_core ? " * ignoring (formula, event) ("
                       : " * ignoring (formula, pmu) group_left sum without (event, pmu) (");
    add_rate_while_observed(translator, operand);
    buffer_add(&translator->expression, ")");
    add_length(translator, operand);
}

/* A cgroup that is no longer served still has a rate, which would be added to that of its successor. */
static void add_cgroup_count(Translator *translator, const Operand *operand)
{
    bool is_core = fleet_is_core_operand(&translator->formula, operand);
    const char *pmu = is_core ? "" : ", pmu";

    buffer_printf(&translator->expression, "sum without (event%s) (", pmu);
    add_rate_while_observed(translator, operand);
    buffer_add(&translator->expression, " and ");
    add_counter(translator, "events", operand);
    buffer_printf(&translator->expression,
                  ") * ignoring (formula%s, " CGROUP_LABELS ") group_left (formula%s) ", pmu, pmu);
    add_info(translator);
    add_length(translator, operand);
}

static size_t first_operand(const Recipe *recipe, unsigned kind)
{
    for (size_t i = 0; i < recipe->program.n_operands; i++)
        if (recipe->operands[i].kind == kind)
            return i;
    return NO_INDEX;
}

/* 1 for each cgroup that the formula is about. Its events' rules must come before this. */
static void add_cgroups(Translator *translator)
{
    size_t event = first_operand(translator->recipe, OPERAND_INPUT);

    buffer_add(&translator->expression, "group without (step) (");
    if (event != NO_INDEX) {
        translator_add_step_record(translator, "operand", event);
    } else {
        buffer_add(&translator->expression,
                   "perfstat_cgroup_cpu_seconds_total * ignoring (formula, pmu, " CGROUP_LABELS
                   ") group_left (formula, pmu) ");
        add_info(translator);
    }
    buffer_add(&translator->expression, ")");
}

static void write_host_operand(Translator *translator, size_t index)
{
    const Operand *operand = &translator->recipe->operands[index];

    if (operand->kind == OPERAND_CENSUS)
        add_literal(translator, operand);
    else
        add_host_count(translator, operand);
    translator_finish_rule(translator, "step", "operand", index);
}

static void write_cgroup_operand(Translator *translator, size_t index)
{
    const Operand *operand = &translator->recipe->operands[index];

    if (operand->kind == OPERAND_CENSUS) {
        add_cgroups(translator);
        buffer_add(&translator->expression, " * ignoring (" CGROUP_LABELS ") group_left () ");
        add_literal(translator, operand);
    } else {
        add_cgroup_count(translator, operand);
    }
    translator_finish_rule(translator, "step", "operand", index);
}

static void write_complete(Translator *translator)
{
    size_t n = 0;

    for (size_t i = 0; i < translator->recipe->program.n_operands; i++)
        n += translator->recipe->operands[i].kind != OPERAND_DURATION;

    if (n > 0) {
        buffer_add(&translator->expression, "group without (step) (count without (step) (");
        translator_add_step_record(translator, "operand", NO_INDEX);
        buffer_printf(&translator->expression, ") == %zu)", n);
    } else if (translator->plan->for_tasks) {
        add_cgroups(translator);
    } else {
        add_info(translator);
    }
    translator_finish_rule(translator, "step", MEMBERS_ALL, NO_INDEX);
}

static void add_complete_cgroups(Translator *translator, const char *matchers)
{
    buffer_printf(&translator->expression, "step:%s_" MEMBERS_ALL ":rate%s{formula=\"%s\",%s}",
                  translator->prefix, translator->options->range_text, translator->formula.hash, matchers);
}

/*
 * A service's own cgroup is the one named after it, and includes any below. `nested` cannot tell which that
 * is, because the slice above may be exported too.
 */
static void write_services(Translator *translator)
{
    add_complete_cgroups(translator, "unit=~\".+[.]service\"");
    buffer_add(&translator->expression, " and label_replace(");
    add_complete_cgroups(translator, "cgroup=~\".+[.]service\"");
    buffer_add(&translator->expression, ", \"unit\", \"$1\", \"cgroup\", \".*/_?(.*)\")");
    translator_finish_rule(translator, "step", MEMBERS_SERVICES, NO_INDEX);
}

/* A pod's own cgroup, or failing that its containers'. Those share their CPUs, so #num_* cannot be summed. */
static void write_pods(Translator *translator)
{
    static const char otherwise[] = " or ignoring (cgroup, nested, unit, container_id) ";
    bool sums_containers = first_operand(translator->recipe, OPERAND_CENSUS) == NO_INDEX;

    if (sums_containers) {
        add_complete_cgroups(translator, "pod_uid!=\"\",cgroup=~\"" DETACHED_CONTAINER_PATH "\"");
        buffer_add(&translator->expression, otherwise);
    }
    add_complete_cgroups(translator, "pod_uid!=\"\",cgroup=~\"" POD_PATH "\"");
    if (sums_containers) {
        buffer_add(&translator->expression, otherwise);
        add_complete_cgroups(translator, "pod_uid!=\"\",cgroup=~\"" POD_PATH "/[^/]+\"");
    }
    translator_finish_rule(translator, "step", MEMBERS_PODS, NO_INDEX);
}

void translator_write_operands(Translator *translator)
{
    const Recipe *recipe = translator->recipe;
    size_t n = recipe->program.n_operands;

    if (!translator->plan->for_tasks) {
        for (size_t i = 0; i < n; i++)
            if (recipe->operands[i].kind != OPERAND_DURATION)
                write_host_operand(translator, i);
        write_complete(translator);
        return;
    }

    for (size_t i = 0; i < n; i++)
        if (recipe->operands[i].kind == OPERAND_INPUT)
            write_cgroup_operand(translator, i);
    for (size_t i = 0; i < n; i++)
        if (recipe->operands[i].kind == OPERAND_CENSUS)
            write_cgroup_operand(translator, i);
    write_complete(translator);
    write_services(translator);
    write_pods(translator);
}
