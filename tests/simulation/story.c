#include "tests/simulation/story.h"

#include <inttypes.h>

#include "core/session/cadence.h"
#include "tests/rigs/saved_state.h"
#include "tests/simulation/audit.h"

/* A failed read, a new baseline, a clock that is seen to stand still, and one sample to spare. */
enum { SAMPLES_TO_FIND_THE_DEAD = 4 };

typedef struct Story {
    Engine *engine;
    Prober *prober;
    Cadence cadence;
    Choices choices;
    Mask planned_online;
    bool follows_hotplug;
    uint64_t turn_began;
    unsigned dead_for[N_CPUS];
    Audit audit;
    Experience *experience;
    Snapshot snapshot;
} Story;

static const Snapshot *look(Story *story)
{
    snapshot_take(&story->snapshot, story->engine);
    return &story->snapshot;
}

static void check_descriptors(const Story *story)
{
    size_t open = world_count_descriptors(), planned = engine_plan(story->engine)->n_descriptors;
    bool may_lack_some = false;

    for (int cpu = 0; cpu < N_CPUS; cpu++)
        may_lack_some |= world.cpus[cpu].shaken > 0;
    if (engine_is_paused(story->engine))
        planned = 0;
    REQUIRE(open == planned || (open < planned && may_lack_some), "%zu descriptors are open, not %zu", open,
            planned);
}

static void check(Story *story)
{
    audit_standstill(&story->audit, look(story));
    audit_series(&story->audit, look(story));
    audit_gauges(&story->audit, look(story), engine_is_paused(story->engine));
    check_descriptors(story);
}

static void end_span(Story *story)
{
    audit_span(&story->audit, look(story));
    world_begin_span();
}

static void empty_window(Audit *audit)
{
    audit->n_spans = audit->n_spans_of_plan = audit->spanned = 0;
    audit->window_moved_at = world.now;
}

static void start_sampling(Story *story)
{
    uint64_t interval = story->choices.interval;

    cadence_start(&story->cadence, world.now, MIN(interval, 500 * MILLISECOND), interval,
                  engine_turns(story->engine));
    story->turn_began = world.now;
}

static void choose(Choices *choices)
{
    static const uint64_t intervals[] = { 10 * MILLISECOND, 70 * MILLISECOND, SECOND, 5 * SECOND };
    bool anew = choices->events == 0;

    if (anew || one_in(3)) {
        choices->interval = intervals[random_below(ELEMENTS(intervals))];
        choices->window = choices->interval * (2 + random_below(one_in(5) ? 150 : 8)) / 2;
    }
    if (anew || one_in(3))
        choices->budget = one_in(2) ? 0 : 1 + (unsigned)random_below(N_COUNTERS);
    if (anew || one_in(3))
        choices->cpus = one_in(2) ? ALL_CPUS : 1 + (Mask)random_below(ALL_CPUS);
    if (anew || one_in(2)) {
        choices->events = 1 + (Mask)random_below(ALL_EVENTS);
        for (size_t i = 0; i < ELEMENTS(choices->groups); i++)
            choices->groups[i] = one_in(2) ? 0 : choices->events & (Mask)random_below(1U << SOFTWARE_EVENT);
    }
}

/* `settles` if an earlier plan is counting, and so is read a last time. */
static void apply(Story *story, bool keeps_series, bool settles)
{
    const Choices *choices = &story->choices;
    CLEANUP(plan_unrefp) Plan *plan = machine_plan(choices, story->prober);
    MeterOptions options = { .interval = choices->interval, .window = choices->window };
    Audit *audit = &story->audit;

    REQUIRE(engine_apply(story->engine, plan, &options, keeps_series) == 0, "no memory");
    prober_expect_rivals(story->prober, engine_plan(story->engine)->groups.n);
    if (settles)
        end_span(story);
    if (!settles || choices->interval != audit->choices.interval || choices->window != audit->choices.window)
        empty_window(audit);
    if (!keeps_series)
        memset(audit->served, 0, sizeof(audit->served));

    audit->choices = *choices;
    audit->cpus = choices->cpus & world.online;
    audit->takes_turns = engine_turns(story->engine) > 1;
    audit->n_spans_of_plan = 0;
    story->planned_online = world.online;
    world.budget = choices->budget;
    start_sampling(story);
}

