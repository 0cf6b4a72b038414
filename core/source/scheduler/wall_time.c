#include "core/source/scheduler/wall_time.h"

#include <math.h>

#include "core/frame/cpu_columns.h"

/* Those that wait for a lock could not all run at once without it. */
#define MOST_GAIN_FROM_A_LOCK 4.0

/* A set of WaitInstantKinds, as bits. */
typedef unsigned States;

enum { N_SETS = 1 << N_INSTANT_KINDS, WORD_BITS = 64 };

static bool has(States states, WaitInstantKind kind)
{
    return states >> kind & 1;
}

static void mask_span(const InstantSpan *span, uint64_t mask[INSTANT_WORDS])
{
    for (uint64_t at = span->first, end = at + span->n; at < end;) {
        uint64_t offset = at % WORD_BITS, n = MIN(end - at, WORD_BITS - offset);

        mask[at / WORD_BITS % INSTANT_WORDS] |= UINT64_MAX >> (WORD_BITS - n) << offset;
        at += n;
    }
}

/* The instants at which threads were in exactly these states. */
static int count_instants(const WaitInstants *instants, const uint64_t mask[INSTANT_WORDS], States states)
{
    int n = 0;

    for (size_t i = 0; i < INSTANT_WORDS; i++) {
        uint64_t word = mask[i];

        for (WaitInstantKind kind = 0; kind < N_INSTANT_KINDS; kind++)
            word &= has(states, kind) ? instants->words[kind][i] : ~instants->words[kind][i];
        n += __builtin_popcountll(word);
    }
    return n;
}

/* Those that wait for a thread of their own are held up by whatever holds that one. */
static double weigh_own_lock(const WallEvidence *evidence, const double weights[N_INSTANT_KINDS])
{
    double stalled = weights[INSTANT_DISK] + weights[INSTANT_MEMORY] + weights[INSTANT_PEER];
    double wanted = evidence->seconds[INSTANT_CPU];

    if (stalled > 0)
        return stalled / 2;
    if (weights[INSTANT_CPU] == 0 || wanted <= 0)
        return weights[INSTANT_LOCK];

    /* Without the lock, they would only meet the same quota, or the same queue for a CPU. */
    if (evidence->throttled >= MUCH_THROTTLED * wanted)
        return 0;
    return fmin(weights[INSTANT_LOCK], MOST_GAIN_FROM_A_LOCK * weights[INSTANT_CPU]) * evidence->running /
           wanted;
}

static void share_out(const WallEvidence *evidence, const double threads[N_INSTANT_KINDS], States states,
                      double time, double seconds[N_INSTANT_KINDS])
{
    double weights[N_INSTANT_KINDS], sum = 0;

    for (WaitInstantKind kind = 0; kind < N_INSTANT_KINDS; kind++)
        weights[kind] = has(states, kind) ? threads[kind] : 0;

    /* A full pipe within the subject is only the sign of whatever holds its reader. */
    if (evidence->peer_is_own && states != 1U << INSTANT_PEER)
        weights[INSTANT_PEER] = 0;
    if (evidence->lock_is_own && has(states, INSTANT_LOCK))
        weights[INSTANT_LOCK] = weigh_own_lock(evidence, weights);

    for (WaitInstantKind kind = 0; kind < N_INSTANT_KINDS; kind++)
        sum += weights[kind];
    for (WaitInstantKind kind = 0; kind < N_INSTANT_KINDS; kind++)
        seconds[kind] += time * weights[kind] / sum;
}

void wall_time_take(WaitInstants *instants, const InstantSpan *span, const WallEvidence *evidence,
                    double seconds[N_INSTANT_KINDS])
{
    uint64_t mask[INSTANT_WORDS] = { 0 };
    double threads[N_INSTANT_KINDS] = { 0 }; /* in each state, on average, while any is */
    States seen = 0;

    mask_span(span, mask);
    for (WaitInstantKind kind = 0; kind < N_INSTANT_KINDS; kind++) {
        int n = 0;

        seconds[kind] = 0;
        for (size_t i = 0; i < INSTANT_WORDS; i++)
            if (instants->words[kind][i] != 0)
                n += __builtin_popcountll(instants->words[kind][i] & mask[i]);
        if (n == 0)
            continue;
        seen |= 1U << kind;
        threads[kind] = fmax(evidence->seconds[kind] / (n * span->seconds), 1);
    }

    for (States states = 1; states < N_SETS; states++)
        if ((states & ~seen) == 0)
            share_out(evidence, threads, states, count_instants(instants, mask, states) * span->seconds,
                      seconds);

    for (WaitInstantKind kind = 0; kind < N_INSTANT_KINDS; kind++)
        for (size_t i = 0; i < INSTANT_WORDS; i++)
            instants->words[kind][i] &= ~mask[i];
}
