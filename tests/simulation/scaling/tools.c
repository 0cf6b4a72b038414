#include "tests/simulation/scaling/tools.h"

#include <err.h>
#include <stdio.h>

#include "config/settings.h"
#include "core/meter/usage.h"
#include "core/session/cadence.h"
#include "core/source/cpus/engine.h"
#include "tests/unit/scratch_files.h"

#define PMUS "sys/bus/event_source/devices/"
#define CPUS "sys/devices/system/cpu/"
#define INTERVAL (5 * SECOND)

/* The CPU is idle for so many samples, and then has its load for so many. */
enum { IDLE_SAMPLES = 3, LOADED_SAMPLES = MINUTE / INTERVAL };

static char root[] = "/tmp/perfstatd-test-XXXXXX";

static void check(int result, const Error *error)
{
    if (result < 0)
        errx(2, "%s", error ? error_message(error, result) : strerror(-result));
}

static void write_file(const char *name, const char *text)
{
    char path[256];

    snprintf(path, sizeof(path), "%s/%s", root, name);
    if (!text || !scratch_file_write(path, text, strlen(text)))
        errx(2, "cannot write %s", path);
}

void tools_begin(void)
{
    if (!mkdtemp(root))
        err(2, "%s", root);
    write_file(CPUS "present", "0");
    write_file(CPUS "online", "0");
    write_file(PMUS "software/type", "1");
    write_file(PMUS "cpu/type", "4");
    write_file(PMUS "cpu/format/event", "config:0-7");
    write_file(PMUS "msr/type", "9");
    write_file(PMUS "msr/format/event", "config:0-63");
}

void tools_end(void)
{
    scratch_tree_remove(root);
}

static size_t size_of_group(const Setup *setup, size_t group)
{
    return setup->groups_overlap && group > 0 ? 2 : 3;
}

/* The group's first event, which is the one that is checked, is r10, r20 and so on. */
static void print_group(Buffer *out, const Setup *setup, size_t group)
{
    buffer_printf(out, "\"{r%zu0", group + 1);
    for (size_t member = 1; member < size_of_group(setup, group); member++)
        if (member == 1 && setup->has_cycles)
            buffer_add(out, ",cycles");
        else
            buffer_printf(out, ",r%zu%zu", group + 1, member);
    buffer_add(out, "}\",");
}

static Plan *make_plan(const Setup *setup, size_t n_groups)
{
    CLEANUP(buffer_done) Buffer json = { 0 };
    CLEANUP(settings_freep) Settings *settings = NULL;
    CLEANUP(host_freep) Host *host = NULL;
    CLEANUP(prober_freep) Prober *prober = prober_new(&processor.kernel);
    char path[sizeof(root) + 16];
    Error error = { "" };
    Plan *plan = NULL;

    buffer_add(&json, "{\"metrics\": [], \"cgroups\": {\"match\": \"/*\"}, \"events\": [");
    for (size_t group = 0; group < n_groups; group++)
        print_group(&json, setup, group);
    buffer_add(&json, "]}");
    write_file("perfstatd.json", buffer_text(&json));
    write_file(PMUS "msr/events/aperf", setup->has_aperf ? "event=0x01" : "missing=1");

    snprintf(path, sizeof(path), "%s/perfstatd.json", root);
    check(settings_load(&settings, &(SettingsSource){ .file = path }, &error), &error);
    check(host_read(&host, root, "GenuineIntel-6-1-0", &error), &error);
    PlanRequest request = settings_request(settings);
    check(plan_build(&plan, &request, host, &(Catalog){ 0 }, prober, &error), &error);
    return plan;
}

/* What the daemon has. The model does the part of the BPF program for cgroups. */
typedef struct Daemon {
    Engine *engine;
    Cadence cadence;
    UsageSet usages;
    Usage *cgroups[MOST_TASKS];
    uint64_t task_time[MOST_TASKS];
} Daemon;

static void sample_cgroup(Daemon *daemon, size_t task)
{
    const Plan *host = engine_plan(daemon->engine), *plan = daemon->usages.plan;
    uint64_t *delta = daemon->usages.spare_delta;

    delta[DELTA_TIME] = processor.task_time[task] - daemon->task_time[task];
    daemon->task_time[task] = processor.task_time[task];
    for (size_t i = 0; i < plan->groups.n; i++) {
        const Group *group = &plan->groups.items[i];
        uint64_t *words = delta + daemon->usages.offsets[i];

        words[DELTA_ENABLED] = delta[DELTA_TIME];
        for (size_t member = 0; member < group->counters.n; member++) {
            size_t position =
                indices_find(&host->groups.items[group->shared].counters, group->counters.items[member]);
            Seen seen = cpu_take_seen(engine_sites(daemon->engine, group->shared)->fds[position], task);

            words[DELTA_RUNNING] = seen.running;
            words[DELTA_VALUES + member] = (uint64_t)seen.count;
        }
    }
    usage_add(daemon->cgroups[task], &daemon->usages, 0, delta);
}

