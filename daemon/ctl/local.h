/* For the commands that plan on their own, without a daemon. */
#pragma once

#include "daemon/common/machine.h"
#include "daemon/common/plan_log.h"
#include "daemon/ctl/command.h"
#include "exporter/series.h"

#define HOST_FLAG                                                                                        \
    {                                                                                                    \
        "host", 0, "FILE", "answer for the host that 'perfstatctl capture' has saved", .only_once = true \
    }

/*
 * The plan that the daemon would make, and the names that it would serve. Set `capture`, and zero the rest.
 */
typedef struct LocalPlan {
    const char *capture; /* the path of another host's, or NULL for this machine */
    Machine machine;
    Plan *plan;
    SeriesCache cache;
    const SeriesNames *series, *cgroup_series;
} LocalPlan;

/* With `survey`, the plan judges every known metric and counts nothing. */
int local_plan_make(LocalPlan *local, const Invocation *invocation, bool survey);
void local_plan_done(LocalPlan *local);

/* Reads the captured host, or this one for NULL, with the command's settings. */
int local_read_machine(Machine *machine, const Invocation *invocation, const char *capture);

/* A name that this host does not know is a usage error here, unlike in a fleet's settings. */
int local_refuse_unknown(const Plan *plan, Error *error);

/* That too; it also logs what is missing, and fails if that is everything. */
int local_check_for_stat(const Plan *plan, Error *error);
