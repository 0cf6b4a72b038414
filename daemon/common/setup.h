/* From settings to a plan on the running machine. Both programs start here. */
#pragma once

#include "config/settings.h"
#include "exporter/series.h"

/* Where a privileged helper leaves the tracepoints' ids for the daemon. */
#define TRACEPOINT_TABLE "/run/perfstatd/tracepoints"

/* What is said before the cause, where `reader` forces BPF in vain. */
#define READER_FAULT "'reader' is bpf, but counters are read with read(), because "

/* The running machine, and the part of the catalog that describes it. */
typedef struct Machine {
    Host *host;
    Catalog catalog;
    Error catalog_advice; /* empty if there is a catalog for this CPU */
} Machine;

int machine_read(Machine *machine, const Settings *settings, Error *error);
void machine_done(Machine *machine);

typedef struct Setup {
    Plan *plan;
    SeriesNames series;
} Setup;

/* Returns the limit on open files that holds from now on. */
size_t setup_raise_descriptor_limit(void);

/* Raises that limit too. With `survey`, the plan judges every known metric and counts nothing.
 */
int setup_build(Setup *setup, const Settings *settings, Prober *prober, bool survey, Error *error);
void setup_done(Setup *setup);

/* The same, for a program that will not plan again and so keeps no prober. */
int setup_build_once(Setup *setup, const Settings *settings, bool survey, Error *error);

/* Logs the plan's notes, and why each missing metric and event is missing. Returns how many are. */
size_t setup_report(const Plan *plan);

/* Passes a result on, unless memory or descriptors ran short on the way to it: then it is not to be trusted.
 */
int setup_check_shortage(int result, Error *error);
