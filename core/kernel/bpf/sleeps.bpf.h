/*
 * Decides what a sleep is for: a disk, memory, a lock or a peer; or, without evidence of any, just sleep.
 *
 * A sleep is classed when it has ended, and at each sweep while it goes on. Only one that has ended has a
 * waker. One that goes on takes over the waker of the thread's last sleep, if that was in the same place.
 */
#pragma once

#include "core/kernel/bpf/calls.bpf.h"
#include "core/kernel/bpf/connections.bpf.h"

#define WORTH_A_WALK 50000000 /* an epoll's sleep of this length */

/* The thread that has ended a sleep, or that an interrupt has hit which did. */
typedef struct Waker {
    __u32 owner;
    __u16 call, is_receiving; /* the second, if a packet has done it */
    __s32 pid;
    __u32 stamp; /* tells which sleep it was */
    __u64 token; /* see token_of() */
    __u64 comm[WAIT_COMM_SIZE / sizeof(__u64)];
} Waker;

/* The connection on which a thread last got a request. */
typedef struct Serving {
    __u64 socket;
    __u32 fd;     /* on which it slept for that: the socket's, or an epoll's */
    __u32 n_sent; /* of TCP's segments by then; or NOT_KNOWN, if other threads may answer too */
} Serving;

#define NOT_KNOWN (~0U)

#define MOST_POLLED 8

/* What a thread's sleeps have in common, and what was made of the last. */
typedef struct Sleeper {
    /* The caller sets these for each sleep. */
    Call call;
    __u8 is_uninterruptible, in_iowait, in_memstall;
    __u8 has_ended, has_waker;
    __u8 has_slept_anew;        /* it has run since its sleep was last classed */
    __u8 has_read, has_written; /* meanwhile, to or from a disk */

    __u8 kind;      /* a WaitKind */
    __u8 last_call; /* this and `place` say where it slept */
    WaitCause cause;
    __u64 place;

    __u32 device;                 /* on which it last waited */
    __s32 polled[MOST_POLLED];    /* the first descriptors of its last poll() or select(); -1 for none */
    __u32 idle_place, idle_waker; /* of its last plain sleep that a thread or a packet has ended */
    __u32 n_handoffs;
    Waker waker;
    Serving serving;
    __u32 answered_up_to; /* the sequence number of TCP that had been sent when its last reply came */
} Sleeper;

/* A sleep that is being classed. */
typedef struct Sleep {
    __u64 task, file;
    __u64 ended_at; /* or now */
    __u64 length;   /* since the last look */
    __u64 before;   /* of that, the time before a request was sent, which is plain sleep */
    __u32 victim, kind;
    WaitCause cause;
} Sleep;

#define CONTROLLER_CGROUP(task_address, controller)                                                \
    (bpf_core_enum_value_exists(enum cgroup_subsys_id, controller)                                 \
         ? controller_cgroup(task_address, bpf_core_enum_value(enum cgroup_subsys_id, controller)) \
         : 0)

__attribute__((noinline)) __u32 controller_cgroup(__u64 task_address, __u32 controller)
{
    const struct css_set *set = BPF_CORE_READ((const struct task_struct *)task_address, cgroups);
    const struct cgroup_subsys_state *state = NULL;

    bpf_probe_read_kernel(&state, sizeof(state), set->subsys + controller);
    return cgroup_id(BPF_CORE_READ(state, cgroup), PROBED);
}

static __always_inline __s32 pid_of_sleeper(const Sleep *sleep)
{
    const struct task_struct *task = (void *)sleep->task;

    return BPF_CORE_READ(task, tgid);
}

static __always_inline int was_woken_through(const Sleeper *sleeper, __u64 file)
{
    const Waker *waker = &sleeper->waker;

    return sleeper->has_waker && file && waker->token == token_of(file, 0);
}

static __always_inline int is_where_it_last_slept(const Sleeper *sleeper)
{
    return sleeper->call.kind == sleeper->last_call && sleeper->call.arguments[0] == sleeper->place;
}

