/* The page's head, and its answer to "why is this slow?". */
#include "exporter/page/status_page.h"

#include <sys/utsname.h>
#include <time.h>

#include "exporter/page/sections.h"

static void write_head(const StatusPage *page)
{
    CLEANUP(buffer_done) Buffer cpus = { 0 };
    const Health *health = &page->frame->health;
    const Schema *schema = page->host->schema;
    double sampled_at = (double)page->host->sampled_at / SECOND + page->clock_offset;
    bool is_doubted = health->implausible_counters > 0 && text_equal(health->state, "running");
    struct utsname host = { 0 };
    char time_of_day[32];

    uname(&host);
    strftime(time_of_day, sizeof(time_of_day), "%T UTC",
             gmtime_r(&(time_t){ (time_t)sampled_at }, &(struct tm){ 0 }));
    cpu_set_print(&schema->layout.selected, &cpus);
    page->out->failed |= cpus.failed;
    MARKUP(page->out, "head", host.nodename, markup_fixed(sampled_at, 3).text,
           markup_fixed((double)health->interval / SECOND, 3).text, health->state, host.nodename,
           is_doubted ? "doubted" : health->state, is_doubted ? "running, not trusted" : health->state,
           *schema->identity.model_name ? schema->identity.model_name : schema->identity.id,
           buffer_text(&cpus), schema->catalog_model ?: "none", health->version, time_of_day,
           duration_text(health->interval).text, markup_fixed(page->host->rows[0].duration / SECOND, 1).text);
}

static void write_answer(const StatusPage *page)
{
    const Topdown *topdown = &page->diagnosis.topdown;
    Explanation explanation;

    if (page->frame->health.paused)
        return;
    if (diagnosis_explain(&page->diagnosis, NULL, page->arena, &explanation) < 0) {
        page->out->failed = true;
        return;
    }

    MARKUP(page->out, "section", "answer", "Why is it slow?");
    MARKUP(page->out, "answer", explanation.verdict);
    FOR_EACH(sentence, explanation.evidence)
        MARKUP(page->out, "text", *sentence);
    for (size_t i = 0; i < topdown->n_paths; i++) {
        if (path_is_unmeasured(&topdown->paths[i]))
            continue;
        if (*explanation.paths[i].nodes)
            MARKUP(page->out, "answer", explanation.paths[i].nodes);
        MARKUP(page->out, "text", explanation.paths[i].comment);
    }
    FOR_EACH(spot, explanation.not_looked_at)
        MARKUP(page->out, "not-looked-at", *spot);
    if (explanation.sufferers.n > 0)
        MARKUP(page->out, "subheading", SUFFERERS_HEADING);
    FOR_EACH(sentence, explanation.sufferers)
        MARKUP(page->out, "text", *sentence);
    MARKUP_PLAIN(page->out, "end-section");
}

void status_page_write(Buffer *out, const Frame *frame)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    StatusPage page = {
        .out = out, .frame = frame, .host = frame_table(frame, SUBJECT_PLACE), .arena = &arena
    };
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    page.clock_offset = (double)now.tv_sec + ((double)now.tv_nsec - (double)monotonic_now()) / SECOND;
    page.shares = table_base_values(page.host, SYSTEM_PLACE, &arena);
    out->failed |= !page.shares;
    if (!page.shares)
        return;
    page.diagnosis = diagnose(frame, &page.host->rows[SYSTEM_PLACE].subject);

    write_head(&page);
    page_write_problems(&page);
    write_answer(&page);
    page_write_topdown(&page);
    page_write_cgroups(&page);
    page_write_values(&page);
    page_write_columns(&page);
    page_write_notes(&page);
    MARKUP_PLAIN(out, "foot");
}
