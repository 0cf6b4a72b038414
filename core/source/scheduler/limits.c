/*
 * The kernel does not say for how long a limit on I/O or memory has held a thread. So a wait is put down to a
 * limit if the cgroup uses nearly all that it allows, or has just hit it.
 */
#include "core/source/scheduler/limits.h"

#include <math.h>
#include <stdio.h>
#include <sys/sysinfo.h>

#include "core/base/duration.h"
#include "core/base/file.h"
#include "core/source/scheduler/disks.h"
#include "core/source/scheduler/files.h"

#define RECENT 2.0 /* seconds. A large request is counted at once, and then waits for a while */
#define SOON 0.5   /* seconds. A backlog that is gone by then is within what a limit allows in a burst */
#define NEARLY_ALL_IO 0.7
#define NEARLY_ALL_MEMORY 0.9
#define NEARLY_ALL_HOST_MEMORY 0.8 /* the kernel keeps some free */

/* One round of reclaim can leave only this much of a limit in use, which takes this long to refill. */
#define LEFT_BY_RECLAIM 0.3
#define REFILL (4 * SECOND)

/* Without a figure for all reads, this many bytes of refaults a second explain all the waiting for them. */
#define MANY_REFAULTS 4e6

enum { FILE_SIZE = 8192 };

/* Returns the growth in a second, or NaN if there is only one recent reading. */
static double growth_advance(RecentGrowth *growth, double reading)
{
    uint64_t now = monotonic_now();
    double elapsed = (double)(now - growth->read_at) / SECOND, kept = exp(-elapsed / RECENT);
    bool continues = growth->read_at != 0 && reading >= growth->last;

    growth->amount = continues ? growth->amount * kept + reading - growth->last : 0;
    growth->seconds = continues ? growth->seconds * kept + elapsed : 0;
    growth->last = reading;
    growth->read_at = now;
    return continues ? growth->amount / growth->seconds : NAN;
}

static void write_bytes(char text[LIMIT_TEXT_SIZE], double bytes, const char *rest)
{
    static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB" };
    size_t unit = 0;

    for (; bytes >= 1024 && unit + 1 < ELEMENTS(units); unit++)
        bytes /= 1024;
    snprintf(text, LIMIT_TEXT_SIZE, "%.4g %s%s", bytes, units[unit], rest);
}

/* Where one version has a limit and its use. In both files, a line begins with its device. */
typedef struct IoFiles {
    const char *limit_file, *limit_key, *use_file, *use_key;
} IoFiles;

typedef enum IoLimit { BYTES_READ, BYTES_WRITTEN, READS, WRITES } IoLimit;

static const struct {
    const char *words;
    IoFiles version_2, version_1;
} io_limits[] = {
    [BYTES_READ] = { " of reads a second",
                     { "io.max", "rbps=", "io.stat", "rbytes=" },
                     { "blkio.throttle.read_bps_device", " ", "blkio.throttle.io_service_bytes", " Read " } },
    [BYTES_WRITTEN] = { " of writes a second",
                        { "io.max", "wbps=", "io.stat", "wbytes=" },
                        { "blkio.throttle.write_bps_device", " ", "blkio.throttle.io_service_bytes",
                          " Write " } },
    [READS] = { " reads a second",
                { "io.max", "riops=", "io.stat", "rios=" },
                { "blkio.throttle.read_iops_device", " ", "blkio.throttle.io_serviced", " Read " } },
    [WRITES] = { " writes a second",
                 { "io.max", "wiops=", "io.stat", "wios=" },
                 { "blkio.throttle.write_iops_device", " ", "blkio.throttle.io_serviced", " Write " } },
};

static double read_io_use(const char *hierarchy, const char *path, const IoFiles *files, dev_t device)
{
    char text[FILE_SIZE], *lines = text;

    if (file_read_text(text, sizeof(text), "%s%s/%s", hierarchy, path, files->use_file) < 0)
        return 0;
    for (const char *line; (line = strsep(&lines, "\n"));)
        if (device_of_line(line) == device && strstr(line, files->use_key))
            return number_after(line, files->use_key);
    return 0;
}

