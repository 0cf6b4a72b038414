/*
 * The sliding window that gauges cover, as a ring of buckets. A bucket is one interval long, or several where
 * that would take too many. The Window keeps time, and whatever is measured has a WindowRing of its own.
 */
#pragma once

#include "core/frame/frame.h"
#include "core/meter/scale.h"

typedef struct MeterOptions {
    uint64_t interval, window;
    bool unscaled;      /* take counts as they are, for comparison with scaled ones */
    bool keeps_summary; /* so that WHOLE_RUN can be asked for */

    /* For cgroups and tasks. */
    const struct Distrust *distrust; /* the host's verdicts, which change with its samples; or NULL */
    bool user_only;                  /* the kernel lets us count only user mode */
} MeterOptions;

enum { WINDOW_MOST_BUCKETS = 32, WINDOW_SPARE_BUCKETS = 3 };

typedef struct Window {
    uint64_t length, interval, bucket_length;
    size_t n_buckets;
    uint64_t serial; /* of the newest bucket; it only ever grows */
    size_t newest;   /* where that bucket is in a ring */
    uint64_t durations[WINDOW_MOST_BUCKETS + WINDOW_SPARE_BUCKETS];
} Window;

/* What a group did over some time. */
typedef struct Counts {
    double enabled;  /* all the time that they cover */
    double observed; /* the intervals in which the group ran, as far as observed_time() has it */
    double running;
    double values[]; /* scaled, over the observed time; NaN if a change could not be true */
} Counts;

/* Scales one interval's changes and adds them. */
void counts_record(Counts *counts, uint64_t enabled, uint64_t running, const uint64_t *values, size_t n,
                   bool unscaled);

/* Adds one member of the group. Intervals in which it never ran are extrapolated over when the merge is
 * scaled. */
static inline void counts_merge(const Counts *counts, size_t position, Merge *merge)
{
    double unscaled =
        counts->running > 0 ? counts->values[position] * (counts->running / counts->observed) : 0;

    merge_add(merge, unscaled, counts->enabled, counts->running);
}

Window window_make(uint64_t length, uint64_t interval);

/* Enters a sample. True if it begins a new bucket, whose Counts must be cleared first. */
bool window_advance(Window *window, uint64_t elapsed);

/*
 * The time that `length` stands for, of something that has been measured from `since` to the last sample. The
 * least that can be had is one interval.
 */
uint64_t window_duration(const Window *window, uint64_t length, uint64_t since, uint64_t sampled_at);

/*
 * `width` numbers for each bucket of a window, and then for the whole run if that is kept. There may be
 * thousands of rings, so the buckets in which nothing was added are cleared only when something next is.
 */
typedef struct WindowRing {
    double *cells;
    uint64_t serial; /* of the last bucket that was opened; 0 for none */
} WindowRing;

/* The bucket that the next sample will end. The first only says where it is. */
const double *window_ring_peek(const WindowRing *ring, const Window *window, size_t width);
double *window_ring_open(WindowRing *ring, const Window *window, size_t width);

static inline double *window_ring_whole_run(const WindowRing *ring, const Window *window, size_t width)
{
    return ring->cells + window->n_buckets * width;
}

/* Adds up the buckets of the last `length`. False if none of them was ever opened; the sums are then 0. */
bool window_ring_sum(const WindowRing *ring, const Window *window, size_t width, uint64_t length,
                     double *sums);

size_t window_extent(const Window *window, uint64_t length, uint64_t *duration);

static inline size_t window_bucket(const Window *window, size_t age)
{
    return (window->newest + window->n_buckets - age) % window->n_buckets;
}
