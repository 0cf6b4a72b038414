/*
 * Constant folding. It decides which events are opened, so it drops exactly what perf drops and no more:
 * Intel's formulas rely on "0 * slots" to keep slots.
 */
#include "core/expr/apply.h"

static bool is_constant(const Expr *expr)
{
    return !expr || (expr->op == EXPR_NUMBER && isfinite(expr->number));
}

static bool is_constant_with_truth(const Expr *expr, bool truth)
{
    return expr && is_constant(expr) && (expr->number != 0) == truth;
}

static bool is_zero_divisor(const Expr *expr)
{
    return expr && is_constant(expr) && trunc(expr->number) == 0;
}

static double number_of(const Expr *expr)
{
    return expr ? expr->number : 0;
}

/* Whether the operation has a value that no leaf can change. */
static bool decide(ExprOp op, const Expr *a, const Expr *b, const Expr *c, double *value)
{
    switch (op) {
    case EXPR_MIN:
    case EXPR_MAX:
        return false;
    case EXPR_IF:
        *value = number_of(a);
        return is_constant(a) && is_constant(c) && number_of(a) == number_of(c);
    case EXPR_AND:
    case EXPR_OR:
        *value = op == EXPR_OR;
        if (is_constant_with_truth(a, op == EXPR_OR) || is_constant_with_truth(b, op == EXPR_OR))
            return true;
        break;
    case EXPR_DIVIDE:
    case EXPR_RATIO:
        *value = expr_apply(op, 0, 0, 0);
        if (is_constant_with_truth(b, false))
            return true;
        break;
    case EXPR_MODULO:
        if (is_zero_divisor(b))
            return false; /* left for formula_check_divisors() to find */
        break;
    default:
        break;
    }
    *value = expr_apply(op, number_of(a), number_of(b), 0);
    return is_constant(a) && is_constant(b);
}

static Expr *fold(Expr *expr, Arena *arena, Expr *const *replacements)
{
    if (expr->op == EXPR_NUMBER)
        return expr;
    if (expr_is_leaf(expr))
        return replacements[expr->index] ?: expr;

    Expr *operands[3] = { NULL };
    for (size_t i = 0; i < ELEMENTS(operands) && expr->operands[i]; i++)
        if (!(operands[i] = fold(expr->operands[i], arena, replacements)))
            return NULL;

    double value;
    if (expr->op == EXPR_IF && is_constant(operands[1]))
        return number_of(operands[1]) != 0 ? operands[0] : operands[2];
    if (decide(expr->op, operands[0], operands[1], operands[2], &value))
        return expr_new_number(arena, value);

    Expr *folded = expr_new(arena, expr->op, operands[0], operands[1], operands[2]);
    if (folded)
        folded->offset = expr->offset;
    return folded;
}

int formula_fold(const Formula *formula, Arena *arena, Expr *const *replacements, Expr **out, Error *error)
{
    for (size_t i = 0; i < formula->leaves.n; i++)
        formula->leaves.items[i]->index = i;

    Expr *folded = fold(formula->root, arena, replacements);
    if (!folded)
        return -ENOMEM;
    if (folded->depth > EXPR_MAX_DEPTH)
        return error_set(error, -EINVAL,
                         "with the metrics it refers to, the formula is more than %d operations deep",
                         EXPR_MAX_DEPTH);
    *out = folded;
    return 0;
}

int formula_check_divisors(const Formula *formula, const Expr *folded, Error *error)
{
    if (folded->op == EXPR_MODULO && is_zero_divisor(folded->operands[1]))
        return error_at(error, formula->text, folded->offset,
                        "the divisor of %% is zero once its fraction is cut");

    for (size_t i = 0; i < ELEMENTS(folded->operands) && folded->operands[i]; i++) {
        int r = formula_check_divisors(formula, folded->operands[i], error);
        if (r < 0)
            return r;
    }
    return 0;
}
