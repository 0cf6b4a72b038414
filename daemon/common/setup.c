#include "daemon/common/setup.h"

#include <malloc.h>
#include <sys/resource.h>

#include "core/base/shortage.h"
#include "core/base/text.h"
#include "core/source/cgroups/cgroups.h"
#include "daemon/common/log.h"

/* For the event loop, the bus, listeners, a few scrapers, and the files that planning reads. */
enum { OTHER_DESCRIPTORS = 32 };

/* An installed program looks under its own prefix, wherever that has been put. */
static const char *default_catalog(char path[PATH_MAX])
{
    static const char below_prefix[] = "/share/perfstatd/catalog";
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - sizeof(below_prefix));

    path[MAX(length, 0)] = '\0';
    char *name = strrchr(path, '/');
    if (!name || name - path < 4 || !text_after(name - 4, "/bin/"))
        return CATALOG_DIR;
    memcpy(name - 4, below_prefix, sizeof(below_prefix));
    return path;
}

static int read_host_and_catalog(Machine *machine, const Settings *settings, Error *error)
{
    char path[PATH_MAX];
    const char *directory = settings->catalog ?: default_catalog(path);

    int r = host_read(&machine->host, "", getenv("PERF_CPUID"), error);
    if (r < 0)
        return r;

    r = catalog_load(&machine->catalog, directory, machine->host);
    if (r == -ENOENT && !settings->catalog &&
        catalog_load(&machine->catalog, PACKAGED_CATALOG_DIR, machine->host) == 0)
        r = 0;
    if (r == -ENOMEM)
        return r;
    if (r < 0)
        error_format(&machine->catalog_advice, "no catalog %s %s", r == -ENOENT ? "in" : "can be read from",
                     directory);
    else if (!machine->catalog.model)
        error_format(&machine->catalog_advice, "the catalog does not know this CPU, %s",
                     machine->host->identity.id);
    if (machine->catalog_advice.message[0])
        error_append(
            &machine->catalog_advice,
            ", so only built-in metrics and your own are known; for perf's, run 'perfstatctl catalog import "
            "SOURCE %s' on a %skernel tree or source tarball",
            directory, r < 0 ? "" : "newer ");
    return 0;
}

int machine_read(Machine *machine, const Settings *settings, Error *error)
{
    shortage_take();
    return setup_check_shortage(read_host_and_catalog(machine, settings, error), error);
}

void machine_done(Machine *machine)
{
    catalog_done(&machine->catalog);
    host_free(STEAL(machine->host));
}

/* Nothing here uses select(), so any number is safe. */
size_t setup_raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return SIZE_MAX;
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max }) == 0)
        limit.rlim_cur = limit.rlim_max;
    return (size_t)MIN(limit.rlim_cur, SIZE_MAX);
}

static int add_notes(Plan *plan, const Settings *settings, const Machine *machine, size_t limit)
{
    Error note;

    FOR_EACH(text, settings->notes)
        if (strings_add(&plan->arena, &plan->notes, *text) < 0)
            return -ENOMEM;
    if (machine->catalog_advice.message[0] &&
        strings_add(&plan->arena, &plan->notes, machine->catalog_advice.message) < 0)
        return -ENOMEM;
    FOR_EACH(damage, machine->catalog.damage) {
        error_format(&note, "part of the catalog is skipped: %s", *damage);
        if (strings_add(&plan->arena, &plan->notes, note.message) < 0)
            return -ENOMEM;
    }
    if (plan->n_descriptors == plan->n_descriptors_wanted)
        return 0;
    error_format(
        &note,
        "the settings need %zu open files, %zu of them for counters, but the hard limit is %zu; raise it "
        "(LimitNOFILE= in a unit, 'ulimit -Hn' in a shell), or measure less",
        plan->n_descriptors_wanted + OTHER_DESCRIPTORS, plan->n_descriptors_wanted, limit);
    return strings_add(&plan->arena, &plan->notes, note.message);
}

