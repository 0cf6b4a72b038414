#include "core/ibs/decode.h"

#include "core/base/text.h"

enum { OP_CTL, RIP, DATA, DATA2, DATA3, DC_LIN, DC_PHYS, TARGET, DATA4, N_REGISTERS };
enum { FETCH_CTL, FETCH_LIN, FETCH_PHYS, EXTD_CTL };

/* The capability bits that come with each sample. */
enum {
    CAP_TARGET = 1 << 5,
    CAP_WIDE_PERIOD = 1 << 6,
    CAP_RIP_INVALID = 1 << 7,
    CAP_BRN_FUSE = 1 << 8,
    CAP_EXTD_CTL = 1 << 9,
    CAP_DATA4 = 1 << 10,
    CAP_ZEN4 = IBS_CAP_ZEN4,
    CAP_LATENCY_FILTER = 1 << 12,
    CAP_RMT_SOCKET = 1 << 16,
    CAP_PAGE_SIZE = 1 << 19,
    KNOWN_CAPS = (2 * CAP_LATENCY_FILTER - 1) | CAP_RMT_SOCKET | CAP_PAGE_SIZE,
};

/* The other conditions, which take the bits that no known capability has. */
enum {
    OLD_TLB_BITS = 1 << 13,
    TLB_VALID = 1 << 14,
    RIP_VALID = 1 << 15,
    LIN_VALID = 1 << 17,
    PHYS_VALID = 1 << 18,
    COMPLETED = 1 << 20,
    FROM_CACHE = 1 << 21,
    NO_1238 = 1 << 22,
    NO_1293 = 1 << 23,
    NONZERO = 1 << 24,
    BRANCH = 1 << 25,
    REFILL_VALID = 1 << 26,
    STATUS = 1 << 27, /* a fetch's status bits are valid */
};

enum { PAGE_4K, PAGE_16K, PAGE_2M, PAGE_1G, PAGE_RESERVED };
enum { LAST_DATA_SOURCE = 12 };

