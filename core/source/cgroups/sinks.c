#include "core/source/cgroups/sinks.h"

static int connect_clock(Sinks *sinks, int cpu, int clock)
{
    const RingRequest request = {
        .code = { .type = PERF_TYPE_SOFTWARE, .config = { PERF_COUNT_SW_DUMMY } },
        .target = ON_CPU(cpu),
        .overwrites = true,
    };

    if (!sinks->by_cpu)
        sinks->by_cpu = calloc(CPU_LIMIT, sizeof(*sinks->by_cpu));
    if (!sinks->by_cpu)
        return -ENOMEM;

    Ring *ring = &sinks->by_cpu[cpu];
    if (!ring->control) {
        int r = ring_open(ring, &request);
        if (r < 0)
            return r;
    }
    return ring_take_samples_of(ring, clock);
}

int sinks_connect(Sinks *sinks, const CounterSet *set, const UsageSet *layout)
{
    for (size_t i = 0; i < layout->plan->groups.n; i++) {
        const Group *group = &layout->plan->groups.items[i];
        int last_member = set->fds[layout->offsets[i] + DELTA_VALUES + group->counters.n - 1];

        if (!group->has_clock || last_member < 0)
            continue;
        int r = connect_clock(sinks, set->cpu, last_member);
        if (r < 0)
            return r;
    }
    return 0;
}

void sinks_close(Sinks *sinks)
{
    for (int cpu = 0; sinks->by_cpu && cpu < CPU_LIMIT; cpu++)
        ring_close(&sinks->by_cpu[cpu]);
    free(STEAL(sinks->by_cpu));
}