static int make_plan(Plan **plan, const Settings *settings, Prober *prober, bool survey, Error *error)
{
    CLEANUP(machine_done) Machine machine = { 0 };
    PlanRequest request = settings_request(settings);
    size_t limit = setup_raise_descriptor_limit();
    Error bpf_refusal = { "" };

    request.descriptor_limit = limit - MIN(limit, OTHER_DESCRIPTORS);
    request.survey = survey;
    request.tracepoint_table = TRACEPOINT_TABLE;

    int r = machine_read(&machine, settings, error);
    if (r == 0 && !survey && request.cgroups.wanted && !request.cgroups.without_bpf &&
        shortage_note(cgroup_switches_try(&bpf_refusal)) < 0)
        request.cgroups.without_bpf = bpf_refusal.message;
    if (r == 0)
        r = plan_build(plan, &request, machine.host, &machine.catalog, prober, error);
    if (r == 0 && !survey)
        r = series_check_limit(*plan, settings->scopes, settings->cgroups.limit, error);
    return r < 0 ? r : add_notes(*plan, settings, &machine, limit);
}

int setup_check_shortage(int result, Error *error)
{
    int shortage = shortage_take();
    if (shortage == 0)
        return result;
    return error_set(error, shortage, "cannot find out what this host can count: %s", strerror(-shortage));
}

int setup_build(Setup *setup, const Settings *settings, Prober *prober, bool survey, Error *error)
{
    int r = make_plan(&setup->plan, settings, prober, survey, error);

    /* The catalog took megabytes in small pieces, which free() alone does not give back. */
    malloc_trim(0);
    if (r >= 0)
        r = series_names_build(&setup->series, setup->plan, error);
    return setup_check_shortage(r, error);
}

int setup_build_once(Setup *setup, const Settings *settings, bool survey, Error *error)
{
    CLEANUP(prober_freep) Prober *prober = prober_new(&linux_kernel);
    return prober ? setup_build(setup, settings, prober, survey, error) : -ENOMEM;
}

void setup_done(Setup *setup)
{
    plan_free(STEAL(setup->plan));
    series_names_done(&setup->series);
}

typedef struct Gap {
    const char *name, *pmu;
    Availability availability;
} Gap;

/* Metrics come first, and then events. */
static Gap gap_at(const Plan *plan, size_t i)
{
    if (i >= plan->metrics.n) {
        const PlannedEvent *event = &plan->events.items[i - plan->metrics.n];
        return (Gap){ event->name, NULL, event->availability };
    }
    const Metric *metric = &plan->metrics.items[i];
    return metric->hidden ? (Gap){ 0 } : (Gap){ metric->name, metric->pmu, metric->availability };
}

/* One line for all that are missing for the same cause as the first. */
static void report_cause(const Plan *plan, size_t first)
{
    enum { MOST_NAMES = 16 };
    Availability cause = gap_at(plan, first).availability;
    Error names = { "" };
    size_t n = 0;

    for (size_t i = 0; i < plan->metrics.n + plan->events.n; i++) {
        Gap gap = gap_at(plan, i);
        if (!text_equal(gap.availability.detail, cause.detail))
            continue;
        if (i < first)
            return;
        if (n++ < MOST_NAMES)
            error_append(&names, "%s%.80s%s%s", n > 1 ? ", " : "", gap.name, gap.pmu ? " on " : "",
                         gap.pmu ?: "");
    }
    if (n > MOST_NAMES)
        error_append(&names, " and %zu more", n - MOST_NAMES);
    log_event(reason_is_fixable(cause.reason) ? LOG_WARNING : LOG_INFO, "unavailable",
              "%s %s unavailable%s (%s): %s", names.message, n == 1 ? "is" : "are",
              plan->for_tasks ? " for cgroups and tasks" : "", reason_name(cause.reason), cause.detail);
}

size_t setup_report(const Plan *plan)
{
    size_t n = 0;

    FOR_EACH(note, plan->notes)
        log_info("%s", *note);
    for (size_t i = 0; i < plan->metrics.n + plan->events.n; i++)
        if (gap_at(plan, i).availability.reason != REASON_OK) {
            report_cause(plan, i);
            n++;
        }
    FOR_EACH_METRIC_NAME(metric, plan)
        if (metric->threshold_fault) {
            log_event(LOG_WARNING, "unavailable", "the threshold of %s is never judged: %s", metric->name,
                      metric->threshold_fault);
            n++;
        }
    return n + (plan->cgroups && !plan->cgroups->mirrors_host ? setup_report(plan->cgroups) : 0);
}
