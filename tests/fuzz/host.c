/* A list of CPUs, and then the files of sysfs and procfs from which a host is read. */
#include "core/event/syntax.h"
#include "tests/fuzz/machine.h"

static const char *const files[] = {
    CPUS "isolated",
    PMUS "box_0/format/term",
    PMUS "box_0/events/event",
    PMUS "box_0/type",
    PMUS "box_0/cpumask",
    PMUS "box_0/cpus",
    PMUS "box_0/alias",
    PMUS "box_0/caps/slots",
    CPUS "online",
    CPUS "cpu0/topology/core_id",
    CPUS "cpu1/topology/core_id",
    CPUS "cpu1/topology/physical_package_id",
    CPUS "cpu1/topology/thread_siblings_list",
    CPUS "cpu0/regs/identification/midr_el1",
    "sys/devices/system/node/online",
    "sys/devices/system/node/node1/cpulist",
    "proc/cpuinfo",
    "proc/sysinfo",
    "proc/service_levels",
};

static void check_cpu_list(const char *text)
{
    CLEANUP(buffer_done) Buffer printed = { 0 };
    CpuSet set, again;
    size_t n = 0, end = 0;

    if (cpu_set_parse(&set, text) < 0)
        return;
    FOR_EACH_CPU(cpu, &set) {
        n++;
        end = (size_t)cpu + 1;
    }
    require(n == cpu_set_count(&set) && end == cpu_set_end(&set));
    cpu_set_print(&set, &printed);
    require(cpu_set_parse(&again, buffer_text(&printed)) == 0 && cpu_set_equal(&set, &again));
}

/* A value that is accepted loses none of its bits, and setting a term again replaces them all. */
static void check_term(Pmu *pmu, const char *term, uint64_t value)
{
    uint64_t config[PMU_CONFIGS] = { 0 };
    Error error = { "" };

    if (refused(pmu_set_term(pmu, config, term, value, &error), &error))
        return;
    require(__builtin_popcountll(config[0] | config[1] | config[2]) == __builtin_popcountll(value));
    require(pmu_set_term(pmu, config, term, 0, &error) == 0 && (config[0] | config[1] | config[2]) == 0);
}

static void check_pmu(Pmu *pmu)
{
    Error error = { "" };
    Terms terms = { 0 };
    char text[512];

    require(cpu_set_count(&pmu->cpus) > 0 && pmu_matches(pmu, pmu->name) && pmu_matches(pmu, pmu->family));
    if (pmu_find_event(pmu, "event", text, sizeof(text)) == 0 &&
        !refused(terms_parse(&terms, pmu->arena, text, &error), &error))
        FOR_EACH(term, terms)
            check_term(pmu, term->name, term->number);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(parts_done) Parts parts = parts_split(data, size, ELEMENTS(files));
    CLEANUP(host_freep) Host *host = NULL;
    Error error = { "" };

    check_cpu_list(parts.texts[0]);

    /* Without this, thousands of CPUs could be online, and each would cost several system calls. */
    scratch_write_text(CPUS "cpu0/topology/die_id", "0");
    for (size_t i = 0; i < ELEMENTS(files); i++)
        scratch_write_text(files[i], parts.texts[i]);
    if (refused(host_read(&host, scratch_root(), NULL, &error), &error))
        return 0;

    require(host->topology.cpus.n > 0 && host->topology.cpus.n == cpu_set_count(&host->topology.online));
    FOR_EACH(cpu, host->topology.cpus)
        require(cpu->core >= 0 && cpu->die >= 0 && cpu->socket >= 0 && cpu->node >= 0);
    require(host->slots <= INT_MAX);
    require(host->identity.tsc_hertz >= 0 && host->identity.tsc_hertz < 1e300);
    FOR_EACH(pmu, host->pmus)
        check_pmu(*pmu);
    return 0;
}
