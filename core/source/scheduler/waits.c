#include "core/source/scheduler/waits.h"

#include "core/base/duration.h"
#include "core/kernel/kernel_time.h"

enum { PAIRS_FOR_A_CPU = 1024, MOST_PAIRS = 65536, BATCH = 512 };

typedef struct CpuWaits {
    uint64_t lost; /* as of the last call */
    TimeBudget stolen;
} CpuWaits;

struct Waits {
    BpfModule *module;
    CpuSet cpus;
    volatile WaitState *states;
    CpuWaits *by_cpu;
    TimeBudget waited;
    uint64_t collected_at;
    int maps[2], settle;
};

void waits_free(Waits *waits)
{
    if (!waits)
        return;
    bpf_module_free(waits->module);
    free(waits->by_cpu);
    free(waits);
}

static void ignore(void *context, uint32_t victim, uint32_t culprit, double seconds)
{
}

int waits_new(Waits **out, const CpuSet *cpus, pid_t process, Error *error)
{
    size_t n_cpus = cpu_set_end(cpus), n_pairs = MIN(PAIRS_FOR_A_CPU * cpu_set_count(cpus), MOST_PAIRS);
    const BpfMapSize maps[] = {
        { "states", n_cpus, 0 }, { "even", n_pairs, 0 }, { "odd", n_pairs, 0 }, { 0 }
    };
    WaitConstants constants = { process };

    CLEANUP(waits_freep) Waits *waits = calloc(1, sizeof(*waits));
    if (!waits || !(waits->by_cpu = calloc(n_cpus + 1, sizeof(*waits->by_cpu))))
        return error_set(error, -ENOMEM, "there is no memory for BPF");
    int r =
        bpf_module_load(&waits->module, &(BpfRequest){ "waits", &constants, sizeof(constants), maps }, error);
    if (r < 0)
        return r;
    waits->states = bpf_module_share(waits->module, "states");
    if (!waits->states)
        return error_set(error, -ENOMEM, "cannot share memory with the BPF program: %m");

    waits->cpus = *cpus;
    waits->maps[0] = bpf_module_map(waits->module, "even");
    waits->maps[1] = bpf_module_map(waits->module, "odd");
    waits->settle = bpf_module_program(waits->module, "settle");
    waits->collected_at = monotonic_now();
    waits_collect(waits, 1, ignore, NULL);
    *out = STEAL(waits);
    return 0;
}

const CpuSet *waits_cpus(const Waits *waits)
{
    return &waits->cpus;
}

/* A CPU can have only its own time stolen, but any number of threads can wait for it. */
static double check_sum(Waits *waits, const WaitKey *key, uint64_t time, double n_threads)
{
    double seconds = (double)time / SECOND;

    if (key->culprit != WAIT_HYPERVISOR)
        return time_budget_spend(&waits->waited, seconds, n_threads);
    return time_budget_spend(&waits->by_cpu[key->cpu].stolen, seconds, 1);
}

void waits_collect(Waits *waits, double n_threads, WaitListener *listener, void *context)
{
    uint64_t now = monotonic_now();
    double elapsed = (double)(now - waits->collected_at) / SECOND;
    int first = cpu_set_next(&waits->cpus, 0);
    uint32_t side = first < 0 ? 0 : waits->states[first].side, n;
    WaitKey keys[BATCH];
    uint64_t times[BATCH];

    waits->collected_at = now;
    time_budget_earn(&waits->waited, elapsed);
    FOR_EACH_CPU(cpu, &waits->cpus) {
        CpuWaits *own = &waits->by_cpu[cpu];
        volatile WaitState *state = &waits->states[cpu];
        uint64_t lost = state->lost;

        /* An offline CPU has to be on the same side as the others when it returns. */
        if (bpf_run_on(waits->settle, cpu, 0) < 0)
            state->side = !side;
        if (lost != own->lost)
            listener(context, WAIT_UNKNOWN, WAIT_UNKNOWN,
                     time_budget_spend(&waits->waited, (double)(lost - own->lost) / SECOND, n_threads));
        own->lost = lost;
        time_budget_earn(&own->stolen, elapsed);
    }
    do {
        n = BATCH;
        bpf_map_take(waits->maps[side], keys, times, &n);
        for (uint32_t i = 0; i < n; i++)
            listener(context, keys[i].victim, keys[i].culprit,
                     check_sum(waits, &keys[i], times[i], n_threads));
    } while (n > 0);
}
