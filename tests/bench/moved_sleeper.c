/*
 * moved-sleeper CPU CPU: a process runs beside a busy one on the first CPU for more than its share, and goes
 * to sleep. From Linux 6.12 it then stays on the run queue for a while, and meanwhile we move it to the
 * second.
 *
 * Prints three times in seconds: for how long it was awake, and its waiting by the BPF program and by
 * schedstat.
 */
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "core/base/duration.h"
#include "core/base/file.h"
#include "core/source/scheduler/waits.h"

enum { ROUNDS = 4, NICENESS = 10, SLEEP_MICROSECONDS = 150000, MOST_THREADS = 1 << 22 };

static int wake_ups[2], replies[2];

static void pin(pid_t pid, int cpu)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET((size_t)cpu, &cpus);
    if (sched_setaffinity(pid, sizeof(cpus), &cpus) < 0)
        err(1, "CPU %d", cpu);
}

static void spin(void)
{
    for (;;)
        continue;
}

static void work_when_woken(void)
{
    char byte;

    setpriority(PRIO_PROCESS, 0, NICENESS);
    while (read(wake_ups[0], &byte, 1) == 1) {
        uint64_t end = monotonic_now() + SECOND / 1000;

        while (monotonic_now() < end)
            continue;
        if (write(replies[1], &byte, 1) != 1)
            return;
    }
}

static pid_t start(void (*function)(void), int cpu)
{
    pid_t pid = fork();

    if (pid < 0)
        err(1, "fork");
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        function();
        _exit(0);
    }
    pin(pid, cpu);
    return pid;
}

/* What follows the key in one of its files. It lasts until the next call. */
static const char *read_after(pid_t pid, const char *file, const char *key)
{
    static char text[2048];

    if (file_read_text(text, sizeof(text), "/proc/%d/%s", pid, file) < 0 || !strstr(text, key))
        errx(1, "cannot read %s", file);
    return strstr(text, key) + strlen(key);
}

static double waiting_by_schedstat(pid_t pid)
{
    return strtod(read_after(pid, "schedstat", " "), NULL) / SECOND;
}

/* Returns how long it took until it was asleep again. */
static double wake(pid_t sleeper)
{
    uint64_t began_at = monotonic_now();
    char byte = 0;

    if (write(wake_ups[1], &byte, 1) != 1 || read(replies[0], &byte, 1) != 1)
        errx(1, "the sleeper has ended");
    while (read_after(sleeper, "stat", ") ")[0] != 'S')
        continue;
    return (double)(monotonic_now() - began_at) / SECOND;
}

static void add_waiting(void *context, const WaitSum *sum)
{
    if (sum->victim == WAIT_PROCESS && sum->kind >= WAIT_DISPLACED && sum->kind <= WAIT_THROTTLED)
        *(double *)context += sum->amount;
}

int main(int argc, char **argv)
{
    CLEANUP(waits_freep) Waits *waits = NULL;
    Error error = { "" };
    CpuSet cpus = { 0 };

    if (argc != 3)
        errx(2, "usage: moved-sleeper CPU CPU");
    if (pipe(wake_ups) < 0 || pipe(replies) < 0)
        err(1, "pipe");
    int busy_cpu = (int)strtol(argv[1], NULL, 10), other_cpu = (int)strtol(argv[2], NULL, 10);
    pin(0, other_cpu);
    pid_t sleeper = start(work_when_woken, busy_cpu);
    wake(sleeper);

    cpu_set_add(&cpus, busy_cpu);
    cpu_set_add(&cpus, other_cpu);
    if (waits_new(&waits, &cpus, &(WaitOptions){ .process = sleeper }, &error) < 0)
        errx(1, "%s", error.message);

    pid_t busy = start(spin, busy_cpu);
    double awake = 0, waiting = 0, before = waiting_by_schedstat(sleeper);
    const WaitListener listener = { .sum = add_waiting, .context = &waiting };
    for (int round = 0; round < ROUNDS; round++) {
        pin(sleeper, busy_cpu);
        awake += wake(sleeper);
        pin(sleeper, other_cpu);
        waits_read(waits, MOST_THREADS, &listener);
        usleep(SLEEP_MICROSECONDS);
        awake += wake(sleeper);
    }
    waits_read(waits, MOST_THREADS, &listener);
    printf("%f %f %f\n", awake, waiting, waiting_by_schedstat(sleeper) - before);

    kill(busy, SIGKILL);
    kill(sleeper, SIGKILL);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
