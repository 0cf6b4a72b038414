/*
 * periodic-load PERIOD_MS PERCENT SECONDS [kernel]: spins for that share of each period, and sleeps for the
 * rest. With `kernel` it spins in the kernel, which has other top-down shares in the x86 guest.
 */
#include <err.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

static int64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void spin(int in_kernel)
{
    static char bytes[1 << 16];

    if (in_kernel && getrandom(bytes, sizeof(bytes), 0) < 0)
        err(1, "getrandom");
    for (volatile int i = 0; !in_kernel && i < 10000; i++)
        continue;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: periodic-load PERIOD_MS PERCENT SECONDS [kernel]");
    int64_t period = strtoll(argv[1], NULL, 10) * 1000000, busy = period * strtoll(argv[2], NULL, 10) / 100;
    int64_t start = now(), end = start + strtoll(argv[3], NULL, 10) * 1000000000;

    for (; start < end; start += period) {
        struct timespec next = { (start + period) / 1000000000, (start + period) % 1000000000 };

        while (now() < start + busy)
            spin(argc > 4);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
    }
    return 0;
}
