/* perfstatctl eval: a formula, with values given by hand. */
#include <math.h>
#include <stdio.h>

#include "core/base/json_value.h"
#include "core/base/text.h"
#include "core/event/resolve.h"
#include "core/plan/literal.h"
#include "daemon/common/log.h"
#include "daemon/common/machine.h"
#include "daemon/ctl/command.h"
#include "daemon/ctl/output.h"

/* What a case does not say is asked of this machine, which is read only if that happens. */
typedef struct Evaluator {
    const Settings *settings;
    bool batch;
    Arena arena;
    Machine machine;
    Layout layout;
    Census *census;
} Evaluator;

typedef struct Outcome {
    Arena arena;
    Strings ids;
    double value;
} Outcome;

static void evaluator_done(Evaluator *evaluator)
{
    machine_done(&evaluator->machine);
    arena_done(&evaluator->arena);
}

static void outcome_done(Outcome *outcome)
{
    arena_done(&outcome->arena);
}

static int need_machine(Evaluator *evaluator, Error *error)
{
    if (evaluator->census)
        return 0;
    int r = machine_read(&evaluator->machine, &linux_kernel, evaluator->settings, error);
    if (r == 0)
        r = layout_build(&evaluator->layout, &evaluator->arena, &evaluator->machine.host->topology,
                         settings_request(evaluator->settings).cpus);
    if (r < 0)
        return r;
    evaluator->census =
        layout_take_census(&evaluator->layout, &evaluator->arena, &evaluator->layout.selected);
    return evaluator->census ? 0 : -ENOMEM;
}

/* NaN if the case has no such entry. */
static double look_up(const cJSON *test_case, const char *table, const char *name)
{
    const cJSON *entries = cJSON_GetObjectItemCaseSensitive(test_case, table);
    const cJSON *entry = cJSON_GetObjectItemCaseSensitive(entries, name);

    /* A batch answers as perf does, whose table of values minds letter case. Modifiers always do. */
    if (!entry && (name[0] == '#' || (cJSON_HasObjectItem(test_case, "any_case") && !strpbrk(name, ":@"))))
        entry = cJSON_GetObjectItem(entries, name);
    const char *text = cJSON_GetStringValue(entry);
    if (text)
        return strtod(text, NULL);
    return cJSON_IsBool(entry) ? cJSON_IsTrue(entry) : cJSON_GetNumberValue(entry);
}

static double count_counters(const Evaluator *evaluator, const Events *events)
{
    size_t n = 0;

    FOR_EACH(event, *events)
        FOR_EACH(pmu, event->pmus) {
            CpuSet cpus = (*pmu)->cpus;

            cpu_set_intersect(&cpus, &evaluator->layout.selected);
            n += cpu_set_count(&cpus);
        }
    return (double)n;
}

/* What this machine answers to has_event(), aggr_nr() or event_scale(); NaN if it cannot. */
static double ask_about_event(Evaluator *evaluator, const Expr *query)
{
    CLEANUP(tracepoints_done)
    Tracepoints tracepoints = tracepoints_make(evaluator->machine.host->sysfs, NULL);
    Resolver resolver = { &evaluator->arena, evaluator->machine.host, &evaluator->machine.catalog,
                          &tracepoints, .suggests = false };
    Events events = { 0 };
    EventSyntax syntax;
    Error ignored;

    bool exists = event_syntax_parse_id(&syntax, &evaluator->arena, query->name, &ignored) == 0 &&
                  event_resolve(&resolver, &syntax, NULL, &events, &ignored) == 0 && events.n > 0;
    if (query->op == EXPR_HAS_EVENT)
        return exists;
    if (!exists)
        return NAN;
    return query->op == EXPR_AGGR_NR ? count_counters(evaluator, &events) : event_scale(&events.items[0]);
}

/* The value of a leaf that is not measured. */
static int find_constant(Evaluator *evaluator, const cJSON *test_case, const Formula *formula,
                         const Expr *leaf, double *value, Error *error)
{
    const char *cpu_id = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(test_case, "cpuid"));

    if (leaf->op == EXPR_CPUID)
        *value = cpu_id ? (double)cpu_id_match(cpu_id, leaf->name) : NAN;
    else if (leaf->op == EXPR_AGGR_NR)
        *value = look_up(test_case, "literals", "#aggr_nr");
    else if (leaf->op == EXPR_EVENT_SCALE)
        *value = NAN;
    else
        *value = look_up(test_case, leaf->op == EXPR_LITERAL ? "literals" : "has_event", leaf->name);
    if (isnan(*value) && leaf->op == EXPR_HAS_EVENT && !isnan(look_up(test_case, "values", leaf->name)))
        *value = true;
    /* A recorded case without a CPU was answered by perf without one. */
    if (!isnan(*value) || (leaf->op == EXPR_CPUID && evaluator->batch))
        return 0;

    int r = need_machine(evaluator, error);
    if (r < 0)
        return r;
    if (leaf->op == EXPR_CPUID)
        *value = cpu_id_match(evaluator->machine.host->identity.id, leaf->name);
    else if (leaf->op != EXPR_LITERAL)
        *value = ask_about_event(evaluator, leaf);
    else
        *value = literal_value(leaf->literal, evaluator->machine.host, &evaluator->layout,
                               &evaluator->census[SYSTEM_PLACE]);
    return isnan(*value) ? error_at(error, formula->text, leaf->offset,
                                    "this host has no %s; give it a value", leaf->name)
                         : 0;
}

