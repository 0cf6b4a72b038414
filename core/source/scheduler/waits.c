#include "core/source/scheduler/waits.h"

#include <fcntl.h>
#include <math.h>
#include <time.h>

#include "core/base/duration.h"
#include "core/base/log.h"
#include "core/kernel/kernel_time.h"
#include "core/source/scheduler/calls.h"

/* The room in a table: for pairs of victim and culprit, and for the few other sums of each victim. */
enum { PAIRS_FOR_A_CPU = 2048, MOST_PAIRS = 49152, OTHER_SUMS = 6144 };

/* For the victims that are active in one interval. */
enum { TALLIES_FOR_A_CPU = 512, FEWEST_TALLIES = 1024, MOST_TALLIES = 4096 };

/* For the queues that have been throttled: a cgroup has one on each CPU. */
enum { LOGS_FOR_A_CPU = 512, MOST_LOGS = 16384 };

/* Of a watched process. Beyond that, those that have not run for longest are forgotten. */
enum { MOST_DESCENDANTS = 16384 };

enum { BATCH = 512, TALLY_BATCH = 32 };

/* Of one CPU, as of the last read. */
typedef struct CpuBooks {
    int64_t overflow[N_WAIT_KINDS];
    uint64_t n_stints;
    uint64_t deferred[HARD_INTERRUPT];
    int main_deferred;
} CpuBooks;

struct Waits {
    BpfModule *module;
    CpuSet cpus;
    int tables[2], tallies[2], settle;
    volatile WaitClock *clock;
    volatile WaitState *states;
    CpuBooks *books; /* by CPU */
    TimeBudget running, stolen, waiting;
    uint64_t read_at;
};

/* One call of waits_read(). */
typedef struct Delivery {
    Waits *waits;
    double n_cpus, n_threads;
    const WaitListener *listener;
} Delivery;

void waits_free(Waits *waits)
{
    if (!waits)
        return;
    bpf_module_free(waits->module);
    free(waits->books);
    free(waits);
}

/* The coarse clock moves at each. */
static uint32_t length_of_a_jiffy(void)
{
    struct timespec resolution = { 0 };

    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    return (uint32_t)resolution.tv_nsec;
}

static int load(Waits *waits, const WaitOptions *options, Error *error)
{
    pid_t process = options->process;
    size_t n_cpus = MAX(cpu_set_count(&waits->cpus), (size_t)1);
    size_t n_pairs = MIN(PAIRS_FOR_A_CPU * n_cpus, (size_t)MOST_PAIRS);
    size_t n_tallies = MAX(TALLIES_FOR_A_CPU * n_cpus, (size_t)FEWEST_TALLIES);
    WaitConstants constants = {
        .process = process,
        .most_pairs = (uint32_t)(n_pairs / n_cpus),
        .first_cpu = (uint32_t)cpu_set_next(&waits->cpus, 0),
        .jiffy = length_of_a_jiffy(),
        .direct_io_flag = O_DIRECT,
        .takes_names = options->takes_names,
    };

    calls_fill_table(constants.calls);
    n_tallies = MIN(n_tallies, (size_t)MOST_TALLIES);
    const BpfMapSize maps[] = {
        { "states", cpu_set_end(&waits->cpus), 0 },
        { "even", n_pairs + OTHER_SUMS, 0 },
        { "odd", n_pairs + OTHER_SUMS, 0 },
        { "even_tallies", n_tallies, 0 },
        { "odd_tallies", n_tallies, 0 },
        { "throttle_logs", MIN(LOGS_FOR_A_CPU * (size_t)count_possible_cpus(), (size_t)MOST_LOGS), 0 },
        { "descendants", process != 0 ? MOST_DESCENDANTS : 1, 0 },
        { 0 },
    };

    int r =
        bpf_module_load(&waits->module, &(BpfRequest){ "waits", &constants, sizeof(constants), maps }, error);
    if (r < 0)
        return r;
    if (process == 0)
        bpf_module_detach(waits->module, "on_fork");
    waits->states = bpf_module_share(waits->module, "states");
    waits->clock = bpf_module_share(waits->module, "clocks");
    if (!waits->states || !waits->clock)
        return error_set(error, -ENOMEM, "cannot share memory with the BPF program: %m");

    waits->tables[0] = bpf_module_map(waits->module, "even");
    waits->tables[1] = bpf_module_map(waits->module, "odd");
    waits->tallies[0] = bpf_module_map(waits->module, "even_tallies");
    waits->tallies[1] = bpf_module_map(waits->module, "odd_tallies");
    waits->settle = bpf_module_program(waits->module, "settle");
    return 0;
}

