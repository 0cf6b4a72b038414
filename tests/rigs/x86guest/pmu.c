/*
 * The performance-monitoring registers of four x86 CPUs, for QEMU's software emulation.
 *
 * Nothing here watches instructions. Each CPU adds up the time that it spends in user mode, in the kernel
 * and halted, and a counter is brought up to date from those times whenever a register is accessed. A timer
 * does the same when the next overflow could be due. README.md has the rates.
 *
 * A Cpu belongs to its own thread, so it needs no lock. What a core or a socket shares is under one.
 */
#include "qemu/osdep.h"

#include "cpu.h"
#include "hw/i386/apic_internal.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"

#define MAX_CPUS 64
#define MAX_SOCKETS 4
#define MAX_CORES 16
#define TSC_MHZ 2000
#define COUNTER_MASK MAKE_64BIT_MASK(0, 48)
#define NEVER INT64_MAX

/*
 * A CPU is only ever in KERNEL, USER or HALTED. On Skylake, the time in which its sibling runs too goes to
 * the SHARED modes instead. CORE_BUSY is the time that it or its sibling has not been halted.
 */
typedef enum { KERNEL, USER, KERNEL_SHARED, USER_SHARED, CORE_BUSY, HALTED, N_MODES } Mode;

/* ---- What is counted ---- */

/* In the order of the bytes of PERF_METRICS. The first four add up to all the slots. */
enum { RETIRING, BAD_SPEC, FRONTEND, BACKEND, HEAVY_OPS, MISPREDICTS, FETCH_LATENCY, MEMORY, N_TOPDOWN };

static const unsigned topdown_percent[][N_TOPDOWN] = {
    [USER] = { 50, 10, 15, 25, 10, 8, 9, 20 },
    [KERNEL] = { 20, 5, 45, 30, 4, 3, 30, 10 },
};

typedef enum {
    END,
    CYCLES,
    REF_CYCLES,
    REF_CYCLES_ALONE,
    INSTRUCTIONS,
    BRANCHES,
    BRANCH_MISSES,
    CACHE_REFERENCES,
    CACHE_MISSES,
    SLOTS,
    SLOTS_ISSUED,
    SLOTS_RETIRING,
    SLOTS_BAD_SPEC,
    SLOTS_FRONTEND,
    SLOTS_BACKEND,
    FETCHES,
    NOTHING,
} Quantity;

/* An event whose rate must agree with others. The code is as in perf's raw events. */
typedef struct {
    uint64_t code;
    Quantity quantity;
} Event;

/* clang-format off */
#define INTEL_EVENTS                                                                            \
    { 0x003c, CYCLES }, { 0x013c, REF_CYCLES }, { 0x00c0, INSTRUCTIONS }, { 0x00c4, BRANCHES }, \
    { 0x00c5, BRANCH_MISSES }, { 0x4f2e, CACHE_REFERENCES }, { 0x412e, CACHE_MISSES }
/* clang-format on */

static const Event golden_cove_events[] = {
    INTEL_EVENTS,
    { 0x01a4, SLOTS },
    { 0x10ad, NOTHING }, /* dropped uops, which the catalog takes off the front end's share */
    { 0, END },
};

static const Event gracemont_events[] = {
    INTEL_EVENTS,
    { 0x00c2, SLOTS_RETIRING },
    { 0x0073, SLOTS_BAD_SPEC },
    { 0x0071, SLOTS_FRONTEND },
    { 0x0074, SLOTS_BACKEND },
    { 0, END },
};

static const Event skylake_events[] = {
    INTEL_EVENTS,
    { 0x010e, SLOTS_ISSUED },
    { 0x02c2, SLOTS_RETIRING },
    { 0x019c, SLOTS_FRONTEND },
    { 0x023c, REF_CYCLES_ALONE },
    { 0x010d, NOTHING },     /* recovery cycles, as the catalog encodes them */
    { 0x0100010d, NOTHING }, /* and as the driver's topdown-recovery-bubbles does */
    { 0, END },
};

static const Event zen4_events[] = {
    { 0x0076, CYCLES },
    { 0x100000120, REF_CYCLES },
    { 0x00c0, INSTRUCTIONS },
    { 0x00c2, BRANCHES },
    { 0x00c3, BRANCH_MISSES },
    { 0xff60, CACHE_REFERENCES },
    { 0x0964, CACHE_MISSES },
    { 0x07aa, SLOTS_ISSUED },
    { 0x00c1, SLOTS_RETIRING },
    { 0x1000001a0, SLOTS_FRONTEND },
    { 0x100001ea0, SLOTS_BACKEND },
    { 0x1000060a0, NOTHING }, /* slots lost to the other thread */
    { 0xf000000ff, NOTHING }, /* the upper half of a merged pair */
    { 0, END },
};

typedef struct {
    const Event *events;
    unsigned mhz, width; /* width is the slots of a cycle */
    unsigned n_general, n_fixed;
} Core;

static const Core golden_cove = { golden_cove_events, 3000, 6, 8, 4 };
static const Core gracemont = { gracemont_events, 2500, 5, 6, 3 };
static const Core skylake = { skylake_events, 3000, 4, 8, 3 };
static const Core zen4 = { zen4_events, 3000, 6, 6, 0 };

