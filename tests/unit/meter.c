/* The meter's columns, against a plain list of all that was added. */
#include "core/meter/meter.h"

#include "core/base/text.h"
#include "core/meter/state.h"
#include "tests/unit/fixture.h"

static const unsigned bounds[] = { 10, 100 };

static const Column plain = { .name = "plain" };
static const Column level = { .name = "level", .kind = COLUMN_GAUGE };
static const Column culprits = {
    .name = "culprits", .labels = { "by" }, .most_parts = 5, .least_part = 1e-3
};
static const Column sizes = { .name = "sizes", .kind = COLUMN_HISTOGRAM, .bounds = bounds, .n_bounds = 2 };
static const Column loads = { .name = "ibs_loads", .labels = { "source", "locality" } };

static const Column *const columns[] = { &plain, &level, &culprits, &sizes, NULL };
static const Column *const reversed[] = { &sizes, &culprits, &level, &plain, NULL };

static Registry *registry;
static Meter *meter;
static const RegistryEntry *host;
static Frame *frame;
static uint64_t now;
static bool is_off;

static void end(void)
{
    frame_unref(STEAL(frame));
    meter_free(STEAL(meter));
    registry_free(STEAL(registry));
}

TestSuite(meter, .fini = end);

static void begin(const Column *const *list, WordReader *saved, unsigned window_seconds)
{
    end();
    registry = registry_new();
    meter = meter_new(registry);
    host = registry_system(registry);
    cr_assert_eq(meter_add_columns(meter, list, &is_off), 0);
    if (saved)
        cr_assert_eq(meter_restore(meter, saved), 0);
    now += HOUR;
    meter_start(meter, &(MeterOptions){ .interval = SECOND, .window = window_seconds * SECOND }, now);
}

static void sample(void)
{
    now += SECOND;
    meter_sample(meter, now);
}

static const ColumnValue *value_of(const Subject *subject, const Column *column, uint64_t length)
{
    frame_unref(frame);
    frame = frame_new(&(FrameRequest){ .length = length, .columns = true });
    cr_assert_eq(meter_report(meter, false, frame), 0);
    return column_table_value(&frame->columns, column_table_find(&frame->columns, subject), column->name);
}

static const ColumnValue *host_value(const Column *column)
{
    return value_of(&host->subject, column, WHOLE_WINDOW);
}

static const Part *find_part(const ColumnValue *value, const char *label)
{
    FOR_EACH(part, value->breakdown)
        if (text_equal(part->key.labels[0], label))
            return part;
    return NULL;
}

static double part_total(const ColumnValue *value, const char *label)
{
    const Part *part = find_part(value, label);

    return part ? part->amount.total : NAN;
}

static void blame(const char *name, double amount)
{
    meter_add_part(meter, host, &culprits, &(PartKey){ { name } }, amount);
}

static unsigned draw(unsigned short random[3], unsigned n)
{
    return (unsigned)(nrand48(random) >> 8) % n;
}

Test(meter, a_window_has_what_was_added_in_the_time_that_it_says)
{
    for (unsigned short seed = 0; seed < 50; seed++) {
        unsigned short random[3] = { seed, seed, seed };
        unsigned window = 1 + draw(random, 100), idleness = draw(random, 20);
        double added[300], total = 0;

        begin(columns, NULL, window);
        for (size_t n = 1; n <= ELEMENTS(added); n++) {
            added[n - 1] = n > 1 && draw(random, 20) < idleness ? NAN : draw(random, 1000);
            if (!isnan(added[n - 1])) {
                meter_add(meter, host, &plain, added[n - 1]);
                total += added[n - 1];
            }
            sample();

            unsigned asked = 1 + draw(random, window);
            Amount amount = value_of(&host->subject, &plain, asked * SECOND)->amount;
            size_t duration = (size_t)frame->columns.rows.items[0].duration;
            double sum = NAN;

            cr_assert(duration >= MIN(asked, n) && duration <= asked + window / WINDOW_MOST_BUCKETS,
                      "seed %d", seed);
            for (size_t i = n - duration; i < n; i++)
                if (!isnan(added[i]))
                    sum = isnan(sum) ? added[i] : sum + added[i];
            cr_assert(amount.total == total, "seed %d", seed);
            cr_assert(isnan(sum) ? isnan(amount.recent) : amount.recent == sum, "seed %d: %g, not %g", seed,
                      amount.recent, sum);
        }
        cr_assert(value_of(&host->subject, &plain, WHOLE_RUN)->amount.recent == total);
    }
}

