/* From settings to a plan for a process, for Watch and for perfstatctl stat. */
#pragma once

#include "daemon/common/setup.h"

/* Without `metrics`, it has the settings' metrics and events. */
int task_setup_build(Setup *setup, const Machine *machine, const Settings *settings, const Strings *metrics,
                     Prober *prober, Error *error);
