/* On the real kernel, with page faults as the sampling event. */
#include "core/kernel/ring.h"

#include <poll.h>
#include <sys/mman.h>

#include "core/ibs/tally.h"
#include "core/record/sample.h"
#include "tests/unit/fixture.h"

/* A record has 40 bytes, which no ring is a multiple of. */
#define SAMPLE_TYPE (PERF_SAMPLE_IP | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_PERIOD)
enum { RECORD_SIZE = 40, N_PAGES = 4000 };

static Ring ring;
static char *pages;
static size_t page_size, next_page;

static struct {
    size_t ours, others, out_of_order;
    uint64_t last_address;
    IbsTally tally;
} seen;

static void on_record(void *context, const struct perf_event_header *header, const void *body)
{
    const uint64_t *words = body;
    Sample sample;

    if (header->type != PERF_RECORD_SAMPLE) {
        ibs_tally_record(&seen.tally, IBS_OP, &(IbsModel){ 0 }, header, body);
        return;
    }
    cr_assert_eq(
        sample_parse(&sample, &(SampleLayout){ SAMPLE_TYPE, 0 }, body, header->size - sizeof(*header)), 0);
    cr_assert(header->size == RECORD_SIZE && sample.period == 1 && sample.time == words[1]);
    if (words[2] - (uintptr_t)pages >= N_PAGES * page_size) {
        seen.others++;
        return;
    }
    seen.out_of_order += words[2] <= seen.last_address;
    seen.last_address = words[2];
    seen.ours++;
}

static void begin(void)
{
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    pages = mmap(NULL, N_PAGES * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(pages, MAP_FAILED);
    madvise(pages, N_PAGES * page_size, MADV_NOHUGEPAGE);

    int r = ring_open(&ring, &(RingRequest){
                                 .code = { PERF_TYPE_SOFTWARE,
                                           EVENT_EXCLUDE_KERNEL | EVENT_EXCLUDE_HYPERVISOR,
                                           { PERF_COUNT_SW_PAGE_FAULTS } },
                                 .target = { .cpu = -1, .kind = TARGET_TASK },
                                 .period = 1,
                                 .sample_type = SAMPLE_TYPE,
                                 .size = 4096,
                             });
    if (r == -EACCES && !getenv("CI"))
        cr_skip_test("kernel.perf_event_paranoid does not let this user sample its own task");
    cr_assert_eq(r, 0, "%s", strerror(-r));
}

static void end(void)
{
    ring_close(&ring);
}

TestSuite(ring, .init = begin, .fini = end);

__attribute__((no_sanitize("address"))) static void touch(size_t n)
{
    while (n-- > 0)
        ((volatile char *)pages)[next_page++ * page_size] = 1;
}

Test(ring, records_that_go_round_the_end_come_whole_and_in_order)
{
    while (next_page < N_PAGES) {
        cr_assert_geq(ring_drain(&ring, on_record, NULL), 0);
        touch(25);
    }
    ring_drain(&ring, on_record, NULL);
    cr_expect_gt(ring.control->data_tail, 2 * ring.size);
    cr_expect_eq(seen.ours, N_PAGES);
    cr_expect_eq(seen.out_of_order, 0);
    cr_expect_eq(seen.tally.outcomes[IBS_OP][OUTCOME_LOST], 0);
}

Test(ring, it_wakes_its_reader_when_half_full)
{
    struct pollfd wanted = { ring.fd, POLLIN, 0 };

    touch(ring.size / RECORD_SIZE / 2 + 1);
    cr_expect_eq(poll(&wanted, 1, 5000), 1);
    cr_expect_eq(wanted.revents, POLLIN);
}

Test(ring, what_a_full_ring_drops_is_counted)
{
    uint64_t faults;

    touch(N_PAGES - 1);
    cr_expect_leq((size_t)ring_drain(&ring, on_record, NULL), ring.size / RECORD_SIZE);
    touch(1); /* the kernel reports a loss along with the next record */
    cr_assert_eq(linux_kernel.set_enabled(&linux_kernel, ring.fd, false), 0);
    ring_drain(&ring, on_record, NULL);

    cr_assert_eq(read(ring.fd, &faults, sizeof(faults)), sizeof(faults));
    cr_expect_lt(seen.ours, N_PAGES / 2);
    cr_expect_eq(seen.ours + seen.others + (size_t)seen.tally.outcomes[IBS_OP][OUTCOME_LOST], faults);
}
