/*
 * periodic-load [--wait] PERIOD_MS PERCENT SECONDS [user|kernel [SEED]]: spins for that share of each period,
 * and sleeps for the rest. The kernel has another IPC and other top-down shares in the x86 guest. With a
 * seed, it begins at a random point of the period, and each sleep lasts from half to one and a half times as
 * long. With --wait, it begins at the end of its input.
 */
#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

static int64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void spin(bool in_kernel)
{
    static char bytes[1 << 13];

    if (in_kernel && getrandom(bytes, sizeof(bytes), 0) < 0)
        err(1, "getrandom");
    for (volatile int i = 0; !in_kernel && i < 10000; i++)
        continue;
}

static void sleep_until(int64_t time)
{
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                    &(struct timespec){ time / 1000000000, time % 1000000000 }, NULL);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--wait") == 0) {
        while (getchar() != EOF)
            continue;
        argc--;
        argv++;
    }
    if (argc < 4)
        errx(2, "usage: periodic-load [--wait] PERIOD_MS PERCENT SECONDS [user|kernel [SEED]]");
    double period = strtod(argv[1], NULL) * 1e6, busy = period * strtod(argv[2], NULL) / 100;
    int64_t start = now(), end = start + (int64_t)(strtod(argv[3], NULL) * 1e9);
    bool in_kernel = argc > 4 && strcmp(argv[4], "kernel") == 0, varies = argc > 5;

    if (varies) {
        srand48(strtol(argv[5], NULL, 10));
        start += (int64_t)((period - busy) * drand48());
    }
    while (start < end) {
        sleep_until(start);
        while (now() < start + (int64_t)busy)
            spin(in_kernel);
        start += (int64_t)(busy + (period - busy) * (varies ? 0.5 + drand48() : 1));
    }
    sleep_until(end);
    return 0;
}
