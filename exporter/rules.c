/*
 * The rules first record each operand's count on each host, then the hosts that have all of them, and then
 * the formula over the sums of those hosts. NaN is a missing series, which spreads through PromQL's operators
 * just as NaN does through ours. A step that is needed twice is recorded, so the text grows only with the
 * program.
 */
#include "exporter/rules.h"

#include <math.h>

#include "core/base/duration.h"
#include "exporter/writer.h"

enum { DEEPEST_INLINE = 16 };

/* A, B and C are the operands. A small letter is one that may be a plain number. */
static const char *const templates[] = {
    [EXPR_NEGATE] = "(-A)",
    [EXPR_OR] = "(((A != bool 0) + (B != bool 0) > bool 0) or ((A != 0) != bool 0) or ((B != 0) != bool 0))",
    [EXPR_XOR] = "((A != bool 0) != bool (B != bool 0))",
    [EXPR_AND] = "(((A != bool 0) * (B != bool 0)) or (A == 0) or (B == 0))",
    [EXPR_LESS] = "(a < bool b)",
    [EXPR_GREATER] = "(a > bool b)",
    [EXPR_ADD] = "(a + b)",
    [EXPR_SUBTRACT] = "(a - b)",
    [EXPR_MULTIPLY] = "(a * b)",
    [EXPR_DIVIDE] = "(a / (B != 0))",
    [EXPR_MODULO] = "((A - A % 1) % ((B - B % 1) != 0))",
    [EXPR_MIN] = "((A < B) or B)",
    [EXPR_MAX] = "((A > B) or B)",
    [EXPR_RATIO] = "((a / (B != 0)) or (B == 0))",
    [EXPR_IF] = "((A unless (B == 0)) or (C and (B == 0)))",
};

typedef struct Translator {
    Buffer *out;
    Buffer expression;
    const Plan *plan;
    const Recipe *recipe;
    const RuleOptions *options;
    FleetFormula formula;
    bool *recorded; /* by instruction */

    /* The level being written: each instance if `by` is NULL, or else groups with these labels. */
    const char *level, *by;
} Translator;

/* The register that a template's letter stands for, if it stands alone; otherwise NO_INDEX. */
static size_t register_at(const char *pattern, size_t i, const Instruction *step)
{
    static const char letters[] = "ABCab";
    const char *letter = strchr(letters, pattern[i]);

    if (i == 0 || !letter || !strchr(" )", pattern[i + 1]) || !strchr(" (-", pattern[i - 1]))
        return NO_INDEX;
    return step->operands[(size_t)(letter - letters) % ELEMENTS(step->operands)];
}

static size_t first_step(const Program *program)
{
    return program->n_slots + program->n_constants;
}

/* Whether the register holds the same number everywhere. */
static bool is_number(const Translator *translator, size_t index, double *number)
{
    const Program *program = &translator->recipe->program;

    if (index < program->n_slots) {
        *number = (double)translator->options->range / SECOND;
        return translator->recipe->operands[index].kind == OPERAND_DURATION;
    }
    *number = program->registers[index];
    return index < first_step(program);
}

static void add_record(Translator *translator, const char *level, const char *name, const char *label,
                       size_t value)
{
    buffer_printf(&translator->expression, "%s:perfstat_%s:rate%s{formula=\"%s\"", level, name,
                  translator->options->range_text, translator->formula.hash);
    buffer_printf(&translator->expression, label ? ",%s=\"%zu\"}" : "}", label, value);
}

static void add_hosts(Translator *translator)
{
    add_record(translator, "step", "complete", NULL, 0);
}

static void begin_aggregation(Translator *translator, const char *operation)
{
    if (translator->by)
        buffer_printf(&translator->expression, "%s by (formula%s%s) (", operation, *translator->by ? "," : "",
                      translator->by);
    else
        buffer_printf(&translator->expression, "%s without (step) (", operation);
}