/* clang-format off */
const IbsField ibs_fields[N_IBS_FIELDS] = {
    [OP_MAX_CNT]        = { "IbsOpCtl.MaxCnt",                OP_CTL,   0, 16, 0,                         IBS_NUMBER },
    [OP_L3_MISS_ONLY]   = { "IbsOpCtl.L3MissOnly",            OP_CTL,  16,  1, CAP_ZEN4,                  IBS_NUMBER },
    [OP_EN]             = { "IbsOpCtl.En",                    OP_CTL,  17,  1, 0,                         IBS_NUMBER },
    [OP_VAL]            = { "IbsOpCtl.Val",                   OP_CTL,  18,  1, 0,                         IBS_NUMBER },
    [OP_CNT_CTL]        = { "IbsOpCtl.CntCtl",                OP_CTL,  19,  1, 0,                         IBS_NUMBER },
    [OP_CUR_CNT]        = { "IbsOpCtl.CurCnt",                OP_CTL,  32, 27, 0,                         IBS_NUMBER },
    [OP_LATENCY_THRESHOLD] = { "IbsOpCtl.LdLatThrsh",         OP_CTL,  59,  4, CAP_LATENCY_FILTER,        IBS_NUMBER },
    [OP_LATENCY_FILTER] = { "IbsOpCtl.LdLatEn",               OP_CTL,  63,  1, CAP_LATENCY_FILTER,        IBS_NUMBER },
    [OP_RIP]            = { "IbsOpRip",                       RIP,      0, 64, RIP_VALID,                 IBS_ADDRESS },
    [OP_COMP_TO_RET]    = { "IbsOpData.CompToRetCtr",         DATA,     0, 16, 0,                         IBS_NUMBER },
    [OP_TAG_TO_RET]     = { "IbsOpData.TagToRetCtr",          DATA,    16, 16, 0,                         IBS_NUMBER },
    [OP_RETURN]         = { "IbsOpData.OpReturn",             DATA,    34,  1, BRANCH,                    IBS_NUMBER },
    [OP_BRN_TAKEN]      = { "IbsOpData.OpBrnTaken",           DATA,    35,  1, BRANCH,                    IBS_NUMBER },
    [OP_BRN_MISP]       = { "IbsOpData.OpBrnMisp",            DATA,    36,  1, BRANCH,                    IBS_NUMBER },
    [OP_BRN_RET]        = { "IbsOpData.BrnRet",               DATA,    37,  1, 0,                         IBS_NUMBER },
    [OP_RIP_INVALID]    = { "IbsOpData.RipInvalid",           DATA,    38,  1, CAP_RIP_INVALID,           IBS_NUMBER },
    [OP_BRN_FUSE]       = { "IbsOpData.BrnFuse",              DATA,    39,  1, CAP_BRN_FUSE,              IBS_NUMBER },
    [OP_MICROCODE]      = { "IbsOpData.Microcode",            DATA,    40,  1, 0,                         IBS_NUMBER },
    [OP_CACHE_HIT_ST]   = { "IbsOpData2.CacheHitSt",          DATA2,    5,  1, NO_1293 | FROM_CACHE,      IBS_NUMBER },
    [OP_RMT_NODE]       = { "IbsOpData2.RmtNode",             DATA2,    4,  1, NO_1293,                   IBS_NUMBER },
    [OP_DATA_SRC]       = { "IbsOpData2.DataSrc",             DATA2,    0,  3, NO_1293 | NONZERO,         IBS_NUMBER },
    [OP_STREAMING_STORE] = { "IbsOpData2.StrmSt",             DATA2,    8,  1, CAP_RMT_SOCKET,            IBS_NUMBER },
    [OP_RMT_SOCKET]     = { "IbsOpData2.RmtSocket",           DATA2,    9,  1, CAP_RMT_SOCKET,            IBS_NUMBER },
    [OP_LD]             = { "IbsOpData3.LdOp",                DATA3,    0,  1, 0,                         IBS_NUMBER },
    [OP_ST]             = { "IbsOpData3.StOp",                DATA3,    1,  1, 0,                         IBS_NUMBER },
    [OP_L1_TLB_MISS]    = { "IbsOpData3.DcL1TlbMiss",         DATA3,    2,  1, TLB_VALID,                 IBS_NUMBER },
    [OP_L2_TLB_MISS]    = { "IbsOpData3.DcL2TlbMiss",         DATA3,    3,  1, TLB_VALID,                 IBS_NUMBER },
    [OP_L1_TLB_HIT_2M]  = { "IbsOpData3.DcL1TlbHit2M",        DATA3,    4,  1, OLD_TLB_BITS,              IBS_NUMBER },
    [OP_L1_TLB_HIT_1G]  = { "IbsOpData3.DcL1TlbHit1G",        DATA3,    5,  1, OLD_TLB_BITS,              IBS_NUMBER },
    [OP_PAGE_SIZE]      = { "IbsOpData3.PageSize",            DATA3,    4,  2, CAP_PAGE_SIZE | TLB_VALID, IBS_PAGE_SIZE },
    [OP_L2_TLB_HIT_2M]  = { "IbsOpData3.DcL2TlbHit2M",        DATA3,    6,  1, OLD_TLB_BITS,              IBS_NUMBER },
    [OP_DC_MISS]        = { "IbsOpData3.DcMiss",              DATA3,    7,  1, 0,                         IBS_NUMBER },
    [OP_MIS_ACC]        = { "IbsOpData3.DcMisAcc",            DATA3,    8,  1, 0,                         IBS_NUMBER },
    [OP_WC_MEM_ACC]     = { "IbsOpData3.DcWcMemAcc",          DATA3,   13,  1, 0,                         IBS_NUMBER },
    [OP_UC_MEM_ACC]     = { "IbsOpData3.DcUcMemAcc",          DATA3,   14,  1, 0,                         IBS_NUMBER },
    [OP_LOCKED]         = { "IbsOpData3.DcLockedOp",          DATA3,   15,  1, 0,                         IBS_NUMBER },
    [OP_NO_MAB_ALLOC]   = { "IbsOpData3.DcMissNoMabAlloc",    DATA3,   16,  1, 0,                         IBS_NUMBER },
    [OP_LIN_ADDR_VALID] = { "IbsOpData3.DcLinAddrValid",      DATA3,   17,  1, 0,                         IBS_NUMBER },
    [OP_PHY_ADDR_VALID] = { "IbsOpData3.DcPhyAddrValid",      DATA3,   18,  1, 0,                         IBS_NUMBER },
    [OP_L2_TLB_HIT_1G]  = { "IbsOpData3.DcL2TlbHit1G",        DATA3,   19,  1, OLD_TLB_BITS,              IBS_NUMBER },
    [OP_L2_MISS]        = { "IbsOpData3.L2Miss",              DATA3,   20,  1, NO_1293,                   IBS_NUMBER },
    [OP_SW_PF]          = { "IbsOpData3.SwPf",                DATA3,   21,  1, 0,                         IBS_NUMBER },
    [OP_MEM_WIDTH]      = { "IbsOpData3.OpMemWidth",          DATA3,   22,  4, NONZERO,                   IBS_NUMBER },
    [OP_OPEN_MEM_REQS]  = { "IbsOpData3.OpDcMissOpenMemReqs", DATA3,   26,  6, NO_1293,                   IBS_NUMBER },
    [OP_DC_MISS_LAT]    = { "IbsOpData3.DcMissLat",           DATA3,   32, 16, 0,                         IBS_NUMBER },
    [OP_TLB_REFILL_LAT] = { "IbsOpData3.TlbRefillLat",        DATA3,   48, 16, REFILL_VALID,              IBS_NUMBER },
    [OP_LIN_AD]         = { "IbsDCLinAd",                     DC_LIN,   0, 64, LIN_VALID,                 IBS_ADDRESS },
    [OP_PHYS_AD]        = { "IbsDCPhysAd",                    DC_PHYS,  0, 64, PHYS_VALID,                IBS_ADDRESS },
    [OP_BR_TARGET]      = { "IbsBrTarget",                    TARGET,   0, 64, BRANCH | NONZERO,          IBS_ADDRESS },
    [OP_LD_RESYNC]      = { "IbsOpData4.LdResync",            DATA4,    0,  1, CAP_DATA4,                 IBS_NUMBER },

    [FETCH_MAX_CNT]         = { "IbsFetchCtl.MaxCnt",            FETCH_CTL,   0, 16, 0,                     IBS_NUMBER },
    [FETCH_CNT]             = { "IbsFetchCtl.Cnt",               FETCH_CTL,  16, 16, 0,                     IBS_NUMBER },
    [FETCH_LAT]             = { "IbsFetchCtl.Lat",               FETCH_CTL,  32, 16, STATUS,                IBS_NUMBER },
    [FETCH_EN]              = { "IbsFetchCtl.En",                FETCH_CTL,  48,  1, 0,                     IBS_NUMBER },
    [FETCH_VAL]             = { "IbsFetchCtl.Val",               FETCH_CTL,  49,  1, 0,                     IBS_NUMBER },
    [FETCH_COMP]            = { "IbsFetchCtl.Comp",              FETCH_CTL,  50,  1, 0,                     IBS_NUMBER },
    [FETCH_IC_MISS]         = { "IbsFetchCtl.IcMiss",            FETCH_CTL,  51,  1, STATUS | NO_1238,      IBS_NUMBER },
    [FETCH_PHY_ADDR_VALID]  = { "IbsFetchCtl.PhyAddrValid",      FETCH_CTL,  52,  1, 0,                     IBS_NUMBER },
    [FETCH_PAGE_SIZE]       = { "IbsFetchCtl.L1TlbPgSz",         FETCH_CTL,  53,  2, PHYS_VALID,            IBS_PAGE_SIZE },
    [FETCH_L1_TLB_MISS]     = { "IbsFetchCtl.L1TlbMiss",         FETCH_CTL,  55,  1, STATUS,                IBS_NUMBER },
    [FETCH_L2_TLB_MISS]     = { "IbsFetchCtl.L2TlbMiss",         FETCH_CTL,  56,  1, STATUS,                IBS_NUMBER },
    [FETCH_RAND_EN]         = { "IbsFetchCtl.RandEn",            FETCH_CTL,  57,  1, 0,                     IBS_NUMBER },
    [FETCH_L2_MISS]         = { "IbsFetchCtl.L2Miss",            FETCH_CTL,  58,  1, STATUS | COMPLETED,    IBS_NUMBER },
    [FETCH_L3_MISS_ONLY]    = { "IbsFetchCtl.L3MissOnly",        FETCH_CTL,  59,  1, CAP_ZEN4,              IBS_NUMBER },
    [FETCH_OC_MISS]         = { "IbsFetchCtl.FetchOcMiss",       FETCH_CTL,  60,  1, STATUS | CAP_ZEN4,     IBS_NUMBER },
    [FETCH_L3_MISS]         = { "IbsFetchCtl.FetchL3Miss",       FETCH_CTL,  61,  1, STATUS | CAP_ZEN4,     IBS_NUMBER },
    [FETCH_LIN_AD]          = { "IbsFetchLinAd",                 FETCH_LIN,   0, 64, 0,                     IBS_ADDRESS },
    [FETCH_PHYS_AD]         = { "IbsFetchPhysAd",                FETCH_PHYS,  0, 64, PHYS_VALID,            IBS_ADDRESS },
    [FETCH_ITLB_REFILL_LAT] = { "IcIbsExtdCtl.IbsItlbRefillLat", EXTD_CTL,    0, 16, STATUS | CAP_EXTD_CTL, IBS_NUMBER },
};
/* clang-format on */

