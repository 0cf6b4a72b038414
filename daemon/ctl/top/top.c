/* perfstatctl top: the daemon's current values, redrawn as they change. */
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "core/catalog/topdown.h"
#include "core/meter/window.h"
#include "daemon/ctl/client.h"
#include "daemon/ctl/output.h"
#include "daemon/ctl/top/cgroups.h"

#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"

enum { BAR_WIDTH = 40, SHORTEST_DELAY_MS = 250, LONGEST_DELAY_MS = 2000 };

static const struct {
    const char *colour;
    char letter;
} shares[N_TOPDOWN_SHARES] = {
    { "\033[32m", 'R' }, { "\033[31m", 'S' }, { "\033[35m", 'F' }, { "\033[34m", 'B' }
};

typedef struct Bar {
    const cJSON *first; /* some value of its place and core type */
    double percent[ELEMENTS(shares)], ipc;
} Bar;

typedef ARRAY(Bar) Bars;

typedef struct Frame {
    const cJSON *properties, *rows;
    bool of_cgroups; /* the rows are from ListCgroups, and not from GetMetrics */
} Frame;

static volatile sig_atomic_t stopping;

static bool same_place(const cJSON *a, const cJSON *b)
{
    return member_number(a, "id") == member_number(b, "id") &&
           text_equal(member_text(a, "scope"), member_text(b, "scope")) &&
           text_equal(member_text(a, "pmu"), member_text(b, "pmu"));
}

/* ELEMENTS(shares) stands for IPC, and NO_INDEX for a metric that is no part of a bar. */
static size_t part_of_bar(const char *metric)
{
    return text_equal(metric, "ipc") ? ELEMENTS(shares) : topdown_share_of(metric);
}

static int gather_bars(Arena *arena, const cJSON *values, const char *scope, Bars *bars)
{
    const cJSON *value;

    cJSON_ArrayForEach(value, values) {
        size_t part = part_of_bar(member_text(value, "metric")), i = 0;

        if (part == NO_INDEX || !text_equal(member_text(value, "scope"), scope))
            continue;
        while (i < bars->n && !same_place(bars->items[i].first, value))
            i++;
        if (i == bars->n && array_push(arena, bars, (Bar){ value, { NAN, NAN, NAN, NAN }, NAN }) < 0)
            return -ENOMEM;
        if (part == ELEMENTS(shares))
            bars->items[i].ipc = member_number(value, "value");
        else
            bars->items[i].percent[part] =
                member_number(value, "value") * (*member_text(value, "unit") ? 1 : 100);
    }
    return 0;
}

static void print_bar(FILE *out, const Bar *bar, bool coloured)
{
    double sum = 0;
    int drawn = 0;

    fprintf(out, "%-18s[", value_place_text(bar->first).text);
    for (size_t i = 0; i < ELEMENTS(shares); i++) {
        sum += fmax(bar->percent[i], 0);
        fputs(coloured ? shares[i].colour : "", out);
        for (; drawn < lround(fmin(sum, 100) * BAR_WIDTH / 100); drawn++)
            fputc(shares[i].letter, out);
    }
    fprintf(out, "%s%*s]", coloured ? "\033[0m" : "", BAR_WIDTH - drawn, "");
    for (size_t i = 0; i < ELEMENTS(shares); i++)
        fprintf(out, isnan(bar->percent[i]) ? "   -" : " %3.0f", bar->percent[i]);
    fprintf(out, isnan(bar->ipc) ? "\n" : " %4.2f\n", bar->ipc);
}

static int compare_bars(const void *a, const void *b)
{
    const cJSON *first = ((const Bar *)a)->first, *second = ((const Bar *)b)->first;
    return (int)(member_number(first, "id") - member_number(second, "id"))
               ?: strcmp(member_text(first, "pmu"), member_text(second, "pmu"));
}

static int print_bars(FILE *out, const cJSON *values, const char *scope, bool coloured)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    Bars bars = { 0 };

    int r = gather_bars(&arena, values, scope, &bars);
    if (bars.n > 0)
        qsort(bars.items, bars.n, sizeof(*bars.items), compare_bars);
    if (bars.n > 0 && text_equal(scope, "system"))
        fprintf(out, "\n%-60s%4c%4c%4c%4c%5s\n",
                "Retiring, bad Speculation, Frontend and Backend bound, in %", 'R', 'S', 'F', 'B', "IPC");
    else if (bars.n > 0)
        fputc('\n', out);
    FOR_EACH(bar, bars)
        print_bar(out, bar, coloured);
    return r;
}

static int print_values(FILE *out, const cJSON *values, bool coloured)
{
    CLEANUP(text_table_done) TextTable table = { .alignment = "lrll", .out = out };
    const cJSON *value;

    int r = print_bars(out, values, "system", coloured);

    text_table_add(&table, "%s", "");
    cJSON_ArrayForEach(value, values)
        if (text_equal(member_text(value, "scope"), "system"))
            text_table_add_value(&table, value, false);
    return r ?: text_table_print(&table) ?: print_bars(out, values, "cpu", coloured);
}

