/* perfstatctl rules: Prometheus recording rules for the configured metrics, as this host's CPU, or each
 * captured one, has them. */
#include "exporter/rules/rules.h"

#include <stdio.h>
#include <sys/stat.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/common/log.h"
#include "daemon/ctl/local.h"
#include "daemon/ctl/output.h"

#define HEADER "# Written by perfstatctl rules.\n"

/*
 * One group of rules. Those of all metrics together can be large, so each is written before the next is made.
 */
typedef struct RuleGroup {
    const Plan *plan;
    const Metric *metric; /* NULL for the total over all formulas of the series */
    const char *series;
    FleetFormula formula;
} RuleGroup;

typedef ARRAY(RuleGroup) RuleGroups;

static int check_grouping(const char *labels, Error *error)
{
    if (text_match_regex(labels, "[a-zA-Z_][a-zA-Z0-9_]*(,[a-zA-Z_][a-zA-Z0-9_]*)*") <= 0)
        return error_set(error, -EINVAL, "--by: expected label names such as cluster,rack, not '%s'", labels);
    if (text_match_regex(
            labels, "(.*,)?(formula|step|metric|literal|event)(,.*)?|instance|fleet|operand|complete") > 0)
        return error_set(error, -EINVAL, "--by: '%s' has a name that the rules use themselves", labels);
    return 0;
}

static int add_grouping(Arena *arena, Strings *groupings, const char *labels, Error *error)
{
    if (strings_have(groupings, labels))
        return 0;

    const char *name = rules_level_name(arena, labels);
    FOR_EACH(earlier, *groupings) {
        const char *taken = rules_level_name(arena, *earlier);

        if (!name || !taken)
            return -ENOMEM;
        if (text_equal(name, taken))
            return error_set(error, -EINVAL, "--by: the rules for '%s' and '%s' would have one name",
                             *earlier, labels);
    }
    return check_grouping(labels, error) ?: array_push(arena, groupings, labels);
}

static int read_options(Invocation *invocation, RuleOptions *options)
{
    *options = (RuleOptions){ .range_text = invocation_flag(invocation, "range") ?: "5m" };
    if (text_match_regex(options->range_text, "[1-9][0-9]*[smh]") <= 0 ||
        duration_parse(options->range_text, &options->range) < 0)
        return error_set(invocation->error, -EINVAL,
                         "--range: expected a time such as 90s, 5m or 1h, not '%s'", options->range_text);
    if (!(invocation->settings->scopes & SCOPE_BIT(SCOPE_SYSTEM)))
        return error_set(invocation->error, -EINVAL,
                         "the rules need the counters of the system scope, which 'scopes' leaves out");
    if (invocation->json)
        return error_set(invocation->error, -EINVAL, "rules are written in YAML, and not in JSON");

    FOR_EACH(labels, *invocation_flag_values(invocation, "by")) {
        int r = add_grouping(&invocation->line.arena, &options->groupings, *labels, invocation->error);
        if (r < 0)
            return r;
    }
    return 0;
}

static void report_omission(Buffer *comments, const char *host, const Plan *plan, const Metric *metric,
                            const char *why)
{
    Error line;

    error_format(&line, "%s%sno rules for %s%s%s%s: %s", host ?: "", host ? ": " : "", metric->name,
                 plan->for_tasks ? " per cgroup" : "", metric->pmu ? " on " : "", metric->pmu ?: "", why);
    log_warning("%s", line.message);
    for (char *c = line.message; *c; c++)
        *c = *c >= ' ' && *c <= '~' ? *c : '?';
    buffer_printf(comments, "# %s\n", line.message);
}

/* Hosts that have a formula in common need its rules once. */
static int add_once(Arena *arena, RuleGroups *groups, RuleGroup group)
{
    FOR_EACH(other, *groups)
        if (other->plan->for_tasks == group.plan->for_tasks && !other->metric == !group.metric &&
            (group.metric ? text_equal(other->formula.hash, group.formula.hash)
                          : text_equal(other->series, group.series)))
            return 0;
    return array_push(arena, groups, group);
}

