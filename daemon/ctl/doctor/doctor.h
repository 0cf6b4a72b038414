/* What the checks of `perfstatctl doctor` share. Each one reports its findings as it comes to them. */
#pragma once

#include "core/kernel/kernel.h"
#include "daemon/ctl/local.h"
#include "daemon/ctl/output.h"

typedef enum Grade { GRADE_OK, GRADE_NOTE, GRADE_WARNING, GRADE_FAILURE, GRADE_SKIPPED, N_GRADES } Grade;

typedef struct Doctor {
    const Settings *settings;
    LocalPlan local;
    bool may_count; /* for whole CPUs */

    /* The core PMU that is being examined, if any, and where. */
    Pmu *pmu;
    int cpu;
    Capacity capacity;

    bool json;
    JsonLine line;
    size_t n_findings[N_GRADES];
    int result; /* the first failure to print */
} Doctor;

/* `fix` may be NULL. */
void doctor_report(Doctor *doctor, const char *check, Grade grade, const char *fix, const char *format, ...)
    PRINTF(5, 6);

/* Adds a number to the JSON of the next finding. */
void doctor_figure(Doctor *doctor, const char *key, double number);

/* doctor_host.c */
void doctor_check_host(Doctor *doctor);

/* doctor_pmu.c: these checks and the self-tests, for each core PMU. */
void doctor_check_pmus(Doctor *doctor);

/* doctor_self.c: tests on the calling thread, which is on the doctor's CPU. */
void doctor_test_counting(Doctor *doctor);
void doctor_spin(uint64_t rounds);

/* A generic hardware event of the doctor's PMU, in user space only, which takes the least privilege. */
EventCode doctor_event(const Doctor *doctor, uint64_t generic);

/* It gets a counter even while whole CPUs are counted, as by the daemon. */
EventCode doctor_pinned_event(const Doctor *doctor, uint64_t generic);

/* Opens it, enabled, for the calling thread. */
int doctor_open(const Doctor *doctor, EventCode code);

/* All zero if the event cannot be read. */
GroupReading doctor_read(int fd);

/* doctor_user_page.c */
void doctor_test_user_page(Doctor *doctor, uint64_t generic);
