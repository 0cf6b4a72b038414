/*
 * fault-driver [--lasting] [--plan-as-one] [--from N] [--every N] [--sabotage KIND] SETTINGS
 * OTHER-SETTINGS STEP...
 *
 * Takes the daemon through a story, once for each allocation and system call in it, and fails that call. With
 * --lasting all later calls fail too, for some samples more. The story then ends, and the daemon has to
 * recover by itself. Steps before a ":" only set the scene. Each run is a process of its own and starts from
 * the beginning: a fork at the fault would share epoll sets, sockets and counters with its parent.
 *
 * Most calls are the planner's. --plan-as-one counts them as one, for plans that other stories make too.
 */
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "config/flags.h"
#include "core/base/duration.h"
#include "core/base/file.h"
#include "core/base/text.h"
#include "daemon/common/log.h"
#include "tests/faults/world.h"

enum {
    MOST_STEPS = 32,
    LASTING_SECONDS = 3,
    RECOVERY_SECONDS = 8,
    HANG_SECONDS = 60,
    MOST_FAILURES = 25,
    EXIT_NO_SUCH_CALL = 77
};

/* What the rehearsal, in which nothing fails, has seen. */
static Buffer right_series[N_VERSIONS], right_answers[MOST_STEPS];

static World world;
static Strings story;
static const char *step = "", *sabotage;

