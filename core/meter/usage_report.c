/* From a Usage's rows to its metrics: sum the counts over the CPUs, and only then evaluate. */
#include "core/base/duration.h"
#include "core/meter/scale.h"
#include "core/meter/share.h"
#include "core/meter/usage_rows.h"

/* Extrapolates over the time in which it ran without a counter. Where it did not run, it counted nothing. */
static void estimate_term(const Meter *meter, double *part, const InputTerm *term, Estimate *sum)
{
    const Counter *counter = &meter->plan->counters.items[term->counter];
    double seen = 0, enabled = 0, running = 0;

    for (size_t i = 0; i < counter->memberships.n; i++) {
        const Membership *membership = &counter->memberships.items[i];
        const Row *row = meter_group_row(meter, part, membership->group);

        if (!input_term_uses(term, i))
            continue;
        enabled = MAX(enabled, row->enabled);
        running += row->running;
        seen += row->running > 0 ? row->counts[membership->position] * (row->running / row->observed) : 0;
    }
    sum->count += running > 0 ? scale_count(seen, enabled, running) : enabled > 0 ? NAN : 0;
    sum->enabled += enabled;
    sum->running += MIN(running, enabled);
}

static Estimate estimate_input(const Meter *meter, double *row, const Input *input)
{
    Estimate estimate = { .n_sites = 1 };

    for (size_t class = 0; class < meter->classes.n; class ++)
        if (meter->classes.items[class].in_view[input->view])
            FOR_EACH(term, input->terms)
                estimate_term(meter, row + class * meter_part_width(meter), term, &estimate);
    return estimate;
}

static MetricValue evaluate(const Meter *meter, const Metric *metric, size_t place)
{
    const Recipe *recipe = &metric->recipe;
    MetricValue result = { .value = NAN, .duration = meter->report.duration, .coverage = 1 };
    bool has_inputs = false, ran = false, complete = true;

    for (size_t i = 0; i < recipe->program.n_operands; i++) {
        const Operand *operand = &recipe->operands[i];
        double *membership = &recipe->program.registers[i];

        if (operand->kind == OPERAND_DURATION) {
            *membership = meter->report.duration / SECOND;
        } else if (operand->kind == OPERAND_CENSUS) {
            *membership = operand->census[place];
        } else {
            const Estimate *input = &meter->report.inputs[operand->index];

            *membership = operand->factor * input->count;
            result.coverage = fminf(result.coverage, (float)estimate_coverage(input));
            complete &= !isnan(input->count);
            ran |= input->enabled > 0;
            has_inputs = true;
        }
    }

    double value = complete && (ran || !has_inputs) ? program_run(&recipe->program) : NAN;
    if (metric->is_share && !isnan(value))
        value = share_from_registers(metric, recipe->program.registers, 1);
    if (unit_can_express(&metric->unit, value))
        result.value = value;
    return result;
}

static const UsageReport *report_row(Meter *meter, double *row, uint64_t duration, size_t place)
{
    const Plan *plan = meter->plan;
    UsageReport *report = &meter->report;

    report->duration = (double)duration;
    report->cpu_time = 0;
    report->coverage = NAN;
    for (size_t class = 0; class < meter->classes.n && duration > 0; class ++)
        report->cpu_time += row[class * meter_part_width(meter) + DELTA_TIME];

    for (size_t i = 0; i < plan->inputs.n; i++) {
        report->inputs[i] = report->cpu_time > 0 ? estimate_input(meter, row, &plan->inputs.items[i])
                                                 : (Estimate){ .n_sites = 1 };
        report->coverage = fmin(report->coverage, estimate_coverage(&report->inputs[i]));
    }
    for (size_t i = 0; i < plan->metrics.n; i++) {
        const Metric *metric = &plan->metrics.items[i];
        bool applies =
            report->cpu_time > 0 && metric->availability.reason == REASON_OK && metric->applies[place];

        report->metrics[i] = applies ? evaluate(meter, metric, place) : (MetricValue){ .value = NAN };
    }
    return report;
}

const UsageReport *usage_report(const Usage *usage, Meter *meter, size_t place)
{
    return usage_report_over(usage, meter, place, WHOLE_WINDOW);
}

const UsageReport *usage_report_over(const Usage *usage, Meter *meter, size_t place, uint64_t length)
{
    size_t width = meter_row_width(meter);
    uint64_t duration, n_buckets = MIN(window_extent(&meter->window, length, &duration), meter->bucket + 1);

    memset(meter->sums, 0, width * sizeof(double));
    for (uint64_t serial = meter->bucket + 1 - n_buckets; serial <= MIN(meter->bucket, usage->bucket);
         serial++) {
        const double *row = usage_bucket_row(usage, meter, serial);
        for (size_t i = 0; i < width; i++)
            meter->sums[i] += row[i];
    }
    return report_row(meter, meter->sums, MIN(duration, usage_age(usage, meter)), place);
}

const UsageReport *usage_summary(const Usage *usage, Meter *meter, size_t place)
{
    return report_row(meter, usage_summary_row(usage, meter), usage_age(usage, meter), place);
}
