#include "daemon/ctl/local.h"

#include "daemon/common/debug_kernel.h"

int local_read_machine(Machine *machine, const Invocation *invocation, const char *capture)
{
    return machine_read_capture(machine, capture, debug_kernel(), invocation->settings, invocation->error);
}

int local_plan_make(LocalPlan *local, const Invocation *invocation, bool survey)
{
    const Settings *settings = invocation->settings;

    int r = local_read_machine(&local->machine, invocation, local->capture);
    if (r >= 0 && survey)
        r = machine_survey(&local->machine, settings, &local->plan, invocation->error);
    else if (r >= 0)
        r = machine_plan_host(&local->machine, settings, &local->plan, invocation->error);
    if (r >= 0 && survey)
        r = series_check_names(local->plan, invocation->error);
    else if (r >= 0)
        r = series_check(local->plan, settings->scopes, settings->cgroups.limit, invocation->error);
    if (r < 0)
        return r;

    local->series = series_cache_get(&local->cache, local->plan->schema);
    if (local->plan->cgroups)
        local->cgroup_series = series_cache_get(&local->cache, local->plan->cgroups->schema);
    return !local->series || (local->plan->cgroups && !local->cgroup_series) ? -ENOMEM : 0;
}

void local_plan_done(LocalPlan *local)
{
    series_cache_clear(&local->cache);
    plan_unref(STEAL(local->plan));
    machine_done(&local->machine);
}

static int refuse(const Plan *plan, const char *name, Availability availability, Error *error)
{
    error_format(error, "%s: %s", name, availability.detail);
    if (!plan->catalog_model)
        FOR_EACH(note, plan->notes)
            error_append(error, "\n  %s", *note);
    return -EINVAL;
}

int local_refuse_unknown(const Plan *plan, Error *error)
{
    FOR_EACH(metric, plan->metrics)
        if (metric->availability.reason == REASON_UNKNOWN)
            return refuse(plan, metric->name, metric->availability, error);
    FOR_EACH(event, plan->events)
        if (event->availability.reason == REASON_UNKNOWN)
            return refuse(plan, event->name, event->availability, error);
    return 0;
}

static bool measures_anything(const Plan *plan)
{
    FOR_EACH(metric, plan->metrics)
        if (metric->availability.reason == REASON_OK)
            return true;
    return plan->groups.n > 0;
}

int local_check_for_stat(const Plan *plan, Error *error)
{
    int r = local_refuse_unknown(plan, error);
    if (r < 0)
        return r;
    plan_log(plan);
    if (!measures_anything(plan))
        return error_set(error, -ENODEV, "nothing that was asked for can be measured here");
    return 0;
}
