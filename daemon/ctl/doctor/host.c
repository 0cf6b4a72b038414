/* The checks that are about the host as a whole. */
#include "core/base/file.h"
#include "core/base/text.h"
#include "core/source/cgroups/cgroups.h"
#include "core/source/cpus/bpf_reader.h"
#include "daemon/ctl/doctor/doctor.h"

static void check_permissions(Doctor *doctor)
{
    const Host *host = doctor->local.machine.host;
    int r = kernel_try_target(ON_CPU(cpu_set_next(&host->topology.online, 0)), 0);
    Error why;

    doctor->may_count = r == 0;
    if (r == 0) {
        doctor_report(doctor, "permissions", GRADE_OK, NULL,
                      "this process may count on whole CPUs; kernel.perf_event_paranoid is %d",
                      (int)sysfs_read_number(host->sysfs, 2, "/proc/sys/kernel/perf_event_paranoid"));
    } else if (reason_of_refusal(r) == REASON_PERMISSION) {
        host_explain_permission(host, &why);
        doctor_report(doctor, "permissions", GRADE_FAILURE,
                      "run the doctor as root, or with the capabilities that the service has", "%s",
                      why.message);
    } else {
        doctor_report(doctor, "permissions", GRADE_FAILURE,
                      "use a kernel with CONFIG_PERF_EVENTS, and let a sandbox pass perf_event_open",
                      "not even a software event opens: %s", strerror(-r));
    }
}

/* A server has hundreds of uncore PMUs, in a dozen families. */
static void list_families(const Host *host, PmuKind kind, const char *title, Error *list)
{
    const char *last = NULL;

    FOR_EACH(pmu, host->pmus) {
        const char *name = kind == PMU_CORE ? (*pmu)->name : (*pmu)->family;

        if ((*pmu)->kind != kind || text_equal(name, last))
            continue;
        error_append(list, "%s%s", last ? ", " : title, name);
        last = name;
    }
}

static void check_pmus(Doctor *doctor)
{
    const Host *host = doctor->local.machine.host;
    Error list = { "" };

    list_families(host, PMU_CORE, "core: ", &list);
    list_families(host, PMU_UNCORE, "; uncore: ", &list);
    list_families(host, PMU_FREE, "; other: ", &list);
    if (host->core_pmus.n > 0)
        doctor_report(doctor, "pmus", GRADE_OK, NULL, "%s", list.message);
    else
        doctor_report(doctor, "pmus", GRADE_NOTE,
                      "in a VM, have the hypervisor pass on a PMU (on KVM, -cpu host,pmu=on) or choose an "
                      "instance type with one; on bare metal, see what the kernel's log says about the PMU",
                      "no hardware PMU, so only software metrics are available%s", list.message);
}

/* Only x86 has a flag for it. Elsewhere the firmware gives a VM away. */
static bool is_virtual(const Host *host)
{
    static const char *const places[] = { "/sys/class/dmi/id/sys_vendor", "/sys/class/dmi/id/product_name",
                                          "/sys/firmware/devicetree/base/compatible" };
    char text[256];

    for (size_t i = 0; i < ELEMENTS(places); i++)
        if (file_read_text(text, sizeof(text), "%s", places[i]) >= 0 &&
            text_match_regex(text, "(QEMU|KVM|VMware|Xen|Parallels|Virtual Machine|linux,dummy-virt).*") > 0)
            return true;
    return host->identity.virtualized || file_exists("/sys/firmware/devicetree/base/hypervisor");
}

static void check_hypervisor(Doctor *doctor)
{
    const Host *host = doctor->local.machine.host;

    if (!is_virtual(host))
        doctor_report(doctor, "hypervisor", GRADE_OK, NULL, "there is no sign of one");
    else if (host->core_pmus.n == 0)
        doctor_report(doctor, "hypervisor", GRADE_NOTE, NULL,
                      "this is a VM, and it has not been given a PMU");
    else
        doctor_report(doctor, "hypervisor", GRADE_NOTE,
                      "if sampling costs too much, lengthen the interval or select fewer metrics",
                      "this is a VM: its hypervisor may filter events, and makes multiplexing slower");
}

