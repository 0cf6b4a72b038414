/* What is wrong or missing: one sentence for each cause, with its fix. */
#include "exporter/page/sections.h"

typedef struct Gap {
    const char *name;
    Availability availability;
} Gap;

static const char *fix_for(Reason reason)
{
    switch (reason) {
    case REASON_UNKNOWN:
        return "Correct the settings, and reload.";
    case REASON_NO_PMU:
    case REASON_IMPLAUSIBLE:
    case REASON_PERMISSION:
        return "'perfstatctl doctor' says what would help.";
    case REASON_STARVED:
        return "Stop the program that has pinned the counters; 'perfstatctl doctor' looks for it.";
    case REASON_LIMIT:
        return "Raise the limit, or measure less.";
    default:
        return "";
    }
}

/* Metrics come first, and then events. A pause is told once, and a dormant node is no fault. */
static Gap gap_at(const Table *table, size_t i)
{
    const Schema *schema = table->schema;
    Gap gap = { 0 };

    if (i >= schema->metrics.n)
        gap = (Gap){ schema->events.items[i - schema->metrics.n].name,
                     table->events[i - schema->metrics.n].availability };
    else if (!schema->metrics.items[i].hidden)
        gap = (Gap){ schema->metrics.items[i].name, table->metrics[i].availability };
    return gap.availability.reason == REASON_PAUSED || gap.availability.reason == REASON_DORMANT ? (Gap){ 0 }
                                                                                                 : gap;
}

static void write_cause(Buffer *out, const Table *table, size_t first, bool *is_told)
{
    CLEANUP(buffer_done) Buffer names = { 0 };
    Gap cause = gap_at(table, first);
    Reason reason = cause.availability.reason;
    size_t n = 0;

    for (size_t i = first; i < table->schema->metrics.n + table->schema->events.n; i++) {
        Gap gap = gap_at(table, i);

        if (gap.availability.reason != reason ||
            !text_equal(gap.availability.detail, cause.availability.detail))
            continue;
        is_told[i] = true;
        buffer_printf(&names, "%s%s", n++ > 0 ? ", " : "", gap.name);
    }
    out->failed |= names.failed;
    MARKUP(out, "cause", reason_is_fixable(reason) || reason == REASON_IMPLAUSIBLE ? "fixable" : "",
           n == 1 ? cause.name : markup_number((double)n).text, n == 1 ? "is" : "metrics and events are",
           table->kind == SUBJECT_CGROUP ? " for cgroups" : "", reason_name(reason),
           cause.availability.detail, fix_for(reason), buffer_text(&names));
}

/* Where cgroups have the host's metrics, only what is their own trouble is told again. */
static void write_causes(Buffer *out, const Table *table)
{
    size_t n = table->schema->metrics.n + table->schema->events.n;
    CLEANUP(freep) bool *is_told = calloc(n + 1, sizeof(*is_told));

    out->failed |= !is_told;
    for (size_t i = 0; is_told && i < n; i++) {
        Reason reason = gap_at(table, i).availability.reason;
        bool is_own =
            !table->schema->mirrors_host || reason == REASON_STARVED || reason == REASON_IMPLAUSIBLE;

        if (reason != REASON_OK && !is_told[i] && is_own)
            write_cause(out, table, i, is_told);
    }
}

static void write_pause(const StatusPage *page)
{
    const Health *health = &page->frame->health;
    uint64_t left = health->pause_ends_at - MIN(health->pause_ends_at, monotonic_now());
    Error when = { "when its holder ends" };

    if (health->pause_ends_at != 0)
        error_format(&when, "in %s", duration_text(roundup(left, SECOND)).text);
    MARKUP(page->out, "pause", health->pause_reason,
           health->pause_ends_at
               ? markup_fixed((double)health->pause_ends_at / SECOND + page->clock_offset, 0).text
               : "",
           when.message);
}

void page_write_problems(const StatusPage *page)
{
    const Health *health = &page->frame->health;
    Buffer *out = page->out;

    MARKUP(out, "section", "health", "Health");
    size_t start = out->length;
    if (health->paused)
        write_pause(page);
    if (*health->last_error)
        MARKUP(out, "fault", health->last_error);
    FOR_EACH(fault, health->faults)
        MARKUP(out, "fault", *fault);
    FOR_EACH(table, page->frame->tables)
        write_causes(out, *table);
    if (out->length == start)
        MARKUP(out, "text", "All that is asked for is being measured.");
    MARKUP_PLAIN(out, "end-section");
}

void page_write_notes(const StatusPage *page)
{
    const Health *health = &page->frame->health;

    if (health->notes.n == health->faults.n)
        return;
    MARKUP(page->out, "section", "notes", "Notes");
    FOR_EACH(note, health->notes)
        if (!strings_have(&health->faults, *note))
            MARKUP(page->out, "text", *note);
    MARKUP_PLAIN(page->out, "end-section");
}
