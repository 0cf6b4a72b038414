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
struct css_set {
    struct cgroup *dfl_cgrp;
};
struct list_head {
    struct list_head *next;
};
struct rq {
    int cpu;
    __u64 clock, prev_steal_time;
    struct list_head cfs_tasks;
};
struct cfs_rq {
    struct rq *rq;
    int throttle_count;
};
struct cfs_bandwidth {
    __u64 throttled_time;
};
struct task_group {
    struct task_group *parent;
    struct cfs_bandwidth cfs_bandwidth;
};
struct sched_entity {
    struct list_head group_node;
    struct cfs_rq *cfs_rq;
};
struct sched_info {
    unsigned long long run_delay, last_queued;
};
struct task_struct {
    int pid, tgid;
    struct task_struct *real_parent;
    struct sched_entity se;
    struct sched_info sched_info;
    struct task_group *sched_task_group;
    struct css_set *cgroups;
};
#pragma clang attribute pop
