/* The series of watched processes. */
#include "daemon/collector/watch.h"
#include "exporter/workloads.h"

static void write_threads(Writer *writer, const Watch *watch, const char *state, size_t n)
{
    writer_begin(writer);
    writer_labels(writer, watch->labels.data);
    writer_label(writer, "state", state);
    writer_end(writer, (double)n);
}

void watches_write_metrics(Companion *companion, Writer *writer)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    const Watches *watches = (const Watches *)companion;
    ARRAY(Workload) workloads = { 0 };

    FOR_EACH_WATCH(watch, watches) {
        Tracker *tracker = watch->tracker;
        Workload workload = { tracker->usage, &tracker->meter, &watch->setup.series, watch->labels.data,
                              tracker_may_stray(tracker) };

        writer->out->failed |= array_push(&arena, &workloads, workload) < 0;
    }
    if (workloads.n == 0)
        return;
    workloads_write(writer, "process", workloads.items, workloads.n);

    writer_family(writer, FAMILY_GAUGE,
                  "Threads of a watched process, by whether they are counted one by one.",
                  "perfstatd_watched_threads");
    FOR_EACH_WATCH(watch, watches) {
        write_threads(writer, watch, "counted", watch->tracker->threads.n_living);
        write_threads(writer, watch, "left_out", watch->tracker->threads.n_left_out);
    }
}
