/*
 * wait-sums: loads the program that tells who waits for whom, on all CPUs. For each line of input it
 * prints the time on and for a CPU since the last, a sum to a line, and then an empty line. It also prints
 * one when it is ready. The fields of a sum are: kind, victim, cause, seconds, quota, is a kernel thread,
 * comm.
 */
#include <err.h>
#include <stdio.h>

#include "core/source/scheduler/waits.h"

enum { MOST_THREADS = 1 << 22 };

static void print_sum(void *context, const WaitSum *sum)
{
    static const char *const kinds[N_WAIT_KINDS] = {
        [WAIT_RUNNING] = "running",         [WAIT_STOLEN] = "stolen",       [WAIT_DISPLACED] = "displaced",
        [WAIT_UNEXPLAINED] = "unexplained", [WAIT_THROTTLED] = "throttled",
    };
    const WaitCause *cause = &sum->cause;
    double quota = sum->kind == WAIT_THROTTLED ? (double)cause->quota / WAIT_QUOTA_UNIT : 0;

    if (kinds[sum->kind])
        printf("%s %u %u %.9f %g %d %.*s\n", kinds[sum->kind], sum->victim, cause->id, sum->amount, quota,
               sum->kind == WAIT_DISPLACED && cause->is_kernel_thread, WAIT_COMM_SIZE - 1,
               (const char *)cause->comm);
}

int main(void)
{
    CLEANUP(waits_freep) Waits *waits = NULL;
    Error error = { "" };
    CpuSet cpus = { 0 };
    char line[16];

    for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++)
        cpu_set_add(&cpus, cpu);
    if (waits_new(&waits, &cpus, &(WaitOptions){ 0 }, &error) < 0)
        errx(1, "%s", error.message);

    while (puts("") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof(line), stdin))
        waits_read(waits, MOST_THREADS, &(WaitListener){ .sum = print_sum });
    return 0;
}
