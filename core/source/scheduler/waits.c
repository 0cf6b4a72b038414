#include "core/source/scheduler/waits.h"

enum { PAIRS_FOR_A_CPU = 1024, MOST_PAIRS = 65536, BATCH = 512 };

struct Waits {
    BpfModule *module;
    CpuSet cpus;
    volatile WaitState *states;
    uint64_t *lost; /* by CPU, as of the last call */
    int maps[2], settle;
};

void waits_free(Waits *waits)
{
    if (!waits)
        return;
    bpf_module_free(waits->module);
    free(waits->lost);
    free(waits);
}

static void ignore(void *context, uint32_t victim, uint32_t culprit, uint64_t time)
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
    if (!waits || !(waits->lost = calloc(n_cpus + 1, sizeof(*waits->lost))))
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
    waits_collect(waits, ignore, NULL);
    *out = STEAL(waits);
    return 0;
}

const CpuSet *waits_cpus(const Waits *waits)
{
    return &waits->cpus;
}

void waits_collect(Waits *waits, WaitListener *listener, void *context)
{
    int first = cpu_set_next(&waits->cpus, 0);
    uint32_t side = first < 0 ? 0 : waits->states[first].side, n;
    WaitKey keys[BATCH];
    uint64_t times[BATCH];

    FOR_EACH_CPU(cpu, &waits->cpus) {
        volatile WaitState *state = &waits->states[cpu];
        uint64_t lost = state->lost;

        /* An offline CPU has to be on the same side as the others when it returns. */
        if (bpf_run_on(waits->settle, cpu, 0) < 0)
            state->side = !side;
        if (lost != waits->lost[cpu])
            listener(context, WAIT_UNKNOWN, WAIT_UNKNOWN, lost - waits->lost[cpu]);
        waits->lost[cpu] = lost;
    }
    do {
        n = BATCH;
        bpf_map_take(waits->maps[side], keys, times, &n);
        for (uint32_t i = 0; i < n; i++)
            listener(context, keys[i].victim, keys[i].culprit, times[i]);
    } while (n > 0);
}
