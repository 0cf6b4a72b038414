/* Turns on quiet CPUs, room for others, and the essentials' share, on the model's virtual clock. */
#include "core/session/cadence.h"
#include "tests/unit/fixture.h"

#define THREE_GROUPS \
    "{\"cpus\": 0, \"metrics\": [], \"events\": \"{r1,r2,r3,r4},{r5,r6,r7,r8},{r9,ra,rb,rc}\"}"
#define INTERVAL (5 * SECOND)

static Cadence cadence;
static double work; /* seconds at load 1 */

TestSuite(turns, .init = fixture_begin, .fini = fixture_end);

static void start(const char *settings)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;

    cr_assert_eq(rig_plan(settings, &plan), 0, "%s", rig.error.message);
    model.rotates = true;
    model.kernel.read_cpu_times = model_read_cpu_times;
    engine_spare_idle_cpus(rig.engine);
    cr_assert_eq(
        engine_apply(rig.engine, plan, &(MeterOptions){ .interval = INTERVAL, .window = MINUTE }, false), 0);
    cadence_start(&cadence, model.now, INTERVAL, INTERVAL, engine_turns(rig.engine));
}

/* As the daemon's loop. */
static void run(double load, uint64_t duration)
{
    model.load = load;
    work += load * (double)duration / SECOND;
    for (uint64_t end = model.now + duration; model.now < end;) {
        uint64_t turn = cadence_deadline(&cadence), tick = engine_tick_due(rig.engine);

        model_advance(MAX(MIN(MIN(turn, tick), end), model.now) - model.now);
        if (tick <= model.now)
            engine_tick(rig.engine);
        if (turn > model.now)
            continue;
        if (cadence_advance(&cadence, model.now))
            engine_sample(rig.engine);
        engine_next_turn(rig.engine);
    }
}

static void run_periodically(uint64_t period, double duty, uint64_t duration)
{
    uint64_t on = (uint64_t)((double)period * duty);

    for (uint64_t done = 0; done < duration; done += period) {
        run(1, on);
        run(0, period - on);
    }
}

static double coverage_of(size_t event)
{
    return rig_table()->events[event].coverage;
}

Test(turns, an_idle_cpu_is_rarely_woken_and_every_event_has_its_share)
{
    start(THREE_GROUPS);
    run(0.001, INTERVAL);
    model.rotated = model.switches = 0;
    run(0.001, MINUTE);

    cr_expect_eq(model.rotated, 0);
    cr_expect_leq(model.switches / 60 + engine_turns(rig.engine) / 5, 10);
    for (size_t event = 0; event < 12; event++)
        cr_expect_float_eq(coverage_of(event), 1.0 / 3, 1e-3);
    cr_expect_float_eq(rig_total("r9", SCOPE_CPU, 0).count / model_rate(9, 0), work, work / 1e3);
}

Test(turns, a_busy_cpu_is_left_to_the_kernel_until_it_has_been_idle_for_a_while)
{
    start(THREE_GROUPS);
    run(0, INTERVAL);
    run(1, SECOND);
    model.rotated = model.switches = 0;
    run(0, 10 * SECOND);
    cr_expect_eq(model.rotated, 10 * SECOND);
    cr_expect_eq(model.switches, 0);

    run(0, 3 * SECOND);
    model.rotated = 0;
    run(0, INTERVAL);
    cr_expect_eq(model.rotated, 0);
}

static void expect_accuracy(uint64_t period, double duty, double tolerance)
{
    static const struct {
        const char *name;
        uint64_t config;
    } events[] = { { "r1", 1 }, { "r5", 5 }, { "r9", 9 } };
    double before[ELEMENTS(events)];

    run(0, 4 * INTERVAL);
    run_periodically(period, duty, 2 * INTERVAL);
    for (size_t i = 0; i < ELEMENTS(events); i++)
        before[i] = rig_total(events[i].name, SCOPE_CPU, 0).count;
    work = 0;
    run_periodically(period, duty, MINUTE);
    for (size_t i = 0; i < ELEMENTS(events); i++) {
        double counted =
            (rig_total(events[i].name, SCOPE_CPU, 0).count - before[i]) / model_rate(events[i].config, 0);

        cr_expect_float_eq(counted / work, 1, tolerance,
                           "%s is %.3f of the truth, with a period of %s and a duty of %.1f", events[i].name,
                           counted / work, duration_text(period).text, duty);
    }
}

Test(turns, periodic_loads_are_counted_within_3_percent)
{
    start(THREE_GROUPS);
    for (uint64_t period = 10 * MILLISECOND; period <= 10 * SECOND; period *= 10) {
        expect_accuracy(period, 0.1, 0.03);
        expect_accuracy(period, 0.5, 0.03);
    }
}

/* In a fixed order, one group would see all of this load and the others none. */
Test(turns, turns_under_a_budget_do_not_fall_in_step_with_a_load)
{
    start("{\"cpus\": 0, \"metrics\": [], \"counter_budget\": 1, \"events\": \"r1,r5,r9\"}");
    expect_accuracy(3 * INTERVAL / engine_turns(rig.engine), 1.0 / 3, 0.6);
}

