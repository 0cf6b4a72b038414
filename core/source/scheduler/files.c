#include "core/source/scheduler/files.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>

#include "core/base/file.h"
#include "core/base/text.h"

double number_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);

    return found ? strtod(found + strlen(key), NULL) : NAN;
}

double read_number_after(const char *directory, const char *path, const char *file, const char *key)
{
    char text[4096];

    return file_read_text(text, sizeof(text), "%s%s/%s", directory, path, file) < 0 ? NAN
                                                                                    : number_after(text, key);
}

double pressure_read(const CgroupMount *mount, const char *path, const char *resource)
{
    char file[32];

    if (!path)
        return read_number_after("/proc", "/pressure", resource, "total=") / 1e6;
    snprintf(file, sizeof(file), "%s.pressure", resource);
    return read_number_after(mount->directory, path, file, "total=") / 1e6;
}

bool path_go_up(char *path)
{
    char *slash = strrchr(path, '/');

    if (!slash || slash[1] == '\0')
        return false;
    slash[slash == path ? 1 : 0] = '\0';
    return true;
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

const char *controller_hierarchy(const CgroupMount *mount, Controller controller)
{
    return mount->v1[controller][0] ? mount->v1[controller] : mount->directory;
}

int process_read_controller_cgroup(const CgroupMount *mount, Controller controller, pid_t pid,
                                   char path[PATH_MAX])
{
    return process_read_cgroup(pid, mount->v1[controller][0] ? controller_name(controller) : "", path);
}

void cgroup_find_counterpart(const CgroupMount *mount, Controller controller, const char *path,
                             char found[PATH_MAX])
{
    pid_t pid = mount->v1[controller][0] ? first_process(mount, path) : 0;

    if (pid == 0 || process_read_controller_cgroup(mount, controller, pid, found) < 0)
        snprintf(found, PATH_MAX, "%s", path);
}

double cgroup_read_throttled(const CgroupMount *mount, const char *cpu_path)
{
    if (mount->v1[CONTROLLER_CPU][0])
        return read_number_after(mount->v1[CONTROLLER_CPU], cpu_path, "cpu.stat", "throttled_time ") / 1e9;
    return read_number_after(mount->directory, cpu_path, "cpu.stat", "throttled_usec ") / 1e6;
}

double cgroup_read_quota(const CgroupMount *mount, const char *cpu_path)
{
    double quota, period;

    if (mount->v1[CONTROLLER_CPU][0]) {
        quota = read_number_after(mount->v1[CONTROLLER_CPU], cpu_path, "cpu.cfs_quota_us", "");
        period = read_number_after(mount->v1[CONTROLLER_CPU], cpu_path, "cpu.cfs_period_us", "");
    } else {
        quota = read_number_after(mount->directory, cpu_path, "cpu.max", "");
        period = read_number_after(mount->directory, cpu_path, "cpu.max", " ");
    }
    return quota > 0 && period > 0 ? quota / period : 0;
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

/* Negative if it cannot be read. It goes by parts, since the file may have several megabytes. */
static int file_has_text(const char *path, const char *text)
{
    size_t length = strlen(text), kept = 0;
    char part[8192];

    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return negative_errno();
    for (;;) {
        ssize_t n = read(fd, part + kept, sizeof(part) - kept);
        if (n <= 0)
            return n < 0 ? negative_errno() : 0;

        size_t filled = kept + (size_t)n;
        if (memmem(part, filled, text, length))
            return 1;
        kept = MIN(filled, length);
        memmove(part, part + filled - kept, kept);
    }
}

/*
 * A run queue has this field only if the kernel is built with PARAVIRT_TIME_ACCOUNTING. The kernel's types
 * are open to all, and unlike its configuration they are there in a container too.
 */
bool kernel_books_steal_as_running(void)
{
    return file_has_text("/sys/kernel/btf/vmlinux", "prev_steal_time_rq") == 0;
}