Test(meter, a_breakdown_adds_up_and_no_part_falls)
{
    for (unsigned short seed = 0; seed < 30; seed++) {
        unsigned short random[3] = { seed, seed, seed };
        double last[200] = { 0 }, given[200] = { 0 }, total = 0;
        unsigned n_names = 1 + draw(random, ELEMENTS(last));

        begin(columns, NULL, 10);
        for (int i = 0; i < 100; i++) {
            for (unsigned n = 1 + draw(random, 60); n > 0; n--) {
                unsigned who = draw(random, n_names), amount = draw(random, 1 + who * who % 97);
                char name[16];

                snprintf(name, sizeof(name), "%u", who);
                blame(name, amount);
                given[who] += amount;
                total += amount;
            }
            sample();

            const ColumnValue *value = host_value(&culprits);
            double recent = 0;
            cr_assert(value->amount.total == total && value->breakdown.n <= culprits.most_parts + 1);
            FOR_EACH(part, value->breakdown) {
                recent += part->amount.recent;
                if (text_equal(part->key.labels[0], OTHER_PARTS))
                    continue;

                /* With so few names none is forgotten, and a series that comes back goes on. */
                size_t who = strtoul(part->key.labels[0], NULL, 10);
                cr_assert(part->amount.total <= given[who], "seed %d", seed);
                cr_assert(n_names > 30 || part->amount.total >= last[who], "seed %d", seed);
                last[who] = part->amount.total;
            }
            cr_assert(recent == value->amount.recent, "seed %d", seed);
        }
    }
}

Test(meter, each_of_many_culprits_in_turn_is_named)
{
    begin(columns, NULL, 15);
    for (int job = 0; job < 200; job++) {
        char name[16], noise[16];

        snprintf(name, sizeof(name), "job %d", job);
        for (int piece = 0; piece < 40; piece++) {
            snprintf(noise, sizeof(noise), "noise %d", job * 40 + piece);
            blame(name, 0.01);
            blame(noise, 0.002);
        }
        sample();
        expect_near(part_total(host_value(&culprits), name), 0.4);
    }
}

Test(meter, a_key_named_other_is_the_others)
{
    begin(columns, NULL, 10);
    blame(OTHER_PARTS, 1000);
    sample();
    for (int i = 0; i < 100; i++) {
        char name[16];

        snprintf(name, sizeof(name), "%d", i);
        blame(name, 1e4);
        sample();
        cr_assert(part_total(host_value(&culprits), OTHER_PARTS) >= 1000);
    }
}

Test(meter, each_part_of_a_running_sum_has_its_own_baseline)
{
    static const Column *const list[] = { &loads, NULL };

    begin(list, NULL, 10);
    for (int i = 0; i < 3; i++) {
        meter_add_part_reading(meter, host, &loads, &(PartKey){ { "a" } }, 100 + i, 1e9);
        meter_add_part_reading(meter, host, &loads, &(PartKey){ { "b" } }, 5000 + 10 * i, 1e9);
        sample();
    }
    cr_expect(part_total(host_value(&loads), "a") == 2 && part_total(host_value(&loads), "b") == 20);
}

Test(meter, a_gauge_forgets_the_keys_that_are_no_longer_set)
{
    static const Column depth = { .name = "depth", .kind = COLUMN_GAUGE, .labels = { "device" } };
    static const Column *const list[] = { &depth, NULL };
    CLEANUP(buffer_done) Buffer saved = { 0 };

    begin(list, NULL, 10);
    for (int i = 0; i < 1000; i++) {
        char name[16];

        snprintf(name, sizeof(name), "%d", i);
        meter_add_part(meter, host, &depth, &(PartKey){ { name } }, i);
        sample();
    }
    const ColumnValue *value = host_value(&depth);
    cr_expect(value->breakdown.n == 1 && value->amount.recent == 999);
    meter_save(meter, &saved);
    cr_expect_lt(saved.length, 1000);
}

