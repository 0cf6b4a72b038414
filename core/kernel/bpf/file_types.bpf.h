/* As kernel_types.bpf.h, for files, sockets and their locks. */
#pragma once

#include "core/kernel/bpf/kernel_types.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct super_block {
    __u32 s_dev;
};
struct file_lock_context {
    struct list_head flc_flock, flc_posix;
};
struct file_lock_core { /* from Linux 6.9 */
    struct list_head flc_list;
    int flc_pid;
};
struct file_lock {
    struct list_head fl_list;
    int fl_pid;
};
struct inode {
    unsigned short i_mode;
    __u32 i_rdev;
    struct super_block *i_sb;
    struct file_lock_context *i_flctx;
};
struct file {
    struct inode *f_inode;
    unsigned int f_flags;
    void *private_data;
};
struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};
struct files_struct {
    struct fdtable *fdt;
};

struct rb_node {
    unsigned long __rb_parent_color;
    struct rb_node *rb_right, *rb_left;
};
struct rb_root {
    struct rb_node *rb_node;
};
struct rb_root_cached {
    struct rb_root rb_root;
};
struct eventpoll {
    struct list_head rdllist;
    struct rb_root_cached rbr;
};
struct epoll_filefd {
    struct file *file;
};
struct epitem {
    struct rb_node rbn;
    struct list_head rdllink;
    struct epoll_filefd ffd;
};

struct upid {
    int nr;
};
struct pid {
    struct upid numbers[1];
};
struct in6_addr {
    __u32 words[4];
};
struct sock_common {
    __u32 skc_daddr;
    __u16 skc_dport, skc_num;
    unsigned short skc_family;
    unsigned char skc_state;
    struct in6_addr skc_v6_daddr;
};
struct sock {
    struct sock_common __sk_common;
    __u32 sk_max_ack_backlog;
    __u16 sk_protocol;
    struct pid *sk_peer_pid;
};
struct socket {
    struct sock *sk;
};
struct unix_sock {
    void *addr;
    struct sock *peer;
};
struct inet_connection_sock {
    struct {
        __u32 lrcvtime;
    } icsk_ack;
};
struct tcp_sock {
    __u32 lsndtime, rcv_tstamp, snd_una, snd_nxt, rcv_nxt, copied_seq, data_segs_in, data_segs_out;
};
#pragma clang attribute pop
