#include "core/meter/share.h"

/* Some formulas are differences of estimates, which may miss 0 or 1 by this much when all is well. */
#define NOISE 0.01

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

double share_from_registers(const Metric *metric, const double *registers, size_t stride)
{
    const Program *program = &metric->recipe.program;
    double value = registers[program->result * stride], whole = 1 / metric->unit.base_scale;

    if (divides_by_zero(program, registers, stride) ||
        counts_only_the_clock(&metric->recipe, registers, stride))
        return NAN;
    if (!(value >= -NOISE * whole && value <= (1 + NOISE) * whole))
        return NAN;
    return fmin(fmax(value, 0), whole);
}
