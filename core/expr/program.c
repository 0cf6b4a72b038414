#include "core/expr/program.h"

#include "core/expr/apply.h"

int program_compile(Program *program, Arena *arena, Expr *root)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    Program built = { 0 };
    Exprs nodes;

    if (expr_list_nodes(root, &scratch, &nodes) < 0)
        return -ENOMEM;
    FOR_EACH(node, nodes) {
        built.n_operands += expr_is_leaf(*node);
        built.n_constants += (*node)->op == EXPR_NUMBER;
    }
    size_t next_operand = 0, next_constant = built.n_operands,
           first_result = built.n_operands + built.n_constants;
    built.registers = arena_new(arena, double, nodes.n);
    built.instructions = arena_new(arena, Instruction, nodes.n - first_result);
    if (!built.registers || !built.instructions)
        return -ENOMEM;

    FOR_EACH(item, nodes) {
        Expr *node = *item;

        if (expr_is_leaf(node)) {
            node->index = next_operand++;
        } else if (node->op == EXPR_NUMBER) {
            node->index = next_constant++;
            built.registers[node->index] = node->number;
        } else {
            Instruction *instruction = &built.instructions[built.n_instructions];
            node->index = first_result + built.n_instructions++;
            instruction->op = node->op;
            for (size_t i = 0; i < ELEMENTS(node->operands) && node->operands[i]; i++)
                instruction->operands[i] = (uint32_t)node->operands[i]->index;
        }
    }
    built.result = (uint32_t)root->index;
    *program = built;
    return 0;
}

double program_run(const Program *program)
{
    double *registers = program->registers, *results = registers + program->n_operands + program->n_constants;

    for (uint32_t i = 0; i < program->n_instructions; i++) {
        const Instruction *instruction = &program->instructions[i];
        const uint32_t *from = instruction->operands;
        results[i] = expr_apply(instruction->op, registers[from[0]], registers[from[1]], registers[from[2]]);
    }
    return registers[program->result];
}

static void apply_to_lanes(const Instruction *instruction, Lanes *registers, double *restrict out, size_t n)
{
    const uint32_t *from = instruction->operands;
    const double *a = registers[from[0]], *b = registers[from[1]], *c = registers[from[2]];

/* With a constant operator, expr_apply() shrinks to that one case. */
#define LOOP_OF(op)                                    \
    case op:                                           \
        for (size_t i = 0; i < n; i++)                 \
            out[i] = expr_apply(op, a[i], b[i], c[i]); \
        break

    switch (instruction->op) {
        LOOP_OF(EXPR_OR);
        LOOP_OF(EXPR_AND);
        LOOP_OF(EXPR_LESS);
        LOOP_OF(EXPR_GREATER);
        LOOP_OF(EXPR_ADD);
        LOOP_OF(EXPR_SUBTRACT);
        LOOP_OF(EXPR_MULTIPLY);
        LOOP_OF(EXPR_DIVIDE);
        LOOP_OF(EXPR_MIN);
        LOOP_OF(EXPR_MAX);
        LOOP_OF(EXPR_RATIO);
        LOOP_OF(EXPR_IF);
    default:
        for (size_t i = 0; i < n; i++)
            out[i] = expr_apply(instruction->op, a[i], b[i], c[i]);
    }
#undef LOOP_OF
}

const double *program_run_lanes(const Program *program, Lanes *registers, size_t n)
{
    size_t first_result = (size_t)program->n_operands + program->n_constants;

    for (size_t i = program->n_operands; i < first_result; i++)
        for (size_t lane = 0; lane < n; lane++)
            registers[i][lane] = program->registers[i];
    for (size_t i = 0; i < program->n_instructions; i++)
        apply_to_lanes(&program->instructions[i], registers, registers[first_result + i], n);
    return registers[program->result];
}
