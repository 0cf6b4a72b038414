/*
 * A kernel on a virtual clock that misbehaves at random, and knows what really happened.
 *
 * An event occurs weight × load times a nanosecond. Both are whole numbers, so true counts are exact.
 */
#pragma once

#include "core/base/duration.h"
#include "core/kernel/kernel.h"

/* The events are r1 to r7, and then one of software, which needs no counter. */
enum { N_CPUS = 8, N_EVENTS = 8, SOFTWARE_EVENT = N_EVENTS - 1, N_COUNTERS = 4, MOST_LOAD = 9 };

/* A bit for each CPU, or for each event. */
typedef unsigned Mask;

#define HAS(mask, bit) (((mask) >> (bit)&1U) != 0)
#define FOR_EACH_BIT(bit, mask)                 \
    for (int bit = 0; (mask) >> (bit); (bit)++) \
        if (HAS(mask, bit))
#define ALL_CPUS ((1U << N_CPUS) - 1)
#define ALL_EVENTS ((1U << N_EVENTS) - 1)

typedef enum Contention { UNCONTENDED, MULTIPLEXED, STARVED, N_CONTENTIONS } Contention;

/* What happened on one CPU since the counters were last read. */
typedef struct Truth {
    unsigned least_load, most_load;
    uint64_t alive;   /* the time until the CPU went offline, or all of it */
    uint64_t work;    /* load × time, over that */
    Mask ran, missed; /* the events that had a counter at some time, and those that lacked one at some time */
    uint64_t running[N_EVENTS]; /* each event's time on the counters, in all of its groups */
    bool unplugged, began_with_dead_groups;
} Truth;

typedef struct WorldCpu {
    unsigned load;
    Contention contention;
    unsigned shaken; /* a call has failed, so counts may be missing from this many more samples */
    Truth truth;
} WorldCpu;

typedef struct World {
    Kernel kernel;
    uint64_t now, span_began;
    WorldCpu cpus[N_CPUS];
    Mask online;
    unsigned held;       /* counters that another program pins */
    unsigned budget;     /* that the engine has to keep within, or 0 */
    unsigned fault_odds; /* one call in so many fails, or none if 0 */
    bool probing;        /* what is opened now is the planner's */
    uint64_t faults;
} World;

extern World world;

void world_begin(uint64_t seed);
void world_advance(uint64_t duration);

/* The counters have been read, or have a new baseline: each Truth starts again. */
void world_begin_span(void);

void world_unplug(int cpu);

/* As dup() does, for a descriptor store. */
void world_hold(int fd);
size_t world_count_descriptors(void);
bool world_has_dead_groups(int cpu);

/* Whether every group on the CPU has had its counters in this span. */
bool world_all_groups_ran(int cpu);

const char *event_name(int event);
unsigned event_weight(int event, int cpu);

uint64_t random_below(uint64_t limit);

static inline bool one_in(uint64_t odds)
{
    return random_below(odds) == 0;
}

/* main.c. Says how to replay the run, and exits. */
_Noreturn void fail(const char *format, ...) PRINTF(1, 2);
void trace(const char *format, ...) PRINTF(1, 2);

#define REQUIRE(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
