/* perfstatctl rules: Prometheus recording rules for the configured metrics, as this host's CPU has them. */
#include "exporter/rules.h"

#include <stdio.h>
#include <sys/stat.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/ctl/local.h"
#include "daemon/log.h"

#define HEADER "# Written by perfstatctl rules.\n"

static int check_grouping(const char *labels, Error *error)
{
    if (!text_matches_regex(labels, "[a-zA-Z_][a-zA-Z0-9_]*(,[a-zA-Z_][a-zA-Z0-9_]*)*"))
        return error_set(error, -EINVAL, "--by: expected label names such as cluster,rack, not '%s'", labels);
    if (text_matches_regex(labels,
                           "(.*,)?(formula|step|metric|literal|event)(,.*)?|instance|fleet|operand|complete"))
        return error_set(error, -EINVAL, "--by: '%s' has a name that the rules use themselves", labels);
    return 0;
}

static int read_options(const Invocation *invocation, RuleOptions *options)
{
    *options = (RuleOptions){ .range_text = invocation->range ?: "5m", .groupings = invocation->groupings };
    if (!text_matches_regex(options->range_text, "[1-9][0-9]*[smh]") ||
        duration_parse(options->range_text, &options->range) < 0)
        return error_set(invocation->error, -EINVAL,
                         "--range: expected a time such as 90s, 5m or 1h, not '%s'", options->range_text);
    if (!(invocation->settings->scopes & SCOPE_BIT(SCOPE_SYSTEM)))
        return error_set(invocation->error, -EINVAL,
                         "the rules need the counters of the system scope, which 'scopes' leaves out");
    if (invocation->json)
        return error_set(invocation->error, -EINVAL, "rules are written in YAML, and not in JSON");

    FOR_EACH(labels, options->groupings) {
        int r = check_grouping(*labels, invocation->error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int save(const char *directory, const char *series, const char *hash, Buffer *group, Error *error)
{
    char path[PATH_MAX];

    mkdir(directory, 0777);
    snprintf(path, sizeof(path), "%s/%s-%s.yml", directory, series, hash);
    FILE *file = buffer_text(group) ? fopen(path, "we") : NULL;
    bool written = file && fprintf(file, HEADER "groups:\n%s", group->data) > 0;
    if (!file || fclose(file) != 0 || !written)
        return error_set(error, -EIO, "cannot write %s: %m", path);
    buffer_clear(group);
    return 0;
}

static void report_omission(Buffer *comments, const Metric *metric, const char *why)
{
    Error line;

    error_format(&line, "no rules for %s%s%s: %s", metric->name, metric->pmu ? " on " : "", metric->pmu ?: "",
                 why);
    log_warning("%s", line.message);
    for (char *c = line.message; *c; c++)
        *c = *c >= ' ' && *c <= '~' ? *c : '?';
    buffer_printf(comments, "# %s\n", line.message);
}

int command_rules(Invocation *invocation)
{
    CLEANUP(setup_done) Setup setup = { 0 };
    CLEANUP(buffer_done) Buffer groups = { 0 }, comments = { 0 };
    Strings written = { 0 };
    RuleOptions options;

    int r = read_options(invocation, &options);
    if (r >= 0)
        r = local_setup(&setup, invocation, false);
    if (r < 0)
        return r;

    for (size_t i = 0; r == 0 && i < setup.plan->metrics.n && !setup.plan->metrics.items[i].hidden; i++) {
        const Metric *metric = &setup.plan->metrics.items[i];
        const char *series = setup.series.by_metric[i];
        FleetFormula formula = { .obstacle = metric->availability.detail };

        if (metric->availability.reason == REASON_OK)
            formula = fleet_formula(setup.plan, metric, series);
        if (formula.obstacle)
            report_omission(&comments, metric, formula.obstacle);
        if (formula.obstacle || strings_have(&written, formula.hash))
            continue;

        rules_write_group(&groups, setup.plan, metric, series, &options);
        r = strings_add(&invocation->line.arena, &written, formula.hash);
        if (r == 0 && invocation->output)
            r = save(invocation->output, series, formula.hash, &groups, invocation->error);
    }
    if (r < 0 || invocation->output)
        return r;
    if (!buffer_text(&comments) || !buffer_text(&groups))
        return -ENOMEM;
    return printf(HEADER "%sgroups:%s\n%s", comments.data, written.n > 0 ? "" : " []", groups.data) < 0
               ? negative_errno()
               : 0;
}
