/* Picks out of the evidence what a cause is about. */
#include "core/diagnose/internal.h"

/* A limit is named if it explains this much of the waiting. Its first sample is only a baseline. */
#define MUCH_UNDER_A_LIMIT 0.3

#define FEW_THREADS 0.05 /* on average; and of CPUs */
#define NEARLY_ALL 0.8
#define SATURATED_OFTEN 0.5

#define MUCH_IN_KERNEL 0.3 /* of the running time */
#define MUCH_OF_THAT 0.3

/* What one takes, roughly, in seconds. */
#define FORK 500e-6
#define FAULT 2e-6
#define SLOW_FAULT 1e-3 /* that clears a huge page, or has to reclaim one */
#define CALL 2e-6

static bool is_named(const Part *part)
{
    return part->amount.recent > 0 && !text_equal(part->key.labels[EVIDENCE_WHO], OTHER_PARTS);
}

/* The largest named parts, as far as they have that many threads. */
static Findings find_largest(const Evidence *evidence, const char *column, double least_threads)
{
    const ColumnValue *value = value_of(evidence, column);
    Findings findings = { 0 };

    FOR_EACH(part, value->breakdown) {
        Finding finding = {
            .who = part->key.labels[EVIDENCE_WHO],
            .what = part->key.labels[EVIDENCE_WHAT],
            .threads = amount_rate(&part->amount, evidence->row),
            .share = part->amount.recent / value->amount.recent,
        };

        if (is_named(part) && finding.threads >= least_threads && findings.n < FINDING_LIMIT)
            findings.items[findings.n++] = finding;
    }
    return findings;
}

static Finding find_main(const Evidence *evidence, const char *column)
{
    return find_largest(evidence, column, 0).items[0];
}

/* Of a mix of kinds, none may be put beside the culprits of all. */
static Finding find_dominant(const Evidence *evidence, const char *column)
{
    Finding finding = find_main(evidence, column);

    return finding.share >= NEARLY_ALL ? finding : (Finding){ 0 };
}

Finding findings_find_io_limit(const Evidence *evidence)
{
    if (recent(evidence, COLUMN_IO_LIMIT) >= MUCH_UNDER_A_LIMIT * recent(evidence, COLUMN_DEVICE))
        return find_main(evidence, COLUMN_IO_LIMIT);
    return (Finding){ 0 };
}

static void find_storm(Work *work, const Evidence *evidence)
{
    double duration = evidence->row->duration;
    double much = MUCH_OF_THAT * recent_part(evidence, COLUMN_THREAD, STATE_KERNEL) / duration;
    double forks = recent_part(evidence, COLUMN_ACTIVITY, ACTIVITY_FORKS) / duration;
    double faults = recent_part(evidence, COLUMN_ACTIVITY, ACTIVITY_FAULTS) / duration;
    double calls = recent_part(evidence, COLUMN_ACTIVITY, ACTIVITY_CALLS) / duration;

    /* Forks come first, as each brings its faults. */
    if (forks * FORK >= much) {
        work->storm = STORM_FORKS;
        work->storm_rate = forks;
    } else if (faults * FAULT >= much) {
        work->storm = STORM_FAULTS;
        work->storm_rate = faults;
    } else if (calls * CALL >= much) {
        work->storm = STORM_CALLS;
        work->storm_rate = calls;
    } else if (faults * SLOW_FAULT < much) {
        work->storm = STORM_CALLS; /* there is no other way into the kernel */
    }
}

static Work find_work(const Evidence *evidence)
{
    Work work = {
        .kernel_share = kernel_share_of(evidence),
        .n_saturated = or_zero(recent(evidence, COLUMN_SATURATED)) / evidence->row->duration,
        .saturated = find_largest(evidence, COLUMN_SATURATED, SATURATED_OFTEN),
    };

    if (work.kernel_share >= MUCH_IN_KERNEL)
        find_storm(&work, evidence);
    return work;
}

void findings_collect(Diagnosis *diagnosis, const Evidence *evidence)
{
    diagnosis->work = find_work(evidence);
    diagnosis->sleeps = find_largest(evidence, COLUMN_SLEEP, FEW_THREADS);

    if (diagnosis_has_cause(diagnosis, VERDICT_THROTTLED))
        diagnosis->quota = delays_find_quota(evidence);
    if (diagnosis_has_cause(diagnosis, VERDICT_INTERRUPTS))
        diagnosis->interrupt = find_main(evidence, COLUMN_INTERRUPT);
    if (diagnosis_has_cause(diagnosis, VERDICT_DISK)) {
        diagnosis->device = find_main(evidence, COLUMN_DEVICE);
        diagnosis->io_limit = findings_find_io_limit(evidence);
    }
    if (diagnosis_has_cause(diagnosis, VERDICT_MEMORY))
        diagnosis->memory_limit = find_main(evidence, COLUMN_MEMORY_LIMIT);
    if (diagnosis_has_cause(diagnosis, VERDICT_LOCK))
        diagnosis->lock_kind = find_dominant(evidence, COLUMN_LOCK_KIND);
    if (diagnosis_has_cause(diagnosis, VERDICT_PEER))
        diagnosis->peer_kind = find_dominant(evidence, COLUMN_PEER_KIND);
}

Findings diagnosis_busiest(const Diagnosis *diagnosis)
{
    Evidence evidence = evidence_of(&diagnosis->frame->columns, &diagnosis->subject);

    return find_largest(&evidence, COLUMN_BUSY, FEW_THREADS);
}
