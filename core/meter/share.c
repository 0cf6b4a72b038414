#include "core/meter/share.h"

#include "core/base/text.h"

bool metric_is_share(const Metric *metric)
{
    if (metric->is_level_1 || metric->node.level > 0)
        return true;

    /* A node that is measured without those above it has no level. */
    return metric->origin != ORIGIN_USER && metric->groups && text_equal(metric->unit.base, "ratio") &&
           (strstr(metric->groups, "TopdownL") || strstr(metric->groups, "PipelineL"));
}

/* max(x, 0) and d_ratio() turn a division by zero into a clean 0. */
static bool divides_by_zero(const Program *program, const double *registers, size_t stride)
{
    for (size_t i = 0; i < program->n_instructions; i++) {
        const Instruction *step = &program->instructions[i];

        if ((step->op == EXPR_DIVIDE || step->op == EXPR_RATIO) && registers[step->operands[1] * stride] == 0)
            return true;
    }
    return false;
}

/* Some hypervisors let events open and run, and then count only the clock. */
static bool counts_only_the_clock(const Recipe *recipe, const double *registers, size_t stride)
{
    size_t n_events = 0, n_counting = 0;

    for (size_t i = 0; i < recipe->program.n_operands; i++)
        if (recipe->operands[i].kind == OPERAND_INPUT) {
            n_events++;
            n_counting += registers[i * stride] != 0;
        }
    return n_events > 1 && n_counting <= 1;
}

/* Further down, an event may well not occur. At level 1 that shows counters which do not work. */
static bool lacks_counts(const Metric *metric, const double *registers, size_t stride)
{
    return metric->is_level_1 && (divides_by_zero(&metric->recipe.program, registers, stride) ||
                                  counts_only_the_clock(&metric->recipe, registers, stride));
}

bool share_check(const Metric *metric, const double *registers, size_t stride, double *value)
{
    double whole = 1 / metric->unit.base_scale;

    if (lacks_counts(metric, registers, stride))
        return false;
    if (isnan(*value))
        return true;
    if (*value < -SHARE_NOISE * whole || *value > (1 + SHARE_NOISE) * whole)
        return false;
    *value = fmin(fmax(*value, 0), whole);
    return true;
}
