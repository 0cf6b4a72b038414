/* The busiest cgroups, and those that are held up most. */
#include "core/diagnose/verdict.h"
#include "exporter/page/sections.h"

enum { MOST_ROWS = 10 };

/* Less than a thousandth of a CPU is not worth a row. */
#define LEAST_WEIGHT 0.001

typedef struct Workload {
    const char *path;
    double cpus, waiting, throttled, weight;
    const DelayRow *delays;
} Workload;

static int compare_weights(const void *a, const void *b)
{
    const Workload *first = a, *second = b;

    return (first->weight < second->weight) - (first->weight > second->weight)
               ?: strcmp(first->path, second->path);
}

static void write_workload(Buffer *out, const Workload *workload)
{
    CLEANUP(buffer_done) Buffer culprits = { 0 };

    /* What is left of a throttled one's waiting is as a rule too little to blame on anyone. */
    if (workload->delays && workload->delays->culprits.n > 0) {
        Demand demand = demand_of(workload->delays, fmax(workload->cpus, 0) * workload->delays->duration);

        if (demand_is_kept_waiting(&demand)) {
            buffer_add(&culprits, "waits for ");
            culprits_print(&culprits, workload->delays);
        }
    }
    MARKUP(out, "cgroup", workload->path, buffer_text(&culprits), markup_fixed(workload->cpus, 2).text,
           markup_fixed(workload->waiting, 2).text, markup_fixed(workload->throttled, 2).text);
    out->failed |= culprits.failed;
}

static void write_heaviest(Buffer *out, const char *heading, Workload *workloads, size_t n)
{
    qsort(workloads, n, sizeof(*workloads), compare_weights);
    if (n == 0 || workloads->weight < LEAST_WEIGHT)
        return;
    MARKUP(out, "cgroups", heading);
    for (size_t i = 0; i < MIN(n, (size_t)MOST_ROWS) && workloads[i].weight >= LEAST_WEIGHT; i++)
        write_workload(out, &workloads[i]);
    MARKUP_PLAIN(out, "end-cgroups");
}

static Workload workload_of(const char *path, const DelayRow *delays)
{
    return (Workload){
        .path = path,
        .cpus = NAN,
        .waiting = delays ? delay_rate(delays, delays->delays[DELAY_WAITING]) : NAN,
        .throttled = delays ? delay_rate(delays, delays->delays[DELAY_THROTTLED]) : NAN,
        .delays = delays,
    };
}

void page_write_cgroups(const StatusPage *page)
{
    const Frame *frame = page->frame;
    const Table *table = frame_table(frame, SUBJECT_CGROUP);

    if (!table || frame->health.paused)
        return;
    CLEANUP(freep) Workload *workloads = calloc(table->n_rows + frame->delays.n + 1, sizeof(*workloads));
    size_t n = 0;

    page->out->failed |= !workloads;
    if (!workloads)
        return;
    for (const TableRow *row = table->rows; row < table->rows + table->n_rows; row++, n++) {
        workloads[n] = workload_of(row->subject.name, frame_delays_of(frame, row->subject.name));
        workloads[n].weight = workloads[n].cpus = row->cpu_time > 0 ? row->cpu_time / row->duration : 0;
    }

    /* Waiting is measured even where no event can be counted. */
    for (size_t i = 1; table->n_rows == 0 && i < frame->delays.n; i++)
        workloads[n++] = workload_of(frame->delays.items[i].subject.name, &frame->delays.items[i]);

    MARKUP(page->out, "section", "cgroups", "Services and containers");
    size_t start = page->out->length;
    write_heaviest(page->out, "Busiest", workloads, n);
    for (size_t i = 0; i < n; i++)
        workloads[i].weight = fmax(fmax(workloads[i].waiting, workloads[i].throttled), 0);
    write_heaviest(page->out, "Most delayed", workloads, n);
    MARKUP(page->out, "note",
           page->out->length > start ? "Each figure is a number of CPUs or threads, on average."
                                     : "None has run of late.");
    MARKUP_PLAIN(page->out, "end-section");
}