static int choose_groups(Arena *arena, const char *host, const Plan *plan, const SeriesNames *names,
                         RuleGroups *groups, Buffer *comments)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < plan->metrics.n && !plan->metrics.items[i].hidden; i++) {
        const Metric *metric = &plan->metrics.items[i];
        RuleGroup group = { plan, metric, names->by_metric[i], { .obstacle = metric->availability.detail } };

        if (metric->availability.reason == REASON_OK &&
            fleet_formula(&group.formula, plan->schema, metric, group.series) < 0)
            return -ENOMEM;
        if (group.formula.obstacle) {
            report_omission(comments, host, plan, metric, group.formula.obstacle);
            continue;
        }
        r = add_once(arena, groups, group);
        if (r == 0 && group.formula.is_summed)
            r = add_once(arena, groups, (RuleGroup){ .plan = plan, .series = group.series });
    }
    return r;
}

static int save(const char *directory, const RuleGroup *group, Buffer *text, Error *error)
{
    char path[PATH_MAX];

    mkdir(directory, 0777);
    snprintf(path, sizeof(path), "%s/%s%s-%s.yml", directory, group->plan->for_tasks ? "cgroup_" : "",
             group->series, group->metric ? group->formula.hash : "total");
    return output_save(path, text, error);
}

static int write_group(const char *directory, const RuleGroup *group, const RuleOptions *options,
                       Error *error)
{
    CLEANUP(buffer_done) Buffer text = { 0 };

    if (directory)
        buffer_add(&text, HEADER "groups:\n");
    if (group->metric)
        rules_write_group(&text, group->plan, group->metric, group->series, options);
    else
        rules_write_total(&text, group->series, options);
    if (!buffer_text(&text))
        return -ENOMEM;
    if (directory)
        return save(directory, group, &text, error);
    return fputs(text.data, stdout) < 0 ? negative_errno() : 0;
}

typedef struct Hosts {
    LocalPlan *plans;
    size_t n;
} Hosts;

static void hosts_done(Hosts *hosts)
{
    for (size_t i = 0; hosts->plans && i < hosts->n; i++)
        local_plan_done(&hosts->plans[i]);
    free(hosts->plans);
}

static int command_rules(Invocation *invocation)
{
    const Strings *captures = invocation_flag_values(invocation, "host");
    const char *directory = invocation_flag(invocation, "output");
    Arena *arena = &invocation->line.arena;
    CLEANUP(hosts_done) Hosts hosts = { .n = MAX(captures->n, (size_t)1) };
    CLEANUP(buffer_done) Buffer comments = { 0 };
    RuleGroups groups = { 0 };
    RuleOptions options;

    hosts.plans = calloc(hosts.n, sizeof(*hosts.plans));
    int r = hosts.plans ? read_options(invocation, &options) : -ENOMEM;
    for (size_t i = 0; r >= 0 && i < hosts.n; i++) {
        LocalPlan *local = &hosts.plans[i];
        const char *host = captures->n > 0 ? captures->items[i] : NULL;

        local->capture = host;
        r = local_plan_make(local, invocation, false);
        if (r >= 0)
            r = choose_groups(arena, host, local->plan, local->series, &groups, &comments);
        if (r >= 0 && local->plan->cgroups)
            r = choose_groups(arena, host, local->plan->cgroups, local->cgroup_series, &groups, &comments);
    }
    if (r < 0)
        return r;
    if (!buffer_text(&comments))
        return -ENOMEM;

    if (!directory && printf(HEADER "%sgroups:%s\n", comments.data, groups.n > 0 ? "" : " []") < 0)
        return negative_errno();
    for (size_t i = 0; r >= 0 && i < groups.n; i++)
        r = write_group(directory, &groups.items[i], &options, invocation->error);
    return r;
}

static const Flag rules_flags[] = {
    { "by", 0, "LABELS", .help = "also group by these target labels, such as cluster,rack; may be repeated" },
    { "range", 0, "TIME", .help = "the range of the rates (5m)" },
    { "host", 0, "FILE", .help = "cover the host that 'perfstatctl capture' has saved; may be repeated" },
    { "output", 'o', "DIR", .help = "write a file for each formula into DIR" },
    { 0 },
};

const Command rules_command = {
    .name = "rules",
    .usage = "[--by LABELS]... [--range TIME] [--host FILE]... [--output DIR]",
    .summary = "Write Prometheus recording rules for the configured metrics",
    .flags = rules_flags,
    .settings = SETTINGS_LOADED,
    .run = command_rules,
};
