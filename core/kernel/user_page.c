#include "core/kernel/user_page.h"

#include <stdatomic.h>
#include <sys/mman.h>

enum { MOST_ATTEMPTS = 1000 };

#if defined(__x86_64__) || defined(__i386__)

static uint64_t read_counter(uint32_t number)
{
    return __builtin_ia32_rdpmc((int)number);
}

static uint64_t read_clock(void)
{
    return __builtin_ia32_rdtsc();
}

const Registers *const cpu_registers = &(const Registers){ read_counter, read_clock };

#elif defined(__aarch64__)

#define READ_REGISTER(name)                                              \
    ({                                                                   \
        uint64_t value_;                                                 \
        __asm__ volatile("isb; mrs %0, " name : "=r"(value_)::"memory"); \
        value_;                                                          \
    })

/* A register's name is part of the instruction. */
#define COUNTER(n) \
    case n:        \
        return READ_REGISTER("pmevcntr" #n "_el0");
/* clang-format off */
#define TEN_COUNTERS(tens)                                                               \
    COUNTER(tens##0) COUNTER(tens##1) COUNTER(tens##2) COUNTER(tens##3) COUNTER(tens##4) \
    COUNTER(tens##5) COUNTER(tens##6) COUNTER(tens##7) COUNTER(tens##8) COUNTER(tens##9)
/* clang-format on */

static uint64_t read_counter(uint32_t number)
{
    enum { CYCLE_COUNTER = 31, INSTRUCTION_COUNTER = 32 };

    switch (number) {
        TEN_COUNTERS()
        TEN_COUNTERS(1)
        TEN_COUNTERS(2)
        COUNTER(30)
    case CYCLE_COUNTER:
        return READ_REGISTER("pmccntr_el0");
    case INSTRUCTION_COUNTER:
        return READ_REGISTER("s3_3_c9_c4_0"); /* PMICNTR_EL0, which older assemblers do not know */
    default:
        return 0;
    }
}

static uint64_t read_clock(void)
{
    return READ_REGISTER("cntvct_el0");
}

const Registers *const cpu_registers = &(const Registers){ read_counter, read_clock };

#else

const Registers *const cpu_registers = NULL;

#endif

int user_page_map(const UserPage **out, int fd)
{
    const UserPage *page = mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, fd, 0);

    if (page == MAP_FAILED)
        return negative_errno();
    *out = page;
    return 0;
}

void user_page_unmap(const UserPage *page)
{
    munmap((void *)page, (size_t)getpagesize());
}

/* The kernel starts a counter below zero, and the page's offset makes up for that. */
static uint64_t extend_sign(uint64_t value, unsigned width)
{
    uint64_t sign = UINT64_C(1) << (width - 1) % 64;

    return ((value & (sign | (sign - 1))) ^ sign) - sign;
}

static uint64_t time_since_update(const volatile UserPage *page, uint64_t ticks)
{
    unsigned shift = page->time_shift % 64;
    uint64_t factor = page->time_mult;

    /* A clock of fewer than 64 bits may have wrapped since the kernel looked at it. */
    if (page->cap_user_time_short)
        ticks = page->time_cycles + ((ticks - page->time_cycles) & page->time_mask);

    /* In two parts, because the whole product passes 64 bits. */
    uint64_t high = ticks >> shift, low = ticks - (high << shift);
    return page->time_offset + high * factor + (low * factor >> shift);
}

static UserReading read_once(const volatile UserPage *page, const Registers *registers)
{
    uint32_t index = page->index;
    UserReading reading = { (uint64_t)page->offset, page->time_enabled, page->time_running, .live = index > 0,
                            .timed = page->cap_user_time };

    if (reading.timed) {
        uint64_t passed = time_since_update(page, registers->clock());

        reading.enabled += passed;
        reading.running += reading.live ? passed : 0;
    }
    if (reading.live)
        reading.value += extend_sign(registers->counter(index - 1), page->pmc_width);
    return reading;
}

/* The writer is this thread's own CPU, in an interrupt, so only the compiler has to be kept in order. */
int user_page_read(const volatile UserPage *page, const Registers *registers, UserReading *out)
{
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        uint32_t sequence = page->lock;

        atomic_signal_fence(memory_order_seq_cst);
        if (!registers || !page->cap_user_rdpmc)
            return -EOPNOTSUPP;
        UserReading reading = read_once(page, registers);
        atomic_signal_fence(memory_order_seq_cst);
        if (page->lock == sequence) {
            *out = reading;
            return 0;
        }
    }
    return -EAGAIN;
}
