#include "exporter/page/status_page.h"

#include <sys/utsname.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "core/catalog/topdown.h"

/* A strip for each of hundreds of metrics would make the page huge on a large host. */
enum { MOST_CELLS = 10000 };

static const char style[] =
    "body{font:15px/1.45 system-ui,sans-serif;max-width:68rem;margin:1.5rem auto;padding:0 1rem}"
    ":root{color-scheme:light dark}h1{font-size:1.5rem;margin:0}h2{font-size:1.1rem;margin:1.5rem 0 .4rem}"
    "p{margin:.3rem 0}.dim{opacity:.7}table{border-collapse:collapse;width:100%}"
    "th,td{text-align:left;padding:.2rem 1.2rem .2rem 0;border-bottom:1px solid #8883;overflow-wrap:anywhere}"
    ".n{text-align:right;font-variant-numeric:tabular-nums;white-space:nowrap}"
    ".state{font-size:.9rem;padding:.15rem .6rem;border-radius:1rem;color:#fff;background:#b45309}"
    ".running{background:#15803d}.over{color:#dc2626;font-weight:600}"
    ".bar{display:flex;background:#8883;color:#fff;line-height:2rem;text-align:center;margin:.3rem 0}"
    ".bar span{overflow:hidden;white-space:nowrap}"
    ".key{display:inline-block;width:.8em;height:.8em;margin-right:.3em}.key~.key{margin-left:.9em}"
    ".s0{background:#15803d}.s1{background:#b91c1c}.s2{background:#7e22ce}.s3{background:#1d4ed8}"
    ".strip{display:flex;gap:1px;width:16rem;height:1.1rem}.strip i{flex:1}";

static void add_escaped(Buffer *out, const char *text)
{
    for (size_t length; text && *text; text += MAX(length, 1)) {
        length = text_utf8_length(text);
        if (length == 0 || (unsigned char)*text < ' ')
            buffer_add(out, length == 0 ? "&#xfffd;" : " ");
        else if (strchr("<>&\"'", *text))
            buffer_printf(out, "&#%d;", *text);
        else
            buffer_append(out, text, length);
    }
}

/* Markup in which each $ stands for the next text, escaped. */
static void add_markup(Buffer *out, const char *markup, const char *const *texts)
{
    for (; *markup; markup++)
        if (*markup == '$')
            add_escaped(out, *texts++);
        else
            buffer_append(out, markup, 1);
}

#define MARKUP(out, markup, ...) add_markup(out, markup, (const char *const[]){ __VA_ARGS__ })

static void add_value(Buffer *out, double value)
{
    buffer_printf(out, fabs(value) >= 1000 && fabs(value) < 1e15 ? "%.0f" : "%.4g", value + 0.0);
}

static void write_head(Buffer *out, const Table *table, const Health *health)
{
    const Plan *plan = table->plan;
    struct utsname host = { 0 };

    uname(&host);
    MARKUP(
        out,
        "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>"
        "<meta http-equiv=refresh content=5><title>perfstatd on $</title>",
        host.nodename);
    buffer_printf(out, "<style>%s</style>\n", style);
    MARKUP(out, "<h1>perfstatd on $ <span class='state $'>$</span></h1>\n<p class=dim>$ &middot; CPUs ",
           host.nodename, health->state, health->state,
           *plan->identity.model_name ? plan->identity.model_name : plan->identity.id);
    cpu_set_print(&plan->layout.selected, out);
    buffer_printf(out, " &middot; over the last %.3g s", table->rows[0].duration / SECOND);
    MARKUP(out, " &middot; catalog $ &middot; version $ &middot; <a href=metrics>/metrics</a>\n",
           plan->catalog_model ?: "none", health->version);
    if (*health->last_error)
        MARKUP(out, "<p class=over>$\n", health->last_error);
}

static double system_value(const Table *table, const Metric *metric)
{
    const MetricValue *values = table_metric(table, metric)->values;
    return values && !metric->hidden ? values[SYSTEM_PLACE].value : NAN;
}

/* Returns whether this core type, or the whole CPU for NULL, has any share. */
static bool find_shares(const Table *table, const char *pmu, double shares[N_TOPDOWN_SHARES])
{
    bool found = false;

    memset(shares, 0, N_TOPDOWN_SHARES * sizeof(*shares));
    FOR_EACH(metric, table->plan->metrics) {
        size_t share = topdown_share_of(metric->name);
        if (share == NO_INDEX || !text_equal(metric->pmu, pmu) || isnan(system_value(table, metric)))
            continue;
        shares[share] = fmin(fmax(100 * system_value(table, metric) * metric->unit.base_scale, 0), 100);
        found = true;
    }
    return found;
}

