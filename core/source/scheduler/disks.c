#include "core/source/scheduler/disks.h"

#include <stdio.h>
#include <sys/sysmacros.h>

#include "core/base/duration.h"
#include "core/base/file.h"
#include "core/base/text.h"

/* A device is the busiest if it has this much of all devices' busy time. */
#define MOST_OF_THE_WORK 0.8

/* Numbers are given anew when devices come and go. */
#define NAME_LIFETIME MINUTE

void disks_done(Disks *disks)
{
    buffer_done(&disks->text);
}

void disks_begin_sample(Disks *disks)
{
    uint64_t now = monotonic_now();

    disks->knows_busiest = false;
    if (now - disks->named_at < NAME_LIFETIME)
        return;
    disks->named_at = now;
    for (size_t i = 0; i < disks->n; i++)
        disks->known[i].name[0] = '\0';
}

dev_t device_of_line(const char *line)
{
    char *rest;
    unsigned long major = strtoul(line, &rest, 10);

    return *rest == ':' ? makedev(major, strtoul(rest + 1, NULL, 10)) : 0;
}

dev_t device_from_kernel(uint32_t number)
{
    enum { MINOR_BITS = 20 };

    return makedev(number >> MINOR_BITS, number & ((1U << MINOR_BITS) - 1));
}

/* When there is no more room, the last entry serves for all the rest. */
static Disk *find_disk(Disks *disks, dev_t device)
{
    for (size_t i = 0; i < disks->n; i++)
        if (disks->known[i].device == device)
            return &disks->known[i];

    disks->n = MIN(disks->n + 1, (size_t)MOST_DISKS);
    disks->known[disks->n - 1] = (Disk){ .device = device };
    return &disks->known[disks->n - 1];
}

static bool has_devices_below(const char *folder)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    Strings names = { 0 };

    return file_list(&arena, &names, "%s/slaves", folder) >= 0 && names.n > 0;
}

/* A partition's folder lies in that of its disk. */
static void look_up_name(Disk *disk)
{
    char link[64], target[PATH_MAX];

    snprintf(link, sizeof(link), "/sys/dev/block/%u:%u", major(disk->device), minor(disk->device));
    if (!realpath(link, target)) {
        snprintf(disk->name, sizeof(disk->name), "%u:%u", major(disk->device), minor(disk->device));
        return;
    }
    disk->is_partition = file_exists("%s/partition", target);
    if (disk->is_partition)
        *strrchr(target, '/') = '\0';
    disk->is_stacked = has_devices_below(target);
    snprintf(disk->name, sizeof(disk->name), "%.*s", (int)sizeof(disk->name) - 1, strrchr(target, '/') + 1);
}

static Disk *look_up(Disks *disks, dev_t device)
{
    Disk *disk = find_disk(disks, device);

    if (!disk->name[0])
        look_up_name(disk);
    return disk;
}

const char *disks_name(Disks *disks, dev_t device)
{
    return look_up(disks, device)->name;
}

bool disks_may_reach(Disks *disks, dev_t device, dev_t other)
{
    Disk first = *look_up(disks, device);

    return first.is_stacked || text_equal(first.name, disks_name(disks, other));
}

/* A line has the two numbers, the name, nine figures, and the milliseconds for which the device was busy. */
static double take_busy_time(Disks *disks, char *line, dev_t *device)
{
    enum { BUSY_FIELD = 10 };
    unsigned long major = strtoul(line, &line, 10), minor = strtoul(line, &line, 10);
    double busy = 0;

    line += strspn(line, " ");
    line += strcspn(line, " ");
    for (int i = 0; i < BUSY_FIELD; i++)
        busy = strtod(line, &line);
    if (busy == 0)
        return 0;

    *device = makedev(major, minor);

    Disk *disk = look_up(disks, *device);
    double step = busy - disk->busy;
    disk->busy = busy;

    /* Their time is that of the disks below, once more. */
    return disk->is_partition || disk->is_stacked || step < 0 ? 0 : step;
}

dev_t disks_find_busiest(Disks *disks)
{
    enum { FILE_LIMIT = 16 << 20 };
    double all = 0, most = 0;

    if (disks->knows_busiest)
        return disks->busiest;
    disks->knows_busiest = true;
    disks->busiest = 0;
    if (file_read("/proc/diskstats", FILE_LIMIT, &disks->text) < 0 || !buffer_text(&disks->text))
        return 0;

    for (char *lines = disks->text.data, *line; (line = strsep(&lines, "\n"));) {
        dev_t device = 0;
        double busy = take_busy_time(disks, line, &device);

        all += busy;
        if (busy > most) {
            most = busy;
            disks->busiest = device;
        }
    }
    if (most < MOST_OF_THE_WORK * all)
        disks->busiest = 0;
    return disks->busiest;
}
