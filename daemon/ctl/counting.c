#include "daemon/ctl/counting.h"

#include "core/base/file.h"
#include "core/base/text.h"
#include "daemon/common/debug_kernel.h"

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

static int open_session_for_tasks(Counting *counting, Error *error)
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
    SessionOptions options = {
        .kernel = tracking.kernel,
        .tracking = &tracking,
        .tracked_pid = targets->are_threads ? thread_find_owner(first) : first,
    };

    counting->descriptors.limit = limit - MIN(limit, OTHER_DESCRIPTORS);
    return session_new(&counting->session, &options, error);
}

int counting_open(Counting *counting, Error *error)
{
    if (counting->session)
        return 0;
    if (counting->targets.tasks.n > 0)
        return open_session_for_tasks(counting, error);
    return session_new(&counting->session, &(SessionOptions){ .kernel = debug_kernel() }, error);
}

/* The daemon makes do with the cgroups that it can count. These were asked for by name. */
static int check_cgroups(Counting *counting, Error *error)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;

    int r = session_report(counting->session, &(FrameRequest){ 0 }, &frame);
    if (r < 0)
        return r;

    const CgroupHealth *health = &frame->health.cgroups;
    if (text_equal(health->method, "none") || health->left_out > 0)
        return error_set(error, -EIO, "%s", session_cgroups_note(counting->session));
    return 0;
}

int counting_start(Counting *counting, const Plan *plan, const MeterOptions *options, Error *error)
{
    SourceSetup setup = {
        .plan = plan,
        .options = *options,
        .descriptor_limit = raise_descriptor_limit(),
        .counter_budget = plan->counter_budget,
        .cgroups = &counting->selection,
    };

    setup.options.user_only = counting->kernel.user_only;
    int r = counting_open(counting, error);
    if (r < 0)
        return r;
    assert(!session_plan(counting->session));

    r = session_apply(counting->session, &setup, false, error);
    if (r < 0)
        return r;
    r = session_start(counting->session);
    if (r < 0)
        return r;
    return plan->cgroups ? check_cgroups(counting, error) : 0;
}

void counting_stop(Counting *counting)
{
    session_free(STEAL(counting->session));
}

int counting_report(Counting *counting, uint64_t length, ScopeMask scopes, Frame **out)
{
    FrameRequest request = { .length = length, .cgroups = true, .columns = true };

    /* With cgroups, the host's counters are only a means to theirs. */
    if (!session_plan(counting->session)->cgroups)
        request.scopes = scopes;
    return session_report(counting->session, &request, out);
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
