/* Follows the largest node that crosses its threshold down the top-down tree. */
#pragma once

#include "core/base/buffer.h"
#include "core/plan/plan.h"

enum { PATH_LIMIT = 12, CORE_TYPE_LIMIT = 8 };

typedef enum PathEnd {
    PATH_AT_LEAF,
    PATH_UNMEASURED, /* the last node has children, but none has a value */
    PATH_BELOW_THRESHOLDS,
    PATH_TOO_CLOSE,
} PathEnd;

typedef struct Path {
    const char *pmu;             /* the core type, or NULL */
    size_t nodes[PATH_LIMIT], n; /* metrics of the plan, from level 1 down */
    PathEnd end;
    size_t rivals[2]; /* that are too close to call */
} Path;

/* One for each core type that has a tree. */
typedef struct Paths {
    Path items[CORE_TYPE_LIMIT];
    size_t n;
} Paths;

/* `shares` has a value or NaN for each of the plan's metrics. */
Paths topdown_walk(const Plan *plan, const double *shares);

/* With NO_INDEX for the roots. */
bool topdown_is_child(const Metric *metric, size_t parent, const char *pmu);

/* NO_INDEX if it is empty. */
static inline size_t path_last(const Path *path)
{
    return path->n > 0 ? path->nodes[path->n - 1] : NO_INDEX;
}

/* Such as "backend bound 37% > memory bound 23%". */
void path_print(Buffer *out, const Path *path, const Plan *plan, const double *shares);

/* Sentences on what the last node means, and on why the path goes no further. The second may be empty. */
void path_print_meaning(Buffer *out, const Path *path, const Plan *plan);
void path_print_end(Buffer *out, const Path *path, const Plan *plan, const double *shares);

/* "P-cores" for cpu_core, "E-cores" for cpu_atom, or else the PMU's name. */
const char *core_type_title(const char *pmu);
