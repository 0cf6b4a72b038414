#include <inttypes.h>

#include "core/expr/program.h"
#include "tests/unit/fixture.h"

TestSuite(expr);

enum { N_NAMES = 6 };

static uint64_t random_state;

static size_t random_below(size_t n)
{
    random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (size_t)(random_state >> 33) % n;
}

#define PICK(choices) (choices)[random_below(ELEMENTS(choices))]

static void write_random(Buffer *out, int depth)
{
    static const char *const leaves[] = { "0",   "0", "1", "2", "0.5", "7", "1e308",
                                          "NaN", "a", "b", "c", "d",   "e", "f" };
    static const char *const operators[] = { "|", "^", "&", "<", ">", "+", "-", "*", "/", "%" };
    static const char *const functions[] = { "min", "max", "d_ratio" };
    const char *shapes[] = {
        "L", "L", "(_ O _)", "(_ O _)", "(_ O _ O _)", "-_", "F(_, _)", "(_ if _ else _)"
    };

    for (const char *c = depth > 0 ? PICK(shapes) : "L"; *c; c++)
        if (*c == '_')
            write_random(out, depth - 1);
        else if (strchr("LOF", *c))
            buffer_add(out, *c == 'L' ? PICK(leaves) : *c == 'O' ? PICK(operators) : PICK(functions));
        else
            buffer_append(out, c, 1);
}

static bool same(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

/* Each lane has the values in another order, and has to agree with a run of its own. */
static void check_lanes(Arena *arena, const Program *program, const double values[N_NAMES])
{
    Lanes *registers = arena_new(arena, Lanes, program_n_registers(program));

    for (size_t i = 0; i < program->n_operands; i++)
        for (size_t lane = 0; lane < N_LANES; lane++)
            registers[i][lane] = values[(lane + i * (lane / N_NAMES)) % N_NAMES];
    const double *results = program_run_lanes(program, registers, N_LANES);

    for (size_t lane = 0; lane < N_LANES; lane++) {
        for (size_t i = 0; i < program->n_operands; i++)
            program->registers[i] = registers[i][lane];
        if (!same(results[lane], program_run(program)))
            cr_assert_fail("lane %zu has %g, not %g", lane, results[lane], program_run(program));
    }
}

static double run(Arena *arena, Expr *root, const double values[N_NAMES])
{
    Program program;
    Exprs leaves;

    if (expr_list_leaves(root, arena, &leaves) < 0 || program_compile(&program, arena, root) < 0)
        abort();
    check_lanes(arena, &program, values);
    for (size_t i = 0; i < leaves.n; i++)
        program.registers[i] = values[leaves.items[i]->name[0] - 'a'];
    return program_run(&program);
}

/* Some names are known at folding time, as literals are, and the others only afterwards. */
static bool folds_and_prints_faithfully(uint64_t seed)
{
    static const double samples[] = { 0, 0, 1, -3, 0.25, 42, 1e300, NAN, INFINITY };
    CLEANUP(arena_done) Arena arena = { 0 };
    CLEANUP(buffer_done) Buffer text = { 0 }, printed = { 0 };
    Expr *known[N_NAMES] = { NULL }, *folded;
    double values[N_NAMES];
    Formula formula, again;
    Error error;

    random_state = seed;
    write_random(&text, 4);
    if (formula_parse(&formula, &arena, buffer_text(&text), 0, &error) < 0)
        return false;
    for (size_t i = 0; i < N_NAMES; i++)
        values[i] = PICK(samples);
    for (size_t i = 0; i < formula.leaves.n; i++)
        if (random_below(3) == 0)
            known[i] = expr_new_number(&arena, values[formula.leaves.items[i]->name[0] - 'a']);

    double plain = run(&arena, formula.root, values);
    if (formula_fold(&formula, &arena, known, &folded, &error) < 0 ||
        !same(run(&arena, folded, values), plain))
        return false;

    /* Numbers too small to be read back are the one thing that printing cannot spell. */
    expr_print(folded, &printed);
    if (formula_parse(&again, &arena, buffer_text(&printed), 0, &error) < 0)
        return strstr(error.message, "out of range");
    return same(run(&arena, again.root, values), plain);
}

Test(expr, folding_and_printing_never_change_a_result)
{
    uint64_t seed = 0;

    while (seed < 100000 && folds_and_prints_faithfully(seed))
        seed++;
    cr_expect_eq(seed, 100000, "seed %" PRIu64 " fails", seed);
}

static void expect_folded(const char *text, const char *wanted)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    CLEANUP(buffer_done) Buffer printed = { 0 };
    Expr *none[N_NAMES] = { NULL }, *folded;
    Formula formula;
    Error error;

    cr_assert_eq(formula_parse(&formula, &arena, text, 12, &error), 0, "%s", error.message);
    cr_assert_eq(formula_fold(&formula, &arena, none, &folded, &error), 0);
    expr_print(folded, &printed);
    cr_expect_str_eq(buffer_text(&printed), wanted);
}

Test(expr, folding_drops_just_what_cannot_matter)
{
    expect_folded("a if 2 > 1 else b", "a");
    expect_folded("3 if a else 1 + 2", "3");
    expect_folded("(a & 0) + (1 | b) + d_ratio(c, 0)", "1");
    expect_folded("a + 0 * slots", "a + 0 * slots");
    expect_folded("a - (b - c) * -d", "a - (b - c) * -d");
    expect_folded("p@e\\,chip\\=?@ * 1E+3", "p@e\\,chip\\=12@ * 1000");
}

static void expect_refused(const char *text, const char *message)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    Formula formula;
    Error error = { "" };

    cr_expect_eq(formula_parse(&formula, &arena, text, 0, &error), -EINVAL);
    expect_mention(error.message, message);
}

Test(expr, errors_point_at_the_culprit)
{
    expect_refused("a >= b", "column 4: unexpected character '='");
    expect_refused("a + !b", "\n  a + !b\n      ^");
    expect_refused("a +\n  b é", "column 5: unexpected character 'é'");
    expect_refused("min(a b)", "expected ',', not 'b'");
    expect_refused("(a + b", "expected ')', but the formula ends");
    expect_refused("a if b", "expected an operator or 'else'");
    expect_refused("#smt_no", "did you mean '#smt_on'?");
    expect_refused("1e999", "out of range");
}

Test(expr, depth_is_bounded)
{
    CLEANUP(buffer_done) Buffer nested = { 0 }, chain = { 0 };

    for (int i = 0; i < 30000; i++) {
        buffer_add(&nested, "(");
        buffer_add(&chain, "a+");
    }
    buffer_add(&chain, "a");
    expect_refused(buffer_text(&nested), "nested too deeply");
    expect_refused(buffer_text(&chain), "operations deep");
}
