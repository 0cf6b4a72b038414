/* Tests of the counters on a loop whose work is known. */
#include <linux/perf_event.h>
#include <math.h>

#include "core/meter/scale.h"
#include "daemon/ctl/doctor/doctor.h"

/* A tenth of a second or more, in which the kernel rotates its events a few dozen times. */
#define ROUNDS UINT64_C(100000000)

/* A round takes several instructions and several cycles, so this leaves a wide margin. */
#define LEAST_COUNT (ROUNDS / 10)

#define GOOD_ERROR 0.01
#define TOLERABLE_ERROR 0.05

enum { SURPLUS_EVENTS = 4, ASSUMED_COUNTERS = 16, MOST_EVENTS = 40 };

/* An event, and what it made of the loop when it was the only one. */
typedef struct Solo {
    const char *name;
    uint64_t generic;
    int error;
    double count; /* NaN if it never ran */
} Solo;

void doctor_spin(uint64_t rounds)
{
    /* Each round waits for the last, and the compiler may neither drop nor merge any. */
    for (uint64_t state = 1; rounds > 0; rounds--) {
        state = state * state + rounds;
        __asm__ volatile("" : "+r"(state));
    }
}

EventCode doctor_event(const Doctor *doctor, uint64_t generic)
{
    /* Older kernels know no PMU in a generic event's code, and a host with one PMU needs none. */
    uint64_t pmu = doctor->local.machine.host->core_pmus.n > 1 ? doctor->pmu->type : 0;

    return (EventCode){ PERF_TYPE_HARDWARE,
                        EVENT_EXCLUDE_KERNEL | event_flags_required_by(doctor->pmu),
                        { pmu << 32 | generic } };
}

EventCode doctor_pinned_event(const Doctor *doctor, uint64_t generic)
{
    EventCode code = doctor_event(doctor, generic);

    code.flags |= EVENT_PINNED;
    return code;
}

static int open_here(const Doctor *doctor, const EventCode *code)
{
    return kernel_open(&linux_kernel, code, (Target){ .cpu = doctor->cpu, .kind = TARGET_TASK }, -1, true);
}

int doctor_open(const Doctor *doctor, EventCode code)
{
    int fd = open_here(doctor, &code);

    /* Before Linux 6.6, Arm's PMUs cannot be named like that. The CPU then decides. */
    code.config[0] &= UINT32_MAX;
    return fd == -ENOENT ? open_here(doctor, &code) : fd;
}

GroupReading doctor_read(int fd)
{
    GroupReading reading;

    ssize_t got = linux_kernel.read(&linux_kernel, fd, &reading, sizeof(reading));
    return got == (ssize_t)group_reading_size(1) ? reading : (GroupReading){ 0 };
}

/* What each event makes of one run of the loop, or NaN. Returns the lowest share of running time. */
static double count_loop(const int *fds, size_t n, double *counts)
{
    GroupReading before[MOST_EVENTS];
    double coverage = 1;

    for (size_t i = 0; i < n; i++)
        before[i] = doctor_read(fds[i]);
    doctor_spin(ROUNDS);
    for (size_t i = 0; i < n; i++) {
        GroupReading after = doctor_read(fds[i]);
        double enabled = (double)(after.enabled - before[i].enabled),
               running = (double)(after.running - before[i].running);
        bool ran = after.running > before[i].running;

        counts[i] =
            ran ? scale_count((double)(after.values[0] - before[i].values[0]), enabled, running) : NAN;
        coverage = MIN(coverage, ran ? running / enabled : 0);
    }
    return coverage;
}

static Solo run_solo(const Doctor *doctor, const char *name, uint64_t generic)
{
    CLEANUP(closep) int fd = doctor_open(doctor, doctor_pinned_event(doctor, generic));
    Solo solo = { name, generic, MIN(fd, 0), NAN };

    if (fd >= 0)
        count_loop(&fd, 1, &solo.count);
    return solo;
}

static bool is_plausible(const Solo *solo)
{
    return solo->count >= (double)LEAST_COUNT;
}