void fail(const char *format, ...)
{
    va_list arguments;

    injector.armed = false;
    printf("call %ld (%s), in '%s': ", injector.fail_at, injector.failed ?: "none", step);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    puts("");
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

static void expect_same(Buffer *seen, Buffer *right, const char *what)
{
    const char *a = buffer_text(seen), *b = buffer_text(right);
    size_t line = 0;

    for (size_t i = 0; a[i] && a[i] == b[i]; i++)
        line = a[i] == '\n' ? i + 1 : line;
    if (!text_equal(a, b))
        fail("%s has '%.*s' in place of '%.*s'", what, (int)strcspn(a + line, "\n"), a + line,
             (int)strcspn(b + line, "\n"), b + line);
}

/* An answer that comes at all has to be the one of the rehearsal. */
static void check_answer(size_t index, bool answered, Buffer *answer)
{
    if (!answered && !injector.failed)
        fail("the request is refused for no reason");
    if (answered && injector.rehearsing) {
        buffer_clear(&right_answers[index]);
        buffer_printf(&right_answers[index], "%s", buffer_text(answer));
    } else if (answered) {
        expect_same(answer, &right_answers[index], "the answer");
    }
}

static void scrape(size_t index, bool gzipped)
{
    CLEANUP(buffer_done) Buffer page = { 0 };
    CLEANUP(buffer_done) Buffer series = { 0 };

    bool answered = client_get(&world, "/metrics", gzipped, &page);
    if (answered && !injector.rehearsing)
        page_check_totals(buffer_text(&page));
    page_list_series(buffer_text(&page), &series);
    if (!page_admits_trouble(buffer_text(&page)))
        check_answer(index, answered, &series);
}

static void view_status_page(void)
{
    CLEANUP(buffer_done) Buffer page = { 0 };

    if (client_get(&world, "/", false, &page) ? !strstr(buffer_text(&page), "</html>") : !injector.failed)
        fail("the status page is not whole");
}

/* The bus answers in real time, and sd-bus may be waiting to try again in ours. */
static void await_bus(void)
{
    enum { MOST_TRIES = 2000 };
    CLEANUP(buffer_done) Buffer answer = { 0 };

    for (int tries = 1; world.manager && world.manager->settings->bus != BUS_NONE; tries++) {
        if (client_call(&world, "ListMetrics", &answer) || (world.injecting && injector.failed))
            return;
        if (tries == MOST_TRIES)
            fail("the daemon does not come to the bus");
        if (tries % 10 == 0 && injector.failed)
            world_pass_second(&world);
    }
}

static void take_step(size_t index)
{
    CLEANUP(buffer_done) Buffer answer = { 0 };

    if (text_equal(step, "start")) {
        world_start(&world);
        await_bus();
    } else if (text_equal(step, "stop")) {
        world_stop(&world);
    } else if (text_equal(step, "reload")) {
        world_reload(&world);
    } else if (text_equal(step, "work")) {
        world_work(&world);
    } else if (text_equal(step, "sample")) {
        world_pass_second(&world);
    } else if (text_equal(step, "scrape") || text_equal(step, "gzip")) {
        scrape(index, text_equal(step, "gzip"));
    } else if (text_equal(step, "status")) {
        view_status_page();
    } else {
        check_answer(index, client_call(&world, step, &answer), &answer);
    }
}

/* What a faulty daemon might do, to show that it would be noticed. */
static void commit_sabotage(void)
{
    static void *volatile block;

    if (text_equal(sabotage, "crash"))
        abort();
    if (text_equal(sabotage, "memory") && (block = malloc(1)))
        block = NULL;
    if (text_equal(sabotage, "descriptor"))
        dup(STDIN_FILENO);
    if (text_equal(sabotage, "total")) {
        session_reset(world.manager->session);
        session_start(world.manager->session);
    }
    if (text_equal(sabotage, "sampling"))
        sd_event_source_set_enabled(world.manager->sampling.loop.timer, SD_EVENT_OFF);
    if (text_equal(sabotage, "series"))
        world.manager->settings->scopes = SCOPE_BIT(SCOPE_SYSTEM);
}

static void inspect(Buffer *series)
{
    CLEANUP(buffer_done) Buffer page = { 0 };

    if (!client_get(&world, "/metrics", false, &page))
        fail("a scrape is refused after the fault has passed");
    if (!injector.rehearsing)
        page_check_totals(buffer_text(&page));
    buffer_clear(series);
    page_list_series(buffer_text(&page), series);
}

/* As a client would that has got no answer. A watch that was granted has to last by itself. */
static void watch_again(void)
{
    CLEANUP(buffer_done) Buffer answer = { 0 };

    if (strings_have(&story, "Watch") && !world.is_watched && !client_call(&world, "Watch", &answer))
        fail("Watch is refused after the fault has passed");
}

static void recover(Buffer *series)
{
    CLEANUP(buffer_done) Buffer health = { 0 };

    if (!world.manager)
        world_start(&world);
    inspect(series);
    await_bus();
    watch_again();
    for (int i = 0; i < RECOVERY_SECONDS; i++) {
        if (world.is_watched)
            world_work(&world); /* a process has gauges only if it runs */
        world_pass_second(&world);
    }
    if (!client_get(&world, "/healthz", false, &health))
        fail("sampling has stopped");
    inspect(series);

    if (!world.told_ready)
        fail("systemd is left waiting for READY=1");
    if (!text_equal(manager_state(world.manager), "running") && !world.manager->failures.reload_failed)
        fail("the daemon stays %s", manager_state(world.manager));
}

static void check_recovery(void)
{
    CLEANUP(buffer_done) Buffer series = { 0 };

    if (sabotage)
        commit_sabotage();
    recover(&series);
    expect_same(&series, &right_series[world.version], "after recovery the page");

    size_t n_states = 0;
    for (size_t i = 0; i < world.n_stored; i++)
        n_states += world.stored[i].is_state;
    if (n_states < 2 || world.n_stored - n_states != session_plan(world.manager->session)->n_descriptors)
        fail("systemd holds %zu states and %zu counters", n_states, world.n_stored - n_states);
}

/* While the trouble lasts the daemon tries again and again, and may say so only once. */
static void endure(void)
{
    off_t start = lseek(STDERR_FILENO, 0, SEEK_END);
    char log[8192] = "", *rest = log;

    for (int i = 0; i < LASTING_SECONDS; i++) {
        world_pass_second(&world);
        if (text_equal(sabotage, "log"))
            fputs("the same again\n", stderr);
    }
    if (pread(STDERR_FILENO, log, sizeof(log) - 1, start) < 0)
        fail("cannot read the log: %m");
    for (const char *line; (line = strsep(&rest, "\n")) && rest;)
        if (text_list_has(rest, '\n', line))
            fail("'%s' is logged again and again", line);
}

static void tell_story(void)
{
    bool in_scene = strings_have(&story, ":");

    for (size_t i = 0; i < story.n && !injector.failed; i++) {
        step = story.items[i];
        world.injecting = !in_scene;
        if (text_equal(step, ":"))
            in_scene = false;
        else
            take_step(i);
    }
    if (injector.failed && injector.lasting)
        endure();
    world.injecting = false;
}

static size_t count_descriptors(void)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    Strings names = { 0 };

    if (file_list(&arena, &names, "/proc/self/fd") < 0)
        fail("cannot count descriptors");
    return names.n;
}

