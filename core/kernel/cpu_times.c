#include "core/kernel/cpu_times.h"

#include <ctype.h>
#include <fcntl.h>
#include <math.h>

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

/* Returns false if it has left the step out. */
static bool advance(uint64_t *total, KernelTime *books, double ticks, uint64_t now)
{
    long ticks_in_a_second = sysconf(_SC_CLK_TCK);
    uint64_t tick = SECOND / (uint64_t)ticks_in_a_second;
    double step = kernel_time_advance(books, ticks / (double)ticks_in_a_second, now, 1);

    if (isnan(step))
        return false;
    *total += (uint64_t)llround(step * (double)ticks_in_a_second) * tick;
    return true;
}

static void take_line(CpuTime *time, char *numbers, uint64_t now)
{
    enum { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, STEAL, N_FIELDS };
    double fields[N_FIELDS];

    for (size_t i = 0; i < N_FIELDS; i++)
        fields[i] = (double)strtoull(numbers, &numbers, 10);

    double user = fields[USER] + fields[NICE];
    const double events[N_CPU_TIMES] = { [CPU_TIME_USER] = user, [CPU_TIME_SYSTEM] = fields[SYSTEM] };
    for (size_t i = 0; i < N_CPU_TIMES; i++)
        if (!advance(&time->events[i], &time->books.events[i], events[i], now))
            time->work_leapt_at = now;
    if (!advance(&time->busy, &time->books.busy, user + fields[SYSTEM] + fields[SOFTIRQ], now))
        time->work_leapt_at = now;
    if (!advance(&time->stolen, &time->books.stolen, fields[STEAL], now))
        time->steal_leapt_at = now;
}

static int refresh(CpuTimes *times, const char *path, uint64_t now)
{
    int r = times->by_cpu ? 0 : prepare(times, path);
    if (r >= 0)
        r = lseek(times->fd, 0, SEEK_SET) < 0 ? negative_errno()
                                              : file_read_rest(times->fd, STAT_LIMIT, &times->text);
    if (r < 0)
        return r;

    for (char *at = times->text.data; (at = strstr(at, "\ncpu")) && isdigit((unsigned char)at[4]);) {
        unsigned long cpu = strtoul(at + 4, &at, 10);

        if (cpu < CPU_LIMIT)
            take_line(&times->by_cpu[cpu], at, now);
    }

    const char *forks = strstr(times->text.data, "\nprocesses ");
    times->n_forks = forks ? strtoull(forks + strlen("\nprocesses "), NULL, 10) : 0;
    return 0;
}

int cpu_times_refresh(CpuTimes *times, const char *path, uint64_t now)
{
    return times->result = refresh(times, path, now);
}

void cpu_times_done(CpuTimes *times)
{
    buffer_done(&times->text);
    if (times->by_cpu)
        closep(&times->fd);
    free(times->by_cpu);
}
