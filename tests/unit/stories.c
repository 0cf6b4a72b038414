/*
 * Seeded stories of reloads, pauses, restarts and crashes, with all sources together, on a host with uncore
 * PMUs and on a hybrid one. After every step each total is checked against the true count.
 */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "core/base/text.h"
#include "core/meter/state.h"
#include "core/source/cgroups/source.h"
#include "core/source/tasks/watches.h"
#include "tests/unit/fixture.h"
#include "tests/unit/scratch_files.h"

#define PMUS "sys/bus/event_source/devices/"

enum { SEEDS = 10, STEPS = 100, MOST_READS_IN_A_START = 80 };
enum { CYCLES = 0, PAGE_FAULTS = 2, READS = 4 }; /* their configs, which give the model's rates */

static struct Story {
    unsigned seed, random, step;
    Settings *settings;
    Sources sources;
    Source *cgroups;
    Watches *watches;
    Buffer saved;
    char mountinfo[128];
    pid_t process;
    bool is_paused, is_selected;

    /* Seconds at load 1 that each should have counted. */
    struct {
        double host, cgroup, watch;
    } truth;
} story;

static unsigned choose(unsigned n)
{
    return (unsigned)rand_r(&story.random) / 16 % n;
}

static void start_sources(void)
{
    SourceSetup setup = { .plan = engine_plan(rig.engine),
                          .options = { .interval = SECOND, .window = SECOND },
                          .paused = story.is_paused,
                          .descriptor_limit = 1 << 16,
                          .cgroups = &story.settings->cgroups };

    story.settings->cgroups.mountinfo = story.mountinfo;
    cr_assert_eq(sources_start(&story.sources, &setup), 0);
    engine_retire(rig.engine);
}

/* The host's counters are always open. The others count only for a daemon that lives to read them. */
static void add_to_truth(uint64_t duration, bool is_read)
{
    double seconds = story.is_paused ? 0 : model.load * (double)duration / SECOND;

    story.truth.host += seconds;
    story.truth.watch += is_read ? seconds : 0;
    story.truth.cgroup += is_read && story.is_selected ? seconds : 0;
}

/* The daemon loses its CPU after one of the reads with which old counters give way to new ones. */
static void start_sources_with_stall(void)
{
    uint64_t began = model.now;

    model.reads_until_stall = 1 + choose(MOST_READS_IN_A_START);
    start_sources();
    model.reads_until_stall = 0;
    add_to_truth(model.now - began, true);
}

/* The events that are checked stay, in changing company. Now and then the cgroup's name is mistyped. */
static void reload(bool may_stall)
{
    static const char *const company[] = { "", ",instructions", ",cs",
                                           ",branches,minor-faults,instructions" };
    CLEANUP(settings_freep) Settings *old = story.settings;
    CLEANUP(plan_unrefp) Plan *plan = NULL;
    bool was_selected = story.is_selected;
    char json[512];

    story.is_selected = !old || choose(5) > 0;
    snprintf(json, sizeof(json),
             "{\"events\": [\"cycles,page-faults,uncore_imc/reads/%s\"], \"cgroups\": {\"match\": [\"%s\"], "
             "\"metrics\": [], \"events\": [\"cycles%s\"]}, \"reader\": \"syscall\"}",
             company[choose(4)], story.is_selected ? "/a" : "/typo", company[choose(4)]);
    rig_apply(json);
    cr_assert(rig_load(json, &story.settings) == 0 && rig_plan_for_tasks(story.settings, &plan) == 0);

    Watch *watch = watches_find(story.watches, story.process);
    if (watch)
        watch_set_plan(watch, plan);
    if (may_stall && story.is_selected == was_selected)
        start_sources_with_stall();
    else
        start_sources();
    if (!watch && story.step == 0)
        cr_assert_eq(watches_add(story.watches, story.process, plan, &(Strings){ 0 }, &rig.error), 0, "%s",
                     rig.error.message);
}

static void make_sources(void)
{
    rig.engine = engine_new(&model.kernel);
    engine_allow_overlap(rig.engine);
    story.watches = watches_new(&model.kernel);
    story.cgroups = cgroups_source_new(&model.kernel, rig.engine);
    cr_assert(story.cgroups && story.watches);
    story.sources.kernel = &model.kernel;
    cr_assert_eq(sources_add(&story.sources, engine_source(rig.engine)), 0);
    cr_assert_eq(sources_add(&story.sources, story.cgroups), 0);
    cr_assert_eq(sources_add(&story.sources, &story.watches->source), 0);
}

static void pass_time(bool is_read)
{
    uint64_t duration = 10 * MILLISECOND * (1 + choose(100));

    model.load = 20 * (1 + choose(8)); /* fewer cycles would be implausible */
    model_advance(duration);
    add_to_truth(duration, is_read);
}

static void sample(void)
{
    if (!story.is_paused)
        sources_read(&story.sources);
    cr_assert_eq(sources_save(&story.sources, 1, &story.saved), 0);
}

