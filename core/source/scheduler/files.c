#include "core/source/scheduler/files.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>

#include "core/base/file.h"
#include "core/base/hash.h"
#include "core/base/text.h"

/* The number that follows the key's first occurrence. */
static double number_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);

    return found ? strtod(found + strlen(key), NULL) : NAN;
}

static double read_number_after(const char *directory, const char *path, const char *file, const char *key)
{
    char text[2048];

    return file_read_text(text, sizeof(text), "%s%s/%s", directory, path, file) < 0 ? NAN
                                                                                    : number_after(text, key);
}

double pressure_read(const CgroupMount *mount, const char *path)
{
    if (!path)
        return read_number_after("/proc", "/pressure", "cpu", "total=") / 1e6;
    return read_number_after(mount->directory, path, "cpu.pressure", "total=") / 1e6;
}

double cgroup_read_cpu_time(const CgroupMount *mount, const char *path)
{
    return read_number_after(mount->directory, path, "cpu.stat", "usage_usec ") / 1e6;
}

/* Each line is "NUMBER:CONTROLLERS:PATH". */
int process_read_cgroup(pid_t pid, const char *controller, char path[PATH_MAX])
{
    char text[4 * PATH_MAX], *lines = text;

    int r = file_read_text(text, sizeof(text), "/proc/%d/cgroup", pid);
    for (char *line; r >= 0 && (line = strsep(&lines, "\n"));) {
        strsep(&line, ":");

        const char *controllers = strsep(&line, ":");
        if (line && (*controller ? text_list_has(controllers, ',', controller) : !*controllers)) {
            snprintf(path, PATH_MAX, "%s", line);
            return 0;
        }
    }
    return r < 0 ? r : -ENOENT;
}

static pid_t first_process(const CgroupMount *mount, const char *path)
{
    char name[PATH_MAX + PATH_MAX + sizeof("/cgroup.procs")], digits[16] = "";

    snprintf(name, sizeof(name), "%s%s/cgroup.procs", mount->directory, path);
    CLEANUP(closep) int fd = open(name, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, digits, sizeof(digits) - 1) > 0 ? (pid_t)strtol(digits, NULL, 10) : 0;
}

static double read_throttled(const CgroupMount *mount, const char *path)
{
    if (mount->cpu_v1[0])
        return read_number_after(mount->cpu_v1, path, "cpu.stat", "throttled_time ") / 1e9;
    return read_number_after(mount->directory, path, "cpu.stat", "throttled_usec ") / 1e6;
}

static double read_limit(const CgroupMount *mount, const char *path)
{
    if (mount->cpu_v1[0])
        return read_number_after(mount->cpu_v1, path, "cpu.cfs_quota_us", "") /
               read_number_after(mount->cpu_v1, path, "cpu.cfs_period_us", "");
    return read_number_after(mount->directory, path, "cpu.max", "") /
           read_number_after(mount->directory, path, "cpu.max", " ");
}

void quotas_read(Quotas *quotas, const CgroupMount *mount, const char *path, pid_t pid)
{
    char level[PATH_MAX];
    double most = 0;

    snprintf(level, sizeof(level), "%s", path ?: "/");
    if (pid == 0 && mount->cpu_v1[0])
        pid = first_process(mount, level);
    if (pid != 0)
        process_read_cgroup(pid, mount->cpu_v1[0] ? "cpu" : "", level);

    quotas->own = quotas->inherited = 0;
    quotas->n_ancestors = 0;
    quotas->identity = hash_bytes(level, strlen(level));
    quotas->holder[0] = '\0';
    quotas->cpus = NAN;

    /* The root of a host has no quota, but that of a container may. */
    for (double *sum = &quotas->own;; sum = &quotas->inherited) {
        double throttled = fmax(read_throttled(mount, level), 0),
               cpus = throttled > most ? read_limit(mount, level) : NAN;
        char *slash = strrchr(level, '/');

        *sum += throttled;
        if (cpus > 0) {
            most = throttled;
            quotas->cpus = cpus;
            memcpy(quotas->holder, level, strlen(level) + 1);
        }
        if (!slash || !slash[1])
            return;
        slash[slash == level] = '\0';
        quotas->n_ancestors++;
    }
}

/* The file has "RUNNABLE/ALL" after the averages. */
double threads_read_count(void)
{
    enum { HIGHEST_PID = 1 << 22 };
    double n = read_number_after("/proc", "", "loadavg", "/");

    return n >= 1 ? n : HIGHEST_PID;
}

/* "cpu3", six numbers, the time that tasks have run, and the time that they have waited. */
double schedstat_read_host(const CpuSet *cpus, Buffer *scratch)
{
    enum { LIMIT = 16 << 20, WAITING_FIELD = 8 };
    double sum = 0;

    if (file_read("/proc/schedstat", LIMIT, scratch) < 0)
        return NAN;
    for (char *at = scratch->data; (at = strstr(at, "\ncpu"));) {
        int cpu = (int)strtol(at + strlen("\ncpu"), &at, 10);
        double field = 0;

        for (int i = 0; i < WAITING_FIELD; i++)
            field = strtod(at, &at);
        sum += cpu_set_has(cpus, cpu) ? field / 1e9 : 0;
    }
    return sum;
}
