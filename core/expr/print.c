#include <math.h>

#include "core/expr/expr.h"

enum { CHOICE, LOOSEST, TIGHTEST = 8 };

/* Functions have no precedence. */
static const struct {
    const char *symbol;
    int precedence;
} spellings[] = {
    [EXPR_SOURCE_COUNT] = { "source_count", 0 },
    [EXPR_HAS_EVENT] = { "has_event", 0 },
    [EXPR_CPUID] = { "strcmp_cpuid_str", 0 },
    [EXPR_AGGR_NR] = { "aggr_nr", 0 },
    [EXPR_EVENT_SCALE] = { "event_scale", 0 },
    [EXPR_OR] = { "|", 1 },
    [EXPR_XOR] = { "^", 2 },
    [EXPR_AND] = { "&", 3 },
    [EXPR_LESS] = { "<", 4 },
    [EXPR_GREATER] = { ">", 4 },
    [EXPR_ADD] = { "+", 5 },
    [EXPR_SUBTRACT] = { "-", 5 },
    [EXPR_MULTIPLY] = { "*", 6 },
    [EXPR_DIVIDE] = { "/", 6 },
    [EXPR_MODULO] = { "%", 6 },
    [EXPR_MIN] = { "min", 0 },
    [EXPR_MAX] = { "max", 0 },
    [EXPR_RATIO] = { "d_ratio", 0 },
    [EXPR_IF] = { "if", 0 },
};

static void print(const Expr *expr, int context, Buffer *out);

static void print_number(double number, Buffer *out)
{
    if (isnan(number))
        buffer_add(out, "NaN");
    else if (isinf(number))
        buffer_add(out, number > 0 ? "(1e308 * 10)" : "(-1e308 * 10)");
    else if (fpclassify(number) == FP_SUBNORMAL) /* which the parser refuses as out of range */
        buffer_printf(out, "(%.17g / %.17g)", number * 0x1p64, 0x1p64);
    else
        buffer_add_number(out, number);
}

static void print_id(const char *name, Buffer *out)
{
    for (; *name; name++)
        buffer_printf(out, "%s%c", strchr("-,=", *name) ? "\\" : "", *name);
}

static void print_call(const Expr *expr, Buffer *out)
{
    buffer_printf(out, "%s(", spellings[expr->op].symbol);
    if (expr_is_leaf(expr)) {
        print_id(expr->name, out);
    } else {
        print(expr->operands[0], LOOSEST, out);
        buffer_add(out, ", ");
        print(expr->operands[1], LOOSEST, out);
    }
    buffer_add(out, ")");
}

static void print_infix(const Expr *expr, int context, Buffer *out)
{
    int precedence = spellings[expr->op].precedence;

    buffer_add(out, precedence < context ? "(" : "");
    print(expr->operands[0], MAX(precedence, LOOSEST), out);
    buffer_printf(out, " %s ", spellings[expr->op].symbol);
    print(expr->operands[1], precedence + 1, out);
    if (expr->op == EXPR_IF) {
        buffer_add(out, " else ");
        print(expr->operands[2], CHOICE, out);
    }
    buffer_add(out, precedence < context ? ")" : "");
}

/* `context` is the loosest precedence that may stand here without parentheses. */
static void print(const Expr *expr, int context, Buffer *out)
{
    if (expr->op == EXPR_NUMBER) {
        print_number(expr->number, out);
    } else if (expr->op == EXPR_ID) {
        print_id(expr->name, out);
    } else if (expr->op == EXPR_LITERAL) {
        buffer_add(out, expr->name);
    } else if (expr->op == EXPR_NEGATE) {
        buffer_add(out, "-");
        print(expr->operands[0], TIGHTEST, out);
    } else if (expr->op == EXPR_IF || spellings[expr->op].precedence > 0) {
        print_infix(expr, context, out);
    } else {
        print_call(expr, out);
    }
}

void expr_print(const Expr *expr, Buffer *out)
{
    print(expr, CHOICE, out);
}