static void check_catalog(Doctor *doctor)
{
    const Machine *machine = &doctor->local.machine;
    const Catalog *catalog = &machine->catalog;

    if (!catalog->model)
        doctor_report(doctor, "catalog", machine->host->core_pmus.n > 0 ? GRADE_WARNING : GRADE_NOTE,
                      "install or upgrade the package perfstatd-catalog, or import a catalog", "%s",
                      machine->catalog_advice.message);
    else if (catalog->damage.n > 0)
        doctor_report(doctor, "catalog", GRADE_WARNING, "install or import the catalog again",
                      "%s matches, but part of it is skipped: %s", catalog->model, catalog->damage.items[0]);
    else
        doctor_report(doctor, "catalog", GRADE_OK, NULL, "%s matches %s, with %zu events and %zu metrics",
                      catalog->model, machine->host->identity.id, catalog->events.n, catalog->metrics.n);
}

static void check_cpus(Doctor *doctor)
{
    const Layout *layout = &doctor->local.plan->layout;
    size_t selected = cpu_set_count(&layout->selected);

    doctor_report(doctor, "cpus", selected > 0 ? GRADE_OK : GRADE_FAILURE,
                  selected > 0 ? NULL : "name CPUs that are online in 'cpus'",
                  "the settings select %zu of the %zu CPUs that are online", selected,
                  cpu_set_count(&layout->online));
}

static void check_descriptors(Doctor *doctor)
{
    const Plan *plan = doctor->local.plan;
    size_t limit = raise_descriptor_limit(), wanted = plan->n_descriptors_wanted;
    bool enough = plan->n_descriptors == wanted;

    if (!doctor->may_count) {
        doctor_report(doctor, "descriptors", GRADE_SKIPPED, NULL, "no plan can be made without permission");
        return;
    }
    doctor_figure(doctor, "needed", (double)wanted);
    doctor_figure(doctor, "limit", (double)limit);
    doctor_report(
        doctor, "descriptors", enough ? GRADE_OK : GRADE_FAILURE,
        enough ? NULL : "raise it (LimitNOFILE= in a unit, 'ulimit -Hn' in a shell), or measure less",
        "the settings need %zu for counters and a few dozen more; the hard limit here is %zu", wanted, limit);
}

static void check_bpf(Doctor *doctor)
{
    const ReaderChoice *reader = &doctor->local.plan->reader;
    bool wanted = reader->may_use_bpf && doctor->local.plan->cgroups;
    Error why = { "" };
    bool lacks_times;

    int for_reading = bpf_reader_try(&why), for_cgroups = cgroup_switches_try(&lacks_times, &why);
    int r = for_reading ?: for_cgroups;
    if (for_reading < 0 && for_cgroups == 0 && !reader->requires_bpf)
        doctor_report(
            doctor, "bpf", GRADE_NOTE, NULL,
            "the program for cgroups loads, but this kernel does not let BPF read a counter's times, so "
            "each group is read with an interrupt");
    else if (r == 0)
        doctor_report(doctor, "bpf", GRADE_OK, NULL,
                      "the programs that read counters and count for cgroups load");
    else if ((wanted || for_reading < 0) && reader->requires_bpf)
        doctor_report(doctor, "bpf", GRADE_FAILURE, "set \"reader\" to \"auto\", which can do without BPF",
                      "%s", error_message(&why, r));
    else
        doctor_report(doctor, "bpf", wanted ? GRADE_WARNING : GRADE_NOTE,
                      r == -EPERM ? "grant CAP_BPF and CAP_PERFMON, as the service's unit does"
                                  : "for many cgroups, use a build with BPF on a kernel that accepts it",
                      "%s; without it, %seach cgroup takes counters of its own", error_message(&why, r),
                      for_reading < 0 ? "each group is read with an interrupt, and " : "");
}

static void check_ibs(Doctor *doctor)
{
    const Host *host = doctor->local.machine.host;
    bool op = host_find_pmu(host, "ibs_op"), fetch = host_find_pmu(host, "ibs_fetch");

    if (op && fetch)
        doctor_report(doctor, "ibs", GRADE_OK, NULL, "ibs_op and ibs_fetch are there");
    else if (op || fetch || text_after(host->identity.id, "AuthenticAMD"))
        doctor_report(doctor, "ibs", GRADE_NOTE,
                      "enable IBS in the BIOS settings; a VM has it only if its hypervisor passes it on",
                      "this AMD CPU shows no %s",
                      op      ? "ibs_fetch"
                      : fetch ? "ibs_op"
                              : "ibs_op or ibs_fetch");
    else
        doctor_report(doctor, "ibs", GRADE_SKIPPED, NULL, "only AMD CPUs have Instruction-Based Sampling");
}

void doctor_check_host(Doctor *doctor)
{
    check_permissions(doctor);
    check_pmus(doctor);
    check_hypervisor(doctor);
    check_catalog(doctor);
    check_cpus(doctor);
    check_descriptors(doctor);
    check_bpf(doctor);
    check_ibs(doctor);
}
