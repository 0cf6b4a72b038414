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

/* Adds what the cgroup has read and written to the host's books, and returns the device that it has used
 * most. */
static dev_t read_disk_use(SchedulerSource *scheduler, const CgroupNode *node, SubjectReadings *readings)
{
    char text[8192], *lines = text;
    double all = 0, most = 0, before = readings->disk_bytes;
    dev_t device = 0;

    if (file_read_text(text, sizeof(text), "%s/io.stat", node->directory) < 0)
        return 0;
    for (const char *line; (line = strsep(&lines, "\n"));) {
        double bytes = fmax(number_after(line, "rbytes=") + number_after(line, "wbytes="), 0);

        all += bytes;
        if (bytes > most) {
            most = bytes;
            device = device_of_line(line);
        }
    }
    readings->disk_bytes = all;

    /* A parent's figures include its children's. */
    if (all > before && TAILQ_EMPTY(&node->children))
        meter_add_part(scheduler->source.meter, registry_system(scheduler->source.registry), &disk_use_column,
                       &(PartKey){ { node->path, disks_name(&scheduler->disks, device) } }, all - before);
    return device;
}

/* In version 1 a memory cgroup has no io.stat, and its refaults are judged by their rate alone. */
static double find_refault_share(SchedulerSource *scheduler, ControllerCgroup *cgroup)
{
    const char *hierarchy =
        controller_hierarchy(registry_mount(scheduler->source.registry), CONTROLLER_MEMORY);
    char text[8192] = "", *lines = text;

    file_read_text(text, sizeof(text), "%s%s/io.stat", hierarchy, cgroup->path);
    cgroup->memory.bytes_read = 0;
    for (const char *line; (line = strsep(&lines, "\n"));)
        cgroup->memory.bytes_read += fmax(number_after(line, "rbytes="), 0);
    return memory_refault_share(&scheduler->controllers[CONTROLLER_MEMORY], cgroup);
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
        ControllerCgroup *of_memory = find_counterpart(scheduler, node, CONTROLLER_MEMORY);
        dev_t device = node ? read_disk_use(scheduler, node, readings) : 0;

        double refaults = of_memory ? disk * find_refault_share(scheduler, of_memory) : 0;
        memory += refaults;
        disk -= refaults;

        Shortage shortage = stalls_find_shortage(scheduler, node ? of_memory : NULL);
        const ControllerCgroup *io_limit =
            stalls_find_io_limit(scheduler, find_counterpart(scheduler, node, CONTROLLER_IO));
        stalls_add_memory(scheduler, entry, &shortage, memory);
        stalls_add_disk(scheduler, entry, io_limit,
                        device != 0 ? device : disks_find_busiest(&scheduler->disks), disk);
    } else {
        readings->disk_bytes = NAN;
    }
    scheduler_add_part(scheduler, entry, &wall_column, STATE_CPU, wanting);
    scheduler_add_part(scheduler, entry, &wall_column, STATE_DISK, disk);
    scheduler_add_part(scheduler, entry, &wall_column, STATE_MEMORY, memory);
}
