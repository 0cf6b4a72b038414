/*
 * A small machine made of files, and a kernel that counts anything, for targets that go on past the parser.
 */
#pragma once

#include "core/plan/plan.h"
#include "tests/fuzz/fuzz.h"

#define PMUS "sys/bus/event_source/devices/"
#define CPUS "sys/devices/system/cpu/"

/* Two CPUs, a core PMU, two memory controllers, software events and tracepoints. It lasts until exit. */
const Host *machine_host(void);

/* Its clock starts again from the same time at each call. */
Kernel *machine_kernel(void);

/* NULL if the request was refused, with a message. */
Plan *machine_plan(const PlanRequest *request, const Catalog *catalog);