static bool is_measured(const Expr *leaf)
{
    return leaf->op == EXPR_ID || leaf->op == EXPR_SOURCE_COUNT;
}

static double measured_value(const cJSON *test_case, const Expr *leaf)
{
    double value = look_up(test_case, "values", leaf->name),
           sources = look_up(test_case, "source_counts", leaf->name);

    if (leaf->op == EXPR_ID || isnan(value))
        return value;
    return isnan(sources) ? 1 : sources;
}

static int run_folded(const cJSON *test_case, Expr *folded, Outcome *outcome)
{
    Program program;
    Exprs leaves;

    if (expr_list_leaves(folded, &outcome->arena, &leaves) < 0 ||
        program_compile(&program, &outcome->arena, folded) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < leaves.n; i++) {
        const char *name = leaves.items[i]->name;

        program.registers[i] = measured_value(test_case, leaves.items[i]);
        if (!strings_have(&outcome->ids, name) && array_push(&outcome->arena, &outcome->ids, name) < 0)
            return -ENOMEM;
    }
    strings_sort(&outcome->ids);
    outcome->value = program_run(&program);
    return 0;
}

/* If the result is missing because of a remainder by zero, says where. */
static int blame_divisor(const cJSON *test_case, const Formula *formula, Expr **values, Arena *arena,
                         Error *error)
{
    Expr *folded;

    for (size_t i = 0; i < formula->leaves.n; i++)
        if (!values[i] &&
            !(values[i] = expr_new_number(arena, measured_value(test_case, formula->leaves.items[i]))))
            return -ENOMEM;
    int r = formula_fold(formula, arena, values, &folded, error);
    return r < 0 ? r : formula_check_divisors(formula, folded, error);
}

static int evaluate(Evaluator *evaluator, const cJSON *test_case, Outcome *outcome, Error *error)
{
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(test_case, "expr"));
    double runtime = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(test_case, "runtime"));
    Formula formula;
    Expr *folded;

    if (!text)
        return error_set(error, -EINVAL, "expected a JSON object with the formula under \"expr\"");
    int r = formula_parse(&formula, &outcome->arena, text,
                          runtime > 0 && runtime < UINT_MAX ? (unsigned)runtime : 0, error);
    if (r < 0)
        return r;
    Expr **values = arena_new(&outcome->arena, Expr *, formula.leaves.n);
    if (!values)
        return -ENOMEM;

    for (size_t i = 0; i < formula.leaves.n; i++) {
        double value;
        if (is_measured(formula.leaves.items[i]))
            continue;
        r = find_constant(evaluator, test_case, &formula, formula.leaves.items[i], &value, error);
        if (r < 0 || !(values[i] = expr_new_number(&outcome->arena, value)))
            return r < 0 ? r : -ENOMEM;
    }
    r = formula_fold(&formula, &outcome->arena, values, &folded, error);
    if (r == 0)
        r = run_folded(test_case, folded, outcome);
    return r == 0 && isnan(outcome->value)
               ? blame_divisor(test_case, &formula, values, &outcome->arena, error)
               : r;
}

