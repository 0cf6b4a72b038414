#include "core/base/text.h"
#include "tests/faults/world.h"

enum { MOST_TOTALS = 16384, LONGEST_SERIES = 256 };

typedef struct Line {
    const char *series, *next;
    int length;
    double value;
} Line;

static struct {
    char series[LONGEST_SERIES];
    double value;
} totals[MOST_TOTALS];
static size_t n_totals;

static bool next_line(Line *line)
{
    for (const char *start = line->next, *end; (end = strchr(start, '\n')); start = end + 1) {
        const char *space = memrchr(start, ' ', (size_t)(end - start));

        if (*start == '#' || !space)
            continue;
        *line = (Line){ start, end + 1, (int)(space - start), strtod(space, NULL) };
        return true;
    }
    return false;
}

static bool line_has(const Line *line, const char *part)
{
    return memmem(line->series, (size_t)line->length, part, strlen(part));
}

/* Culprits, states and verdicts come from whatever else happens to run on this machine. */
static bool depends_on_the_machine(const Line *line)
{
    return line_has(line, "culprit=") || line_has(line, "verdict=") ||
           line_has(line, "_thread_seconds_total") || line_has(line, "_wall_seconds_total");
}

void page_list_series(const char *page, Buffer *series)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    Strings names = { 0 };

    for (Line line = { .next = page }; next_line(&line);)
        if (!depends_on_the_machine(&line) &&
            array_push(&arena, &names, arena_strndup(&arena, line.series, (size_t)line.length)) < 0)
            fail("the driver has run out of memory");
    strings_sort(&names);
    FOR_EACH(name, names)
        buffer_printf(series, "%s\n", *name);
}

void page_check_totals(const char *page)
{
    for (Line line = { .next = page }; next_line(&line);) {
        size_t length = (size_t)line.length, i = 0;

        if (!text_after(line.series, "perfstat_") || !line_has(&line, "_total"))
            continue;
        while (i < n_totals &&
               (strncmp(totals[i].series, line.series, length) != 0 || totals[i].series[length]))
            i++;
        if (i == MOST_TOTALS || length >= LONGEST_SERIES)
            fail("the page is too large for this test");
        n_totals += i == n_totals;
        memcpy(totals[i].series, line.series, length);
        if (!(line.value >= totals[i].value))
            fail("%s falls from %g to %g", totals[i].series, totals[i].value, line.value);
        totals[i].value = line.value;
    }
}

bool page_admits_trouble(const char *page)
{
    for (Line line = { .next = page }; next_line(&line);)
        if ((line_has(&line, "errors_total") && line.value > 0) ||
            (line_has(&line, "perfstatd_paused") && line.value > 0))
            return true;
    return false;
}
