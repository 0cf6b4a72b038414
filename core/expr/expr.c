#include "core/expr/expr.h"

const char *literal_name(Literal literal)
{
    static const char *const names[N_LITERALS] = {
        [LITERAL_SMT_ON] = "#smt_on",
        [LITERAL_CORE_WIDE] = "#core_wide",
        [LITERAL_TARGET_CPU] = "#target_cpu",
        [LITERAL_HAS_PMEM] = "#has_pmem",
        [LITERAL_SYSTEM_TSC_FREQ] = "#system_tsc_freq",
        [LITERAL_SLOTS] = "#slots",
        [LITERAL_NUM_CPUS] = "#num_cpus",
        [LITERAL_NUM_CPUS_ONLINE] = "#num_cpus_online",
        [LITERAL_NUM_CORES] = "#num_cores",
        [LITERAL_NUM_DIES] = "#num_dies",
        [LITERAL_NUM_PACKAGES] = "#num_packages",
    };
    return names[literal];
}

Expr *expr_new(Arena *arena, ExprOp op, Expr *a, Expr *b, Expr *c)
{
    Expr *expr = arena_new(arena, Expr, 1);
    if (!expr)
        return NULL;

    *expr = (Expr){ .op = op, .operands = { a, b, c } };
    for (size_t i = 0; i < ELEMENTS(expr->operands) && expr->operands[i]; i++)
        expr->depth = MAX(expr->depth, expr->operands[i]->depth + 1);
    return expr;
}

Expr *expr_new_number(Arena *arena, double number)
{
    Expr *expr = expr_new(arena, EXPR_NUMBER, NULL, NULL, NULL);
    if (expr)
        expr->number = number;
    return expr;
}

Expr *expr_new_leaf(Arena *arena, ExprOp op, const char *name, void *meaning)
{
    Expr *expr = expr_new(arena, op, NULL, NULL, NULL);
    if (expr) {
        expr->name = name;
        expr->meaning = meaning;
    }
    return expr;
}

static uint64_t walks;

static int visit(Expr *expr, uint64_t walk, bool leaves_only, Arena *arena, Exprs *found)
{
    if (expr->visited_by == walk)
        return 0;
    expr->visited_by = walk;

    for (size_t i = 0; i < ELEMENTS(expr->operands) && expr->operands[i]; i++) {
        int r = visit(expr->operands[i], walk, leaves_only, arena, found);
        if (r < 0)
            return r;
    }
    return !leaves_only || expr_is_leaf(expr) ? array_push(arena, found, expr) : 0;
}

static int list(Expr *root, bool leaves_only, Arena *arena, Exprs *found)
{
    *found = (Exprs){ 0 };
    return visit(root, ++walks, leaves_only, arena, found);
}

static size_t count(Expr *expr, uint64_t walk)
{
    size_t n = 1;

    if (expr->visited_by == walk)
        return 0;
    expr->visited_by = walk;
    for (size_t i = 0; i < ELEMENTS(expr->operands) && expr->operands[i]; i++)
        n += count(expr->operands[i], walk);
    return n;
}

size_t expr_count_nodes(Expr *root)
{
    return count(root, ++walks);
}

int expr_list_nodes(Expr *root, Arena *arena, Exprs *nodes)
{
    return list(root, false, arena, nodes);
}

int expr_list_leaves(Expr *root, Arena *arena, Exprs *leaves)
{
    return list(root, true, arena, leaves);
}
