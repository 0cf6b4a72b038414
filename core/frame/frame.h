/*
 * All that an output gets to see. Each source adds its part, as far as the request asks for it. After that
 * the frame never changes. It has its own memory, and shares only schemas, which never change either. So it
 * outlives samples, schemas and sources, and another thread may read it.
 */
#pragma once

#include "core/frame/column.h"
#include "core/frame/health.h"
#include "core/frame/table.h"

/* As lengths, these ask for all of a window, and for all the time since counting began. */
#define WHOLE_WINDOW (UINT64_MAX - 1)
#define WHOLE_RUN UINT64_MAX

/* Of a zeroed request, a frame has only the health. */
typedef struct FrameRequest {
    uint64_t length;  /* of the newest part of the window that values cover; or WHOLE_WINDOW, or WHOLE_RUN */
    ScopeMask scopes; /* for the host's table, which has the system if it has anything */
    bool cgroups, processes, columns;
    bool all_cgroups; /* the columns also of those that are not selected */
    bool totals;
    bool readings;
    bool process_usage;

    /* A table of one watched process or thread. If there is none, that has an obstacle, and no row. */
    SubjectKind task_kind; /* SUBJECT_PLACE for no such table */
    pid_t task_id;
    int task_cpu; /* for a thread; -1 for all */
} FrameRequest;

/* A counter of the host as it was last read, with nothing scaled. */
typedef struct RawReading {
    const char *event, *pmu;
    int cpu;
    uint32_t instance; /* of the PMU */
    size_t group;
    uint64_t value, enabled, running;
} RawReading;

typedef struct Frame {
    Arena arena;
    _Atomic unsigned references;
    FrameRequest request;
    const Schema *schema; /* the host's, or NULL */
    ARRAY(Table *) tables;
    ARRAY(RawReading) readings;
    ColumnTable columns;
    Indices
        bottlenecks; /* the metrics of the host's schema that a drilldown has followed, from level 1 down */
    Health health;
} Frame;

/* NULL if memory ran out. */
Frame *frame_new(const FrameRequest *request);
Frame *frame_ref(Frame *frame);
void frame_unref(Frame *frame);
DEFINE_CLEANUP(Frame *, frame_unref)

/* For a frame that nobody else holds: makes it new again. Filling it as before then allocates nothing. */
void frame_clear(Frame *frame, const FrameRequest *request);

/* Adds a table whose rows and estimates are zeroed; NULL if memory ran out. */
Table *frame_add_table(Frame *frame, const Schema *schema, SubjectKind kind, size_t n_rows);

/* The first of that kind, or NULL. */
const Table *frame_table(const Frame *frame, SubjectKind kind);

/* A list of cgroups has those that the settings select. If they select none, it has all. */
static inline bool frame_lists_cgroup(const Frame *frame, const Subject *subject)
{
    return subject->kind == SUBJECT_CGROUP && (!subject->unselected || !frame_table(frame, SUBJECT_CGROUP));
}

/* The host's table has the system even if that was not asked for, since availability is judged there. */
static inline bool frame_asks_for(const Frame *frame, const Subject *subject)
{
    return subject->kind != SUBJECT_PLACE || (frame->request.scopes & SCOPE_BIT(subject->place.scope));
}

/* The seconds since the table's last sample. */
double table_age(const Table *table);
