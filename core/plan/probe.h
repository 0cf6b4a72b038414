/*
 * Finds out what a PMU can really schedule, by opening events for a moment.
 *
 * The kernel checks a group against an empty PMU, so a group can open and then never run because the NMI
 * watchdog or another program holds a counter. The prober therefore measures once how many counters are
 * held, and adds that many stand-ins to every group that it tries.
 */
#pragma once

#include "core/kernel/kernel.h"

typedef struct Prober Prober;

/* A PMU, and the CPU on which it is tried. */
typedef struct ProbeSite {
    uint32_t pmu_type;
    PmuKind kind;
    int cpu;
    uint64_t rotation; /* as in the Pmu */
    uint32_t flags;    /* that each of its events has to carry */
} ProbeSite;

static inline ProbeSite probe_site_of(const Pmu *pmu, int cpu)
{
    return (ProbeSite){ pmu->type, pmu->kind, cpu, pmu->rotation, event_flags_required_by(pmu) };
}

/* The counters of a core PMU. */
typedef struct Capacity {
    unsigned general; /* general-purpose ones; 0 if that could not be found out */
    unsigned held;    /* how many of those others keep for themselves */
    bool cycles_held; /* the dedicated cycle counter is taken, as a rule by the NMI watchdog */
} Capacity;

/* What the prober finds out about a PMU. */
typedef struct PmuMeasure {
    uint32_t pmu_type;
    Capacity capacity;
    EventCode filler, cycles; /* events that stand in for those of others */
    unsigned largest_group;   /* for an uncore PMU that accepts groups which it cannot run; otherwise 0 */
} PmuMeasure;

Prober *prober_new(Kernel *kernel);
void prober_free(Prober *prober);
DEFINE_CLEANUP(Prober *, prober_free)

/* Whether the kernel accepts the group at all: 0, or its reason. */
int prober_open(Prober *prober, const ProbeSite *site, const EventCode *codes, size_t n);

typedef enum Copies { COPIES_EQUAL, COPIES_WITH_OWN_CONFIG1 } Copies;

/* How many copies of the event the kernel takes in one group. It is always the kernel that is asked. */
unsigned prober_count_copies(Prober *prober, const ProbeSite *site, const EventCode *code, Copies copies);

/* An uncore PMU has no event that every model knows, so it is measured with the sample, if there is one. */
PmuMeasure prober_measure(Prober *prober, const ProbeSite *site, const EventCode *sample);

Capacity prober_capacity(Prober *prober, const ProbeSite *site);

/*
 * Whether the group would run, and take no more general-purpose counters than the budget, unless that is 0.
 */
bool prober_fits(Prober *prober, const ProbeSite *site, const EventCode *codes, size_t n, unsigned budget);

/* Whether an event of a core PMU can do without a general-purpose counter. `leader` may be NULL. */
bool prober_has_own_counter(Prober *prober, const ProbeSite *site, const EventCode *leader,
                            const EventCode *code);

/* Looks into a group that opened but does not run. True if planning again would now split it. */
bool prober_learn(Prober *prober, const ProbeSite *site, const EventCode *codes, size_t n);

/* Takes over another's findings, unless counters were held then: those may have become free. */
int prober_inherit(Prober *prober, const Prober *earlier);

/* A failure for want of memory since the last call, or 0. Answers from that time are not to be trusted. */
int prober_take_shortage(Prober *prober);

/* Tells how many groups of ours are taking turns on a PMU, and so how long a probe may wait for its own. */
void prober_expect_rivals(Prober *prober, size_t n_groups);

/* From now on these answer, and the kernel is never asked. They are borrowed. */
typedef struct PmuModels PmuModels;
void prober_use_models(Prober *prober, const PmuModels *models);

/* Has each call of prober_open() told to the listener. */
typedef int ProbeListener(void *context, const ProbeSite *site, const EventCode *codes, size_t n);
void prober_listen(Prober *prober, ProbeListener *listener, void *context);
