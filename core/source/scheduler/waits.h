/* Who waited for whom, from core/kernel/bpf/waits.bpf.c. */
#pragma once

#include "core/host/cpu_set.h"
#include "core/kernel/bpf/module.h"
#include "core/kernel/bpf/waits.h"

typedef struct Waits Waits;

/* With a `process` other than 0, that and its descendants are told apart from their cgroups. */
int waits_new(Waits **out, const CpuSet *cpus, pid_t process, Error *error);
void waits_free(Waits *waits);
DEFINE_CLEANUP(Waits *, waits_free)

const CpuSet *waits_cpus(const Waits *waits);

/*
 * Hands over all that has been added up since the last call, in which up to `n_threads` have lived. A pair
 * may come several times. The seconds are NaN for a sum that cannot be true.
 */
typedef void WaitListener(void *context, uint32_t victim, uint32_t culprit, double seconds);
void waits_collect(Waits *waits, double n_threads, WaitListener *listener, void *context);
