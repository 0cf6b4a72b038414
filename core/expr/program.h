#pragma once

#include "core/expr/expr.h"

typedef struct Instruction {
    ExprOp op;
    uint32_t operands[3]; /* registers */
} Instruction;

/*
 * A formula as straight-line code. Its registers are the operands, then the constants, then one result for
 * each instruction. It refers to nothing outside its arena.
 */
typedef struct Program {
    double *registers;
    Instruction *instructions;
    uint32_t n_operands, n_constants, n_instructions;
    uint32_t result;
} Program;

/* Operand i stands for leaf i of expr_list_leaves(). */
int program_compile(Program *program, Arena *arena, Expr *root);

/* Evaluates with the values that the caller has put in the first n_operands registers. */
double program_run(const Program *program);

enum { N_LANES = 32 };

/* One register of as many evaluations that run side by side. */
typedef double Lanes[N_LANES];

static inline size_t program_n_registers(const Program *program)
{
    return (size_t)program->n_operands + program->n_constants + program->n_instructions;
}

/*
 * Like program_run() in each of the first n lanes, but an instruction is decoded once for them all. The
 * registers are the caller's, with the operands filled in. Returns the one that has the results.
 */
const double *program_run_lanes(const Program *program, Lanes *registers, size_t n);
