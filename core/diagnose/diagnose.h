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
    VERDICT_BOTTLENECK,
    N_VERDICTS
} Verdict;

/* What became of the time for which the subject wanted a CPU. Each figure is NaN where it is not known. */
typedef struct Demand {
    double duration; /* in seconds; 0 if the frame has no columns for the subject */
    double cpus;     /* that it wanted, on average */

    /* Shares of that time. Those that are known add up to 1. */
    double running, throttled, stolen;
    double waiting; /* for other reasons than a quota */

    double waiting_seconds; /* as in the kernel's schedstat, so with the throttled time */
} Demand;

/* Something that ran while the subject waited. */
typedef struct CulpritShare {
    const char *cgroup; /* a path, OWN_THREADS or OTHER_PARTS */
    const char *comm;   /* the process or kernel thread, for one in the root cgroup; or NULL */
    bool is_self;
    double seconds;
    double share; /* of the waiting for others */
} CulpritShare;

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

    const char *why_no_culprits; /* or NULL */
} BlindSpots;

enum { CULPRIT_LIMIT = 16 };

/* It borrows from the frame. */
typedef struct Diagnosis {
    Subject subject;
    Verdict verdict; /* the first cause; without any, idle or unknown */

    /* The one whose removal would speed it up most comes first. A bottleneck comes after all delays. */
    Verdict causes[N_VERDICTS];
    size_t n_causes;

    Demand demand;
    Quota quota;                          /* the one that held it longest, if throttling is a cause */
    CulpritShare culprits[CULPRIT_LIMIT]; /* if waiting is a cause: the largest first, and no small ones */
    size_t n_culprits;
    Topdown topdown; /* the path of the core type that did most of the work is first */
    BlindSpots blind_spots;
} Diagnosis;

/* Reads the frame's columns and tables, either of which may lack the subject. It allocates nothing. */
Diagnosis diagnose(const Frame *frame, const Subject *subject);

/* The same, where the top-down tree has been followed through other frames. */
Diagnosis diagnose_with_topdown(const Frame *frame, const Subject *subject, const Topdown *topdown);

bool diagnosis_has_cause(const Diagnosis *diagnosis, Verdict cause);

const char *verdict_name(Verdict verdict);
