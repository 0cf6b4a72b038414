/*
 * The least that any sampler must do: sleep, and read each group.
 *
 *   bare-loop INTERVAL GROUPS EVENTS    opens the list of software EVENTS GROUPS times on every CPU
 */
#include <stdio.h>
#include <time.h>

#include "core/base/duration.h"
#include "core/event/generic.h"
#include "core/kernel/kernel.h"

int main(int argc, char **argv)
{
    static int leaders[CPU_LIMIT];
    EventCode codes[GROUP_LIMIT];
    size_t n_codes = 0, n_leaders = 0;
    GenericEvent event;
    uint64_t interval;
    CpuSet cpus;

    if (argc != 4 || duration_parse(argv[1], &interval) < 0 ||
        sysfs_read_cpus(&(Sysfs){ .root = "" }, &cpus, "/sys/devices/system/cpu/online") < 0)
        return 2;
    for (char *name;
         n_codes < GROUP_LIMIT && (name = strsep(&argv[3], ",")) && generic_event_find(name, &event);)
        codes[n_codes++] = event.code;

    /* In the daemon's order, which is the cheapest. */
    FOR_EACH_CPU(cpu, &cpus)
        for (long group = strtol(argv[2], NULL, 10); group > 0; group--) {
            int fds[GROUP_LIMIT] = { 0 };
            if (n_leaders == ELEMENTS(leaders) ||
                kernel_open_group(&linux_kernel, codes, n_codes, ON_CPU(cpu), false, fds) < 0 ||
                linux_kernel.set_enabled(&linux_kernel, fds[0], true) < 0) {
                perror("bare-loop");
                return 1;
            }
            leaders[n_leaders++] = fds[0];
        }

    for (uint64_t due = monotonic_now() + interval;; due += interval) {
        GroupReading reading;

        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){ (time_t)(due / SECOND), (long)(due % SECOND) }, NULL);
        for (size_t i = 0; i < n_leaders; i++)
            if (read(leaders[i], &reading, sizeof(reading)) != (ssize_t)group_reading_size(n_codes))
                return 1;
    }
}
