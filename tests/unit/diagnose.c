#include <criterion/criterion.h>

#include "core/diagnose/explain.h"
#include "core/frame/cpu_columns.h"

#define DURATION 5.0

static const Subject host = { .kind = SUBJECT_PLACE };
static const Subject pod = { .kind = SUBJECT_CGROUP, .name = "/pod" };
static const Subject app = { .kind = SUBJECT_CGROUP, .name = "/pod/app" };

static const char *const columns[] = { COLUMN_RUNNING,  COLUMN_STEAL,     COLUMN_WAITING, COLUMN_THROTTLED,
                                       COLUMN_PRESSURE, COLUMN_DISPLACED, COLUMN_HELD };

static Frame *frame;

static void begin_frame(void)
{
    frame_unref(frame);
    frame = frame_new(&(FrameRequest){ .columns = true });
    cr_assert(frame);
    for (size_t i = 0; i < ELEMENTS(columns); i++)
        cr_assert_eq(array_push(&frame->arena, &frame->columns.columns, (Column){ .name = columns[i] }), 0);
}

static void end_frame(void)
{
    frame_unref(STEAL(frame));
}

TestSuite(diagnose, .init = begin_frame, .fini = end_frame);

/* In the order of a ColumnTable. The functions below fill the row that was added last. */
static void add_row(const Subject *subject)
{
    ColumnRow row = { *subject, DURATION, arena_new(&frame->arena, ColumnValue, ELEMENTS(columns)) };

    for (size_t i = 0; i < ELEMENTS(columns); i++)
        row.values[i].amount = (Amount){ .total = NAN, .recent = NAN };
    cr_assert_eq(array_push(&frame->arena, &frame->columns.rows, row), 0);
}

static ColumnValue *value_of(const char *column)
{
    return (ColumnValue *)column_table_value(&frame->columns,
                                             &frame->columns.rows.items[frame->columns.rows.n - 1], column);
}

/* All amounts are given in CPUs, or threads. */
static void set(const char *column, double rate)
{
    value_of(column)->amount = (Amount){ .total = rate * DURATION, .recent = rate * DURATION };
}

static void set_gap(const char *column)
{
    value_of(column)->amount = (Amount){ .recent = NAN, .has_gap = true };
}

static void add_part(const char *column, const char *first, const char *second, double rate)
{
    Part part = { .key.labels = { first, second }, .amount.recent = rate * DURATION };

    cr_assert_eq(array_push(&frame->arena, &value_of(column)->breakdown, part), 0);
}

typedef struct Rates {
    double running, stolen, throttled, displaced;
} Rates;

static void add_row_with_bpf(const Subject *subject, Rates rates)
{
    add_row(subject);
    set(COLUMN_RUNNING, rates.running);
    set(COLUMN_STEAL, rates.stolen);
    set(COLUMN_WAITING, rates.throttled + rates.displaced);
    set(COLUMN_THROTTLED, rates.throttled);
    set(COLUMN_HELD, rates.throttled);
    set(COLUMN_DISPLACED, rates.displaced);
}

static void add_row_without_bpf(const Subject *subject, double running, double throttled, double pressure)
{
    add_row(subject);
    set(COLUMN_RUNNING, running);
    set(COLUMN_THROTTLED, throttled);
    set(COLUMN_PRESSURE, pressure);
}

static Explanation explain(const Subject *subject)
{
    Diagnosis diagnosis = diagnose(frame, subject);
    Explanation explanation;

    cr_assert_eq(diagnosis_explain(&diagnosis, NULL, &frame->arena, &explanation), 0);
    return explanation;
}

static const char *verdict_on(const Subject *subject)
{
    return verdict_name(diagnose(frame, subject).verdict);
}

static bool mentions(const Strings *texts, const char *words)
{
    FOR_EACH(text, *texts)
        if (strstr(*text, words))
            return true;
    return false;
}

Test(diagnose, a_neighbour_is_named_and_small_ones_are_not)
{
    add_row_with_bpf(&app, (Rates){ .running = 0.5, .displaced = 0.5 });
    add_part(COLUMN_DISPLACED, "/batch", "", 0.4);
    add_part(COLUMN_DISPLACED, "/pod/app", "", 0.09);
    add_part(COLUMN_DISPLACED, "/cron", "", 0.01);

    Explanation explanation = explain(&app);
    cr_expect_str_eq(explanation.verdict,
                     "/pod/app is waiting for a CPU, 50% of the time that it wants to run.");
    cr_assert_eq(explanation.evidence.n, 2);
    cr_expect_str_eq(
        explanation.evidence.items[0],
        "Over 5.0 s it wanted 1.00 CPUs: it ran 50%, waited 50%, was throttled 0%, was stolen 0%.");
    cr_expect_str_eq(explanation.evidence.items[1], "It waits behind /batch 80%, its own threads 18%.");
}

