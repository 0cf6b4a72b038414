#include "core/kernel/kernel_time.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <sys/mman.h>

#include "core/base/duration.h"
#include "core/kernel/cpu_times.h"

#define WRAP 18446744073.0 /* 2^64 ns */

/* Up to `n` are busy, and the kernel books that in whole ticks, up to 3 s late. */
Test(kernel_time, true_times_are_kept_however_late_they_are_booked)
{
    unsigned short state[3] = { 1, 2, 3 };

    for (int trial = 0; trial < 200; trial++) {
        double n = (double)(1 + nrand48(state) % 64), load = fmin(2 * erand48(state), 1);
        double truth = 1e6, booked = truth, total = 0;
        uint64_t now = SECOND, booked_at = now;
        KernelTime time = { 0 };

        kernel_time_advance(&time, booked, now, n);
        for (int i = 0; i < 1000; i++) {
            uint64_t elapsed = (uint64_t)(1 + nrand48(state) % 200) * MILLISECOND;

            now += elapsed;
            truth += n * load * (double)elapsed / SECOND;
            if (now - booked_at > 3 * SECOND || erand48(state) < 0.1) {
                booked = floor(truth * 100) / 100;
                booked_at = now;
            }
            total += kernel_time_advance(&time, booked, now, n);
        }
        cr_assert_float_eq(total, booked - 1e6, 1e-3);
    }
}

Test(kernel_time, a_leap_either_way_costs_only_its_own_interval)
{
    static const double leaps[] = { WRAP, 3600, 30, -1, -3600, -WRAP };
    unsigned short state[3] = { 4, 5, 6 };
    KernelTime time = { 0 };
    double reading = 5000;

    kernel_time_advance(&time, reading, SECOND, 4);
    for (uint64_t i = 2; i < 2000; i++) {
        double step = 0.5 * erand48(state);
        double leap = erand48(state) < 0.1 ? leaps[(size_t)nrand48(state) % ELEMENTS(leaps)] : 0;

        reading += step + leap;
        double taken = kernel_time_advance(&time, reading, i * SECOND, 4);
        cr_assert(leap != 0 ? isnan(taken) : fabs(taken - step) < 1e-3, "%g for %g and %g", taken, step,
                  leap);
    }
}

Test(kernel_time, small_leaps_do_not_add_up_to_more_than_there_was)
{
    KernelTime time = { 0 };
    double total = 0;

    for (unsigned i = 0; i <= 1000; i++)
        total += fmax(kernel_time_advance(&time, 0.2 * i, SECOND + 100 * MILLISECOND * i, 1), 0);
    cr_assert(total > 0 && total < 102);
}

static void show(CpuTimes *times, int file, uint64_t now, long long user, long long steal)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    cr_assert(ftruncate(file, 0) == 0 && lseek(file, 0, SEEK_SET) == 0);
    dprintf(file, "cpu  0\ncpu0 %lld 0 7 0 0 0 0 %lld 0 0\ncpu1 0 0 0 0 0 0 0 %lld 0 0\nprocesses 42\n", user,
            steal, (long long)(now / SECOND));
    cr_assert_eq(cpu_times_refresh(times, path, now), 0);
}

Test(kernel_time, a_leap_in_proc_stat_spoils_neither_another_time_nor_another_cpu)
{
    CLEANUP(closep) int file = memfd_create("stat", MFD_CLOEXEC);
    CLEANUP(cpu_times_done) CpuTimes times = { 0 };
    const uint64_t tick = 10 * MILLISECOND;

    show(&times, file, 1 * SECOND, 9000, 40);
    show(&times, file, 2 * SECOND, 9050, 1844674000000);
    show(&times, file, 3 * SECOND, 100, 1844674000030);
    show(&times, file, 4 * SECOND, 120, 1844674000031);

    const CpuTime *first = &times.by_cpu[0], *second = &times.by_cpu[1];
    cr_expect(first->stolen == 31 * tick && first->steal_leapt_at == 2 * SECOND);
    cr_expect(first->busy == 70 * tick && first->events[CPU_TIME_USER] == 70 * tick);
    cr_expect(first->work_leapt_at == 3 * SECOND);
    cr_expect(second->stolen == 3 * tick && second->steal_leapt_at == 0 && times.n_forks == 42);
}