/* As the session's loop. */
static void run_samples(Daemon *daemon, unsigned n)
{
    while (n > 0) {
        uint64_t deadline = cadence_deadline(&daemon->cadence);

        cpu_run_until(deadline);
        if (processor.alarm_at <= processor.now) {
            processor.alarm_at = UINT64_MAX;
            engine_take_signals(daemon->engine);
        }
        if (deadline > processor.now)
            continue;
        if (cadence_advance(&daemon->cadence, processor.now)) {
            engine_sample(daemon->engine);
            for (size_t task = 0; task < MOST_TASKS; task++)
                sample_cgroup(daemon, task);
            usage_set_sample(&daemon->usages, processor.now);
            n--;
        }
        engine_next_turn(daemon->engine);
    }
}

static void daemon_start(Daemon *daemon, const Setup *setup, const Plan *plan)
{
    const MeterOptions options = { .interval = INTERVAL, .window = MINUTE };

    daemon->engine = engine_new(&processor.kernel);
    check(daemon->engine ? 0 : -ENOMEM, NULL);
    engine_spare_idle_cpus(daemon->engine);
    check(engine_apply(daemon->engine, plan, &options, false), NULL);
    engine_follow_signals(daemon->engine, setup->lacks_bpf ? NULL : processor.signals);
    cadence_start(&daemon->cadence, processor.now, INTERVAL, INTERVAL, engine_turns(daemon->engine));

    check(usage_set_start(&daemon->usages, plan->cgroups, &options, processor.now), NULL);
    for (size_t task = 0; task < MOST_TASKS; task++) {
        LedgerRow *row =
            ledger_add_row(&daemon->usages.ledger, &(Subject){ .kind = SUBJECT_CGROUP, .name = "/a" });

        daemon->cgroups[task] = row ? usage_new(&daemon->usages, row, processor.now) : NULL;
        check(daemon->cgroups[task] ? 0 : -ENOMEM, NULL);
    }
}

static void daemon_done(Daemon *daemon)
{
    for (size_t task = 0; task < MOST_TASKS; task++)
        usage_free(daemon->cgroups[task]);
    usage_set_done(&daemon->usages);
    engine_free(daemon->engine);
}

static bool is_checked(const char *event, size_t group)
{
    return event[0] == 'r' && event[1] == '1' + (int)group && event[2] == '0';
}

static double host_total(const Daemon *daemon, size_t group)
{
    const FrameRequest request = { .length = WHOLE_WINDOW,
                                   .scopes = SCOPE_BIT(SCOPE_SYSTEM),
                                   .totals = true };
    CLEANUP(frame_unrefp) Frame *frame = frame_new(&request);

    check(frame ? engine_report(daemon->engine, frame) : -ENOMEM, NULL);
    FOR_EACH(account, frame_table(frame, SUBJECT_PLACE)->totals)
        if (is_checked(account->event, group))
            return account->totals[SYSTEM_PLACE].count;
    return NAN;
}

static double cgroup_total(Daemon *daemon, size_t task, size_t group)
{
    const Plan *plan = daemon->usages.plan;

    usage_set_post(&daemon->usages);
    for (size_t i = 0; i < plan->events.n; i++)
        if (is_checked(plan->events.items[i].name, group))
            return daemon->cgroups[task]->totals->totals[daemon->usages.accounts[i]].count;
    return NAN;
}

Outcome count_with_perfstatd(const Setup *setup, size_t n_groups, const Load *load)
{
    CLEANUP(daemon_done) Daemon daemon = { .engine = NULL };
    double before[MOST_GROUPS];
    Outcome outcome;

    cpu_begin(load->seed);
    CLEANUP(plan_unrefp) Plan *plan = make_plan(setup, n_groups);
    daemon_start(&daemon, setup, plan);
    run_samples(&daemon, IDLE_SAMPLES);

    for (size_t group = 0; group < n_groups; group++)
        before[group] = host_total(&daemon, group);
    processor.instructions = 0;
    processor.interrupts = 0;
    cpu_start_load(load);
    run_samples(&daemon, LOADED_SAMPLES);

    outcome.interrupts_per_second = (double)processor.interrupts * SECOND / MINUTE;
    for (size_t group = 0; group < n_groups; group++) {
        outcome.host[group] = (host_total(&daemon, group) - before[group]) / processor.instructions - 1;
        for (size_t task = 0; task < load->n; task++)
            outcome.cgroups[task][group] =
                cgroup_total(&daemon, task, group) / processor.task_instructions[task] - 1;
    }
    return outcome;
}

/* It leaves all groups to the kernel, and scales each by its time. For a cgroup, it has no figures. */
Outcome count_with_perf(const Setup *setup, size_t n_groups, const Load *load)
{
    const EventCode raw = { .type = CORE_TYPE }, codes[] = { raw, raw, raw };
    int fds[MOST_GROUPS][ELEMENTS(codes)];
    Outcome outcome = { .interrupts_per_second = 0 };
    GroupReading reading;

    cpu_begin(load->seed);
    for (size_t group = 0; group < n_groups; group++)
        check(kernel_open_group(&processor.kernel, codes, size_of_group(setup, group), ON_CPU(0), true,
                                fds[group]),
              NULL);
    cpu_start_load(load);
    cpu_run_until(processor.now + MINUTE);

    for (size_t group = 0; group < n_groups; group++) {
        processor.kernel.read(&processor.kernel, fds[group][0], &reading, sizeof(reading));
        double total = (double)reading.values[0] * (double)reading.enabled / (double)reading.running;
        outcome.host[group] = total / processor.instructions - 1;
    }
    return outcome;
}
