/* Keeps each subject's `partly_measured` up to date: whether it may run on CPUs that are left out. */
#include "core/host/sysfs.h"
#include "core/subject/registry_internal.h"

enum { INSPECTED_PER_SWEEP = 16 };

static bool has_left_cpus_out(const Registry *registry)
{
    return cpu_set_next(&registry->cpus_left_out, 0) >= 0;
}

/* Without a cpuset of its own or of an ancestor, it may run anywhere. A task may change its affinity. */
static bool may_run_on_cpus_left_out(const Registry *registry, const RegistryEntry *entry)
{
    Sysfs files = { .root = "" };
    CpuSet allowed;

    for (const CgroupNode *node = entry->node; node; node = node->parent) {
        if (sysfs_read_cpus(&files, &allowed, "%s/cpuset.cpus.effective", node->directory) == 0) {
            cpu_set_intersect(&allowed, &registry->cpus_left_out);
            return cpu_set_next(&allowed, 0) >= 0;
        }
    }
    return true;
}

void registry_inspect(const Registry *registry, RegistryEntry *entry)
{
    /* A place is its measured CPUs, and a cgroup that is gone stays as it was. */
    if (entry->subject.kind == SUBJECT_PLACE || entry->presence != PRESENCE_LIVE)
        return;
    entry->subject.partly_measured = has_left_cpus_out(registry) && may_run_on_cpus_left_out(registry, entry);
}

/* No event tells of a change in an effective cpuset. */
void registry_inspect_some(Registry *registry)
{
    for (size_t i = 0; i < INSPECTED_PER_SWEEP && has_left_cpus_out(registry); i++) {
        RegistryEntry *entry = registry_next(registry, registry->next_to_inspect);

        registry->next_to_inspect = entry ? entry->index + 1 : 0;
        if (!entry)
            return;
        registry_inspect(registry, entry);
    }
}

void registry_leave_out_cpus(Registry *registry, const CpuSet *cpus)
{
    registry->cpus_left_out = *cpus;
    FOR_EACH_ENTRY(entry, registry)
        registry_inspect(registry, entry);
}
