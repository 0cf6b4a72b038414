/*
 * Keeps counts that cannot be true out of a Usage. The host's verdict on a CPU holds for all that ran there.
 * But the host may not count cycles, or not be counted at all. A workload is busy whenever its counters run,
 * so the counts of workloads are evidence too. It is kept for each CPU, and pooled over all of the set's
 * workloads that ran there: one verdict holds for all cgroups on a CPU.
 */
#include "core/base/text.h"
#include "core/meter/usage.h"

struct UsageEvidence {
    double count, running; /* since the last verdict */
    bool is_distrusted;
};

int usage_set_prepare_check(UsageSet *set)
{
    size_t n_cpus = (size_t)cpu_set_end(&set->plan->layout.selected);

    set->checked = (CheckedCounters){ 0 };
    set->evidence = arena_new(&set->arena, UsageEvidence, (n_cpus + 1) * N_CHECKED_EVENTS);
    set->checked_delta = arena_new(&set->arena, uint64_t, set->width);
    if (!set->evidence || !set->checked_delta)
        return -ENOMEM;
    return checked_counters_list(&set->checked, &set->arena, set->plan);
}

static const Counter *counter_of(const UsageSet *set, const CheckedCounter *checked)
{
    return &set->plan->counters.items[checked->counter];
}

/* The first are for counters that follow a task anywhere, with a `cpu` of -1. */
static UsageEvidence *evidence_at(const UsageSet *set, int cpu, CheckedEvent kind)
{
    return &set->evidence[(size_t)(cpu + 1) * N_CHECKED_EVENTS + kind];
}

static bool gives_evidence(const Usage *usage, const UsageSet *set)
{
    /* Work in the kernel would look like a counter that stands still. */
    if (set->options.user_only)
        return false;

    /* A thread's counts are in its process's too. The root cgroup has the idle time. */
    return usage->totals && !text_equal(usage->totals->name, "/");
}

static void weigh(const Usage *usage, const UsageSet *set, const CheckedCounter *checked, int cpu,
                  const uint64_t *delta)
{
    UsageEvidence *evidence = evidence_at(set, cpu, checked->kind);

    FOR_EACH(member, counter_of(set, checked)->memberships) {
        const uint64_t *words = delta + set->offsets[member->group];

        evidence->count += (double)words[DELTA_VALUES + member->position];
        evidence->running += (double)words[DELTA_RUNNING];
    }

    bool is_too_little = counts_too_little(checked->kind, evidence->count, evidence->running);
    bool is_enough = evidence->running >= (double)LEAST_BUSY_TIME;

    /* A command may be over before there is enough. But none runs on nothing, however briefly. */
    bool is_dead = evidence->count == 0 && usage->totals->subject.kind == SUBJECT_PROCESS;

    if (evidence->running > 0 && (is_enough || is_dead || !is_too_little))
        *evidence = (UsageEvidence){ .is_distrusted = is_too_little };
}

static bool is_distrusted(const UsageSet *set, const CheckedCounter *checked, int cpu)
{
    if (evidence_at(set, cpu, checked->kind)->is_distrusted ||
        evidence_at(set, -1, checked->kind)->is_distrusted)
        return true;
    if (!set->options.distrust)
        return false;
    if (cpu >= 0)
        return cpu_set_has(&set->options.distrust->cpus[checked->kind], cpu);

    /* It may have run on any CPU of the counter's PMU. */
    CpuSet cpus = set->options.distrust->cpus[checked->kind];
    cpu_set_intersect(&cpus, &set->plan->banks.items[counter_of(set, checked)->bank].cpus);
    return cpu_set_count(&cpus) > 0;
}

const uint64_t *usage_check(const Usage *usage, UsageSet *set, int cpu, const uint64_t *delta)
{
    const uint64_t *result = delta;

    FOR_EACH(checked, set->checked)
        if (checked->counts_all && gives_evidence(usage, set))
            weigh(usage, set, checked, cpu, delta);

    FOR_EACH(checked, set->checked) {
        if (!is_distrusted(set, checked, cpu))
            continue;
        if (result == delta)
            result = memcpy(set->checked_delta, delta, set->width * sizeof(*delta));
        FOR_EACH(member, counter_of(set, checked)->memberships)
            set->checked_delta[set->offsets[member->group] + DELTA_VALUES + member->position] =
                REFUTED_CHANGE;
    }
    return result;
}