/* If this sleep's waker is not known, it is taken to be that of the last. Returns whether it was. */
static __always_inline int take_over_cause(const Sleeper *sleeper, Sleep *sleep, WaitKind kind)
{
    if (sleeper->has_waker || sleeper->kind != kind || !is_where_it_last_slept(sleeper))
        return 0;
    sleep->kind = kind;
    sleep->cause = sleeper->cause;
    return 1;
}

__attribute__((noinline)) int class_as_disk(Sleeper *sleeper, Sleep *sleep)
{
    if (!sleeper || !sleep)
        return 0;

    WaitCall call = sleeper->call.kind;
    if (sleep->file && is_stored(type_of(sleep->file))) {
        sleeper->device = device_of(sleep->file);
        sleep->cause.id = sleeper->device;
    }
    if (sleeper->in_iowait || call == CALL_ASYNC_IO || call == CALL_IO_URING)
        sleep->cause.detail = DISK_IS_BLOCK_IO;
    if (call == CALL_NONE || (call == CALL_READ && !bypasses_cache(sleep->file)))
        sleep->cause.detail |= DISK_IS_PAGE_READ;
    sleep->cause.io_cgroup = CONTROLLER_CGROUP(sleep->task, io_cgrp_id);
    sleep->cause.memory_cgroup = CONTROLLER_CGROUP(sleep->task, memory_cgrp_id);
    sleep->kind = WAIT_DISK;
    return 0;
}

static __always_inline void blame_waker_for_lock(const Sleeper *sleeper, Sleep *sleep, __u32 lock)
{
    sleep->kind = WAIT_LOCK;
    sleep->cause = (WaitCause){ .id = sleeper->waker.owner, .detail = lock };
    sleep->cause.comm[0] = sleeper->waker.comm[0];
    sleep->cause.comm[1] = sleeper->waker.comm[1];
}

/*
 * The C libraries' mutexes show in the value that a futex is expected to have. Condition variables,
 * semaphores and the locks that are built on those all look alike, whether they stand for a lock or a queue.
 */
__attribute__((noinline)) int class_futex(Sleeper *sleeper, Sleep *sleep)
{
    enum { WAIT = 0, LOCK_PI = 6, WAIT_BITSET = 9, LOCK_PI2 = 13, IS_PRIVATE = 128, CONTENDED = 2 };
    enum { WRITTEN_AND_CONTENDED = 3, OWN_FRAMES = 256 };
    const __u32 has_waiters = 0x80000000, largest_tid = 0x3fffff;
    if (!sleeper || !sleep)
        return 0;

    __u32 operation = sleeper->call.arguments[1] & (IS_PRIVATE - 1), value = sleeper->call.arguments[2];
    int is_private = sleeper->call.arguments[1] & IS_PRIVATE;

    /* Each process may have a shared futex at an address of its own. */
    int is_woken = sleeper->has_waker && sleeper->waker.call == CALL_FUTEX &&
                   (!is_private || sleeper->waker.token == sleeper->call.arguments[0]);
    int is_mutex = operation == LOCK_PI || operation == LOCK_PI2 ||
                   (operation == WAIT && (value == CONTENDED || (value & ~largest_tid) == has_waiters));

    /* musl's condition variables have that value too, in a word on the sleeper's stack. */
    if (sleeper->call.arguments[0] - sleeper->call.stack_pointer < OWN_FRAMES)
        is_mutex = 0;

    /* Read-write locks, those with a timeout, and Rust's. A counter can have these values too, so they need a
     * waker. */
    int was_lock = !sleeper->has_waker && sleeper->kind == WAIT_LOCK && is_where_it_last_slept(sleeper);
    if (operation == WAIT_BITSET && (value == CONTENDED || value == WRITTEN_AND_CONTENDED) &&
        (is_woken || was_lock))
        is_mutex = 1;

    if (is_mutex && is_woken) {
        blame_waker_for_lock(sleeper, sleep, LOCK_MUTEX);
    } else if (is_woken) {
        sleep->cause.id = sleeper->waker.owner;
        sleeper->n_handoffs += sleeper->waker.owner == sleep->victim;
    } else if (is_mutex && !take_over_cause(sleeper, sleep, WAIT_LOCK)) {
        sleep->kind = WAIT_LOCK;
        sleep->cause = (WaitCause){ .id = is_private ? sleep->victim : 0, .detail = LOCK_MUTEX };
    }
    return 0;
}