/* Events in a millisecond of each mode but HALTED. */
typedef struct {
    uint64_t per_ms[HALTED];
} Rate;

static uint64_t quantity_per_ms(const Core *core, Quantity quantity, Mode mode)
{
    const unsigned *percent = topdown_percent[mode];
    uint64_t cycles = core->mhz * 1000, slots = cycles * core->width;

    switch (quantity) {
    case CYCLES:
        return cycles;
    case REF_CYCLES:
    case REF_CYCLES_ALONE:
        return TSC_MHZ * 1000;
    case INSTRUCTIONS:
        return mode == USER ? 2 * cycles : cycles / 2;
    case BRANCHES:
        return cycles / 5;
    case BRANCH_MISSES:
        return cycles / 100;
    case CACHE_REFERENCES:
        return cycles / 50;
    case CACHE_MISSES:
        return cycles / 200;
    case SLOTS:
        return slots;
    case SLOTS_ISSUED:
        return slots * (percent[RETIRING] + percent[BAD_SPEC]) / 100;
    case SLOTS_RETIRING ... SLOTS_BACKEND:
        return slots * percent[quantity - SLOTS_RETIRING] / 100;
    case FETCHES:
        return cycles / 10;
    default:
        return 0;
    }
}

static Rate quantity_rate(const Core *core, Quantity quantity)
{
    Rate rate = { 0 };

    for (Mode mode = KERNEL; mode <= USER; mode++) {
        uint64_t alone = quantity_per_ms(core, quantity, mode), shared = alone;

        if (quantity == REF_CYCLES_ALONE)
            shared = 0;
        else if (quantity >= SLOTS && quantity <= SLOTS_BACKEND)
            shared = alone / 2;
        rate.per_ms[mode] = alone;
        rate.per_ms[KERNEL_SHARED + mode] = shared;
    }
    return rate;
}

/* From 1 to 100, for an event that is not in a table. */
static unsigned event_weight(uint64_t select)
{
    return 1 + (extract64(select, 0, 8) + extract64(select, 8, 8) + extract64(select, 24, 8)) % 100;
}

static Rate event_rate(const Core *core, uint64_t select)
{
    uint64_t code = select & 0xfff84ffff; /* event, umask, edge, invert and cmask */
    uint64_t per_ms = code ? core->mhz * event_weight(select) : 0;

    for (const Event *event = core->events; event->quantity != END; event++)
        if (event->code == code)
            return quantity_rate(core, event->quantity);
    return (Rate){ { per_ms, per_ms, per_ms, per_ms } };
}

static Rate rate_in_modes(Rate rate, bool kernel, bool user, bool any_thread)
{
    if (any_thread)
        return (Rate){ { [CORE_BUSY] = kernel || user ? rate.per_ms[USER] : 0 } };
    if (!kernel)
        rate.per_ms[KERNEL] = rate.per_ms[KERNEL_SHARED] = 0;
    if (!user)
        rate.per_ms[USER] = rate.per_ms[USER_SHARED] = 0;
    return rate;
}

/* The events in the given time of each mode. Taking differences of this loses nothing to rounding. */
static uint64_t rate_total(Rate rate, const int64_t *ns)
{
    uint64_t total = 0;

    for (Mode mode = 0; mode < HALTED; mode++)
        total += rate.per_ms[mode] ? muldiv64(ns[mode], rate.per_ms[mode], SCALE_MS) : 0;
    return total;
}

/* The shortest time in which so many events could be counted. */
static int64_t rate_ns_until(Rate rate, uint64_t events)
{
    uint64_t fastest = MAX(MAX(rate.per_ms[KERNEL], rate.per_ms[USER]), rate.per_ms[CORE_BUSY]);

    return fastest ? MIN((double)events * SCALE_MS / fastest + 1, 3600e9) : NEVER;
}

/* ---- A CPU ---- */

typedef enum { SAPPHIRE_RAPIDS, ALDER_LAKE, SKYLAKE_X, ZEN4 } Model;

/* Counters are numbered by their bits in the global registers. */
enum { FIXED = 32, FIXED_SLOTS = FIXED + 3, N_COUNTERS, METRICS_BIT = 48 };

enum {
    SELECT_USER = 1 << 16,
    SELECT_KERNEL = 1 << 17,
    SELECT_INTERRUPT = 1 << 20,
    SELECT_ANY_THREAD = 1 << 21,
    SELECT_ENABLE = 1 << 22,
};
enum { FIXED_KERNEL = 1, FIXED_USER = 2, FIXED_ANY_THREAD = 4, FIXED_INTERRUPT = 8 };

typedef struct {
    uint64_t select, value;
    Rate rate; /* zero unless it is enabled */
    bool interrupts;
} Counter;

typedef struct {
    uint64_t control, counted, n_samples;
} IbsUnit;

enum { IBS_FETCH, IBS_OP, N_IBS_UNITS };

typedef struct {
    X86CPU *x86;
    Model model;
    const Core *core;
    QEMUTimer *timer;

    Mode mode;
    int64_t mode_since;
    int64_t ns[N_MODES];      /* up to mode_since */
    int64_t shared_before;    /* its core's time with both threads busy, up to mode_since */
    int64_t counted[N_MODES]; /* the part of ns that the counters have had */

    uint64_t present, global_control, global_status, fixed_control;
    Counter counters[N_COUNTERS];
    uint64_t topdown[N_TOPDOWN]; /* in slots */
    IbsUnit ibs[N_IBS_UNITS];
    uint64_t ibs_registers[16]; /* from MSR_IBS_FETCH_CONTROL on */
} Cpu;

