#include "exporter/exposition.h"

static void write_scope(Sink *sink, const DelayRow *rows, size_t n)
{
    static const struct {
        const char *name, *help;
    } families[N_DELAYS] = {
        [DELAY_WAITING] = { "waiting",
                            "Time for which threads were runnable but did not run, also while throttled." },
        [DELAY_THROTTLED] = { "throttled", "Time held back by a CPU quota." },
        [DELAY_PRESSURE] = { "cpu_pressure", "Time in which at least one thread waited for a CPU." },
        [DELAY_STOLEN] = { "steal", "Time that the hypervisor gave to others." },
    };
    CLEANUP(freep) const Labels **labels = calloc(n, sizeof(const Labels *));
    const char *scope = subject_scope(&rows->subject);

    sink->failed |= !labels;
    if (!labels)
        return;
    for (size_t i = 0; i < n; i++)
        labels[i] = label_subject(sink, &rows[i].subject);

    for (DelayKind kind = 0; kind < N_DELAYS; kind++) {
        sink->family(sink, FAMILY_COUNTER, families[kind].help, "perfstat_%s_%s_seconds_total", scope,
                     families[kind].name);
        for (size_t i = 0; i < n; i++)
            if (!isnan(rows[i].delays[kind].total))
                sink->point(sink, labels[i], NULL, rows[i].delays[kind].total);
    }
    sink->family(sink, FAMILY_COUNTER, "Waiting for a CPU, by the cgroup that ran instead.",
                 "perfstat_%s_displaced_seconds_total", scope);
    for (size_t i = 0; i < n; i++)
        FOR_EACH(culprit, rows[i].culprits)
            sink->point(sink, labels[i], SINK_LABELS(sink, { "culprit", culprit->name }),
                        culprit->waiting.total);
}

void exposition_write_delays(Sink *sink, const DelayRows *rows)
{
    if (rows->n > 0)
        write_scope(sink, rows->items, 1);
    if (rows->n > 1)
        write_scope(sink, rows->items + 1, rows->n - 1);
}
