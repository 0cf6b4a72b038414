/* Figures in our own JSON. diff/recording.c reads it back. */
#include <sys/utsname.h>

#include "core/subject/fields.h"
#include "daemon/ctl/output.h"
#include "daemon/ctl/stat/figures.h"

static void add_subject(JsonLine *line, const Subject *subject)
{
    Fields fields = subject_fields(subject, FOR_VALUES);

    for (const Field *field = fields.items; field < fields.items + fields.n; field++) {
        if (field->type == FIELD_NUMBER)
            json_line_number(line, field->name, field->number);
        else if (field->type == FIELD_FLAG)
            json_line_bool(line, field->name, field->number);
        else
            json_line_text(line, field->name, field->text);
    }
}

static int print_figure(const Figures *figures, const Figure *figure, FILE *out)
{
    JsonLine line = { 0 };

    json_line_text(&line, figure->metric ? "metric" : "event", figure->name);
    add_subject(&line, figure->subject);
    if (figure->pmu)
        json_line_text(&line, "pmu", figure->pmu);
    if (figure->metric && figure->metric->level)
        json_line_text(&line, "level", figure->metric->level);
    if (!figure->metric)
        json_line_number(&line, "count", figure->count);
    if (figure->metric || *figure->unit) {
        json_line_number(&line, "value", figure->value);
        json_line_text(&line, "unit", figure->unit);
    }
    if (figure->crossing != CROSSING_UNKNOWN)
        json_line_bool(&line, "threshold", figure->crossing == CROSSING_OVER);
    json_line_number(&line, "coverage", round(figure->coverage * 1e6) / 1e6);
    json_line_number(&line, "time", figures->time);
    json_line_number(&line, "duration", round(figure->duration) / SECOND);
    if (figures->is_summary)
        json_line_bool(&line, "summary", true);
    if (figures->run > 0)
        json_line_number(&line, "run", (double)figures->run);
    return json_line_write(&line, out);
}

int figures_print_json(const Figures *figures, FILE *out)
{
    int r = 0;

    FOR_EACH(figure, figures->list)
        if (r == 0 && !isnan(figure->value))
            r = print_figure(figures, figure, out);
    return r;
}

int figures_print_json_run(const Figures *figures, const Plan *plan, const char *command, int status,
                           FILE *out)
{
    struct utsname host = { 0 };
    JsonLine line = { 0 };

    uname(&host);
    if (figures->run > 0)
        json_line_number(&line, "run", (double)figures->run);
    json_line_number(&line, "elapsed", figures->times[TIME_ELAPSED]);
    json_line_number(&line, "user", figures->times[TIME_USER]);
    json_line_number(&line, "system", figures->times[TIME_SYSTEM]);
    json_line_number(&line, "status", status);
    if (figures->is_implausible)
        json_line_bool(&line, "implausible", true);
    json_line_text(&line, "command", command);
    json_line_text(&line, "host", host.nodename);
    json_line_text(&line, "cpu_id", plan->identity.id);
    json_line_text(&line, "kernel", host.release);
    return json_line_write(&line, out);
}