Test(diagnose, a_task_in_the_root_cgroup_goes_by_its_name)
{
    add_row_with_bpf(&app, (Rates){ .running = 0.5, .displaced = 0.5 });
    add_part(COLUMN_DISPLACED, "/", "ksoftirqd/0", 0.3);
    add_part(COLUMN_DISPLACED, "/", "", 0.1);
    add_part(COLUMN_DISPLACED, OTHER_PARTS, "", 0.1);

    cr_expect_str_eq(explain(&app).waits_for, "ksoftirqd/0 60%, tasks in the root cgroup 20%, others 20%");
}

Test(diagnose, fewer_threads_are_advised_only_if_it_waits_mostly_for_itself)
{
    add_row_with_bpf(&pod, (Rates){ .running = 1, .displaced = 1 });
    add_part(COLUMN_DISPLACED, "/pod", "", 0.3);
    add_part(COLUMN_DISPLACED, OTHER_PARTS, "", 0.7);
    add_row_with_bpf(&app, (Rates){ .running = 1, .displaced = 1 });
    add_part(COLUMN_DISPLACED, "/pod/app", "", 0.7);
    add_part(COLUMN_DISPLACED, OTHER_PARTS, "", 0.3);

    cr_expect(!strstr(explain(&pod).next_step, "fewer threads"));
    cr_expect(strstr(explain(&app).next_step, "fewer threads"));
}

Test(diagnose, a_small_quota_does_not_explain_a_full_host)
{
    add_row_with_bpf(&host, (Rates){ .running = 2, .throttled = 0.75, .displaced = 6.2 });
    add_part(COLUMN_DISPLACED, "/batch", "", 6.2);
    add_part(COLUMN_HELD, "/small", "0.05", 0.75);

    Diagnosis diagnosis = diagnose(frame, &host);
    cr_assert_eq(diagnosis.n_causes, 2);
    cr_expect_eq(diagnosis.causes[0], VERDICT_WAITING);
    cr_expect_eq(diagnosis.causes[1], VERDICT_THROTTLED);
    cr_expect_str_eq(diagnosis_culprits(&diagnosis, VERDICT_WAITING).items[0].cgroup, "/batch");
}

/* Without the three neighbours it would still get 0.2 CPUs, and without the quota 0.25. */
Test(diagnose, a_quota_comes_before_longer_waits_whose_end_would_gain_nothing)
{
    add_row_with_bpf(&app, (Rates){ .running = 0.2, .throttled = 0.2, .displaced = 0.6 });
    add_part(COLUMN_HELD, "/pod/app", "0.2", 0.2);

    cr_expect_str_eq(verdict_on(&app), "throttled");
}

Test(diagnose, a_quota_that_has_bitten_briefly_comes_after_the_neighbours)
{
    add_row_with_bpf(&app, (Rates){ .running = 0.1, .throttled = 0.02, .displaced = 0.88 });
    add_part(COLUMN_HELD, "/pod/app", "0.5", 0.02);

    cr_expect_str_eq(verdict_on(&app), "waiting");
}

/* Eight threads on four CPUs, in bursts that use up the quota. Between the bursts it is not used. */
Test(diagnose, a_quota_that_holds_bursts_is_the_cause_though_it_is_not_used_up)
{
    add_row_with_bpf(&app, (Rates){ .running = 0.25, .throttled = 0.5, .displaced = 0.5 });
    add_part(COLUMN_HELD, "/pod/app", "2", 0.5);

    cr_expect_str_eq(verdict_on(&app), "throttled");
}

Test(diagnose, a_parent_names_the_child_whose_quota_bites)
{
    add_row_with_bpf(&pod, (Rates){ .running = 0.03, .throttled = 0.97 });
    add_part(COLUMN_HELD, "/pod/app", "0.03", 0.97);
    add_part(COLUMN_HELD, "/pod", "1", 0);

    Explanation explanation = explain(&pod);
    cr_expect_str_eq(verdict_on(&pod), "throttled");
    cr_expect(strings_have(&explanation.evidence, "The quota is 0.03 CPUs, on /pod/app."));
    cr_expect_str_eq(explanation.waits_for, "");
}

