/* The raw samples of AMD's Instruction-Based Sampling, live or recorded. Field names are perf's. */
#pragma once

#include "core/base/macro.h"

typedef enum IbsKind { IBS_OP, IBS_FETCH, N_IBS_KINDS } IbsKind;

/* "ibs_op" or "ibs_fetch". */
const char *ibs_pmu_name(IbsKind kind);

/* The capability bit, in a sample's first word, of the extensions that came with Zen 4. */
enum { IBS_CAP_ZEN4 = 1 << 11 };

/* What the errata depend on. */
typedef struct IbsModel {
    bool is_amd;
    unsigned family, model; /* 0 if the id does not tell */
} IbsModel;

/* From a recording's "AuthenticAMD,25,17,1", or a host's "AuthenticAMD-25-11-1", whose model is in hex. */
IbsModel ibs_model_from_id(const char *id);

/* One model for each way in which CPUs with these capability bits have to be decoded. Returns how many. */
enum { MOST_IBS_MODELS = 2 };
size_t ibs_models_with_caps(uint32_t caps, IbsModel models[MOST_IBS_MODELS]);

typedef enum IbsFieldId {
    OP_MAX_CNT,
    OP_L3_MISS_ONLY,
    OP_EN,
    OP_VAL,
    OP_CNT_CTL,
    OP_CUR_CNT,
    OP_LATENCY_THRESHOLD,
    OP_LATENCY_FILTER,
    OP_RIP,
    OP_COMP_TO_RET,
    OP_TAG_TO_RET,
    OP_RETURN,
    OP_BRN_TAKEN,
    OP_BRN_MISP,
    OP_BRN_RET,
    OP_RIP_INVALID,
    OP_BRN_FUSE,
    OP_MICROCODE,
    OP_CACHE_HIT_ST,
    OP_RMT_NODE,
    OP_DATA_SRC,
    OP_STREAMING_STORE,
    OP_RMT_SOCKET,
    OP_LD,
    OP_ST,
    OP_L1_TLB_MISS,
    OP_L2_TLB_MISS,
    OP_L1_TLB_HIT_2M,
    OP_L1_TLB_HIT_1G,
    OP_PAGE_SIZE,
    OP_L2_TLB_HIT_2M,
    OP_DC_MISS,
    OP_MIS_ACC,
    OP_WC_MEM_ACC,
    OP_UC_MEM_ACC,
    OP_LOCKED,
    OP_NO_MAB_ALLOC,
    OP_LIN_ADDR_VALID,
    OP_PHY_ADDR_VALID,
    OP_L2_TLB_HIT_1G,
    OP_L2_MISS,
    OP_SW_PF,
    OP_MEM_WIDTH,
    OP_OPEN_MEM_REQS,
    OP_DC_MISS_LAT,
    OP_TLB_REFILL_LAT,
    OP_LIN_AD,
    OP_PHYS_AD,
    OP_BR_TARGET,
    OP_LD_RESYNC,

    FETCH_MAX_CNT,
    FETCH_CNT,
    FETCH_LAT,
    FETCH_EN,
    FETCH_VAL,
    FETCH_COMP,
    FETCH_IC_MISS,
    FETCH_PHY_ADDR_VALID,
    FETCH_PAGE_SIZE,
    FETCH_L1_TLB_MISS,
    FETCH_L2_TLB_MISS,
    FETCH_RAND_EN,
    FETCH_L2_MISS,
    FETCH_L3_MISS_ONLY,
    FETCH_OC_MISS,
    FETCH_L3_MISS,
    FETCH_LIN_AD,
    FETCH_PHYS_AD,
    FETCH_ITLB_REFILL_LAT,
    N_IBS_FIELDS
} IbsFieldId;

typedef enum IbsFormat {
    IBS_NUMBER,
    IBS_ADDRESS,
    IBS_PAGE_SIZE, /* for ibs_page_size_name() */
} IbsFormat;

typedef struct IbsField {
    const char *name;
    uint8_t reg, shift, bits;
    uint32_t needs; /* the conditions under which it means anything */
    IbsFormat format;
} IbsField;

extern const IbsField ibs_fields[N_IBS_FIELDS];

/* A field that is invalid, missing from this model or spoilt by an erratum is not present, and is 0. */
typedef struct IbsSample {
    IbsKind kind;
    bool has_zen4_sources; /* which of the two tables OP_DATA_SRC is from */
    bool present[N_IBS_FIELDS];
    uint64_t values[N_IBS_FIELDS];
} IbsSample;

static inline bool ibs_has(const IbsSample *sample, IbsFieldId field)
{
    return sample->present[field];
}

const char *ibs_page_size_name(uint64_t value);

/*
 * `raw` is what PERF_SAMPLE_RAW has after its size, at any alignment. On failure no field is present:
 * -EBADMSG if the length does not fit the capability bits, and -ENODATA if En or Val is clear.
 */
int ibs_decode(IbsSample *sample, IbsKind kind, const IbsModel *model, const void *raw, size_t size);