static void reload(Story *story)
{
    trace("reload");
    choose(&story->choices);

    Prober *prober = prober_new(&world.kernel);
    REQUIRE(prober && prober_inherit(prober, story->prober) == 0, "no memory");
    prober_free(story->prober);
    story->prober = prober;
    apply(story, false, !engine_is_paused(story->engine));
    story->experience->reloads++;
}

static void toggle_pause(Story *story)
{
    bool pauses = !engine_is_paused(story->engine);

    trace(pauses ? "pause" : "resume");
    engine_set_paused(story->engine, pauses);
    if (pauses)
        end_span(story);
    world_begin_span();
    empty_window(&story->audit);
    start_sampling(story);
    story->experience->pauses += pauses;
}

static void reset(Story *story)
{
    trace("reset");
    engine_reset(story->engine);
    memset(story->audit.totals, 0, sizeof(story->audit.totals));
    story->audit.noise = 0;
    world_begin_span();
    empty_window(&story->audit);
    start_sampling(story);
    story->experience->resets++;
}

static void shake_all(void)
{
    for (int cpu = 0; cpu < N_CPUS; cpu++)
        world.cpus[cpu].shaken = MAX(world.cpus[cpu].shaken, 1U);
}

/* A sample that nobody has seen is not saved, so the next process has to count its time again. */
static void sample_unseen(Story *story)
{
    uint64_t changes = engine_statistics(story->engine)->descriptor_changes;

    world_advance(random_below(story->choices.interval));
    engine_sample(story->engine);
    if (engine_statistics(story->engine)->descriptor_changes != changes)
        shake_all();
}

static void revive(Story *story, const Buffer *state, int *fds, size_t n_fds)
{
    Error error = { "" };

    story->engine = engine_new(&world.kernel);
    REQUIRE(story->engine &&
                restore_engine(story->engine, state->data, state->length, fds, n_fds, &error) >= 0,
            "cannot restore: %s", error.message);
    for (size_t i = 0; i < n_fds; i++)
        if (fds[i] >= 0)
            world.kernel.close(&world.kernel, fds[i]);
}

/* The next process plans alike unless the machine has changed, or the last one had learned something. */
static void restart(Story *story)
{
    CLEANUP(buffer_done) Buffer state = { 0 };
    CLEANUP(buffer_done) Buffer stored = { 0 };
    bool keeps_descriptors = !one_in(4);

    trace("restart, %s the descriptors", keeps_descriptors ? "with" : "without");
    REQUIRE(save_engine(story->engine, 1, &state) == 0, "cannot save");
    if (one_in(2))
        sample_unseen(story);
    if (keeps_descriptors)
        engine_list_descriptors(story->engine, &stored);
    int *fds = (int *)(void *)stored.data;
    size_t n_fds = stored.length / sizeof(*fds);
    for (size_t i = 0; i < n_fds; i++)
        world_hold(fds[i]);
    engine_free(story->engine);

    world_advance(random_below(10 * story->choices.interval));
    revive(story, &state, fds, n_fds);
    apply(story, false, false);
    if (n_fds == 0 || engine_statistics(story->engine)->descriptor_changes > 0)
        shake_all();
    story->experience->restarts++;
}

/* CPU 0 stays, as it does on most machines. */
static void plug(Story *story)
{
    int cpu = 1 + (int)random_below(N_CPUS - 1);
    bool leaves = HAS(world.online, cpu), returns = !leaves || !one_in(3);

    trace("CPU %d%s%s", cpu, leaves ? " goes" : "", returns ? " comes" : "");
    if (leaves) {
        world_unplug(cpu);
        story->dead_for[cpu] = 0;
        story->experience->unplugs++;
    }
    world.online |= (Mask)returns << cpu;
}

static void change_the_weather(void)
{
    WorldCpu *cpu = &world.cpus[random_below(N_CPUS)];

    if (one_in(2))
        cpu->load = (unsigned)random_below(MOST_LOAD + 1);
    if (one_in(10))
        cpu->contention = one_in(8) ? STARVED : (Contention)random_below(STARVED);
    if (one_in(200))
        world.held = one_in(2) ? 0 : (unsigned)random_below(N_COUNTERS);
    if (one_in(world.fault_odds ? 10 : 100))
        world.fault_odds = world.fault_odds ? 0 : 1U << random_below(8);
}

