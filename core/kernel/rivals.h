/* Notices when some program counts a task with hardware events, as `perf stat -- COMMAND` does. */
#pragma once

#include "core/base/error.h"

typedef struct Rivals Rivals;

/* It takes BPF and kprobes. Events that are open already go unnoticed. */
int rivals_new(Rivals **out, Error *error);
void rivals_free(Rivals *rivals);
DEFINE_CLEANUP(Rivals *, rivals_free)

/* Readable from when such an event is opened until rivals_have_arrived() is called. */
int rivals_descriptor(const Rivals *rivals);

/* Since the last call. */
bool rivals_have_arrived(Rivals *rivals);
bool rivals_are_counting(const Rivals *rivals);
