#include "daemon/ctl/local.h"

int local_setup(Setup *setup, const Invocation *invocation, bool survey)
{
    return setup_build_once(setup, invocation->settings, survey, invocation->error);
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
    setup_report(plan);
    return measures_anything(plan)
               ? 0
               : error_set(error, -ENODEV, "nothing that was asked for can be measured here");
}