static void write_topdown(Buffer *out, const Table *table)
{
    static const char *const titles[N_TOPDOWN_SHARES] = { "Retiring", "Bad speculation", "Frontend bound",
                                                          "Backend bound" };
    const Plan *plan = table->plan;
    double shares[N_TOPDOWN_SHARES];
    bool any = false;

    for (size_t bank = 0; bank <= plan->banks.n; bank++) {
        const char *pmu = bank < plan->banks.n ? plan->banks.items[bank].name : NULL;
        if (!find_shares(table, pmu, shares))
            continue;
        MARKUP(out, any ? "<p>$<div class=bar>" : "<h2>Top-down</h2><p>$<div class=bar>", pmu);
        for (size_t i = 0; i < N_TOPDOWN_SHARES; i++)
            buffer_printf(out, "<span class=s%zu style='width:%.1f%%' title='%s'>%.0f%%</span>", i, shares[i],
                          titles[i], shares[i]);
        buffer_add(out, "</div>\n");
        any = true;
    }
    for (size_t i = 0; any && i < N_TOPDOWN_SHARES; i++)
        buffer_printf(out, "<span class='key s%zu'></span>%s\n", i, titles[i]);
}

/* The colour goes from pale at the lowest CPU's value to strong at the highest's. The CPUs' rows follow the
 * system's. */
static void write_strip(Buffer *out, const Table *table, const Metric *metric, const MetricValue *values)
{
    double low = INFINITY, high = -INFINITY;

    for (size_t row = 1; row < table->n_rows; row++) {
        low = fmin(low, values[row].value);
        high = fmax(high, values[row].value);
    }
    if (low > high) {
        buffer_add(out, metric->scopes & SCOPE_BIT(SCOPE_CPU)
                            ? "<td>"
                            : "<span class=dim>not counted by CPU</span><td>");
        return;
    }

    buffer_add(out, table->n_rows > 1 + 64 ? "<div class=strip style=gap:0>" : "<div class=strip>");
    for (size_t row = 1; row < table->n_rows; row++) {
        double value = values[row].value;
        if (isnan(value)) {
            buffer_add(out, "<i></i>");
            continue;
        }
        buffer_printf(out, "<i style='background:hsl(24 90%% %.0f%%)' title='CPU %d: ",
                      90 - (high > low ? 50 * (value - low) / (high - low) : 0),
                      table->rows[row].subject.place.id);
        add_value(out, value * metric->unit.scale);
        buffer_add(out, "'></i>");
    }
    buffer_add(out, "</div><td class='n dim'>");
    add_value(out, low * metric->unit.scale);
    buffer_add(out, " to ");
    add_value(out, high * metric->unit.scale);
}

static void write_values(Buffer *out, const Table *table)
{
    const Layout *layout = &table->plan->layout;
    size_t cells = 0;

    buffer_add(out, "<h2>Metrics</h2><table><tr><th>Metric<th class=n>Value<th>Unit<th "
                    "class=n>Coverage<th>Each CPU, from lowest (pale) to highest<th>\n");
    FOR_EACH(metric, table->plan->metrics) {
        const MetricState *state = table_metric(table, metric);
        if (metric->hidden || state->availability.reason != REASON_OK)
            continue;

        const MetricValue *value = &state->values[SYSTEM_PLACE];
        MARKUP(out, "<tr><td title='$'>$ <span class=dim>$</span>", metric->description, metric->name,
               metric->pmu);
        buffer_add(out, value->verdict == VERDICT_CROSSED
                            ? "<td class='n over'><small>over threshold</small> "
                            : "<td class=n>");
        if (isnan(value->value))
            buffer_add(out, "&ndash;");
        else
            add_value(out, value->value * metric->unit.scale);
        MARKUP(out, "<td>$<td class=n>", metric->unit.text);
        buffer_printf(out, isnan(state->coverage) ? "<td>" : "%.0f%%<td>", 100 * state->coverage);
        if ((cells += cpu_set_count(&layout->online)) <= MOST_CELLS)
            write_strip(out, table, metric, state->values);
        buffer_add(out, "\n");
    }
    buffer_add(out, "</table>\n");
}

static void write_gap(Buffer *out, const char *name, const char *pmu, Availability availability, size_t *n)
{
    if (availability.reason == REASON_OK)
        return;
    if ((*n)++ == 0)
        buffer_add(out, "<h2>Missing</h2><table><tr><th>Name<th>Reason<th>Why\n");
    MARKUP(out, "<tr><td>$ <span class=dim>$</span><td style=white-space:nowrap>$<td>$\n", name, pmu,
           reason_name(availability.reason), availability.detail);
}

void status_page_write(Buffer *out, const Frame *frame)
{
    const Table *table = frame_table(frame, SUBJECT_PLACE);
    const Plan *plan = table->plan;
    size_t n_missing = 0;

    write_head(out, table, &frame->health);
    write_topdown(out, table);
    write_values(out, table);

    FOR_EACH(metric, plan->metrics)
        if (!metric->hidden)
            write_gap(out, metric->name, metric->pmu, table_metric(table, metric)->availability, &n_missing);
    for (size_t i = 0; i < plan->events.n; i++)
        if (table->events[i].availability.reason != REASON_PAUSED)
            write_gap(out, plan->events.items[i].name, "event", table->events[i].availability, &n_missing);
    buffer_add(out, n_missing > 0 ? "</table>\n" : "");

    if (frame->health.notes.n > 0)
        buffer_add(out, "<h2>Notes</h2>");
    FOR_EACH(note, frame->health.notes)
        MARKUP(out, "<p>$\n", *note);
    buffer_add(out, "</html>\n");
}
