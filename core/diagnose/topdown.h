/*
 * Follows the bottleneck down the top-down tree: from each node on to its largest child that crosses its
 * threshold. The values may come all in one table, or in one table for each level.
 */
#pragma once

#include "core/frame/table.h"

enum { PATH_LIMIT = 12, CORE_TYPE_LIMIT = 8, FLAWED_NODE_LIMIT = 16 };

typedef enum PathEnd {
    PATH_AT_LEAF,
    PATH_UNMEASURED, /* the last node has children, but none has a value */
    PATH_BELOW_THRESHOLDS,
    PATH_TOO_CLOSE,
} PathEnd;

typedef struct NodeShare {
    size_t node; /* a metric of the tree */
    double share;
} NodeShare;

typedef struct Path {
    const char *pmu;             /* the core type, or NULL */
    NodeShare nodes[PATH_LIMIT]; /* from level 1 down */
    size_t n;
    PathEnd end;
    NodeShare rivals[2]; /* that are too close to call */
    double cycles;       /* that were counted on this core type; 0 if none were */
} Path;

/* A node whose share cannot be true. The path goes round it, though it may be the real bottleneck. */
typedef struct FlawedNode {
    size_t node;
    Flaw flaw;
} FlawedNode;

/* It borrows from the tree, and `absence` may lie in a table. */
typedef struct Topdown {
    const Schema *tree;
    Path paths[CORE_TYPE_LIMIT]; /* one for each core type that has a tree */
    size_t n_paths;

    double least_cpus;        /* that the counted cycles prove the subject to have kept busy */
    const char *absence;      /* why level 1 has no value; or NULL */
    const char *interruption; /* why whoever measures level by level has stopped early; or NULL */
    FlawedNode flawed[FLAWED_NODE_LIMIT];
    size_t n_flawed;
} Topdown;

/* Each path is still empty. */
Topdown topdown_begin(const Schema *tree);

/* Takes each path as far as the row's values go. The table may be of another schema, with the same names. */
void topdown_follow(Topdown *topdown, const Table *table, size_t row);

/* Both at once, for a table whose own schema is the tree. */
Topdown topdown_of_row(const Table *table, size_t row);

/* Ends each path before its first node that is not among these. */
void topdown_confine(Topdown *topdown, const Indices *nodes);

/* Whether that metric of the tree has to be measured for the path to go on. */
bool path_needs(const Path *path, const Schema *tree, const Metric *metric);

/* With NO_INDEX for the roots. */
bool topdown_is_child(const Metric *metric, size_t parent, const char *pmu);

/* NO_INDEX if it is empty. */
static inline size_t path_last(const Path *path)
{
    return path->n > 0 ? path->nodes[path->n - 1].node : NO_INDEX;
}

/* Whether not even level 1 has a value. */
static inline bool path_is_unmeasured(const Path *path)
{
    return path->n == 0 && path->end == PATH_UNMEASURED;
}
