/*
 * ping-pong FOLDER FOLDER [BATCHES [PAGES]]: two processes, one in each of these cgroups, pass a byte to and
 * fro, 200 times in a batch. Run on one CPU, each pass is a task switch. Prints the nanoseconds for one, from
 * the median batch. Before each batch, the first causes that many page faults.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/bench/join_cgroup.h"
#include "tests/scenarios/touch_pages.h"

enum { ROUND_TRIPS = 200 };

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void echo(int in, int out)
{
    char byte;

    while (read(in, &byte, 1) == 1 && write(out, &byte, 1) == 1)
        continue;
}

static double time_a_switch(int in, int out)
{
    double start = now();
    char byte = 0;

    for (int i = 0; i < ROUND_TRIPS; i++)
        if (write(out, &byte, 1) != 1 || read(in, &byte, 1) != 1)
            errx(1, "the other process has ended");
    return (now() - start) / (2 * ROUND_TRIPS);
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    int ping[2], pong[2];

    if (argc < 3)
        errx(2, "usage: ping-pong FOLDER FOLDER [BATCHES [PAGES]]");
    if (pipe(ping) < 0 || pipe(pong) < 0)
        err(1, "pipe");
    pid_t child = fork();
    if (child < 0)
        err(1, "fork");
    close(child ? pong[1] : ping[1]);
    join_cgroup(argv[child ? 1 : 2]);
    if (child == 0) {
        echo(ping[0], pong[1]);
        return 0;
    }

    size_t batches = argc > 3 ? strtoul(argv[3], NULL, 10) : 500;
    double *times = calloc(batches + 1, sizeof(*times));
    if (!times)
        err(1, "calloc");
    for (size_t i = 0; i < batches; i++) {
        if (argc > 4)
            touch_pages(strtoul(argv[4], NULL, 10));
        times[i] = time_a_switch(pong[0], ping[1]);
    }
    close(ping[1]);
    waitpid(child, NULL, 0);
    qsort(times, batches, sizeof(*times), compare_times);
    printf("%.1f\n", times[batches / 2]);
    free(times);
    return 0;
}