/* Each of the CPUs has one of its threads and one of a neighbour's. */
Test(diagnose, pressure_shows_waiting_on_any_number_of_cpus)
{
    for (int n_cpus = 1; n_cpus <= 256; n_cpus *= 2) {
        begin_frame();
        add_row_without_bpf(&app, 0.5 * n_cpus, 0, 0.5);

        Diagnosis diagnosis = diagnose(frame, &app);
        cr_expect_eq(diagnosis.verdict, VERDICT_WAITING, "on %d CPUs", n_cpus);
        cr_expect_leq(diagnosis.demand.waiting, 0.5, "it is a lower bound");
        cr_expect(diagnosis.blind_spots.culprits);
    }
}

Test(diagnose, little_pressure_on_many_cpus_is_no_cause)
{
    add_row_without_bpf(&app, 60, 0, 0.05);

    cr_expect_str_eq(verdict_on(&app), "running");
}

Test(diagnose, without_bpf_threads_behind_a_quota_are_not_said_to_wait)
{
    add_row_without_bpf(&app, 0.2, 0.8, NAN);
    set(COLUMN_WAITING, 19.8);

    cr_expect_str_eq(verdict_on(&app), "throttled");
    cr_expect(isnan(diagnose(frame, &app).demand.waiting));
}

Test(diagnose, without_bpf_the_hosts_steal_hits_all_alike)
{
    add_row_without_bpf(&host, 3, NAN, 0);
    set(COLUMN_STEAL, 1);
    add_row_without_bpf(&app, 0.75, 0, 0);

    Diagnosis diagnosis = diagnose(frame, &app);
    cr_expect_eq(diagnosis.verdict, VERDICT_STOLEN);
    cr_expect_float_eq(diagnosis.demand.stolen, 0.25, 1e-9);
}

Test(diagnose, one_with_a_gap_is_not_called_idle)
{
    add_row_with_bpf(&app, (Rates){ .running = 0.01 });
    cr_expect_str_eq(verdict_on(&app), "idle");

    set_gap(COLUMN_DISPLACED);
    Explanation explanation = explain(&app);
    cr_expect_str_eq(verdict_on(&app), "unknown");
    cr_expect(mentions(&explanation.not_looked_at, "cannot be true"));
}

Test(diagnose, a_host_is_not_called_idle_after_a_moment)
{
    add_row_with_bpf(&host, (Rates){ 0 });
    cr_expect_str_eq(verdict_on(&host), "idle");

    frame->columns.rows.items[0].duration = 0.001;
    cr_expect_str_eq(verdict_on(&host), "unknown");
}

Test(diagnose, one_that_never_gets_a_cpu_is_waiting)
{
    add_row_with_bpf(&app, (Rates){ .displaced = 1 });

    cr_expect_str_eq(verdict_on(&app), "waiting");
}

Test(diagnose, a_subject_that_the_frame_lacks_is_unknown)
{
    Explanation explanation = explain(&app);

    cr_expect_str_eq(verdict_on(&app), "unknown");
    cr_expect(mentions(&explanation.not_looked_at, "where its time goes"));
    cr_expect(mentions(&explanation.not_looked_at, "where the CPU's time goes"));
}

/*
 * A made-up machine with one kind of CPU, shared evenly between all threads that are not throttled. The
 * subject has some threads under a quota and some free ones. It is stepped through one period of the quota.
 */
typedef struct World {
    int n_cpus, n_limited, n_free, n_neighbours;
    double quota; /* in CPUs */
    double steal; /* a share of each CPU */
} World;

static Rates simulate(const World *world)
{
    enum { N_STEPS = 500 };
    double budget = world->quota;
    Rates rates = { 0 };

    for (int step = 0; step < N_STEPS; step++) {
        int n_held = budget > 0 ? 0 : world->n_limited;
        int n_own = world->n_limited - n_held + world->n_free;
        double on_cpu = fmin(1, (double)world->n_cpus / MAX(n_own + world->n_neighbours, 1));

        rates.running += n_own * on_cpu * (1 - world->steal) / N_STEPS;
        rates.stolen += n_own * on_cpu * world->steal / N_STEPS;
        rates.displaced += n_own * (1 - on_cpu) / N_STEPS;
        rates.throttled += (double)n_held / N_STEPS;
        budget -= (world->n_limited - n_held) * on_cpu * (1 - world->steal) / N_STEPS;
    }
    return rates;
}

static double speed_without(World world, Verdict cause)
{
    if (cause == VERDICT_THROTTLED)
        world.quota = INFINITY;
    if (cause == VERDICT_STOLEN)
        world.steal = 0;
    if (cause == VERDICT_WAITING)
        world.n_cpus = 1000;
    return simulate(&world).running;
}

static int draw(unsigned short state[3], int least, int most)
{
    return least + (int)(nrand48(state) % (most - least + 1));
}

/*
 * The right answer is found by taking each cause away, and running the machine again. A verdict can miss it
 * where a lifted quota would fill the machine, since the columns do not say how many CPUs are free.
 */
