#include "core/kernel/user_page.h"

#include <criterion/criterion.h>

/* A made-up page, and a CPU on which the kernel may rewrite it in the middle of a read. */
static UserPage page;
static struct {
    uint64_t counter, clock;
    uint32_t number;
    int n_reads, interruptions;
} cpu;

static uint64_t read_counter(uint32_t number)
{
    cpu.number = number;
    cpu.n_reads++;
    if (cpu.interruptions-- > 0) {
        page.lock += 2;
        page.offset += 1000;
        page.time_enabled += 10;
    }
    return cpu.counter;
}

static uint64_t read_clock(void)
{
    return cpu.clock;
}

static const Registers registers = { read_counter, read_clock };

static void begin(void)
{
    page =
        (UserPage){ .index = 3, .offset = 5000, .time_enabled = 900, .time_running = 400, .pmc_width = 48 };
    page.cap_user_rdpmc = page.cap_user_time = true;
}

static UserReading read_page(void)
{
    UserReading reading;

    cr_assert_eq(user_page_read(&page, &registers, &reading), 0);
    return reading;
}

TestSuite(user_page, .init = begin);

Test(user_page, the_register_is_signed_at_its_own_width)
{
    for (uint16_t width = 32; width <= 64; width += 8) {
        uint64_t mask = UINT64_MAX >> (64 - width);

        page.pmc_width = width;
        cpu.counter = (uint64_t)-7 & mask;
        cr_expect_eq(read_page().value, 4993);
        cpu.counter = 7 | ~mask;
        cr_expect_eq(read_page().value, 5007);
    }
    cr_expect_eq(cpu.number, 2);
}

Test(user_page, times_are_extrapolated_without_overflow_and_the_value_is_not_scaled)
{
    /* A year at 3 GHz, at a third of a nanosecond a tick. */
    cpu.clock = UINT64_C(94608000000000123);
    page.time_mult = 715827883;
    page.time_shift = 31;
    page.time_offset = 250 - UINT64_C(31536000014685135);

    UserReading reading = read_page();
    cr_expect(reading.live && reading.timed);
    cr_expect_eq(reading.enabled, 1150);
    cr_expect_eq(reading.running, 650);
    cr_expect_eq(reading.value, 5000);
}

Test(user_page, a_short_clock_may_wrap)
{
    page.cap_user_time_short = true;
    page.time_mask = UINT32_MAX;
    page.time_cycles = UINT32_MAX - 9;
    page.time_mult = 4;
    page.time_shift = 1;
    page.time_offset = -2 * page.time_cycles;
    cpu.clock = 20;
    cr_expect_eq(read_page().enabled, 900 + 2 * 30);
}

Test(user_page, an_event_that_waits_for_its_turn_gains_only_enabled_time)
{
    page.index = 0;
    page.time_mult = 1;
    cpu.clock = 50;

    UserReading reading = read_page();
    cr_expect(!reading.live && cpu.n_reads == 0);
    cr_expect(reading.value == 5000 && reading.enabled == 950 && reading.running == 400);
}

Test(user_page, without_a_clock_the_times_are_the_saved_ones)
{
    page.cap_user_time = false;
    page.time_offset = 50;

    UserReading reading = read_page();
    cr_expect(!reading.timed && reading.enabled == 900 && reading.running == 400);
}

Test(user_page, a_read_that_the_kernel_interrupts_is_repeated_but_not_for_ever)
{
    cpu.interruptions = 2;
    UserReading reading = read_page();
    cr_expect(cpu.n_reads == 3 && reading.value == 7000 && reading.enabled == 920);

    cpu.interruptions = INT32_MAX;
    cr_expect_eq(user_page_read(&page, &registers, &reading), -EAGAIN);
}

Test(user_page, no_register_is_touched_without_permission)
{
    UserReading reading;

    cr_expect_eq(user_page_read(&page, NULL, &reading), -EOPNOTSUPP);
    page.cap_user_rdpmc = false;
    cr_expect_eq(user_page_read(&page, &registers, &reading), -EOPNOTSUPP);
    cr_expect_eq(cpu.n_reads, 0);
}
