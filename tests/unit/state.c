#include <xxhash.h>

#include "core/base/hash.h"
#include "core/source/cgroups/cgroups.h"
#include "tests/rigs/saved_state.h"
#include "tests/unit/fixture.h"

TestSuite(state, .init = fixture_begin, .fini = fixture_end);

#define SETTINGS "{\"events\": \"{r1,r2},cs\"}"

enum { HEADER_WORDS = 5 };

static Buffer saved, descriptors;

static void keep_open(Kernel *kernel, int fd)
{
}

/* The process dies; its descriptors live on, and are listed backwards. */
static size_t crash(int **fds)
{
    __auto_type close_for_real = model.kernel.close;

    engine_list_descriptors(rig.engine, &descriptors);
    model.kernel.close = keep_open;
    engine_free(rig.engine);
    model.kernel.close = close_for_real;
    rig.engine = engine_new(&model.kernel);

    size_t n = descriptors.length / sizeof(int);
    *fds = (int *)(void *)descriptors.data;
    for (size_t i = 0; i < n / 2; i++) {
        int first = (*fds)[i];
        (*fds)[i] = (*fds)[n - 1 - i];
        (*fds)[n - 1 - i] = first;
    }
    return n;
}

Test(state, what_was_counted_since_the_last_save_is_not_lost)
{
    int *fds;

    rig_apply(SETTINGS);
    rig_run(2);
    cr_assert_eq(save_engine(rig.engine, 1, &saved), 0);
    rig_run(3);
    size_t n = crash(&fds);
    model_advance(4 * SECOND);

    cr_assert_eq(restore_engine(rig.engine, saved.data, saved.length, fds, n, &rig.error), 24);
    rig_apply(SETTINGS);
    expect_near(rig_total("r2", SCOPE_CPU, 5).count, 2 * model_rate(2, 5));
    rig_run(1);
    expect_near(rig_total("r2", SCOPE_CPU, 5).count, 10 * model_rate(2, 5));
    expect_near(rig_total("context-switches", SCOPE_SYSTEM, 0).observed_seconds, 10);
    cr_expect_eq(engine_statistics(rig.engine)->descriptor_changes, 0);
}

Test(state, a_group_with_a_descriptor_missing_is_opened_anew)
{
    int *fds;

    rig_apply("{\"cpus\": 0, \"events\": \"{r1,r2}\"}");
    rig_run(2);
    cr_assert_eq(save_engine(rig.engine, 1, &saved), 0);
    crash(&fds);

    cr_expect_eq(restore_engine(rig.engine, saved.data, saved.length, fds, 1, &rig.error), 0);
    kernel_close_group(&model.kernel, fds, 2);
    rig_apply("{\"cpus\": 0, \"events\": \"{r1,r2}\"}");
    rig_run(1);
    expect_near(rig_total("r1", SCOPE_CPU, 0).count, 3 * model_rate(1, 0));
}

static void seal(uint64_t *words, size_t n_words)
{
    memcpy(words, "perfstat", sizeof(*words));
    words[3] = n_words * sizeof(*words);
    size_t size = (n_words - HEADER_WORDS) * sizeof(*words);
    words[4] =
        words[1] == 1 ? hash_bytes(words + HEADER_WORDS, size) : XXH3_64bits(words + HEADER_WORDS, size);
}

static uint64_t word_of(const void *bytes, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    return word;
}

/* Spelt out word by word, because every later release has to read it. */
Test(state, version_1_is_read)
{
    int fd = model.kernel.open(&model.kernel, &(EventCode){ 4, 0, { 1 } }, ON_CPU(0), -1, true);
    /* clang-format off */
    uint64_t words[] = {
        0, 1, 77, 0, 0,
        2, /* the system */ 0, 0, 0, 0, 0, /* CPU 0 */ 5, 0, 0, 0, 0,
        1, 2, word_of("r1", 2), 3, word_of("cpu", 3), 1, word_of(&(double){ 500 }, 8), word_of(&(double){ 9 }, 8), 1,
        1, 0, 0, model.now, 0, 0, 1, /* its member */ 4, 0, 1, 0, 0, model.events[fd].id, 0,
    };
    /* clang-format on */

    seal(words, ELEMENTS(words));
    cr_assert_eq(restore_engine(rig.engine, words, sizeof(words), &fd, 1, &rig.error), 1, "%s",
                 rig.error.message);
    uint64_t opened_at = model.now;
    rig_apply("{\"cpus\": 0, \"events\": \"r1\"}");
    rig_run(1);
    double seconds = (double)(model.now - opened_at) / SECOND;
    expect_near(rig_total("r1", SCOPE_SYSTEM, 0).count, 500 + seconds * model_rate(1, 0));
    expect_near(rig_total("r1", SCOPE_SYSTEM, 0).observed_seconds, 9 + seconds);
}

