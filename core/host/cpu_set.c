#include "core/host/cpu_set.h"

#include <ctype.h>
#include <sched.h>

int cpu_set_next(const CpuSet *set, int from)
{
    for (; from < CPU_LIMIT; from = (from / 64 + 1) * 64) {
        uint64_t rest = set->words[from / 64] >> from % 64;
        if (rest)
            return from + __builtin_ctzll(rest);
    }
    return -1;
}

size_t cpu_set_end(const CpuSet *set)
{
    for (size_t i = ELEMENTS(set->words); i > 0; i--)
        if (set->words[i - 1])
            return 64 * i - (size_t)__builtin_clzll(set->words[i - 1]);
    return 0;
}

size_t cpu_set_count(const CpuSet *set)
{
    size_t n = 0;
    for (size_t i = 0; i < ELEMENTS(set->words); i++)
        if (set->words[i])
            n += (size_t)__builtin_popcountll(set->words[i]);
    return n;
}

bool cpu_set_equal(const CpuSet *a, const CpuSet *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

void cpu_set_unite(CpuSet *set, const CpuSet *other)
{
    for (size_t i = 0; i < ELEMENTS(set->words); i++)
        set->words[i] |= other->words[i];
}

void cpu_set_intersect(CpuSet *set, const CpuSet *other)
{
    for (size_t i = 0; i < ELEMENTS(set->words); i++)
        set->words[i] &= other->words[i];
}

void cpu_set_subtract(CpuSet *set, const CpuSet *other)
{
    for (size_t i = 0; i < ELEMENTS(set->words); i++)
        set->words[i] &= ~other->words[i];
}

/* Reads a CPU number and the blanks around it; -1 if there is none. */
static int take_number(const char **text)
{
    const char *start = *text + strspn(*text, " \t\n");
    char *end;

    if (!isdigit((unsigned char)*start))
        return -1;
    unsigned long number = strtoul(start, &end, 10);
    *text = end + strspn(end, " \t\n");
    return number < CPU_LIMIT ? (int)number : -1;
}

int cpu_set_parse(CpuSet *set, const char *text)
{
    CpuSet parsed = { 0 };

    for (bool more = text[strspn(text, " \t\n")]; more; more = *text++ == ',') {
        int first = take_number(&text), last = first;
        if (*text == '-') {
            text++;
            last = take_number(&text);
        }
        if (first < 0 || last < first || (*text && *text != ','))
            return -EINVAL;
        for (int cpu = first; cpu <= last; cpu++)
            cpu_set_add(&parsed, cpu);
    }
    *set = parsed;
    return 0;
}

void cpu_set_print(const CpuSet *set, Buffer *out)
{
    const char *separator = "";

    FOR_EACH_CPU(cpu, set) {
        if (!cpu_set_has(set, cpu - 1))
            buffer_printf(out, "%s%d", separator, cpu);
        else if (!cpu_set_has(set, cpu + 1))
            buffer_printf(out, "-%d", cpu);
        separator = ",";
    }
}

int cpu_set_parse_mask(CpuSet *set, const char *text)
{
    static const char digits[] = "0123456789abcdef";
    int lowest_cpu = 0;

    *set = (CpuSet){ 0 };
    if (text[strspn(text, "0123456789abcdef,")])
        return -EINVAL;

    for (size_t i = strlen(text); i-- > 0 && lowest_cpu < CPU_LIMIT;) {
        if (text[i] == ',')
            continue;
        set->words[lowest_cpu / 64] |= (uint64_t)(strchr(digits, text[i]) - digits) << lowest_cpu % 64;
        lowest_cpu += 4;
    }
    return 0;
}

typedef cpu_set_t AffinityMask[CPU_LIMIT / CPU_SETSIZE];

int cpu_set_get_affinity(CpuSet *set, pid_t thread)
{
    AffinityMask mask;

    *set = (CpuSet){ 0 };
    if (sched_getaffinity(thread, sizeof(mask), mask) < 0)
        return negative_errno();
    for (int cpu = 0, left = CPU_COUNT_S(sizeof(mask), mask); left > 0; cpu++)
        if (CPU_ISSET_S(cpu, sizeof(mask), mask)) {
            cpu_set_add(set, cpu);
            left--;
        }
    return 0;
}

int cpu_set_confine_caller(const CpuSet *set)
{
    AffinityMask mask = { 0 };

    FOR_EACH_CPU(cpu, set)
        CPU_SET_S(cpu, sizeof(mask), mask);
    return sched_setaffinity(0, sizeof(mask), mask) < 0 ? negative_errno() : 0;
}