#define FOR_EACH_COUNTER(i, cpu)         \
    for (int i = 0; i < N_COUNTERS; i++) \
        if ((cpu)->present & BIT_ULL(i))

static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;

static int64_t now_ns(void)
{
    /* With -icount, QEMU refuses a read within a block of code. It is off by a few instructions at most. */
    if (current_cpu)
        current_cpu->can_do_io = 1;
    return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
}

static uint64_t ns_to_tsc(int64_t ns)
{
    return muldiv64(ns, TSC_MHZ, 1000);
}

/* The times for which a core has had one or more threads busy, and both. */
typedef struct {
    int n_busy;
    int64_t busy_ns, shared_ns, since;
} CoreClock;

/* Brings the clock of the CPU's core up to now, and then changes the number of its threads that are busy. */
static CoreClock cpu_advance_core(const Cpu *cpu, int change)
{
    static CoreClock cores[MAX_SOCKETS][MAX_CORES];
    CoreClock *core = &cores[cpu->x86->socket_id][cpu->x86->core_id], copy;
    int64_t now;

    pthread_mutex_lock(&shared_lock);
    now = now_ns();
    core->busy_ns += core->n_busy > 0 ? now - core->since : 0;
    core->shared_ns += core->n_busy > 1 ? now - core->since : 0;
    core->since = now;
    core->n_busy += change;
    copy = *core;
    pthread_mutex_unlock(&shared_lock);
    return copy;
}

static void cpu_set_mode(Cpu *cpu, Mode mode)
{
    int64_t now, shared = 0;

    if (cpu->model == SKYLAKE_X && cpu->mode != HALTED) {
        CoreClock core = cpu_advance_core(cpu, 0);

        now = core.since;
        shared = MIN(core.shared_ns - cpu->shared_before, now - cpu->mode_since);
        cpu->shared_before = core.shared_ns;
        cpu->ns[KERNEL_SHARED + cpu->mode] += shared;
    } else {
        now = now_ns();
    }
    cpu->ns[cpu->mode] += now - cpu->mode_since - shared;
    cpu->mode_since = now;
    cpu->mode = mode;
}

static void cpu_update_core(Cpu *cpu, int change)
{
    cpu->ns[CORE_BUSY] = cpu_advance_core(cpu, change).busy_ns;
}

static uint64_t cpu_new_events(const Cpu *cpu, Rate rate)
{
    return rate_total(rate, cpu->ns) - rate_total(rate, cpu->counted);
}

static void cpu_raise_nmi(Cpu *cpu)
{
    bool locked = qemu_mutex_iothread_locked();

    if (!locked)
        qemu_mutex_lock_iothread();
    cpu_interrupt(CPU(cpu->x86), CPU_INTERRUPT_NMI);
    if (!locked)
        qemu_mutex_unlock_iothread();
}

/* ---- Core counters ---- */

/* Derives every counter's rate from the control registers. */
static void counters_configure(Cpu *cpu)
{
    static const Quantity fixed[] = { INSTRUCTIONS, CYCLES, REF_CYCLES, SLOTS };

    FOR_EACH_COUNTER(i, cpu) {
        Counter *counter = &cpu->counters[i];
        bool enabled = cpu->global_control & BIT_ULL(i);

        if (i < FIXED) {
            uint64_t select = enabled && (counter->select & SELECT_ENABLE) ? counter->select : 0;

            counter->rate = rate_in_modes(event_rate(cpu->core, select), select & SELECT_KERNEL,
                                          select & SELECT_USER, select & SELECT_ANY_THREAD);
            counter->interrupts = select & SELECT_INTERRUPT;
        } else {
            unsigned control = enabled ? extract64(cpu->fixed_control, 4 * (i - FIXED), 4) : 0;

            counter->rate = rate_in_modes(quantity_rate(cpu->core, fixed[i - FIXED]), control & FIXED_KERNEL,
                                          control & FIXED_USER, control & FIXED_ANY_THREAD);
            counter->interrupts = control & FIXED_INTERRUPT;
        }
    }
}

/* Linux always asks for an NMI. Intel masks the vector until the handler has run. */
static void counters_interrupt(Cpu *cpu)
{
    uint32_t *vector = &APIC_COMMON(cpu->x86->apic_state)->lvt[APIC_LVT_PERFORM];

    if (*vector & APIC_LVT_MASKED)
        return;
    if (cpu->model != ZEN4)
        *vector |= APIC_LVT_MASKED;
    cpu_raise_nmi(cpu);
}

static void counters_advance(Cpu *cpu)
{
    FOR_EACH_COUNTER(i, cpu) {
        Counter *counter = &cpu->counters[i];

        counter->value += cpu_new_events(cpu, counter->rate);
        if (counter->value > COUNTER_MASK) {
            counter->value &= COUNTER_MASK;
            cpu->global_status |= BIT_ULL(i);
            if (counter->interrupts)
                counters_interrupt(cpu);
        }
    }
}

