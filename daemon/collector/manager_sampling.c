/*
 * When the manager samples, and what makes it plan again between reloads: hotplug, drivers that load late,
 * starvation and shortages.
 */
#include "core/base/duration.h"
#include "core/host/drivers.h"
#include "daemon/collector/manager.h"
#include "daemon/common/log.h"

#define FIRST_SAMPLE (500 * MILLISECOND)
#define SHORTEST_STARVATION (500 * MILLISECOND)
#define DRIVERS_PERIOD (4 * SECOND) /* just under the default interval */
#define LONGEST_DIAGNOSE_BACKOFF MINUTE

static void arm_timer(Manager *manager)
{
    sd_event_source_set_time(manager->timer, howmany(cadence_deadline(&manager->cadence), MICROSECOND));
    sd_event_source_set_enabled(manager->timer, SD_EVENT_ONESHOT);
}

/* The timer goes on during a pause, so that a collector which hangs then is noticed too. */
static void start_cadence(Manager *manager, uint64_t first)
{
    manager_note_progress(manager);
    cadence_start(&manager->cadence, manager->progressed_at, first, manager->settings->interval, manager->paused ? 1 : engine_turns(manager->engine));
    arm_timer(manager);
}

/* The first sample comes early, so that gauges are not missing for long. */
void manager_start_sampling(Manager *manager)
{
    manager_start_sources(manager);
    store_sync(manager->store);
    start_cadence(manager, MIN(manager->settings->interval, FIRST_SAMPLE));
}

/* A group may have to wait for every other, and for some of other programs. */
static uint64_t longest_wait_for_counters(const Plan *plan)
{
    uint64_t wait = SHORTEST_STARVATION;

    FOR_EACH(group, plan->groups)
        wait += 2 * plan->banks.items[group->bank].probe_site.rotation;
    return wait;
}

/* Probing holds up the loop for some milliseconds, so it is done ever more rarely while it does not help. */
static void split_starved_groups(Manager *manager)
{
    ProbeSite site;

    if (manager->progressed_at < manager->diagnose_after)
        return;
    uint64_t patience = longest_wait_for_counters(engine_plan(manager->engine));
    const CounterGroup *group = engine_find_starved(manager->engine, patience, &site);
    if (!group) {
        manager->diagnose_backoff = 0;
    } else if (prober_learn(manager->machine.prober, &site, group->codes, group->n)) {
        log_event(LOG_WARNING, "split",
                  "a group of %zu events does not get its counters on CPU %d; splitting it", group->n,
                  group->cpu);
        manager->diagnose_backoff = 0;
        manager_replan(manager);
    } else {
        manager->diagnose_backoff = MIN(2 * manager->diagnose_backoff + patience, LONGEST_DIAGNOSE_BACKOFF);
    }
    manager->diagnose_after = manager->progressed_at + MAX(manager->diagnose_backoff, patience);
}

static bool follow_hotplug(Manager *manager)
{
    CLEANUP(buffer_done) Buffer cpus = { 0 };

    if (!hotplug_differs(&manager->hotplug, &engine_plan(manager->engine)->layout.online) || !manager_replan(manager))
        return false;
    cpu_set_print(&engine_plan(manager->engine)->layout.online, &cpus);
    log_event(LOG_INFO, "hotplug", "the online CPUs are now %s", buffer_text(&cpus) ?: "different");
    return true;
}

/* An uncore driver adds its PMUs one by one, so even a plan that lacks nothing may have only some of them. */
static void follow_drivers(Manager *manager, uint64_t now)
{
    if (now < manager->looked_for_drivers_at + DRIVERS_PERIOD)
        return;
    manager->looked_for_drivers_at = now;

    uint64_t drivers = drivers_fingerprint(&(Sysfs){ .root = "" });
    if (drivers != 0 && drivers != engine_plan(manager->engine)->drivers && manager_replan(manager))
        log_event(LOG_INFO, "hotplug", "the kernel's PMUs have changed, and the plan with them");
}

static bool uses_uncore(const Plan *plan)
{
    FOR_EACH(group, plan->groups)
        if (plan->banks.items[group->bank].kind == PMU_UNCORE)
            return true;
    return false;
}

static void take_sample(Manager *manager, uint64_t now)
{
    const EngineStatistics *statistics = engine_statistics(manager->engine);
    uint64_t reopens = statistics->reopens, changes = statistics->descriptor_changes;

    sources_read(&manager->sources);
    engine_next_turn(manager->engine);

    /* If the engine has reopened groups, a CPU has been away, and whatever else was open on it is dead too. */
    if (statistics->descriptor_changes != changes) {
        manager_stop_sources(manager);
        manager_start_sources(manager);
    }
    manager_note_progress(manager);
    manager->sample_time += manager->progressed_at - now;
    store_sync(manager->store);
    manager_note_sample(manager);

    /* The CPU through which an uncore PMU is reached may then have changed as well. */
    bool uncore_may_have_moved = statistics->reopens != reopens && uses_uncore(engine_plan(manager->engine));
    if (uncore_may_have_moved || (manager->repair_after != 0 && now >= manager->repair_after))
        manager_replan(manager);
    follow_drivers(manager, now);
    split_starved_groups(manager);
}

static int on_timer(sd_event_source *source, uint64_t time, void *context)
{
    Manager *manager = context;
    uint64_t now = monotonic_now();

    if (manager->paused) {
        start_cadence(manager, manager->settings->interval);
        manager_invalidate(manager);
        return 0;
    }

    /* A new plan takes the place of this sample. If CPUs keep changing, the next sample is not put off again. */
    manager->follows_hotplug = !manager->follows_hotplug && follow_hotplug(manager);
    if (manager->follows_hotplug)
        return 0;

    bool sample_is_due = cadence_advance(&manager->cadence, now);
    arm_timer(manager);
    if (sample_is_due)
        take_sample(manager, now);
    else
        engine_next_turn(manager->engine);
    return 0;
}

int manager_make_timer(Manager *manager)
{
    int r =
        sd_event_add_time(manager->loop, &manager->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_timer, manager);
    return r < 0 ? r : sd_event_source_set_priority(manager->timer, SD_EVENT_PRIORITY_IMPORTANT);
}
