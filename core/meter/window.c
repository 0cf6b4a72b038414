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

    /* The spares are for buckets that are short: the newest, and one cut by a sample out of turn. */
    return (Window){
        .length = samples * interval,
        .interval = interval,
        .bucket_length = per_bucket * interval,
        .n_buckets = (size_t)howmany(samples, per_bucket) + WINDOW_SPARE_BUCKETS,
    };
}

/* Samples are never exactly on time, so lengths are rounded to the nearest interval. */
static bool reaches(const Window *window, uint64_t duration, uint64_t length)
{
    return duration + window->interval / 2 >= length;
}

bool window_bucket_is_full(const Window *window)
{
    return reaches(window, window->durations[window->newest], window->bucket_length);
}

bool window_advance(Window *window, uint64_t elapsed)
{
    bool full = window_bucket_is_full(window);

    if (full) {
        window->newest = (window->newest + 1) % window->n_buckets;
        window->durations[window->newest] = 0;
    }
    window->durations[window->newest] += elapsed;
    return full;
}

size_t window_extent(const Window *window, uint64_t length, uint64_t *duration)
{
    size_t n = 0;

    length = MIN(MAX(length, window->interval), window->length);
    for (*duration = 0; n < window->n_buckets && !reaches(window, *duration, length); n++)
        *duration += window->durations[window_bucket(window, n)];
    return n;
}