static int64_t counters_ns_until_interrupt(const Cpu *cpu)
{
    int64_t ns = NEVER;

    FOR_EACH_COUNTER(i, cpu) {
        const Counter *counter = &cpu->counters[i];

        if (counter->interrupts)
            ns = MIN(ns, rate_ns_until(counter->rate, COUNTER_MASK + 1 - counter->value));
    }
    return ns;
}

/* ---- Intel's PERF_METRICS: shares of the slots since it was last written, in 255ths ---- */

static void topdown_advance(Cpu *cpu)
{
    if (!(cpu->global_control & BIT_ULL(METRICS_BIT)))
        return;
    for (int i = 0; i < N_TOPDOWN; i++) {
        Rate rate = cpu->counters[FIXED_SLOTS].rate;

        for (Mode mode = KERNEL; mode <= USER; mode++)
            rate.per_ms[mode] = rate.per_ms[mode] * topdown_percent[mode][i] / 100;
        cpu->topdown[i] += cpu_new_events(cpu, rate);
    }
}

static uint64_t topdown_read(const Cpu *cpu)
{
    const uint64_t *slots = cpu->topdown;
    uint64_t total = slots[RETIRING] + slots[BAD_SPEC] + slots[FRONTEND] + slots[BACKEND];
    uint8_t shares[N_TOPDOWN];

    if (total == 0)
        return 0;
    for (int i = 0; i < N_TOPDOWN; i++)
        shares[i] = (255 * slots[i] + total / 2) / total;
    shares[BACKEND] = 255 - shares[RETIRING] - shares[BAD_SPEC] - shares[FRONTEND];
    return ldq_le_p(shares);
}

/* Linux restores the slots first. */
static void topdown_write(Cpu *cpu, uint64_t value)
{
    for (int i = 0; i < N_TOPDOWN; i++)
        cpu->topdown[i] = muldiv64(cpu->counters[FIXED_SLOTS].value, extract64(value, 8 * i, 8), 255);
}

/* ---- AMD's Instruction-Based Sampling ---- */

enum {
    MSR_IBS_FETCH_CONTROL = 0xc0011030,
    MSR_IBS_FETCH_ADDRESS,
    MSR_IBS_OP_CONTROL = 0xc0011033,
    MSR_IBS_OP_RIP,
    MSR_IBS_OP_DATA,
    MSR_IBS_OP_DATA2,
    MSR_IBS_OP_DATA3,
    MSR_IBS_CONTROL = 0xc001103a,
    MSR_IBS_FETCH_EXTENDED = 0xc001103c,
};

#define IBS_REGISTER(cpu, msr) ((cpu)->ibs_registers[(msr)-MSR_IBS_FETCH_CONTROL])

#define FETCH_CYCLES(cycles) ((uint64_t)(cycles) << 32)
#define FETCH_COMPLETED (BIT_ULL(50) | BIT_ULL(52))
#define FETCH_L1_MISS BIT_ULL(51)
#define FETCH_TLB_MISSES (BIT_ULL(55) | BIT_ULL(56))
#define FETCH_L2_MISS BIT_ULL(58)
#define FETCH_L3_MISS BIT_ULL(61)
#define FETCH_RESULTS (FETCH_CYCLES(0xffff) | MAKE_64BIT_MASK(50, 7) | FETCH_L2_MISS | FETCH_L3_MISS)

#define OP_COUNT_OPS BIT_ULL(19)
#define OP_LOAD BIT_ULL(0)
#define OP_STORE BIT_ULL(1)
#define OP_PAGE_WALK(cycles) (BIT_ULL(2) | BIT_ULL(3) | (uint64_t)(cycles) << 48)
#define OP_L1_MISS(cycles) (BIT_ULL(7) | (uint64_t)(cycles) << 32)
#define OP_L2_MISS BIT_ULL(20)
enum { SOURCE_CCX = 1, SOURCE_DRAM = 3, SOURCE_REMOTE = 16 };

static const uint64_t ibs_enable[] = { [IBS_FETCH] = BIT_ULL(48), [IBS_OP] = BIT_ULL(17) };
static const uint64_t ibs_valid[] = { [IBS_FETCH] = BIT_ULL(49), [IBS_OP] = BIT_ULL(18) };

/* Each CPU's samples go round these. */
static const struct {
    uint64_t control, extended;
} fetch_samples[] = {
    { FETCH_CYCLES(5) },
    { FETCH_CYCLES(5) },
    { FETCH_CYCLES(20) | FETCH_L1_MISS },
    { FETCH_CYCLES(350) | FETCH_L1_MISS | FETCH_L2_MISS | FETCH_L3_MISS | FETCH_TLB_MISSES, 40 },
};

static const struct {
    uint64_t data3, data2;
} op_samples[] = {
    { 0 },
    { 0 },
    { 0 },
    { OP_STORE },
    { OP_LOAD },
    { OP_LOAD },
    { OP_LOAD | OP_L1_MISS(14) },
    { OP_LOAD | OP_L1_MISS(50) | OP_L2_MISS, SOURCE_CCX },
    { OP_LOAD | OP_L1_MISS(300) | OP_L2_MISS | OP_PAGE_WALK(100), SOURCE_DRAM },
    { OP_LOAD | OP_L1_MISS(500) | OP_L2_MISS, SOURCE_DRAM | SOURCE_REMOTE },
};

