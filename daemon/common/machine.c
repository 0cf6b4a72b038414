#include "daemon/common/machine.h"

#include <malloc.h>
#include <sys/resource.h>

#include "core/base/text.h"
#include "core/source/cgroups/cgroups.h"
#include "daemon/common/log.h"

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

static int explain_shortage(int result, Error *error)
{
    if (is_shortage(result))
        error_format(error, "cannot find out what this host can count: %s", strerror(-result));
    return result;
}

static int read_catalog(Machine *machine, const Settings *settings)
{
    char path[PATH_MAX];
    const char *directory = settings->catalog ?: default_catalog(path);

    int r = catalog_load(&machine->catalog, directory, machine->host);
    if (r == -ENOENT && !settings->catalog) {
        int packaged = catalog_load(&machine->catalog, PACKAGED_CATALOG_DIR, machine->host);

        if (packaged == 0 || is_shortage(packaged))
            r = packaged;
    }

    /* Its files took megabytes in small pieces, which free() alone does not give back. */
    malloc_trim(0);
    if (is_shortage(r))
        return r;
    log_debug("the catalog's model is %s, with %zu events and %zu metrics", machine->catalog.model ?: "none",
              machine->catalog.events.n, machine->catalog.metrics.n);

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

static int read_host(Machine *machine, Error *error)
{
    Sysfs sysfs = { .root = "",
                    .snapshot = machine->capture.snapshot.is_sealed ? &machine->capture.snapshot : NULL };

    int r = host_read_from(&machine->host, &sysfs, getenv("PERF_CPUID"), error);
    if (r < 0)
        return r;

    log_debug("the CPU is %s", machine->host->identity.id);
    FOR_EACH(pmu, machine->host->pmus)
        log_debug("found the PMU %s, of type %u", (*pmu)->name, (*pmu)->type);
    return 0;
}

int machine_read(Machine *machine, Kernel *kernel, const Settings *settings, Error *error)
{
    assert(!machine->host);
    machine->prober = prober_new(kernel);

    int r = machine->prober ? read_host(machine, error) : -ENOMEM;
    if (r >= 0)
        r = read_catalog(machine, settings);
    return explain_shortage(r, error);
}

int machine_read_capture(Machine *machine, const char *path, Kernel *kernel, const Settings *settings,
                         Error *error)
{
    int r = path ? capture_read(&machine->capture, path, error) : 0;
    if (r < 0)
        return r;
    r = machine_read(machine, kernel, settings, error);
    if (!path || is_shortage(r))
        return r;
    if (r < 0)
        return error_prefix(error, -EINVAL, "%s", path);

    prober_use_models(machine->prober, &machine->capture.models);
    machine->has_tried_bpf = true;
    machine->bpf_lacks_times = machine->capture.bpf_lacks_times;
    error_format(&machine->bpf_refusal, "%s", machine->capture.bpf_refusal);
    return 0;
}

int machine_refresh(Machine *machine, const Settings *settings, Error *error)
{
    CLEANUP(machine_done) Machine fresh = { 0 };

    int r = read_host(&fresh, error);
    if (r < 0)
        return explain_shortage(r, error);

    /* The catalog has only the events of PMUs that were there, and a core PMU is there only with an online
     * CPU. */
    if (fresh.host->drivers != machine->host->drivers || fresh.host->pmus.n != machine->host->pmus.n ||
        !text_equal(fresh.host->identity.id, machine->host->identity.id)) {
        r = read_catalog(&fresh, settings);
        if (r < 0)
            return explain_shortage(r, error);
        SWAP(machine->catalog, fresh.catalog);
        machine->catalog_advice = fresh.catalog_advice;
    }
    SWAP(machine->host, fresh.host);
    return 0;
}

void machine_done(Machine *machine)
{
    prober_free(STEAL(machine->prober));
    catalog_done(&machine->catalog);
    host_free(STEAL(machine->host));
    capture_done(&machine->capture);
}

/* Nothing here uses select(), so any number is safe. */
size_t raise_descriptor_limit(void)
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

void machine_try_bpf(Machine *machine)
{
    if (machine->has_tried_bpf)
        return;

    int r = cgroup_switches_try(&machine->bpf_lacks_times, &machine->bpf_refusal);
    log_debug("BPF for cgroups: %s", r >= 0 ? "the program loads" : machine->bpf_refusal.message);

    /* A shortage says nothing about the kernel. The cgroups will try by themselves, and do without for a
     * while. */
    machine->has_tried_bpf = !is_shortage(r);
    if (r >= 0 || is_shortage(r))
        machine->bpf_refusal.message[0] = '\0';
}

static int build(Machine *machine, const Settings *settings, PlanRequest *request, Plan **out, Error *error)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;
    size_t limit = SIZE_MAX;
    int r = 0;

    request->tracepoint_table = TRACEPOINT_TABLE;
    if (!request->for_tasks) {
        limit = machine->capture.descriptor_limit ?: raise_descriptor_limit();
        request->descriptor_limit = limit - MIN(limit, OTHER_DESCRIPTORS);
    }
    if (request->cgroups.wanted && !request->survey && !request->reader.cgroups_without_bpf) {
        machine_try_bpf(machine);
        request->reader.bpf_lacks_times = machine->bpf_lacks_times;
        if (machine->bpf_refusal.message[0])
            request->reader.cgroups_without_bpf = machine->bpf_refusal.message;
    }

    /* What the host has read since a shortage is not to be trusted. */
    if (machine->host->sysfs->shortage < 0)
        r = machine_refresh(machine, settings, error);
    if (r >= 0)
        r = plan_build(&plan, request, machine->host, &machine->catalog, machine->prober, error);
    if (r >= 0)
        r = add_notes(plan, settings, machine, limit);
    malloc_trim(0);
    if (r < 0)
        return explain_shortage(r, error);
    *out = STEAL(plan);
    return 0;
}

int machine_plan_host(Machine *machine, const Settings *settings, Plan **out, Error *error)
{
    PlanRequest request = settings_request(settings);

    return build(machine, settings, &request, out, error);
}

int machine_survey(Machine *machine, const Settings *settings, Plan **out, Error *error)
{
    PlanRequest request = settings_request(settings);

    request.survey = true;
    request.drilldown = request.only_named = false;
    return build(machine, settings, &request, out, error);
}

int machine_survey_tree(Machine *machine, const Settings *settings, bool for_tasks, Plan **out, Error *error)
{
    PlanRequest request = settings_request(settings);

    request.survey = request.drilldown = request.only_named = true;
    request.for_tasks = for_tasks;
    request.events = (Strings){ 0 };
    return build(machine, settings, &request, out, error);
}

int machine_plan_task(Machine *machine, const Settings *settings, const Strings *metrics, Plan **out,
                      Error *error)
{
    PlanRequest request = settings_request(settings);

    request.for_tasks = true;
    request.drilldown = false;
    request.cgroups.wanted = false;
    if (metrics->n > 0) {
        request.metrics = *metrics;
        request.events = (Strings){ 0 };
        request.only_named = true;
    }
    return build(machine, settings, &request, out, error);
}