static void ignore_sum(void *context, const WaitSum *sum)
{
}

int waits_new(Waits **out, const CpuSet *cpus, const WaitOptions *options, Error *error)
{
    CLEANUP(waits_freep) Waits *waits = calloc(1, sizeof(*waits));
    if (waits)
        waits->books = calloc(cpu_set_end(cpus) + 1, sizeof(*waits->books));
    if (!waits || !waits->books)
        return error_set(error, -ENOMEM, "there is no memory for BPF");

    waits->cpus = *cpus;
    int r = load(waits, options, error);
    if (r < 0)
        return r;

    /* Each CPU is measured from its first read on. */
    waits->read_at = monotonic_now();
    waits->clock->instant_shift = LEAST_INSTANT_SHIFT;
    waits_read(waits, 1, &(WaitListener){ .sum = ignore_sum });
    *out = STEAL(waits);
    return 0;
}

const CpuSet *waits_cpus(const Waits *waits)
{
    return &waits->cpus;
}

int waits_deferred_softirq(const Waits *waits, int cpu)
{
    if (!cpu_set_has(&waits->cpus, cpu))
        return -1;

    const CpuBooks *books = &waits->books[cpu];
    return books->deferred[books->main_deferred] > 0 ? books->main_deferred : -1;
}

static void read_deferred(Waits *waits, int cpu)
{
    CpuBooks *books = &waits->books[cpu];
    uint64_t most = 0;

    for (int softirq = 0; softirq < HARD_INTERRUPT; softirq++) {
        uint64_t total = waits->states[cpu].deferred[softirq], step = total - books->deferred[softirq];

        books->deferred[softirq] = total;
        if (step > most) {
            most = step;
            books->main_deferred = softirq;
        }
    }
}

bool waits_set_interval(Waits *waits, uint64_t interval)
{
    uint64_t shift = LEAST_INSTANT_SHIFT, old_shift = waits->clock->instant_shift;

    /* A sample may come a little late. */
    while ((interval + interval / 8) >> shift >= MOST_INSTANTS)
        shift++;
    waits->clock->instant_shift = shift;
    return shift != old_shift;
}

/* Returns NaN if there has not been so much time. Any number of threads can wait, but each CPU runs one. */
static double check_amount(const Delivery *delivery, WaitKind kind, int64_t amount)
{
    Waits *waits = delivery->waits;
    double seconds = (double)amount / SECOND;

    switch (kind) {
    case WAIT_RUNNING:
        /* A victim that ran only briefly may have been charged with a whole tick's steal. */
        if (seconds < 0 && seconds > -LATEST_BOOKING)
            return 0;
        return time_budget_spend(&waits->running, seconds, delivery->n_cpus);
    case WAIT_STOLEN:
        return time_budget_spend(&waits->stolen, seconds, delivery->n_cpus);
    case WAIT_DISPLACED:
    case WAIT_UNEXPLAINED:
    case WAIT_THROTTLED:
        return time_budget_spend(&waits->waiting, seconds, delivery->n_threads);
    case WAIT_BYTES:
        return (double)amount;
    default: /* the program has held these against its own clock */
        return seconds;
    }
}

static void deliver(const Delivery *delivery, const WaitKey *key, int64_t amount)
{
    WaitSum sum = { .kind = key->kind, .victim = key->victim, .cause = key->cause };

    sum.amount = check_amount(delivery, sum.kind, amount);
    delivery->listener->sum(delivery->listener->context, &sum);
}

