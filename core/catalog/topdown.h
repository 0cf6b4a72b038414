#pragma once

#include "core/base/arena.h"
#include "core/base/text.h"

/* What config/topdown.json says about one node of a top-down tree. What it leaves out is NULL or NaN. */
typedef struct NodeNote {
    const char *name, *title, *meaning;
    const char *sample_with; /* events, separated by ; */
    double threshold;
    bool is_root;
    bool overlaps; /* with its siblings, so it is named only if none of those is */
} NodeNote;

typedef ARRAY(NodeNote) NodeNotes;

enum { N_TOPDOWN_SHARES = 4 };

/*
 * Which share of top-down level 1 a metric is, in the order retiring, bad speculation, frontend, backend; or
 * NO_INDEX. The built-in name has "topdown_" in front, Intel's has "tma_", and AMD's and Arm's have nothing.
 */
static inline size_t topdown_share_of(const char *metric)
{
    static const char *const names[N_TOPDOWN_SHARES] = { "retiring", "bad_speculation", "frontend_bound",
                                                         "backend_bound" };
    const char *name = text_after(metric, "topdown_") ?: text_after(metric, "tma_") ?: metric;

    for (size_t i = 0; i < N_TOPDOWN_SHARES; i++)
        if (text_equal(name, names[i]))
            return i;
    return NO_INDEX;
}
