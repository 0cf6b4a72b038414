/* A session on the model's virtual clock, with a loop that does nothing but keep its deadline. */
#include "core/session/session.h"

#include "tests/unit/fixture.h"

#define TWO_EVENTS "{\"cpus\": 0, \"metrics\": [], \"reader\": \"syscall\", \"events\": \"r1,r2\"}"
#define TWO_TURNS \
    "{\"cpus\": 0, \"metrics\": [], \"reader\": \"syscall\", \"events\": \"r1,r2\", \"counter_budget\": 1}"

static Session *session;
static Frame *frame;
static uint64_t deadline;

/* Since the session was started. */
static struct {
    unsigned wakeups, samples, idles, absences;
} seen;

static int add_wakeup(SessionLoop *loop, Wakeup *wakeup)
{
    return 0;
}

static void remove_wakeup(SessionLoop *loop, Wakeup *wakeup)
{
}

static void set_deadline(SessionLoop *loop, uint64_t time)
{
    deadline = time;
}

static void end(void)
{
    frame_unref(frame);
    session_free(session);
    fixture_end();
}

TestSuite(session, .init = fixture_begin, .fini = end);

static void start(const char *settings, bool is_service)
{
    static const CgroupSettings no_cgroups;
    static SessionLoop loop = { add_wakeup, remove_wakeup, set_deadline };
    SessionOptions options = { .kernel = &model.kernel, .loop = &loop, .is_service = is_service };
    CLEANUP(plan_unrefp) Plan *plan = NULL;

    cr_assert_eq(rig_plan(settings, &plan), 0, "%s", rig.error.message);
    SourceSetup setup = {
        .plan = plan,
        .options = { .interval = SECOND, .window = SECOND, .keeps_summary = true },
        .cgroups = &no_cgroups,
    };
    cr_assert_eq(session_new(&session, &options, &rig.error), 0);
    cr_assert_eq(session_apply(session, &setup, false, &rig.error), 0);
    cr_assert_eq(session_start(session), 0);
}

static void run(uint64_t duration)
{
    uint64_t until = model.now + duration;

    while (deadline <= until) {
        model_advance(MAX(deadline, model.now) - model.now);

        Progress progress = session_dispatch(session);
        if (progress.has_sampled)
            session_finish_sample(session);
        seen.wakeups++;
        seen.samples += progress.has_sampled;
        seen.idles += progress.has_idled;
        seen.absences += progress.cpus_have_been_away;
    }
    model_advance(until - model.now);
}

static void set_paused(bool paused)
{
    session_set_paused(session, paused);
    cr_assert_eq(session_start(session), 0);
    session_schedule_soon(session, SECOND);
}

static const Table *report(uint64_t length)
{
    FrameRequest request = { .length = length, .scopes = SCOPE_BIT(SCOPE_SYSTEM) };

    frame_unref(STEAL(frame));
    cr_assert_eq(session_report(session, &request, &frame), 0);
    return frame_table(frame, SUBJECT_PLACE);
}

Test(session, a_service_whose_events_fit_wakes_only_to_sample)
{
    start(TWO_EVENTS, true);
    session_schedule_soon(session, SECOND);
    run(MINUTE);

    cr_expect_eq(seen.wakeups, 60);
    cr_expect_eq(seen.samples, 60);
    expect_near(report(WHOLE_RUN)->events[0].estimates[0].count, 60 * model_rate(1, 0));
}

Test(session, a_dispatch_before_its_time_does_nothing)
{
    start(TWO_TURNS, false);
    session_schedule(session, model.now, SECOND);

    uint64_t due = deadline, switches = model.switches;
    model_advance(due - model.now - 1);
    cr_expect_not(session_dispatch(session).has_sampled);
    cr_expect_eq(deadline, due);
    cr_expect_eq(model.switches, switches);
}

Test(session, turns_are_changed_even_if_only_a_total_is_wanted)
{
    start(TWO_TURNS, false);
    session_schedule(session, model.now, ANY_INTERVAL);
    run(SECOND / 5);

    const Table *table = report(WHOLE_RUN);
    for (size_t event = 0; event < 2; event++) {
        expect_near(table->events[event].coverage, 0.5);
        expect_near(table->events[event].estimates[0].count, model_rate(event + 1, 0) / 5);
    }
}

Test(session, a_total_without_turns_needs_no_wakeup)
{
    start(TWO_EVENTS, false);
    session_schedule(session, model.now, ANY_INTERVAL);
    run(MINUTE);
    session_sample_now(session);

    cr_expect_eq(seen.wakeups, 0);
    expect_near(report(WHOLE_RUN)->events[1].estimates[0].count, 60 * model_rate(2, 0));
}

Test(session, a_pause_keeps_time_but_owes_no_samples)
{
    start(TWO_TURNS, true);
    set_paused(true);
    cr_expect_eq(model_count_open(), 0);
    run(10 * SECOND);
    cr_expect_eq(seen.wakeups, 10);
    cr_expect_eq(seen.idles, 10);

    model_advance(MINUTE); /* a stall */
    set_paused(false);
    run(3 * SECOND);
    report(WHOLE_WINDOW);
    cr_expect_eq(seen.samples, 3);
    cr_expect_eq(frame->health.missed_samples, 0);
}

Test(session, the_owner_is_told_once_of_a_cpu_that_has_been_away)
{
    start(TWO_EVENTS, true);
    session_schedule_soon(session, SECOND);
    run(SECOND);
    model_unplug(0);
    run(5 * SECOND);

    cr_expect_eq(seen.absences, 1);
    expect_near(report(WHOLE_WINDOW)->events[0].estimates[0].count, model_rate(1, 0));
}
