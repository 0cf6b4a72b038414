/* How the manager makes plans, and has the sources take them up. */
#include "core/base/duration.h"
#include "daemon/collector/manager.h"
#include "daemon/common/log.h"

#define LONGEST_REPAIR_BACKOFF MINUTE

/* What went without memory or descriptors is tried again, ever more rarely while that does not help. */
static void schedule_repair(Manager *manager)
{
    manager->repair_backoff = MIN(MAX(2 * manager->repair_backoff, SECOND), LONGEST_REPAIR_BACKOFF);
    manager->repair_after = monotonic_now() + manager->repair_backoff;
}

static MeterOptions options_of(const Settings *settings)
{
    return (MeterOptions){ .interval = settings->interval, .window = settings->window };
}

void manager_start_sources(Manager *manager)
{
    const Settings *settings = manager->settings;
    SourceSetup setup = {
        .plan = engine_plan(manager->engine),
        .options = options_of(settings),
        .paused = manager->paused,
        .descriptor_limit = raise_descriptor_limit(),
        .counter_budget = settings->counter_budget,
        .cgroups = &settings->cgroups,
        .ibs = &settings->ibs,
    };

    int started = sources_start(&manager->sources, &setup);
    int polled = wakeups_poll(&manager->wakeups, manager->loop, &manager->sources);
    if (started < 0 || polled < 0)
        schedule_repair(manager);
}

void manager_stop_sources(Manager *manager)
{
    wakeups_done(&manager->wakeups);
    sources_stop(&manager->sources);
}

int manager_make_plan(Machine *machine, const Settings *settings, const Strings *for_watch, Plan **out, Error *error)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;
    int r;

    if (for_watch)
        r = machine_plan_task(machine, settings, for_watch, &plan, error);
    else
        r = machine_plan_host(machine, settings, &plan, error);
    if (r >= 0)
        r = series_check(plan, settings->scopes, settings->cgroups.limit, error);
    if (r < 0)
        return r;
    *out = STEAL(plan);
    return 0;
}

/* A watch that cannot be planned again keeps its plan. */
static void plan_watches(Manager *manager, Machine *machine, const Settings *settings)
{
    FOR_EACH_WATCH(watch, manager->watches) {
        CLEANUP(plan_unrefp) Plan *plan = NULL;
        Error error = { "" };

        if (watch->ended_at != 0)
            continue;
        int r = manager_make_plan(machine, settings, &watch->metrics, &plan, &error);
        if (r >= 0)
            watch_set_plan(watch, plan);
        else
            log_event(LOG_WARNING, "watch", "cannot plan again for process %d: %s", watch->tracker->process.pid, error_message(&error, r));
        if (is_shortage(r))
            schedule_repair(manager);
    }
}

int manager_apply_plan(Manager *manager, Machine *machine, const Settings *settings, const Plan *plan)
{
    MeterOptions options = options_of(settings);

    manager_stop_sources(manager);
    int r = engine_apply(manager->engine, plan, &options, settings == manager->settings);
    if (r < 0) {
        if (manager->settings)
            manager_start_sources(manager);
        return r;
    }

    manager->plan_is_lacking = plan_is_lacking(plan);
    manager->repair_after = 0;
    manager->looked_for_drivers_at = monotonic_now();
    prober_expect_rivals(machine->prober, plan->groups.n);
    plan_watches(manager, machine, settings);
    series_cache_clear(&manager->series);
    hotplug_forget(&manager->hotplug);
    affinity_follow(&manager->affinity, &plan->layout);
    web_share_affinity(manager->web);
    return 0;
}

bool manager_replan(Manager *manager)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;
    Error error = { "" };

    int r = machine_refresh(&manager->machine, manager->settings, &error);
    if (r >= 0)
        r = manager_make_plan(&manager->machine, manager->settings, NULL, &plan, &error);
    if (r >= 0)
        r = manager_apply_plan(manager, &manager->machine, manager->settings, plan);
    if (r < 0) {
        manager->plan_errors++;
        manager->repair_after = 0;
        if (is_shortage(r))
            schedule_repair(manager);
        manager_note_error(manager, "plan-failed", "cannot plan again", error_message(&error, r));
        return false;
    }

    manager_start_sampling(manager);
    if (manager->repair_after == 0)
        manager->repair_backoff = 0;
    manager_announce(manager);
    return true;
}