static void report_counting(Doctor *doctor, const Solo *cycles, const Solo *instructions)
{
    const Solo *solos[] = { cycles, instructions };
    Error text = { "" };
    bool low = false, starved = false;

    for (size_t i = 0; i < ELEMENTS(solos); i++) {
        const Solo *solo = solos[i];

        error_append(&text, "%s", i > 0 ? " and " : "");
        if (isnan(solo->count))
            error_append(&text, "no %s (%s)", solo->name, solo->error ? strerror(-solo->error) : "never ran");
        else
            error_append(&text, "%s %s", number_for_people(solo->count).text, solo->name);
        doctor_figure(doctor, solo->name, solo->count);
        low |= solo->count < (double)LEAST_COUNT;
        starved |= isnan(solo->count) && solo->error == 0;
    }

    Grade grade = low || starved                         ? GRADE_FAILURE
                  : cycles->error || instructions->error ? GRADE_WARNING
                                                         : GRADE_OK;
    const char *fix = low ? "do not trust hardware metrics here; have the hypervisor pass on a working PMU, "
                            "or see whether the firmware keeps the counters for itself"
                      : starved
                          ? "stop the program that has pinned the counters"
                          : "see whether the hypervisor filters events, or the kernel is older than the CPU";
    doctor_report(doctor, "counting", grade, grade == GRADE_OK ? NULL : fix, "a loop of %s rounds took %s%s",
                  number_for_people((double)ROUNDS).text, text.message,
                  low ? ", which is implausibly little" : "");
}

static void report_scaling(Doctor *doctor, const Solo *solo, const double *counts, size_t n, double coverage)
{
    /* The pinned event saw the very same run, whatever the clock speed was; the solo is second best. */
    double truth = counts[0] > 0 ? counts[0] : solo->count, error = 0;

    for (size_t i = 1; i < n; i++)
        error = MAX(error, fabs(counts[i] / truth - 1));
    doctor_figure(doctor, "events", (double)n);
    doctor_figure(doctor, "coverage", coverage);
    if (coverage == 0) {
        doctor_report(doctor, "scaling", GRADE_WARNING,
                      "lower perf_event_mux_interval_ms in the PMU's sysfs folder, or stop its other users",
                      "of %zu events, some never had a turn", n);
        return;
    }

    Grade grade = error < GOOD_ERROR ? GRADE_OK : error < TOLERABLE_ERROR ? GRADE_NOTE : GRADE_WARNING;
    doctor_figure(doctor, "error", error);
    doctor_figure(doctor, "drift", truth / solo->count - 1);
    doctor_report(
        doctor, "scaling", grade,
        grade == GRADE_OK ? NULL : "select no more metrics than fit the counters; see 'perfstatctl plan'",
        "the scaling error is at most %.2f%% with %zu events for %s, which ran %.0f%% of the time or "
        "more; the loop's count moved by %+.2f%% from its run with one counter",
        error * 100, n, solo->name, coverage * 100, (truth / solo->count - 1) * 100);
}

static void test_scaling(Doctor *doctor, const Solo *solo)
{
    size_t n = MIN((doctor->capacity.general ?: ASSUMED_COUNTERS) + SURPLUS_EVENTS, (unsigned)MOST_EVENTS);
    EventCode code = doctor_event(doctor, solo->generic), pinned = doctor_pinned_event(doctor, solo->generic);
    double counts[MOST_EVENTS] = { 0 };
    int fds[MOST_EVENTS];

    for (size_t i = 0; i < n; i++) {
        fds[i] = doctor_open(doctor, i == 0 ? pinned : code);
        if (fds[i] < 0) {
            doctor_report(doctor, "scaling", GRADE_SKIPPED, NULL, "%zu events cannot be opened: %s", n,
                          strerror(-fds[i]));
            kernel_close_group(&linux_kernel, fds, i);
            return;
        }
    }
    double coverage = count_loop(fds, n, counts);
    kernel_close_group(&linux_kernel, fds, n);
    report_scaling(doctor, solo, counts, n, coverage);
}

void doctor_test_counting(Doctor *doctor)
{
    Solo cycles = run_solo(doctor, "cycles", PERF_COUNT_HW_CPU_CYCLES),
         instructions = run_solo(doctor, "instructions", PERF_COUNT_HW_INSTRUCTIONS);
    const Solo *best = is_plausible(&instructions) ? &instructions : &cycles;

    if (cycles.error && reason_of_refusal(cycles.error) == REASON_PERMISSION)
        doctor_report(doctor, "counting", GRADE_SKIPPED, NULL, "this process may not even count itself");
    else
        report_counting(doctor, &cycles, &instructions);

    if (is_plausible(best)) {
        test_scaling(doctor, best);
        doctor_test_user_page(doctor, best->generic);
    } else {
        doctor_report(doctor, "scaling", GRADE_SKIPPED, NULL, "it takes a counter that counts");
        doctor_report(doctor, "user_page", GRADE_SKIPPED, NULL, "it takes a counter that counts");
    }
}
