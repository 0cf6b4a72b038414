#include "core/ibs/classify.h"

typedef struct Supplier {
    LoadSource source;
    Locality locality;
    bool known;
    bool may_be_remote; /* RmtNode tells */
} Supplier;

/* By DataSrc. The other codes are reserved. */
static const Supplier before_zen4[16] = {
    [2] = { LOAD_PEER_CACHE, LOCALITY_LOCAL, true, false },
    [3] = { LOAD_DRAM, LOCALITY_LOCAL, true, true },
    [4] = { LOAD_PEER_CACHE, LOCALITY_REMOTE, true, false },
    [7] = { LOAD_IO, LOCALITY_UNKNOWN, true, false },
};

static const Supplier since_zen4[16] = {
    [1] = { LOAD_CCX_CACHE, LOCALITY_LOCAL, true, false },
    [2] = { LOAD_PEER_CACHE, LOCALITY_LOCAL, true, false },
    [3] = { LOAD_DRAM, LOCALITY_LOCAL, true, true },
    [5] = { LOAD_PEER_CACHE, LOCALITY_REMOTE, true, false },
    [6] = { LOAD_PERSISTENT, LOCALITY_LOCAL, true, true },
    [7] = { LOAD_IO, LOCALITY_UNKNOWN, true, false },
    [8] = { LOAD_EXTENSION, LOCALITY_LOCAL, true, true },
    [12] = { LOAD_PEER_AGENT, LOCALITY_UNKNOWN, true, false },
};

static Load find_source(const IbsSample *sample)
{
    const uint64_t *values = sample->values;
    const Supplier *supplier = &(sample->has_zen4_sources ? since_zen4 : before_zen4)[values[OP_DATA_SRC]];

    if (values[OP_UC_MEM_ACC])
        return (Load){ .source = supplier->source == LOAD_IO ? LOAD_IO : LOAD_UNCACHED,
                       .locality = LOCALITY_UNKNOWN };
    if (!values[OP_DC_MISS])
        return (Load){ .source = LOAD_L1, .locality = LOCALITY_LOCAL };
    if (ibs_has(sample, OP_L2_MISS) && !values[OP_L2_MISS])
        return (Load){ .source = LOAD_L2, .locality = LOCALITY_LOCAL };
    if (supplier->known)
        return (Load){ .source = supplier->source,
                       .locality = supplier->may_be_remote && values[OP_RMT_NODE] ? LOCALITY_REMOTE
                                                                                  : supplier->locality };
    return (Load){ .source = values[OP_NO_MAB_ALLOC] ? LOAD_JOINED_MISS : LOAD_UNKNOWN,
                   .locality = LOCALITY_UNKNOWN };
}

bool ibs_load(const IbsSample *sample, Load *load)
{
    const uint64_t *values = sample->values;

    if (!values[OP_LD])
        return false;
    *load = find_source(sample);
    load->has_latency = values[OP_DC_MISS] && !values[OP_UC_MEM_ACC] && !values[OP_SW_PF];
    load->latency = (unsigned)values[OP_DC_MISS_LAT];
    return true;
}

bool ibs_refill(const IbsSample *sample, Refill *refill)
{
    const uint64_t *values = sample->values;

    if (sample->kind == IBS_FETCH) {
        *refill = (Refill){ values[FETCH_L2_TLB_MISS], (unsigned)values[FETCH_ITLB_REFILL_LAT] };
        return values[FETCH_L1_TLB_MISS] && ibs_has(sample, FETCH_ITLB_REFILL_LAT);
    }
    *refill = (Refill){ values[OP_L2_TLB_MISS], (unsigned)values[OP_TLB_REFILL_LAT] };
    return (values[OP_LD] || values[OP_ST]) && values[OP_L1_TLB_MISS] && ibs_has(sample, OP_TLB_REFILL_LAT);
}

bool ibs_completed_fetch(const IbsSample *sample, FetchSource *source)
{
    const uint64_t *values = sample->values;

    if (values[FETCH_L2_MISS])
        *source = !ibs_has(sample, FETCH_L3_MISS) ? FETCHED_BEYOND_L2
                  : values[FETCH_L3_MISS]         ? FETCHED_MEMORY
                                                  : FETCHED_L3;
    else
        *source = !ibs_has(sample, FETCH_IC_MISS) ? FETCHED_L1_OR_L2
                  : values[FETCH_IC_MISS]         ? FETCHED_L2
                                                  : FETCHED_L1;
    return values[FETCH_COMP] && ibs_has(sample, FETCH_LAT);
}

const char *load_source_name(LoadSource source)
{
    static const char *const names[N_LOAD_SOURCES] = { "l1",   "l2",         "ccx_cache",   "peer_cache",
                                                       "dram", "persistent", "extension",   "peer_agent",
                                                       "io",   "uncached",   "joined_miss", "unknown" };
    return names[source];
}

const char *locality_name(Locality locality)
{
    static const char *const names[N_LOCALITIES] = { "local", "remote", "unknown" };
    return names[locality];
}

const char *fetch_source_name(FetchSource source)
{
    static const char *const names[N_FETCH_SOURCES] = { "l1", "l2", "l1_or_l2", "l3", "memory", "beyond_l2" };
    return names[source];
}
