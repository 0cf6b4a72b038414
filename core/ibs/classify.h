/* What a decoded sample says about memory. Latencies are in core cycles. */
#pragma once

#include "core/ibs/decode.h"

typedef enum LoadSource {
    LOAD_L1,
    LOAD_L2,
    LOAD_CCX_CACHE,
    LOAD_PEER_CACHE,
    LOAD_DRAM,
    LOAD_PERSISTENT,
    LOAD_EXTENSION,
    LOAD_PEER_AGENT,
    LOAD_IO,
    LOAD_UNCACHED,
    LOAD_JOINED_MISS,
    LOAD_UNKNOWN,
    N_LOAD_SOURCES
} LoadSource;

typedef enum Locality { LOCALITY_LOCAL, LOCALITY_REMOTE, LOCALITY_UNKNOWN, N_LOCALITIES } Locality;

typedef enum FetchSource {
    FETCHED_L1,
    FETCHED_L2,
    FETCHED_L1_OR_L2, /* an erratum hides which */
    FETCHED_L3,
    FETCHED_MEMORY,
    FETCHED_BEYOND_L2, /* before Zen 4, no more is known */
    N_FETCH_SOURCES
} FetchSource;

typedef struct Load {
    LoadSource source;
    Locality locality;
    bool has_latency; /* it is cacheable, missed the first level and is no prefetch */
    unsigned latency;
} Load;

typedef struct Refill {
    bool walked; /* it missed the second TLB too */
    unsigned latency;
} Refill;

/* Each is false if the sample is no such thing. */
bool ibs_load(const IbsSample *sample, Load *load);
bool ibs_refill(const IbsSample *sample, Refill *refill);
bool ibs_completed_fetch(const IbsSample *sample, FetchSource *source);

const char *load_source_name(LoadSource source);
const char *locality_name(Locality locality);
const char *fetch_source_name(FetchSource source);