const char *ibs_pmu_name(IbsKind kind)
{
    return kind == IBS_OP ? "ibs_op" : "ibs_fetch";
}

const char *ibs_page_size_name(uint64_t value)
{
    static const char *const names[] = { "4KB", "16KB", "2MB", "1GB", "RESERVED" };
    return names[MIN(value, PAGE_RESERVED)];
}

IbsModel ibs_model_from_id(const char *id)
{
    const char *rest = text_after(id, "AuthenticAMD") ?: text_after(id, "HygonGenuine");
    IbsModel model = { .is_amd = rest };
    char *end;

    if (!rest || !*rest)
        return model;
    model.family = (unsigned)strtoul(rest + 1, &end, 10);
    model.model = *end ? (unsigned)strtoul(end + 1, NULL, *rest == '-' ? 16 : 10) : 0;
    return model;
}

/* Errata 1238, 1293 and 1347. */
static bool is_early_zen3(const IbsModel *model)
{
    return model->family == 0x19 && model->model < 0x10;
}

/* No capability bit tells. */
static bool is_zen6_or_later(const IbsModel *model)
{
    unsigned range = model->model >> 4;

    if (model->family != 0x1a)
        return model->family > 0x1a;
    return range == 0x5 || (range >= 0x8 && range <= 0xa) || range == 0xc;
}

