/*
 * What is behind a thread's descriptor: a disk, a lock, a pipe or a connection.
 *
 * Nothing here is locked, and a file may be closed while we read. So all pointers are probed, and at worst
 * one sleep goes to a wrong cause. Tasks, files and sockets are passed as numbers.
 */
#pragma once

#include "core/kernel/bpf/file_types.bpf.h"
#include "core/kernel/bpf/wait_sums.bpf.h"

typedef enum FileType {
    FILE_PIPE = 1,
    FILE_DIRECTORY = 4,
    FILE_BLOCK_DEVICE = 6,
    FILE_REGULAR = 8,
    FILE_SOCKET = 12,
} FileType;

/* 0 if it has no such descriptor. */
__attribute__((noinline)) __u64 file_of(__u64 task_address, __u32 fd)
{
    const struct fdtable *table = BPF_CORE_READ((const struct task_struct *)task_address, files, fdt);
    __u64 file = 0;

    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
    return file;
}

static __always_inline const struct inode *inode_of(__u64 file)
{
    return BPF_CORE_READ((const struct file *)file, f_inode);
}

static __always_inline FileType type_of(__u64 file)
{
    const struct inode *inode = inode_of(file);

    return BPF_CORE_READ(inode, i_mode) >> 12;
}

static __always_inline int is_stored(FileType type)
{
    return type == FILE_REGULAR || type == FILE_DIRECTORY || type == FILE_BLOCK_DEVICE;
}

/* Of a file that is stored. */
__attribute__((noinline)) __u32 device_of(__u64 file)
{
    const struct inode *inode = inode_of(file);

    if (type_of(file) == FILE_BLOCK_DEVICE)
        return BPF_CORE_READ(inode, i_rdev);
    return BPF_CORE_READ(inode, i_sb, s_dev);
}

static __always_inline int bypasses_cache(__u64 file)
{
    return (BPF_CORE_READ((const struct file *)file, f_flags) & constants.direct_io_flag) != 0;
}

static __always_inline __s32 pid_of_lock(const void *link)
{
    if (bpf_core_type_exists(struct file_lock_core)) {
        const struct file_lock_core *lock = link - bpf_core_field_offset(struct file_lock_core, flc_list);

        return BPF_CORE_READ(lock, flc_pid);
    }

    const struct file_lock *lock = link - bpf_core_field_offset(struct file_lock, fl_list);
    return BPF_CORE_READ(lock, fl_pid);
}

/* The process that has locked the file, if only one has. Of several, any might hold the range that is wanted.
 */
__attribute__((noinline)) __s32 find_locker(__u64 file, __u32 is_flock, __s32 waiter)
{
    enum { MOST_LOCKS = 4 };
    const struct inode *inode = inode_of(file);
    const struct file_lock_context *locks = BPF_CORE_READ(inode, i_flctx);
    const struct list_head *head = is_flock ? &locks->flc_flock : &locks->flc_posix;
    const struct list_head *link = BPF_CORE_READ(head, next);
    __s32 locker = 0, has_several = 0;
    if (!locks || link == head)
        return 0;

    /* An flock() covers the whole file, so whoever has one is in the way. */
    if (is_flock)
        return pid_of_lock(link);
#pragma unroll
    for (int i = 0; i < MOST_LOCKS; i++) {
        if (link == head)
            continue;

        __s32 pid = pid_of_lock(link);
        if (pid != waiter) {
            has_several |= locker != 0 && pid != locker;
            locker = pid;
        }
        link = BPF_CORE_READ(link, next);
    }
    return link == head && !has_several ? locker : 0;
}

/* Of an epoll descriptor: the file that has woken its sleeper, or 0. */
__attribute__((noinline)) __u64 first_ready_file(__u64 epoll_file)
{
    const struct eventpoll *set = BPF_CORE_READ((const struct file *)epoll_file, private_data);
    const void *link = BPF_CORE_READ(set, rdllist.next);
    if (!link || link == &set->rdllist)
        return 0;

    const struct epitem *item = link - bpf_core_field_offset(struct epitem, rdllink);
    return (__u64)BPF_CORE_READ(item, ffd.file);
}
