#include "daemon/collector/process_usage.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>

#include "core/base/error.h"

/* Only a shortage is a failure. */
static int open_if_there(int *fd, const char *path)
{
    *fd = open(path, O_RDONLY | O_CLOEXEC);
    return *fd < 0 && is_shortage(-errno) ? negative_errno() : 0;
}

int process_usage_open(ProcessUsage *usage)
{
    usage->start_time_seconds = (double)time(NULL);
    int r = open_if_there(&usage->statm, "/proc/self/statm");
    return r < 0 ? r : open_if_there(&usage->descriptors, "/proc/self/fd");
}

void process_usage_close(ProcessUsage *usage)
{
    closep(&usage->statm);
    closep(&usage->descriptors);
    closep(&usage->child_statm);
}

int process_usage_set_child(ProcessUsage *usage, pid_t child)
{
    struct rusage ended;
    struct timeval used;
    char path[32];

    if (getrusage(RUSAGE_CHILDREN, &ended) == 0) {
        timeradd(&ended.ru_utime, &ended.ru_stime, &used);
        usage->ended_children_seconds = (double)used.tv_sec + (double)used.tv_usec / 1e6;
    }
    closep(&usage->child_statm);
    usage->child = child != 0 && clock_getcpuclockid(child, &usage->child_clock) == 0 ? child : 0;
    snprintf(path, sizeof(path), "/proc/%d/statm", child);
    return child != 0 ? open_if_there(&usage->child_statm, path) : 0;
}

/* Negative if it cannot be found out. */
static long count_descriptors(const ProcessUsage *usage)
{
    struct stat status;

    /* Linux 6.2 and later give the number as the size, which spares listing thousands. */
    if (fstat(usage->descriptors, &status) == 0 && status.st_size > 0)
        return (long)status.st_size;

    DIR *directory = opendir("/proc/self/fd");
    long n = -1; /* the directory's own */
    if (!directory)
        return negative_errno();
    for (const struct dirent *entry; (entry = readdir(directory));)
        n += entry->d_name[0] != '.';
    closedir(directory);
    return n;
}

static double cpu_seconds(clockid_t clock)
{
    struct timespec used = { 0 };

    clock_gettime(clock, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static int add_memory(int statm, ProcessHealth *health)
{
    double page = (double)sysconf(_SC_PAGESIZE);
    char text[128] = "", *rest;

    if (pread(statm, text, sizeof(text) - 1, 0) < 0)
        return negative_errno();
    health->virtual_bytes += (double)strtoul(text, &rest, 10) * page;
    health->resident_bytes += (double)strtoul(rest, NULL, 10) * page;
    return 0;
}

int process_usage_read(const ProcessUsage *usage, ProcessHealth *health)
{
    long descriptors = count_descriptors(usage);
    struct rlimit limit;

    *health = (ProcessHealth){
        .cpu_seconds = cpu_seconds(CLOCK_PROCESS_CPUTIME_ID) + usage->ended_children_seconds,
        .open_descriptors = descriptors >= 0 ? (double)descriptors : NAN,
        .descriptor_limit = getrlimit(RLIMIT_NOFILE, &limit) == 0 ? (double)limit.rlim_cur : NAN,
        .start_time_seconds = usage->start_time_seconds,
    };
    if (usage->child != 0)
        health->cpu_seconds += cpu_seconds(usage->child_clock);

    int own = add_memory(usage->statm, health), child = add_memory(usage->child_statm, health);
    if (own < 0)
        health->virtual_bytes = health->resident_bytes = NAN;
    return own == -ENOMEM || child == -ENOMEM || descriptors == -ENOMEM ? -ENOMEM : 0;
}
