#include "daemon/ctl/decode/summary.h"

#include <math.h>

#include "core/base/text.h"
#include "daemon/ctl/output.h"

enum { N_LATENCIES = 1 << 16 };

static const struct {
    const char *key;
    unsigned percent;
} percentiles[] = { { "p50", 50 }, { "p90", 90 }, { "p99", 99 }, { "max", 100 } };

void summary_done(Summary *summary)
{
    for (LoadSource source = 0; source < N_LOAD_SOURCES; source++)
        for (Locality locality = 0; locality < N_LOCALITIES; locality++)
            free(summary->tallies[source][locality].by_latency);
}

static int tally_add(LoadTally *tally, const Load *load)
{
    tally->loads++;
    if (!load->has_latency)
        return 0;
    if (!tally->by_latency)
        tally->by_latency = calloc(N_LATENCIES, sizeof(*tally->by_latency));
    if (!tally->by_latency)
        return -ENOMEM;
    tally->by_latency[MIN(load->latency, N_LATENCIES - 1U)]++;
    tally->cycles += load->latency;
    tally->timed++;
    return 0;
}

int summary_add(Summary *summary, const RecordedIbs *sample)
{
    const Load *load = &sample->load;

    summary->samples++;
    summary->invalid += sample->kind == RECORDED_INVALID;
    if (sample->kind != RECORDED_IBS)
        return 0;
    summary->decoded[sample->ibs.kind]++;
    if (!sample->is_load)
        return 0;
    summary->loads++;
    return tally_add(&summary->tallies[load->source][load->locality], load);
}

/* These two are NaN if no load was timed. */
static double tally_mean(const LoadTally *tally)
{
    return tally->timed > 0 ? (double)tally->cycles / (double)tally->timed : NAN;
}

static double tally_percentile(const LoadTally *tally, unsigned percent)
{
    uint64_t rank = (tally->timed * percent + 99) / 100, seen = 0;

    for (size_t latency = 0; rank > 0 && latency < N_LATENCIES; latency++) {
        seen += tally->by_latency[latency];
        if (seen >= rank)
            return (double)latency;
    }
    return NAN;
}

static ShortText cell_text(double number)
{
    return isnan(number) ? (ShortText){ "-" } : number_for_people(number);
}

/* As JSON, without a table. */
static int print_tally(const Summary *summary, LoadSource source, Locality locality, TextTable *table)
{
    const LoadTally *tally = &summary->tallies[source][locality];
    double share = (double)tally->loads / (double)summary->loads, values[ELEMENTS(percentiles)];
    JsonLine line = { 0 };

    for (size_t i = 0; i < ELEMENTS(percentiles); i++)
        values[i] = tally_percentile(tally, percentiles[i].percent);
    if (table) {
        text_table_add(table, "%s\t%s\t%s\t%.1f%%\t%s\t%s\t%s\t%s\t%s\t%s", load_source_name(source),
                       locality_name(locality), number_for_people((double)tally->loads).text, 100 * share,
                       number_for_people((double)tally->timed).text, cell_text(tally_mean(tally)).text,
                       cell_text(values[0]).text, cell_text(values[1]).text, cell_text(values[2]).text,
                       cell_text(values[3]).text);
        return 0;
    }
    json_line_text(&line, "source", load_source_name(source));
    json_line_text(&line, "locality", locality_name(locality));
    json_line_number(&line, "count", (double)tally->loads);
    json_line_number(&line, "share", share);
    json_line_number(&line, "timed", (double)tally->timed);
    json_line_number(&line, "mean", tally_mean(tally));
    for (size_t i = 0; i < ELEMENTS(percentiles); i++)
        json_line_number(&line, percentiles[i].key, values[i]);
    return json_line_print(&line);
}

static int print_tallies(const Summary *summary, TextTable *table)
{
    int r = 0;

    for (LoadSource source = 0; source < N_LOAD_SOURCES; source++)
        for (Locality locality = 0; locality < N_LOCALITIES && r == 0; locality++)
            if (summary->tallies[source][locality].loads > 0)
                r = print_tally(summary, source, locality, table);
    return r;
}

static int print_json(const Summary *summary, const RecordedHost *host)
{
    JsonLine line = { 0 };

    int r = print_tallies(summary, NULL);
    if (r < 0)
        return r;
    json_line_bool(&line, "summary", true);
    json_line_text(&line, "cpuid", *host->cpuid ? host->cpuid : NULL);
    json_line_number(&line, "samples", (double)summary->samples);
    for (IbsKind kind = 0; kind < N_IBS_KINDS; kind++)
        json_line_number(&line, ibs_pmu_name(kind), (double)summary->decoded[kind]);
    json_line_number(&line, "invalid", (double)summary->invalid);
    json_line_number(&line, "loads", (double)summary->loads);
    return json_line_print(&line);
}

static int print_text(const Summary *summary, const RecordedHost *host)
{
    CLEANUP(text_table_done) TextTable table = { .alignment = "llrrrrrrrr", .uncut = true };

    printf("%s sample%s from %s: %s ibs_op, %s ibs_fetch, %s invalid\n",
           number_for_people((double)summary->samples).text, text_plural(summary->samples),
           *host->cpuid ? host->cpuid : "an unknown CPU",
           number_for_people((double)summary->decoded[IBS_OP]).text,
           number_for_people((double)summary->decoded[IBS_FETCH]).text,
           number_for_people((double)summary->invalid).text);
    if (summary->loads == 0)
        return puts("No loads were sampled.") < 0 ? negative_errno() : 0;

    puts("Latency is in core cycles, of the timed loads: cacheable L1 misses that are not prefetches.\n");
    text_table_add(&table, "SOURCE\tLOCALITY\tLOADS\tSHARE\tTIMED\tMEAN\tP50\tP90\tP99\tMAX");
    int r = print_tallies(summary, &table);
    return r < 0 ? r : text_table_print(&table);
}

int summary_print(const Summary *summary, const RecordedHost *host, bool json)
{
    return json ? print_json(summary, host) : print_text(summary, host);
}