/*
 * Returns how much of the limit is used, or NaN. Some kernels count a request before they hold it back, so
 * one fsync() can show all at once, and then wait for a minute. `unseen` came before the first reading.
 */
static double advance_use(IoBooks *books, size_t index, double reading, double unseen, double limit)
{
    RecentGrowth *use = &books->use[index];
    double *backlog = &books->backlog[index];
    double elapsed = (double)(monotonic_now() - use->read_at) / SECOND;

    if (use->read_at == 0)
        *backlog = unseen;
    else
        *backlog = fmax(*backlog + reading - use->last - limit * elapsed, 0);

    double share = growth_advance(use, reading) / limit;
    return *backlog > limit * SOON ? fmax(share, 1) : share;
}

static void read_io(const CgroupMount *mount, ControllerCgroup *cgroup)
{
    const char *hierarchy = controller_hierarchy(mount, CONTROLLER_IO);
    IoBooks *books = &cgroup->io;
    double fullest = NEARLY_ALL_IO;
    size_t n_limits = 0;

    books->reached[0] = '\0';
    for (IoLimit i = 0; i < ELEMENTS(io_limits); i++) {
        const IoFiles *files =
            mount->v1[CONTROLLER_IO][0] ? &io_limits[i].version_1 : &io_limits[i].version_2;
        char text[FILE_SIZE], *lines = text;

        if (file_read_text(text, sizeof(text), "%s%s/%s", hierarchy, cgroup->path, files->limit_file) < 0)
            return;
        for (const char *line; (line = strsep(&lines, "\n")) && n_limits < MOST_IO_LIMITS;) {
            double limit = number_after(line, files->limit_key); /* 0 for "max" */
            if (!(limit > 0))
                continue;

            dev_t device = device_of_line(line);
            double reading = read_io_use(hierarchy, cgroup->path, files, device);
            double unseen = i == BYTES_WRITTEN ? books->unseen_writes : 0;
            double fullness = advance_use(books, n_limits++, reading, unseen, limit);
            if (!(fullness >= fullest))
                continue;

            fullest = fullness;
            books->device = device;
            if (i == BYTES_READ || i == BYTES_WRITTEN)
                write_bytes(books->reached, limit, io_limits[i].words);
            else
                snprintf(books->reached, sizeof(books->reached), "%.0f%s", limit, io_limits[i].words);
        }
    }
}

const ControllerCgroup *io_limit_find(ControllerCgroups *cgroups, const ControllerCgroup *cgroup)
{
    const CgroupMount *mount = registry_mount(cgroups->registry);
    char path[PATH_MAX];

    if (!cgroup)
        return NULL;
    snprintf(path, sizeof(path), "%s", cgroup->path);
    do {
        ControllerCgroup *level = controller_cgroups_find_path(cgroups, path);

        if (level && level->read_in != cgroups->sample) {
            level->read_in = cgroups->sample;
            read_io(mount, level);
        }
        if (level && level->io.reached[0])
            return level;
    } while (!mount->v1[CONTROLLER_IO][0] && path_go_up(path)); /* in version 1, a limit binds no child */
    return NULL;
}

/* The lower of its limits; NaN or a huge number if it has none. */
static double read_memory_limit(const CgroupMount *mount, const char *path)
{
    if (mount->v1[CONTROLLER_MEMORY][0])
        return read_number_after(mount->v1[CONTROLLER_MEMORY], path, "memory.limit_in_bytes", "");

    /* "max" reads as 0. */
    double high = read_number_after(mount->directory, path, "memory.high", "");
    double most = read_number_after(mount->directory, path, "memory.max", "");
    return fmin(high > 0 ? high : NAN, most > 0 ? most : NAN);
}

/* Of its own limits, not those of its children. Version 1 tries that on memory and swap together first. */
static double read_memory_hits(const CgroupMount *mount, const char *path)
{
    const char *version_1 = mount->v1[CONTROLLER_MEMORY];
    char text[FILE_SIZE] = "";

    if (version_1[0])
        return read_number_after(version_1, path, "memory.failcnt", "") +
               fmax(read_number_after(version_1, path, "memory.memsw.failcnt", ""), 0);
    file_read_text(text, sizeof(text), "%s%s/memory.events.local", mount->directory, path);
    return number_after(text, "high ") + number_after(text, "max ");
}

