#include "core/source/scheduler/waits.h"

#include <math.h>

#include "core/base/duration.h"
#include "core/kernel/kernel_time.h"

/* The room in a table: for pairs of victim and culprit, and for the few other sums of each victim. */
enum { PAIRS_FOR_A_CPU = 2048, MOST_PAIRS = 49152, OTHER_SUMS = 4096 };

/* For the queues that have been throttled: a cgroup has one on each CPU. */
enum { LOGS_FOR_A_CPU = 512, MOST_LOGS = 16384 };

/* Of a watched process. Beyond that, those that have not run for longest are forgotten. */
enum { MOST_DESCENDANTS = 16384 };

enum { BATCH = 512 };

typedef struct Overflow {
    int64_t by_kind[N_WAIT_KINDS];
} Overflow;

struct Waits {
    BpfModule *module;
    CpuSet cpus;
    int tables[2], settle;
    volatile WaitState *states;
    Overflow *overflows; /* by CPU, as of the last read */
    TimeBudget running, stolen, waiting;
    uint64_t read_at;
};

/* One call of waits_read(). */
typedef struct Delivery {
    Waits *waits;
    double n_cpus, n_threads;
    WaitSumListener *listener;
    void *context;
} Delivery;

void waits_free(Waits *waits)
{
    if (!waits)
        return;
    bpf_module_free(waits->module);
    free(waits->overflows);
    free(waits);
}

static int load(Waits *waits, pid_t process, Error *error)
{
    size_t n_cpus = MAX(cpu_set_count(&waits->cpus), (size_t)1);
    size_t n_pairs = MIN(PAIRS_FOR_A_CPU * n_cpus, (size_t)MOST_PAIRS);
    const WaitConstants constants = { .process = process, .most_pairs = (uint32_t)(n_pairs / n_cpus) };
    const BpfMapSize maps[] = {
        { "states", cpu_set_end(&waits->cpus), 0 },
        { "even", n_pairs + OTHER_SUMS, 0 },
        { "odd", n_pairs + OTHER_SUMS, 0 },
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
    if (!waits->states)
        return error_set(error, -ENOMEM, "cannot share memory with the BPF program: %m");

    waits->tables[0] = bpf_module_map(waits->module, "even");
    waits->tables[1] = bpf_module_map(waits->module, "odd");
    waits->settle = bpf_module_program(waits->module, "settle");
    return 0;
}

static void ignore(void *context, const WaitSum *sum)
{
}

static bool needs_wakeups(const Waits *waits)
{
    FOR_EACH_CPU(cpu, &waits->cpus)
        if (waits->states[cpu].needs_wakeups)
            return true;
    return false;
}

int waits_new(Waits **out, const CpuSet *cpus, pid_t process, Error *error)
{
    CLEANUP(waits_freep) Waits *waits = calloc(1, sizeof(*waits));
    if (waits)
        waits->overflows = calloc(cpu_set_end(cpus) + 1, sizeof(*waits->overflows));
    if (!waits || !waits->overflows)
        return error_set(error, -ENOMEM, "there is no memory for BPF");

    waits->cpus = *cpus;
    int r = load(waits, process, error);
    if (r < 0)
        return r;

    /* Each CPU is measured from its first read on. */
    waits->read_at = monotonic_now();
    waits_read(waits, 1, ignore, NULL);
    if (!needs_wakeups(waits))
        bpf_module_detach(waits->module, "on_wakeup");
    *out = STEAL(waits);
    return 0;
}

const CpuSet *waits_cpus(const Waits *waits)
{
    return &waits->cpus;
}

/* Returns NaN if there has not been so much time. Any number of threads can wait, but each CPU runs one. */
static double check_seconds(const Delivery *delivery, WaitKind kind, double seconds)
{
    Waits *waits = delivery->waits;

    switch (kind) {
    case WAIT_RUNNING:
        /* A victim that ran only briefly may have been charged with a whole tick's steal. */
        if (seconds < 0 && seconds > -LATEST_BOOKING)
            return 0;
        return time_budget_spend(&waits->running, seconds, delivery->n_cpus);
    case WAIT_STOLEN:
        return time_budget_spend(&waits->stolen, seconds, delivery->n_cpus);
    default:
        return time_budget_spend(&waits->waiting, seconds, delivery->n_threads);
    }
}

static void deliver(const Delivery *delivery, const WaitKey *key, int64_t time)
{
    WaitSum sum = { .kind = key->kind, .victim = key->victim, .cause = key->cause.id };

    sum.seconds = check_seconds(delivery, sum.kind, (double)time / SECOND);
    if (sum.kind == WAIT_THROTTLED)
        sum.quota = (double)key->cause.quota / WAIT_QUOTA_UNIT;
    if (sum.kind == WAIT_DISPLACED) {
        sum.is_kernel_thread = key->cause.is_kernel_thread;
        memcpy(sum.comm, key->cause.comm, sizeof(sum.comm) - 1);
    }
    delivery->listener(delivery->context, &sum);
}

static void deliver_overflow(const Delivery *delivery, int cpu)
{
    for (WaitKind kind = 0; kind < N_WAIT_KINDS; kind++) {
        int64_t *last = &delivery->waits->overflows[cpu].by_kind[kind];
        int64_t total = delivery->waits->states[cpu].overflow[kind];
        WaitKey key = { .kind = kind, .victim = WAIT_UNKNOWN };

        if (total == *last)
            continue;
        if (kind == WAIT_DISPLACED || kind == WAIT_THROTTLED)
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

void waits_read(Waits *waits, double n_threads, WaitSumListener *listener, void *context)
{
    const Delivery delivery = { waits, (double)cpu_set_count(&waits->cpus), n_threads, listener, context };
    uint64_t now = monotonic_now();
    double elapsed = (double)(now - waits->read_at) / SECOND;
    int first = cpu_set_next(&waits->cpus, 0);
    uint32_t written = first < 0 ? 0 : waits->states[first].table;

    waits->read_at = now;
    time_budget_earn(&waits->running, elapsed);
    time_budget_earn(&waits->stolen, elapsed);
    time_budget_earn(&waits->waiting, elapsed);

    FOR_EACH_CPU(cpu, &waits->cpus) {
        /* An offline CPU has to write to the same table as the others when it returns. */
        if (bpf_run_on(waits->settle, cpu, 0) < 0)
            waits->states[cpu].table = !written;
        deliver_overflow(&delivery, cpu);
    }
    deliver_table(&delivery, waits->tables[written]);
}
