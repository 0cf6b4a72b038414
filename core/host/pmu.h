#pragma once

#include "core/base/error.h"
#include "core/base/map.h"
#include "core/host/sysfs.h"

#define PMU_DIRECTORY "/sys/bus/event_source/devices"

typedef enum PmuKind {
    PMU_CORE,   /* a CPU's own hardware counters */
    PMU_UNCORE, /* counters that several CPUs share, reached through one of them */
    PMU_FREE,   /* per CPU, with no counters to run out of: software, tracepoint, msr */
} PmuKind;

enum { PMU_CONFIGS = 3 };

/* A directory in PMU_DIRECTORY. Its formats and events are read when first needed. */
typedef struct Pmu {
    Arena *arena;
    Sysfs *sysfs;
    const char *name, *path;
    const char *alias;      /* another name, or NULL */
    const char *identifier; /* what a catalog's Compat is matched with, or NULL */
    const char *family;     /* the name without its instance number */
    uint32_t type;
    PmuKind kind;
    CpuSet cpus;       /* where events are opened */
    bool is_narrowed;  /* a copy for an event with a cpu= term, which has only some of the CPUs */
    uint64_t rotation; /* how long a group stays on the counters while others wait */

    /* These are for core PMUs. */
    const char *cpu_id;
    bool other_model;    /* the host's CPU id, and so its catalog, does not describe this core type */
    unsigned slots;      /* arm64's issue width, or 0 */
    bool lent_to_guests; /* KVM hands it to its guests, so only the host can be counted */

    bool formats_read, events_read;
    Map formats;
    Strings format_names, event_names;
} Pmu;

int pmu_read(Pmu **out, Arena *arena, Sysfs *sysfs, const char *name, const CpuSet *online);

/* Whether a name from a catalog or a user, such as "imc" or "uncore_imc_*", covers this PMU. */
bool pmu_matches(const Pmu *pmu, const char *pattern);

/* Whether the pattern names just this PMU, instance number included. */
bool pmu_is_named(const Pmu *pmu, const char *pattern);

/* Replaces the bits that a term stands for. -ENOENT: no such term; -ERANGE: the value is too wide. */
int pmu_set_term(Pmu *pmu, uint64_t config[PMU_CONFIGS], const char *term, uint64_t value, Error *error);
int pmu_has_term(Pmu *pmu, const char *term);

/* Whether any of the bits that a term stands for is set. */
bool pmu_term_is_set(Pmu *pmu, const uint64_t config[PMU_CONFIGS], const char *term);

int pmu_list_events(Pmu *pmu, const Strings **names);

/* Finds an event in any letter case. -ENOENT: none; -EOPNOTSUPP: it is a reading, not a count. */
int pmu_find_event(Pmu *pmu, const char *name, char *terms, size_t size);

/* What the driver says that a count of one of its events has to be multiplied by. */
double pmu_event_scale(const Pmu *pmu, const char *name);

/* The unit that this gives, such as Joules; -ENOENT if it has none. */
int pmu_event_unit(const Pmu *pmu, const char *name, char *unit, size_t size);
