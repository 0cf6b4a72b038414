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
        built.n_slots += expr_is_leaf(*node);
        built.n_constants += (*node)->op == EXPR_NUMBER;
    }
    size_t next_slot = 0, next_constant = built.n_slots, first_result = built.n_slots + built.n_constants;
    built.registers = arena_new(arena, double, nodes.n);
    built.instructions = arena_new(arena, Instruction, nodes.n - first_result);
    if (!built.registers || !built.instructions)
        return -ENOMEM;

    FOR_EACH(item, nodes) {
        Expr *node = *item;

        if (expr_is_leaf(node)) {
            node->index = next_slot++;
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
    double *registers = program->registers, *results = registers + program->n_slots + program->n_constants;

    for (uint32_t i = 0; i < program->n_instructions; i++) {
        const Instruction *instruction = &program->instructions[i];
        const uint32_t *from = instruction->operands;
        results[i] = expr_apply(instruction->op, registers[from[0]], registers[from[1]], registers[from[2]]);
    }
    return registers[program->result];
}
