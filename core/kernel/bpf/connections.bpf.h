/*
 * Whether a thread that sleeps on a socket waits for a reply, or for work. Only the first holds it up. The
 * evidence is that our side has opened the connection, and has sent a request on it.
 */
#pragma once

#include "core/kernel/bpf/files.bpf.h"

/* A connection that has been silent for longer is taken for a subscription. */
#define LONGEST_REQUEST 10000000000ULL

#define NO_REQUEST (~0ULL)

enum { FAMILY_UNIX = 1, FAMILY_IPV4 = 2, FAMILY_IPV6 = 10, PROTOCOL_TCP = 6, STATE_ESTABLISHED = 1 };

typedef enum Side {
    SIDE_NONE,   /* no connection, or a socket pair, whose ends are alike */
    SIDE_CLIENT, /* we have opened it */
    SIDE_SERVER, /* we have accepted it */
} Side;

/* 0 for any other file. */
__attribute__((noinline)) __u64 socket_of(__u64 file)
{
    if (type_of(file) != FILE_SOCKET)
        return 0;

    const struct socket *socket = BPF_CORE_READ((const struct file *)file, private_data);
    return (__u64)BPF_CORE_READ(socket, sk);
}

#define SOCKET_FIELD(socket, field) BPF_CORE_READ((const struct sock *)(socket), __sk_common.field)
#define TCP_FIELD(socket, field) BPF_CORE_READ((const struct tcp_sock *)(socket), field)

static __always_inline int is_internet(__u16 family)
{
    return family == FAMILY_IPV4 || family == FAMILY_IPV6;
}

static __always_inline int is_unix(__u16 family)
{
    return family == FAMILY_UNIX && bpf_core_type_exists(struct unix_sock);
}

static __always_inline int is_tcp(__u64 socket)
{
    return is_internet(SOCKET_FIELD(socket, skc_family)) &&
           BPF_CORE_READ((const struct sock *)socket, sk_protocol) == PROTOCOL_TCP;
}

/* A socket that was accepted has inherited the listener's backlog, or its name. */
__attribute__((noinline)) Side side_of(__u64 socket)
{
    __u16 family = SOCKET_FIELD(socket, skc_family);

    if (is_internet(family) && SOCKET_FIELD(socket, skc_dport) != 0)
        return BPF_CORE_READ((const struct sock *)socket, sk_max_ack_backlog) ? SIDE_SERVER : SIDE_CLIENT;
    if (!is_unix(family))
        return SIDE_NONE;

    const struct unix_sock *ours = (void *)socket, *theirs = (void *)BPF_CORE_READ(ours, peer);
    if (BPF_CORE_READ(theirs, addr))
        return SIDE_CLIENT;
    return theirs && BPF_CORE_READ(ours, addr) ? SIDE_SERVER : SIDE_NONE;
}

/* Since TCP last sent data, rounded up to a jiffy. */
static __always_inline __u64 time_since_sending(__u64 socket)
{
    __u32 jiffies = (__u32)bpf_jiffies64() - TCP_FIELD(socket, lsndtime);

    return ((__u64)jiffies + 1) * constants.jiffy;
}

/* Of TCP: whether data has gone out since any last came in. */
__attribute__((noinline)) int has_sent_last(__u64 socket)
{
    __u32 received_at = BPF_CORE_READ((const struct inet_connection_sock *)socket, icsk_ack.lrcvtime);
    __s32 lead = TCP_FIELD(socket, lsndtime) - received_at;

    if (SOCKET_FIELD(socket, skc_state) != STATE_ESTABLISHED || TCP_FIELD(socket, data_segs_out) == 0)
        return 0;
    if (TCP_FIELD(socket, data_segs_in) == 0 || lead > 0)
        return 1;

    /* Within one jiffy: a reply would have acknowledged all that we sent, and been the last to do so. */
    return lead == 0 && (TCP_FIELD(socket, snd_una) != TCP_FIELD(socket, snd_nxt) ||
                         TCP_FIELD(socket, rcv_tstamp) != received_at);
}

/* Whether the other end has answered about as often as it was written to. One that takes logs has not. */
static __always_inline int is_answered(__u64 socket)
{
    enum { FIRST_REQUEST = 4 }; /* in segments */
    __u64 n_sent = TCP_FIELD(socket, data_segs_out), n_received = TCP_FIELD(socket, data_segs_in);

    return n_sent > 0 && n_sent <= 2 * n_received + FIRST_REQUEST;
}