static uint64_t ibs_period(const Cpu *cpu, int unit)
{
    uint64_t control = cpu->ibs[unit].control;

    return extract64(control, 0, 16) << 4 | (unit == IBS_OP ? control & MAKE_64BIT_MASK(20, 7) : 0);
}

/* A unit stands still from taking a sample until the driver has read it. */
static Rate ibs_rate(const Cpu *cpu, int unit)
{
    uint64_t control = cpu->ibs[unit].control;

    if (!(control & ibs_enable[unit]) || (control & ibs_valid[unit]) || ibs_period(cpu, unit) == 0)
        return (Rate){ 0 };
    if (unit == IBS_FETCH)
        return quantity_rate(cpu->core, FETCHES);
    return quantity_rate(cpu->core, control & OP_COUNT_OPS ? SLOTS_ISSUED : CYCLES);
}

static void ibs_take_sample(Cpu *cpu, int unit)
{
    IbsUnit *ibs = &cpu->ibs[unit];

    if (unit == IBS_FETCH) {
        size_t i = ibs->n_samples % ARRAY_SIZE(fetch_samples);

        ibs->control = (ibs->control & ~FETCH_RESULTS) | FETCH_COMPLETED | fetch_samples[i].control;
        IBS_REGISTER(cpu, MSR_IBS_FETCH_ADDRESS) = cpu->x86->env.eip;
        IBS_REGISTER(cpu, MSR_IBS_FETCH_EXTENDED) = fetch_samples[i].extended;
    } else {
        size_t i = ibs->n_samples % ARRAY_SIZE(op_samples);

        IBS_REGISTER(cpu, MSR_IBS_OP_RIP) = cpu->x86->env.eip;
        IBS_REGISTER(cpu, MSR_IBS_OP_DATA2) = op_samples[i].data2;
        IBS_REGISTER(cpu, MSR_IBS_OP_DATA3) = op_samples[i].data3;
    }
    ibs->n_samples++;
    ibs->control |= ibs_valid[unit];
    cpu_raise_nmi(cpu);
}

static void ibs_advance(Cpu *cpu)
{
    for (int unit = 0; unit < N_IBS_UNITS; unit++) {
        IbsUnit *ibs = &cpu->ibs[unit];
        uint64_t events = cpu_new_events(cpu, ibs_rate(cpu, unit));

        if (events == 0)
            continue;
        ibs->counted = MIN(ibs->counted + events, ibs_period(cpu, unit));
        if (ibs->counted == ibs_period(cpu, unit))
            ibs_take_sample(cpu, unit);
    }
}

static int64_t ibs_ns_until_sample(const Cpu *cpu, int unit)
{
    uint64_t period = ibs_period(cpu, unit);

    return rate_ns_until(ibs_rate(cpu, unit), period - MIN(period, cpu->ibs[unit].counted));
}

static void ibs_access_control(Cpu *cpu, int unit, uint64_t *value, bool write)
{
    IbsUnit *ibs = &cpu->ibs[unit];

    if (write) {
        ibs->control = *value;
        ibs->counted = unit == IBS_OP ? extract64(*value, 32, 27) : extract64(*value, 16, 16) << 4;
    } else if (unit == IBS_OP) {
        *value = deposit64(ibs->control, 32, 27, ibs->control & ibs_valid[unit] ? 0 : ibs->counted);
    } else {
        *value = deposit64(ibs->control, 16, 16, ibs->counted >> 4);
    }
}

/* ---- AMD's counters of a socket: one L3, the data fabric and two memory controllers ---- */

enum { N_L3 = 6, N_FABRIC = 16, N_MEMORY_CONTROLLERS = 2, N_MEMORY = 4 * N_MEMORY_CONTROLLERS };
enum {
    FIRST_L3 = 0,
    FIRST_FABRIC = N_L3,
    FIRST_MEMORY = N_L3 + N_FABRIC,
    N_UNCORE = FIRST_MEMORY + N_MEMORY
};

typedef struct {
    uint64_t select, value;
    int64_t since;
} UncoreCounter;

static UncoreCounter uncore[MAX_SOCKETS][N_UNCORE];

static unsigned uncore_per_us(int index, uint64_t select)
{
    static const unsigned cas_commands[] = { 30, 20, 10, 30 }; /* all, reads, writes */

    if (index < FIRST_MEMORY)
        return select & SELECT_ENABLE ? event_weight(select) : 0;
    if (!(select & BIT_ULL(31)))
        return 0;
    switch (select & 0xff) {
    case 0x00:
        return 2400; /* the memory clock */
    case 0x0a:
        return cas_commands[extract64(select, 8, 2)];
    default:
        return event_weight(select & 0xffff);
    }
}

/* Registers come in pairs: a select, then its counter. */
static void uncore_access(Cpu *cpu, int first, unsigned offset, uint64_t *value, bool write)
{
    int index = first + offset / 2;
    UncoreCounter *counter = &uncore[cpu->x86->socket_id][index];
    uint64_t *reg = offset % 2 ? &counter->value : &counter->select;
    uint64_t rate;
    int64_t now;

    pthread_mutex_lock(&shared_lock);
    now = now_ns();
    rate = uncore_per_us(index, counter->select);
    counter->value += muldiv64(now, rate, 1000) - muldiv64(counter->since, rate, 1000);
    counter->value &= COUNTER_MASK;
    counter->since = now;
    if (write)
        *reg = *value;
    else
        *value = *reg;
    pthread_mutex_unlock(&shared_lock);
}

