#include "core/host/host.h"

#include <linux/capability.h>
#include <stdio.h>

#include "core/base/file.h"
#include "core/base/text.h"

static int read_pmus(Host *host)
{
    char directory[PATH_MAX];
    Strings names = { 0 };

    snprintf(directory, sizeof(directory), "%s/sys/bus/event_source/devices", host->root);
    int r = file_list(&host->arena, &names, "%s", directory);
    if (r < 0 && r != -ENOENT)
        return r;

    FOR_EACH(name, names) {
        Pmu *pmu;
        r = pmu_read(&pmu, &host->arena, directory, *name, &host->topology.online);
        if (r == -ENOMEM)
            return r;
        if (r < 0 || cpu_set_count(&pmu->cpus) == 0)
            continue;
        if (array_push(&host->arena, &host->pmus, pmu) < 0 ||
            (pmu->kind == PMU_CORE && array_push(&host->arena, &host->core_pmus, pmu) < 0))
            return -ENOMEM;
    }
    return 0;
}

/* Unlike Intel's, Arm's core types each have an id of their own. */
static void mark_other_models(const Host *host)
{
    CpuIdentity first, other;

    cpu_identity_read(&first, host->root, cpu_set_next(&host->topology.online, 0), NULL);
    FOR_EACH(pmu, host->core_pmus) {
        cpu_identity_read(&other, host->root, cpu_set_next(&(*pmu)->cpus, 0), NULL);
        (*pmu)->other_model = !text_equal(first.id, other.id);
    }
}

int host_read(Host **out, const char *root, const char *cpu_id, Error *error)
{
    CLEANUP(host_freep) Host *host = calloc(1, sizeof(*host));
    if (!host)
        return -ENOMEM;
    host->root = arena_strdup(&host->arena, root);
    if (!host->root)
        return -ENOMEM;

    int r = topology_read(&host->topology, &host->arena, root);
    if (r < 0)
        return error_set(error, r, "cannot read %s/sys/devices/system/cpu: %s", root, strerror(-r));
    r = read_pmus(host);
    if (r < 0)
        return error_set(error, r, "cannot read %s/sys/bus/event_source: %s", root, strerror(-r));

    cpu_identity_read(&host->identity, root, cpu_set_next(&host->topology.online, 0), cpu_id);
    host->nmi_watchdog = file_read_number(0, "%s/proc/sys/kernel/nmi_watchdog", root) > 0;
    host->has_pmem = file_exists("%s/sys/firmware/acpi/tables/NFIT", root);
    if (host->core_pmus.n > 0) {
        int64_t slots = file_read_number(0, "%s/caps/slots", host->core_pmus.items[0]->path);
        host->slots = slots > 0 && slots <= INT_MAX ? (unsigned)slots : 0;
    }
    if (host->core_pmus.n > 1)
        mark_other_models(host);

    *out = STEAL(host);
    return 0;
}

void host_free(Host *host)
{
    if (!host)
        return;
    arena_done(&host->arena);
    free(host);
}

Pmu *host_find_pmu(const Host *host, const char *name)
{
    FOR_EACH(pmu, host->pmus)
        if (text_equal((*pmu)->name, name))
            return *pmu;
    return NULL;
}

static uint64_t effective_capabilities(const Host *host)
{
    char status[4096];

    file_read_text(status, sizeof(status), "%s/proc/self/status", host->root);
    const char *line = strstr(status, "CapEff:");
    return line ? strtoull(line + strlen("CapEff:"), NULL, 16) : 0;
}

void host_explain_permission(const Host *host, Error *error)
{
    int paranoid = (int)file_read_number(2, "%s/proc/sys/kernel/perf_event_paranoid", host->root);
    uint64_t held = effective_capabilities(host);
    bool admin = held >> CAP_SYS_ADMIN & 1, perfmon = held >> CAP_PERFMON & 1;

    error_format(error, "permission denied: kernel.perf_event_paranoid is %d", paranoid);
    if (paranoid > 2 && !admin)
        error_append(error,
                     ", and at that level the process needs CAP_SYS_ADMIN, which it lacks; grant it, or "
                     "grant CAP_PERFMON and run 'sysctl kernel.perf_event_paranoid=2'");
    else if (paranoid > 0 && !admin && !perfmon)
        error_append(error,
                     ", and the process lacks CAP_PERFMON; grant it (AmbientCapabilities=CAP_PERFMON in "
                     "a unit), run as root, or run 'sysctl kernel.perf_event_paranoid=0'");
    else
        error_append(error, ", which this process should satisfy; CAP_PERFMON does not count inside a user "
                            "namespace, and seccomp or a security module may forbid perf_event_open");
}
