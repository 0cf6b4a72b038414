/* The few fields of the kernel's structs that the programs read. libbpf finds them in the running kernel. */
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node {
    __u64 id;
};
struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};
struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};
enum cgroup_subsys_id { io_cgrp_id, memory_cgrp_id };
struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};
struct list_head {
    struct list_head *next;
};
struct rq {
    int cpu;
    __u64 clock, clock_task, clock_pelt;
    unsigned long lost_idle_time;
    __u64 prev_steal_time, prev_steal_time_rq, prev_irq_time;
    struct list_head cfs_tasks;
};
struct cfs_rq {
    struct rq *rq;
    struct task_group *tg;
    int throttled, throttle_count;
    __u64 throttled_clock;
    __u64 throttled_clock_pelt, throttled_clock_pelt_time;
    __u64 throttled_clock_self, throttled_clock_self_time; /* from Linux 6.6 */
    int pelt_clock_throttled;                              /* from Linux 6.18 */
    struct list_head throttled_limbo_list;                 /* likewise */
};
struct cfs_bandwidth {
    __s64 period;
    __u64 quota, throttled_time;
};
struct task_group {
    struct cgroup_subsys_state css;
    struct cfs_bandwidth cfs_bandwidth;
};
struct sched_entity {
    struct list_head group_node;
    __u64 exec_start, sum_exec_runtime, prev_sum_exec_runtime;
    struct sched_entity *parent;
    struct cfs_rq *cfs_rq;
};
struct sched_info {
    unsigned long pcount;
    unsigned long long run_delay, last_arrival, last_queued;
};
struct task_io_accounting {
    __u64 syscr, syscw, read_bytes, write_bytes;
};
struct task_struct {
    unsigned int __state, flags;
    int pid, tgid, prio, exit_state;
    unsigned int in_iowait : 1, in_memstall : 1;
    char comm[16];
    __u64 utime, stime;
    unsigned long min_flt, maj_flt;
    struct task_io_accounting ioac;
    struct task_struct *real_parent, *group_leader;
    struct files_struct *files;
    struct sched_entity se;
    struct sched_info sched_info;
    struct css_set *cgroups;
};
struct bpf_iter__task {
    struct task_struct *task;
};
/* The first line is of x86-64, the next two of arm64, and the last of both. */
struct pt_regs___call {
    unsigned long orig_ax, ax, di, si, dx, cs;
    __u64 regs[3], orig_x0, pstate;
    __s32 syscallno;
    __u64 sp;
};
#pragma clang attribute pop
