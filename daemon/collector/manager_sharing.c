/* Leaves room on the counters while some task is counted, by a watch or by another program. */
#include "core/base/duration.h"
#include "daemon/collector/manager.h"
#include "daemon/common/log.h"

static void ask_for_room(Manager *manager)
{
    bool others_count = manager->rivals && rivals_are_counting(manager->rivals);

    engine_leave_room(manager->engine, others_count || watches_use_core_pmu(manager->watches));
}

void manager_share_counters(Manager *manager)
{
    ask_for_room(manager);

    uint64_t due = engine_tick_due(manager->engine);
    if (due != UINT64_MAX && due <= monotonic_now()) {
        engine_tick(manager->engine);
        due = engine_tick_due(manager->engine);
    }
    if (due != UINT64_MAX)
        sd_event_source_set_time(manager->tick, howmany(due, MICROSECOND));
    sd_event_source_set_enabled(manager->tick, due == UINT64_MAX ? SD_EVENT_OFF : SD_EVENT_ONESHOT);

    /* The ticks look for rivals anyway, so a program that opens events without end cannot keep us awake. */
    if (manager->arrivals)
        sd_event_source_set_enabled(manager->arrivals,
                                    engine_leaves_room(manager->engine) ? SD_EVENT_OFF : SD_EVENT_ON);
}

static int on_tick(sd_event_source *source, uint64_t time, void *manager)
{
    manager_share_counters(manager);
    return 0;
}

static int on_arrival(sd_event_source *source, int fd, uint32_t events, void *manager)
{
    manager_share_counters(manager);
    return 0;
}

int manager_make_tick(Manager *manager)
{
    return sd_event_add_time(manager->loop, &manager->tick, CLOCK_MONOTONIC, UINT64_MAX, 1, on_tick, manager);
}

void manager_forget_rivals(Manager *manager)
{
    sd_event_source_disable_unref(STEAL(manager->arrivals));
    rivals_free(STEAL(manager->rivals));
}

void manager_look_out_for_rivals(Manager *manager)
{
    const Plan *plan = engine_plan(manager->engine);
    Error why = { "" };

    if (!plan->reader.may_use_bpf || !plan_uses_core_pmu(plan)) {
        manager_forget_rivals(manager);
        return;
    }
    if (manager->rivals || manager->cannot_see_rivals)
        return;

    int r = rivals_new(&manager->rivals, &why);
    if (r >= 0)
        r = sd_event_add_io(manager->loop, &manager->arrivals, rivals_descriptor(manager->rivals), EPOLLIN,
                            on_arrival, manager);
    if (r >= 0)
        return;
    manager_forget_rivals(manager);
    manager->cannot_see_rivals = !is_shortage(r);
    log_info(
        "other programs that count a process get only the counters that are left over, unless they run under "
        "'perfstatctl pause': %s",
        error_message(&why, r));
}
