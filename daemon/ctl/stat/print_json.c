/* Figures in our own JSON. diff/recording.c reads it back. */
#include <sys/utsname.h>

#include "daemon/ctl/output.h"
#include "daemon/ctl/stat/figures.h"

static void add_subject(JsonLine *line, const Subject *subject)
{
    const Place *place = &subject->place;
    bool is_at_place = place->scope != SCOPE_SYSTEM;

    json_line_text(line, "scope", is_at_place ? scope_name(place->scope) : subject_scope(subject));
    json_line_number(line, "id", is_at_place ? place->id : subject_id(subject));
    if (subject->kind == SUBJECT_THREAD || (subject->kind == SUBJECT_PROCESS && is_at_place))
        json_line_number(line, "pid", subject->pid);
    if (subject->kind == SUBJECT_CGROUP)
        json_line_text(line, "cgroup", subject->name);
    else if (subject->kind != SUBJECT_PLACE)
        json_line_text(line, "comm", name_text(subject->name).text);
    if (subject->user_only)
        json_line_bool(line, "user_only", true);
    if (subject->partly_measured)
        json_line_bool(line, "partly_measured", true);
    if (place->scope == SCOPE_DIE || place->scope == SCOPE_CORE) {
        json_line_number(line, "socket", place->socket);
        json_line_number(line, "die", place->scope == SCOPE_DIE ? place->id : place->die);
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
