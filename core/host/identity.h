#pragma once

#include "core/base/text.h"
#include "core/host/sysfs.h"

/* What kind of processor this is, from procfs and sysfs. */
typedef struct CpuIdentity {
    char id[128];         /* as a catalog's mapfile spells it; empty if unknown */
    char model_name[128]; /* for people; may be empty */
    double tsc_hertz;     /* 0 off Intel */
    bool virtualized;     /* known on x86 only */
} CpuIdentity;

/* `override` takes the place of the id unless it is NULL or empty. */
void cpu_identity_read(CpuIdentity *identity, Sysfs *sysfs, int first_cpu, const char *override);

static inline bool cpu_id_is_amd(const char *id)
{
    return text_after(id, "AuthenticAMD") || text_after(id, "HygonGenuine");
}

/* As pattern_match(), for a mapfile's pattern. An arm64 MIDR is compared by its fields. */
int cpu_id_match(const char *id, const char *pattern);