/* Keep this in step with the two functions above. */
size_t ibs_models_with_caps(uint32_t caps, IbsModel models[MOST_IBS_MODELS])
{
    static const IbsModel zen2 = { true, 0x17, 0x31 }, early_zen3 = { true, 0x19, 0x01 },
                          zen4 = { true, 0x19, 0x11 }, zen5 = { true, 0x1a, 0x02 },
                          zen6 = { true, 0x1a, 0x50 };

    if (caps & CAP_PAGE_SIZE) {
        models[0] = zen5;
        models[1] = zen6;
        return 2;
    }
    if (caps & CAP_ZEN4) {
        models[0] = zen4;
        return 1;
    }
    models[0] = zen2;
    models[1] = early_zen3;
    return 2;
}

static int load_registers(uint64_t registers[N_REGISTERS], uint32_t *caps, IbsKind kind, const char *raw,
                          size_t size)
{
    if (size < sizeof(*caps))
        return -EBADMSG;
    memcpy(caps, raw, sizeof(*caps));
    size -= sizeof(*caps);

    size_t n = kind == IBS_OP ? TARGET + !!(*caps & CAP_TARGET) + !!(*caps & CAP_DATA4)
                              : EXTD_CTL + !!(*caps & CAP_EXTD_CTL);
    /* A later processor may announce further registers with bits that are not known here. */
    if (size < n * sizeof(*registers) || (size > n * sizeof(*registers) && !(*caps & ~(uint32_t)KNOWN_CAPS)))
        return -EBADMSG;
    memcpy(registers, raw + sizeof(*caps), n * sizeof(*registers));
    if (kind == IBS_OP && !(*caps & CAP_TARGET)) {
        registers[DATA4] = registers[TARGET];
        registers[TARGET] = 0;
    }
    *caps &= KNOWN_CAPS;
    return 0;
}

