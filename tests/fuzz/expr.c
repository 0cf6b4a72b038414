/* A formula. Printing, folding and compiling it must each leave its value as it is. */
#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/expr/apply.h"
#include "core/expr/program.h"
#include "tests/fuzz/fuzz.h"

static bool same_number(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

static bool same_tree(const Expr *a, const Expr *b)
{
    if (!a || !b)
        return a == b;
    return a->op == b->op && same_number(a->number, b->number) && text_equal(a->name, b->name) &&
           same_tree(a->operands[0], b->operands[0]) && same_tree(a->operands[1], b->operands[1]) &&
           same_tree(a->operands[2], b->operands[2]);
}

static uint64_t hash_of(const Expr *leaf)
{
    return hash_bytes(leaf->name, strlen(leaf->name));
}

static double value_of(const Expr *leaf)
{
    static const double values[] = { 0, 1, 2, -3, 0.5, 1e9, 1e300, NAN };
    return values[hash_of(leaf) % ELEMENTS(values)];
}

static double interpret(const Expr *expr)
{
    if (!expr)
        return 0;
    if (expr->op == EXPR_NUMBER)
        return expr->number;
    if (expr_is_leaf(expr))
        return value_of(expr);
    return expr_apply(expr->op, interpret(expr->operands[0]), interpret(expr->operands[1]),
                      interpret(expr->operands[2]));
}

/* A ? among digits gives a name such as "308". No event has one, and there is no way to write it. */
static bool has_numeric_name(const Formula *formula)
{
    FOR_EACH(leaf, formula->leaves) {
        char *end;

        strtod((*leaf)->name, &end);
        if (!*end && strchr(formula->text, '?'))
            return true;
    }
    return false;
}

/* NULL if blanks and parentheses took the text past a limit. */
static const Expr *print_and_parse(const Expr *expr, Arena *arena)
{
    CLEANUP(buffer_done) Buffer text = { 0 };
    Error error = { "" };
    Formula again;

    expr_print(expr, &text);
    require(buffer_text(&text));
    if (formula_parse(&again, arena, text.data, 0, &error) == 0)
        return again.root;
    require(text.length > EXPR_MAX_DEPTH);
    return NULL;
}

static void check_program(Expr *root, Arena *arena, double wanted)
{
    Exprs leaves = { 0 };
    Program program;

    require(program_compile(&program, arena, root) == 0 && expr_list_leaves(root, arena, &leaves) == 0);
    require(program.n_operands == leaves.n);

    Lanes *lanes = arena_new(arena, Lanes, program_n_registers(&program));
    require(lanes);
    for (size_t i = 0; i < leaves.n; i++)
        program.registers[i] = lanes[i][0] = lanes[i][1] = value_of(leaves.items[i]);
    require(same_number(program_run(&program), wanted));
    require(same_number(program_run_lanes(&program, lanes, 2)[1], wanted));
}

/* About half of the leaves are known beforehand. */
static Expr *fold(const Formula *formula, Arena *arena)
{
    Expr **known = arena_new(arena, Expr *, formula->leaves.n + 1), *folded;
    Error error = { "" };

    require(known);
    for (size_t i = 0; i < formula->leaves.n; i++)
        if (hash_of(formula->leaves.items[i]) & 8)
            known[i] = expr_new_number(arena, value_of(formula->leaves.items[i]));
    require(formula_fold(formula, arena, known, &folded, &error) == 0);
    refused(formula_check_divisors(formula, folded, &error), &error);
    return folded;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(parts_done) Parts parts = parts_split(data, size, 1);
    CLEANUP(arena_done) Arena arena = { 0 };
    Error error = { "" };
    Formula formula;

    if (refused(formula_parse(&formula, &arena, parts.texts[0], 3, &error), &error))
        return 0;
    double value = interpret(formula.root);

    check_program(formula.root, &arena, value);
    Expr *folded = fold(&formula, &arena);
    check_program(folded, &arena, value);
    if (has_numeric_name(&formula))
        return 0;

    const Expr *again = print_and_parse(formula.root, &arena);
    require(!again || same_tree(formula.root, again));
    again = print_and_parse(folded, &arena);
    require(!again || same_number(interpret(again), value));
    return 0;
}
