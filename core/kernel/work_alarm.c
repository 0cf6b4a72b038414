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

static uint64_t resolution_of(clockid_t clock)
{
    struct timespec resolution = { 0 };

    clock_getres(clock, &resolution);
    return (uint64_t)resolution.tv_nsec;
}

int work_alarm_new(WorkAlarm **out, Error *error)
{
    const BpfMapSize maps[] = {
        { "signals", CPU_LIMIT, 0 },
        { "changes", (size_t)sysconf(_SC_PAGESIZE), 0 },
        { 0 },
    };

    const uint64_t tick = resolution_of(CLOCK_MONOTONIC_COARSE);

    /* The tick is then no timer of the kind that the program sees. */
    if (resolution_of(CLOCK_MONOTONIC) == tick)
        return error_set(error, -EOPNOTSUPP, "this kernel runs without high-resolution timers");

    CLEANUP(work_alarm_freep) WorkAlarm *alarm = calloc(1, sizeof(*alarm));
    if (!alarm)
        return error_set(error, -ENOMEM, "there is no memory for BPF");
    int r = bpf_module_load(&alarm->module, &(BpfRequest){ "activity", &tick, sizeof(tick), maps }, error);
    if (r < 0)
        return r;

    alarm->signals = bpf_module_share(alarm->module, "signals");
    if (!alarm->signals || bpf_module_listen(alarm->module, "changes", on_change, NULL) < 0)
        return error_set(error, -ENOMEM, "cannot share memory with the BPF program: %m");
    r = bpf_run_on(bpf_module_program(alarm->module, "introduce"), OWN_CPU, 0);
    if (r < 0)
        return error_set(error, r, "cannot run the BPF program: %s", strerror(-r));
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
