#pragma once

#include "core/host/identity.h"
#include "core/host/pmu.h"
#include "core/host/topology.h"

typedef ARRAY(Pmu *) Pmus;

/* What sysfs and procfs say about a machine at one moment. */
typedef struct Host {
    Arena arena;
    Sysfs *sysfs; /* its PMUs go on reading through this; after a shortage, read the host again */
    Topology topology;
    CpuIdentity identity;
    Pmus pmus;      /* those with an online CPU */
    Pmus core_pmus; /* none in most VMs; several on a hybrid CPU */
    bool nmi_watchdog, has_pmem;
    unsigned slots;   /* of the core type that the identity describes */
    uint64_t drivers; /* drivers_fingerprint(), from before the PMUs were read */
} Host;

/* `root` is "" for the running machine. `cpu_id`, if not NULL, overrides the CPU's identity. */
int host_read(Host **out, const char *root, const char *cpu_id, Error *error);
/* The same through a Sysfs like this one, whose snapshot is borrowed. */
int host_read_from(Host **out, const Sysfs *sysfs, const char *cpu_id, Error *error);

void host_free(Host *host);
DEFINE_CLEANUP(Host *, host_free)

Pmu *host_find_pmu(const Host *host, const char *name);

/* Says which setting and capability stand between this process and the counters, and what to do. */
void host_explain_permission(const Host *host, Error *error);

/* For a host that has no core PMU. */
void host_explain_missing_pmu(const Host *host, Error *error);
