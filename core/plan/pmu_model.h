/*
 * What a PMU's driver accepts, found out once so that groups can be judged without it.
 *
 * Events that can use the same counters form a class. A group fits if, for each set of classes, it has no
 * more of their events than those have counters together. Some events also need a register for their config1,
 * which only equal values can share.
 */
#pragma once

#include "core/plan/probe.h"

enum { CLASS_LIMIT = 31, REGISTER_KIND_LIMIT = 8, NO_CLASS = -1, NO_REGISTER = -1 };
#define CLASS_BIT(class_id) (1U << (class_id))

/* A unit mask and a counter mask that no driver singles out. With them, a core event stands for its code. */
enum { TYPICAL_EVENT_MASKS = 0x1007700 };

typedef struct KnownEvent {
    EventCode code;    /* without flags, and with PERF_TYPE_RAW for the PMU's own type */
    int refusal;       /* the errno if it does not open; otherwise 0 */
    int class_id;      /* NO_CLASS if it takes no counter, or any number of it opens */
    int register_kind; /* or NO_REGISTER */
    bool needs_slots;  /* as its leader */
} KnownEvent;

typedef struct CounterLimit {
    uint32_t classes; /* a CLASS_BIT for each */
    unsigned n;
} CounterLimit;

typedef struct PmuModel {
    Indices types; /* of all its instances */
    PmuMeasure measure;
    EventCode slots;
    uint32_t refused_flags;
    ARRAY(CounterLimit) limits;
    uint32_t paired_classes; /* whose events take two counters, as AMD's FLOPs do */
    Indices registers;       /* how many there are of each kind */
    ARRAY(KnownEvent) events;
} PmuModel;

struct PmuModels {
    ARRAY(PmuModel) all;
};

/* NULL if there is none for that type. */
PmuModel *pmu_models_find(const PmuModels *models, uint32_t type);

/* As a KnownEvent has it. */
EventCode pmu_model_key(const PmuModel *model, EventCode code);

/* What opening the group would give: 0, or a negative errno. */
int pmu_model_judge(const PmuModel *model, const EventCode *codes, size_t n);

/* pmu_study.c. Adds an event to be studied, unless the model has it. `slots` is the leader that it needs, or
 * NULL. */
int pmu_model_add_event(PmuModel *model, Arena *arena, const EventCode *code, const EventCode *slots);

/* Tries the events on the kernel, and fills in the rest. */
int pmu_model_study(PmuModel *model, Arena *arena, Prober *prober, Kernel *kernel, const ProbeSite *site);

/* pmu_sweep.c. Adds a raw event for each event code. */
int pmu_model_add_codes(PmuModel *model, Arena *arena, PmuKind kind);

/* Adds those raw events of an Intel core PMU that the kernel treats otherwise than the rest of their code. */
int pmu_model_add_umasks(PmuModel *model, Arena *arena, Prober *prober, const ProbeSite *site);