static const char *name_of_nonfinite(double value)
{
    return isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

static int print_json(const Outcome *outcome, const Error *failure)
{
    JsonLine line = { 0 };

    json_line_strings(&line, "ids", &outcome->ids);
    if (failure || !isfinite(outcome->value))
        json_line_text(&line, "value", failure ? "error" : name_of_nonfinite(outcome->value));
    else
        json_line_number(&line, "value", outcome->value);
    if (failure)
        json_line_text(&line, "error", failure->message);
    return json_line_print(&line);
}

/*
 * Returns 0 at the end of the input. getline() would keep a line of any length. This skips one that is too
 * long, and returns -E2BIG.
 */
static int read_line(Buffer *line)
{
    bool is_too_long = false;

    buffer_clear(line);
    for (int c = 0; c != '\n' && (c = getchar_unlocked()) != EOF;) {
        is_too_long = line->length == JSON_VALUE_BYTE_LIMIT;
        if (!is_too_long)
            buffer_append(line, (char[]){ (char)c }, 1);
        if (line->failed)
            return -ENOMEM;
    }
    if (ferror(stdin))
        return negative_errno();
    if (is_too_long)
        return -E2BIG;
    return buffer_text(line) ? line->length > 0 : -ENOMEM;
}

static int answer_long_line(void)
{
    Error error;

    error_format(&error, "this line is larger than %d MiB", JSON_VALUE_BYTE_LIMIT >> 20);
    return print_json(&(Outcome){ 0 }, &error);
}

/* A line that is at fault gets an answer too. */
static int answer_line(Evaluator *evaluator, const char *text)
{
    CLEANUP(cJSON_Deletep) cJSON *test_case = NULL;
    CLEANUP(outcome_done) Outcome outcome = { 0 };
    Error error = { "" };

    if (!*text)
        return 0;
    int r = json_value_parse(&text, text + strlen(text), &test_case, &error);
    if (r == 0 || r == -EINVAL)
        r = evaluate(evaluator, *text ? NULL : test_case, &outcome, &error);
    if (r < 0 && r != -EINVAL && r != -E2BIG)
        return r;
    return print_json(&outcome, r < 0 ? &error : NULL);
}

static int evaluate_batch(Evaluator *evaluator)
{
    CLEANUP(buffer_done) Buffer line = { 0 };
    int r;

    while ((r = read_line(&line)) != 0) {
        if (r == -E2BIG)
            r = answer_long_line();
        else if (r > 0)
            r = answer_line(evaluator, text_trim(line.data));
        if (r < 0)
            return r;
        fflush(stdout);
    }
    return r;
}

/* An id may have = in it, so the value is what follows the last one. */
static int add_assignment(cJSON *test_case, const char *assignment, Error *error)
{
    CLEANUP(freep) char *name = strdup(assignment);
    if (!name)
        return -ENOMEM;

    char *equals = strrchr(name, '='), *end = NULL, *to = name;
    double value = equals ? strtod(equals + 1, &end) : 0;
    if (!equals || equals == name || end == equals + 1 || *end)
        return error_set(error, -EINVAL, "expected ID=NUMBER, not '%s'", assignment);
    for (const char *from = name; from < equals; from++)
        if (*from != '\\')
            *to++ = *from;
    *to = '\0';

    cJSON *table = cJSON_GetObjectItemCaseSensitive(test_case, name[0] == '#' ? "literals" : "values");
    cJSON_DeleteItemFromObjectCaseSensitive(table, name);
    return cJSON_AddNumberToObject(table, name, value) ? 0 : -ENOMEM;
}

static int evaluate_arguments(Evaluator *evaluator, const Invocation *invocation)
{
    CLEANUP(cJSON_Deletep)
    cJSON *test_case = cJSON_Parse("{\"values\": {}, \"literals\": {}, \"any_case\": true}");
    CLEANUP(outcome_done) Outcome outcome = { 0 };
    CLEANUP(buffer_done) Buffer digits = { 0 };

    int r = cJSON_AddStringToObject(test_case, "expr", invocation->arguments[0]) ? 0 : -ENOMEM;
    for (size_t i = 1; r == 0 && i < invocation->n_arguments; i++)
        r = add_assignment(test_case, invocation->arguments[i], invocation->error);
    if (r == 0)
        r = evaluate(evaluator, test_case, &outcome, invocation->error);
    if (r < 0 || invocation->json)
        return r < 0 ? r : print_json(&outcome, NULL);

    FOR_EACH(id, outcome.ids)
        if (isnan(look_up(test_case, "values", *id)))
            log_warning("%s has no value; give one as %s=NUMBER", *id, *id);
    if (isfinite(outcome.value))
        buffer_add_number(&digits, outcome.value);
    else
        buffer_add(&digits, name_of_nonfinite(outcome.value));
    return !buffer_text(&digits) ? -ENOMEM : puts(digits.data) < 0 ? negative_errno() : 0;
}

static int command_eval(Invocation *invocation)
{
    bool batch = invocation_flag(invocation, "batch") != NULL;
    CLEANUP(evaluator_done) Evaluator evaluator = { .settings = invocation->settings, .batch = batch };

    if (batch ? invocation->n_arguments > 0 : invocation->n_arguments == 0)
        return error_set(invocation->error, -EINVAL, "eval takes either a formula or --batch");
    return batch ? evaluate_batch(&evaluator) : evaluate_arguments(&evaluator, invocation);
}

static const Flag eval_flags[] = {
    { "batch", .help = "answer one JSON object for each line of standard input" },
    { 0 },
};

const Command eval_command = {
    .name = "eval",
    .usage = "(EXPR [ID=VALUE]... | --batch)",
    .summary = "Try a formula",
    .flags = eval_flags,
    .settings = SETTINGS_LOADED,
    .syntax = SYNTAX_FORMULAS,
    .most_arguments = SIZE_MAX,
    .run = command_eval,
};
