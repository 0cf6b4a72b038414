/* From an event as written to the codes that count it on this host. */
#pragma once

#include "core/catalog/catalog.h"
#include "core/event/code.h"
#include "core/event/syntax.h"
#include "core/event/tracepoints.h"

/* An event on one family of PMUs, whose instances are summed. */
typedef struct Event {
    const char *name, *pmu_name; /* its labels */
    const char *modifiers;
    Pmus pmus;
    ARRAY(EventCode) codes; /* one for each of them */
    EventCode identity;     /* equal for all names of one hardware event, generic ones included */
    const CatalogEvent *catalog_event;
    const char *sysfs_name; /* if that is where it was found */
} Event;

typedef ARRAY(Event) Events;

typedef struct Resolver {
    Arena *arena;
    const Host *host;
    const Catalog *catalog;
    Tracepoints *tracepoints;
    bool suggests;       /* search for the nearest name to an unknown one, which is slow */
    Strings other_names; /* to suggest besides those of events */
    Pmu *cpu_time_pmu;   /* made when first needed */
    Pmus narrowed_pmus;
} Resolver;

/*
 * Appends an Event for each family of PMUs that has it, and for each tracepoint that a pattern matches.
 * `core_type`, if not NULL, keeps an event that names no core PMU off the other ones.
 *
 * -ENOENT: the name is unknown. -ENODEV: its PMU is missing. -EOPNOTSUPP: it cannot be counted here.
 * -EACCES: tracepoints cannot be looked up.
 */
int event_resolve(Resolver *resolver, const EventSyntax *syntax, const Pmu *core_type, Events *events,
                  Error *error);

/* The label of an event that did not resolve. */
const char *event_label_as_written(Arena *arena, const EventSyntax *syntax);

/* What its driver says that its counts have to be multiplied by; otherwise 1. */
double event_scale(const Event *event);

/* Before Ice Lake, an event with the AnyThread bit counts for both threads of its core. */
bool event_counts_whole_core(const Event *event);

/* Intel's topdown-* events are fractions of the slots event, which has to lead their group. */
bool event_needs_slots(const Event *event);
bool event_is_slots(const Event *event);
int event_resolve_slots_for(Resolver *resolver, const Event *event, Event *slots, Error *error);
