/* How the programs on the scheduler's hooks find a task's cgroup. */
#pragma once

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "core/kernel/bpf/kernel_types.bpf.h"

#define ROOT_CGROUP_ID 1
#define KERNEL_THREAD_FLAG 0x00200000

/* Keeps that code out of the way of an ordinary switch. */
#define RARELY(condition) __builtin_expect(condition, 0)

/*
 * How a pointer into the kernel is followed. One that a hook gave us can be followed directly, which is far
 * cheaper. One that we have computed, or have passed to a function that is not inlined, has to be probed.
 */
typedef enum Access { DIRECT, PROBED } Access;

#define READ(access, pointer, field) ((access) == DIRECT ? (pointer)->field : BPF_CORE_READ(pointer, field))

/* For a function that is not inlined. The verifier does not let a pointer pass for a number by a cast. */
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address;

    bpf_probe_read_kernel(&address, sizeof(address), &pointer);
    return address;
}

/* In the hierarchy of version 2. */
static __always_inline const struct cgroup *task_cgroup(const struct task_struct *task, Access access)
{
    const struct css_set *set = READ(access, task, cgroups);

    return READ(access, set, dfl_cgrp);
}

/* The low half, which is unique among the cgroups that a hierarchy has at one time. */
static __always_inline __u32 cgroup_id(const struct cgroup *cgroup, Access access)
{
    const struct kernfs_node *node = READ(access, cgroup, kn);

    return READ(access, node, id);
}

static __always_inline __u32 task_cgroup_id(const struct task_struct *task, Access access)
{
    return cgroup_id(task_cgroup(task, access), access);
}
