/*
 * A source measures one kind of thing: the host's CPUs, cgroups, processes or IBS samples. It reads unscaled
 * changes from the kernel and gives them to the meter. It knows nothing of its owner, or of any output.
 *
 * The owner starts it, has it read once in each interval, and asks it to report into frames at any time.
 * After a new plan, and to pause or resume, it is started again. Whatever both setups count then goes on
 * without a gap.
 *
 * All sources of a `Sources` share one registry, which says what subjects there are, and one meter, which
 * keeps their columns.
 */
#pragma once

#include <syslog.h>

#include "core/base/error.h"
#include "core/frame/column.h"
#include "core/frame/frame.h"
#include "core/kernel/kernel.h"
#include "core/meter/evaluate.h"
#include "core/meter/ledger.h"
#include "core/meter/meter.h"
#include "core/meter/plausible.h"
#include "core/source/settings.h"
#include "core/subject/registry.h"

/* All that it points to is borrowed until the next start has returned. */
typedef struct SourceSetup {
    const Plan *plan; /* the host's */
    MeterOptions options;
    bool paused;              /* count nothing, but go on reporting the totals */
    bool cpus_have_been_away; /* so whatever was open on them is dead */
    size_t descriptor_limit;
    unsigned counter_budget;
    bool measures_waiting;
    bool insists_on_waiting;       /* it was asked for, so whatever it lacks is a fault */
    pid_t process;                 /* one to measure with its descendants, or 0 */
    bool names_processes;          /* the reader may see the names of processes */
    const CgroupSettings *cgroups; /* NULL selects none */
    const IbsSettings *ibs;
} SourceSetup;

typedef struct Source Source;

/* Only `read` is needed. */
typedef struct SourceKind {
    const char *topic;            /* of its messages in the log */
    const char *name;             /* of its section in the saved state, if it has one */
    const Column *const *columns; /* those that it fills, with NULL after the last */

    /* It now has its registry and its meter, and may listen to the registry. */
    void (*added)(Source *source);

    /* The last moment at which the old setup and the old selection of cgroups hold. Also before the first. */
    void (*before_start)(Source *source);

    /* It does what it can. A failure means that something went without memory or descriptors. */
    int (*start)(Source *source, const SourceSetup *setup);
    void (*read)(Source *source);
    int (*report)(Source *source, Frame *frame);
    void (*reset)(Source *source); /* a start follows */
    void (*free)(Source *source);

    void (*save)(Source *source, Buffer *out);
    int (*restore)(Source *source, WordReader *section); /* before the first start */

    /* One of its `wakeups` is readable. */
    void (*attend)(Source *source, int fd);
    bool attends_when_idle; /* only while nothing else is waiting */
    bool moves_ticks;       /* attending may change when the engine's next tick is due */
} SourceKind;

/* The first member of each kind's own struct. */
struct Source {
    const SourceKind *kind;
    void (*log)(int priority, const char *topic, const char *function, const char *format, ...) PRINTF(4, 5);

    /* Set when it is added, and there until it has been freed. */
    Registry *registry;
    Meter *meter;

    bool is_off; /* it is not read, and its columns are not shown */

    /* Descriptors for the owner to poll, from one start to the next. */
    const int *wakeups;
    size_t n_wakeups;

    /* A crash would lose what it has counted since the state was saved. That is always so for columns. */
    bool is_volatile;

    Error note;   /* what an operator should know, if anything */
    bool lacking; /* something that an operator could fix is missing */
};

#define source_log(source, priority, ...)                                          \
    do {                                                                           \
        if ((source)->log)                                                         \
            (source)->log(priority, (source)->kind->topic, __func__, __VA_ARGS__); \
    } while (0)

/* Replaces the note, and logs it if it is new. */
void source_set_note(Source *source, const char *note, bool lacking);

/*
 * Sources that go together. One may draw on the counters of another that was added before it. It begins
 * zeroed, and must not move once it has a source.
 */
typedef struct Sources {
    Source *items[16]; /* the first is `follower` */
    size_t n;

    Kernel *kernel; /* whose clock counts; NULL for the monotonic one */
    Registry *registry;
    Meter *meter;
    bool is_paused;

    /* Keeps the registry up to date. It is a source, so that the owner attends to it like any other. */
    Source follower;
    int registry_wakeup;
} Sources;

/* Takes the source. -ENOMEM if it is NULL, or if memory ran out. */
int sources_add(Sources *sources, Source *source);
void sources_done(Sources *sources);

/* Starts them all, even if one fails. */
int sources_start(Sources *sources, const SourceSetup *setup);
void sources_read(Sources *sources);
void sources_reset(Sources *sources);
int sources_report(Sources *sources, Frame *frame);

/* Replaces the buffer's content with a whole state. */
int sources_save(Sources *sources, uint64_t sequence, Buffer *state);

/* From a state that is open. A damaged section costs only its own source's totals, and gives -EBADMSG. */
int sources_restore(Sources *sources, const Buffer *state, Error *error);
