#include "core/source/cpus/activity.h"

#include "core/base/duration.h"

/* The times come in steps of 10 ms, and take a while to read on a large host. */
#define LEAST_PERIOD (100 * MILLISECOND)

static void update_cpu(Activity *activity, int cpu, uint64_t busy, uint64_t elapsed)
{
    CpuActivity *own = &activity->by_cpu[cpu];

    own->credit = activity_add_credit(own->credit, elapsed, MIN(busy - own->busy, elapsed));
    if (own->credit < CREDIT_FOR_STEADY_WORK)
        cpu_set_add(&activity->quiet, cpu);
    else
        cpu_set_remove(&activity->quiet, cpu);
}

static void look_at_times(Activity *activity, Kernel *kernel, CpuTimes *times, const CpuSet *cpus)
{
    uint64_t now = kernel->now(kernel);

    if (!kernel->read_cpu_times || (activity->looked_at > 0 && now < activity->looked_at + LEAST_PERIOD))
        return;
    if (!activity->by_cpu)
        activity->by_cpu = calloc(CPU_LIMIT, sizeof(*activity->by_cpu));
    if (!activity->by_cpu || kernel->read_cpu_times(kernel, times) < 0) {
        activity->quiet = (CpuSet){ 0 };
        return;
    }

    FOR_EACH_CPU(cpu, cpus) {
        if (activity->looked_at > 0)
            update_cpu(activity, cpu, times->by_cpu[cpu].busy, now - activity->looked_at);
        activity->by_cpu[cpu].busy = times->by_cpu[cpu].busy;
    }
    activity->looked_at = now;
}

static void look_at_signals(Activity *activity, const CpuSet *cpus)
{
    activity->quiet = activity->resting = (CpuSet){ 0 };
    FOR_EACH_CPU(cpu, cpus) {
        volatile CpuSignal *signal = &activity->signals[cpu];
        CpuPhase phase = signal->phase;

        if (phase == CPU_QUIET)
            cpu_set_add(&activity->quiet, cpu);
        if (phase == CPU_RESTING)
            cpu_set_add(&activity->resting, cpu);

        /* A write would take the cache line from the CPUs that read it at each tick. */
        if (signal->seen_phase != phase)
            signal->seen_phase = phase;
    }
}

void activity_follow(Activity *activity, volatile CpuSignal *signals, const CpuSet *cpus)
{
    if (signals != activity->signals) {
        activity_done(activity);
        *activity = (Activity){ .signals = signals };
    }
    for (int cpu = 0; signals && cpu < CPU_LIMIT; cpu++)
        signals[cpu].is_followed = cpu_set_has(cpus, cpu);
}

void activity_look(Activity *activity, Kernel *kernel, CpuTimes *times, const CpuSet *cpus)
{
    if (activity->signals)
        look_at_signals(activity, cpus);
    else
        look_at_times(activity, kernel, times, cpus);
}

void activity_done(Activity *activity)
{
    free(activity->by_cpu);
}