static _Noreturn void run_once(void)
{
    size_t descriptors = count_descriptors();
    long heap = heap_in_use();

    alarm(HANG_SECONDS);
    world_open(&world);
    tell_story();
    if (!injector.failed)
        _exit(EXIT_NO_SUCH_CALL);
    check_recovery();
    world_close(&world);
    if (count_descriptors() > descriptors)
        fail("descriptors have leaked");
    if (heap_in_use() > heap)
        fail("memory has leaked");
    _exit(EXIT_SUCCESS);
}

/* It also lets the libraries fill their caches, which would look like leaks. */
static void rehearse(void)
{
    injector.rehearsing = true;
    for (size_t version = 0; version < N_VERSIONS; version++) {
        world.version = version;
        world_open(&world);
        recover(&right_series[version]);
        world_close(&world);
    }
    world.version = 0;
    world_open(&world);
    tell_story();
    world_close(&world);
    world.version = 0;
    printf("the story has %ld allocations and %ld system calls\n", injector.allocations,
           injector.calls - injector.allocations);
    fflush(stdout);
    injector = (Injector){ .skipped = injector.skipped, .plans_as_one_call = injector.plans_as_one_call };

    /* The daemon has blocked the signals that should end the driver. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Shows the daemon's log if the run fails. Returns its exit status. */
static int run_apart(long call)
{
    char log[8192];
    int status;

    CLEANUP(closep) int file = memfd_create("log", 0);
    pid_t child = fork();
    if (child == 0) {
        if (dup2(file, STDERR_FILENO) < 0)
            fail("cannot make a log: %m");
        closep(&file);
        injector.fail_at = call;
        run_once();
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        fail("cannot run the story: %m");
    if (WIFSIGNALED(status))
        printf("call %ld: %s\n", call,
               WTERMSIG(status) == SIGALRM ? "it hangs" : strsignal(WTERMSIG(status)));
    status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
    if (status != EXIT_SUCCESS && status != EXIT_NO_SUCH_CALL)
        printf("%.*s", (int)MAX(pread(file, log, sizeof(log), 0), 0), log);
    fflush(stdout);
    return status;
}

int main(int argc, char **argv)
{
    static const Flag flags[] = {
        { .name = "lasting" },     { .name = "plan-as-one" },       { "from", .value = "N" },
        { "every", .value = "N" }, { "sabotage", .value = "KIND" }, { 0 },
    };
    static CommandLine line;
    Error error = { "expected two settings files and some steps" };
    uint64_t call, stride, runs = 0, failures = 0;

    if (command_line_parse(&line, argv + 1, (const Flag *[]){ flags, NULL }, SYNTAX_WORDS, &error) < 0 ||
        line.words.n <= N_VERSIONS || line.words.n > MOST_STEPS ||
        text_to_u64(command_line_flag(&line, "every") ?: "1", &stride) < 0 ||
        text_to_u64(command_line_flag(&line, "from") ?: "1", &call) < 0)
        return log_exit_status(-EINVAL, &error);
    sabotage = command_line_flag(&line, "sabotage");
    world = (World){ .files = { line.words.items[0], line.words.items[1] } };
    story = (Strings){ .items = line.words.items + N_VERSIONS, .n = line.words.n - N_VERSIONS };
    backtrace(&(void *){ NULL }, 1); /* its first call loads a library */
    world_prepare(&world);
    injector.plans_as_one_call = command_line_flag(&line, "plan-as-one");
    rehearse();
    injector.lasting = command_line_flag(&line, "lasting");
    injector.traces = true;

    for (int status; failures < MOST_FAILURES && (status = run_apart((long)call)) != EXIT_NO_SUCH_CALL;
         call += stride) {
        runs++;
        failures += status != EXIT_SUCCESS;
    }
    world_finish(&world);
    printf("%ju runs, %ju failed\n", (uintmax_t)runs, (uintmax_t)failures);
    fflush(stdout);

    /* Each run has been checked for leaks. LeakSanitizer would blame us for the dynamic loader's memory. */
    _exit(runs > 0 && failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}
