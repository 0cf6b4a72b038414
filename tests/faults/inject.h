/* Stands between the whole process, libraries included, and libc: to fail calls, and to move the clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct Injector {
    bool armed;             /* only the daemon's calls count, and not the driver's own */
    bool lasting;           /* all calls after the chosen one fail too */
    bool plans_as_one_call; /* reading the settings and making the plans fails only as a whole */
    bool traces;            /* the chosen call prints its stack */
    bool rehearsing;        /* capabilities are not really dropped */
    long calls, fail_at;    /* the first call is number 1 */
    long allocations;       /* among the calls */
    const char *failed;     /* the name of the chosen call, once it has come */
    uint64_t skipped;       /* is added to the monotonic clock */
} Injector;

extern Injector injector;

/* A measure of the heap in use, which is good only for comparing. */
long heap_in_use(void);