/* ---- Keeping a CPU up to date ---- */

static void cpu_advance(Cpu *cpu)
{
    cpu_set_mode(cpu, cpu->mode);
    cpu_update_core(cpu, 0);
    counters_advance(cpu);
    topdown_advance(cpu);
    ibs_advance(cpu);
    memcpy(cpu->counted, cpu->ns, sizeof cpu->ns);
}

/* The timer may well be early. It is then set again. */
static void cpu_set_timer(Cpu *cpu)
{
    int64_t ns = counters_ns_until_interrupt(cpu);

    for (int unit = 0; unit < N_IBS_UNITS; unit++)
        ns = MIN(ns, ibs_ns_until_sample(cpu, unit));
    if (ns != NEVER && cpu->mode != HALTED)
        timer_mod_anticipate_ns(cpu->timer, cpu->mode_since + MAX(ns, 20 * SCALE_US));
}

static void cpu_on_timer_in_own_thread(CPUState *state, run_on_cpu_data data)
{
    cpu_advance(data.host_ptr);
    cpu_set_timer(data.host_ptr);
}

static void cpu_on_timer(void *opaque)
{
    Cpu *cpu = opaque;

    async_run_on_cpu(CPU(cpu->x86), cpu_on_timer_in_own_thread, RUN_ON_CPU_HOST_PTR(cpu));
}

static void cpu_init(Cpu *cpu, X86CPU *x86)
{
    const CPUState *state = CPU(x86);
    uint32_t signature = x86->env.cpuid_version;
    unsigned model = extract32(signature, 16, 4) << 4 | extract32(signature, 4, 4);
    unsigned n_general;

    cpu->x86 = x86;
    cpu->mode = HALTED; /* until its first interrupt */
    cpu->timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, cpu_on_timer, cpu);
    if (IS_AMD_CPU(&x86->env)) {
        cpu->model = ZEN4;
        cpu->core = &zen4;
    } else if (model == 0x55) {
        cpu->model = SKYLAKE_X;
        cpu->core = &skylake;
    } else if (model == 0x97) {
        cpu->model = ALDER_LAKE;
        cpu->core = x86->core_id < state->nr_cores / 2 ? &golden_cove : &gracemont;
    } else {
        cpu->model = SAPPHIRE_RAPIDS;
        cpu->core = &golden_cove;
    }
    /* Skylake's threads share the counters of their core. */
    n_general = cpu->core->n_general / (cpu->model == SKYLAKE_X ? state->nr_threads : 1);
    cpu->global_control = BIT_ULL(n_general) - 1;
    cpu->present = cpu->global_control | (BIT_ULL(cpu->core->n_fixed) - 1) << FIXED;
}

static Cpu *cpu_of(CPUX86State *env)
{
    static Cpu cpus[MAX_CPUS];
    unsigned index = env_cpu(env)->cpu_index;

    assert(index < MAX_CPUS);
    if (!cpus[index].x86)
        cpu_init(&cpus[index], env_archcpu(env));
    return &cpus[index];
}

/* ---- Model-specific registers. Each function returns whether it knows the register. ---- */

static bool access_plain(uint64_t *reg, uint64_t *value, bool write)
{
    if (write)
        *reg = *value;
    else
        *value = *reg;
    return true;
}

static bool access_counter(Cpu *cpu, unsigned index, uint64_t *value, bool write)
{
    if (index >= N_COUNTERS || !(cpu->present & BIT_ULL(index)))
        return false;
    *value &= COUNTER_MASK;
    return access_plain(&cpu->counters[index].value, value, write);
}

static bool access_status_clear(Cpu *cpu, uint64_t *value, bool write)
{
    if (write)
        cpu->global_status &= ~*value;
    return true;
}

static bool access_intel(Cpu *cpu, uint32_t msr, uint64_t *value, bool write)
{
    switch (msr) {
    case 0x0c1 ... 0x0c8: /* counters, whose writes have 32 bits */
        *value = (int32_t)*value;
        return access_counter(cpu, msr - 0x0c1, value, write);
    case 0x4c1 ... 0x4c8: /* the same at full width */
        return access_counter(cpu, msr - 0x4c1, value, write);
    case 0x309 ... 0x30c:
        return access_counter(cpu, FIXED + msr - 0x309, value, write);
    case 0x186 ... 0x18d:
        return access_plain(&cpu->counters[msr - 0x186].select, value, write);
    case 0x329: /* PERF_METRICS */
        if (write)
            topdown_write(cpu, *value);
        else
            *value = topdown_read(cpu);
        return true;
    case 0x345: /* PERF_CAPABILITIES: full-width writes, and PERF_METRICS */
        *value = BIT_ULL(13) | (cpu->core == &golden_cove ? BIT_ULL(15) : 0);
        return true;
    case 0x38d:
        return access_plain(&cpu->fixed_control, value, write);
    case 0x38e:
        *value = cpu->global_status;
        return true;
    case 0x38f:
        return access_plain(&cpu->global_control, value, write);
    case 0x390:
        return access_status_clear(cpu, value, write);
    default:
        return false;
    }
}

