/* From settings to a plan on the running machine. Both programs start here. */
#pragma once

#include "config/settings.h"
#include "exporter/series.h"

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

/* Raises the limit on open files too. With `survey`, the plan judges every known metric and counts nothing.
 */
int setup_build(Setup *setup, const Settings *settings, Prober *prober, bool survey, Error *error);
void setup_done(Setup *setup);

/* Logs the plan's notes, and why each missing metric and event is missing. Returns how many are. */
size_t setup_report(const Plan *plan);
