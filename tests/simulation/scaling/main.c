/*
 * scaling [FIRST_SEED]: how far each minute's totals are from the truth while groups take turns, beside
 * perf's. The loads are drawn as in the benchmark `errors`, and the bounds are the same.
 */
#include <math.h>
#include <stdio.h>

#include "tests/simulation/scaling/tools.h"

enum { N_LOADS = 150, N_OF_A_KIND = 20 };

static const Setup with_aperf = { "APERF", .has_aperf = true };

/* Errors in percent. */
typedef struct Errors {
    double items[N_LOADS * MOST_TASKS * MOST_GROUPS];
    size_t n;
    double sum; /* with their signs */
} Errors;

typedef struct Results {
    Errors perf, host, cgroups;
    double most_interrupts;
} Results;

static bool has_failed;

static void errors_add(Errors *errors, const double *shares, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        errors->items[errors->n++] = isnan(shares[i]) ? INFINITY : 100 * fabs(shares[i]);
        errors->sum += 100 * shares[i];
    }
}

static int compare_errors(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double quantile(Errors *errors, double share)
{
    qsort(errors->items, errors->n, sizeof(double), compare_errors);
    return errors->items[(size_t)(share * (double)(errors->n - 1))];
}

static double median(Errors *errors)
{
    return quantile(errors, 0.5);
}

static double worst(Errors *errors)
{
    return quantile(errors, 1);
}

static void expect_at_most(const char *what, double figure, double bound)
{
    if (figure <= bound)
        return;
    printf("FAILED: %s is %.1f, and must be at most %.1f\n", what, figure, bound);
    has_failed = true;
}

static void count(Results *results, const Setup *setup, size_t n_groups, const Load *load)
{
    Outcome ours = count_with_perfstatd(setup, n_groups, load);

    errors_add(&results->perf, count_with_perf(setup, n_groups, load).host, n_groups);
    errors_add(&results->host, ours.host, n_groups);

    /* Without BPF, cgroups have events of their own, which the model lacks. */
    for (size_t task = 0; task < load->n && !setup->lacks_bpf; task++)
        errors_add(&results->cgroups, ours.cgroups[task], n_groups);
    results->most_interrupts = MAX(results->most_interrupts, ours.interrupts_per_second);
}

static void print_row(const char *title, Results *results)
{
    printf("%-44s", title);
    for (Errors *errors = &results->perf; errors <= &results->cgroups; errors++)
        if (errors->n > 0)
            printf(" %8.1f %6.1f", median(errors), worst(errors));
    printf("\n");
}

static double log_uniform(double least, double most)
{
    return least * pow(most / least, drand48());
}

/* One to four tasks share 0.5 to 100% of the CPU. Their bursts last 1 ms to 10 s, at most 30 s apart. */
static Load draw_load(long seed)
{
    srand48(seed * 7919);

    Load load = { .n = 1 + (size_t)lrand48() % MOST_TASKS, .seed = seed };
    double share = log_uniform(0.005, 1) / (double)load.n;
    for (Task *task = load.tasks; task < load.tasks + load.n; task++) {
        double burst = log_uniform(MILLISECOND, MIN(10 * SECOND, 30 * SECOND * share));

        *task = (Task){ (uint64_t)burst, (uint64_t)(burst / share), drand48() < 0.5, drand48() < 0.5 };
    }
    return load;
}

static Results *count_random_loads(const Setup *setup, long first_seed)
{
    static Results results;

    results = (Results){ .most_interrupts = 0 };
    for (long seed = first_seed; seed < first_seed + N_LOADS; seed++) {
        Load load = draw_load(seed);

        count(&results, setup, setup->groups_overlap ? 3 : 2 + (size_t)seed % 3, &load);
    }
    print_row(setup->name, &results);
    return &results;
}

static void check_random_loads(long first_seed)
{
    static const Setup by_work[] = {
        { "Random loads: APERF", .has_aperf = true },
        { "  with groups that fit together", .has_aperf = true, .groups_overlap = true },
        { "  cycles in each group", .has_cycles = true },
    };
    static const Setup others[] = {
        { "  APERF, without BPF", .has_aperf = true, .lacks_bpf = true },
        { "  neither", .has_aperf = false },
        { "  neither, with groups that fit together", .groups_overlap = true },
    };

    for (size_t i = 0; i < ELEMENTS(by_work); i++) {
        Results *results = count_random_loads(&by_work[i], first_seed);

        expect_at_most("the median error", median(&results->host), MAX(3, median(&results->perf)));
        expect_at_most("the worst error", worst(&results->host), MAX(3, worst(&results->perf)));
        expect_at_most("a cgroup's median error", median(&results->cgroups), MAX(3, median(&results->perf)));
        expect_at_most("a cgroup's worst error", worst(&results->cgroups), MAX(3, worst(&results->perf)));
    }

    /* These share perf's sources of error, so whose worst is larger is luck. But they must have no bias. */
    for (size_t i = 0; i < ELEMENTS(others); i++) {
        Results *results = count_random_loads(&others[i], first_seed);

        expect_at_most("the median error", median(&results->host), MAX(3, median(&results->perf)));
        expect_at_most("the mean error", fabs(results->host.sum) / (double)results->host.n, 1);
    }
}

static Results *count_kind(const char *title, Load load, long first_seed)
{
    static Results results;

    results = (Results){ .most_interrupts = 0 };
    for (load.seed = first_seed; load.seed < first_seed + N_OF_A_KIND; load.seed++)
        count(&results, &with_aperf, 2 + (size_t)load.seed % 3, &load);
    print_row(title, &results);
    return &results;
}

static void check_kinds_of_load(long first_seed)
{
    const Task rare = { 20 * MILLISECOND, 2 * SECOND, .varies = true };
    const Task brief = { 3 * MILLISECOND, 5 * SECOND, .varies = true };
    const Task single = { 100 * MILLISECOND, MINUTE, .varies = false };
    const Task drifting = { 1600 * MICROSECOND, 336900 * MICROSECOND, .varies = false };
    const Task user = { SECOND, SECOND, .in_kernel = false }, kernel = { SECOND, SECOND, .in_kernel = true };

    Results *results = count_kind("20 ms every 1 to 3 s", (Load){ { rare }, .n = 1 }, first_seed);
    expect_at_most("the median error", median(&results->host), 5);
    expect_at_most("the worst error", worst(&results->host), 10);

    results = count_kind("One burst of 100 ms", (Load){ { single }, .n = 1 }, first_seed);
    expect_at_most("the worst error", worst(&results->host), worst(&results->perf));
    expect_at_most("the rate of interrupts", results->most_interrupts, 15);

    /* Each is seen by one group alone, whoever changes the turns. Without a top-up the mean error is -27. */
    results = count_kind("3 ms every 2 to 7 s", (Load){ { brief }, .n = 1 }, first_seed);
    printf("Their mean error is %.1f.\n", results->host.sum / (double)results->host.n);
    expect_at_most("its size", fabs(results->host.sum) / (double)results->host.n, 20);

    /* It drifts through the rotation as fast as rests shift that, so rests of a steady pace would hold it. */
    results = count_kind("1.6 ms every 336.9 ms", (Load){ { drifting }, .n = 1 }, first_seed);
    expect_at_most("a cgroup's worst error", worst(&results->cgroups), 3);

    results = count_kind("Two busy cgroups", (Load){ { user, kernel }, .n = 2 }, first_seed);
    expect_at_most("the worst error", worst(&results->host), 10);
    expect_at_most("a cgroup's worst error", worst(&results->cgroups), 3);

    results = count_kind("Idle", (Load){ .n = 0 }, first_seed);
    printf("An idle CPU has %.1f interrupts a second at most.\n", results->most_interrupts);
    expect_at_most("that", results->most_interrupts, 15);
}

int main(int argc, char **argv)
{
    long first_seed = argc > 1 ? strtol(argv[1], NULL, 10) : 1;

    tools_begin();
    printf("%-44s %15s %15s %15s\n", "Median and worst error, in percent", "perf", "perfstatd",
           "its cgroups");
    check_random_loads(first_seed);
    check_kinds_of_load(first_seed);
    tools_end();
    return has_failed;
}
