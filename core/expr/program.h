#pragma once

#include "core/expr/expr.h"

typedef struct Instruction {
    ExprOp op;
    uint32_t operands[3]; /* registers */
} Instruction;

/*
 * A formula as straight-line code. Its registers are the slots, then the constants, then one result for each
 * instruction. It refers to nothing outside its arena.
 */
typedef struct Program {
    double *registers;
    Instruction *instructions;
    uint32_t n_slots, n_constants, n_instructions;
    uint32_t result;
} Program;

/* Slot i stands for leaf i of expr_list_leaves(). */
int program_compile(Program *program, Arena *arena, Expr *root);

/* Evaluates with the values that the caller has put in the first n_slots registers. */
double program_run(const Program *program);
