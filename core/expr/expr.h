/*
 * perf's metric language. A formula is parsed once, folded with what is known about the host, and then
 * compiled (program.h). Nodes live in an arena. Folding shares subtrees, so that a metric that is referred
 * to twice is still computed once.
 */
#pragma once

#include "core/base/arena.h"
#include "core/base/buffer.h"
#include "core/base/error.h"

enum { EXPR_MAX_LENGTH = 64 * 1024, EXPR_MAX_DEPTH = 4000 };

typedef enum ExprOp {
    EXPR_NUMBER,

    /* Leaves: they have a name, and get their value from outside. */
    EXPR_ID,
    EXPR_LITERAL,
    EXPR_SOURCE_COUNT,
    EXPR_HAS_EVENT,
    EXPR_CPUID,

    EXPR_NEGATE,
    EXPR_OR,
    EXPR_XOR,
    EXPR_AND,
    EXPR_LESS,
    EXPR_GREATER,
    EXPR_ADD,
    EXPR_SUBTRACT,
    EXPR_MULTIPLY,
    EXPR_DIVIDE,
    EXPR_MODULO,
    EXPR_MIN,
    EXPR_MAX,
    EXPR_RATIO,
    EXPR_IF, /* operands: if true, condition, if false */

    /* Two more leaves. They come last because the hashes of formulas hold the numbers above. */
    EXPR_AGGR_NR,
    EXPR_EVENT_SCALE,
} ExprOp;

typedef enum Literal {
    LITERAL_SMT_ON,
    LITERAL_CORE_WIDE,
    LITERAL_TARGET_CPU,
    LITERAL_HAS_PMEM,
    LITERAL_SYSTEM_TSC_FREQ,
    LITERAL_SLOTS,
    LITERAL_NUM_CPUS,
    LITERAL_NUM_CPUS_ONLINE,
    LITERAL_NUM_CORES,
    LITERAL_NUM_DIES,
    LITERAL_NUM_PACKAGES,
    N_LITERALS,
} Literal;

typedef struct Expr {
    ExprOp op;
    unsigned depth;
    size_t offset; /* in the text that it was parsed from */
    struct Expr *operands[3];
    double number;
    Literal literal;
    const char *name; /* normalised: no backslashes, and ? replaced */
    void *meaning;    /* free for whoever gives leaves their values */

    /* Notes of the walk in progress, which let it visit a shared node once. */
    uint64_t visited_by;
    size_t index;
} Expr;

typedef ARRAY(Expr *) Exprs;

typedef struct Formula {
    const char *text;
    Expr *root;
    Exprs leaves; /* each distinct leaf once */
} Formula;

/* `instance` replaces ? in ids. The formula borrows the text. */
int formula_parse(Formula *formula, Arena *arena, const char *text, unsigned instance, Error *error);

/*
 * Puts replacements[i], unless that is NULL, in the place of leaf i, and folds constants. What remains
 * mentions only the leaves that perf would measure, and has the value that the formula has.
 */
int formula_fold(const Formula *formula, Arena *arena, Expr *const *replacements, Expr **out, Error *error);

/* Refuses a folded formula that takes a remainder by zero. */
int formula_check_divisors(const Formula *formula, const Expr *folded, Error *error);

Expr *expr_new(Arena *arena, ExprOp op, Expr *a, Expr *b, Expr *c);
Expr *expr_new_number(Arena *arena, double number);
Expr *expr_new_leaf(Arena *arena, ExprOp op, const char *name, void *meaning);

static inline bool expr_is_leaf(const Expr *expr)
{
    return (expr->op >= EXPR_ID && expr->op <= EXPR_CPUID) || expr->op >= EXPR_AGGR_NR;
}

/* Lists every distinct node once, operands before their users. */
int expr_list_nodes(Expr *root, Arena *arena, Exprs *nodes);
int expr_list_leaves(Expr *root, Arena *arena, Exprs *leaves);

size_t expr_count_nodes(Expr *root);

/* Prints text that parses to the same tree. Shared nodes are printed in full at each use. */
void expr_print(const Expr *expr, Buffer *out);

const char *literal_name(Literal literal);
