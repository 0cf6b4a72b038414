/* A machine made of files, and a model of the kernel on a virtual clock, for tests that need no PMU. */
#pragma once

#include <criterion/criterion.h>
#include <stdio.h>

#include "config/settings.h"
#include "core/base/duration.h"
#include "core/source/cpus/engine.h"

#define expect_near(actual, wanted)                                                                   \
    do {                                                                                              \
        double actual_ = (actual), wanted_ = (wanted);                                                \
        cr_expect(fabs(actual_ - wanted_) <= 1e-6 * fabs(wanted_), "%s is %.17g, not %.17g", #actual, \
                  actual_, wanted_);                                                                  \
    } while (0)

#define expect_mention(text, part) cr_expect(strstr(text, part), "'%s' is not in: %s", part, text)

/* Each test has a process, and so a directory, of its own. */
extern char fixture_root[64];
void fixture_begin(void);
void fixture_end(void);

/* Writes a file below the root, and the directories that it needs. */
void fixture_write(const char *text, const char *path_format, ...) PRINTF(2, 3);

/* Two sockets of two cores of two threads, a core PMU, a memory controller and software events. */
void fixture_write_machine(void);

enum { MODEL_CPUS = 8, MODEL_EVENTS = 1024, MODEL_CORE_TYPE = 4 };

typedef struct ModelEvent {
    bool open, enabled, dead;
    bool is_elsewhere; /* it follows a task, and those run only on the first CPU */
    int cpu, leader;
    EventCode code;
    uint64_t id, value, time_enabled, time_running, opened_at;
} ModelEvent;

typedef struct Model {
    Kernel kernel;
    ModelEvent events[MODEL_EVENTS]; /* by descriptor */
    uint64_t now, opens;
    uint64_t first_value;     /* of every counter */
    unsigned counters, held;  /* of the core PMU */
    unsigned uncore_counters; /* a larger group opens, and never runs */
    double load, share[MODEL_CPUS];
    bool rotates; /* groups that do not all fit share the counters evenly */
    uint64_t rotated,
        switches;       /* for how long they have, on any CPU; and how many were enabled or disabled */
    uint64_t busy_time; /* of each CPU: a load under 1 is idle for the rest */
    int end;            /* of the descriptors that have ever been used */
    int read_error, open_error;
    bool refuses_guests;        /* a core event must have exclude_guest */
    uint64_t first_turn;        /* how long an event waits for its first turn on the counters */
    unsigned reads_until_stall; /* the reader loses its CPU for 100 ms after that many */
} Model;

extern Model model;

/* Events a second at load 1. */
double model_rate(uint64_t config, int cpu);
void model_advance(uint64_t duration);
int model_read_cpu_times(Kernel *kernel, CpuTimes *times);
size_t model_count_open(void);

/* Kills the CPU's groups, as taking it offline does. */
void model_unplug(int cpu);

/* The whole pipeline, from the text of a settings file. */
typedef struct Rig {
    Prober *prober;
    Engine *engine;
    Frame *frame;
    bool keeps_series;
    Error error;
} Rig;

extern Rig rig;

int rig_load(const char *json, Settings **settings);
int rig_plan(const char *json, Plan **plan);
int rig_plan_for_tasks(const Settings *settings, Plan **plan);
void rig_apply(const char *json);

/* Lets a second pass, and samples; that many times. */
void rig_run(unsigned seconds);

const Metric *plan_metric(const Plan *plan, const char *name);

/* Each is valid until the next call of either, or of those below. */
const Frame *rig_frame(Source *source, FrameRequest request);
const Table *rig_table(void);

/* NaN if it is absent. */
double rig_gauge(const char *metric, Scope scope, int id);
MetricState rig_state(const char *metric);
Total rig_total(const char *event, Scope scope, int id);