static void split_starved_groups(Story *story)
{
    ProbeSite site;
    const CounterGroup *group = engine_find_starved(story->engine, 500 * MILLISECOND, &site);

    world.probing = true;
    bool learned = group && prober_learn(story->prober, &site, group->codes, group->n);
    world.probing = false;
    if (learned) {
        trace("split");
        apply(story, true, true);
        story->experience->splits++;
    }
}

static void note_sample(Story *story)
{
    trace("sample");
    end_span(story);
    check(story);
    for (int number = 0; number < N_CPUS; number++) {
        WorldCpu *cpu = &world.cpus[number];

        story->dead_for[number] =
            cpu->truth.began_with_dead_groups && cpu->shaken == 0 ? story->dead_for[number] + 1 : 0;
        REQUIRE(story->dead_for[number] < SAMPLES_TO_FIND_THE_DEAD, "CPU %d keeps its dead groups", number);
        cpu->shaken -= cpu->shaken > 0;
    }
    story->experience->samples++;
}

static void on_timer(Story *story)
{
    Cadence *cadence = &story->cadence;
    unsigned turns = engine_turns(story->engine);

    story->follows_hotplug = !story->follows_hotplug && world.online != story->planned_online;
    if (story->follows_hotplug) {
        trace("plan for the CPUs that are online");
        apply(story, true, true);
        check(story);
        return;
    }

    /* A moment's count would be scaled up to stand for the whole interval. */
    REQUIRE(turns == 1 || world.now - story->turn_began >= cadence->length / turns / 2,
            "a turn lasted only %" PRIu64 " ns", world.now - story->turn_began);
    story->turn_began = world.now;
    bool sample_is_due = cadence_advance(cadence, world.now);
    if (sample_is_due)
        engine_sample(story->engine);
    engine_next_turn(story->engine);
    if (!sample_is_due)
        return;
    REQUIRE(cadence_deadline(cadence) > world.now, "the next sample is due at once");
    note_sample(story);
    if (one_in(20))
        split_starved_groups(story);
}

/* Something other than the timer wakes the daemon. */
static void interrupt(Story *story)
{
    if (engine_is_paused(story->engine) ? one_in(2) : one_in(6))
        toggle_pause(story);
    else if (one_in(5))
        reset(story);
    else if (one_in(3) && !engine_is_paused(story->engine))
        restart(story);
    else
        reload(story);
    check(story);
}

/* The process may have been stopped, or its virtual machine. */
static uint64_t lateness(Story *story)
{
    if (!one_in(200))
        return random_below(story->choices.interval / (one_in(30) ? 1 : 100));
    story->experience->jumps++;
    return random_below(one_in(20) ? 24 * HOUR : MINUTE);
}

static void step(Story *story)
{
    uint64_t due = MAX(cadence_deadline(&story->cadence), world.now) + lateness(story);

    while (one_in(2)) {
        world_advance(random_below(due - world.now + 1));
        change_the_weather();
        if (one_in(100))
            plug(story);
        if (one_in(100) || engine_is_paused(story->engine)) {
            interrupt(story);
            return;
        }
    }
    world_advance(due - world.now);
    if (!engine_is_paused(story->engine))
        on_timer(story);
}

void story_run(uint64_t seed, uint64_t samples, Experience *experience)
{
    CLEANUP(freep) Story *story = calloc(1, sizeof(*story));
    uint64_t end = experience->samples + samples;

    REQUIRE(story, "no memory");
    world_begin(seed);
    story->experience = experience;
    story->engine = engine_new(&world.kernel);
    story->prober = prober_new(&world.kernel);
    REQUIRE(story->engine && story->prober, "no memory");
    choose(&story->choices);
    apply(story, false, false);
    world_begin_span();

    while (experience->samples < end)
        step(story);

    frame_unref(story->snapshot.frame);
    plan_unref(story->snapshot.plan);
    engine_free(story->engine);
    prober_free(story->prober);
    REQUIRE(world_count_descriptors() == 0, "descriptors were left open");
    experience->faults += world.faults;
    experience->exact_counts += story->audit.exact_counts;
    experience->exact_gauges += story->audit.exact_gauges;
    experience->absent_gauges += story->audit.absent_gauges;
}