__attribute__((noinline)) int class_file_lock(Sleeper *sleeper, Sleep *sleep)
{
    if (!sleeper || !sleep)
        return 0;

    WaitCall waking = sleeper->waker.call;
    if (sleeper->has_waker && (waking == CALL_FLOCK || waking == CALL_FCNTL || waking == CALL_CLOSE)) {
        blame_waker_for_lock(sleeper, sleep, LOCK_FILE);
        return 0;
    }

    __s32 locker = 0;
    if (!sleeper->has_ended)
        locker = find_locker(sleep->file, sleeper->call.kind == CALL_FLOCK, pid_of_sleeper(sleep));
    if (locker <= 0 && take_over_cause(sleeper, sleep, WAIT_LOCK))
        return 0;

    sleep->kind = WAIT_LOCK;
    sleep->cause = (WaitCause){ .detail = LOCK_FILE };
    if (locker > 0) {
        sleep->cause.detail |= DETAIL_HAS_PID;
        sleep->cause.pid = locker;
    }
    return 0;
}

/* `socket` is 0 for a pipe. */
__attribute__((noinline)) int class_as_peer(Sleeper *sleeper, Sleep *sleep, __u64 socket, __u32 peer)
{
    if (!sleeper || !sleep)
        return 0;

    sleep->kind = WAIT_PEER;
    sleep->cause = (WaitCause){ .detail = peer };
    if (socket)
        describe_peer(socket, &sleep->cause);

    if (was_woken_through(sleeper, sleep->file)) {
        sleep->cause.id = sleeper->waker.owner;
        return 0;
    }

    /* The same other end as last time is in the same cgroup. A pipe has only its descriptor to go by. */
    sleep->cause.id = sleeper->cause.id;
    if (sleeper->kind != WAIT_PEER || difference_between(&sleep->cause, &sleeper->cause) != 0 ||
        (!socket && !is_where_it_last_slept(sleeper)))
        sleep->cause.id = 0;
    return 0;
}

static __always_inline int sleeps_on_one_file(const Sleeper *sleeper)
{
    return sleeper->call.kind == CALL_READ || (sleeper->call.kind != CALL_EPOLL && sleeper->polled[1] < 0);
}

static __always_inline void note_request(Sleeper *sleeper, __u64 socket)
{
    int is_alone = sleeps_on_one_file(sleeper) && is_tcp(socket);

    sleeper->serving = (Serving){ .socket = socket, .fd = sleeper->call.arguments[0], .n_sent = NOT_KNOWN };
    if (is_alone)
        sleeper->serving.n_sent = TCP_FIELD(socket, data_segs_out);
}

/* Whether the data that has come is the first since something was sent. More of the same may be a
 * subscription. */
static __always_inline int is_new_reply(Sleeper *sleeper, __u64 socket)
{
    __u32 last = sleeper->answered_up_to;

    sleeper->answered_up_to = TCP_FIELD(socket, snd_nxt);
    return sleeper->answered_up_to != last;
}

