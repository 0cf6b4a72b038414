#pragma once

#include "config/settings.h"

/* Gives up, for good, every capability that this kernel and these settings turn out not to need. */
int privileges_drop(const Settings *settings, const Plan *plan);

/* The one step that needs root: it copies the tracepoints' ids to where the daemon can read them. */
int privileges_save_tracepoints(Error *error);