Test(meter, what_cannot_be_true_leaves_a_gap_and_the_total_as_it_was)
{
    begin(columns, NULL, 2);
    meter_add(meter, host, &plain, 3);
    sample();
    meter_add(meter, host, &plain, -1);
    sample();

    Amount amount = host_value(&plain)->amount;
    cr_expect(amount.total == 3 && isnan(amount.recent) && amount.has_gap);
    for (int i = 0; i < 2; i++) {
        meter_add(meter, host, &plain, 1);
        sample();
    }
    amount = host_value(&plain)->amount;
    cr_expect(amount.total == 5 && amount.recent == 2 && !amount.has_gap);
}

Test(meter, a_gauge_that_is_not_set_again_is_absent)
{
    begin(columns, NULL, 10);
    meter_add(meter, host, &level, 5);
    meter_add(meter, host, &level, -2);
    sample();
    cr_expect(host_value(&level)->amount.recent == -2);
    sample();
    cr_expect(isnan(host_value(&level)->amount.total));
}

Test(meter, totals_are_restored_by_name_and_outlive_a_release_without_their_column)
{
    static const Column *const fewer[] = { &level, NULL };
    const Subject cgroup = { .kind = SUBJECT_CGROUP, .name = "/a" };
    CLEANUP(buffer_done) Buffer saved = { 0 }, again = { 0 };

    begin(columns, NULL, 10);
    meter_add(meter, registry_add(registry, &cgroup), &plain, 7);
    meter_add(meter, host, &level, -1);
    meter_add_histogram(meter, host, &sizes, NULL, (const double[]){ 1, 0, 2, 500 });
    blame("/b", 2);
    sample();
    meter_save(meter, &saved);

    begin(fewer, &(WordReader){ saved.data, saved.data + saved.length, false }, 10);
    meter_save(meter, &again);
    begin(reversed, &(WordReader){ again.data, again.data + again.length, false }, 10);

    Amount amount = value_of(&cgroup, &plain, WHOLE_WINDOW)->amount;
    cr_expect(amount.total == 7 && isnan(amount.recent));
    cr_expect(isnan(host_value(&level)->amount.total));
    cr_expect(part_total(host_value(&culprits), "/b") == 2);

    const Part *histogram = find_part(host_value(&sizes), "");
    cr_assert(histogram && histogram->amount.total == 500 && histogram->buckets[0] == 1 &&
              histogram->buckets[2] == 2);
}

/* The positions are the format, and must stay. */
Test(meter, the_ibs_tally_of_version_2_keeps_its_layout)
{
    enum { N_NUMBERS = 872, REMOTE_DRAM_LOADS = 21, FIRST_FETCH_BUCKET = 764 };
    static const unsigned sixteen[16];
    static const Column fetches = { .name = "ibs_fetch_latency",
                                    .kind = COLUMN_HISTOGRAM,
                                    .labels = { "source" },
                                    .bounds = sixteen,
                                    .n_bounds = 16 };
    static const Column *const ibs[] = { &loads, &fetches, NULL };
    const Subject socket = { .place = { .scope = SCOPE_SOCKET, .id = 1, .socket = 1 } };
    CLEANUP(buffer_done) Buffer state = { 0 };
    WordReader section;
    double remote_dram = NAN;

    state_begin(&state, 1);
    size_t start = state_begin_section(&state, "ibs");
    WORDS_PUT(&state, 1, true, false, N_NUMBERS);
    for (int i = 0; i < N_NUMBERS; i++)
        WORDS_PUT_AMOUNTS(&state, i);
    state_end_section(&state, start);
    cr_assert(state_convert_v2(&state) == 0 && state_find_section(&state, METER_SECTION, &section));

    begin(ibs, &section, 10);
    const ColumnValue *value = value_of(&socket, &loads, WHOLE_WINDOW);
    FOR_EACH(part, value->breakdown)
        if (text_equal(part->key.labels[0], "dram") && text_equal(part->key.labels[1], "remote"))
            remote_dram = part->amount.total;
    cr_expect(remote_dram == REMOTE_DRAM_LOADS);

    const Part *l1 = find_part(value_of(&socket, &fetches, WHOLE_WINDOW), "l1");
    cr_expect(l1 && l1->buckets[0] == FIRST_FETCH_BUCKET);
}
