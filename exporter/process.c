#include "exporter/process.h"

#include "core/base/shortage.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

static int open_own(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        shortage_note(negative_errno());
    return fd;
}

ProcessFiles process_files_open(void)
{
    return (ProcessFiles){ open_own("/proc/self/statm"), open_own("/proc/self/fd") };
}

void process_files_close(ProcessFiles *files)
{
    closep(&files->statm);
    closep(&files->descriptors);
}

/* Negative if it cannot be found out. */
static long count_descriptors(const ProcessFiles *files)
{
    struct stat status;

    /* Linux 6.2 and later give the number as the size, which spares listing thousands. */
    if (fstat(files->descriptors, &status) == 0 && status.st_size > 0)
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

void process_write(Writer *writer, const ProcessFiles *files, double start_time_seconds)
{
    double page = (double)sysconf(_SC_PAGESIZE);
    long descriptors = count_descriptors(files);
    char statm[128] = "", *rest;
    struct timespec used;
    struct rlimit limit;

    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0)
        writer_single(writer, FAMILY_COUNTER, "process_cpu_seconds_total", "User and system CPU time used.",
                      (double)used.tv_sec + (double)used.tv_nsec / 1e9);
    ssize_t length = pread(files->statm, statm, sizeof(statm) - 1, 0);
    writer->out->failed |= (length < 0 && errno == ENOMEM) || descriptors == -ENOMEM;
    if (length > 0) {
        writer_single(writer, FAMILY_GAUGE, "process_virtual_memory_bytes", "Address space in use.",
                      (double)strtoul(statm, &rest, 10) * page);
        writer_single(writer, FAMILY_GAUGE, "process_resident_memory_bytes", "Memory in use.",
                      (double)strtoul(rest, NULL, 10) * page);
    }
    if (descriptors >= 0)
        writer_single(writer, FAMILY_GAUGE, "process_open_fds", "Open file descriptors.",
                      (double)descriptors);
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        writer_single(writer, FAMILY_GAUGE, "process_max_fds", "Limit on open file descriptors.",
                      (double)limit.rlim_cur);
    writer_single(writer, FAMILY_GAUGE, "process_start_time_seconds",
                  "When the process started, in Unix time.", start_time_seconds);
}
