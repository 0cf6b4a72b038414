/* What the reference recordings do not cover: lengths, Zen 5 and damaged rings. */
#include "core/source/ibs/sampler.h"
#include "tests/unit/fixture.h"

#define BIT(n) (UINT64_C(1) << (n))
#define ENABLED_AND_VALID (BIT(17) | BIT(18))

enum { ZEN2_CAPS = 0x3ff, ZEN4_CAPS = 0xbff, ZEN5_CAPS = 0x81bff };

typedef struct __attribute__((packed)) Payload {
    uint32_t caps;
    uint64_t ctl, rip, data, data2, data3, linear, physical, target, more;
} Payload;

static IbsSample sample;

static int decode(Payload payload, size_t n_registers)
{
    payload.ctl |= ENABLED_AND_VALID;
    return ibs_decode(&sample, IBS_OP, &(IbsModel){ true, 0x19, 0x11 }, &payload, 4 + 8 * n_registers);
}

Test(ibs, the_length_must_fit_the_capabilities)
{
    cr_expect_eq(decode((Payload){ .caps = ZEN2_CAPS }, 8), 0);
    cr_expect_eq(decode((Payload){ .caps = ZEN2_CAPS }, 7), -EBADMSG);
    cr_expect_eq(decode((Payload){ .caps = ZEN2_CAPS }, 9), -EBADMSG);
    cr_expect_eq(decode((Payload){ .caps = ZEN2_CAPS & ~BIT(5) }, 7), 0);
    cr_expect_eq(decode((Payload){ .caps = ZEN4_CAPS | BIT(25) }, 9), 0);

    cr_expect_eq(
        decode((Payload){ .caps = (ZEN2_CAPS & ~BIT(5)) | BIT(10), .data = BIT(37), .target = 1 }, 8), 0);
    cr_expect(sample.values[OP_LD_RESYNC] == 1 && !ibs_has(&sample, OP_BR_TARGET));
}

Test(ibs, zen5_has_a_page_size_in_the_place_of_the_tlb_hits)
{
    cr_assert_eq(decode((Payload){ .caps = ZEN5_CAPS, .data3 = BIT(2) | BIT(4) | BIT(18) }, 8), 0);
    cr_expect_str_eq(ibs_page_size_name(sample.values[OP_PAGE_SIZE]), "2MB");
    cr_expect(sample.values[OP_L1_TLB_MISS] && !ibs_has(&sample, OP_L1_TLB_HIT_2M));

    cr_assert_eq(decode((Payload){ .caps = ZEN5_CAPS, .data3 = BIT(2) | BIT(4) }, 8), 0);
    cr_expect(!ibs_has(&sample, OP_PAGE_SIZE) && !ibs_has(&sample, OP_L1_TLB_MISS));
}

Test(ibs, zen4_has_leftovers_where_an_address_was_not_translated)
{
    const uint64_t linear = BIT(17), physical = BIT(18), refill = UINT64_C(40) << 48;

    cr_assert_eq(decode((Payload){ .caps = ZEN4_CAPS, .data3 = refill | linear }, 8), 0);
    cr_expect(!ibs_has(&sample, OP_TLB_REFILL_LAT));
    cr_assert_eq(decode((Payload){ .caps = ZEN4_CAPS, .data3 = refill | physical }, 8), 0);
    cr_expect(ibs_has(&sample, OP_TLB_REFILL_LAT) && !ibs_has(&sample, OP_PHYS_AD));
    cr_assert_eq(decode((Payload){ .caps = ZEN2_CAPS, .data3 = refill }, 8), 0);
    cr_expect(ibs_has(&sample, OP_TLB_REFILL_LAT) && sample.values[OP_TLB_REFILL_LAT] == 40);
}

Test(ibs, zen6_has_no_fetch_status_without_a_physical_address)
{
    const struct __attribute__((packed)) {
        uint32_t caps;
        uint64_t ctl, linear, physical, extended;
    } fetch = { .caps = ZEN5_CAPS, .ctl = UINT64_C(30) << 32 | BIT(48) | BIT(49) | BIT(50) };

    cr_assert_eq(ibs_decode(&sample, IBS_FETCH, &(IbsModel){ true, 0x1a, 0x02 }, &fetch, sizeof(fetch)), 0);
    cr_expect(ibs_has(&sample, FETCH_LAT) && sample.values[FETCH_LAT] == 30);
    cr_assert_eq(ibs_decode(&sample, IBS_FETCH, &(IbsModel){ true, 0x1a, 0x50 }, &fetch, sizeof(fetch)), 0);
    cr_expect(!ibs_has(&sample, FETCH_LAT) && !ibs_has(&sample, FETCH_IC_MISS));
}

Test(ibs, a_hosts_model_is_in_hex_and_a_recordings_in_decimal)
{
    cr_expect_eq(ibs_model_from_id("AuthenticAMD-25-11-1").model, 17);
    cr_expect_eq(ibs_model_from_id("AuthenticAMD,25,11,1").model, 11);
    cr_expect(!ibs_model_from_id("GenuineIntel,6,85,4").is_amd);
}

Test(ibs, a_record_that_makes_no_sense_is_counted_and_passed)
{
    struct perf_event_header data[8] = { { PERF_RECORD_THROTTLE, 0, 8 }, { PERF_RECORD_SAMPLE, 0, 0 } };
    struct perf_event_mmap_page control = { .data_head = 32 };
    IbsTally tally = { 0 };

    ibs_stream_drain(&(IbsStream){ { -1, &control, (const char *)data, sizeof(data) }, .tally = &tally });
    cr_expect_eq(tally.outcomes[IBS_OP][OUTCOME_THROTTLED], 1);
    cr_expect_eq(tally.outcomes[IBS_OP][OUTCOME_INVALID], 1);
    cr_expect_eq(control.data_tail, 32);
}
