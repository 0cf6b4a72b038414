/* The wall time that disks and memory have cost the host or a cgroup, by the kernel's pressure files. */
#include <math.h>
#include <stdio.h>

#include "core/base/duration.h"
#include "core/base/file.h"
#include "core/frame/account_columns.h"
#include "core/source/scheduler/files.h"
#include "core/source/scheduler/internal.h"

/* Of the interval. With less pressure, no more files are read. */
#define NOTABLE_SHARE 0.01

static ControllerCgroup *find_counterpart(SchedulerSource *scheduler, const CgroupNode *node,
                                          Controller controller)
{
    char path[PATH_MAX] = "/";

    if (node)
        cgroup_find_counterpart(registry_mount(scheduler->source.registry), controller, node->path, path);
    return controller_cgroups_find_path(&scheduler->controllers[controller], path);
}

/* What a cgroup has done on all disks so far. */
typedef struct DiskUse {
    double bytes, bytes_read;
    dev_t device; /* that it has used most, or 0 */
} DiskUse;

/* All zero without the io controller of version 2. Refaults are then judged by their rate alone. */
static DiskUse read_disk_use(const char *directory)
{
    char text[8192] = "", *lines = text;
    DiskUse use = { 0 };
    double most = 0;

    file_read_text(text, sizeof(text), "%s/io.stat", directory);
    for (const char *line; (line = strsep(&lines, "\n"));) {
        double read = fmax(number_after(line, "rbytes="), 0);
        double bytes = read + fmax(number_after(line, "wbytes="), 0);

        use.bytes += bytes;
        use.bytes_read += read;
        if (bytes > most) {
            most = bytes;
            use.device = device_of_line(line);
        }
    }
    return use;
}

/* Adds it to the host's books. A parent's figures include its children's, so only leaves count. */
static void add_disk_use(SchedulerSource *scheduler, const CgroupNode *node, const DiskUse *use,
                         double before)
{
    if (use->bytes > before && TAILQ_EMPTY(&node->children))
        meter_add_part(scheduler->source.meter, registry_system(scheduler->source.registry), &disk_use_column,
                       &(PartKey){ { node->path, disks_name(&scheduler->disks, use->device) } },
                       use->bytes - before);
}

void pressures_read(SchedulerSource *scheduler, const RegistryEntry *entry, double wanting)
{
    const CgroupMount *mount = registry_mount(scheduler->source.registry);
    const CgroupNode *node = registry_node_of(entry);
    SubjectReadings *readings = &scheduler->subjects[entry->index];
    uint64_t now = monotonic_now();
    double notable = NOTABLE_SHARE * (double)(now - readings->io_pressure.read_at) / SECOND;

    double io = pressure_read(mount, node ? node->path : NULL, "io");
    double memory = pressure_read(mount, node ? node->path : NULL, "memory");
    if (isnan(io) || isnan(memory))
        return;
    io = kernel_time_advance(&readings->io_pressure, io, now, 1);
    memory = kernel_time_advance(&readings->memory_pressure, memory, now, 1);
    meter_add(scheduler->source.meter, entry, &wall_column, isnan(io + memory) ? NAN : 0);

    /* Swapping in is pressure of both kinds, and reclaim is running too. */
    double disk = fmax(io - memory, 0);
    wanting = fmax(wanting - fmax(memory - io, 0), 0);

    if (io + memory >= notable) {
        ControllerCgroups *memory_cgroups = &scheduler->controllers[CONTROLLER_MEMORY];
        ControllerCgroup *of_memory = find_counterpart(scheduler, node, CONTROLLER_MEMORY);
        DiskUse use = read_disk_use(node ? node->directory : mount->directory);

        if (node)
            add_disk_use(scheduler, node, &use, readings->disk_bytes);
        readings->disk_bytes = use.bytes;

        if (of_memory) {
            of_memory->memory.bytes_read = use.bytes_read;

            double refaults = disk * memory_refault_share(memory_cgroups, of_memory);
            memory += refaults;
            disk -= refaults;
        }

        Shortage shortage = memory_find_shortage(memory_cgroups, node ? of_memory : NULL);
        const ControllerCgroup *io_limit = io_limit_find(&scheduler->controllers[CONTROLLER_IO],
                                                         find_counterpart(scheduler, node, CONTROLLER_IO));
        stalls_add_memory(scheduler, entry, &shortage, memory);
        stalls_add_disk(scheduler, entry, io_limit,
                        node && use.device != 0 ? use.device : disks_find_busiest(&scheduler->disks), disk);
    } else {
        readings->disk_bytes = NAN;
    }
    scheduler_add_part(scheduler, entry, &wall_column, STATE_CPU, wanting);
    scheduler_add_part(scheduler, entry, &wall_column, STATE_DISK, disk);
    scheduler_add_part(scheduler, entry, &wall_column, STATE_MEMORY, memory);
}
