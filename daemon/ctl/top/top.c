/* perfstatctl top: the daemon's current values, redrawn as they change. */
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "core/meter/window.h"
#include "daemon/ctl/top/views.h"

#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"

enum { SHORTEST_DELAY_MS = 250, LONGEST_DELAY_MS = 2000 };

/* What the daemon has answered for one update. */
typedef struct Update {
    cJSON *properties, *rows;
    cJSON *columns;  /* from GetColumns, for the host */
    cJSON *answers;  /* from GetDiagnosis, likewise */
    bool of_cgroups; /* the rows are from ListCgroups, and not from GetMetrics */
} Update;

static volatile sig_atomic_t stopping;

static void update_done(Update *update)
{
    cJSON_Delete(update->properties);
    cJSON_Delete(update->rows);
    cJSON_Delete(update->columns);
    cJSON_Delete(update->answers);
}

/* The window is long enough for any scraper, and so too slow to watch. This asks for the last interval. */
static int update_fetch(Update *update, sd_bus *bus, Error *error)
{
    const uint64_t shortest = 1;

    int r = client_get_properties(bus, &update->properties, error);
    if (r < 0)
        return r;
    if (update->of_cgroups)
        return client_call(bus, "ListCgroupsOver", &update->rows, error, "t", shortest);
    r = client_call(bus, "GetColumns", &update->columns, error, "st", "system", shortest);
    if (r < 0)
        return r;
    r = client_call(bus, "GetDiagnosis", &update->answers, error, "st", "", shortest);
    if (r < 0)
        return r;
    return client_call(bus, "GetMetrics", &update->rows, error, "a{sv}", 2, "scope", "as", 2, "system", "cpu",
                       "window_usec", "t", shortest);
}

static int print_update(FILE *out, const Update *update, bool live)
{
    const cJSON *properties = update->properties;
    struct winsize terminal = { 0 };
    Window window = window_make((uint64_t)member_number(properties, "WindowUSec"),
                                MAX((uint64_t)member_number(properties, "IntervalUSec"), 1));

    /* The least that the daemon can answer for is one step of its window. */
    fprintf(out, "perfstatd is %s on CPUs %s; sample %.0f, over %sthe last %g s%s\n",
            member_text(properties, "State"), member_text(properties, "Cpus"),
            member_number(properties, "SamplesTaken"),
            window.bucket_length > window.interval ? "at most " : "", (double)window.bucket_length / 1e6,
            live ? "; q quits" : "");
    if (!update->of_cgroups) {
        top_print_answer(out, cJSON_GetArrayItem(update->answers, 0));
        return top_print_host(out, update->rows, update->columns, live);
    }

    /* Erasing to the end of a line that fills the screen would take its last character. */
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal);
    return top_print_cgroups(out, update->rows, terminal.ws_col > 0 ? terminal.ws_col - 1u : SIZE_MAX);
}

/* It is written at once and over the old one, which does not flicker. What is below the screen is cut. */
static int draw_update(const Update *update)
{
    CLEANUP(freep) char *text = NULL;
    struct winsize terminal = { 0 };
    size_t size;

    FILE *out = open_memstream(&text, &size);
    if (!out)
        return -ENOMEM;
    int r = print_update(out, update, true);
    if (fclose(out) != 0)
        return -ENOMEM;
    if (r < 0)
        return r;

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal);
    unsigned height = terminal.ws_row > 0 ? terminal.ws_row : UINT_MAX;
    char *rest = text;

    fputs("\033[H", stdout);
    for (unsigned row = 0; rest && row < height; row++)
        printf("%s%s\033[K", row > 0 ? "\n" : "", strsep(&rest, "\n"));
    fputs("\033[J", stdout);
    return 0;
}

static int print_update_json(const Update *update)
{
    if (update->of_cgroups)
        return top_print_cgroups_json(update->rows);

    int r = print_json_items(update->rows);
    return r < 0 ? r : print_json_items(update->columns);
}

/* Returns how many milliseconds to wait before the next update. */
static int show_once(const Invocation *invocation, sd_bus *bus, bool live)
{
    CLEANUP(update_done) Update update = { .of_cgroups = invocation_flag(invocation, "cgroups") != NULL };

    int r = update_fetch(&update, bus, invocation->error);
    if (r < 0)
        return r;

    if (invocation->json)
        r = print_update_json(&update);
    else
        r = live ? draw_update(&update) : print_update(stdout, &update, false);
    fflush(stdout);
    if (r < 0)
        return r;

    double interval_ms = member_number(update.properties, "IntervalUSec") / 1000;
    return (int)fmin(fmax(interval_ms, SHORTEST_DELAY_MS), LONGEST_DELAY_MS);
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

    int r = invocation_number(invocation, "count", 1, UINT64_MAX, &count);
    if (r < 0)
        return r;
    r = client_connect(&bus, invocation);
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