Test(diagnose, the_verdict_is_the_cause_whose_removal_gains_most)
{
    unsigned n_verdicts[N_VERDICTS] = { 0 }, n_missed = 0;

    for (unsigned short seed = 0; seed < 3000; seed++) {
        unsigned short state[3] = { 1, seed, 2 };
        World world = { .n_cpus = draw(state, 1, 16) };

        world.n_limited = draw(state, 1, 8);
        world.n_free = draw(state, 0, 1) * draw(state, 1, 32);
        world.n_neighbours = draw(state, 0, 1) * draw(state, 1, 32);
        world.quota = 0.05 * (1 << draw(state, 0, 8));
        world.steal = draw(state, 0, 1) * 0.1 * draw(state, 1, 6);

        Rates rates = simulate(&world);
        begin_frame();
        add_row_with_bpf(&pod, rates);
        add_part(COLUMN_HELD, world.n_free > 0 ? "/pod/app" : "/pod",
                 arena_printf(&frame->arena, "%g", world.quota), rates.throttled);

        Verdict verdict = diagnose(frame, &pod).verdict;
        double best = 0;
        for (Verdict cause = VERDICT_THROTTLED; cause <= VERDICT_WAITING; cause++)
            best = fmax(best, speed_without(world, cause));
        cr_assert_geq(speed_without(world, verdict), 0.7 * best, "seed %u: %s gives %g CPUs, and the best %g",
                      seed, verdict_name(verdict), speed_without(world, verdict), best);
        n_verdicts[verdict]++;
        if (speed_without(world, verdict) < 0.85 * best)
            n_missed++;
    }
    cr_expect_leq(n_missed, 10);
    for (Verdict cause = VERDICT_THROTTLED; cause <= VERDICT_WAITING; cause++)
        cr_expect_gt(n_verdicts[cause], 100, "%s", verdict_name(cause));
}

static void add_random_row(const Subject *subject, unsigned short state[3])
{
    add_row(subject);
    for (size_t i = 0; i < ELEMENTS(columns); i++) {
        int kind = draw(state, 0, 7);

        if (kind == 0)
            set_gap(columns[i]);
        else if (kind <= 2)
            set(columns[i], 0);
        else if (kind <= 6)
            set(columns[i], pow(10, 4 * erand48(state) - 3));
    }
    add_part(COLUMN_DISPLACED, "/batch", "", value_of(COLUMN_DISPLACED)->amount.recent / DURATION);
    add_part(COLUMN_HELD, "/pod/app", draw(state, 0, 1) ? "0.5" : "", erand48(state));
}

Test(diagnose, whatever_is_missing_the_shares_add_up_and_no_word_is_nan)
{
    for (unsigned short seed = 0; seed < 5000; seed++) {
        unsigned short state[3] = { 3, seed, 4 };

        begin_frame();
        add_random_row(&host, state);
        add_random_row(&pod, state);
        add_random_row(&app, state);

        FOR_EACH(row, frame->columns.rows) {
            Demand demand = diagnose(frame, &row->subject).demand;
            Explanation explanation = explain(&row->subject);
            double sum =
                demand.running + fmax(demand.waiting, 0) + fmax(demand.throttled, 0) + fmax(demand.stolen, 0);

            if (demand.cpus > 0)
                cr_assert_float_eq(sum, 1, 1e-9, "seed %u", seed);
            cr_assert(!strstr(explanation.verdict, "nan") && !mentions(&explanation.evidence, "nan") &&
                          !mentions(&explanation.evidence, "inf"),
                      "seed %u: %s", seed, explanation.verdict);
        }
    }
}

Test(diagnose, a_lower_bound_of_waiting_is_said_to_be_one)
{
    add_row_without_bpf(&pod, 0.5, 0, 0.5);
    add_row_with_bpf(&app, (Rates){ .running = 0.5, .displaced = 0.5 });

    Explanation estimated = explain(&pod), measured = explain(&app);
    cr_assert(mentions(&estimated.not_looked_at, "lower bound"));
    cr_assert_not(mentions(&measured.not_looked_at, "lower bound"));
}

Test(diagnose, a_second_quota_is_not_passed_over)
{
    add_row_with_bpf(&pod, (Rates){ .running = 0.3, .throttled = 1.7 });
    add_part(COLUMN_HELD, "/pod/a", "0.1", 0.9);
    add_part(COLUMN_HELD, "/pod/b", "0.2", 0.8);

    Explanation explanation = explain(&pod);
    cr_assert(mentions(&explanation.evidence, "on /pod/a. Other quotas cause 47%"));
    cr_assert_str_eq(explanation.delays, "throttled by the quota on /pod/a");
}
