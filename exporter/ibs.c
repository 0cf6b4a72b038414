/* The series of AMD's Instruction-Based Sampling. */
#include "core/base/number.h"
#include "exporter/exposition.h"

#define SOCKET_LABELS(sink, socket, ...) \
    SINK_LABELS(sink, { "socket", number_text((socket)->id).text }, __VA_ARGS__)

/* Most sources never occur on a given host, so a histogram appears with its first sample. */
static void write_histogram(Sink *sink, const Labels *labels, const Histogram *histogram)
{
    bool has_samples = false;

    for (size_t i = 0; i < ELEMENTS(histogram->buckets); i++)
        has_samples |= histogram->buckets[i] > 0;
    if (has_samples)
        sink->histogram(sink, labels,
                        &(Buckets){ N_LATENCY_BOUNDS, latency_bounds, histogram->buckets, histogram->sum });
}

static void write_loads(Sink *sink, const IbsSocket *socket, bool latencies)
{
    for (LoadSource source = 0; source < N_LOAD_SOURCES; source++)
        for (Locality locality = 0; locality < N_LOCALITIES; locality++) {
            const Labels *labels = SOCKET_LABELS(sink, socket, { "source", load_source_name(source) },
                                                 { "locality", locality_name(locality) });

            if (latencies)
                write_histogram(sink, labels, &socket->tally.load_misses[source][locality]);
            else if (socket->tally.loads[source][locality] > 0)
                sink->point(sink, labels, NULL, socket->tally.loads[source][locality]);
        }
}

static void write_ops(Sink *sink, const IbsReport *ibs)
{
    sink->family(sink, FAMILY_COUNTER, "Loads by where their data came from, estimated from the samples.",
                 "perfstat_ibs_loads_total");
    FOR_EACH(socket, ibs->sockets)
        write_loads(sink, socket, false);
    sink->family(sink, FAMILY_HISTOGRAM,
                 "Core cycles for which a sampled load that missed the L1 cache waited.",
                 "perfstat_ibs_load_miss_latency_cycles");
    FOR_EACH(socket, ibs->sockets)
        write_loads(sink, socket, true);
}

static void write_fetches(Sink *sink, const IbsReport *ibs)
{
    sink->family(sink, FAMILY_HISTOGRAM, "Core cycles that a sampled instruction fetch took to complete.",
                 "perfstat_ibs_fetch_latency_cycles");
    FOR_EACH(socket, ibs->sockets)
        for (FetchSource source = 0; source < N_FETCH_SOURCES; source++)
            write_histogram(sink, SOCKET_LABELS(sink, socket, { "source", fetch_source_name(source) }),
                            &socket->tally.fetches[source]);
}

static void write_refills(Sink *sink, const IbsReport *ibs)
{
    static const char *const tlbs[N_IBS_KINDS] = { [IBS_OP] = "data", [IBS_FETCH] = "instruction" };
    static const char *const refills[] = { "l2_tlb", "page_walk" };

    sink->family(sink, FAMILY_HISTOGRAM, "Core cycles that a sampled miss in the L1 TLB took to refill.",
                 "perfstat_ibs_tlb_refill_latency_cycles");
    FOR_EACH(socket, ibs->sockets)
        for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++)
            for (size_t walked = 0; walked < ELEMENTS(refills) && ibs->wanted[kind]; walked++)
                write_histogram(
                    sink, SOCKET_LABELS(sink, socket, { "tlb", tlbs[kind] }, { "refill", refills[walked] }),
                    &socket->tally.refills[kind][walked]);
}

static void write_outcomes(Sink *sink, const IbsReport *ibs, Outcome outcome)
{
    static const char *const families[N_OUTCOMES][2] = {
        [OUTCOME_VALID] = { "samples", "Samples that were decoded." },
        [OUTCOME_INVALID] = { "invalid_samples",
                              "Samples that were not marked as valid, or had the wrong length." },
        [OUTCOME_LOST] = { "lost_samples",
                           "Samples that the kernel dropped, as a rule because a ring was full." },
        [OUTCOME_THROTTLED] = { "throttles",
                                "Times that the kernel held sampling back because its rate was too high." },
    };

    sink->family(sink, FAMILY_COUNTER, families[outcome][1], "perfstat_ibs_%s_total", families[outcome][0]);
    FOR_EACH(socket, ibs->sockets)
        for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++)
            if (ibs->wanted[kind] && socket->sampled[kind])
                sink->point(sink, SOCKET_LABELS(sink, socket, { "pmu", ibs_pmu_name(kind) }), NULL,
                            socket->tally.outcomes[kind][outcome]);
}

void exposition_write_ibs_totals(Sink *sink, const IbsReport *ibs)
{
    if (!ibs->wanted[IBS_OP] && !ibs->wanted[IBS_FETCH])
        return;
    if (ibs->wanted[IBS_OP])
        write_ops(sink, ibs);
    if (ibs->wanted[IBS_FETCH])
        write_fetches(sink, ibs);
    write_refills(sink, ibs);
    for (Outcome outcome = 0; outcome < N_OUTCOMES; outcome++)
        write_outcomes(sink, ibs, outcome);
}

void exposition_write_ibs_availability(Sink *sink, const IbsReport *ibs)
{
    if (!ibs->wanted[IBS_OP] && !ibs->wanted[IBS_FETCH])
        return;
    sink->family(sink, FAMILY_GAUGE, "Whether the PMU is sampled on every measured CPU, and if not, why.",
                 "perfstat_ibs_available");
    for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++)
        if (ibs->wanted[kind])
            SINK_POINT(sink, ibs->reasons[kind] == REASON_OK, { "pmu", ibs_pmu_name(kind) },
                       { "reason", reason_name(ibs->reasons[kind]) });
}
