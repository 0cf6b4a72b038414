/* Whose account a task's time goes to: its cgroup's, or the watched process's. */
#pragma once

#include "core/kernel/bpf/wait_sums.bpf.h"

#define MOST_ANCESTORS 16 /* between a task and the watched process */

/* The pids of the watched process's descendants. One that is orphaned gets another parent, but stays here. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, __s32);
    __type(value, __u32);
} descendants SEC(".maps");

static __always_inline void note_descendant(__s32 pid)
{
    __u32 nothing = 0;

    bpf_map_update_elem(&descendants, &pid, &nothing, BPF_ANY);
}

/* on_fork() notes those that are born while we watch. The older ones are found by their parents. */
__attribute__((noinline)) int is_watched(__u64 task_address)
{
    const struct task_struct *ancestor = (void *)task_address;
    __s32 pid = BPF_CORE_READ(ancestor, tgid);

    if (pid == constants.process || bpf_map_lookup_elem(&descendants, &pid))
        return 1;
#pragma unroll
    for (int i = 0; i < MOST_ANCESTORS; i++) {
        ancestor = BPF_CORE_READ(ancestor, real_parent);
        if (BPF_CORE_READ(ancestor, tgid) == constants.process) {
            note_descendant(pid);
            return 1;
        }
    }
    return 0;
}

/* What a task goes by, as a victim and as a culprit. */
static __always_inline __u32 owner_of(const struct task_struct *task, Access access)
{
    if (READ(access, task, pid) == 0)
        return WAIT_IDLE;
    if (constants.process != 0 && is_watched(address_of(task)))
        return WAIT_PROCESS;
    return task_cgroup_id(task, access);
}
