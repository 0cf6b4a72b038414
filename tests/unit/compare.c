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

/* Rows up to N_BOUNDED have a bound, and many more have none. */
enum { N_BOUNDED = 9 };

/*
 * A benchmark's row with so much noise, beside rows that flicker between two counts, and noise of all kinds.
 */
static double draw_for_gate(size_t row, double noise, unsigned short state[3])
{
    if (row == 0)
        return round(1e9 * (1 + noise * (2 * erand48(state) - 1)));
    if (row == 1 || row == 4)
        return 5000 + 512 * floor(2 * erand48(state));
    return row % 2 == 0 ? floor(2 * erand48(state)) : draw(row, state);
}

typedef struct GateTrial {
    size_t n_runs, n_bounded;
    double bound, noise, factor_of_first;
} GateTrial;

/* Returns the worst result. A bound is for a fall in every fourth row. */
static GateResult run_gate(Trial *trial, const GateTrial *gate, unsigned short state[3])
{
    GateResult worst = GATE_NONE;

    for (size_t row = 0; row < N_ROWS; row++) {
        bool is_bounded = row < gate->n_bounded, is_for_fall = row % 4 == 3;

        for (size_t run = 0; run < gate->n_runs; run++) {
            trial->a[row][run] = draw_for_gate(row, gate->noise, state);
            trial->b[row][run] =
                draw_for_gate(row, gate->noise, state) * (row == 0 ? gate->factor_of_first : 1);
        }
        trial->rows[row] = (Comparison){
            .a = trial->a[row],
            .b = trial->b[row],
            .bounds = { is_bounded && !is_for_fall, is_bounded && is_for_fall, gate->bound, -gate->bound },
        };
    }
    cr_assert_eq(compare_runs(trial->rows, N_ROWS, gate->n_runs, gate->n_runs), 0);
    for (size_t row = 0; row < N_ROWS; row++)
        worst = MAX(worst, trial->rows[row].gate);
    return worst;
}

/* With a bound of 0, nothing but the test stands between noise and an alarm. */
Test(compare, a_gate_raises_at_most_5_percent_false_alarms)
{
    static const struct {
        size_t n_runs, n_bounded, n_trials;
    } series[] = { { 4, 1, 2000 }, { 4, N_BOUNDED, 2000 }, { 4, N_ROWS, 2000 },
                   { 5, 1, 1000 }, { 5, N_BOUNDED, 1000 }, { 6, N_BOUNDED, 600 } };
    unsigned short state[3] = { 2, 3, 5 };
    Trial trial;

    for (size_t i = 0; i < ELEMENTS(series); i++) {
        GateTrial gate = { series[i].n_runs, series[i].n_bounded, 0, 0.1, 1 };
        size_t n_false = 0;

        for (size_t n = 0; n < series[i].n_trials; n++)
            n_false += run_gate(&trial, &gate, state) == GATE_REGRESSED;
        cr_log_info("%zu runs, %zu bounds: %zu of %zu", gate.n_runs, gate.n_bounded, n_false,
                    series[i].n_trials);
        cr_expect(n_false > 0 && 20 * n_false <= series[i].n_trials, "%zu in series %zu", n_false, i);
    }
}

Test(compare, a_gate_catches_a_doubling_every_time_from_four_runs_on)
{
    static const struct {
        size_t n_runs, n_trials;
    } series[] = { { 4, 500 }, { 5, 100 }, { 6, 20 }, { 10, 2 } };
    static const double noises[] = { 0, 0.001, 0.1 };
    static const size_t bounded[] = { 1, N_BOUNDED };
    unsigned short state[3] = { 3, 5, 8 };
    Trial trial;

    for (size_t i = 0; i < ELEMENTS(series); i++)
        for (size_t n = 0; n < series[i].n_trials * ELEMENTS(noises) * ELEMENTS(bounded); n++) {
            GateTrial gate = { series[i].n_runs, bounded[n % ELEMENTS(bounded)], 0.02,
                               noises[n % ELEMENTS(noises)], 2 };

            run_gate(&trial, &gate, state);
            cr_assert(trial.rows[0].gate == GATE_REGRESSED && trial.rows[0].is_significant,
                      "%zu runs, trial %zu", gate.n_runs, n);
        }
}

Test(compare, a_gate_passes_what_is_steady_and_never_a_doubling_in_noise)
{
    unsigned short state[3] = { 5, 8, 13 };
    size_t n_undecided = 0;
    Trial trial;

    for (int n = 0; n < 500; n++) {
        cr_assert_eq(run_gate(&trial, &(GateTrial){ 4, 1, 0.02, 0.009, 1 }, state), GATE_PASSED);
        cr_assert_eq(run_gate(&trial, &(GateTrial){ 4, 1, 0.02, 0.1, 0.5 }, state), GATE_PASSED);

        GateResult result = run_gate(&trial, &(GateTrial){ 4, 1, 0.02, 0.7, 2 }, state);
        cr_assert_neq(result, GATE_PASSED);
        n_undecided += result == GATE_UNDECIDED;
    }
    cr_assert_gt(n_undecided, 0);
}

/* The manual has these rates. The noise is even, so the first row varies by up to that much either way. */
Test(compare, how_often_equal_things_pass_a_usual_bound)
{
    static const struct {
        size_t n_runs;
        double noise;
        size_t n_trials, least_passed;
    } series[] = {
        { 4, 0.009, 1000, 1000 }, { 4, 0.02, 1000, 900 }, { 4, 0.05, 1000, 150 }, { 10, 0.05, 200, 100 }
    };
    unsigned short state[3] = { 13, 21, 34 };

    for (size_t i = 0; i < ELEMENTS(series); i++) {
        size_t n_runs = series[i].n_runs, n_passed = 0;

        for (size_t n = 0; n < series[i].n_trials; n++) {
            double a[MOST_RUNS], b[MOST_RUNS];
            Comparison row = { .a = a, .b = b, .bounds = { .has_upper = true, .upper = 0.02 } };

            for (size_t run = 0; run < n_runs; run++) {
                a[run] = draw_for_gate(0, series[i].noise, state);
                b[run] = draw_for_gate(0, series[i].noise, state);
            }
            cr_assert_eq(compare_runs(&row, 1, n_runs, n_runs), 0);
            n_passed += row.gate == GATE_PASSED;
        }
        cr_log_info("%zu runs, noise %g: %zu of %zu", n_runs, series[i].noise, n_passed, series[i].n_trials);
        cr_expect_geq(n_passed, series[i].least_passed, "%zu in series %zu", n_passed, i);
    }
}

/* B is a tenth of A, and both have a long tail. */
Test(compare, the_interval_of_a_change_holds_the_truth_and_stays_above_nothing)
{
    enum { N_RUNS = 6, N_TRIALS = 2000 };
    unsigned short state[3] = { 8, 13, 21 };
    size_t n_held = 0;

    for (int n = 0; n < N_TRIALS; n++) {
        double a[N_RUNS], b[N_RUNS];
        Comparison row = { .a = a, .b = b };

        for (size_t run = 0; run < N_RUNS; run++) {
            a[run] = draw(1, state);
            b[run] = draw(1, state) / 10;
        }
        cr_assert_eq(compare_runs(&row, 1, N_RUNS, N_RUNS), 0);
        cr_assert(-1 < row.low && row.low <= row.change && row.change <= row.high);
        n_held += row.low <= -0.9 && -0.9 <= row.high;
    }
    cr_assert_geq(n_held, 0.95 * N_TRIALS);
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
