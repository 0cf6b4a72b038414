/*
 * The number of slices and their time are known exactly. Some events grow with the first, as context switches
 * do, and some with the second, as cycles do. A regression on the sampled slices tells which, for each event.
 */
#include "core/source/cgroups/survey.h"

/* How much of the event goes with a slice's length: from 0, if each slice has the same count, to 1. */
static double elasticity(const SwitchSurvey *survey, size_t word)
{
    double n = (double)survey->n_sampled;
    double time = (double)survey->sampled_time / n, count = (double)survey->words[word].sum / n;
    double variance = (double)survey->sampled_time_squared / n - time * time;
    double covariance = (double)survey->words[word].sum_by_time / n - count * time;

    return variance > 0 && count > 0 ? fmin(fmax(covariance / variance * time / count, 0), 1) : 0;
}

static double estimate_count(const SwitchSurvey *survey, size_t word)
{
    double sum = fmax((double)survey->words[word].sum, 0), weight = elasticity(survey, word);
    double by_slices = (double)survey->n_slices / (double)survey->n_sampled;
    double by_time = (double)survey->time / (double)survey->sampled_time;

    return sum * (weight * by_time + (1 - weight) * by_slices);
}

void survey_estimate(const SwitchSurvey *survey, const UsageSet *usages, uint64_t *delta)
{
    memset(delta, 0, usages->width * sizeof(*delta));
    delta[DELTA_TIME] = survey->time;
    if (survey->sampled_time == 0)
        return;

    double sampled_share = (double)survey->sampled_time / (double)survey->time;
    for (size_t i = 0; i < usages->plan->groups.n; i++) {
        size_t at = usages->offsets[i];
        double on_counters = (double)survey->words[at + DELTA_RUNNING].sum / (double)survey->n_sampled;

        delta[at + DELTA_ENABLED] = survey->time;
        delta[at + DELTA_RUNNING] = (uint64_t)((double)survey->sampled_time * on_counters);
        for (size_t word = at + DELTA_VALUES;
             word < at + DELTA_VALUES + usages->plan->groups.items[i].counters.n; word++)
            delta[word] = (uint64_t)round(estimate_count(survey, word) * sampled_share);
    }
}