static int print_frame(FILE *out, const Frame *frame, bool coloured)
{
    struct winsize terminal = { 0 };

    Window window = window_make((uint64_t)member_number(frame->properties, "WindowUSec"),
                                MAX((uint64_t)member_number(frame->properties, "IntervalUSec"), 1));

    /* The least that the daemon can answer for is one step of its window. */
    fprintf(out, "perfstatd is %s on CPUs %s; sample %.0f, over %sthe last %g s%s\n",
            member_text(frame->properties, "State"), member_text(frame->properties, "Cpus"),
            member_number(frame->properties, "SamplesTaken"),
            window.bucket_length > window.interval ? "at most " : "", (double)window.bucket_length / 1e6,
            coloured ? "; q quits" : "");
    if (!frame->of_cgroups)
        return print_values(out, frame->rows, coloured);

    /* Erasing to the end of a line that fills the screen would take its last character. */
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal);
    return top_print_cgroups(out, frame->rows, terminal.ws_col > 0 ? terminal.ws_col - 1u : SIZE_MAX);
}

/* The frame is written at once and over the old one, which does not flicker; what is below the screen is cut.
 */
static int draw_frame(const Frame *frame)
{
    CLEANUP(freep) char *text = NULL;
    struct winsize terminal = { 0 };
    size_t size;

    FILE *out = open_memstream(&text, &size);
    if (!out)
        return -ENOMEM;
    int r = print_frame(out, frame, true);
    if (fclose(out) != 0 || r < 0)
        return r ?: -ENOMEM;

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal);
    fputs("\033[H", stdout);
    char *rest = text, *line;
    for (unsigned row = 0; (terminal.ws_row == 0 || row < terminal.ws_row) && (line = strsep(&rest, "\n"));
         row++)
        printf("%s%s\033[K", row > 0 ? "\n" : "", line);
    fputs("\033[J", stdout);
    return 0;
}

static int print_json(const Frame *frame)
{
    const cJSON *row;
    int r = 0;

    if (frame->of_cgroups)
        return top_print_cgroups_json(frame->rows);
    cJSON_ArrayForEach(row, frame->rows)
        r = r ?: print_json_tree(row);
    return r;
}

/* The window is long enough for any scraper, and so too slow to watch. This asks for the last interval. */
static int ask_for_rows(const Invocation *invocation, sd_bus *bus, cJSON **rows)
{
    const uint64_t shortest = 0;

    if (invocation_flag(invocation, "cgroups"))
        return client_call(bus, "ListCgroupsOver", rows, invocation->error, "t", shortest);
    return client_call(bus, "GetMetrics", rows, invocation->error, "a{sv}", 2, "scope", "as", 2, "system",
                       "cpu", "window_usec", "t", shortest);
}

/* Returns how many milliseconds to wait before the next one. */
static int show_once(const Invocation *invocation, sd_bus *bus, bool live)
{
    CLEANUP(cJSON_Deletep) cJSON *properties = NULL, *rows = NULL;

    int r =
        client_get_properties(bus, &properties, invocation->error) ?: ask_for_rows(invocation, bus, &rows);
    if (r < 0)
        return r;

    const Frame frame = { properties, rows, invocation_flag(invocation, "cgroups") != NULL };
    r = invocation->json ? print_json(&frame)
        : live           ? draw_frame(&frame)
                         : print_frame(stdout, &frame, false);
    fflush(stdout);
    return r
               ?: (int)fmin(fmax(member_number(properties, "IntervalUSec") / 1000, SHORTEST_DELAY_MS),
                            LONGEST_DELAY_MS);
}

static void on_stop(int number)
{
    stopping = true;
}

static void wait_for_key(int milliseconds, bool listens)
{
    struct pollfd keyboard = { listens ? STDIN_FILENO : -1, POLLIN, 0 };
    char key = 0;

    if (poll(&keyboard, 1, milliseconds) > 0 &&
        (read(STDIN_FILENO, &key, 1) <= 0 || key == 'q' || key == 'Q'))
        stopping = true;
}

static int command_top(Invocation *invocation)
{
    CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    bool live = isatty(STDOUT_FILENO) && !invocation->json;
    uint64_t count = live ? UINT64_MAX : 1;
    struct termios original, raw;

    int r = invocation_number(invocation, "count", 1, UINT64_MAX, &count) ?: client_connect(&bus, invocation);
    if (r < 0)
        return r;

    bool listens = live && tcgetattr(STDIN_FILENO, &original) == 0;
    for (const int *number = (const int[]){ SIGINT, SIGQUIT, SIGTERM, SIGHUP, 0 }; *number; number++)
        sigaction(*number, &(struct sigaction){ .sa_handler = on_stop }, NULL);
    if (listens) {
        raw = original;
        raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        raw.c_cc[VSUSP] = _POSIX_VDISABLE; /* being stopped would leave the terminal as we have set it */
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
    fputs(live ? ENTER_SCREEN : "", stdout);

    while (!stopping && (r = show_once(invocation, bus, live)) >= 0 && --count > 0)
        wait_for_key(r, listens);

    fputs(live ? LEAVE_SCREEN : "", stdout);
    fflush(stdout);
    if (listens)
        tcsetattr(STDIN_FILENO, TCSANOW, &original);
    return stopping ? 0 : MIN(r, 0);
}

static const Flag top_flags[] = {
    { "cgroups", .help = "show a row for each cgroup, busiest first" },
    { "count", 0, "N", .help = "stop after N updates (1, unless a terminal shows them)" },
    { 0 },
};

const Command top_command = {
    .name = "top",
    .usage = "[--cgroups] [--count N]",
    .summary = "Show the daemon's values live, with top-down bars or by cgroup",
    .flags = top_flags,
    .run = command_top,
};
