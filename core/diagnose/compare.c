/*
 * If A and B are alike, any other way to deal the runs out to them is as likely as the true one. A row's p is
 * the share of such deals that separate its ranks at least as well.
 *
 * To allow for many rows, each is also held against the best of all rows in each deal (Westfall and Young).
 * Dividing the level by the number of rows would not do: with five runs each, no p can be below 0.008. Many
 * rows can reach that by chance, but only a real change leaves a wide gap between A and B. So the gap breaks
 * ties.
 *
 * The rows that have bounds are then tested once more: by themselves, and only in the direction of their
 * bounds. So nothing that the user did not ask about can hide a regression.
 */
#include "core/diagnose/compare.h"

#include <math.h>

#include "core/base/arena.h"

#define ROW_LEVEL 0.05
#define FAMILY_LEVEL 0.03 /* how often equal things show any significant row, or a regression, at most */
#define WEIGHT_OF_THE_GAP 1e-4
#define ROUNDING 1e-13
#define NORMAL_97_5 1.96
#define ERROR_OF_A_COUNT 0.5
#define SMALL_GAP 0.1 /* as a part of the row's values */

enum { MOST_DEALS = 20000, FEWEST_DEALS = 1000, MOST_STEPS = 400000000 };

static int compare_numbers(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* How many values at either end lie outside the median's interval, by the binomial distribution. */
static size_t count_outside(size_t n)
{
    double term = ldexp(1, -(int)n), tail = term;
    size_t outside = 0;

    for (;; outside++) {
        term *= (double)(n - outside) / (double)(outside + 1);
        tail += term;
        if (2 * tail > ROW_LEVEL)
            return outside;
    }
}

Summary summarize(const double *values, size_t n)
{
    double sorted[RUN_LIMIT], sum = 0, squares = 0;
    size_t known = 0;

    assert(n <= RUN_LIMIT);
    for (size_t i = 0; i < n; i++)
        if (!isnan(values[i]))
            sum += sorted[known++] = values[i];
    if (known == 0)
        return (Summary){ 0, NAN, NAN, NAN, NAN, NAN };

    double mean = sum / (double)known;
    size_t outside = count_outside(known);
    qsort(sorted, known, sizeof(*sorted), compare_numbers);
    for (size_t i = 0; i < known; i++)
        squares += (sorted[i] - mean) * (sorted[i] - mean);
    return (Summary){
        .n = known,
        .median = (sorted[(known - 1) / 2] + sorted[known / 2]) / 2,
        .low = sorted[outside],
        .high = sorted[known - 1 - outside],
        .mean = mean,
        .standard_error = known > 1 ? sqrt(squares / (double)(known - 1) / (double)known) : 0,
    };
}

static double relative(double difference, double base)
{
    return difference == 0 ? 0 : difference / fabs(base);
}

static bool has_negative(const double *values, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (values[i] < 0)
            return true;
    return false;
}

/*
 * The interval is Hodges and Lehmann's, from the ratios of all pairs, so it cannot begin below -100%. Ratios
 * mean nothing where values can be negative, and there it is from the differences.
 */
static void estimate_change(Comparison *row, size_t n_a, size_t n_b, double *changes)
{
    double base = row->summary_a.median, n_known = (double)(row->summary_a.n + row->summary_b.n);
    bool is_signed = has_negative(row->a, n_a) || has_negative(row->b, n_b);
    size_t n = 0;

    for (size_t a = 0; a < n_a; a++)
        for (size_t b = 0; b < n_b; b++) {
            double change = relative(row->b[b] - row->a[a], is_signed ? base : row->a[a]);

            if (!isnan(change))
                changes[n++] = change;
        }
    qsort(changes, n, sizeof(*changes), compare_numbers);

    double rank = floor((double)n / 2 - NORMAL_97_5 * sqrt((double)n * (n_known + 1) / 12));
    row->change = relative(row->summary_b.median - base, base);
    row->low = rank < 1 ? NAN : fmin(changes[(size_t)rank - 1], row->change);
    row->high = rank < 1 ? NAN : fmax(changes[n - (size_t)rank], row->change);
}

static double count_deals(size_t n_a, size_t n_b)
{
    return round(exp(lgamma((double)(n_a + n_b + 1)) - lgamma((double)n_a + 1) - lgamma((double)n_b + 1)));
}

/* A run's value in one row. Both are 0 where it has none. */
typedef struct Point {
    double rank, deviations; /* from the mean of all runs, in standard deviations */
} Point;

/* All are positive if B is above A. */
typedef struct Score {
    double separation; /* of the ranks, from -1 to 1 */
    double with_gap;
    double shift; /* of the mean, in standard deviations */
} Score;

typedef struct Test {
    Comparison *row;
    Point *points; /* A's runs, and then B's */
    double spread; /* their standard deviation */
    double gap_weight;
    double least_rise, least_fall; /* smaller shifts of the mean count for nothing */

    double separation, strength; /* of the true deal */
    size_t n_as_good;            /* deals in which this row is as well separated */
    size_t n_outdone;            /* deals in which it, or a weaker row, is as strong */
    bool is_significant;
} Test;

typedef ARRAY(Test) Tests;

/*
 * A count that flickers between 0 and 1 has no spread within either value, and would seem to have the widest
 * gap that there can be. So whole numbers are taken to be off by a half.
 */
static void place_points(Test *test, size_t n_a, size_t n_b)
{
    double values[2 * RUN_LIMIT], sum = 0, squares = 0;
    double known = (double)(test->row->summary_a.n + test->row->summary_b.n);
    bool are_whole = true;

    for (size_t i = 0; i < n_a + n_b; i++) {
        values[i] = i < n_a ? test->row->a[i] : test->row->b[i - n_a];
        if (isnan(values[i]))
            continue;
        sum += values[i];
        are_whole &= values[i] == round(values[i]);
    }
    for (size_t i = 0; i < n_a + n_b; i++)
        squares += isnan(values[i]) ? 0 : pow(values[i] - sum / known, 2);

    test->spread = hypot(sqrt(squares / known), are_whole ? ERROR_OF_A_COUNT : 0);
    for (size_t i = 0; i < n_a + n_b; i++) {
        if (isnan(values[i]))
            continue;
        test->points[i] = (Point){ 0.5, test->spread > 0 ? (values[i] - sum / known) / test->spread : 0 };
        for (size_t j = 0; j < n_a + n_b; j++)
            test->points[i].rank += (values[j] < values[i]) + 0.5 * (values[j] == values[i]);
    }
}

/* The deal lists the runs that go to A. */
static Score score(const Test *test, const size_t *deal, size_t n_a)
{
    double ranks = 0, deviations = 0, n = 0;

    for (size_t i = 0; i < n_a; i++) {
        const Point *point = &test->points[deal[i]];

        ranks += point->rank;
        deviations += point->deviations;
        n += point->rank > 0;
    }

    double known = (double)(test->row->summary_a.n + test->row->summary_b.n), pairs = n * (known - n);
    if (pairs == 0)
        return (Score){ 0 };
    double separation = 1 - 2 * (ranks - n * (n + 1) / 2) / pairs;
    return (Score){
        .separation = separation,
        .with_gap = separation - test->gap_weight * deviations / sqrt(pairs),
        .shift = -deviations * known / pairs,
    };
}

/* How strongly a score speaks for a change that the test looks for. */
static double strength_of(const Test *test, Score score)
{
    double least = score.with_gap > 0 ? test->least_rise : test->least_fall;

    return fabs(score.shift) * test->spread >= least ? fabs(score.with_gap) : 0;
}

/* There must be one. */
static void deal_next(size_t *deal, size_t n_a, size_t n_b)
{
    size_t i = n_a - 1;

    while (deal[i] == n_b + i)
        i--;
    for (size_t run = deal[i] + 1; i < n_a; i++)
        deal[i] = run++;
}

static void deal_at_random(size_t *deal, size_t n_a, size_t n_b, unsigned short state[3])
{
    for (size_t i = 0; i < n_a; i++) {
        size_t other = i + (size_t)nrand48(state) % (n_a + n_b - i);

        SWAP(deal[i], deal[other]);
    }
}

static int compare_strengths(const void *a, const void *b)
{
    return compare_numbers(&((const Test *)a)->strength, &((const Test *)b)->strength);
}

/* The first deal is the true one. If there are too many to try, the same random ones are taken each time. */
static void judge(Test *tests, size_t n_tests, size_t n_a, size_t n_b)
{
    if (n_tests == 0)
        return;

    size_t deal[2 * RUN_LIMIT];
    size_t most = MAX(MIN(MOST_STEPS / (n_tests * n_a), (size_t)MOST_DEALS), (size_t)FEWEST_DEALS);
    bool tries_all = count_deals(n_a, n_b) <= (double)most;
    size_t n_deals = tries_all ? (size_t)count_deals(n_a, n_b) : most;
    unsigned short state[3] = { 1, 2, 3 };

    for (size_t i = 0; i < ELEMENTS(deal); i++)
        deal[i] = i;
    for (Test *test = tests; test < tests + n_tests; test++) {
        Score truth = score(test, deal, n_a);

        test->separation = fabs(truth.separation);
        test->strength = strength_of(test, truth);
    }
    qsort(tests, n_tests, sizeof(*tests), compare_strengths);

    for (size_t n = 0; n < n_deals; n++) {
        double best = 0;

        if (n > 0 && tries_all)
            deal_next(deal, n_a, n_b);
        else if (n > 0)
            deal_at_random(deal, n_a, n_b, state);
        for (Test *test = tests; test < tests + n_tests; test++) {
            Score dealt = score(test, deal, n_a);

            best = fmax(best, strength_of(test, dealt));
            test->n_as_good += fabs(dealt.separation) >= test->separation - ROUNDING;
            test->n_outdone += best >= test->strength - ROUNDING;
        }
    }

    bool all_hold = true;
    for (size_t i = n_tests; i-- > 0;) {
        all_hold &= (double)tests[i].n_outdone <= FAMILY_LEVEL * (double)n_deals;
        tests[i].row->p = (double)tests[i].n_as_good / (double)n_deals;
        tests[i].is_significant = all_hold && tests[i].row->p < ROW_LEVEL;
    }
}

static bool has_bounds(const Comparison *row)
{
    return row->bounds.has_upper || row->bounds.has_lower;
}

static bool is_beyond(const Bounds *bounds, double change)
{
    return (bounds->has_upper && change > bounds->upper) || (bounds->has_lower && change < bounds->lower);
}

static void narrow_to_bounds(Test *test, size_t n_a, size_t n_b)
{
    const Comparison *row = test->row;
    double smallest = INFINITY;

    for (size_t i = 0; i < n_a + n_b; i++)
        smallest = fmin(smallest, fabs(i < n_a ? row->a[i] : row->b[i - n_a]));

    /* A row that stays far within its bounds raises no alarm, so the others make no allowance for it. */
    test->least_rise = row->bounds.has_upper ? smallest * row->bounds.upper / 2 : INFINITY;
    test->least_fall = row->bounds.has_lower ? smallest * -row->bounds.lower / 2 : INFINITY;

    /* A row that flickers between two levels has a clean gap too. It must not outdo a large regression. */
    if (test->spread > 0)
        test->gap_weight *= test->spread / hypot(test->spread, SMALL_GAP * smallest);
}

static GateResult decide_gate(const Comparison *row, bool is_significant)
{
    if (is_beyond(&row->bounds, row->change))
        return is_significant ? GATE_REGRESSED : GATE_UNDECIDED;

    /*
     * Noise can hide a regression, so the interval has to rule out twice the bound. If it had to rule out the
     * bound itself, equal things would often fail to pass.
     */
    if (isnan(row->low) || is_beyond(&row->bounds, row->low / 2) || is_beyond(&row->bounds, row->high / 2))
        return GATE_UNDECIDED;
    return GATE_PASSED;
}

int compare_runs(Comparison *rows, size_t n_rows, size_t n_runs_a, size_t n_runs_b)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    double *changes = arena_new(&arena, double, (n_runs_a * n_runs_b));
    Tests all = { 0 }, bounded = { 0 };

    if (!changes)
        return -ENOMEM;
    for (Comparison *row = rows; row < rows + n_rows; row++) {
        row->summary_a = summarize(row->a, n_runs_a);
        row->summary_b = summarize(row->b, n_runs_b);
        estimate_change(row, n_runs_a, n_runs_b, changes);
        row->p = NAN;
        row->is_significant = false;
        row->gate = has_bounds(row) ? GATE_UNDECIDED : GATE_NONE;

        /* The true deal and its mirror image always do as well. */
        row->has_too_few_runs = 2 / count_deals(row->summary_a.n, row->summary_b.n) > FAMILY_LEVEL;
        if (row->has_too_few_runs)
            continue;
        Test test = { .row = row,
                      .points = arena_new(&arena, Point, n_runs_a + n_runs_b),
                      .gap_weight = WEIGHT_OF_THE_GAP };
        if (!test.points || array_push(&arena, &all, test) < 0)
            return -ENOMEM;
        place_points(&test, n_runs_a, n_runs_b);
        if (!has_bounds(row))
            continue;
        narrow_to_bounds(&test, n_runs_a, n_runs_b);
        if (array_push(&arena, &bounded, test) < 0)
            return -ENOMEM;
    }

    judge(all.items, all.n, n_runs_a, n_runs_b);
    FOR_EACH(test, all)
        test->row->is_significant = test->is_significant;

    judge(bounded.items, bounded.n, n_runs_a, n_runs_b);
    FOR_EACH(test, bounded) {
        test->row->gate = decide_gate(test->row, test->is_significant);
        test->row->is_significant |= test->row->gate == GATE_REGRESSED;
    }
    return 0;
}
