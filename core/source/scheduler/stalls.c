/*
 * Names the disk, or the limit, for which threads have waited.
 *
 * A thread that thrashes mostly waits for reads like any other. What tells them apart is whether its memory
 * cgroup has had those pages before. So page reads go to memory by the share of refaults in the bytes read.
 */
#include <sys/sysmacros.h>

#include "core/frame/account_columns.h"
#include "core/source/scheduler/internal.h"

/* In seconds. Less in one sample is not worth the reading of files. */
#define WORTH_A_LOOK 0.002
#define MANY_BYTES 1e6

#define FOR_EACH_DEFERRED(sum, scheduler)                                  \
    for (const WaitSum *sum = (const WaitSum *)(scheduler)->deferred.data; \
         (sum) && (const char *)(sum) < (scheduler)->deferred.data + (scheduler)->deferred.length; (sum)++)

void stalls_defer(SchedulerSource *scheduler, const WaitSum *sum)
{
    buffer_append(&scheduler->deferred, sum, sizeof(*sum));
}

void stalls_add_disk(SchedulerSource *scheduler, const RegistryEntry *entry, const ControllerCgroup *holder,
                     dev_t device, double seconds)
{
    Meter *meter = scheduler->source.meter;

    if (holder && (device == 0 || disks_may_reach(&scheduler->disks, device, holder->io.device))) {
        meter_add_part(meter, entry, &io_limit_column, &(PartKey){ { holder->path, holder->io.reached } },
                       seconds);
        device = holder->io.device;
    }

    PartKey key = { { device != 0 ? disks_name(&scheduler->disks, device) : NULL } };
    meter_add_part(meter, entry, &device_column, device != 0 ? &key : NULL, seconds);
}

void stalls_add_memory(SchedulerSource *scheduler, const RegistryEntry *entry, const Shortage *shortage,
                       double seconds)
{
    const ControllerCgroup *holder = shortage->holder;
    PartKey key = { { WHOLE_HOST } };

    if (holder)
        key = (PartKey){ { holder->path, holder->memory.limit_text } };
    meter_add_part(scheduler->source.meter, entry, &memory_limit_column,
                   holder || shortage->is_hosts ? &key : NULL, seconds);
}

static ControllerCgroup *find_cgroup(SchedulerSource *scheduler, Controller controller, uint32_t id,
                                     double seconds)
{
    if (id == 0 || seconds < WORTH_A_LOOK)
        return NULL;
    return controller_cgroups_find_id(&scheduler->controllers[controller], id);
}

/* A page fault names no file. Overlays and btrfs have a number of their own, as file systems without a disk
 * do. */
static dev_t find_device(SchedulerSource *scheduler, const WaitSum *sum)
{
    dev_t device = sum->cause.id == WAIT_UNKNOWN ? 0 : device_from_kernel(sum->cause.id);
    bool is_block_io = sum->kind == WAIT_BYTES || (sum->cause.detail & DISK_IS_BLOCK_IO);

    return major(device) == 0 && is_block_io ? disks_find_busiest(&scheduler->disks) : device;
}

/* Writes wait only once they are synced, and by then the look at a limit has to have its baseline. */
static void note_writes(SchedulerSource *scheduler, const WaitSum *sum)
{
    ControllerCgroups *cgroups = &scheduler->controllers[CONTROLLER_IO];
    if (sum->amount < MANY_BYTES || sum->cause.io_cgroup == 0)
        return;

    ControllerCgroup *cgroup = controller_cgroups_find_id(cgroups, sum->cause.io_cgroup);
    if (!cgroup)
        return;
    cgroup->io.unseen_writes = sum->amount;
    io_limit_find(cgroups, cgroup);
}

static void add_bytes(SchedulerSource *scheduler, const WaitSum *sum)
{
    const RegistryEntry *system = registry_system(scheduler->source.registry);
    const char *user = name_party(scheduler, system, sum->victim);
    dev_t device = find_device(scheduler, sum);

    if (user && device != 0)
        meter_add_part(scheduler->source.meter, system, &disk_use_column,
                       &(PartKey){ { user, disks_name(&scheduler->disks, device) } }, sum->amount);

    if (!(sum->cause.detail & DISK_IS_PAGE_READ)) {
        note_writes(scheduler, sum);
    } else if (sum->cause.memory_cgroup != 0) {
        ControllerCgroup *cgroup =
            controller_cgroups_find_id(&scheduler->controllers[CONTROLLER_MEMORY], sum->cause.memory_cgroup);

        if (cgroup)
            cgroup->memory.bytes_read += sum->amount;
    }
}

static void add_disk(SchedulerSource *scheduler, const WaitSum *sum)
{
    ControllerCgroup *memory = NULL;
    double refaults = 0;

    if (sum->cause.detail & DISK_IS_PAGE_READ)
        memory = find_cgroup(scheduler, CONTROLLER_MEMORY, sum->cause.memory_cgroup, sum->amount);
    if (memory)
        refaults = sum->amount * memory_refault_share(&scheduler->controllers[CONTROLLER_MEMORY], memory);

    const ControllerCgroup *io_limit =
        io_limit_find(&scheduler->controllers[CONTROLLER_IO],
                      find_cgroup(scheduler, CONTROLLER_IO, sum->cause.io_cgroup, sum->amount));
    Shortage shortage =
        memory_find_shortage(&scheduler->controllers[CONTROLLER_MEMORY], refaults > 0 ? memory : NULL);
    dev_t device = find_device(scheduler, sum);

    Subjects subjects;
    subjects_find(scheduler, sum->victim, &subjects);
    FOR_EACH_SUBJECT(entry, &subjects) {
        scheduler->subjects[entry->index].sums.refaults += refaults;
        stalls_add_disk(scheduler, entry, io_limit, device, sum->amount - refaults);
        if (refaults > 0)
            stalls_add_memory(scheduler, entry, &shortage, refaults);
    }
}

static void add_memory(SchedulerSource *scheduler, const WaitSum *sum)
{
    Shortage shortage = memory_find_shortage(
        &scheduler->controllers[CONTROLLER_MEMORY],
        find_cgroup(scheduler, CONTROLLER_MEMORY, sum->cause.memory_cgroup, sum->amount));

    Subjects subjects;
    subjects_find(scheduler, sum->victim, &subjects);
    FOR_EACH_SUBJECT(entry, &subjects)
        stalls_add_memory(scheduler, entry, &shortage, sum->amount);
}

void stalls_add_deferred(SchedulerSource *scheduler)
{
    FOR_EACH_DEFERRED(sum, scheduler)
        if (sum->kind == WAIT_BYTES)
            add_bytes(scheduler, sum);

    FOR_EACH_DEFERRED(sum, scheduler) {
        if (sum->kind == WAIT_DISK)
            add_disk(scheduler, sum);
        else if (sum->kind != WAIT_BYTES)
            add_memory(scheduler, sum);
    }
    buffer_clear(&scheduler->deferred);
}
