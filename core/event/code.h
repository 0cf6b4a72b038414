#pragma once

#include <linux/perf_event.h>

#include "core/host/pmu.h"

enum {
    EVENT_EXCLUDE_USER = 1 << 0,
    EVENT_EXCLUDE_KERNEL = 1 << 1,
    EVENT_EXCLUDE_HYPERVISOR = 1 << 2,
    EVENT_EXCLUDE_IDLE = 1 << 3,
    EVENT_EXCLUDE_HOST = 1 << 4,
    EVENT_EXCLUDE_GUEST = 1 << 5,
    EVENT_PINNED = 1 << 6,
    EVENT_EXCLUSIVE = 1 << 7,
    EVENT_SAMPLES_GROUP = 1 << 8, /* a clock that has the kernel read its group every few ticks */

    /* These say how a whole group is scheduled, and only its leader may carry them. */
    EVENT_GROUP_FLAGS = EVENT_PINNED | EVENT_EXCLUSIVE,
};

/* With KVM's mediated vPMU, no VM can start while any event would count guests. */
static inline uint32_t event_flags_required_by(const Pmu *pmu)
{
    return pmu->lent_to_guests ? EVENT_EXCLUDE_GUEST : 0;
}

/* user_time and system_time are counted by the scheduler, not by perf_event. */
#define EVENT_TYPE_CPU_TIME UINT32_MAX
enum { CPU_TIME_USER, CPU_TIME_SYSTEM, N_CPU_TIMES };

/* The most events in one group. */
enum { GROUP_LIMIT = 64 };

/* What the kernel needs to know to count an event. */
typedef struct EventCode {
    uint32_t type, flags;
    uint64_t config[PMU_CONFIGS];
} EventCode;

/* Whether it counts the nanoseconds for which it runs. */
static inline bool event_code_is_clock(const EventCode *code)
{
    return code->type == PERF_TYPE_SOFTWARE &&
           (code->config[0] == PERF_COUNT_SW_CPU_CLOCK || code->config[0] == PERF_COUNT_SW_TASK_CLOCK);
}

static inline bool event_code_equal(const EventCode *a, const EventCode *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}
