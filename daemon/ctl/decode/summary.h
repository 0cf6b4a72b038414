/* Load latency by data source and locality. */
#pragma once

#include "core/ibs/classify.h"
#include "core/ibs/recorded.h"

typedef struct LoadTally {
    uint64_t loads, timed, cycles;
    uint64_t *by_latency; /* a count for each possible value, so percentiles are exact; or NULL */
} LoadTally;

/* A zeroed one is empty. */
typedef struct Summary {
    uint64_t samples, invalid, decoded[N_IBS_KINDS], loads;
    LoadTally tallies[N_LOAD_SOURCES][N_LOCALITIES];
} Summary;

void summary_done(Summary *summary);

/* Takes every sample, IBS or not. */
int summary_add(Summary *summary, const RecordedIbs *sample);

int summary_print(const Summary *summary, const RecordedHost *host, bool json);
