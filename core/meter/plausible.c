#include "core/meter/plausible.h"

#include <stdio.h>

#include "core/base/text.h"

/* The rates are for a busy second, and far below those of a throttled CPU that waits for a device. */
static const struct {
    const char *names;
    double least_rate;
} checked_events[N_CHECKED_EVENTS] = {
    [CHECKED_CYCLES] = { "cycles,cpu_cycles,cpu_clk_unhalted.thread,cpu_clk_unhalted.core,ls_not_halted_"
                         "cyc",
                         1e7 },
    [CHECKED_INSTRUCTIONS] = { "instructions,inst_retired,inst_retired.any,ex_ret_instr", 1e5 },
};

/* N_CHECKED_EVENTS for any other event. What counts only in user or kernel mode is a part of the same. */
static CheckedEvent kind_of(const char *event)
{
    CheckedEvent kind = 0;
    char name[64];

    snprintf(name, sizeof(name), "%.*s", (int)strcspn(event, ":"), event);
    while (kind < N_CHECKED_EVENTS && !text_list_has(checked_events[kind].names, ',', name))
        kind++;
    return kind;
}

int checked_counters_list(CheckedCounters *list, Arena *arena, const Plan *plan)
{
    FOR_EACH(event, plan->events) {
        CheckedEvent kind = kind_of(event->name);
        if (kind == N_CHECKED_EVENTS || event->availability.reason != REASON_OK)
            continue;

        const Counter *counter = &plan->counters.items[event->counter];
        if (plan->banks.items[counter->bank].kind != PMU_CORE || counter->memberships.n == 0)
            continue;

        /* A CPU that runs a guest is busy, and rightly counts little for the host. */
        bool counts_all = !strchr(event->name, ':') && !(counter->codes[0].flags & EVENT_EXCLUDE_GUEST);
        if (array_push(arena, list, (CheckedCounter){ event->counter, kind, counts_all }) < 0)
            return -ENOMEM;
    }
    return 0;
}

bool counts_too_little(CheckedEvent kind, double count, double busy)
{
    return count < checked_events[kind].least_rate * busy / SECOND;
}

/* Only free-running registers step back, and cycles and instructions are never read from those. */
Flaw flaw_of_event(const char *name)
{
    return kind_of(name) == N_CHECKED_EVENTS ? FLAW_STEPPED_BACK : FLAW_TOO_LITTLE;
}
