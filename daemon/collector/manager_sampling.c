/*
 * When the manager samples, and what makes it plan again between reloads: hotplug, drivers that load late,
 * starvation and shortages.
 */
#include "core/base/duration.h"
#include "core/base/shortage.h"
#include "core/host/drivers.h"
#include "daemon/collector/manager.h"
#include "daemon/common/log.h"

#define FIRST_SAMPLE (500 * MILLISECOND)
#define SHORTEST_STARVATION (500 * MILLISECOND)
#define DRIVERS_PERIOD (4 * SECOND) /* just under the default interval */
#define LONGEST_DIAGNOSE_BACKOFF MINUTE
#define LONGEST_REPAIR_BACKOFF MINUTE

static void arm_timer(Manager *manager)
{
    sd_event_source_set_time(manager->timer,
                             howmany(cadence_deadline(&manager->cadence, manager->engine), MICROSECOND));
    sd_event_source_set_enabled(manager->timer,
                                engine_is_paused(manager->engine) ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

/* What went without memory or descriptors is tried again, ever more rarely while that does not help. */
static void schedule_repair(Manager *manager, bool needed)
{
    manager->repair_backoff =
        needed ? MIN(MAX(2 * manager->repair_backoff, SECOND), LONGEST_REPAIR_BACKOFF) : 0;
    manager->repair_after = needed ? monotonic_now() + manager->repair_backoff : 0;
}

static void start_companions(Manager *manager)
{
    if (companions_start(manager) < 0)
        schedule_repair(manager, true);
}

/* The first sample comes early, so that gauges are not missing for long. */
void manager_start_sampling(Manager *manager)
{
    uint64_t interval = manager->settings->interval;

    start_companions(manager);
    store_sync(manager->store, manager->engine);
    manager->progressed_at = monotonic_now();
    cadence_start(&manager->cadence, manager->progressed_at, MIN(interval, FIRST_SAMPLE), interval);
    arm_timer(manager);
}

int manager_apply_setup(Manager *manager, Setup *setup, const Settings *settings, bool keeps_series)
{
    EngineOptions options = { .interval = settings->interval,
                              .window = settings->window,
                              .reader = settings->reader,
                              .keeps_series = keeps_series };

    companions_stop(manager);
    int r = engine_apply(manager->engine, STEAL(setup->plan), &options);
    if (r < 0) {
        if (manager->settings)
            start_companions(manager);
        return r;
    }

    const Plan *plan = engine_plan(manager->engine);
    SWAP(manager->series, setup->series);
    manager->plan_is_lacking = plan_is_lacking(plan);
    prober_expect_rivals(manager->prober, plan->groups.n);
    hotplug_forget(&manager->hotplug);
    manager->look_for_drivers_after = monotonic_now() + DRIVERS_PERIOD;
    affinity_follow(&manager->affinity, &plan->layout);
    return 0;
}

/* The same settings, on the machine as it is now. */
static bool replan(Manager *manager)
{
    CLEANUP(setup_done) Setup setup = { 0 };
    Error error = { "" };

    int r = setup_build(&setup, manager->settings, manager->prober, false, &error);
    if (r == 0)
        r = manager_apply_setup(manager, &setup, manager->settings, true);
    if (r < 0) {
        manager->plan_errors++;
        schedule_repair(manager, is_shortage(r));
        manager_note_error(manager, "plan-failed", "cannot plan again", error_message(&error, r));
        return false;
    }
    manager->repair_after = 0;
    manager_start_sampling(manager);
    if (manager->repair_after == 0)
        schedule_repair(manager, false);
    manager_announce(manager);
    return true;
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
    } else if (prober_learn(manager->prober, &site, group->codes, group->n)) {
        log_event(LOG_WARNING, "split",
                  "a group of %zu events does not get its counters on CPU %d; splitting it", group->n,
                  group->cpu);
        manager->diagnose_backoff = 0;
        replan(manager);
    } else {
        manager->diagnose_backoff = MIN(2 * manager->diagnose_backoff + patience, LONGEST_DIAGNOSE_BACKOFF);
    }
    manager->diagnose_after = manager->progressed_at + MAX(manager->diagnose_backoff, patience);
}

static bool follow_hotplug(Manager *manager)
{
    CLEANUP(buffer_done) Buffer cpus = { 0 };

    if (!hotplug_differs(&manager->hotplug, &engine_plan(manager->engine)->layout.online) || !replan(manager))
        return false;
    cpu_set_print(&engine_plan(manager->engine)->layout.online, &cpus);
    log_event(LOG_INFO, "hotplug", "the online CPUs are now %s", buffer_text(&cpus) ?: "different");
    return true;
}

/* An uncore driver adds its PMUs one by one, so even a plan that lacks nothing may have only some of them. */
static void follow_drivers(Manager *manager, uint64_t now)
{
    if (now < manager->look_for_drivers_after)
        return;
    manager->look_for_drivers_after = now + DRIVERS_PERIOD;

    uint64_t drivers = drivers_fingerprint("");
    if (drivers != 0 && drivers != engine_plan(manager->engine)->drivers && replan(manager))
        log_event(LOG_INFO, "hotplug", "the kernel's PMUs have changed, and the plan with them");
}

static bool uses_uncore(const Plan *plan)
{
    FOR_EACH(group, plan->groups)
        if (plan->banks.items[group->bank].kind == PMU_UNCORE)
            return true;
    return false;
}

/* If the engine has reopened groups, a CPU has been away, and whatever else was open on it is dead too. */
static void sample_companions(Manager *manager, bool reopened)
{
    FOR_EACH_COMPANION(companion, manager)
        companion->kind->sample(companion);
    if (reopened) {
        companions_stop(manager);
        start_companions(manager);
    }
}

static int on_timer(sd_event_source *source, uint64_t time, void *context)
{
    Manager *manager = context;
    const EngineStatistics *statistics = engine_statistics(manager->engine);
    uint64_t now = monotonic_now(), reopens = statistics->reopens, changes = statistics->descriptor_changes;

    /* A new plan takes the place of this sample. If CPUs keep changing, the one after it is not put off
     * again. */
    manager->follows_hotplug = !manager->follows_hotplug && follow_hotplug(manager);
    if (manager->follows_hotplug)
        return 0;

    bool sampled = cadence_act(&manager->cadence, manager->engine, now);
    arm_timer(manager);
    if (!sampled)
        return 0;
    sample_companions(manager, statistics->descriptor_changes != changes);
    manager->progressed_at = monotonic_now();
    manager->sample_time += manager->progressed_at - now;
    store_sync(manager->store, manager->engine);
    manager_note_sample(manager);

    /* Groups died, so a CPU has been away, and the CPU through which an uncore PMU is reached may have
     * changed. */
    if ((statistics->reopens != reopens && uses_uncore(engine_plan(manager->engine))) ||
        (manager->repair_after != 0 && now >= manager->repair_after))
        replan(manager);
    follow_drivers(manager, now);
    split_starved_groups(manager);
    return 0;
}

int manager_make_timer(Manager *manager)
{
    int r =
        sd_event_add_time(manager->loop, &manager->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_timer, manager);
    return r < 0 ? r : sd_event_source_set_priority(manager->timer, SD_EVENT_PRIORITY_IMPORTANT);
}
