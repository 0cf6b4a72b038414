/*
 * The running machine: its topology and PMUs, its part of the catalog, and what fits on its counters. It is
 * read once, and every plan is made from it. Both programs start here.
 */
#pragma once

#include "config/settings.h"
#include "daemon/common/capture.h"

/* Where a privileged helper leaves the tracepoints' ids for the daemon. */
#define TRACEPOINT_TABLE "/run/perfstatd/tracepoints"

/* For the event loop, the bus, listeners, the web process, and the files that planning reads. */
enum { OTHER_DESCRIPTORS = 32 };

/* Set `catalog.describes_events` in a zeroed one if that is wanted, and then read it. One from a capture must
 * not move. */
typedef struct Machine {
    Capture capture; /* empty for the running machine */
    Host *host;
    Catalog catalog;
    Error catalog_advice; /* empty if there is a catalog for this CPU */
    Prober *prober;
    bool has_tried_bpf, bpf_lacks_times;
    Error bpf_refusal; /* why cgroups cannot be counted by BPF; or empty */
} Machine;

/* The settings say where the catalog is. */
int machine_read(Machine *machine, Kernel *kernel, const Settings *settings, Error *error);

/* The machine that a capture describes. With a NULL path, it is the running one. */
int machine_read_capture(Machine *machine, const char *path, Kernel *kernel, const Settings *settings,
                         Error *error);

/* Finds out whether cgroups can be counted by BPF, unless that is known. */
void machine_try_bpf(Machine *machine);

void machine_done(Machine *machine);

/* Reads the topology and the PMUs again, and the catalog only if PMUs have come or gone. A failure changes
 * nothing. */
int machine_refresh(Machine *machine, const Settings *settings, Error *error);

int machine_plan_host(Machine *machine, const Settings *settings, Plan **out, Error *error);

/* A plan that judges every known metric, and counts nothing. */
int machine_survey(Machine *machine, const Settings *settings, Plan **out, Error *error);

/* Likewise, but only for the nodes of the top-down tree. */
int machine_survey_tree(Machine *machine, const Settings *settings, bool for_tasks, Plan **out, Error *error);

/* A plan for a process. Without `metrics`, it has the settings' metrics and events. */
int machine_plan_task(Machine *machine, const Settings *settings, const Strings *metrics, Plan **out,
                      Error *error);

/* Returns the limit on open files that holds from now on. Planning for the host raises it too. */
size_t raise_descriptor_limit(void);
