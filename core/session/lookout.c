/* Looks out for rivals: other programs that count a task, and so need room on the core PMU. */
#include "core/base/log.h"
#include "core/session/internal.h"

void lookout_done(Lookout *lookout)
{
    wakeup_remove(&lookout->arrivals);
    rivals_free(STEAL(lookout->rivals));
}

static int begin_looking(Lookout *lookout, Session *session, Error *error)
{
    int r = rivals_new(&lookout->rivals, error);
    if (r < 0)
        return r;

    lookout->arrivals = (Wakeup){ .fd = rivals_descriptor(lookout->rivals), .session = session };
    return wakeup_add(&lookout->arrivals);
}

void lookout_follow_plan(Lookout *lookout, Session *session, const Plan *plan)
{
    Error why = { "" };

    if (!plan_uses_core_pmu(plan)) {
        log_debug("not looking out for other programs that count: the plan leaves them the core PMU");
        lookout_done(lookout);
        return;
    }
    if (!plan->reader.may_use_bpf) {
        log_debug("not looking out for other programs that count: that takes BPF");
        lookout_done(lookout);
        return;
    }
    if (lookout->rivals || lookout->is_impossible)
        return;

    int r = begin_looking(lookout, session, &why);
    if (r >= 0)
        return;
    lookout_done(lookout);
    lookout->is_impossible = !is_shortage(r);
    log_info(
        "other programs that count a process get only the counters that are left over, unless they run under "
        "'perfstatctl pause': %s",
        error_message(&why, r));
}

TaskDemand lookout_find_demand(Lookout *lookout)
{
    if (!lookout->rivals)
        return TASKS_NOT_COUNTED;

    bool have_arrived = rivals_have_arrived(lookout->rivals);
    if (!rivals_are_counting(lookout->rivals))
        return TASKS_NOT_COUNTED;
    return have_arrived ? TASKS_NEWLY_COUNTED : TASKS_COUNTED;
}

void lookout_set_muted(Lookout *lookout, bool is_muted)
{
    if (!lookout->rivals)
        return;

    /* If adding fails, the next turn finds any rival, and tries again. */
    if (is_muted)
        wakeup_remove(&lookout->arrivals);
    else
        wakeup_add(&lookout->arrivals);
}
