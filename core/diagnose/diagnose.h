/* The answer to "why is it slow?", from a frame and nothing else. explain.h has the words for it. */
#pragma once

#include "core/diagnose/topdown.h"
#include "core/frame/frame.h"

typedef enum Verdict {
    VERDICT_UNKNOWN,
    VERDICT_IDLE,
    VERDICT_THROTTLED,
    VERDICT_STOLEN,
    VERDICT_WAITING,
    VERDICT_INTERRUPTS,
    VERDICT_DISK,
    VERDICT_MEMORY,
    VERDICT_LOCK,
    VERDICT_PEER,
    VERDICT_RUNNING,
    VERDICT_BOTTLENECK,
    N_VERDICTS
} Verdict;

/* Whether something keeps the subject from running. */
static inline bool verdict_is_delay(Verdict verdict)
{
    return verdict >= VERDICT_THROTTLED && verdict <= VERDICT_PEER;
}

/* Whether that is while it wants a CPU. */
static inline bool verdict_is_cpu_delay(Verdict verdict)
{
    return verdict >= VERDICT_THROTTLED && verdict <= VERDICT_INTERRUPTS;
}

/* What became of the wall time. */
typedef struct WallTime {
    bool is_known;
    double shares[N_VERDICTS]; /* by the cause that each would be, and VERDICT_IDLE for sleep. They add up to
                                  1 */
    bool is_mostly_asleep;     /* and not for want of requests */
    bool hands_over;           /* its threads keep waking each other, as those of a pool do, or at a lock */
} WallTime;

/* What became of the time for which the subject wanted a CPU. Each figure is NaN where it is not known. */
typedef struct Demand {
    double duration; /* in seconds; 0 if the frame has no columns for the subject */
    double cpus;     /* that it wanted, on average */

    /* Shares of that time. Those that are known add up to 1. */
    double running, throttled, stolen;
    double waiting; /* for other reasons than a quota */

    double interrupted;       /* a part of `running` */
    double behind_interrupts; /* a part of `waiting`, behind the kernel's threads for them */

    double waiting_seconds; /* as in the kernel's schedstat, so with the throttled time */
} Demand;

/* Who is to blame for a cause: it ran instead, uses the disk, holds the lock, is the peer or has the limit.
 */
typedef struct CulpritShare {
    const char *cgroup;  /* a path, OWN_THREADS or OTHER_PARTS; NULL for a peer that has only an address */
    const char *comm;    /* the holder of a lock, or a task of the root cgroup that ran; or NULL */
    const char *address; /* of a peer, or NULL */
    bool is_self;
    double seconds;
    double share; /* of the time in that state; for a disk, of the bytes */
} CulpritShare;

enum { CULPRIT_LIMIT = 16 };

/* The largest first, and no small ones. */
typedef struct Culprits {
    CulpritShare items[CULPRIT_LIMIT];
    size_t n;
} Culprits;

/* One part of a column of evidence; see account_columns.h. `who` is NULL if there is none. */
typedef struct Finding {
    const char *who, *what;
    double threads; /* on average */
    double share;   /* of the column */
} Finding;

enum { FINDING_LIMIT = 4 };

typedef struct Findings {
    Finding items[FINDING_LIMIT];
    size_t n;
} Findings;

typedef enum Storm { STORM_NONE, STORM_CALLS, STORM_FAULTS, STORM_FORKS } Storm;

/* What it does on a CPU. */
typedef struct Work {
    double kernel_share; /* of its running time; NaN if that is not known */
    Storm storm;
    double storm_rate; /* in a second. Of calls, only reads and writes are counted */
    double n_saturated;
    Findings saturated; /* those that have names */
} Work;

typedef struct Quota {
    const char *holder; /* the cgroup that has it; NULL if that is not known */
    double cpus;        /* NaN likewise */
    double share;       /* of the throttled time */
} Quota;

/* What was not looked at. The Topdown says so for its own part. */
typedef struct BlindSpots {
    bool delays;   /* they are not measured for the subject at all */
    bool waiting;  /* the kernel has no figure for it */
    bool quotas;   /* likewise; what they hold back then passes for waiting */
    bool culprits; /* for want of BPF */
    bool gap;      /* one of the kernel's figures is missing, or cannot be true */

    bool some_waiting; /* without BPF, there may be only a lower bound */
    bool some_cpus;    /* the subject may also run on CPUs that are left out */
    bool too_brief;    /* for any verdict on delays */
    bool sleeps;       /* locks, peers and interrupts, for want of BPF */
    bool stalls;       /* disks and memory too */

    const char *why_no_culprits; /* or NULL */
} BlindSpots;

/* It borrows from the frame. */
typedef struct Diagnosis {
    const Frame *frame;
    Subject subject;
    Verdict verdict; /* the first cause; without any, idle or unknown */

    /* The one whose removal would speed it up most comes first. A bottleneck comes after all delays for a
     * CPU. */
    Verdict causes[N_VERDICTS];
    size_t n_causes;

    Demand demand;
    WallTime wall;

    /* Each of these is set only if it belongs to a cause. */
    Quota quota; /* the one that held it longest */
    Finding device, io_limit, memory_limit, lock_kind, peer_kind, interrupt;

    Work work;
    Findings sleeps; /* what its other threads sleep in */
    Topdown topdown; /* the path of the core type that did most of the work is first */
    BlindSpots blind_spots;
} Diagnosis;

/* Reads the frame's columns and tables, either of which may lack the subject. It allocates nothing. */
Diagnosis diagnose(const Frame *frame, const Subject *subject);

/* The same, where the top-down tree has been followed through other frames. */
Diagnosis diagnose_with_topdown(const Frame *frame, const Subject *subject, const Topdown *topdown);

bool diagnosis_has_cause(const Diagnosis *diagnosis, Verdict cause);

Culprits diagnosis_culprits(const Diagnosis *diagnosis, Verdict cause);

/* Of the host, and only where the reader may see names: the pids and names of those that ran most. */
Findings diagnosis_busiest(const Diagnosis *diagnosis);

enum { SUFFERER_LIMIT = 5 };

/* The cgroups that are held up most. One that only repeats a descendant is left out. */
typedef struct Sufferers {
    struct {
        const Subject *subject;
        double share; /* of its wall time, that its verdict accounts for */
    } items[SUFFERER_LIMIT];
    size_t n;
} Sufferers;

Sufferers frame_find_sufferers(const Frame *frame);

/* The share of the wall time in which it is kept from running. */
double diagnosis_delayed_share(const Diagnosis *diagnosis);

const char *verdict_name(Verdict verdict);
