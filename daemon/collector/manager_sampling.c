/*
 * When the manager samples, and what makes it plan again between reloads: hotplug, drivers that load late,
 * starvation and shortages.
 */
#include "core/base/duration.h"
#include "core/host/drivers.h"
#include "daemon/collector/manager.h"
#include "daemon/common/log.h"
#include "daemon/common/runtime.h"

#define FIRST_SAMPLE (500 * MILLISECOND)
#define SHORTEST_STARVATION (500 * MILLISECOND)
#define DRIVERS_PERIOD (4 * SECOND) /* just under the default interval */
#define LONGEST_DIAGNOSE_BACKOFF MINUTE

static void arm_timer(Manager *manager)
{
    sd_event_source_set_time(manager->timer, howmany(cadence_deadline(&manager->cadence), MICROSECOND));
    sd_event_source_set_enabled(manager->timer, SD_EVENT_ONESHOT);
    manager_share_counters(manager);
}

/* The timer goes on during a pause, so that a collector which hangs then is noticed too. */
static void start_cadence(Manager *manager, uint64_t first)
{
    uint64_t interval = manager->settings->interval;
    unsigned n_turns = manager->paused ? 1 : engine_turns(manager->engine);

    manager_note_progress(manager);
    if (manager->paused || manager->cadence.interval == 0)
        cadence_start(&manager->cadence, manager->progressed_at, first, interval, n_turns);
    else
        cadence_restart(&manager->cadence, manager->progressed_at, first, interval, n_turns);
    arm_timer(manager);
}

/* The first sample comes early, so that gauges are not missing for long. */
void manager_start_sampling(Manager *manager)
{
    manager_start_sources(manager, manager->cpus_have_been_away);
    manager->cpus_have_been_away = false;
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

static void look_for_starved_group(Manager *manager)
{
    StarvedGroup *starved = &manager->starved;

    if (manager->progressed_at < manager->diagnose_after)
        return;
    uint64_t patience = longest_wait_for_counters(engine_plan(manager->engine));
    const CounterGroup *group = engine_find_starved(manager->engine, patience, &starved->site);
    if (group) {
        starved->n = group->n;
        memcpy(starved->codes, group->codes, group->n * sizeof(*group->codes));
    } else {
        manager->diagnose_backoff = 0;
    }
    manager->diagnose_after = manager->progressed_at + patience;
}

/* Probes compete for the counters, so they are made ever more rarely while they do not help. */
void manager_note_diagnosis(Manager *manager, const StarvedGroup *starved, bool is_split)
{
    uint64_t patience = longest_wait_for_counters(engine_plan(manager->engine));

    if (is_split)
        log_event(LOG_WARNING, "split",
                  "a group of %zu events does not get its counters on CPU %d; splitting it", starved->n,
                  starved->site.cpu);
    manager->diagnose_backoff =
        is_split ? 0 : MIN(2 * manager->diagnose_backoff + patience, LONGEST_DIAGNOSE_BACKOFF);
    manager->diagnose_after = monotonic_now() + MAX(manager->diagnose_backoff, patience);
}

/* An uncore driver adds its PMUs one by one, so even a plan that lacks nothing may have only some of them. */
static bool drivers_have_changed(Manager *manager, uint64_t now)
{
    if (now < manager->looked_for_drivers_at + DRIVERS_PERIOD)
        return false;
    manager->looked_for_drivers_at = now;

    uint64_t drivers = drivers_fingerprint(&(Sysfs){ .root = "" });
    return drivers != 0 && drivers != engine_plan(manager->engine)->drivers;
}

/* While a job runs these are not looked for. If it does not take care of one, a later sample finds that. */
static void look_for_changes(Manager *manager, uint64_t now)
{
    if (manager->worker.is_busy)
        return;
    if (hotplug_differs(&manager->hotplug, &engine_plan(manager->engine)->layout.online) ||
        drivers_have_changed(manager, now) || (manager->repair_after != 0 && now >= manager->repair_after))
        manager->wants_plan = true;
    else
        look_for_starved_group(manager);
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
    uint64_t reopens = statistics->reopens, opens = statistics->opens;

    sources_read(&manager->sources);
    engine_next_turn(manager->engine);

    /* If groups have died, a CPU has been away, and whatever else was open on it is dead too. */
    bool cpus_have_been_away = statistics->reopens != reopens;
    if (cpus_have_been_away || statistics->opens != opens)
        manager_start_sources(manager, true);
    store_sync(manager->store);
    store_save_after_sample(manager->store);
    manager_note_progress(manager);
    manager->sample_time += manager->progressed_at - now;
    cadence_leave_room(&manager->cadence, now, manager->progressed_at);
    arm_timer(manager);
    manager_note_sample(manager);

    /* The CPU through which an uncore PMU is reached may then have changed as well. */
    manager->wants_plan |= cpus_have_been_away && uses_uncore(engine_plan(manager->engine));
    look_for_changes(manager, now);
    manager_start_next_job(manager);
}

/* Selecting the bus makes the socket again. Its thread is woken only if there is a need. */
static void look_for_control_socket(Manager *manager, uint64_t now)
{
    char path[PATH_MAX];

    if (now < manager->looked_for_socket_at + SECOND)
        return;
    manager->looked_for_socket_at = now;
    if (runtime_path(path, sizeof(path), NULL, CONTROL_SOCKET) && access(path, F_OK) < 0)
        bus_thread_select(manager->bus, manager->settings->bus);
}

static int on_timer(sd_event_source *source, uint64_t time, void *context)
{
    Manager *manager = context;
    uint64_t now = monotonic_now();

    look_for_control_socket(manager, now);
    if (manager->paused) {
        start_cadence(manager, manager->settings->interval);
        manager_invalidate(manager);
        return 0;
    }

    if (cadence_advance(&manager->cadence, now)) {
        take_sample(manager, now);
    } else {
        engine_next_turn(manager->engine);
        arm_timer(manager);
    }
    return 0;
}

int manager_make_timer(Manager *manager)
{
    int r =
        sd_event_add_time(manager->loop, &manager->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_timer, manager);
    return r < 0 ? r : sd_event_source_set_priority(manager->timer, SD_EVENT_PRIORITY_IMPORTANT);
}
