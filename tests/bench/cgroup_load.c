/* cgroup-load STEP...: known work in cgroups. It takes the steps in turn:
 *
 *   join=FOLDER   move to that cgroup
 *   touch=N       cause N page faults
 *   hold          let no ordinary task have this CPU. That starves other tests, so it is for `alone` ones
 *   spin          print a line, and be busy until a byte or the end of the input comes
 *   tick=MS       print a line, and wake up that often until the end of the input
 */
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/join_cgroup.h"
#include "tests/scenarios/touch_pages.h"

static void announce(void)
{
    if (write(STDOUT_FILENO, "\n", 1) != 1)
        err(1, "write");
}

static int has_input(int milliseconds)
{
    return poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, milliseconds) != 0;
}

/* Where it is allowed, real-time priority keeps a busy machine's other tasks off the CPU. */
static void hold(void)
{
    (void)sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 });
}

static void spin(void)
{
    char byte;

    announce();
    while (!has_input(0))
        continue;
    if (read(STDIN_FILENO, &byte, 1) < 0)
        err(1, "read");
}

static void tick(int milliseconds)
{
    announce();
    while (!has_input(milliseconds))
        continue;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        char *value = argv[i];
        const char *step = strsep(&value, "=");

        if (value && strcmp(step, "join") == 0)
            join_cgroup(value);
        else if (value && strcmp(step, "touch") == 0)
            touch_pages(strtoul(value, NULL, 10));
        else if (value && strcmp(step, "tick") == 0)
            tick((int)strtol(value, NULL, 10));
        else if (strcmp(step, "hold") == 0)
            hold();
        else if (strcmp(step, "spin") == 0)
            spin();
        else
            errx(2, "unknown step %s", step);
    }
    return 0;
}