static uint32_t when(bool holds, uint32_t conditions)
{
    return holds ? conditions : 0;
}

static uint64_t page_size(uint64_t code, bool has_16k)
{
    return code + (code > 0 && !has_16k);
}

/* These two put together the values that are more than their bits, and return the conditions that hold. */
static uint32_t complete_op(uint64_t *values, const uint64_t *registers, uint32_t caps, const IbsModel *model)
{
    uint64_t source = values[OP_DATA_SRC] | (caps & CAP_ZEN4 ? (registers[DATA2] >> 6 & 3) << 3 : 0);
    bool old_tlb_bits = !(caps & CAP_PAGE_SIZE), before_zen4 = !(caps & CAP_ZEN4);

    values[OP_MAX_CNT] =
        values[OP_MAX_CNT] << 4 | (caps & CAP_WIDE_PERIOD ? registers[OP_CTL] & 0x7f00000 : 0);
    values[OP_DATA_SRC] = source <= LAST_DATA_SOURCE ? source : 0;
    values[OP_MEM_WIDTH] = UINT64_C(1) << values[OP_MEM_WIDTH] >> 1;
    values[OP_PAGE_SIZE] = page_size(values[OP_PAGE_SIZE], false);

    return when(old_tlb_bits, OLD_TLB_BITS) | when(old_tlb_bits || values[OP_PHY_ADDR_VALID], TLB_VALID) |
           when(!(caps & CAP_RIP_INVALID) || !values[OP_RIP_INVALID], RIP_VALID) |
           when(values[OP_BRN_RET], BRANCH) | when(values[OP_LIN_ADDR_VALID], LIN_VALID) |
           when(values[OP_PHY_ADDR_VALID] && (before_zen4 || values[OP_LIN_ADDR_VALID]), PHYS_VALID) |
           when(before_zen4 || values[OP_PHY_ADDR_VALID], REFILL_VALID) |
           when(source == 2 || ((caps & CAP_ZEN4) && (source == 1 || source == 5)), FROM_CACHE) |
           when(!is_early_zen3(model) || !(values[OP_SW_PF] || values[OP_NO_MAB_ALLOC]), NO_1293);
}

static uint32_t complete_fetch(uint64_t *values, const IbsModel *model)
{
    values[FETCH_MAX_CNT] <<= 4;
    values[FETCH_CNT] <<= 4;
    values[FETCH_PAGE_SIZE] = page_size(values[FETCH_PAGE_SIZE], is_early_zen3(model));

    return when(values[FETCH_PHY_ADDR_VALID], PHYS_VALID) | when(values[FETCH_COMP], COMPLETED) |
           when(!is_early_zen3(model), NO_1238) |
           when(values[FETCH_PHY_ADDR_VALID] || !is_zen6_or_later(model), STATUS);
}

int ibs_decode(IbsSample *sample, IbsKind kind, const IbsModel *model, const void *raw, size_t size)
{
    size_t first = kind == IBS_OP ? 0 : FETCH_MAX_CNT, end = kind == IBS_OP ? FETCH_MAX_CNT : N_IBS_FIELDS;
    uint64_t registers[N_REGISTERS] = { 0 }, *values = sample->values;
    uint32_t caps;

    *sample = (IbsSample){ .kind = kind };
    int r = load_registers(registers, &caps, kind, raw, size);
    if (r < 0)
        return r;
    for (size_t i = first; i < end; i++)
        values[i] =
            registers[ibs_fields[i].reg] >> ibs_fields[i].shift & UINT64_MAX >> (64 - ibs_fields[i].bits);
    if (kind == IBS_OP ? !(values[OP_EN] && values[OP_VAL]) : !(values[FETCH_EN] && values[FETCH_VAL])) {
        *sample = (IbsSample){ .kind = kind };
        return -ENODATA;
    }

    uint32_t holding =
        caps | (kind == IBS_OP ? complete_op(values, registers, caps, model) : complete_fetch(values, model));
    for (size_t i = first; i < end; i++) {
        sample->present[i] = (ibs_fields[i].needs & ~(holding | when(values[i], NONZERO))) == 0;
        values[i] = sample->present[i] ? values[i] : 0;
    }
    sample->has_zen4_sources = caps & CAP_ZEN4;
    return 0;
}