/* It sleeps until that file has something to read. */
__attribute__((noinline)) int class_reading(Sleeper *sleeper, Sleep *sleep)
{
    if (!sleeper || !sleep)
        return 0;

    __u64 socket = socket_of(sleep->file);
    Side side = socket ? side_of(socket) : SIDE_NONE;
    int has_one_file = sleeps_on_one_file(sleeper);

    if (side == SIDE_CLIENT && is_tcp(socket)) {
        __u64 age = age_of_request(socket, sleeper->has_ended);

        if (sleeper->has_ended && !is_new_reply(sleeper, socket))
            age = NO_REQUEST;

        /* A thread that can be woken by nothing else is stuck for however long the reply takes. */
        if (age <= LONGEST_REQUEST || (age != NO_REQUEST && !sleeper->has_ended)) {
            sleep->before = time_between(age, sleep->length);
            return class_as_peer(sleeper, sleep, socket, PEER_REPLY);
        }
    } else if (side == SIDE_CLIENT && has_one_file) {
        /* Other sockets keep no times. So a wait counts for as long as a request's may. */
        const struct task_struct *task = (void *)sleep->task;
        __u64 arrived_at = BPF_CORE_READ(task, sched_info.last_arrival);

        if (time_between(arrived_at, sleep->ended_at) <= LONGEST_REQUEST)
            return class_as_peer(sleeper, sleep, socket, PEER_REPLY);
    }

    if (!sleeper->has_ended)
        return 0;
    if (side == SIDE_SERVER)
        note_request(sleeper, socket);
    if (was_woken_through(sleeper, sleep->file))
        sleep->cause.id = sleeper->waker.owner;
    return 0;
}

/* One of the sockets that it sleeps on has not had its reply yet. `socket` is 0 if there is none. */
static __always_inline int class_unanswered(Sleeper *sleeper, Sleep *sleep, __u64 socket)
{
    if (!socket)
        return 0;
    sleep->file = 0; /* whatever has woken it was not that peer */
    sleep->before = time_between(time_since_sending(socket), sleep->length);
    return class_as_peer(sleeper, sleep, socket, PEER_REPLY);
}

__attribute__((noinline)) int class_epoll(Sleeper *sleeper, Sleep *sleep)
{
    if (!sleeper || !sleep)
        return 0;

    __u64 epoll_file = sleep->file;
    sleep->file = sleeper->has_ended ? first_ready_file(epoll_file) : 0;
    if (sleep->file)
        class_reading(sleeper, sleep);
    if (sleep->kind != WAIT_ASLEEP || (sleeper->has_ended && sleep->length < WORTH_A_WALK))
        return 0;

    return class_unanswered(sleeper, sleep, find_request(epoll_file));
}

/* What a poll() or select() has among its descriptors. */
typedef struct Polled {
    __u64 ready_file, socket_with_request;
} Polled;

__attribute__((noinline)) int look_at_polled(const Sleeper *sleeper, __u64 file, Polled *polled)
{
    if (!sleeper || !polled || !file)
        return 0;

    __u64 socket = socket_of(file);
    int has_data = socket && is_tcp(socket) && TCP_FIELD(socket, rcv_nxt) != TCP_FIELD(socket, copied_seq);

    if (sleeper->has_ended && (has_data || was_woken_through(sleeper, file)))
        polled->ready_file = file;
    else if (age_of_request(socket, 0) <= LONGEST_REQUEST)
        polled->socket_with_request = socket;
    return 0;
}

__attribute__((noinline)) int class_poll(Sleeper *sleeper, Sleep *sleep)
{
    Polled polled = { 0 };
    if (!sleeper || !sleep)
        return 0;

#pragma unroll
    for (int i = 0; i < MOST_POLLED; i++)
        if (sleeper->polled[i] >= 0)
            look_at_polled(sleeper, file_of(sleep->task, sleeper->polled[i]), &polled);

    /* A sleep on one file is like a read of it, unless its time has run out. */
    sleep->file = polled.ready_file;
    if (!sleep->file && sleeps_on_one_file(sleeper) && !(sleeper->has_ended && sleeper->has_waker))
        sleep->file = file_of(sleep->task, sleeper->polled[0]);
    if (sleep->file)
        class_reading(sleeper, sleep);
    return sleep->kind == WAIT_ASLEEP ? class_unanswered(sleeper, sleep, polled.socket_with_request) : 0;
}