static bool access_amd(Cpu *cpu, uint32_t msr, uint64_t *value, bool write)
{
    switch (msr) {
    case 0xc0010200 ... 0xc001020b:
        if (msr % 2)
            return access_counter(cpu, (msr - 0xc0010200) / 2, value, write);
        return access_plain(&cpu->counters[(msr - 0xc0010200) / 2].select, value, write);
    case 0xc0000300:
        *value = cpu->global_status;
        return true;
    case 0xc0010015: /* HWCR: the TSC is constant, and IRPERF counts */
        *value = BIT(24) | BIT(30);
        return true;
    case 0xc0000301:
        return access_plain(&cpu->global_control, value, write);
    case 0xc0000302:
        return access_status_clear(cpu, value, write);
    case 0xc0010230 ... 0xc0010230 + 2 * N_L3 - 1:
        uncore_access(cpu, FIRST_L3, msr - 0xc0010230, value, write);
        return true;
    case 0xc0010240 ... 0xc0010240 + 2 * N_FABRIC - 1:
        uncore_access(cpu, FIRST_FABRIC, msr - 0xc0010240, value, write);
        return true;
    case 0xc0010800 ... 0xc0010800 + 2 * N_MEMORY - 1:
        uncore_access(cpu, FIRST_MEMORY, msr - 0xc0010800, value, write);
        return true;
    case MSR_IBS_FETCH_CONTROL:
    case MSR_IBS_OP_CONTROL:
        ibs_access_control(cpu, msr == MSR_IBS_OP_CONTROL ? IBS_OP : IBS_FETCH, value, write);
        return true;
    case MSR_IBS_FETCH_ADDRESS:
    case MSR_IBS_OP_RIP ... MSR_IBS_OP_DATA3:
    case MSR_IBS_FETCH_EXTENDED:
        return access_plain(&IBS_REGISTER(cpu, msr), value, write);
    case MSR_IBS_CONTROL: /* the firmware has chosen an interrupt vector */
        *value = BIT_ULL(8);
        return true;
    default:
        return false;
    }
}

#define ENERGY_UNIT_BITS 14

static uint32_t energy(unsigned watts, unsigned unit_bits)
{
    return muldiv64(now_ns(), watts << unit_bits, NANOSECONDS_PER_SECOND);
}

/* The registers that always count, and that Linux only reads. */
static bool read_free_running(const Cpu *cpu, uint32_t msr, uint64_t *value)
{
    switch (msr) {
    case 0xe7: /* MPERF */
        *value = rate_total(quantity_rate(cpu->core, REF_CYCLES), cpu->ns);
        return true;
    case 0xe8: /* APERF */
        *value = rate_total(quantity_rate(cpu->core, CYCLES), cpu->ns);
        return true;
    case 0xc00000e9: /* IRPERF */
        *value = rate_total(quantity_rate(cpu->core, INSTRUCTIONS), cpu->ns);
        return true;
    case 0x3fd: /* the core's time in C6 */
        *value = ns_to_tsc(cpu->mode_since - cpu->ns[CORE_BUSY]);
        return true;
    case 0x3f9: /* the package's in C6 */
        *value = x86_pmu_tsc() / 10;
        return true;
    case 0x60d: /* the package's in C2 */
        *value = x86_pmu_tsc() / 20;
        return true;
    case 0x606:
    case 0xc0010299: /* RAPL's units */
        *value = 0xa0003 | ENERGY_UNIT_BITS << 8;
        return true;
    case 0x611:
    case 0xc001029b: /* the package's energy */
        *value = energy(100 + 20 * cpu->x86->socket_id, ENERGY_UNIT_BITS);
        return true;
    case 0x619: /* DRAM's, for which Skylake has a fixed unit */
        *value = energy(10, cpu->model == SKYLAKE_X ? 16 : ENERGY_UNIT_BITS);
        return true;
    default:
        return false;
    }
}

static bool access_msr(Cpu *cpu, uint32_t msr, uint64_t *value, bool write)
{
    cpu_advance(cpu);
    if (!(cpu->model == ZEN4 ? access_amd : access_intel)(cpu, msr, value, write))
        return !write && read_free_running(cpu, msr, value);
    if (write) {
        counters_configure(cpu);
        cpu_set_timer(cpu);
    }
    return true;
}

/* The MSR that RDPMC reads, or 0. */
static uint32_t rdpmc_msr(const Cpu *cpu, uint32_t index)
{
    if (cpu->model == ZEN4) {
        if (index < 6)
            return 0xc0010201 + 2 * index;
        if (index < 10) /* the fabric's first four come before the L3's */
            return 0xc0010241 + 2 * (index - 6);
        if (index < 10 + N_L3)
            return 0xc0010231 + 2 * (index - 10);
        return index < 6 + N_L3 + N_FABRIC ? 0xc0010241 + 2 * (index - 6 - N_L3) : 0;
    }
    if (index == BIT(29))
        return cpu->core == &golden_cove ? 0x329 : 0;
    if ((index & ~3) == BIT(30))
        return 0x309 + (index & 3);
    return index < 8 ? 0x4c1 + index : 0;
}

