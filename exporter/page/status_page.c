/* The page's head, and its answer to "why is this slow?". */
#include "exporter/page/status_page.h"

#include <sys/utsname.h>
#include <time.h>

#include "core/diagnose/verdict.h"
#include "exporter/page/sections.h"

static void write_head(const StatusPage *page)
{
    CLEANUP(buffer_done) Buffer cpus = { 0 };
    const Health *health = &page->frame->health;
    const Plan *plan = page->host->plan;
    double sampled_at = (double)page->host->sampled_at / SECOND + page->clock_offset;
    bool is_doubted = health->implausible_counters > 0 && text_equal(health->state, "running");
    struct utsname host = { 0 };
    char time_of_day[32];

    uname(&host);
    strftime(time_of_day, sizeof(time_of_day), "%T UTC",
             gmtime_r(&(time_t){ (time_t)sampled_at }, &(struct tm){ 0 }));
    cpu_set_print(&plan->layout.selected, &cpus);
    page->out->failed |= cpus.failed;
    MARKUP(page->out, "head", host.nodename, markup_fixed(sampled_at, 3).text,
           markup_fixed((double)health->interval / SECOND, 3).text, health->state, host.nodename,
           is_doubted ? "doubted" : health->state, is_doubted ? "running, not trusted" : health->state,
           *plan->identity.model_name ? plan->identity.model_name : plan->identity.id, buffer_text(&cpus),
           plan->catalog_model ?: "none", health->version, time_of_day, duration_text(health->interval).text,
           markup_fixed(page->host->rows[0].duration / SECOND, 1).text);
}

static void describe_delays(Buffer *text, const DelayRow *row)
{
    Demand demand = demand_of(row, row->running);

    switch (demand_diagnose(&demand)) {
    case DIAGNOSIS_IDLE:
        buffer_add(text, "The host is idle.");
        break;
    case DIAGNOSIS_THROTTLED:
        buffer_printf(text, "CPU quotas hold work back for %.0f%% of the time that it wants to run.",
                      100 * demand.throttled);
        break;
    case DIAGNOSIS_STOLEN:
        buffer_printf(text, "The hypervisor takes %.0f%% of the time that work wants to run.",
                      100 * demand.stolen);
        break;
    case DIAGNOSIS_WAITING:
        buffer_printf(text, "Work waits for a CPU for %.0f%% of the time that it wants to run%s",
                      100 * demand.waiting, row->culprits.n > 0 ? ", behind " : "");
        culprits_print(text, row);
        buffer_add(text, ".");
        break;
    default:
        if (row->duration > 0 && !isnan(demand.waiting))
            buffer_add(text, "Work gets a CPU when it wants one.");
    }
}

static void write_path(const StatusPage *page, const Path *path, Buffer *text)
{
    const Plan *plan = page->host->plan;

    if (path->pmu)
        buffer_printf(text, "%s: ", core_type_title(path->pmu));
    if (path->n == 0) {
        path_print_end(text, path, plan, page->shares);
        markup_take(page->out, "text", text);
        return;
    }
    path_print(text, path, plan, page->shares);
    markup_take(page->out, "answer", text);
    path_print_meaning(text, path, plan);
    buffer_add(text, " ");
    path_print_end(text, path, plan, page->shares);
    markup_take(page->out, "text", text);
}

static void write_answer(const StatusPage *page)
{
    CLEANUP(buffer_done) Buffer text = { 0 };

    if (page->frame->health.paused)
        return;
    MARKUP(page->out, "section", "answer", "Why is it slow?");
    if (page->frame->delays.n > 0)
        describe_delays(&text, page->frame->delays.items);
    markup_take(page->out, "answer", &text);
    for (size_t i = 0; i < page->paths.n; i++)
        write_path(page, &page->paths.items[i], &text);
    if (page->frame->delays.n == 0)
        MARKUP(page->out, "note",
               "Waiting and throttling are not measured. Set \"waiting\": true, or run 'perfstatctl why'.");
    MARKUP_PLAIN(page->out, "end-section");
}

void status_page_write(Buffer *out, const Frame *frame)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    StatusPage page = { .out = out, .frame = frame, .host = frame_table(frame, SUBJECT_PLACE) };
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    page.clock_offset = (double)now.tv_sec + ((double)now.tv_nsec - (double)monotonic_now()) / SECOND;
    page.shares = table_base_values(page.host, SYSTEM_PLACE, &arena);
    out->failed |= !page.shares;
    if (!page.shares)
        return;
    page.paths = topdown_walk(page.host->plan, page.shares);

    write_head(&page);
    page_write_problems(&page);
    write_answer(&page);
    page_write_topdown(&page);
    page_write_cgroups(&page);
    page_write_values(&page);
    page_write_notes(&page);
    MARKUP_PLAIN(out, "foot");
}
