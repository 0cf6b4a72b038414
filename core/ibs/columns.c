#include "core/ibs/columns.h"

#define LATENCY_HISTOGRAM \
    .kind = COLUMN_HISTOGRAM, .unit = "cycles", .bounds = latency_bounds, .n_bounds = N_LATENCY_BOUNDS

static const Column loads = {
    .name = "ibs_loads",
    .help = "Loads by where their data came from, estimated from the samples.",
    .labels = { "source", "locality" },
    .is_unscoped = true,
};

static const Column load_misses = {
    .name = "ibs_load_miss_latency",
    .help = "Core cycles for which a sampled load that missed the L1 cache waited.",
    .labels = { "source", "locality" },
    .is_unscoped = true,
    LATENCY_HISTOGRAM,
};

static const Column fetches = {
    .name = "ibs_fetch_latency",
    .help = "Core cycles that a sampled instruction fetch took to complete.",
    .labels = { "source" },
    .is_unscoped = true,
    LATENCY_HISTOGRAM,
};

static const Column refills = {
    .name = "ibs_tlb_refill_latency",
    .help = "Core cycles that a sampled miss in the L1 TLB took to refill.",
    .labels = { "tlb", "refill" },
    .is_unscoped = true,
    LATENCY_HISTOGRAM,
};

#define BY_PMU .labels = { "pmu" }, .is_unscoped = true

static const Column outcomes[N_OUTCOMES] = {
    [OUTCOME_VALID] = { .name = "ibs_samples", .help = "Samples that were decoded.", BY_PMU },
    [OUTCOME_INVALID] = { .name = "ibs_invalid_samples",
                          .help = "Samples that were not marked as valid, or had the wrong length.",
                          BY_PMU },
    [OUTCOME_LOST] = { .name = "ibs_lost_samples",
                       .help = "Samples that the kernel dropped, as a rule because a ring was full.",
                       BY_PMU },
    [OUTCOME_THROTTLED] = { .name = "ibs_throttles",
                            .help = "Times that the kernel held sampling back because its rate was too high.",
                            BY_PMU },
};

const Column ibs_available_column = {
    .name = "ibs_available",
    .help = "Whether the PMU is sampled on every measured CPU, and if not, why.",
    .kind = COLUMN_GAUGE,
    .labels = { "pmu", "reason" },
    .is_unscoped = true,
};

const Column *const ibs_columns[] = {
    &loads,
    &load_misses,
    &fetches,
    &refills,
    &outcomes[OUTCOME_VALID],
    &outcomes[OUTCOME_INVALID],
    &outcomes[OUTCOME_LOST],
    &outcomes[OUTCOME_THROTTLED],
    &ibs_available_column,
    NULL,
};

/* Most sources never occur on a given host, so a histogram appears with its first sample. */
static void visit_histogram(const Histogram *histogram, const Column *column, PartKey key, IbsVisitor *visit,
                            void *context)
{
    double counts[N_LATENCY_BOUNDS + 2], n_samples = 0;

    for (size_t i = 0; i <= N_LATENCY_BOUNDS; i++) {
        counts[i] = histogram->buckets[i];
        n_samples += counts[i];
    }
    counts[N_LATENCY_BOUNDS + 1] = histogram->sum;
    if (n_samples > 0)
        visit(context, column, &key, counts);
}

void ibs_tally_visit(const IbsTally *tally, const bool sampled[N_IBS_KINDS], IbsVisitor *visit, void *context)
{
    static const char *const tlbs[N_IBS_KINDS] = { [IBS_OP] = "data", [IBS_FETCH] = "instruction" };

    for (LoadSource source = 0; source < N_LOAD_SOURCES; source++)
        for (Locality locality = 0; locality < N_LOCALITIES; locality++) {
            PartKey key = { { load_source_name(source), locality_name(locality) } };

            if (tally->loads[source][locality] > 0)
                visit(context, &loads, &key, &tally->loads[source][locality]);
            visit_histogram(&tally->load_misses[source][locality], &load_misses, key, visit, context);
        }
    for (FetchSource source = 0; source < N_FETCH_SOURCES; source++)
        visit_histogram(&tally->fetches[source], &fetches, (PartKey){ { fetch_source_name(source) } }, visit,
                        context);

    for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++) {
        visit_histogram(&tally->refills[kind][false], &refills, (PartKey){ { tlbs[kind], "l2_tlb" } }, visit,
                        context);
        visit_histogram(&tally->refills[kind][true], &refills, (PartKey){ { tlbs[kind], "page_walk" } },
                        visit, context);
        for (Outcome outcome = 0; sampled[kind] && outcome < N_OUTCOMES; outcome++)
            visit(context, &outcomes[outcome], &(PartKey){ { ibs_pmu_name(kind) } },
                  &tally->outcomes[kind][outcome]);
    }
}