static void add_number(Translator *translator, double number, bool as_vector)
{
    Buffer *text = &translator->expression;

    buffer_add(text, as_vector || number < 0 ? "(" : "");
    if (as_vector) {
        begin_aggregation(translator, "group");
        add_hosts(translator);
        buffer_add(text, isnan(number) ? ") < 0" : ") * ");
    }
    if (isinf(number))
        buffer_add(text, number > 0 ? "Inf" : "-Inf");
    else if (!isnan(number))
        buffer_add_number(text, number + 0.0);
    buffer_add(text, as_vector || number < 0 ? ")" : "");
}

static void add_step(Translator *translator, const Instruction *step);

static void add_register(Translator *translator, size_t index, bool as_vector)
{
    const Program *program = &translator->recipe->program;
    double number;

    if (is_number(translator, index, &number)) {
        add_number(translator, number, as_vector || isnan(number));
    } else if (index < program->n_slots) {
        begin_aggregation(translator, "sum");
        add_record(translator, "step", "operand", "step", index);
        buffer_add(&translator->expression, " and ignoring (step) ");
        add_hosts(translator);
        buffer_add(&translator->expression, ")");
    } else if (translator->recorded[index - first_step(program)]) {
        buffer_add(&translator->expression, "sum without (step) (");
        add_record(translator, "step", translator->level, "step", index);
        buffer_add(&translator->expression, ")");
    } else {
        add_step(translator, &program->instructions[index - first_step(program)]);
    }
}

static void add_step(Translator *translator, const Instruction *step)
{
    double number;

    /* Two plain numbers would make a scalar, so the first is then spread over the hosts. */
    bool scalar_left = step->op == EXPR_DIVIDE || step->op == EXPR_RATIO ||
                       !is_number(translator, step->operands[1], &number);
    bool plain_divisor =
        step->op == EXPR_DIVIDE && is_number(translator, step->operands[1], &number) && isnormal(number);
    const char *pattern = plain_divisor ? "(A / b)" : templates[step->op];

    for (size_t i = 0; pattern[i]; i++) {
        size_t used = register_at(pattern, i, step);
        if (used == NO_INDEX)
            buffer_append(&translator->expression, &pattern[i], 1);
        else
            add_register(translator, used, pattern[i] < 'a' || (pattern[i] == 'a' && !scalar_left));
    }
}

/* Writes the expression so far as a rule, and starts the next. */
static void finish_rule(Translator *translator, const char *level, const char *name, size_t step)
{
    Buffer *out = translator->out;

    buffer_printf(out, "      - record: %s:perfstat_%s:rate%s\n        labels: {formula: \"%s\"", level, name,
                  translator->options->range_text, translator->formula.hash);
    buffer_printf(out, step == NO_INDEX ? "}\n" : ", step: \"%zu\"}\n", step);
    buffer_printf(out, "        expr: |-\n          %s\n", buffer_text(&translator->expression) ?: "");
    out->failed |= translator->expression.failed;
    buffer_clear(&translator->expression);
}

static void add_info(Translator *translator)
{
    buffer_printf(&translator->expression, "group without (metric) (perfstat_metric_info{formula=\"%s\"})",
                  translator->formula.hash);
}

static void add_event_rate(Translator *translator, const char *family, const char *event)
{
    buffer_printf(&translator->expression, "rate(perfstat_system_%s_total{event=\"", family);
    writer_escape(&translator->expression, event, true);
    buffer_printf(&translator->expression, "\"}[%s])", translator->options->range_text);
}