/*
 * A thread that has a request to answer is not idle, whatever it sleeps in. If one of its own kind ends that
 * sleep, it has waited for a lock. That is how a database's sessions wait for a row.
 */
__attribute__((noinline)) int is_held_in_a_request(const Sleeper *sleeper, const Sleep *sleep)
{
    if (!sleeper || !sleep || !sleeper->serving.socket || sleep->cause.id != sleep->victim)
        return 0;

    const Serving *serving = &sleeper->serving;
    WaitCall waking = sleeper->waker.call;
    if (!sleeper->has_waker || (waking != CALL_FUTEX && waking != CALL_SEMAPHORE && waking != CALL_KILL))
        return 0;

    /* There it waits for the next request. */
    if ((__u32)sleeper->call.arguments[0] == serving->fd)
        return 0;
    __u64 socket = serving->socket;
    if (SOCKET_FIELD(socket, skc_state) != STATE_ESTABLISHED)
        return 0;

    /* A process for each connection has no queue of work to wait at. A thread may have answered, and gone
     * there. */
    if (sleeper->waker.pid != pid_of_sleeper(sleep))
        return 1;
    return serving->n_sent != NOT_KNOWN && serving->n_sent == TCP_FIELD(socket, data_segs_out);
}

static __always_inline int is_for_disk(const Sleeper *sleeper, const Sleep *sleep)
{
    WaitCall call = sleeper->call.kind;

    /* An idle io_uring is in iowait too, and its thread's writes may be only to the page cache. */
    if (call == CALL_ASYNC_IO || call == CALL_IO_URING) {
        if (!sleeper->has_slept_anew)
            return sleeper->kind == WAIT_DISK;
        return sleeper->has_read || (sleeper->has_written && call == CALL_ASYNC_IO);
    }
    if (sleeper->in_iowait)
        return 1;

    /* The journal and a network file system make a thread wait without that flag. */
    if (call == CALL_PATH)
        return sleeper->is_uninterruptible;
    if (call == CALL_FILE || call == CALL_READ || call == CALL_WRITE)
        return is_stored(type_of(sleep->file)) && (sleeper->is_uninterruptible || call == CALL_FILE);
    return 0;
}

static __always_inline void class_by_call(Sleeper *sleeper, Sleep *sleep)
{
    enum { SET_LOCK_AND_WAIT = 7, SET_OPEN_FILE_LOCK_AND_WAIT = 38 };
    __u32 command = sleeper->call.arguments[1];
    __u64 socket;

    switch (sleeper->call.kind) {
    case CALL_FUTEX:
        class_futex(sleeper, sleep);
        break;
    case CALL_SEMAPHORE:
        if (sleeper->has_waker && sleeper->waker.call == CALL_SEMAPHORE)
            sleep->cause.id = sleeper->waker.owner;
        break;
    case CALL_FCNTL:
        if (command == SET_LOCK_AND_WAIT || command == SET_OPEN_FILE_LOCK_AND_WAIT)
            class_file_lock(sleeper, sleep);
        break;
    case CALL_FLOCK:
        class_file_lock(sleeper, sleep);
        break;
    case CALL_CONNECT:
        class_as_peer(sleeper, sleep, socket_of(sleep->file), PEER_CONNECT);
        break;
    case CALL_WRITE:
        socket = socket_of(sleep->file);
        if (socket || type_of(sleep->file) == FILE_PIPE)
            class_as_peer(sleeper, sleep, socket, socket ? PEER_FULL_SOCKET : PEER_FULL_PIPE);
        break;
    case CALL_READ:
        class_reading(sleeper, sleep);
        break;
    case CALL_POLL:
    case CALL_SELECT:
        class_poll(sleeper, sleep);
        break;
    case CALL_EPOLL:
        class_epoll(sleeper, sleep);
        break;
    }
}

