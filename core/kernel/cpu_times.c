#include "core/kernel/cpu_times.h"

#include <ctype.h>
#include <fcntl.h>

#include "core/base/duration.h"
#include "core/base/file.h"

enum { STAT_LIMIT = 16 << 20 };

static int prepare(CpuTimes *times, const char *path)
{
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return negative_errno();

    times->by_cpu = calloc(CPU_LIMIT, sizeof(*times->by_cpu));
    if (!times->by_cpu)
        return -ENOMEM;
    times->fd = steal_fd(&fd);
    return 0;
}

static int refresh(CpuTimes *times, const char *path)
{
    uint64_t tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);

    int r = times->by_cpu ? 0 : prepare(times, path);
    if (r >= 0)
        r = lseek(times->fd, 0, SEEK_SET) < 0 ? negative_errno()
                                              : file_read_rest(times->fd, STAT_LIMIT, &times->text);
    if (r < 0)
        return r;

    for (char *at = times->text.data; (at = strstr(at, "\ncpu")) && isdigit((unsigned char)at[4]);) {
        enum { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, STEAL, N_FIELDS };
        unsigned long cpu = strtoul(at + 4, &at, 10);
        uint64_t fields[N_FIELDS];

        for (size_t i = 0; i < N_FIELDS; i++)
            fields[i] = strtoull(at, &at, 10) * tick;
        if (cpu < CPU_LIMIT)
            times->by_cpu[cpu] = (CpuTime){
                .events = { [CPU_TIME_USER] = fields[USER] + fields[NICE],
                            [CPU_TIME_SYSTEM] = fields[SYSTEM] },
                .busy = fields[USER] + fields[NICE] + fields[SYSTEM] + fields[SOFTIRQ],
                .stolen = fields[STEAL],
            };
    }
    return 0;
}

int cpu_times_refresh(CpuTimes *times, const char *path)
{
    return times->result = refresh(times, path);
}

void cpu_times_done(CpuTimes *times)
{
    buffer_done(&times->text);
    if (times->by_cpu)
        closep(&times->fd);
    free(times->by_cpu);
}
