#include "exporter/ibs.h"

#include <stdio.h>

/* A socket, and two further labels of which the second may be left out. */
typedef struct Labels {
    int socket;
    const char *names[2], *values[2];
} Labels;

static void begin(Writer *writer, const char *suffix, const Labels *labels)
{
    writer_begin_part(writer, suffix);
    writer_number_label(writer, "socket", labels->socket);
    for (size_t i = 0; i < ELEMENTS(labels->names) && labels->names[i]; i++)
        writer_label(writer, labels->names[i], labels->values[i]);
}

typedef struct BoundText {
    char text[16];
} BoundText;

/* OpenMetrics wants a point in it. Both formats get one, so that a series is the same in either. */
static const char *bound_text(BoundText *bound, size_t bucket)
{
    if (bucket == N_LATENCY_BOUNDS)
        return "+Inf";
    snprintf(bound->text, sizeof(bound->text), "%u.0", latency_bounds[bucket]);
    return bound->text;
}

/* Most sources never occur on a given host, so a histogram appears with its first sample. */
static void write_histogram(Writer *writer, const Histogram *histogram, const Labels *labels)
{
    double count = 0, so_far = 0;

    for (size_t i = 0; i < ELEMENTS(histogram->buckets); i++)
        count += histogram->buckets[i];
    if (count == 0)
        return;

    for (size_t i = 0; i < ELEMENTS(histogram->buckets); i++) {
        begin(writer, "_bucket", labels);
        writer_label(writer, "le", bound_text(&(BoundText){ "" }, i));
        so_far += histogram->buckets[i];
        writer_end(writer, so_far);
    }
    begin(writer, "_sum", labels);
    writer_end(writer, histogram->sum);
    begin(writer, "_count", labels);
    writer_end(writer, count);
}

static void write_loads(Writer *writer, const IbsSocket *socket, bool latencies)
{
    for (LoadSource source = 0; source < N_LOAD_SOURCES; source++)
        for (Locality locality = 0; locality < N_LOCALITIES; locality++) {
            Labels labels = { socket->id,
                              { "source", "locality" },
                              { load_source_name(source), locality_name(locality) } };

            if (latencies) {
                write_histogram(writer, &socket->tally.load_misses[source][locality], &labels);
            } else if (socket->tally.loads[source][locality] > 0) {
                begin(writer, "", &labels);
                writer_end(writer, socket->tally.loads[source][locality]);
            }
        }
}

static void write_ops(Writer *writer, const IbsSampler *sampler)
{
    writer_family(writer, FAMILY_COUNTER, "Loads by where their data came from, estimated from the samples.",
                  "perfstat_ibs_loads_total");
    FOR_EACH(socket, sampler->sockets)
        write_loads(writer, *socket, false);
    writer_family(writer, FAMILY_HISTOGRAM,
                  "Core cycles for which a sampled load that missed the L1 cache waited.",
                  "perfstat_ibs_load_miss_latency_cycles");
    FOR_EACH(socket, sampler->sockets)
        write_loads(writer, *socket, true);
}

static void write_fetches(Writer *writer, const IbsSampler *sampler)
{
    writer_family(writer, FAMILY_HISTOGRAM, "Core cycles that a sampled instruction fetch took to complete.",
                  "perfstat_ibs_fetch_latency_cycles");
    FOR_EACH(socket, sampler->sockets)
        for (FetchSource source = 0; source < N_FETCH_SOURCES; source++)
            write_histogram(writer, &(*socket)->tally.fetches[source],
                            &(Labels){ (*socket)->id, { "source" }, { fetch_source_name(source) } });
}

static void write_refills(Writer *writer, const IbsSampler *sampler)
{
    writer_family(writer, FAMILY_HISTOGRAM, "Core cycles that a sampled miss in the L1 TLB took to refill.",
                  "perfstat_ibs_tlb_refill_latency_cycles");
    FOR_EACH(socket, sampler->sockets)
        for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++)
            for (int walked = 0; walked <= 1 && sampler->wanted[kind]; walked++)
                write_histogram(writer, &(*socket)->tally.refills[kind][walked],
                                &(Labels){ (*socket)->id,
                                           { "tlb", "refill" },
                                           { kind == IBS_OP ? "data" : "instruction",
                                             walked ? "page_walk" : "l2_tlb" } });
}

static void write_outcomes(Writer *writer, const IbsSampler *sampler, Outcome outcome)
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

    writer_family(writer, FAMILY_COUNTER, families[outcome][1], "perfstat_ibs_%s_total",
                  families[outcome][0]);
    FOR_EACH(socket, sampler->sockets)
        for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++) {
            if (!sampler->wanted[kind] || !(*socket)->sampled[kind])
                continue;
            begin(writer, "", &(Labels){ (*socket)->id, { "pmu" }, { ibs_pmu_name(kind) } });
            writer_end(writer, (*socket)->tally.outcomes[kind][outcome]);
        }
}

void ibs_write(Writer *writer, const IbsSampler *sampler)
{
    if (!sampler->wanted[IBS_OP] && !sampler->wanted[IBS_FETCH])
        return;
    if (sampler->wanted[IBS_OP])
        write_ops(writer, sampler);
    if (sampler->wanted[IBS_FETCH])
        write_fetches(writer, sampler);
    write_refills(writer, sampler);
    for (Outcome outcome = 0; outcome < N_OUTCOMES; outcome++)
        write_outcomes(writer, sampler, outcome);

    writer_family(writer, FAMILY_GAUGE, "Whether the PMU is sampled on every measured CPU, and if not, why.",
                  "perfstat_ibs_available");
    for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++) {
        if (!sampler->wanted[kind])
            continue;
        writer_begin(writer);
        writer_label(writer, "pmu", ibs_pmu_name(kind));
        writer_label(writer, "reason", reason_name(sampler->reasons[kind]));
        writer_end(writer, sampler->reasons[kind] == REASON_OK);
    }
}
