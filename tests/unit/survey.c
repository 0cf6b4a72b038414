#include "core/source/cgroups/survey.h"
#include "tests/unit/fixture.h"

enum { SWITCHES = DELTA_GROUPS + DELTA_VALUES, CYCLES, WIDTH };

static void add_word(SwitchSurvey *survey, size_t word, int64_t count, int64_t time)
{
    survey->words[word].sum += count;
    survey->words[word].sum_by_time += count * time;
}

/* The skipped slices are half as long again as the sampled ones, and the group runs in every other slice. */
Test(survey, events_are_scaled_by_slices_or_by_time_as_they_behave)
{
    CLEANUP(freep) SwitchSurvey *survey = calloc(1, SWITCH_SURVEY_SIZE(WIDTH));
    Plan plan = { .groups = { &(Group){ .counters.n = 2 }, 1, 1 } };
    UsageSet usages = { .plan = &plan, .width = WIDTH, .offsets = &(size_t){ DELTA_GROUPS } };
    uint64_t delta[WIDTH];

    for (int64_t i = 0; i < 2000; i++) {
        int64_t time = 1000 + i / 2 % 5 * 500, ran = i % 2;

        survey->n_sampled++;
        survey->sampled_time += (uint64_t)time;
        survey->sampled_time_squared += (uint64_t)(time * time);
        add_word(survey, DELTA_GROUPS + DELTA_RUNNING, ran, time);
        add_word(survey, SWITCHES, ran, time);
        add_word(survey, CYCLES, 3 * time * ran, time);
    }
    survey->n_slices = 64 * survey->n_sampled;
    survey->time = 96 * survey->sampled_time;
    survey_estimate(survey, &usages, delta);

    double scale = (double)delta[DELTA_GROUPS + DELTA_ENABLED] / (double)delta[DELTA_GROUPS + DELTA_RUNNING];
    expect_near(scale, 2 * 96);
    cr_expect_float_eq((double)delta[SWITCHES] * scale / (double)survey->n_slices, 1, 1e-3);
    expect_near((double)delta[CYCLES] * scale, 3 * (double)survey->time);
}
