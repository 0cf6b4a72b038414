/* Plain directories stand for cgroups. To the model, each of them runs on every CPU all the time. */
#include "core/source/cgroups/cgroups.h"

#include <sys/stat.h>

#include "core/meter/state.h"
#include "tests/rigs/saved_state.h"
#include "tests/unit/fixture.h"

static Sources sources;
static Cgroups *cgroups;
static Settings *settings;
static char mountinfo[128];

static const char *directory(const char *path)
{
    static char full[256];

    snprintf(full, sizeof(full), "%s/cgroup%s", fixture_root, path);
    return full;
}

static void write_mounts(const char *more)
{
    char text[512];

    snprintf(text, sizeof(text), "1 1 0:1 / %s rw - cgroup2 none rw\n%s", directory(""), more);
    fixture_write(text, "mountinfo");
}

static void make_source(void)
{
    sources = (Sources){ .kernel = &model.kernel };
    cgroups = (Cgroups *)cgroups_source_new(&model.kernel, rig.engine);
    cr_assert_eq(sources_add(&sources, (Source *)cgroups), 0);
}

static void begin(void)
{
    fixture_begin();
    cr_assert_eq(mkdir(directory(""), 0700), 0);
    snprintf(mountinfo, sizeof(mountinfo), "%s/mountinfo", fixture_root);
    write_mounts("");
    make_source();
}

static void end(void)
{
    sources_done(&sources);
    settings_free(settings);
    fixture_end();
}

TestSuite(cgroups, .init = begin, .fini = end);

static void apply_within(const char *json, size_t descriptors)
{
    Settings *old = settings;

    rig_apply(json);
    cr_assert_eq(rig_load(json, &settings), 0);
    settings->cgroups.mountinfo = mountinfo;

    /* The source keeps 48 in reserve, and leaves half of the rest to watches. */
    const Plan *plan = engine_plan(rig.engine);
    SourceSetup setup = { .plan = plan,
                          .options = { .interval = SECOND, .window = 2 * SECOND },
                          .descriptor_limit = plan->n_descriptors + 48 + 2 * descriptors,
                          .counter_budget = settings->counter_budget,
                          .cgroups = &settings->cgroups };
    sources_start(&sources, &setup);
    settings_free(old);
}

static void apply(const char *json)
{
    apply_within(json, 1 << 20);
}

static void attend(void)
{
    sources.follower.kind->attend(&sources.follower, sources.registry_wakeup);
}

static void make(const char *path)
{
    cr_assert_eq(mkdir(directory(path), 0700), 0);
    attend();
}

static void unmake(const char *path)
{
    cr_assert_eq(rmdir(directory(path)), 0);
    attend();
}

static void run(unsigned seconds)
{
    while (seconds-- > 0) {
        rig_run(1);
        sources_read(&sources);
    }
}

static const Cgroup *exported(const char *path)
{
    FOR_EACH_CGROUP(cgroup, cgroups)
        if (strcmp(cgroup->entry->subject.name, path) == 0)
            return cgroup;
    return NULL;
}

/* What a frame has for the cgroup. The total and the value are those of the first account and metric. */
typedef struct Figures {
    Total total;
    double cpu_seconds, value;
} Figures;

static Figures figures_of(const char *path)
{
    FrameRequest request = { .length = WHOLE_WINDOW, .cgroups = true, .totals = true };
    const Table *table = frame_table(rig_frame(&cgroups->source, request), SUBJECT_CGROUP);

    for (size_t row = 0; row < table->n_rows; row++)
        if (strcmp(table->rows[row].subject.name, path) == 0)
            return (Figures){ table->totals.items[0].totals[row], table->rows[row].cpu_seconds,
                              table->metrics[0].values[row].value };
    cr_assert_fail("%s is not exported", path);
    abort();
}

static double gauge(const char *path)
{
    return figures_of(path).value;
}

/* Of r1, over the model's eight CPUs. */
#define RATE (2e6 * 36)
#define WITH(rest) \
    "{\"define\": [{\"MetricName\": \"m\", \"MetricExpr\": \"r1 / duration_time\"}], \"cgroups\": {" rest "}}"
#define ALL WITH("\"match\": \"/**\", \"exclude\": \"/\", \"linger\": \"3s\"")

Test(cgroups, deltas_are_scaled_and_time_without_a_counter_is_not_observed)
{
    make("/a");
    apply(ALL);
    for (int cpu = 0; cpu < MODEL_CPUS; cpu++)
        model.share[cpu] = 0.25;
    run(2);
    expect_near(figures_of("/a").total.count, 2 * RATE);
    expect_near(gauge("/a"), RATE);

    memset(model.share, 0, sizeof(model.share));
    run(1);
    expect_near(gauge("/a"), RATE);
    run(1);
    cr_expect(isnan(gauge("/a")));
    expect_near(figures_of("/a").total.count, 2 * RATE);
    expect_near(figures_of("/a").total.observed_seconds, 2);
    expect_near(figures_of("/a").cpu_seconds, 4 * MODEL_CPUS);
}

