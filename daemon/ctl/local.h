/* For the commands that plan on their own, without a daemon. */
#pragma once

#include "daemon/common/setup.h"
#include "daemon/ctl/command.h"

int local_setup(Setup *setup, const Invocation *invocation, bool survey);

/* A name that this host does not know is a usage error here, unlike in a fleet's settings. */
int local_refuse_unknown(const Plan *plan, Error *error);

/* That too; it also logs what is missing, and fails if that is everything. */
int local_check_for_stat(const Plan *plan, Error *error);
