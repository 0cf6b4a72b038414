#include "core/kernel/cpu_times.h"

#include <ctype.h>

#include "core/base/duration.h"
#include "core/base/file.h"

enum { STAT_LIMIT = 16 << 20 };

static int refresh(CpuTimes *times, const char *path)
{
    uint64_t tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);

    if (!times->by_cpu && !(times->by_cpu = calloc(CPU_LIMIT, sizeof(*times->by_cpu))))
        return -ENOMEM;
    int r = file_read(path, STAT_LIMIT, &times->text);
    if (r < 0)
        return r;

    /* "cpu3 USER NICE SYSTEM ..." */
    for (char *at = times->text.data; (at = strstr(at, "\ncpu")) && isdigit((unsigned char)at[4]);) {
        unsigned long cpu = strtoul(at + 4, &at, 10);
        uint64_t user = strtoull(at, &at, 10), nice = strtoull(at, &at, 10), system = strtoull(at, &at, 10);

        if (cpu < CPU_LIMIT) {
            times->by_cpu[cpu][CPU_TIME_USER] = (user + nice) * tick;
            times->by_cpu[cpu][CPU_TIME_SYSTEM] = system * tick;
        }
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
    free(times->by_cpu);
}
