#include <criterion/criterion.h>

#include "core/source/scheduler/wall_time.h"

#define STEP 0.01

static void mark(WaitInstants *instants, WaitInstantKind kind, uint64_t instant)
{
    instants->words[kind][instant / 64 % INSTANT_WORDS] |= UINT64_C(1) << instant % 64;
}

static bool is_marked(const WaitInstants *instants, WaitInstantKind kind, uint64_t instant)
{
    return instants->words[kind][instant / 64 % INSTANT_WORDS] >> instant % 64 & 1;
}

/* The span lies anywhere in the ring, and the instant after it belongs to the next interval. */
Test(wall_time, each_instant_with_a_thread_counts_once_in_seeded_intervals)
{
    for (unsigned seed = 1; seed <= 500; seed++) {
        unsigned random = seed;
        InstantSpan span = { .first = (uint64_t)rand_r(&random), .seconds = STEP };
        WallEvidence evidence = { .lock_is_own = rand_r(&random) % 2, .peer_is_own = rand_r(&random) % 2 };
        WaitInstants instants = { 0 };
        double seconds[N_INSTANT_KINDS], marked[N_INSTANT_KINDS] = { 0 }, active = 0, sum = 0;
        int rarity = 1 + rand_r(&random) % 8;

        span.n = 1 + (uint64_t)rand_r(&random) % MOST_INSTANTS;
        for (uint64_t at = span.first; at < span.first + span.n; at++) {
            bool has_any = false;

            for (WaitInstantKind kind = 0; kind < N_INSTANT_KINDS; kind++) {
                if (rand_r(&random) % rarity != 0)
                    continue;
                mark(&instants, kind, at);
                marked[kind] += STEP;
                evidence.seconds[kind] += STEP * (1 + rand_r(&random) % 20);
                has_any = true;
            }
            active += has_any ? STEP : 0;
        }
        evidence.running = evidence.seconds[INSTANT_CPU] * (rand_r(&random) % 5) / 4;
        evidence.throttled = (evidence.seconds[INSTANT_CPU] - evidence.running) * (rand_r(&random) % 2);
        mark(&instants, INSTANT_DISK, span.first + span.n);

        wall_time_take(&instants, &span, &evidence, seconds);
        for (WaitInstantKind kind = 0; kind < N_INSTANT_KINDS; kind++) {
            cr_assert(seconds[kind] >= 0 && seconds[kind] <= marked[kind] + 1e-9, "seed %u", seed);
            for (uint64_t at = span.first; at < span.first + span.n; at++)
                cr_assert_not(is_marked(&instants, kind, at), "seed %u", seed);
            sum += seconds[kind];
        }
        cr_assert_float_eq(sum, active, 1e-9, "seed %u", seed);
        cr_assert(is_marked(&instants, INSTANT_DISK, span.first + span.n), "seed %u", seed);
    }
}

Test(wall_time, a_herd_does_not_outweigh_the_write_that_it_waits_for)
{
    WallEvidence evidence = { .seconds = { [INSTANT_CPU] = 16 * 10 * STEP, [INSTANT_DISK] = 90 * STEP } };
    WaitInstants instants = { 0 };
    double seconds[N_INSTANT_KINDS];

    for (uint64_t at = 0; at < 100; at++)
        mark(&instants, at % 10 == 0 ? INSTANT_CPU : INSTANT_DISK, at);
    wall_time_take(&instants, &(InstantSpan){ 0, 100, STEP }, &evidence, seconds);
    cr_expect_float_eq(seconds[INSTANT_DISK], 0.9, 1e-9);
    cr_expect_float_eq(seconds[INSTANT_CPU], 0.1, 1e-9);
}
