/*
 * The names of the columns that account for all of a subject's time, and of those with the evidence for it.
 * The scheduler source fills them, and a diagnosis reads them. cpu_columns.h has more on the time for a CPU.
 */
#pragma once

#include "core/base/text.h"
#include "core/frame/cpu_columns.h"
#include "core/subject/subject.h"

/* Thread-seconds by state. Each thread is in exactly one. */
#define COLUMN_THREAD "thread"
#define STATE_USER "user"
#define STATE_KERNEL "kernel"
#define STATE_INTERRUPTS "interrupts"
#define STATE_WAITING "waiting"
#define STATE_THROTTLED "throttled"
#define STATE_STOLEN "stolen"
#define STATE_DISK "disk"
#define STATE_MEMORY "memory"
#define STATE_LOCK "lock"
#define STATE_PEER "peer"
#define STATE_ASLEEP "asleep"

/*
 * Wall time by state: STATE_CPU for the first six together, and the next four. In the rest of the time, all
 * threads were asleep. A moment at which threads were in several states is shared out among those.
 */
#define COLUMN_WALL "wall"
#define STATE_CPU "cpu"

/*
 * The evidence, in thread-seconds unless it says otherwise. A column that a subject has no use for is absent.
 * Where the first label is another party, it is a cgroup's path, OWN_THREADS, or empty if that is not known.
 */
enum { EVIDENCE_WHO, EVIDENCE_WHAT };

/* What a subject goes by where it is the other party itself. */
static inline const char *party_of_subject(const Subject *subject)
{
    return subject->kind == SUBJECT_CGROUP ? subject->name : OWN_THREADS;
}

static inline bool party_is_subject(const char *party, const Subject *subject)
{
    return text_equal(party, party_of_subject(subject));
}

#define COLUMN_DEVICE "device"     /* waiting for a disk, by its name */
#define COLUMN_DISK_USE "disk_use" /* only of the host: bytes, by cgroup and disk */
#define COLUMN_IO_LIMIT "io_limit" /* waiting for a disk under a limit, by whose it is and what it says */
#define COLUMN_MEMORY_LIMIT "memory_limit" /* likewise; the holder is WHOLE_HOST if the host is short */
#define COLUMN_LOCK "lock"                 /* by the holder, and its name */
#define COLUMN_LOCK_KIND "lock_kind"       /* by words such as "a mutex" */
#define COLUMN_PEER "peer"                 /* by the other end, or else its address */
#define COLUMN_PEER_KIND "peer_kind"       /* by words such as "a reply" */
#define COLUMN_SLEEP "sleep"               /* plain sleep, by the waker and the call */
#define COLUMN_INTERRUPT "interrupt"       /* by the CPU and the kind */
#define COLUMN_SATURATED "saturated"       /* threads that wanted a CPU throughout, by tid and name */
#define COLUMN_BUSY "busy"                 /* only of the host: running, by pid and name */
#define COLUMN_ACTIVITY "activity"         /* counts */

#define WHOLE_HOST "host"
#define WOKEN_BY_NETWORK "network"

#define ACTIVITY_FAULTS "faults"
#define ACTIVITY_CALLS "reads and writes"
#define ACTIVITY_FORKS "forks"
#define ACTIVITY_HANDOFFS "handoffs" /* one thread has ended another's sleep in a futex */
