#pragma once

#include "core/base/buffer.h"

/* The most that the kernel can be built for. */
enum { CPU_LIMIT = 8192 };

/* CPU numbers, which may have gaps. A zeroed set is empty. */
typedef struct CpuSet {
    uint64_t words[CPU_LIMIT / 64];
} CpuSet;

#define FOR_EACH_CPU(cpu, set) \
    for (int cpu = cpu_set_next(set, 0); (cpu) >= 0; (cpu) = cpu_set_next(set, (cpu) + 1))

static inline void cpu_set_add(CpuSet *set, int cpu)
{
    set->words[cpu / 64] |= UINT64_C(1) << cpu % 64;
}

static inline void cpu_set_remove(CpuSet *set, int cpu)
{
    set->words[cpu / 64] &= ~(UINT64_C(1) << cpu % 64);
}

static inline bool cpu_set_has(const CpuSet *set, int cpu)
{
    return cpu >= 0 && cpu < CPU_LIMIT && set->words[cpu / 64] >> cpu % 64 & 1;
}

/* The lowest member that is `from` or more, or -1. */
int cpu_set_next(const CpuSet *set, int from);
/* One more than the highest member: the length of an array by CPU number. */
size_t cpu_set_end(const CpuSet *set);
size_t cpu_set_count(const CpuSet *set);
bool cpu_set_equal(const CpuSet *a, const CpuSet *b);
void cpu_set_unite(CpuSet *set, const CpuSet *other);
void cpu_set_intersect(CpuSet *set, const CpuSet *other);
void cpu_set_subtract(CpuSet *set, const CpuSet *other);

/* The kernel's list syntax, such as 0-3,8. An empty text is the empty set. */
int cpu_set_parse(CpuSet *set, const char *text);
void cpu_set_print(const CpuSet *set, Buffer *out);

/* The kernel's mask syntax, such as 00ff,ffff0000. */
int cpu_set_parse_mask(CpuSet *set, const char *text);

/* Where a thread may run; 0 is the caller. The set is empty on failure. */
int cpu_set_get_affinity(CpuSet *set, pid_t thread);
int cpu_set_confine_caller(const CpuSet *set);
