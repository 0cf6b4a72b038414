#include "exporter/fleet.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/base/hash.h"

bool fleet_is_core_operand(const FleetFormula *formula, const Operand *operand)
{
    return formula->core_pmu && operand->kind == OPERAND_INPUT && operand->pmu_kind == PMU_CORE;
}

const char *fleet_obstacle(const Metric *metric)
{
    if (!metric->applies[SYSTEM_PLACE])
        return "it has no value for the whole system";
    if (metric->counts_beyond_view)
        return "it needs an event on one core type alone, and the system's counter covers all CPUs";
    return NULL;
}

typedef enum Growth { GROWTH_NONE, GROWTH_LINEAR, GROWTH_OTHER } Growth;

/* How a step's value goes with the counts, given that of its operands. */
static Growth growth_of(const Instruction *step, const uint8_t *growths)
{
    Growth a = growths[step->operands[0]], b = step->op == EXPR_NEGATE ? a : growths[step->operands[1]];

    if (step->op == EXPR_NEGATE || step->op == EXPR_ADD || step->op == EXPR_SUBTRACT)
        return a == b ? a : GROWTH_OTHER;
    if (step->op == EXPR_MULTIPLY && a == GROWTH_NONE)
        return b;
    return (step->op == EXPR_MULTIPLY || step->op == EXPR_DIVIDE) && b == GROWTH_NONE ? a : GROWTH_OTHER;
}

/* Returns 1 for a weighted sum of hardware counts. Software events have one formula everywhere, and need no
 * such care. */
static int is_sum_of_hardware_counts(const Recipe *recipe)
{
    const Program *program = &recipe->program;
    CLEANUP(freep) uint8_t *growths = calloc(program_n_registers(program) + 1, 1);
    bool uses_hardware = false;

    if (!growths)
        return -ENOMEM;
    for (size_t i = 0; i < program->n_operands; i++) {
        const Operand *operand = &recipe->operands[i];

        if (operand->kind != OPERAND_DURATION)
            growths[i] = operand->kind == OPERAND_INPUT ? GROWTH_LINEAR : GROWTH_OTHER;
        uses_hardware |= operand->kind == OPERAND_INPUT && operand->pmu_kind != PMU_FREE;
    }
    for (size_t i = 0; i < program->n_instructions; i++)
        growths[program->n_operands + program->n_constants + i] =
            (uint8_t)growth_of(&program->instructions[i], growths);
    return uses_hardware && growths[program->result] == GROWTH_LINEAR;
}

/* Numbers are hashed as text, so that all hosts agree. Deployed rules rely on this text never changing. */
static void spell_program(Buffer *text, const Program *program)
{
    for (size_t i = 0; i < program->n_constants; i++)
        buffer_printf(text, "%a;", program->registers[program->n_operands + i]);
    for (const Instruction *step = program->instructions;
         step < program->instructions + program->n_instructions; step++)
        buffer_printf(text, "%d %u %u %u;", step->op, step->operands[0], step->operands[1],
                      step->operands[2]);
}

int fleet_formula(FleetFormula *out, const Schema *schema, const Metric *metric, const char *series)
{
    CLEANUP(buffer_done) Buffer text = { 0 };
    FleetFormula formula = { .core_pmu = metric->core_pmu, .obstacle = fleet_obstacle(metric) };

    if (metric->pmu && !formula.core_pmu)
        formula.core_pmu = metric->pmu;

    buffer_printf(&text, "%s %a %d;", series, metric->unit.base_scale, formula.core_pmu != NULL);
    if (metric->level)
        buffer_printf(&text, "%s;", metric->level);
    spell_program(&text, &metric->recipe.program);
    for (size_t i = 0; i < metric->recipe.program.n_operands; i++) {
        const Operand *operand = &metric->recipe.operands[i];
        bool is_core = fleet_is_core_operand(&formula, operand);

        /* An uncore count belongs to neither core type, so two of them must not both add it to one sum. */
        buffer_printf(&text, "%d %d %s %s;", operand->kind, is_core, operand->name,
                      operand->kind == OPERAND_INPUT && !is_core ? metric->pmu ?: "" : "");
    }
    int is_sum = schema->for_tasks || metric->level ? 0 : is_sum_of_hardware_counts(&metric->recipe);
    if (!buffer_text(&text) || is_sum < 0)
        return -ENOMEM;
    formula.is_summed = is_sum;
    snprintf(formula.hash, sizeof(formula.hash), "%012" PRIx64, hash_bytes(text.data, text.length) >> 16);
    *out = formula;
    return 0;
}
