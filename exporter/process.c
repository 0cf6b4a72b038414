#include "exporter/process.h"

#include <dirent.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

#include "core/base/file.h"

/* -1 if it cannot be found out. */
static long count_descriptors(void)
{
    struct stat status;

    /* Linux 6.2 and later give the number as the size, which spares listing thousands. */
    if (stat("/proc/self/fd", &status) == 0 && status.st_size > 0)
        return (long)status.st_size;

    DIR *directory = opendir("/proc/self/fd");
    long n = -1; /* the directory's own */
    if (!directory)
        return -1;
    for (const struct dirent *entry; (entry = readdir(directory));)
        n += entry->d_name[0] != '.';
    closedir(directory);
    return n;
}

void process_write(Writer *writer, double start_time_seconds)
{
    double page = (double)sysconf(_SC_PAGESIZE);
    long descriptors = count_descriptors();
    char statm[128], *rest;
    struct timespec used;
    struct rlimit files;

    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0)
        writer_single(writer, FAMILY_COUNTER, "process_cpu_seconds_total", "User and system CPU time used.",
                      (double)used.tv_sec + (double)used.tv_nsec / 1e9);
    if (file_read_text(statm, sizeof(statm), "/proc/self/statm") == 0) {
        writer_single(writer, FAMILY_GAUGE, "process_virtual_memory_bytes", "Address space in use.",
                      strtod(statm, &rest) * page);
        writer_single(writer, FAMILY_GAUGE, "process_resident_memory_bytes", "Memory in use.",
                      strtod(rest, NULL) * page);
    }
    if (descriptors >= 0)
        writer_single(writer, FAMILY_GAUGE, "process_open_fds", "Open file descriptors.",
                      (double)descriptors);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        writer_single(writer, FAMILY_GAUGE, "process_max_fds", "Limit on open file descriptors.",
                      (double)files.rlim_cur);
    writer_single(writer, FAMILY_GAUGE, "process_start_time_seconds",
                  "When the process started, in Unix time.", start_time_seconds);
}