Test(cgroups, a_moment_on_the_counters_does_not_stand_for_a_whole_interval)
{
    make("/a");
    apply(ALL);
    for (int cpu = 0; cpu < MODEL_CPUS; cpu++)
        model.share[cpu] = 1e-4;
    run(1);
    expect_near(figures_of("/a").total.count, RATE * 1e-4);
    expect_near(figures_of("/a").total.observed_seconds, 1e-4);
    expect_near(gauge("/a"), RATE);
}

Test(cgroups, one_that_is_removed_lingers_and_can_come_back)
{
    apply(ALL);
    size_t host_only = model_count_open();
    make("/a");
    run(2);
    unmake("/a");
    cr_expect_eq(model_count_open(), host_only);
    run(2);
    cr_expect(isnan(gauge("/a")), "it did not run in this window");

    make("/a");
    run(1);
    expect_near(figures_of("/a").total.count, 3 * RATE);
    expect_near(gauge("/a"), RATE / 2);
    unmake("/a");
    run(3);
    cr_expect_null(exported("/a"));
}

Test(cgroups, changes_that_are_seen_late_leave_nothing_behind)
{
    apply(ALL);
    cr_assert(mkdir(directory("/a"), 0700) == 0 && mkdir(directory("/a/b"), 0700) == 0);
    apply(ALL); /* it looks at the directories, and leaves the events unread */
    cr_expect_eq(cgroups_parent(cgroups, exported("/a/b")), exported("/a"));
    cr_assert(rmdir(directory("/a/b")) == 0 && rmdir(directory("/a")) == 0);
    attend();
    cr_expect_eq(registry_census(sources.registry).lingering, 2);
    cr_expect_eq(registry_census(sources.registry).live + cgroups_left_out(cgroups), 0);
}

Test(cgroups, at_the_limit_those_already_exported_stay)
{
    const char *json = WITH("\"match\": \"/*\", \"limit\": 1, \"linger\": \"1s\"");

    make("/z");
    apply(json);
    make("/a");
    apply(json);
    cr_expect(exported("/z") && !exported("/a"));
    cr_expect_eq(cgroups_left_out(cgroups), 1);
    unmake("/z");
    run(1);
    cr_expect(!exported("/z") && exported("/a"));
    cr_expect_eq(cgroups_left_out(cgroups), 0);
}

Test(cgroups, events_of_their_own_keep_within_the_budgets)
{
    make("/a");
    make("/b");
    apply_within(ALL, 2 * MODEL_CPUS - 1);
    cr_expect(exported("/a") && !exported("/b"));
    cr_expect_eq(cgroups->refusal, -EMFILE);

    make("/a/inner");
    apply("{\"counter_budget\": 2, \"events\": \"r1\", \"cgroups\": {\"match\": \"/*/**\"}}");
    cr_expect(exported("/a") && exported("/b") && !exported("/a/inner"));
    cr_expect_eq(cgroups->refusal, -EBUSY);
}

Test(cgroups, perf_event_on_v1_is_named)
{
    write_mounts("2 1 0:2 / /x rw - cgroup none rw,perf_event\n");
    apply(ALL);
    cr_expect_null(cgroups->method);
    expect_mention(cgroups->why.message, "perf_event controller is mounted as cgroup v1");
}

Test(cgroups, totals_outlive_plans_and_processes)
{
    CLEANUP(buffer_done) Buffer state = { 0 };
    uint64_t sequence;

    make("/a");
    apply(ALL);
    run(1);
    apply(WITH("\"match\": \"/a\", \"events\": \"r2,r1\""));
    run(1);
    cr_assert_eq(sources_save(&sources, 1, &state), 0);
    cr_assert_eq(check_state(state.data, state.length, &sequence, &rig.error), 0);

    sources_done(&sources);
    make_source();
    cr_assert_eq(restore_source(&cgroups->source, state.data, state.length, &rig.error), 0);
    apply(ALL);
    run(1);
    expect_near(figures_of("/a").total.count, 3 * RATE);
    expect_near(figures_of("/a").total.observed_seconds, 3);
}

Test(cgroups, their_plan_shares_the_hosts_counters_and_folds_for_tasks)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;

    cr_assert_eq(
        rig_plan("{\"events\": \"{r1,r4}\", \"cgroups\": {\"match\": \"/*\", \"metrics\": \"wide,memory\"},"
                 "\"define\": [{\"MetricName\": \"wide\", \"MetricExpr\": \"r2 if #core_wide else r1\"},"
                 "{\"MetricName\": \"memory\", \"MetricExpr\": \"imc@reads@\"}]}",
                 &plan),
        0, "%s", rig.error.message);
    cr_expect_str_eq(plan_metric(plan, "wide")->formula, "r2");
    cr_expect_str_eq(plan_metric(plan->cgroups, "wide")->formula, "r1");
    cr_expect_eq(plan->counters.n, 4);
    cr_assert_eq(plan->cgroups->groups.n, 1);
    cr_expect_eq(plan->cgroups->groups.items[0].counters.n, 1);
    cr_expect(plan_find_unattributable(plan, plan_metric(plan, "memory")));
    expect_mention(plan_metric(plan->cgroups, "memory")->availability.detail, "cannot be attributed");
}
