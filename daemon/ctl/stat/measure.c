#include "daemon/ctl/stat/measure.h"

#include "core/base/duration.h"
#include "daemon/common/cadence.h"
#include "daemon/ctl/stat/report.h"

static int get_frame(const Measurement *measurement, uint64_t length, Frame **frame)
{
    *frame = frame_new(&(FrameRequest){ .length = length, .scopes = measurement->scopes });
    return *frame ? measurement->source->kind->report(measurement->source, *frame) : -ENOMEM;
}

/* Sets *sampled_at to the time of the sample that it has printed. */
static int print(const Measurement *measurement, uint64_t length, uint64_t started_at, uint64_t *sampled_at)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;

    int r = get_frame(measurement, length, &frame);
    if (r < 0)
        return r;
    *sampled_at = frame->tables.items[0]->sampled_at;
    return report_print(&(Report){ frame, started_at, measurement->invocation->json != NULL });
}

/* Before its first sample, a source gives the time of its baseline. */
static int find_start(const Measurement *measurement, uint64_t *started_at)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;

    int r = get_frame(measurement, WHOLE_WINDOW, &frame);
    if (r >= 0)
        *started_at = frame->tables.items[0]->sampled_at;
    return r;
}

int measure(const Measurement *measurement)
{
    uint64_t interval = measurement->invocation->settings->interval, started_at = 0, sampled_at;
    Cadence cadence = { 0 };
    bool is_over = false;

    int r = find_start(measurement, &started_at);
    if (r < 0)
        return r;
    cadence_start(&cadence, started_at, interval, interval, measurement->n_turns);

    for (uint64_t taken = 0; taken < measurement->count && !is_over;) {
        is_over = measurement->wait(measurement->context, cadence_deadline(&cadence));
        bool sample_is_due = is_over || cadence_advance(&cadence, monotonic_now());

        if (sample_is_due)
            measurement->source->kind->read(measurement->source);
        if (measurement->next_turn)
            measurement->next_turn(measurement->context);
        if (!sample_is_due || (is_over && !measurement->prints_last_interval))
            continue;

        taken++;
        r = print(measurement, WHOLE_WINDOW, started_at, &sampled_at);
        if (r < 0)
            return r;

        /* On the grid, a late sample would make the next interval a short one. */
        if (sampled_at > cadence.start + interval / 20)
            cadence_start(&cadence, sampled_at, interval, interval, measurement->n_turns);
    }
    return measurement->invocation->summary ? print(measurement, WHOLE_RUN, started_at, &sampled_at) : 0;
}
