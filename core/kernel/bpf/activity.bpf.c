/* Wakes the daemon when a CPU begins or ends to work. activity.h has the rules. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "core/kernel/bpf/activity.h"
#include "core/kernel/bpf/kernel_types.bpf.h"

char licence[] SEC("license") = "Dual MIT/GPL";

const volatile __u64 tick = 0;

/* The daemon's own work must not wake it again. */
__u32 daemon_pid;

/* By CPU. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, CpuSignal);
} signals SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, CpuHistory);
} histories SEC(".maps");

/* It only wakes the daemon, which then reads the signals. So it does no harm if it is full. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} changes SEC(".maps");

/* It comes after the timer's function, so a tick has just brought the task's clock up to date. */
SEC("raw_tp/hrtimer_expire_exit")
int on_timer(void *context)
{
    __u32 cpu = bpf_get_smp_processor_id(), own = 0;
    CpuSignal *signal = bpf_map_lookup_elem(&signals, &cpu);
    CpuHistory *history = bpf_map_lookup_elem(&histories, &own);
    const struct task_struct *task = bpf_get_current_task_btf();
    if (!signal || !history || task->tgid == daemon_pid)
        return 0;

    ActivityLook look = {
        .now = bpf_ktime_get_ns(),
        .tick = tick,
        .thread = task->pid,
        .time_on_cpu = task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime,
    };
    if (activity_look_at_cpu(history, signal, &look))
        bpf_ringbuf_output(&changes, &cpu, sizeof(cpu), 0);
    return 0;
}

/* The daemon runs it once. In a container it does not know the pid that the kernel has for it. */
SEC("raw_tp")
int introduce(void *context)
{
    daemon_pid = bpf_get_current_pid_tgid() >> 32;
    return 0;
}
