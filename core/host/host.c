#include "core/host/host.h"

#include <linux/capability.h>

#include "core/base/text.h"
#include "core/host/drivers.h"

static int read_pmus(Host *host)
{
    Strings names = { 0 };

    int r = sysfs_list(host->sysfs, &host->arena, &names, PMU_DIRECTORY);
    if (r < 0 && r != -ENOENT)
        return r;

    FOR_EACH(name, names) {
        Pmu *pmu;
        r = pmu_read(&pmu, &host->arena, host->sysfs, *name, &host->topology.online);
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
static int describe_core_types(Host *host)
{
    bool lent_to_guests = drivers_lend_pmu_to_guests(host->sysfs);
    CpuIdentity first = { 0 }, own = { 0 };

    if (host->core_pmus.n > 1)
        cpu_identity_read(&first, host->sysfs, cpu_set_next(&host->topology.online, 0), NULL);
    FOR_EACH(item, host->core_pmus) {
        Pmu *pmu = *item;

        if (host->core_pmus.n > 1)
            cpu_identity_read(&own, host->sysfs, cpu_set_next(&pmu->cpus, 0), NULL);
        pmu->lent_to_guests = lent_to_guests;
        pmu->other_model = !text_equal(first.id, own.id);
        pmu->cpu_id = arena_strdup(&host->arena, pmu->other_model ? own.id : host->identity.id);
        if (!pmu->cpu_id)
            return -ENOMEM;
        if (!pmu->other_model)
            host->slots = pmu->slots;
    }
    return 0;
}

/*
 * RAPL has one energy counter for each of AMD's packages, and for each of Intel's dies. Some kernels list
 * more CPUs than that, which would all read the same counter.
 */
static void narrow_power_pmu(const Host *host)
{
    Pmu *power = host_find_pmu(host, "power");
    bool per_die = !cpu_id_is_amd(host->identity.id);
    CpuSet repeated = { 0 };

    if (!power || power->kind != PMU_UNCORE)
        return;
    FOR_EACH(cpu, host->topology.cpus) {
        if (!cpu_set_has(&power->cpus, cpu->number))
            continue;
        for (const Cpu *earlier = host->topology.cpus.items; earlier < cpu; earlier++)
            if (cpu_set_has(&power->cpus, earlier->number) && earlier->socket == cpu->socket &&
                (!per_die || earlier->die == cpu->die))
                cpu_set_add(&repeated, cpu->number);
    }
    cpu_set_subtract(&power->cpus, &repeated);
}

int host_read(Host **out, const char *root, const char *cpu_id, Error *error)
{
    return host_read_from(out, &(Sysfs){ .root = root }, cpu_id, error);
}

int host_read_from(Host **out, const Sysfs *sysfs, const char *cpu_id, Error *error)
{
    const char *root = sysfs->root;
    CLEANUP(host_freep) Host *host = calloc(1, sizeof(*host));
    if (!host)
        return -ENOMEM;
    host->sysfs = arena_copy(&host->arena, sysfs, 1, sizeof(Sysfs));
    if (!host->sysfs || arena_adopt(&host->arena, &host->sysfs->root) < 0)
        return -ENOMEM;

    int r = topology_read(&host->topology, &host->arena, host->sysfs);
    if (r < 0)
        return error_set(error, r, "cannot read %s/sys/devices/system/cpu: %s", root, strerror(-r));
    host->drivers = drivers_fingerprint(host->sysfs);
    r = read_pmus(host);
    if (r < 0)
        return error_set(error, r, "cannot read %s/sys/bus/event_source: %s", root, strerror(-r));

    cpu_identity_read(&host->identity, host->sysfs, cpu_set_next(&host->topology.online, 0), cpu_id);
    host->nmi_watchdog = sysfs_read_number(host->sysfs, 0, "/proc/sys/kernel/nmi_watchdog") > 0;
    host->has_pmem = sysfs_exists(host->sysfs, "/sys/firmware/acpi/tables/NFIT");
    narrow_power_pmu(host);
    r = describe_core_types(host);
    if (r < 0)
        return r;
    if (host->sysfs->shortage < 0)
        return host->sysfs->shortage;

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

    sysfs_read_text(host->sysfs, status, sizeof(status), "/proc/self/status");
    const char *line = strstr(status, "CapEff:");
    return line ? strtoull(line + strlen("CapEff:"), NULL, 16) : 0;
}

/* The first namespace maps every id to itself. A kernel without user namespaces has no map. */
static bool is_in_user_namespace(const Host *host)
{
    char map[128];

    return sysfs_read_text(host->sysfs, map, sizeof(map), "/proc/self/uid_map") == 0 &&
           !text_ends_with(map, " 4294967295");
}

void host_explain_permission(const Host *host, Error *error)
{
    int paranoid = (int)sysfs_read_number(host->sysfs, 2, "/proc/sys/kernel/perf_event_paranoid");
    uint64_t held = effective_capabilities(host);
    bool admin = held >> CAP_SYS_ADMIN & 1, perfmon = held >> CAP_PERFMON & 1;

    error_format(error, "permission denied: kernel.perf_event_paranoid is %d", paranoid);
    if (paranoid > 0 && is_in_user_namespace(host))
        error_append(error,
                     ", and the process is in a user namespace, where no capability counts; run it "
                     "outside (PrivateUsers=no in a unit), or run 'sysctl kernel.perf_event_paranoid=0'");
    else if (paranoid > 2 && !admin)
        error_append(error,
                     ", and at that level the process needs CAP_SYS_ADMIN, which it lacks; grant it, or "
                     "grant CAP_PERFMON and run 'sysctl kernel.perf_event_paranoid=2'");
    else if (paranoid > 0 && !admin && !perfmon)
        error_append(error,
                     ", and the process lacks CAP_PERFMON; grant it (AmbientCapabilities=CAP_PERFMON in "
                     "a unit), run as root, or run 'sysctl kernel.perf_event_paranoid=0'");
    else
        error_append(
            error,
            ", which this process should satisfy; seccomp or a security module may forbid perf_event_open");
}

void host_explain_missing_pmu(const Host *host, Error *error)
{
    error_format(error, "this host has no hardware PMU");
    if (host->identity.virtualized)
        error_append(error, " (its hypervisor does not pass one on)");
}
