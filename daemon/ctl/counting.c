#include "daemon/ctl/counting.h"

#include "core/base/file.h"
#include "daemon/common/debug_kernel.h"
#include "daemon/common/log.h"

/* Tasks that move between cgroups are followed this often. */
#define CGROUP_PERIOD (20 * MILLISECOND)

/* A glob that matches only the path. NULL if memory ran out. */
static const char *quote_glob(Arena *arena, const char *path)
{
    CLEANUP(buffer_done) Buffer glob = { 0 };

    for (; *path; path++)
        buffer_printf(&glob, strchr("*?[", *path) ? "[%c]" : "%c", *path);
    return buffer_text(&glob) ? arena_strdup(arena, glob.data) : NULL;
}

int counting_prepare(Counting *counting, const Settings *settings, const Targets *targets, Error *error)
{
    counting->targets = *targets;
    counting->selection = (CgroupSettings){ .mount = settings->cgroups.mount,
                                            .limit = targets->cgroups.n,
                                            .linger = 24 * HOUR };
    FOR_EACH(path, targets->cgroups) {
        const char *glob = quote_glob(&counting->arena, *path);

        if (!glob || array_push(&counting->arena, &counting->selection.match, glob) < 0)
            return -ENOMEM;
    }
    if (targets->tasks.n == 0)
        return machine_read(&counting->machine, debug_kernel(), settings, error);
    counting->kernel = task_kernel_make(debug_kernel());
    return machine_read(&counting->machine, &counting->kernel.kernel, settings, error);
}

void counting_done(Counting *counting)
{
    counting_stop(counting);
    machine_done(&counting->machine);
    arena_done(&counting->arena);
}

int counting_plan(Counting *counting, const Settings *settings, Plan **out, Error *error)
{
    Settings own = *settings;

    own.cgroups = counting->selection;
    if (counting->targets.tasks.n > 0)
        return machine_plan_task(&counting->machine, &own, &(Strings){ 0 }, out, error);

    /* Without BPF, events for the host would only compete with the cgroups' own. */
    if (counting->targets.cgroups.n > 0 && own.metrics.n + own.events.n > 0) {
        SWAP(own.cgroups.metrics, own.metrics);
        SWAP(own.cgroups.events, own.events);
    }
    return machine_plan_host(&counting->machine, &own, out, error);
}

const Plan *counting_plan_of_tables(const Plan *plan)
{
    return plan->cgroups ?: plan;
}

static int start_tasks(Counting *counting, const Plan *plan, const MeterOptions *options, Error *error)
{
    const Targets *targets = &counting->targets;
    size_t limit = raise_descriptor_limit();
    pid_t first = (pid_t)targets->tasks.items[0];
    TrackerOptions tracking = {
        .kernel = &counting->kernel.kernel,
        .for_totals = &counting->descriptors,
        .for_threads = targets->per_thread ? &counting->descriptors : NULL,
        .most_threads = SIZE_MAX,
        .scopes = targets->task_scopes,
        .with_children = true,
        .with_descendants = targets->with_descendants,
        .named = targets->are_threads || targets->tasks.n > 1 ? &targets->tasks : NULL,
        .names_threads = targets->are_threads,
        .at_exec = targets->at_exec,
        .user_only = counting->kernel.user_only,
    };
    MeterOptions meter = *options;

    meter.user_only = tracking.user_only;
    counting->descriptors.limit = limit - MIN(limit, OTHER_DESCRIPTORS);
    int r = tracker_new(&counting->tracker, targets->are_threads ? thread_find_owner(first) : first,
                        &tracking, error);
    if (r >= 0)
        r = tracker_set_plan(counting->tracker, plan, &meter);
    return r < 0 ? r : tracker_attach(counting->tracker, error);
}

static int start_cgroups(Counting *counting, const Plan *plan, const MeterOptions *options, Error *error)
{
    SourceSetup setup = {
        .plan = plan,
        .options = *options,
        .descriptor_limit = raise_descriptor_limit(),
        .counter_budget = plan->counter_budget,
        .cgroups = &counting->selection,
    };

    setup.options.distrust = engine_distrust(counting->engine);
    int r = cgroups_new(&counting->cgroups, debug_kernel(), counting->engine);
    if (r >= 0)
        r = cgroups_kind.start(&counting->cgroups->source, &setup);
    if (r >= 0 && (!counting->cgroups->method || cgroups_left_out(counting->cgroups) > 0))
        return error_set(error, -EIO, "%s", counting->cgroups->source.note.message);
    return r;
}

int counting_start(Counting *counting, const Plan *plan, const MeterOptions *options, Error *error)
{
    counting_stop(counting);
    if (counting->targets.tasks.n > 0)
        return start_tasks(counting, plan, options, error);

    counting->engine = engine_new(debug_kernel());
    if (!counting->engine)
        return -ENOMEM;
    engine_source(counting->engine)->log = log_write;
    int r = engine_apply(counting->engine, plan, options, false);
    return r < 0 || !plan->cgroups ? r : start_cgroups(counting, plan, options, error);
}

void counting_stop(Counting *counting)
{
    tracker_free(STEAL(counting->tracker));
    cgroups_free(STEAL(counting->cgroups));
    engine_free(STEAL(counting->engine));
}

static Source *reporting_source(const Counting *counting)
{
    if (counting->tracker)
        return &counting->tracker->source;
    return counting->cgroups ? &counting->cgroups->source : engine_source(counting->engine);
}

void counting_sample(Counting *counting)
{
    Source *source = reporting_source(counting);

    if (counting->cgroups)
        engine_sample(counting->engine);
    source->kind->read(source);
}

int counting_report(Counting *counting, uint64_t length, ScopeMask scopes, Frame **out)
{
    CLEANUP(frame_unrefp)
    Frame *frame = frame_new(&(FrameRequest){ .length = length, .scopes = scopes, .cgroups = true });
    Source *source = reporting_source(counting);

    int r = frame ? source->kind->report(source, frame) : -ENOMEM;
    if (r >= 0)
        *out = STEAL(frame);
    return r;
}

uint64_t counting_attend(Counting *counting, uint64_t deadline)
{
    if (counting->cgroups) {
        cgroups_update(counting->cgroups);
        deadline = MIN(deadline, monotonic_now() + CGROUP_PERIOD);
    }
    if (!counting->engine)
        return deadline;
    if (engine_tick_due(counting->engine) <= monotonic_now())
        engine_tick(counting->engine);
    return MIN(deadline, engine_tick_due(counting->engine));
}

int cgroup_path_parse(Arena *arena, const Settings *settings, const char *typed, const char **path,
                      Error *error)
{
    CgroupMount mount;

    int r = cgroup_mount_find(&mount, "/proc/self/mountinfo", settings->cgroups.mount, error);
    if (r < 0)
        return r;
    const char *below = text_after(typed, mount.directory);
    if (!below || (*below && *below != '/'))
        below = typed;
    char *clean = arena_printf(arena, "/%s", below + strspn(below, "/"));
    if (!clean)
        return -ENOMEM;
    for (size_t length = strlen(clean); length > 1 && clean[length - 1] == '/';)
        clean[--length] = '\0';

    *path = clean;
    if (!*typed || strstr(clean, "/../") || text_ends_with(clean, "/..") || strstr(clean, "/./") ||
        strstr(clean, "//") || !file_exists("%s%s/cgroup.procs", mount.directory, clean))
        return error_set(error, -EINVAL, "there is no cgroup '%s' below %s; systemd-cgls lists them", typed,
                         mount.directory);
    return 0;
}