/* For how long a reply over TCP has been awaited, or had been when it came; or NO_REQUEST. */
__attribute__((noinline)) __u64 age_of_request(__u64 socket, __u32 reply_has_come)
{
    if (!socket || !is_tcp(socket) || side_of(socket) != SIDE_CLIENT || !is_answered(socket))
        return NO_REQUEST;
    return reply_has_come || has_sent_last(socket) ? time_since_sending(socket) : NO_REQUEST;
}

/* A walk through the tree of an epoll descriptor's files, which has no list of them. */
typedef struct Walk {
    __u64 node, came_from;
    __u64 found; /* a socket with a request */
} Walk;

/* Goes down to a child or back up. Returns 0 at the end. */
__attribute__((noinline)) int walk_on(Walk *walk)
{
    if (!walk || !walk->node)
        return 0;

    const struct rb_node *node = (void *)walk->node;
    __u64 parent = BPF_CORE_READ(node, __rb_parent_color) & ~3ULL;
    __u64 left = (__u64)BPF_CORE_READ(node, rb_left), right = (__u64)BPF_CORE_READ(node, rb_right);
    __u64 next = parent;

    if (walk->came_from == parent) {
        const struct epitem *item = (void *)node - bpf_core_field_offset(struct epitem, rbn);
        __u64 socket = socket_of((__u64)BPF_CORE_READ(item, ffd.file));

        if (age_of_request(socket, 0) <= LONGEST_REQUEST) {
            walk->found = socket;
            return 0;
        }
        if (left || right)
            next = left ? left : right;
    } else if (walk->came_from == left && right) {
        next = right;
    }
    walk->came_from = walk->node;
    walk->node = next;
    return 1;
}

/* A socket of an epoll descriptor that awaits a reply, among its first 32 files; or 0. */
__attribute__((noinline)) __u64 find_request(__u64 epoll_file)
{
    enum { MOST_STEPS = 64 };
    const struct eventpoll *set = BPF_CORE_READ((const struct file *)epoll_file, private_data);
    Walk walk = { .node = (__u64)BPF_CORE_READ(set, rbr.rb_root.rb_node) };

#pragma unroll
    for (int i = 0; i < MOST_STEPS; i++)
        if (!walk_on(&walk))
            break;
    return walk.found;
}

/*
 * A number by which the two ends of a pipe or a connection know each other: that of one end as the sleeper
 * is that of the other as the waker. An interrupt that wakes a thread hits a bystander, whose file differs.
 */
__attribute__((noinline)) __u64 token_of(__u64 file, __u32 is_waker)
{
    __u64 socket = socket_of(file);
    if (!socket)
        return type_of(file) == FILE_PIPE ? (__u64)inode_of(file) : file;

    __u16 family = SOCKET_FIELD(socket, skc_family);
    if (is_unix(family) && is_waker)
        return (__u64)BPF_CORE_READ((const struct unix_sock *)socket, peer);
    if (!is_internet(family))
        return socket;

    /* The client's port, which is the one that stays when an address is translated to a service's. */
    __u16 ours = SOCKET_FIELD(socket, skc_num), theirs = __builtin_bswap16(SOCKET_FIELD(socket, skc_dport));
    int is_server = side_of(socket) == SIDE_SERVER;
    return (is_server ? theirs : ours) | (is_server == (is_waker != 0)) << 16;
}

/* Names the other end as far as the socket tells: by its address, or by the process that listened or called.
 */
__attribute__((noinline)) int describe_peer(__u64 socket, WaitCause *cause)
{
    const struct sock *sock = (void *)socket;
    __u16 family = SOCKET_FIELD(socket, skc_family);
    if (!cause)
        return 0;

    if (!is_internet(family)) {
        cause->pid = BPF_CORE_READ(sock, sk_peer_pid, numbers[0].nr);
        cause->detail |= DETAIL_HAS_PID;
        return 0;
    }
    if (family == FAMILY_IPV6 && bpf_core_field_exists(sock->__sk_common.skc_v6_daddr)) {
        bpf_core_read(cause->address, sizeof(cause->address), &sock->__sk_common.skc_v6_daddr);
    } else {
        cause->address[2] = __builtin_bswap32(0xffff);
        cause->address[3] = SOCKET_FIELD(socket, skc_daddr);
    }
    cause->detail |= DETAIL_HAS_ADDRESS;

    /* A client's port says nothing, and would make a cause of each connection. */
    if (side_of(socket) == SIDE_CLIENT)
        cause->detail |= (__u32)__builtin_bswap16(SOCKET_FIELD(socket, skc_dport)) << DETAIL_PORT_SHIFT;
    return 0;
}
