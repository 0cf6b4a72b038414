/* How many counters a core PMU has, and who else is using them. */
#include <linux/perf_event.h>
#include <math.h>

#include "core/base/duration.h"
#include "core/base/file.h"
#include "core/base/text.h"
#include "daemon/ctl/doctor/doctor.h"

#define SHARE_TRIAL (100 * MILLISECOND)
#define UNSHARED 0.95

static const char *const capacity_checks[] = { "counters", "nmi_watchdog", "other_users", NULL };
static const char *const self_tests[] = { "counting", "scaling", "user_page", NULL };

static void skip(Doctor *doctor, const char *const *checks, const char *why)
{
    for (; *checks; checks++)
        doctor_report(doctor, *checks, GRADE_SKIPPED, NULL, "%s", why);
}

/* The part of the time for which one more event gets a counter; NaN if none opens. */
static double measure_share(const Doctor *doctor)
{
    EventCode code = doctor_event(doctor, PERF_COUNT_HW_CPU_CYCLES);
    CLEANUP(closep) int fd = kernel_open(&linux_kernel, &code, ON_CPU(doctor->cpu), -1, true);
    if (fd < 0)
        return NAN;

    linux_kernel.sleep(&linux_kernel, SHARE_TRIAL);
    GroupReading reading = doctor_read(fd);
    return reading.enabled > 0 ? (double)reading.running / (double)reading.enabled : NAN;
}

static void check_counters(Doctor *doctor, double share)
{
    Capacity capacity = doctor->capacity;
    unsigned usable = share == 0 ? 0 : capacity.general - capacity.held;

    if (capacity.general == 0) {
        doctor_report(doctor, "counters", GRADE_WARNING,
                      "set \"counter_budget\" to the number that the CPU has",
                      "the number of counters cannot be found out, so groups may be too large to run");
        return;
    }
    doctor_figure(doctor, "general", capacity.general);
    doctor_figure(doctor, "usable", usable);
    doctor_report(doctor, "counters", usable == capacity.general ? GRADE_OK : GRADE_NOTE, NULL,
                  "%u of %u general-purpose counters are usable on CPU %d%s", usable, capacity.general,
                  doctor->cpu, capacity.cycles_held ? ", and the cycle counter is taken" : "");
}

static void check_watchdog(Doctor *doctor)
{
    if (!doctor->local.machine.host->nmi_watchdog)
        doctor_report(doctor, "nmi_watchdog", GRADE_OK, NULL, "it is off");
    else if (doctor->capacity.held == 0 && !doctor->capacity.cycles_held)
        doctor_report(doctor, "nmi_watchdog", GRADE_OK, NULL, "it is on, but was not seen to hold a counter");
    else
        doctor_report(doctor, "nmi_watchdog", GRADE_NOTE,
                      "'sysctl kernel.nmi_watchdog=0' frees it, but hard lockups then go undetected",
                      "it is on and holds a counter, which plans allow for");
}

static bool has_events_open(const char *pid)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    Strings fds = { 0 };

    file_list(&arena, &fds, "/proc/%s/fd", pid);
    FOR_EACH(fd, fds) {
        char path[PATH_MAX], target[32] = "";

        snprintf(path, sizeof(path), "/proc/%s/fd/%s", pid, *fd);
        if (readlink(path, target, sizeof(target) - 1) > 0 && text_equal(target, "anon_inode:[perf_event]"))
            return true;
    }
    return false;
}

/* procfs does not tell hardware events from others, so these are only suspects. */
static void list_suspects(Error *list)
{
    enum { MOST_NAMES = 8 };
    CLEANUP(arena_done) Arena arena = { 0 };
    Strings pids = { 0 };
    size_t n = 0;

    file_list(&arena, &pids, "/proc");
    FOR_EACH(pid, pids) {
        char name[64];
        uint64_t number;

        if (text_to_u64(*pid, &number) < 0 || !has_events_open(*pid) ||
            file_read_text(name, sizeof(name), "/proc/%s/comm", *pid) < 0 || n++ >= MOST_NAMES)
            continue;
        error_append(list, "%s%s (%s)", n > 1 ? ", " : "; perf events are open in ", name_text(name).text,
                     *pid);
    }
    if (n > MOST_NAMES)
        error_append(list, " and %zu more", n - MOST_NAMES);
}

static void check_other_users(Doctor *doctor, double share)
{
    static const char fix[] =
        "stop the other program, or have it not pin its events; in a VM it may be on the host";
    unsigned taken = doctor->capacity.held + doctor->capacity.cycles_held;
    unsigned pinned = taken - MIN(taken, (unsigned)doctor->local.machine.host->nmi_watchdog);
    Error suspects = { "" };

    list_suspects(&suspects);
    doctor_figure(doctor, "pinned", pinned);
    doctor_figure(doctor, "share", share);
    if (share == 0)
        doctor_report(doctor, "other_users", GRADE_FAILURE, fix, "every counter is taken%s",
                      suspects.message);
    else if (pinned > 0)
        doctor_report(doctor, "other_users", GRADE_WARNING, fix, "something else has pinned %u counter%s%s",
                      pinned, text_plural(pinned), suspects.message);
    else if (share < UNSHARED)
        doctor_report(
            doctor, "other_users", GRADE_NOTE,
            "for full coverage run one tool at a time; 'perfstatctl pause' makes perfstatd give way",
            "the PMU is shared, and one more event runs %.0f%% of the time%s", share * 100, suspects.message);
    else
        doctor_report(doctor, "other_users", GRADE_OK, NULL, "nothing else was seen to take counters away%s",
                      suspects.message);
}

static void check_capacity(Doctor *doctor)
{
    double share = measure_share(doctor);

    ProbeSite site = probe_site_of(doctor->pmu, doctor->cpu);
    doctor->capacity = prober_capacity(doctor->local.machine.prober, &site);
    check_counters(doctor, share);
    check_watchdog(doctor);
    check_other_users(doctor, share);
}

/* CPUs that the settings leave out are not to be disturbed. */
static bool move_to_pmu(Doctor *doctor)
{
    FOR_EACH_CPU(cpu, &doctor->pmu->cpus) {
        CpuSet only = { 0 };

        cpu_set_add(&only, cpu);
        doctor->cpu = cpu;
        if (cpu_set_has(&doctor->local.plan->layout.selected, cpu) && cpu_set_confine_caller(&only) == 0)
            return true;
    }
    return false;
}

static void skip_all(Doctor *doctor, const char *why)
{
    skip(doctor, capacity_checks, why);
    skip(doctor, self_tests, why);
}

void doctor_check_pmus(Doctor *doctor)
{
    if (doctor->local.machine.host->core_pmus.n == 0)
        skip_all(doctor, "there is no hardware PMU");

    FOR_EACH(pmu, doctor->local.machine.host->core_pmus) {
        doctor->pmu = *pmu;
        doctor->capacity = (Capacity){ 0 };
        if (!move_to_pmu(doctor)) {
            skip_all(doctor, "none of the PMU's CPUs is both selected and open to this process");
            continue;
        }
        if (doctor->may_count)
            check_capacity(doctor);
        else
            skip(doctor, capacity_checks, "this process may not count on whole CPUs");
        doctor_test_counting(doctor);
    }
    doctor->pmu = NULL;
}
