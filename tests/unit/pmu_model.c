/* A model is made without a catalog, from a driver whose registers equal values share, as Intel's do. */
#include "core/plan/pmu_model.h"

#include <criterion/criterion.h>
#include <linux/perf_event.h>

#include "core/base/duration.h"

enum { COUNTERS = 4, OFFCORE = 0x01b7, FRONTEND = 0x03c6, OTHER_FRONTEND = 0x02c6, PLAIN = 0x01c6 };

/* Only one group is open at a time, and it is closed from any end. */
static EventCode group[GROUP_LIMIT];
static size_t group_size;
static uint64_t running;

static bool is_frontend(const EventCode *code)
{
    return code->config[0] == FRONTEND || code->config[0] == OTHER_FRONTEND;
}

static bool is_offcore(const EventCode *code)
{
    return code->config[0] == OFFCORE;
}

static size_t count_values(const EventCode *codes, size_t n, bool (*uses_register)(const EventCode *))
{
    size_t n_values = 0;

    for (size_t i = 0; i < n; i++) {
        bool is_new = uses_register(&codes[i]);

        for (size_t j = 0; j < i; j++)
            if (uses_register(&codes[j]) && codes[j].config[1] == codes[i].config[1])
                is_new = false;
        n_values += is_new;
    }
    return n_values;
}

static bool driver_takes(const EventCode *codes, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (codes[i].config[0] == OTHER_FRONTEND && (codes[i].config[1] & ~UINT64_C(8)))
            return false;
    return n <= COUNTERS && count_values(codes, n, is_offcore) <= 2 &&
           count_values(codes, n, is_frontend) <= 1;
}

static int driver_open(Kernel *kernel, const EventCode *code, Target target, int leader, bool enabled)
{
    group[group_size] = *code;
    return driver_takes(group, group_size + 1) ? (int)group_size++ : -EINVAL;
}

static void driver_close(Kernel *kernel, int fd)
{
    group_size--;
}

static ssize_t driver_read(Kernel *kernel, int fd, void *buffer, size_t size)
{
    ((GroupReading *)buffer)->running = ++running;
    return (ssize_t)size;
}

static int driver_set_enabled(Kernel *kernel, int fd, bool enabled)
{
    return 0;
}

static EventCode draw_event(unsigned *seed)
{
    static const EventCode events[] = {
        { PERF_TYPE_RAW, 0, { OFFCORE, 0x10001 } },   { PERF_TYPE_RAW, 0, { OFFCORE, 0x10002 } },
        { PERF_TYPE_RAW, 0, { OFFCORE, 0x3f0400 } },  { PERF_TYPE_RAW, 0, { FRONTEND, 0x11 } },
        { PERF_TYPE_RAW, 0, { FRONTEND, 0x600106 } }, { PERF_TYPE_RAW, 0, { OTHER_FRONTEND, 8 } },
        { PERF_TYPE_RAW, 0, { PLAIN, 0x12 } },        { PERF_TYPE_RAW, 0, { 0x02b7 } },
    };

    return events[(size_t)rand_r(seed) % ELEMENTS(events)];
}

Test(pmu_model, registers_are_found_for_events_that_were_never_named)
{
    Kernel kernel = {
        .open = driver_open, .read = driver_read, .set_enabled = driver_set_enabled, .close = driver_close
    };
    const ProbeSite site = { .pmu_type = PERF_TYPE_RAW, .kind = PMU_CORE, .rotation = MILLISECOND };
    CLEANUP(prober_freep) Prober *prober = prober_new(&kernel);
    CLEANUP(arena_done) Arena arena = { 0 };
    PmuModel studied = { 0 };
    unsigned seed = 1, n_refused = 0;

    cr_assert_eq(pmu_model_add_codes(&studied, &arena, PMU_CORE), 0);
    cr_assert_eq(pmu_model_add_umasks(&studied, &arena, prober, &site), 0);
    cr_assert_eq(pmu_model_study(&studied, &arena, prober, &kernel, &site), 0);

    for (size_t trial = 0; trial < 1000; trial++) {
        EventCode codes[COUNTERS];
        size_t n = 1 + trial % COUNTERS;

        for (size_t i = 0; i < n; i++)
            codes[i] = draw_event(&seed);
        n_refused += !driver_takes(codes, n);
        cr_assert_eq(pmu_model_judge(&studied, codes, n) == 0, driver_takes(codes, n), "trial %zu", trial);
    }
    cr_expect_gt(n_refused, 100);
}