static void read_fullness(const CgroupMount *mount, ControllerCgroup *cgroup)
{
    const char *use_file = mount->v1[CONTROLLER_MEMORY][0] ? "memory.usage_in_bytes" : "memory.current";
    double use =
        read_number_after(controller_hierarchy(mount, CONTROLLER_MEMORY), cgroup->path, use_file, "");
    double limit = read_memory_limit(mount, cgroup->path), n_hits = read_memory_hits(mount, cgroup->path);
    MemoryBooks *books = &cgroup->memory;

    if (books->first_read_at == 0)
        books->first_read_at = monotonic_now();
    if (limit != books->limit) {
        books->limit = limit;
        books->hit_at = 0;
        write_bytes(books->limit_text, limit, "");
    } else if (n_hits > books->n_hits) {
        books->hit_at = monotonic_now();
    }
    books->n_hits = n_hits;
    books->fullness = use / limit;
}

static void read_memory(ControllerCgroups *cgroups, ControllerCgroup *cgroup)
{
    const CgroupMount *mount = registry_mount(cgroups->registry);
    const char *hierarchy = controller_hierarchy(mount, CONTROLLER_MEMORY);
    MemoryBooks *books = &cgroup->memory;
    char text[FILE_SIZE] = "";

    if (cgroup->read_in == cgroups->sample)
        return;
    cgroup->read_in = cgroups->sample;
    read_fullness(mount, cgroup);

    file_read_text(text, sizeof(text), "%s%s/memory.stat", hierarchy, cgroup->path);
    double pages =
        number_after(text, "workingset_refault_file ") + number_after(text, "workingset_refault_anon ");
    books->has_refaulted = pages > 0;
    growth_advance(&books->refaults, pages * (double)sysconf(_SC_PAGESIZE));
    growth_advance(&books->reads, books->bytes_read);
}

static bool is_at_limit(const MemoryBooks *books)
{
    return (books->n_hits > 0 && books->fullness >= NEARLY_ALL_MEMORY) ||
           (books->hit_at != 0 && monotonic_now() - books->hit_at < REFILL);
}

/* Its last hit may have come just before the first look. */
static bool may_be_refilling(const MemoryBooks *books)
{
    return books->n_hits > 0 && books->fullness >= LEFT_BY_RECLAIM &&
           monotonic_now() - books->first_read_at < REFILL;
}

static bool host_is_full(void)
{
    struct sysinfo host;

    return sysinfo(&host) == 0 &&
           (double)(host.totalram - host.freeram) >= NEARLY_ALL_HOST_MEMORY * (double)host.totalram;
}

Shortage memory_find_shortage(ControllerCgroups *cgroups, const ControllerCgroup *cgroup)
{
    const ControllerCgroup *suspect = NULL;
    char path[PATH_MAX];

    if (!cgroup)
        return (Shortage){ 0 };
    snprintf(path, sizeof(path), "%s", cgroup->path);
    do {
        ControllerCgroup *level = controller_cgroups_find_path(cgroups, path);
        if (!level)
            continue;

        read_memory(cgroups, level);
        if (is_at_limit(&level->memory))
            return (Shortage){ .holder = level };
        if (!suspect && may_be_refilling(&level->memory))
            suspect = level;
    } while (path_go_up(path));

    /* If either may have taken its pages, neither is blamed. */
    return host_is_full() ? (Shortage){ .is_hosts = !suspect } : (Shortage){ .holder = suspect };
}

double memory_refault_share(ControllerCgroups *cgroups, ControllerCgroup *cgroup)
{
    const MemoryBooks *books = &cgroup->memory;

    read_memory(cgroups, cgroup);
    if (books->refaults.seconds == 0)
        return books->has_refaulted && memory_find_shortage(cgroups, cgroup).holder ? 1 : 0;
    if (books->reads.amount == 0)
        return fmin(books->refaults.amount / books->refaults.seconds / MANY_REFAULTS, 1);

    /* Under such pressure the kernel forgets many of the pages that it has evicted. */
    return fmin(2 * books->refaults.amount / books->reads.amount, 1);
}