Test(state, the_cgroups_of_version_1_are_read)
{
    uint64_t seconds = word_of(&(double){ 9 }, 8), count = word_of(&(double){ 500 }, 8);
    /* clang-format off */
    uint64_t words[] = {
        0, 1, 77, 0, 0, /* no places, accounts or groups */ 0, 0, 0,
        1, 2, word_of("r1", 2), 3, word_of("cpu", 3),
        1, 2, word_of("/a", 2), seconds, count, seconds, 11 * sizeof(uint64_t), word_of("cgroups", 7), word_of("annex", 5),
    };
    /* clang-format on */
    CLEANUP(sources_done) Sources sources = { 0 };
    Cgroups *cgroups = (Cgroups *)cgroups_source_new(&model.kernel, rig.engine);

    seal(words, ELEMENTS(words));
    cr_assert_eq(sources_add(&sources, (Source *)cgroups), 0);
    cr_assert_eq(restore_source(&cgroups->source, words, sizeof(words), &rig.error), 0);
    const LedgerRow *row = TAILQ_FIRST(&cgroups->usages.ledger.rows);
    cr_expect(row && strcmp(row->name, "/a") == 0 && row->cpu_seconds == 9 && row->totals[0].count == 500 &&
              row->totals[0].observed_seconds == 9);
}

Test(state, damage_and_unknown_versions_are_refused)
{
    uint64_t sequence;
    size_t accepted = 0;

    rig_apply("{\"cpus\": 0, \"events\": \"r1\"}");
    cr_assert_eq(save_engine(rig.engine, 1, &saved), 0);
    for (size_t i = HEADER_WORDS * sizeof(uint64_t); i < saved.length; i++) {
        saved.data[i] ^= 1;
        accepted += check_state(saved.data, saved.length, &sequence, &rig.error) == 0;
        saved.data[i] ^= 1;
        accepted += check_state(saved.data, i, &sequence, &rig.error) == 0;
    }
    cr_expect_eq(accepted, 0);

    memcpy(saved.data + sizeof(uint64_t), &(uint64_t){ STATE_VERSION + 1 }, sizeof(uint64_t));
    cr_expect_eq(check_state(saved.data, saved.length, &sequence, &rig.error), -EBADMSG);
    expect_mention(rig.error.message, "version 4");
}

Test(state, nonsense_under_a_right_checksum_is_refused_or_harmless)
{
    static const uint64_t nonsense[] = { 0, 70, 1 << 20, UINT64_MAX };
    size_t refused = 0;

    rig_apply("{\"cpus\": 0, \"events\": \"r1\"}");
    cr_assert_eq(save_engine(rig.engine, 1, &saved), 0);
    size_t n_words = saved.length / sizeof(uint64_t);
    CLEANUP(freep) uint64_t *words = malloc(saved.length);

    for (size_t i = HEADER_WORDS * ELEMENTS(nonsense); i < n_words * ELEMENTS(nonsense); i++) {
        CLEANUP(engine_freep) Engine *engine = engine_new(&model.kernel);

        memcpy(words, saved.data, saved.length);
        words[i / ELEMENTS(nonsense)] = nonsense[i % ELEMENTS(nonsense)];
        seal(words, n_words);
        refused += restore_engine(engine, words, saved.length, NULL, 0, &rig.error) == -EBADMSG;
    }
    cr_expect_gt(refused, n_words / 2);
}
