/*
 * Do read() and the user page agree? A running counter cannot be read twice at the same moment, so each
 * reading from the page has to lie between a read() before it and one after it.
 */
#include <math.h>
#include <setjmp.h>
#include <signal.h>

#include "core/base/duration.h"
#include "core/kernel/user_page.h"
#include "core/meter/scale.h"
#include "daemon/ctl/doctor/doctor.h"

enum { COMPARISONS = 50, ROUNDS_BETWEEN = 200000 };

/* The kernel takes its timestamp a moment before it fills in the page. */
#define TIME_SLACK (100 * MICROSECOND)

#ifdef __aarch64__
#define HOW_TO_ALLOW "'sysctl kernel.perf_user_access=1' allows it; the daemon does not need it"
#else
#define HOW_TO_ALLOW \
    "on x86, write 1 to the file rdpmc in the PMU's sysfs folder; the daemon does not need it"
#endif

typedef struct Comparison {
    GroupReading before, after;
    UserReading page;
} Comparison;

static sigjmp_buf after_fault;

static void on_fault(int number)
{
    siglongjmp(after_fault, 1);
}

/* A hypervisor may refuse the instruction although the kernel allows it. That is -EFAULT. */
static int read_guarded(const UserPage *page, UserReading *reading)
{
    struct sigaction access = { .sa_handler = on_fault }, illegal, violation;
    volatile int r = -EFAULT;

    sigaction(SIGILL, &access, &illegal);
    sigaction(SIGSEGV, &access, &violation);
    if (sigsetjmp(after_fault, true) == 0)
        r = user_page_read(page, cpu_registers, reading);
    sigaction(SIGILL, &illegal, NULL);
    sigaction(SIGSEGV, &violation, NULL);
    return r;
}

static bool is_between(uint64_t low, uint64_t value, uint64_t high, uint64_t slack)
{
    return low <= value + slack && value <= high + slack;
}

static bool agrees(const Comparison *comparison)
{
    const GroupReading *before = &comparison->before, *after = &comparison->after;
    const UserReading *page = &comparison->page;

    return is_between(before->values[0], page->value, after->values[0], 0) &&
           (!page->timed || (is_between(before->enabled, page->enabled, after->enabled, TIME_SLACK) &&
                             is_between(before->running, page->running, after->running, TIME_SLACK)));
}

/* Leaves the first comparison that disagrees, or else the last. Returns how many there were. */
static int compare(int fd, const UserPage *page, Comparison *last)
{
    int n = 0;

    for (int i = 0; i < COMPARISONS; i++) {
        Comparison comparison;

        doctor_spin(ROUNDS_BETWEEN);
        comparison.before = doctor_read(fd);
        int r = read_guarded(page, &comparison.page);
        if (r < 0)
            return r;
        comparison.after = doctor_read(fd);

        /* Where access is off, arm64 only withholds the register, and the page's value is stale. */
        if (!comparison.page.live)
            continue;
        *last = comparison;
        n++;
        if (!agrees(last))
            break;
    }
    return n > 0 ? n : -EOPNOTSUPP;
}

static double scaled(uint64_t value, uint64_t enabled, uint64_t running)
{
    return running > 0 ? scale_count((double)value, (double)enabled, (double)running) : NAN;
}

static void report_comparison(Doctor *doctor, const Comparison *last, int n)
{
    const GroupReading *after = &last->after;
    const UserReading *page = &last->page;
    double by_read = scaled(after->values[0], after->enabled, after->running),
           by_page = page->timed ? scaled(page->value, page->enabled, page->running) : NAN;

    doctor_figure(doctor, "comparisons", n);
    doctor_figure(doctor, "read_value", (double)after->values[0]);
    doctor_figure(doctor, "read_enabled", (double)after->enabled);
    doctor_figure(doctor, "read_running", (double)after->running);
    doctor_figure(doctor, "read_scaled", by_read);
    doctor_figure(doctor, "page_value", (double)page->value);
    doctor_figure(doctor, "page_enabled", (double)page->enabled);
    doctor_figure(doctor, "page_running", (double)page->running);
    doctor_figure(doctor, "page_scaled", by_page);
    if (!agrees(last))
        doctor_report(
            doctor, "user_page", GRADE_FAILURE,
            "update the hypervisor or the kernel; until then, distrust programs that read counters directly",
            "read() and the user page disagree: value, enabled and running are %ju, %ju and %ju by the "
            "page, and %ju, %ju and %ju by read() just after",
            (uintmax_t)page->value, (uintmax_t)page->enabled, (uintmax_t)page->running,
            (uintmax_t)after->values[0], (uintmax_t)after->enabled, (uintmax_t)after->running);
    else if (!page->timed)
        doctor_report(
            doctor, "user_page", GRADE_NOTE, NULL,
            "read() and the user page agree on the value in %d readings; with this clock source the "
            "page cannot tell the time",
            n);
    else
        doctor_report(doctor, "user_page", GRADE_OK, NULL,
                      "read() and the user page agree on value, enabled and running in %d readings; the last "
                      "scales to %s by the page, and %s by read() just after",
                      n, number_for_people(by_page).text, number_for_people(by_read).text);
}

void doctor_test_user_page(Doctor *doctor, uint64_t generic)
{
    CLEANUP(user_page_unmapp) const UserPage *page = NULL;
    EventCode code = doctor_pinned_event(doctor, generic);
    Comparison last = { 0 };
    Error ignored;

    /* On arm64 an event has to ask for access. Other PMUs have no such term. */
    (void)pmu_set_term(doctor->pmu, code.config, "rdpmc", 1, &ignored);
    CLEANUP(closep) int fd = doctor_open(doctor, code);
    int r = fd < 0 ? fd : user_page_map(&page, fd);
    if (r < 0) {
        doctor_report(doctor, "user_page", GRADE_SKIPPED, NULL, "the page cannot be mapped: %s",
                      strerror(-r));
        return;
    }

    r = compare(fd, page, &last);
    if (r == -EOPNOTSUPP)
        doctor_report(doctor, "user_page", GRADE_SKIPPED, cpu_registers ? HOW_TO_ALLOW : NULL,
                      "counters cannot be read from user space here");
    else if (r < 0)
        doctor_report(doctor, "user_page", GRADE_WARNING, "update the hypervisor; the daemon is not affected",
                      "the kernel allows reading from user space, but %s",
                      r == -EFAULT ? "the instruction faults" : "the page never holds still");
    else
        report_comparison(doctor, &last, r);
}
