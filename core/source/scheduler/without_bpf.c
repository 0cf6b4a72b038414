/*
 * The times of cgroups and of a process, from the kernel's files alone.
 *
 * The kernel books throttling to the cgroup whose quota it was, and not to the threads that were held. So we
 * add up the quotas above and below a subject. That can be too much: one above may have held only others, and
 * two may have held the same threads at once. So the sum is cut to what the subject can have waited.
 *
 * The files do not say how many threads a throttled CPU held, so those count as one.
 */
#include <math.h>

#include "core/base/duration.h"
#include "core/source/scheduler/files.h"
#include "core/source/scheduler/internal.h"

enum { MOST_HOLDERS = 256 };

/* The quotas that have throttled in this interval, of those that bear on one subject. */
typedef struct Holders {
    const ControllerCgroup *items[MOST_HOLDERS];
    size_t n;
    double throttled; /* by all of them, also those for which there was no room. NaN if it cannot be true */
} Holders;

/* Returns what that quota has throttled. */
static double holders_add(Holders *holders, const ControllerCgroup *holder)
{
    if (!holder || holder->quota.throttled == 0)
        return 0;
    for (size_t i = 0; i < holders->n; i++)
        if (holders->items[i] == holder)
            return holder->quota.throttled;

    holders->throttled += holder->quota.throttled;
    if (holders->n < MOST_HOLDERS)
        holders->items[holders->n++] = holder;
    return holder->quota.throttled;
}

/* Adds that cpu cgroup and all above it. The root of a host has no quota, but that of a container may. */
static void add_ancestors(SchedulerSource *scheduler, Holders *holders, char *cpu_path)
{
    do
        holders_add(holders, quota_read(&scheduler->controllers[CONTROLLER_CPU], cpu_path));
    while (path_go_up(cpu_path));
}

/* Adds the cgroup and all below it. Returns the most that one of them has throttled. */
static double add_descendants(SchedulerSource *scheduler, Holders *holders, const CgroupNode *node)
{
    double most = holders_add(holders, quota_read(&scheduler->controllers[CONTROLLER_CPU], node->path));
    const CgroupNode *child;

    TAILQ_FOREACH(child, &node->children, siblings)
        most = fmax(most, add_descendants(scheduler, holders, child));
    return most;
}

/* Adds their time, but no more than `most`, which may be NaN for no limit. Each has its share of that. */
static void add_throttled(SchedulerSource *scheduler, const RegistryEntry *entry, const Holders *holders,
                          double most)
{
    if (isnan(holders->throttled)) {
        scheduler_add(scheduler, entry, &throttled_column, NAN);
        return;
    }
    scheduler_add(scheduler, entry, &throttled_column, 0);

    double throttled = fmin(holders->throttled, most), unnamed = throttled;
    if (throttled == 0)
        return;
    for (size_t i = 0; i < holders->n; i++) {
        const ControllerCgroup *holder = holders->items[i];
        double part = throttled * holder->quota.throttled / holders->throttled;

        scheduler_add_throttled(scheduler, entry, holder, holder->quota.cpus, part);
        unnamed -= part;
    }
    if (holders->n == MOST_HOLDERS && unnamed > 0)
        scheduler_add_throttled(scheduler, entry, NULL, 0, unnamed);
}

/* Some kernels book stolen time as running. It is known only for the host, and taken to hit all alike. */
static double without_steal(SchedulerSource *scheduler, double running)
{
    if (scheduler->host.stolen_share == 0)
        return running;
    if (scheduler->steal_booking == STEAL_NOT_LOOKED_UP)
        scheduler->steal_booking = kernel_books_steal_as_running() ? STEAL_AS_RUNNING : STEAL_APART;
    if (scheduler->steal_booking == STEAL_APART)
        return running;
    return running * (1 - scheduler->host.stolen_share);
}

/*
 * Pressure is a mean over the CPUs on which the cgroup was active. This turns it into their sum. If it ran
 * for all the rest of the interval on each of them, its running time tells how many they were.
 */
static double waiting_by_pressure(double pressure, double running, double elapsed)
{
    if (isnan(pressure))
        return running > 0 ? NAN : 0;
    if (pressure >= elapsed)
        return NAN;
    return pressure * fmax(running / (elapsed - pressure), 1);
}

void without_bpf_read_cgroup(SchedulerSource *scheduler, const RegistryEntry *entry, double pressure)
{
    const CgroupNode *node = registry_node_of(entry);
    const CgroupMount *mount = registry_mount(scheduler->source.registry);
    KernelTime *usage = &scheduler->subjects[entry->index].usage;
    uint64_t now = monotonic_now();
    double elapsed = (double)(now - usage->read_at) / SECOND;
    char cpu_path[PATH_MAX];
    Holders holders = { 0 };

    double reading = cgroup_read_cpu_time(mount, node->path);
    if (isnan(reading))
        return; /* it has just been removed */
    double running = kernel_time_advance(usage, reading, now, count_possible_cpus());
    scheduler_add(scheduler, entry, &running_column, without_steal(scheduler, running));

    pressures_read(scheduler, entry, fmin(running + fmax(pressure, 0), elapsed));

    /* Of the many that are tracked, most are idle. */
    if (!entry->node && running == 0 && pressure == 0) {
        scheduler_add(scheduler, entry, &throttled_column, 0);
        return;
    }

    /* A quota inside the cgroup can have held nobody else. */
    double certain = add_descendants(scheduler, &holders, node);
    cgroup_find_counterpart(mount, CONTROLLER_CPU, node->path, cpu_path);
    add_ancestors(scheduler, &holders, cpu_path);

    double most = waiting_by_pressure(pressure, running, elapsed);
    if (most < certain)
        most = certain;
    add_throttled(scheduler, entry, &holders, most);
}

void without_bpf_read_process(SchedulerSource *scheduler)
{
    const CgroupMount *mount = registry_mount(scheduler->source.registry);
    const RegistryEntry *entry = scheduler->process_entry;
    char cpu_path[PATH_MAX];
    Holders holders = { 0 };
    ProcessStep step;

    if (process_times_look(&scheduler->process_times, &scheduler->process, &step) < 0)
        return;
    scheduler_add(scheduler, entry, &running_column, without_steal(scheduler, step.running));

    /* No warning: most often its gap is of threads that went unseen. */
    if (step.knows_waiting)
        meter_add(scheduler->source.meter, entry, &waiting_column, step.waiting);

    if (mount->directory[0] &&
        process_read_controller_cgroup(mount, CONTROLLER_CPU, scheduler->process.pid, cpu_path) == 0)
        add_ancestors(scheduler, &holders, cpu_path);
    add_throttled(scheduler, entry, &holders, step.knows_waiting ? step.waiting : NAN);
}
