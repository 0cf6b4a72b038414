#pragma once

#include "core/base/text.h"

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
