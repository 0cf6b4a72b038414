#include "core/meter/window.h"

void counts_record(Counts *counts, uint64_t enabled, uint64_t running, const uint64_t *values, size_t n,
                   bool unscaled)
{
    counts->enabled += (double)enabled;
    if (running == 0)
        return;

    double observed = unscaled ? (double)enabled : observed_time((double)enabled, (double)running);
    counts->observed += observed;
    counts->running += (double)running;
    for (size_t i = 0; i < n; i++)
        counts->values[i] +=
            scale_count(count_from_change(values[i]), unscaled ? (double)running : observed, (double)running);
}

Window window_make(uint64_t length, uint64_t interval)
{
    uint64_t samples = howmany(length, interval), per_bucket = howmany(samples, WINDOW_MOST_BUCKETS);

    /* Two spares are for short buckets: the newest, and one cut by a sample out of turn. One is the open
     * bucket. */
    size_t n_buckets = (size_t)howmany(samples, per_bucket) + WINDOW_SPARE_BUCKETS;

    return (Window){
        .length = samples * interval,
        .interval = interval,
        .bucket_length = per_bucket * interval,
        .n_buckets = n_buckets,
        .serial = n_buckets, /* so that every bucket has a serial number above 0 */
    };
}

/* Samples are never exactly on time, so lengths are rounded to the nearest interval. */
static bool reaches(const Window *window, uint64_t duration, uint64_t length)
{
    return duration + window->interval / 2 >= length;
}

static bool newest_is_full(const Window *window)
{
    return reaches(window, window->durations[window->newest], window->bucket_length);
}

bool window_advance(Window *window, uint64_t elapsed)
{
    bool full = newest_is_full(window);

    if (full) {
        window->serial++;
        window->newest = window->serial % window->n_buckets;
        window->durations[window->newest] = 0;
    }
    window->durations[window->newest] += elapsed;
    return full;
}

size_t window_extent(const Window *window, uint64_t length, uint64_t *duration)
{
    size_t n = 0;

    length = MIN(MAX(length, window->interval), window->length);
    for (*duration = 0; n < window->n_buckets - 1 && !reaches(window, *duration, length); n++)
        *duration += window->durations[window_bucket(window, n)];
    return n;
}

uint64_t window_duration(const Window *window, uint64_t length, uint64_t since, uint64_t sampled_at)
{
    uint64_t age = sampled_at > since ? sampled_at - since : 0, duration;

    if (length == WHOLE_RUN)
        return age;
    window_extent(window, length, &duration);
    return MIN(duration, age);
}

static double *bucket_at(const WindowRing *ring, const Window *window, size_t width, uint64_t serial)
{
    return ring->cells + serial % window->n_buckets * width;
}

const double *window_ring_peek(const WindowRing *ring, const Window *window, size_t width)
{
    return bucket_at(ring, window, width, window->serial + newest_is_full(window));
}

double *window_ring_open(WindowRing *ring, const Window *window, size_t width)
{
    uint64_t open = window->serial + newest_is_full(window);
    double *bucket = bucket_at(ring, window, width, open);
    uint64_t n_stale = MIN(open - ring->serial, window->n_buckets);

    for (uint64_t age = 0; age < n_stale; age++)
        memset(bucket_at(ring, window, width, open - age), 0, width * sizeof(double));
    ring->serial = open;
    return bucket;
}

bool window_ring_sum(const WindowRing *ring, const Window *window, size_t width, uint64_t length,
                     double *sums)
{
    if (length == WHOLE_RUN) {
        memcpy(sums, window_ring_whole_run(ring, window, width), width * sizeof(double));
        return ring->serial > 0;
    }

    uint64_t first = window->serial + 1 - window_extent(window, length, &(uint64_t){ 0 });
    uint64_t last = MIN(window->serial, ring->serial);
    const double *bucket = bucket_at(ring, window, width, first);
    const double *end = ring->cells + window->n_buckets * width;

    memset(sums, 0, width * sizeof(double));
    for (uint64_t serial = first; serial <= last; serial++) {
        for (size_t i = 0; i < width; i++)
            sums[i] += bucket[i];
        bucket = bucket + width < end ? bucket + width : ring->cells;
    }
    return first <= last;
}