Test(turns, others_get_the_counters_half_of_the_time_while_they_want_them)
{
    start("{\"cpus\": 0, \"metrics\": [], \"events\": \"{r1,r2,r3,r4},cs\"}");
    engine_leave_room(rig.engine, TASKS_COUNTED);
    run(1, MINUTE);
    cr_expect_float_eq(coverage_of(0), 0.5, 0.03);
    expect_near(coverage_of(4), 1);
    cr_expect_float_eq(rig_total("r1", SCOPE_CPU, 0).count / model_rate(1, 0), 60, 1e-3);

    run(0, 15 * SECOND);
    model.switches = 0;
    run(0, MINUTE);
    cr_expect_leq(model.switches / 60, 4);
    cr_expect_float_eq(coverage_of(0), 0.5, 0.05);

    engine_leave_room(rig.engine, TASKS_NOT_COUNTED);
    cr_expect_eq(engine_tick_due(rig.engine), UINT64_MAX);
    run(1, MINUTE + INTERVAL);
    expect_near(coverage_of(0), 1);
}

static int read_cpu_times_slowly(Kernel *kernel, CpuTimes *times)
{
    model_advance(SECOND);
    return model_read_cpu_times(kernel, times);
}

static uint64_t rest_after_tick(void)
{
    model_advance(SECOND);
    engine_tick(rig.engine);
    return engine_tick_due(rig.engine) - model.now;
}

Test(turns, one_slow_tick_does_not_put_off_the_next_but_two_do)
{
    start("{\"cpus\": 0, \"metrics\": [], \"events\": \"r1\"}");
    engine_leave_room(rig.engine, TASKS_COUNTED);
    run(1, MINUTE);
    model.kernel.read_cpu_times = read_cpu_times_slowly;
    cr_expect_lt(rest_after_tick(), 100 * MILLISECOND);
    cr_expect_eq(rest_after_tick(), 20 * SECOND);
}

/* Returns whether the host has kept off the counters for all of it. */
static bool count_command(uint64_t length, TaskDemand afterwards)
{
    const ModelEvent *leader = &model.events[engine_sites(rig.engine, 0)->fds[0]];

    engine_leave_room(rig.engine, TASKS_NEWLY_COUNTED);
    uint64_t before = leader->time_running;
    run(1, length);
    bool has_kept_off = leader->time_running == before;
    engine_leave_room(rig.engine, afterwards);
    return has_kept_off;
}

Test(turns, each_short_command_has_the_counters_to_itself)
{
    unsigned short seed[3] = { 24 };

    start("{\"cpus\": 0, \"metrics\": [], \"events\": \"r1\"}");
    for (int command = 0; command < 2000; command++) {
        uint64_t length = (1 + (uint64_t)nrand48(seed) % 200) * MILLISECOND;

        /* In the second half, some other task is counted all the time. */
        cr_assert(count_command(length, command < 1000 ? TASKS_NOT_COUNTED : TASKS_COUNTED), "command %d",
                  command);
        run(1, command < 1000 ? length / 2 : (uint64_t)nrand48(seed) % (2 * SECOND));
    }
}

Test(turns, commands_without_a_gap_or_an_end_leave_the_host_a_quarter)
{
    start("{\"cpus\": 0, \"metrics\": [], \"events\": \"r1\"}");
    for (int command = 0; command < 5000; command++) {
        bool has_kept_off = count_command(20 * MILLISECOND, TASKS_NOT_COUNTED);

        cr_assert(has_kept_off || command >= 499, "command %d comes in the first ten seconds", command);
    }
    cr_expect_float_eq(coverage_of(0), 0.25, 0.01);
}

Test(turns, a_task_that_was_counted_during_a_pause_costs_later_ones_nothing)
{
    start("{\"cpus\": 0, \"metrics\": [], \"events\": \"r1\"}");
    engine_set_paused(rig.engine, true);
    engine_leave_room(rig.engine, TASKS_NEWLY_COUNTED);
    run(1, 10 * MINUTE);
    engine_leave_room(rig.engine, TASKS_NOT_COUNTED);
    engine_set_paused(rig.engine, false);
    cr_expect(count_command(5 * MILLISECOND, TASKS_NOT_COUNTED));
}

static size_t starved_groups(void)
{
    return engine_statistics(rig.engine)->starved_groups;
}

Test(turns, starvation_shows_within_three_samples_and_ends_with_the_next)
{
    unsigned short seed[3] = { 22 };

    start(THREE_GROUPS);
    for (int round = 0; round < 20; round++) {
        double load = round % 2 ? 1 : 0;

        run(load, 3 * INTERVAL + (uint64_t)(erand48(seed) * (double)INTERVAL));
        model.held = model.counters;
        run(load, 3 * INTERVAL - (model.now - cadence.start) % INTERVAL);
        cr_assert_eq(starved_groups(), 3, "round %d", round);
        model.held = 0;
        run(load, INTERVAL);
        cr_assert_eq(starved_groups(), 0, "round %d", round);
    }
}

Test(turns, a_group_that_waits_for_its_turn_or_for_room_is_not_starved)
{
    unsigned short seed[3] = { 22 };

    start(
        "{\"cpus\": 0, \"metrics\": [], \"counter_budget\": 1, \"events\": \"r1,r2,r3,r4,r5,r6,r7,r8,r9\"}");
    for (int sample = 0; sample < 200; sample++) {
        engine_leave_room(rig.engine, nrand48(seed) % 4 > 0 ? TASKS_COUNTED : TASKS_NOT_COUNTED);
        run(sample / 20 % 2, INTERVAL);
        cr_assert_eq(starved_groups(), 0, "sample %d", sample);
    }
}

Test(turns, nothing_is_starved_during_a_pause)
{
    start(THREE_GROUPS);
    model.held = model.counters;
    run(1, 3 * INTERVAL);
    engine_set_paused(rig.engine, true);
    run(1, INTERVAL);
    cr_expect_eq(starved_groups(), 0);
}
