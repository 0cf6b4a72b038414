#include "core/kernel/work_alarm.h"

#include <time.h>

#include "core/kernel/bpf/module.h"

struct WorkAlarm {
    BpfModule *module;
    volatile CpuSignal *signals;
};

static void on_change(void *context, uint32_t cpu)
{
}

/* Without high resolution, the clock is only as fine as the tick. */
static bool tick_is_a_timer(void)
{
    struct timespec resolution;

    return clock_getres(CLOCK_MONOTONIC, &resolution) == 0 && resolution.tv_nsec == 1;
}

int work_alarm_new(WorkAlarm **out, Error *error)
{
    const BpfMapSize maps[] = {
        { "signals", CPU_LIMIT, 0 },
        { "changes", (size_t)sysconf(_SC_PAGESIZE), 0 },
        { 0 },
    };

    if (!tick_is_a_timer())
        return error_set(error, -EOPNOTSUPP, "this kernel runs without high-resolution timers");

    CLEANUP(work_alarm_freep) WorkAlarm *alarm = calloc(1, sizeof(*alarm));
    if (!alarm)
        return error_set(error, -ENOMEM, "there is no memory for BPF");
    int r = bpf_module_load(&alarm->module, &(BpfRequest){ .name = "activity", .maps = maps }, error);
    if (r < 0)
        return r;

    alarm->signals = bpf_module_share(alarm->module, "signals");
    if (!alarm->signals || bpf_module_listen(alarm->module, "changes", on_change, NULL) < 0)
        return error_set(error, -ENOMEM, "cannot share memory with the BPF program: %m");
    *out = STEAL(alarm);
    return 0;
}

void work_alarm_free(WorkAlarm *alarm)
{
    if (alarm)
        bpf_module_free(alarm->module);
    free(alarm);
}

int work_alarm_descriptor(const WorkAlarm *alarm)
{
    return bpf_module_map(alarm->module, "changes");
}

void work_alarm_silence(WorkAlarm *alarm)
{
    bpf_module_dispatch(alarm->module);
}

volatile CpuSignal *work_alarm_signals(const WorkAlarm *alarm)
{
    return alarm->signals;
}
