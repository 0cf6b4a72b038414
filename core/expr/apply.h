/* What each operator computes. Folding and evaluation both come here, so they cannot disagree. */
#pragma once

#include <math.h>

#include "core/expr/expr.h"

/* `decisive` settles an AND (false) or an OR (true) even when the other side is unknown. */
static inline double expr_apply_logic(bool decisive, double a, double b)
{
    if ((!isnan(a) && (a != 0) == decisive) || (!isnan(b) && (b != 0) == decisive))
        return decisive;
    return isunordered(a, b) ? NAN : (double)!decisive;
}

__attribute__((always_inline)) static inline double expr_apply(ExprOp op, double a, double b, double c)
{
    switch (op) {
    case EXPR_NEGATE:
        return -a;
    case EXPR_OR:
        return expr_apply_logic(true, a, b);
    case EXPR_XOR:
        return isunordered(a, b) ? NAN : (double)((a != 0) != (b != 0));
    case EXPR_AND:
        return expr_apply_logic(false, a, b);
    case EXPR_LESS:
        return isunordered(a, b) ? NAN : (double)(a < b);
    case EXPR_GREATER:
        return isunordered(a, b) ? NAN : (double)(a > b);
    case EXPR_ADD:
        return a + b;
    case EXPR_SUBTRACT:
        return a - b;
    case EXPR_MULTIPLY:
        return a * b;
    case EXPR_DIVIDE:
        return b == 0 ? NAN : a / b;
    case EXPR_MODULO:
        return fmod(trunc(a), trunc(b)) + 0.0; /* integers have no -0 */
    case EXPR_MIN:
        return a < b ? a : b;
    case EXPR_MAX:
        return a > b ? a : b;
    case EXPR_RATIO:
        return b == 0 ? 0 : a / b;
    case EXPR_IF:
        return b != 0 ? a : c;
    default:
        return NAN;
    }
}
