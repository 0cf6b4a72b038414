/*
 * The rules first record each operand's count on each host, then the hosts that have all of them, and then
 * the formula over the sums of those hosts. NaN is a missing series, which spreads through PromQL's operators
 * just as NaN does through ours. A step that is needed twice is recorded, so the text grows only with the
 * program. For cgroups, read "cgroup" for "host".
 */
#include <math.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "core/meter/share.h"
#include "exporter/rules/translator.h"

#define SUMMAND "summand"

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
    return program->n_operands + program->n_constants;
}

/* Whether the register holds the same number everywhere. */
static bool is_number(const Translator *translator, size_t index, double *number)
{
    const Program *program = &translator->recipe->program;

    if (index < program->n_operands) {
        *number = (double)translator->options->range / SECOND;
        return translator->recipe->operands[index].kind == OPERAND_DURATION;
    }
    *number = program->registers[index];
    return index < first_step(program);
}

void translator_add_step_record(Translator *translator, const char *name, size_t step)
{
    buffer_printf(&translator->expression, "step:%s_%s:rate%s{formula=\"%s\"", translator->prefix, name,
                  translator->options->range_text, translator->formula.hash);
    buffer_printf(&translator->expression, step == NO_INDEX ? "}" : ",step=\"%zu\"}", step);
}

static void add_members(Translator *translator)
{
    translator_add_step_record(translator, translator->members, NO_INDEX);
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
        add_members(translator);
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
    } else if (index < program->n_operands) {
        begin_aggregation(translator, "sum");
        translator_add_step_record(translator, "operand", index);
        buffer_add(&translator->expression, " and ignoring (step) ");
        add_members(translator);
        buffer_add(&translator->expression, ")");
    } else if (translator->recorded[index - first_step(program)]) {
        buffer_add(&translator->expression, "sum without (step) (");
        translator_add_step_record(translator, translator->level, index);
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

void translator_finish_rule(Translator *translator, const char *level, const char *name, size_t step)
{
    Buffer *out = translator->out;

    buffer_printf(out, "      - record: %s:%s_%s:rate%s\n        labels: {formula: \"%s\"", level,
                  translator->prefix, name, translator->options->range_text, translator->formula.hash);
    if (translator->cache_level && !text_equal(level, "step"))
        buffer_printf(out, ", level: \"%s\"", translator->cache_level);
    buffer_printf(out, step == NO_INDEX ? "}\n" : ", step: \"%zu\"}\n", step);
    buffer_printf(out, "        expr: |-\n          %s\n", buffer_text(&translator->expression) ?: "");
    out->failed |= translator->expression.failed;
    buffer_clear(&translator->expression);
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
            translator_finish_rule(translator, "step", level, first_step(program) + i);
        }
    if (translator->is_share)
        buffer_add(&translator->expression, "clamp(");
    add_register(translator, program->result, true);
    if (scale != 1) {
        buffer_add(&translator->expression, " * ");
        add_number(translator, scale, false);
    }
    if (translator->is_share)
        buffer_printf(&translator->expression, " >= %g <= %g, 0, 1)", -SHARE_NOISE, 1 + SHARE_NOISE);
    translator_finish_rule(translator, level, series, NO_INDEX);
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

const char *rules_level_name(Arena *arena, const char *labels)
{
    char *name = arena_strdup(arena, labels);

    for (char *comma = name; comma && (comma = strchr(comma, ','));)
        *comma = '_';
    return name;
}

/* A level for each --by, with the label `also` added to it unless that is NULL. */
static void write_groupings(Translator *translator, Arena *arena, const char *also, const char *series,
                            double scale)
{
    FOR_EACH(labels, translator->options->groupings) {
        const char *by = also ? arena_printf(arena, "%s,%s", *labels, also) : *labels;
        const char *level = by ? rules_level_name(arena, by) : NULL;

        translator->out->failed |= !level;
        write_level(translator, level ?: "", by, series, scale);
    }
}

static void write_host_levels(Translator *translator, Arena *arena, const char *series, double scale)
{
    write_level(translator, "instance", NULL, series, scale);
    if (translator->formula.is_summed) {
        buffer_printf(&translator->expression, "instance:perfstat_%s:rate%s{formula=\"%s\"}", series,
                      translator->options->range_text, translator->formula.hash);
        const char *name = arena_printf(arena, "%s_" SUMMAND, series);
        translator->out->failed |= !name;
        translator_finish_rule(translator, "step", name ?: "", NO_INDEX);
        return;
    }
    write_level(translator, "fleet", "", series, scale);
    write_groupings(translator, arena, NULL, series, scale);
}

static void write_cgroup_levels(Translator *translator, Arena *arena, const char *series, double scale)
{
    write_level(translator, "cgroup", NULL, series, scale);
    translator->members = MEMBERS_PODS;
    write_level(translator, "pod", "pod_uid", series, scale);
    translator->members = MEMBERS_SERVICES;
    write_level(translator, "unit", "unit", series, scale);
    write_groupings(translator, arena, "unit", series, scale);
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
                              .prefix = plan->for_tasks ? "perfstat_cgroup" : "perfstat",
                              .members = MEMBERS_ALL,
                              .cache_level = metric->level,
                              .is_share = metric_is_share(metric),
                              .recorded = arena_new(&arena, bool, n) };
    unsigned *counts = arena_new(&arena, unsigned, 2 * n);

    out->failed |= !translator.recorded || !counts ||
                   fleet_formula(&translator.formula, plan->schema, metric, series) < 0;
    if (out->failed)
        return;
    choose_recorded(program, translator.recorded, counts, counts + n);

    buffer_printf(out, "  - name: perfstatd %s%s %s %s\n    rules:\n", plan->for_tasks ? "cgroup " : "",
                  series, translator.formula.hash, options->range_text);
    translator_write_operands(&translator);
    if (plan->for_tasks)
        write_cgroup_levels(&translator, &arena, series, metric->unit.base_scale);
    else
        write_host_levels(&translator, &arena, series, metric->unit.base_scale);
    buffer_done(&translator.expression);
}

void rules_write_total(Buffer *out, const char *series, const RuleOptions *options)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    const char *range = options->range_text;

    buffer_printf(out, "  - name: perfstatd %s total %s\n    rules:\n", series, range);
    for (size_t i = 0; i <= options->groupings.n; i++) {
        const char *by = i > 0 ? options->groupings.items[i - 1] : "",
                   *level = i > 0 ? rules_level_name(&arena, by) : "fleet";

        out->failed |= !level;
        buffer_printf(
            out,
            "      - record: %s:perfstat_%s:rate%s\n        expr: sum by (%s) (step:perfstat_%s_" SUMMAND
            ":rate%s)\n",
            level ?: "", series, range, by, series, range);
    }
}