static void deliver_overflow(const Delivery *delivery, int cpu)
{
    for (WaitKind kind = 0; kind < N_WAIT_KINDS; kind++) {
        int64_t *last = &delivery->waits->books[cpu].overflow[kind];
        int64_t total = delivery->waits->states[cpu].overflow[kind];
        WaitKey key = { .kind = kind, .victim = WAIT_UNKNOWN };

        if (total == *last)
            continue;
        if (kind == WAIT_DISPLACED || kind >= WAIT_THROTTLED)
            key.cause.id = WAIT_UNKNOWN;
        deliver(delivery, &key, total - *last);
        *last = total;
    }
}

static void deliver_table(const Delivery *delivery, int table)
{
    WaitKey keys[BATCH];
    int64_t times[BATCH];
    bool has_more;

    do {
        uint32_t n = BATCH;

        has_more = bpf_map_take(table, keys, times, &n);
        for (uint32_t i = 0; i < n; i++)
            deliver(delivery, &keys[i], times[i]);
    } while (has_more);
}

static void deliver_tallies(const WaitListener *listener, int table)
{
    uint32_t victims[TALLY_BATCH];
    WaitTally tallies[TALLY_BATCH];
    bool has_more;

    do {
        uint32_t n = TALLY_BATCH;

        has_more = bpf_map_take(table, victims, tallies, &n);
        for (uint32_t i = 0; i < n && listener->tally; i++)
            listener->tally(listener->context, victims[i], &tallies[i]);
    } while (has_more);
}

/* Books each thread's time up to one moment. After a long delay, the last instants stand for all. */
static InstantSpan sweep(Waits *waits)
{
    volatile WaitClock *clock = waits->clock;
    uint64_t shift = clock->instant_shift;

    clock->swept_at = 0;
    int r = bpf_module_iterate(waits->module, "sweep");
    if (r < 0)
        log_debug("cannot sweep over the threads, so the next sample has this one's time too: %s",
                  strerror(-r));
    if (clock->swept_at <= clock->last_swept_at)
        return (InstantSpan){ 0 };

    uint64_t last = clock->swept_at >> shift, n_all = last - (clock->last_swept_at >> shift);
    uint64_t n = MIN(n_all, (uint64_t)MOST_INSTANTS);

    clock->last_swept_at = clock->swept_at;
    if (n == 0)
        return (InstantSpan){ 0 };
    return (InstantSpan){ .first = last + 1 - n,
                          .n = n,
                          .seconds = (double)(n_all << shift) / (double)n / SECOND };
}

/* Since the last call. Such a CPU has nothing to book, and is left asleep. */
static bool has_stayed_idle(Waits *waits, int cpu)
{
    volatile WaitState *state = &waits->states[cpu];
    uint64_t n_stints = state->history.newest;
    bool is_unchanged = n_stints == waits->books[cpu].n_stints;
    bool is_busy = state->thread != 0 || state->was_found_busy;

    waits->books[cpu].n_stints = n_stints;
    state->was_found_busy = 0;
    return state->measured_since != 0 && is_unchanged && !is_busy;
}

InstantSpan waits_read(Waits *waits, double n_threads, const WaitListener *listener)
{
    const Delivery delivery = { waits, (double)cpu_set_count(&waits->cpus), n_threads, listener };
    uint64_t now = monotonic_now();
    double elapsed = (double)(now - waits->read_at) / SECOND;
    int first = cpu_set_next(&waits->cpus, 0);
    uint32_t written = first < 0 ? 0 : waits->states[first].table;

    waits->read_at = now;
    time_budget_earn(&waits->running, elapsed);
    time_budget_earn(&waits->stolen, elapsed);
    time_budget_earn(&waits->waiting, elapsed);

    InstantSpan span = sweep(waits);
    FOR_EACH_CPU(cpu, &waits->cpus) {
        /* An offline CPU has to write to the same table as the others when it returns. */
        if (has_stayed_idle(waits, cpu) || bpf_run_on(waits->settle, cpu, 0) < 0)
            waits->states[cpu].table = !written;
        read_deferred(waits, cpu);
        deliver_overflow(&delivery, cpu);
    }
    deliver_table(&delivery, waits->tables[written]);
    deliver_tallies(listener, waits->tallies[written]);
    return span;
}