static bool read_into_registers(CPUX86State *env, uint32_t msr)
{
    uint64_t value = 0;

    if (!access_msr(cpu_of(env), msr, &value, false))
        return false;
    env->regs[R_EAX] = (uint32_t)value;
    env->regs[R_EDX] = value >> 32;
    return true;
}

/* ---- CPUID ---- */

static void cpuid_intel(const Cpu *cpu, uint32_t leaf, uint32_t subleaf, uint32_t *eax, uint32_t *ebx,
                        uint32_t *ecx, uint32_t *edx)
{
    bool hybrid = cpu->model == ALDER_LAKE, old = cpu->model == SKYLAKE_X;
    /* A hybrid CPU reports what its cores have in common. */
    unsigned n_general = hybrid ? gracemont.n_general : ctpop32(cpu->present);
    unsigned n_fixed = hybrid ? gracemont.n_fixed : cpu->core->n_fixed;

    switch (leaf) {
    case 0x01:
        *ecx |= CPUID_EXT_PDCM;
        break;
    case 0x07:
        *edx |= hybrid && subleaf == 0 ? BIT(15) : 0;
        break;
    case 0x0a:
        *eax = (old ? 4 : 5) | n_general << 8 | 48 << 16 | (n_fixed == 4 ? 8 : 7) << 24;
        *ebx = 0;
        *ecx = old ? 0 : BIT(n_fixed) - 1;
        *edx = n_fixed | 48 << 5 | (old ? 0 : BIT(15)); /* AnyThread is gone */
        break;
    case 0x15: /* Linux takes the crystal for the APIC timer's clock, which in QEMU is 1 GHz. */
        *eax = 1;
        *ebx = TSC_MHZ / 1000;
        *ecx = old ? 0 : 1000000000;
        break;
    case 0x16:
        *eax = TSC_MHZ;
        *ebx = cpu->core->mhz;
        *ecx = 100;
        break;
    case 0x1a:
        *eax = !hybrid ? 0 : cpu->core == &gracemont ? 0x20000001 : 0x40000001;
        break;
    }
}

static void cpuid_amd(uint32_t leaf, uint32_t *eax, uint32_t *ebx, uint32_t *ecx, uint32_t *edx)
{
    switch (leaf) {
    case 0x80000001:
        *ecx |= CPUID_EXT3_EXTAPIC | CPUID_EXT3_IBS | CPUID_EXT3_TOPOEXT | CPUID_EXT3_PERFCORE |
                CPUID_EXT3_PERFNB | BIT(28); /* the L3's counters */
        break;
    case 0x80000007:
        *edx |= BIT(14); /* RAPL */
        break;
    case 0x80000008:
        *ebx |= BIT(1); /* IRPERF */
        break;
    case 0x8000001b:
        *eax = 0xbff; /* all of IBS but OPDATA4 */
        break;
    case 0x80000022:
        *eax = 1; /* PerfMonV2 */
        *ebx = zen4.n_general | N_FABRIC << 10 | N_MEMORY << 16;
        *ecx = BIT(N_MEMORY_CONTROLLERS) - 1;
        break;
    }
}

/* ---- What QEMU calls ---- */

void x86_pmu_cpuid(CPUX86State *env, uint32_t *eax, uint32_t *ebx, uint32_t *ecx, uint32_t *edx)
{
    const Cpu *cpu = cpu_of(env);
    uint32_t leaf = env->regs[R_EAX];

    if (leaf == 0x06)
        *ecx |= BIT(0); /* APERF and MPERF */
    if (leaf == 0x80000007)
        *edx |= CPUID_APM_INVTSC;
    if (cpu->model == ZEN4)
        cpuid_amd(leaf, eax, ebx, ecx, edx);
    else
        cpuid_intel(cpu, leaf, env->regs[R_ECX], eax, ebx, ecx, edx);
}

bool x86_pmu_rdmsr(CPUX86State *env)
{
    return read_into_registers(env, env->regs[R_ECX]);
}

bool x86_pmu_rdpmc(CPUX86State *env)
{
    return read_into_registers(env, rdpmc_msr(cpu_of(env), env->regs[R_ECX]));
}

bool x86_pmu_wrmsr(CPUX86State *env)
{
    uint64_t value = deposit64(env->regs[R_EAX], 32, 32, env->regs[R_EDX]);

    return access_msr(cpu_of(env), env->regs[R_ECX], &value, true);
}

void x86_pmu_set_ring(CPUX86State *env, int ring)
{
    Cpu *cpu = cpu_of(env);
    Mode mode = ring == 0 ? KERNEL : USER;

    if (cpu->mode != mode && cpu->mode != HALTED)
        cpu_set_mode(cpu, mode);
}

void x86_pmu_set_halted(CPUX86State *env, bool halted)
{
    Cpu *cpu = cpu_of(env);

    if (halted == (cpu->mode == HALTED))
        return;
    cpu_advance(cpu);
    cpu->mode = halted ? HALTED : KERNEL;
    cpu_update_core(cpu, halted ? -1 : 1);
    cpu_set_timer(cpu);
}

uint64_t x86_pmu_tsc(void)
{
    return ns_to_tsc(now_ns());
}
