/* The busiest cgroups, and those that are held up most. */
#include "core/frame/cpu_columns.h"
#include "exporter/page/sections.h"

enum { MOST_ROWS = 10 };

/* Less than a thousandth of a CPU, or of the time, is not worth a row. */
#define LEAST_WEIGHT 0.001

typedef struct Workload {
    const Subject *subject;
    double cpus, waiting, throttled, weight;
} Workload;

static int compare_weights(const void *a, const void *b)
{
    const Workload *first = a, *second = b;

    if (first->weight != second->weight)
        return first->weight < second->weight ? 1 : -1;
    return subject_compare(first->subject, second->subject);
}

static void write_workload(const StatusPage *page, const Workload *workload)
{
    Diagnosis diagnosis = diagnose(page->frame, workload->subject);
    Explanation explanation;

    if (diagnosis_explain(&diagnosis, NULL, page->arena, &explanation) < 0) {
        page->out->failed = true;
        return;
    }
    MARKUP(page->out, "cgroup", workload->subject->name, explanation.delays,
           diagnosis.blind_spots.delays ? "" : verdict_name(diagnosis.verdict),
           markup_fixed(workload->cpus, 2).text, markup_fixed(workload->waiting, 2).text,
           markup_fixed(workload->throttled, 2).text);
}

static void write_heaviest(const StatusPage *page, const char *heading, Workload *workloads, size_t n)
{
    qsort(workloads, n, sizeof(*workloads), compare_weights);
    if (n == 0 || workloads->weight < LEAST_WEIGHT)
        return;
    MARKUP(page->out, "cgroups", heading);
    for (size_t i = 0; i < MIN(n, (size_t)MOST_ROWS) && workloads[i].weight >= LEAST_WEIGHT; i++)
        write_workload(page, &workloads[i]);
    MARKUP_PLAIN(page->out, "end-cgroups");
}

static double rate_of(const ColumnTable *columns, const ColumnRow *row, const char *name)
{
    return row ? amount_rate(&column_table_value(columns, row, name)->amount, row) : NAN;
}

static Workload workload_of(const ColumnTable *columns, const Subject *subject)
{
    const ColumnRow *row = column_table_find(columns, subject);

    return (Workload){
        .subject = subject,
        .cpus = rate_of(columns, row, COLUMN_RUNNING),
        .waiting = rate_of(columns, row, COLUMN_WAITING),
        .throttled = rate_of(columns, row, COLUMN_THROTTLED),
    };
}

static double delay_of(const Frame *frame, const Workload *workload)
{
    Diagnosis diagnosis = diagnose_with_topdown(frame, workload->subject, &(Topdown){ 0 });

    return diagnosis_delayed_share(&diagnosis);
}

void page_write_cgroups(const StatusPage *page)
{
    const Frame *frame = page->frame;
    const Table *table = frame_table(frame, SUBJECT_CGROUP);
    size_t n_counted = table ? table->n_rows : 0;

    if (frame->health.paused)
        return;
    CLEANUP(freep)
    Workload *workloads = calloc(n_counted + frame->columns.rows.n + 1, sizeof(*workloads));
    size_t n = 0;

    page->out->failed |= !workloads;
    if (!workloads)
        return;
    for (; n < n_counted; n++) {
        const TableRow *row = &table->rows[n];

        workloads[n] = workload_of(&frame->columns, &row->subject);
        if (isnan(workloads[n].cpus))
            workloads[n].cpus = row->cpu_time > 0 ? row->cpu_time / row->duration : 0;
    }

    /* Columns are filled even where no event can be counted. */
    FOR_EACH(row, frame->columns.rows)
        if (n_counted == 0 && frame_lists_cgroup(frame, &row->subject))
            workloads[n++] = workload_of(&frame->columns, &row->subject);
    if (!table && n == 0)
        return;

    MARKUP(page->out, "section", "cgroups", "Services and containers");
    size_t start = page->out->length;
    for (size_t i = 0; i < n; i++)
        workloads[i].weight = fmax(workloads[i].cpus, 0);
    write_heaviest(page, "Busiest", workloads, n);
    for (size_t i = 0; i < n; i++)
        workloads[i].weight = delay_of(frame, &workloads[i]);
    write_heaviest(page, "Most delayed", workloads, n);
    MARKUP(page->out, "note",
           page->out->length > start ? "Each figure is a number of CPUs or threads, on average."
                                     : "None has run of late.");
    MARKUP_PLAIN(page->out, "end-section");
}