static __always_inline __u64 file_slept_on(const Sleeper *sleeper, __u64 task_address)
{
    const __u32 with_descriptor = 1 << CALL_READ | 1 << CALL_WRITE | 1 << CALL_FILE | 1 << CALL_FLOCK |
                                  1 << CALL_FCNTL | 1 << CALL_EPOLL | 1 << CALL_CONNECT;

    return with_descriptor >> sleeper->call.kind & 1 ? file_of(task_address, sleeper->call.arguments[0]) : 0;
}

/* For a sleep whose file, if it has one, has not shown who ended it. */
static __always_inline __u32 likely_waker(const Sleeper *sleeper)
{
    const __u32 with_any_file = 1 << CALL_SELECT | 1 << CALL_POLL | 1 << CALL_IO_URING | 1 << CALL_ACCEPT;
    const Waker *waker = &sleeper->waker;
    WaitCall call = sleeper->call.kind;

    if (!sleeper->has_waker || call == CALL_TIMER || call == CALL_KERNEL)
        return 0;
    if (waker->is_receiving)
        return WAIT_NETWORK;
    if (waker->call == CALL_KILL)
        return waker->owner;
    return (with_any_file >> call & 1) && (waker->call == CALL_WRITE || waker->call == CALL_CONNECT)
               ? waker->owner
               : 0;
}

/* Nothing in the sleep itself holds the thread up. Its waker, or the thread's last sleep, may tell more. */
__attribute__((noinline)) int class_by_waker(Sleeper *sleeper, Sleep *sleep)
{
    if (!sleeper || !sleep)
        return 0;

    sleep->cause.detail = sleeper->call.kind;
    if (sleep->cause.id == 0)
        sleep->cause.id = likely_waker(sleeper);

    if (is_held_in_a_request(sleeper, sleep))
        blame_waker_for_lock(sleeper, sleep, LOCK_REQUEST);
    else if (sleeper->kind == WAIT_LOCK && sleeper->cause.detail == LOCK_REQUEST)
        take_over_cause(sleeper, sleep, WAIT_LOCK);
    if (sleep->kind != WAIT_ASLEEP)
        return 0;

    /* A server has other sleeps between two in which it waits for work. */
    __u32 place = sleeper->call.arguments[0] * N_WAIT_CALLS + sleeper->call.kind;
    if (sleep->cause.id != 0) {
        sleeper->idle_place = place;
        sleeper->idle_waker = sleep->cause.id;
    } else if (place == sleeper->idle_place && sleeper->has_waker) {
        sleeper->idle_waker = 0; /* its time has run out */
    } else if (place == sleeper->idle_place) {
        sleep->cause.id = sleeper->idle_waker;
    }
    return 0;
}

/* The caller has set the sleep's task, victim and times. The result is left in the sleeper. */
__attribute__((noinline)) int class_sleep(Sleeper *sleeper, Sleep *sleep)
{
    if (!sleeper || !sleep)
        return 0;

    WaitCall call = sleeper->call.kind;
    sleep->kind = WAIT_ASLEEP;
    sleep->file = file_slept_on(sleeper, sleep->task);

    if (call == CALL_KERNEL || call == CALL_CHILD) {
        /* Whoever these work or wait for has the delay in its own account. */
    } else if (sleeper->in_memstall) {
        sleep->kind = WAIT_MEMORY;
        sleep->cause.memory_cgroup = CONTROLLER_CGROUP(sleep->task, memory_cgrp_id);
    } else if (is_for_disk(sleeper, sleep)) {
        class_as_disk(sleeper, sleep);
    } else if (sleeper->is_uninterruptible) {
        sleep->kind = WAIT_LOCK;
        sleep->cause.detail = LOCK_KERNEL;
    } else {
        class_by_call(sleeper, sleep);
    }

    if (sleep->kind == WAIT_ASLEEP)
        class_by_waker(sleeper, sleep);

    sleeper->kind = sleep->kind;
    sleeper->cause = sleep->cause;
    sleeper->last_call = call;
    sleeper->place = sleeper->call.arguments[0];
    return 0;
}
