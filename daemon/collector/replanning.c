#include "daemon/collector/replanning.h"

#include "core/base/duration.h"
#include "core/host/drivers.h"
#include "daemon/common/log.h"

#define SHORTEST_STARVATION (500 * MILLISECOND)
#define DRIVERS_PERIOD (4 * SECOND) /* just under the default interval */
#define LONGEST_BACKOFF MINUTE

Replanning replanning_make(void)
{
    return (Replanning){ .hotplug = hotplug_open() };
}

void replanning_done(Replanning *replanning)
{
    hotplug_close(&replanning->hotplug);
}

/* An uncore driver adds its PMUs one by one, so even a plan that lacks nothing may have only some of them. */
static bool drivers_have_changed(Replanning *replanning, const Plan *plan, uint64_t now)
{
    if (now < replanning->looked_for_drivers_at + DRIVERS_PERIOD)
        return false;
    replanning->looked_for_drivers_at = now;

    uint64_t drivers = drivers_fingerprint(&(Sysfs){ .root = "" });
    return drivers != 0 && drivers != plan->drivers;
}

/* Why a new plan is needed, or NULL. */
static const char *find_cause(Replanning *replanning, const Plan *plan, uint64_t now)
{
    if (hotplug_differs(&replanning->hotplug, &plan->layout.online))
        return "CPUs have come or gone";
    if (drivers_have_changed(replanning, plan, now))
        return "the kernel's PMUs have changed";
    if (replanning_awaits_repair(replanning) && now >= replanning->repair.due_at)
        return "something went without memory or descriptors";
    return NULL;
}

/* A group may have to wait for every other, and for some of other programs. */
static uint64_t longest_wait_for_counters(const Plan *plan)
{
    uint64_t wait = SHORTEST_STARVATION;

    FOR_EACH(group, plan->groups)
        wait += 2 * plan->banks.items[group->bank].probe_site.rotation;
    return wait;
}

static void look_for_starved_group(Replanning *replanning, const Session *session, uint64_t now)
{
    if (now < replanning->diagnosis.due_at)
        return;

    uint64_t patience = longest_wait_for_counters(session_plan(session));
    if (!session_find_starved(session, patience, &replanning->starved))
        replanning->diagnosis.delay = 0;
    replanning->diagnosis.due_at = now + patience;
}

void replanning_look(Replanning *replanning, const Session *session)
{
    uint64_t now = monotonic_now();

    const char *cause = find_cause(replanning, session_plan(session), now);
    if (!cause) {
        look_for_starved_group(replanning, session, now);
        return;
    }
    log_debug("planning again, because %s", cause);
    replanning->wants_plan = true;
}

/* The CPU through which an uncore PMU is reached may have changed. */
void replanning_note_absence(Replanning *replanning, const Plan *plan)
{
    FOR_EACH(group, plan->groups)
        if (plan->banks.items[group->bank].kind == PMU_UNCORE)
            replanning->wants_plan = true;
}

void replanning_note_shortage(Replanning *replanning)
{
    Backoff *repair = &replanning->repair;

    repair->delay = MIN(MAX(2 * repair->delay, SECOND), LONGEST_BACKOFF);
    repair->due_at = monotonic_now() + repair->delay;
}

bool replanning_is_due(const Replanning *replanning)
{
    return replanning->wants_plan || replanning->starved.n > 0;
}

bool replanning_awaits_repair(const Replanning *replanning)
{
    return replanning->repair.due_at != 0;
}

StarvedGroup replanning_take(Replanning *replanning)
{
    StarvedGroup starved = replanning->starved;

    if (replanning->wants_plan)
        starved.n = 0;
    replanning->wants_plan = false;
    replanning->starved.n = 0;
    return starved;
}

void replanning_note_plan(Replanning *replanning)
{
    replanning->repair.due_at = 0;
    replanning->looked_for_drivers_at = monotonic_now();
    hotplug_forget(&replanning->hotplug);
}

void replanning_note_failure(Replanning *replanning, int result)
{
    replanning->repair.due_at = 0;
    if (is_shortage(result))
        replanning_note_shortage(replanning);
}

/* Probes compete for the counters, so they are made ever more rarely while they do not help. */
void replanning_note_diagnosis(Replanning *replanning, const Plan *plan, const StarvedGroup *starved,
                               bool is_split)
{
    Backoff *diagnosis = &replanning->diagnosis;
    uint64_t patience = longest_wait_for_counters(plan);

    if (is_split) {
        log_event(LOG_WARNING, "split",
                  "a group of %zu events does not get its counters on CPU %d; splitting it", starved->n,
                  starved->site.cpu);
        diagnosis->delay = 0;
    } else {
        diagnosis->delay = MIN(2 * diagnosis->delay + patience, LONGEST_BACKOFF);
    }
    diagnosis->due_at = monotonic_now() + MAX(diagnosis->delay, patience);
}

void replanning_note_restart(Replanning *replanning)
{
    if (!replanning_awaits_repair(replanning))
        replanning->repair.delay = 0;
}
