#include "core/diagnose/compare.h"

#include <criterion/criterion.h>
#include <math.h>

enum { N_ROWS = 25, MOST_RUNS = 12 };

typedef struct Trial {
    double a[N_ROWS][MOST_RUNS], b[N_ROWS][MOST_RUNS];
    Comparison rows[N_ROWS];
} Trial;

/* Noise of several kinds: even, with a long tail, and counts of a few. */
static double draw(size_t row, unsigned short state[3])
{
    double x = erand48(state);

    if (row % 3 == 0)
        return 50000 + 100 * x;
    return row % 3 == 1 ? 1 / (x + 0.01) : floor(3 * x);
}

static void run_trial(Trial *trial, size_t n_runs, double factor_of_first, unsigned short state[3])
{
    for (size_t row = 0; row < N_ROWS; row++) {
        for (size_t run = 0; run < n_runs; run++) {
            trial->a[row][run] = draw(row, state);
            trial->b[row][run] = draw(row, state) * (row == 0 ? factor_of_first : 1);
        }
        trial->rows[row] = (Comparison){ .a = trial->a[row], .b = trial->b[row] };
    }
    cr_assert_eq(compare_runs(trial->rows, N_ROWS, n_runs, n_runs), 0);
}

Test(compare, equal_things_rarely_show_any_significant_row)
{
    static const struct {
        size_t n_runs, n_trials;
    } series[] = { { 4, 2000 }, { 5, 2000 }, { 7, 500 }, { 10, 200 } };
    unsigned short state[3] = { 7, 8, 9 };
    Trial trial;

    for (size_t i = 0; i < ELEMENTS(series); i++) {
        size_t n_false = 0;

        for (size_t n = 0; n < series[i].n_trials; n++) {
            bool any = false;

            run_trial(&trial, series[i].n_runs, 1, state);
            for (size_t row = 0; row < N_ROWS; row++)
                any |= trial.rows[row].is_significant;
            n_false += any;
        }
        cr_log_info("%zu runs: %zu of %zu", series[i].n_runs, n_false, series[i].n_trials);
        cr_expect(n_false > 0 && 20 * n_false <= series[i].n_trials, "%zu with %zu runs", n_false,
                  series[i].n_runs);
    }
}

Test(compare, a_real_change_is_found_among_many_rows_with_five_runs)
{
    unsigned short state[3] = { 1, 1, 1 };
    Trial trial;

    for (int n = 0; n < 100; n++) {
        run_trial(&trial, 5, 1.06, state);
        cr_assert(trial.rows[0].is_significant);
        cr_assert_float_eq(trial.rows[0].change, 0.06, 0.003);
    }
}

/* By the tables: with 5 and 5, U is 2 or less in 4 of 252 orders. */
Test(compare, p_is_mann_whitneys_and_missing_values_are_left_out)
{
    Comparison rows[] = {
        { .a = (double[]){ 1, 2, 3, 4, 7 }, .b = (double[]){ 5, 6, 8, 9, 10 } },
        { .a = (double[]){ 1, 2, NAN, NAN, NAN }, .b = (double[]){ 5, 6, 8, 9, 10 } },
        { .a = (double[]){ 3, 3, 3, 3, 3 }, .b = (double[]){ 3, 3, 3, 3, 3 } },
    };

    cr_assert_eq(compare_runs(rows, ELEMENTS(rows), 5, 5), 0);
    cr_assert_float_eq(rows[0].p, 8.0 / 252, 1e-12);
    cr_assert(rows[1].has_too_few_runs && !rows[1].is_significant && rows[1].summary_a.median == 1.5);
    cr_assert(rows[2].p == 1 && rows[2].change == 0 && !rows[2].is_significant);
}

/* Of ten values, the second and the ninth enclose the median in 97.9% of cases, and the third and eighth in
 * 89%. */
Test(compare, the_interval_of_the_median)
{
    Summary summary = summarize((double[]){ 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, NAN }, 11);

    cr_assert(summary.n == 10 && summary.median == 5.5 && summary.low == 2 && summary.high == 9);
    cr_assert_float_eq(summary.standard_error, sqrt(82.5 / 9 / 10), 1e-12);
}
