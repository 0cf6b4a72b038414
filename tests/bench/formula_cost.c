/*
 * formula-cost CATALOG [CPUID]: the mean time to evaluate one of the catalog's formulas, with the metrics
 * that it refers to expanded. Every event is taken to exist, so no PMU is needed.
 */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "core/base/duration.h"
#include "core/plan/library.h"
#include "core/plan/literal.h"

#define SAPPHIRE_RAPIDS "GenuineIntel-6-8F-8"

enum { N_CPUS = 224, N_ROUNDS = 15 };

typedef struct Compiler {
    Arena arena;
    Library library;
    Map expanded; /* by the name of a metric or an event */
    const char *cpu_id;
} Compiler;

typedef ARRAY(Program) Programs;

static void *must(void *memory)
{
    if (!memory)
        errx(EXIT_FAILURE, "out of memory");
    return memory;
}

static Expr *expand(Compiler *compiler, const char *name);

/* The host has SMT and is counted whole. What differs between places stays a slot, as in a plan. */
static Expr *bind_leaf(Compiler *compiler, const Expr *leaf)
{
    if (leaf->op == EXPR_ID)
        return expand(compiler, leaf->name);
    if (leaf->op == EXPR_LITERAL && literal_is_census(leaf->literal))
        return NULL;
    return must(expr_new_number(&compiler->arena,
                                leaf->op != EXPR_CPUID || cpu_id_match(compiler->cpu_id, leaf->name)));
}

static Expr *bind_formula(Compiler *compiler, const Definition *definition)
{
    Error error = { "" };
    Formula formula;
    Expr *root;

    if (formula_parse(&formula, &compiler->arena, definition->formula, 0, &error) < 0)
        errx(EXIT_FAILURE, "%s: %s", definition->name, error.message);
    Expr **values = must(arena_new(&compiler->arena, Expr *, formula.leaves.n));
    for (size_t i = 0; i < formula.leaves.n; i++)
        values[i] = bind_leaf(compiler, formula.leaves.items[i]);
    if (formula_fold(&formula, &compiler->arena, values, &root, &error) < 0)
        errx(EXIT_FAILURE, "%s: %s", definition->name, error.message);
    return root;
}

static void remember(Compiler *compiler, const char *name, Expr *root)
{
    if (map_put(&compiler->arena, &compiler->expanded, name, root) < 0)
        must(NULL);
}

static Expr *expand(Compiler *compiler, const char *name)
{
    const LibraryEntry *metric = library_find(&compiler->library, name, ORIGIN_CATALOG);
    Expr *root = map_get(&compiler->expanded, name);

    if (root)
        return root;
    root = must(expr_new_leaf(&compiler->arena, EXPR_ID, name, NULL));
    remember(compiler, name, root); /* which also ends a cycle of references */
    if (metric) {
        root = bind_formula(compiler, metric->definition);
        remember(compiler, name, root);
    }
    return root;
}

/* The counts of slot i are at i * N_CPUS. */
static double run_together(const Program *program, const double *counts, Lanes *registers)
{
    double sum = 0;

    for (size_t first = 0; first < N_CPUS; first += N_LANES) {
        size_t n = MIN(N_CPUS - first, (size_t)N_LANES);

        for (size_t i = 0; i < program->n_operands; i++)
            memcpy(registers[i], counts + i * N_CPUS + first, n * sizeof(double));
        const double *results = program_run_lanes(program, registers, n);
        for (size_t lane = 0; lane < n; lane++)
            sum += isfinite(results[lane]) ? results[lane] : 0;
    }
    return sum;
}

static double run_singly(const Program *program, const double *counts, Lanes *registers)
{
    double sum = 0;

    for (size_t cpu = 0; cpu < N_CPUS; cpu++) {
        for (size_t i = 0; i < program->n_operands; i++)
            program->registers[i] = counts[i * N_CPUS + cpu];
        double result = program_run(program);
        sum += isfinite(result) ? result : 0;
    }
    return sum;
}

static double cpu_time(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * SECOND + (double)now.tv_nsec;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Prints the median round. Returns the sum of all results. */
static double measure(const char *label, __typeof__(run_singly) *run, const Programs *programs,
                      const double *counts, Lanes *registers)
{
    double times[N_ROUNDS], sum = 0;

    for (size_t round = 0; round < N_ROUNDS; round++) {
        double start = cpu_time();
        FOR_EACH(program, *programs)
            sum += run(program, counts, registers);
        times[round] = (cpu_time() - start) / (double)(programs->n * N_CPUS);
    }
    qsort(times, N_ROUNDS, sizeof(*times), compare_times);
    printf("%s %.1f ns\n", label, times[N_ROUNDS / 2]);
    return sum;
}

static void compare(Arena *arena, const Programs *programs)
{
    size_t most = 0, n_instructions = 0;

    FOR_EACH(program, *programs) {
        most = MAX(most, program_n_registers(program));
        n_instructions += program->n_instructions;
    }
    Lanes *registers = must(arena_new(arena, Lanes, most));
    double *counts = must(arena_new(arena, double, most *N_CPUS));
    for (size_t i = 0; i < most * N_CPUS; i++)
        counts[i] = (double)(1000000 + i * 2654435761U % 1000000007);

    printf("formulas %zu\ninstructions %.1f\n", programs->n, (double)n_instructions / (double)programs->n);
    double together = measure("together", run_together, programs, counts, registers);
    if (measure("singly", run_singly, programs, counts, registers) != together)
        errx(EXIT_FAILURE, "the two ways give different results");
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3)
        errx(EXIT_FAILURE, "usage: formula-cost CATALOG [CPUID]");

    Compiler compiler = { .cpu_id = argc > 2 ? argv[2] : SAPPHIRE_RAPIDS };
    CLEANUP(host_freep) Host *host = NULL;
    CLEANUP(catalog_done) Catalog catalog = { 0 };
    Programs programs = { 0 };
    Error error = { "" };

    if (host_read(&host, "", compiler.cpu_id, &error) < 0)
        errx(EXIT_FAILURE, "%s", error.message);
    if (catalog_load(&catalog, argv[1], host) < 0 || catalog.metrics.n == 0)
        errx(EXIT_FAILURE, "%s has no metrics for %s", argv[1], compiler.cpu_id);
    if (library_build(&compiler.library, &compiler.arena, &(PlanRequest){ 0 }, host, &catalog, &error) < 0)
        must(NULL);

    FOR_EACH(definition, catalog.metrics) {
        Program program;
        if (program_compile(&program, &compiler.arena, expand(&compiler, definition->name)) < 0 ||
            array_push(&compiler.arena, &programs, program) < 0)
            must(NULL);
    }
    compare(&compiler.arena, &programs);
    arena_done(&compiler.arena);
    return EXIT_SUCCESS;
}
