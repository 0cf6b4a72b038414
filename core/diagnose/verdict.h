/* Whether a subject is held up before it even runs, and by what. */
#pragma once

#include "core/base/buffer.h"
#include "core/frame/delays.h"

typedef enum Diagnosis {
    DIAGNOSIS_UNKNOWN,
    DIAGNOSIS_IDLE,
    DIAGNOSIS_THROTTLED,
    DIAGNOSIS_STOLEN,
    DIAGNOSIS_WAITING,
    DIAGNOSIS_BOTTLENECK,
} Diagnosis;

/* Shares of the time for which the subject wanted a CPU. NaN where that is not known. */
typedef struct Demand {
    double cpus; /* that it wanted, on average */
    bool is_idle;
    double running, throttled, stolen;
    double waiting; /* for other reasons than a quota */
} Demand;

/* `running` is the seconds that it spent on a CPU in the row's duration. */
Demand demand_of(const DelayRow *row, double running);

bool demand_is_kept_waiting(const Demand *demand);

/* A quota and a hypervisor come first, since they cause waiting too. Top-down is left to the caller. */
Diagnosis demand_diagnose(const Demand *demand);

const char *diagnosis_name(Diagnosis diagnosis);

/* The share of the waiting for others that falls to this one. */
double culprit_share(const DelayRow *row, const Culprit *culprit);

bool culprit_matters(const DelayRow *row, const Culprit *culprit);
bool culprit_is_self(const DelayRow *row, const Culprit *culprit);

/* Such as "/batch.service 91%, its own threads 8%". Small ones are left out. */
void culprits_print(Buffer *out, const DelayRow *row);
