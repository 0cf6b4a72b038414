/*
 * If A and B are alike, any other way to deal the runs out to them is as likely as the true one. A row's p is
 * the share of such deals that separate its ranks at least as well.
 *
 * To allow for many rows, each is also held against the best of all rows in each deal (Westfall and Young).
 * Dividing the level by the number of rows would not do: with five runs each, no p can be below 0.008. Many
 * rows can reach that by chance, but only a real change leaves a wide gap between A and B. So the gap breaks
 * ties.
 */
#include "core/diagnose/compare.h"

#include <math.h>

#include "core/base/arena.h"

#define ROW_LEVEL 0.05
#define FAMILY_LEVEL 0.03 /* how often equal things show any significant row, at most */
#define WEIGHT_OF_THE_GAP 1e-4
#define ROUNDING 1e-13
#define NORMAL_97_5 1.96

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

/* The interval is Hodges and Lehmann's, from the differences of all pairs. */
static void estimate_change(Comparison *row, size_t n_a, size_t n_b, double *differences)
{
    double base = row->summary_a.median, n_known = (double)(row->summary_a.n + row->summary_b.n);
    size_t n = 0;

    for (size_t a = 0; a < n_a; a++)
        for (size_t b = 0; b < n_b; b++)
            if (!isnan(row->b[b] - row->a[a]))
                differences[n++] = row->b[b] - row->a[a];
    qsort(differences, n, sizeof(*differences), compare_numbers);

    double rank = floor((double)n / 2 - NORMAL_97_5 * sqrt((double)n * (n_known + 1) / 12));
    row->change = relative(row->summary_b.median - base, base);
    row->low = rank < 1 ? NAN : fmin(relative(differences[(size_t)rank - 1], base), row->change);
    row->high = rank < 1 ? NAN : fmax(relative(differences[n - (size_t)rank], base), row->change);
}

static double count_deals(size_t n_a, size_t n_b)
{
    return round(exp(lgamma((double)(n_a + n_b + 1)) - lgamma((double)n_a + 1) - lgamma((double)n_b + 1)));
}

/* A run's value in one row. Both are 0 where it has none. */
typedef struct Point {
    double rank, deviations; /* from the mean of all runs, in standard deviations */
} Point;

/* Both lie between 0 and 1. */
typedef struct Score {
    double separation, with_gap;
} Score;

typedef struct Test {
    Comparison *row;
    Point *points; /* A's runs, and then B's */
    Score truth;
    size_t n_as_good,
        n_outdone; /* deals in which this row does as well; and in which it or a lesser one does */
} Test;

static void place_points(Test *test, size_t n_a, size_t n_b)
{
    double values[2 * RUN_LIMIT], sum = 0, squares = 0;
    double known = (double)(test->row->summary_a.n + test->row->summary_b.n);

    for (size_t i = 0; i < n_a + n_b; i++) {
        values[i] = i < n_a ? test->row->a[i] : test->row->b[i - n_a];
        sum += isnan(values[i]) ? 0 : values[i];
    }
    for (size_t i = 0; i < n_a + n_b; i++)
        squares += isnan(values[i]) ? 0 : pow(values[i] - sum / known, 2);
    for (size_t i = 0; i < n_a + n_b; i++) {
        if (isnan(values[i]))
            continue;
        test->points[i] = (Point){ 0.5, squares > 0 ? (values[i] - sum / known) / sqrt(squares / known) : 0 };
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

    double pairs = n * ((double)(test->row->summary_a.n + test->row->summary_b.n) - n);
    if (pairs == 0)
        return (Score){ 0, 0 };
    double separation = fabs(2 * (ranks - n * (n + 1) / 2) / pairs - 1);
    return (Score){ separation, separation + WEIGHT_OF_THE_GAP * fabs(deviations) / sqrt(pairs) };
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

static int compare_truths(const void *a, const void *b)
{
    return compare_numbers(&((const Test *)a)->truth.with_gap, &((const Test *)b)->truth.with_gap);
}

/* The first deal is the true one. If there are too many to try, the same random ones are taken each time. */
static void judge(Test *tests, size_t n_tests, size_t n_a, size_t n_b)
{
    size_t deal[2 * RUN_LIMIT],
        most = MAX(MIN(MOST_STEPS / (n_tests * n_a), (size_t)MOST_DEALS), (size_t)FEWEST_DEALS);
    bool tries_all = count_deals(n_a, n_b) <= (double)most;
    size_t n_deals = tries_all ? (size_t)count_deals(n_a, n_b) : most;
    unsigned short state[3] = { 1, 2, 3 };

    for (size_t i = 0; i < ELEMENTS(deal); i++)
        deal[i] = i;
    for (size_t i = 0; i < n_tests; i++)
        tests[i].truth = score(&tests[i], deal, n_a);
    qsort(tests, n_tests, sizeof(*tests), compare_truths);

    for (size_t n = 0; n < n_deals; n++) {
        double best = 0;

        if (n > 0 && tries_all)
            deal_next(deal, n_a, n_b);
        else if (n > 0)
            deal_at_random(deal, n_a, n_b, state);
        for (Test *test = tests; test < tests + n_tests; test++) {
            Score dealt = score(test, deal, n_a);

            best = fmax(best, dealt.with_gap);
            test->n_as_good += dealt.separation >= test->truth.separation - ROUNDING;
            test->n_outdone += best >= test->truth.with_gap - ROUNDING;
        }
    }

    bool all_hold = true;
    for (size_t i = n_tests; i-- > 0;) {
        all_hold &= (double)tests[i].n_outdone <= FAMILY_LEVEL * (double)n_deals;
        tests[i].row->p = (double)tests[i].n_as_good / (double)n_deals;
        tests[i].row->is_significant = all_hold && tests[i].row->p < ROW_LEVEL;
    }
}

int compare_runs(Comparison *rows, size_t n_rows, size_t n_runs_a, size_t n_runs_b)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    double *differences = arena_new(&arena, double, (n_runs_a * n_runs_b));
    ARRAY(Test) tests = { 0 };

    if (!differences)
        return -ENOMEM;
    for (Comparison *row = rows; row < rows + n_rows; row++) {
        row->summary_a = summarize(row->a, n_runs_a);
        row->summary_b = summarize(row->b, n_runs_b);
        estimate_change(row, n_runs_a, n_runs_b, differences);
        row->p = NAN;
        row->is_significant = false;

        /* The true deal and its mirror image always do as well. */
        row->has_too_few_runs = 2 / count_deals(row->summary_a.n, row->summary_b.n) > FAMILY_LEVEL;
        if (row->has_too_few_runs)
            continue;
        Test test = { .row = row, .points = arena_new(&arena, Point, n_runs_a + n_runs_b) };
        if (!test.points || array_push(&arena, &tests, test) < 0)
            return -ENOMEM;
        place_points(&test, n_runs_a, n_runs_b);
    }
    if (tests.n > 0)
        judge(tests.items, tests.n, n_runs_a, n_runs_b);
    return 0;
}