/* An operand's count over the range: its rate while observed, times the length. */
static void write_operand(Translator *translator, size_t index)
{
    const Operand *operand = &translator->recipe->operands[index];
    bool is_core = fleet_is_core_operand(translator->plan, &translator->formula, operand);
    Buffer *text = &translator->expression;

    if (operand->kind == OPERAND_CENSUS) {
        buffer_printf(
            text, "sum without (metric, literal) (perfstat_metric_literal{formula=\"%s\",literal=\"%s\"})",
            translator->formula.hash, operand->name);
    } else {
        add_info(translator);
        buffer_add(text, is_core ? " * ignoring (formula, event) ("
                                 : " * ignoring (formula, pmu) group_left sum without (event, pmu) (");
        add_event_rate(translator, "events", operand->name);
        buffer_add(text, " / (");
        add_event_rate(translator, "observed_seconds", operand->name);
        buffer_add(text, " > 0)) * ");
        buffer_add_number(text, operand->factor * (double)translator->options->range / SECOND);
    }
    finish_rule(translator, "step", "operand", index);
}

static void write_operands(Translator *translator)
{
    const Recipe *recipe = translator->recipe;
    size_t n = 0;

    for (size_t i = 0; i < recipe->program.n_slots; i++)
        if (recipe->operands[i].kind != OPERAND_DURATION) {
            write_operand(translator, i);
            n++;
        }
    if (n == 0) {
        add_info(translator);
    } else {
        buffer_add(&translator->expression, "group without (step) (count without (step) (");
        add_record(translator, "step", "operand", NULL, 0);
        buffer_printf(&translator->expression, ") == %zu)", n);
    }
    finish_rule(translator, "step", "complete", NO_INDEX);
}

static void write_level(Translator *translator, const char *level, const char *by, const char *series,
                        double scale)
{
    const Program *program = &translator->recipe->program;

    translator->level = level;
    translator->by = by;
    for (size_t i = 0; i < program->n_instructions; i++)
        if (translator->recorded[i]) {
            add_step(translator, &program->instructions[i]);
            finish_rule(translator, "step", level, first_step(program) + i);
        }
    add_register(translator, program->result, true);
    if (scale != 1) {
        buffer_add(&translator->expression, " * ");
        add_number(translator, scale, false);
    }
    finish_rule(translator, level, series, NO_INDEX);
}

/* Marks the steps that would be spelt out more than once, or too deep inside others. */
static void choose_recorded(const Program *program, bool *recorded, unsigned *uses, unsigned *depths)
{
    for (size_t i = 0; i < program->n_instructions; i++) {
        const Instruction *step = &program->instructions[i];

        for (size_t at = 0; templates[step->op][at]; at++) {
            size_t used = register_at(templates[step->op], at, step);

            if (used == NO_INDEX || used < first_step(program))
                continue;
            used -= first_step(program);
            recorded[used] |= ++uses[used] > 1 || depths[used] >= DEEPEST_INLINE;
            depths[i] = MAX(depths[i], recorded[used] ? 1 : depths[used] + 1);
        }
    }
}

void rules_write_group(Buffer *out, const Plan *plan, const Metric *metric, const char *series,
                       const RuleOptions *options)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    const Program *program = &metric->recipe.program;
    size_t n = program->n_instructions;
    Translator translator = { .out = out,
                              .plan = plan,
                              .recipe = &metric->recipe,
                              .options = options,
                              .formula = fleet_formula(plan, metric, series),
                              .recorded = arena_new(&arena, bool, n) };
    unsigned *counts = arena_new(&arena, unsigned, 2 * n);

    out->failed |= !translator.recorded || !counts;
    if (out->failed)
        return;
    choose_recorded(program, translator.recorded, counts, counts + n);

    buffer_printf(out, "  - name: perfstatd %s %s %s\n    rules:\n", series, translator.formula.hash,
                  options->range_text);
    write_operands(&translator);
    write_level(&translator, "instance", NULL, series, metric->unit.base_scale);
    write_level(&translator, "fleet", "", series, metric->unit.base_scale);
    FOR_EACH(by, options->groupings) {
        char *level = arena_strdup(&arena, *by);

        for (char *comma = level; comma && (comma = strchr(comma, ','));)
            *comma = '_';
        out->failed |= !level;
        write_level(&translator, level ?: "", *by, series, metric->unit.base_scale);
    }
    buffer_done(&translator.expression);
}