/* The daemon ends, and another gets its last saved state and the host's descriptors. */
static void replace_daemon(void)
{
    CLEANUP(buffer_done) Buffer stored = { 0 };
    uint64_t sequence;

    engine_list_descriptors(rig.engine, &stored);
    int *fds = (int *)(void *)stored.data;
    size_t n = stored.length / sizeof(*fds);

    sources_done(&story.sources);
    cr_assert_eq(model_count_open(), 0);
    for (size_t i = 0; i < n; i++)
        model.events[fds[i]].open = true;
    pass_time(false);

    story.is_paused = false;
    make_sources();
    cr_assert(state_open(&story.saved, &sequence, &rig.error) == 0 &&
              sources_restore(&story.sources, &story.saved, &rig.error) == 0);
    cr_assert_eq(engine_claim_descriptors(rig.engine, fds, n), (int)n);
}

/* A restart keeps the settings, as groups that change are not the same counters. */
static void restart(unsigned choices)
{
    unsigned random = story.random;
    bool is_selected = story.is_selected;

    replace_daemon();
    story.random = choices;
    reload(false);
    story.random = random;
    cr_assert_eq(story.is_selected, is_selected);
}

static double total_of(Source *source, SubjectKind kind, const char *event)
{
    FrameRequest request = { .length = WHOLE_WINDOW,
                             .scopes = 1U << SCOPE_SYSTEM,
                             .cgroups = true,
                             .processes = true,
                             .totals = true };
    const Table *table = frame_table(rig_frame(source, request), kind);
    double sum = 0;

    cr_assert(table && table->n_rows > 0, "seed %u, step %u: no row for %s", story.seed, story.step, event);
    FOR_EACH(account, table->totals)
        if (strstr(account->event, event) && !isnan(account->totals[0].count))
            sum += account->totals[0].count;
    return sum;
}

static void check_total(Source *source, SubjectKind kind, const char *event, double truth)
{
    double total = total_of(source, kind, event);

    cr_assert(fabs(total - truth) <= 1e-6 * truth, "seed %u, step %u: %s of %s is %.0f, not %.0f", story.seed,
              story.step, event, source->kind->name, total, truth);
}

static void check(void)
{
    double cycles = 0, reads = 2 * (model_rate(READS, 0) + model_rate(READS, 2));

    for (int cpu = 0; cpu < MODEL_CPUS; cpu++)
        cycles += model_rate(CYCLES, cpu);
    check_total(engine_source(rig.engine), SUBJECT_PLACE, "cycles", story.truth.host * cycles);
    check_total(engine_source(rig.engine), SUBJECT_PLACE, "reads", story.truth.host * reads);
    check_total(&story.watches->source, SUBJECT_PROCESS, "page-faults",
                story.truth.watch * model_rate(PAGE_FAULTS, 0));
    if (story.is_selected)
        check_total(story.cgroups, SUBJECT_CGROUP, "cycles", story.truth.cgroup * cycles);
}

static void tell(unsigned seed)
{
    unsigned choices = seed;

    story.seed = story.random = seed;
    story.step = 0;
    story.is_paused = false;
    memset(&story.truth, 0, sizeof(story.truth));
    make_sources();
    reload(false);
    for (story.step = 1; story.step <= STEPS; story.step++) {
        unsigned what = story.step == 1 ? 0 : choose(6);

        pass_time(what != 3);
        if (what == 0) {
            choices = story.random;
            reload(true);
        } else if (what == 1) {
            story.is_paused = !story.is_paused;
            start_sources();
        } else if (what == 2) {
            sample();
        }
        if (what == 2 || what == 3) /* 3 is a crash */
            restart(choices);
        pass_time(true);
        sample();
        check();
    }
    sources_done(&story.sources);
    settings_free(STEAL(story.settings));
}

static void tell_all(void)
{
    char text[256];

    snprintf(text, sizeof(text), "1 1 0:1 / %s/cgroup rw - cgroup2 none rw\n", fixture_root);
    fixture_write(text, "mountinfo");
    fixture_write("", "cgroup/a/cgroup.procs");
    snprintf(story.mountinfo, sizeof(story.mountinfo), "%s/mountinfo", fixture_root);

    story.process = fork();
    cr_assert_geq(story.process, 0);
    if (story.process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
        _exit(0);
    }
    engine_free(rig.engine);
    for (unsigned seed = 1; seed <= SEEDS; seed++)
        tell(seed);
    rig.engine = NULL;
    buffer_done(&story.saved);
    kill(story.process, SIGKILL);
    waitpid(story.process, NULL, 0);
}

TestSuite(stories, .init = fixture_begin, .fini = fixture_end);

Test(stories, every_total_is_true_on_a_host_with_uncore_pmus)
{
    tell_all();
}

Test(stories, every_total_is_true_on_a_hybrid_host)
{
    char path[128];

    snprintf(path, sizeof(path), "%s/" PMUS "cpu", fixture_root);
    scratch_tree_remove(path);
    fixture_write("4", PMUS "cpu_core/type");
    fixture_write("0-1,4-5", PMUS "cpu_core/cpus");
    fixture_write("8", PMUS "cpu_atom/type");
    fixture_write("2-3,6-7", PMUS "cpu_atom/cpus");
    tell_all();
}
