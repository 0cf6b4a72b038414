#include "daemon/ctl/stat/run.h"

#include <poll.h>
#include <sys/signalfd.h>

#include "core/base/pace.h"
#include "daemon/common/cadence.h"
#include "daemon/common/log.h"
#include "daemon/ctl/child.h"
#include "daemon/ctl/local.h"
#include "daemon/ctl/wait.h"

/* New threads are looked for this often, unless that would take too much of a CPU. */
#define THREAD_SEARCH_PERIOD (10 * MILLISECOND)

#define TURN (20 * MILLISECOND)               /* under a counter budget, where there is no interval */
#define THREAD_EXIT_PERIOD (50 * MILLISECOND) /* nothing wakes us when a single thread ends */

typedef struct Run {
    Runner *runner;
    const Request *request;
    Counting *counting;
    Child child;
    bool has_command, has_timed_out, has_warned_of_threads;
    Process *processes; /* of -p */
    size_t n_processes;
    sigset_t signals;
    int signal_fd;
    Pace search_pace;
    uint64_t started_at, sampled_at, ends_at;
} Run;

static void run_done(Run *run)
{
    counting_stop(run->counting);
    child_done(&run->child);
    for (size_t i = 0; i < run->n_processes; i++)
        process_close(&run->processes[i]);
    free(run->processes);
    closep(&run->signal_fd);
}

int runner_prepare(Runner *runner, Plan **plan)
{
    const Request *request = runner->request;
    sigset_t signals = ending_signals();

    child_save_surroundings();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int r = counting_prepare(&runner->counting, request->settings, &request->targets, runner->error)
                ?: counting_plan(&runner->counting, request->settings, plan, runner->error);
    if (r < 0)
        return r;

    /* Scripts that read perf's formats expect the command to run, and "<not supported>". */
    r = local_check_for_stat(counting_plan_of_tables(*plan), runner->error);
    if (r < 0 && !(r == -ENODEV && (format_is_perfs(request->format) || request->times.n > 0)))
        return r;
    runner->error->message[0] = '\0';
    if (runner->counting.kernel.user_only)
        log_info("counting user mode only; the kernel's share needs CAP_PERFMON, or "
                 "kernel.perf_event_paranoid at 1 or less");
    return 0;
}

void runner_done(Runner *runner)
{
    counting_done(&runner->counting);
}

static int open_processes(Run *run, Error *error)
{
    const Targets *targets = &run->request->targets;

    if (run->request->counts_command || targets->are_threads)
        return 0;
    run->processes = calloc(targets->tasks.n + 1, sizeof(*run->processes));
    int r = run->processes ? 0 : -ENOMEM;
    while (r == 0 && run->n_processes < targets->tasks.n) {
        Process *process = &run->processes[run->n_processes];

        *process = NO_PROCESS;
        r = process_open(process, (pid_t)targets->tasks.items[run->n_processes++], error);
    }
    return r;
}

/* A command decides for itself what a signal means. */
static int listen_for_signals(Run *run)
{
    run->signals = run->has_command ? run->child.awaited : ending_signals();
    run->signal_fd = signalfd(-1, &run->signals, SFD_CLOEXEC);
    return run->signal_fd < 0 ? negative_errno() : 0;
}

/* Whether all of those that -p or -t names are gone. If not, it may set a descriptor to wait for. */
static bool tasks_have_ended(const Run *run, int *pidfd)
{
    const Targets *targets = &run->request->targets;
    ThreadFacts facts;

    for (size_t i = 0; i < run->n_processes; i++)
        if (!process_has_exited(&run->processes[i])) {
            *pidfd = run->processes[i].pidfd;
            return false;
        }
    for (size_t i = 0; targets->are_threads && i < targets->tasks.n; i++) {
        pid_t tid = (pid_t)targets->tasks.items[i];

        if (thread_read_facts((ThreadId){ tid, tid }, &facts) == 0 && !facts.has_exited)
            return false;
    }
    return run->n_processes > 0 || targets->are_threads;
}

/* Returns when to look again. */
static uint64_t find_threads(Run *run)
{
    uint64_t before = monotonic_now();

    tracker_find_threads(run->counting->tracker);
    if (run->counting->tracker->threads.n_left_out > 0 && !run->has_warned_of_threads) {
        log_warning("some threads cannot be counted one by one, for lack of descriptors or permission");
        run->has_warned_of_threads = true;
    }
    return before + MAX(THREAD_SEARCH_PERIOD, pace_next(&run->search_pace, monotonic_now() - before));
}

/* True if the measurement is over by the deadline. */
static bool wait_until(Run *run, uint64_t deadline)
{
    for (;;) {
        struct pollfd sources[] = { { run->signal_fd, POLLIN, 0 }, { -1, POLLIN, 0 } };
        uint64_t now = monotonic_now();

        if (run->has_command ? child_wait(&run->child, 0) : signal_wait(&run->signals, 0, NULL))
            return true;
        run->has_timed_out = now >= run->ends_at;
        if (run->has_timed_out || tasks_have_ended(run, &sources[1].fd))
            return true;
        if (now >= deadline)
            return false;

        uint64_t wake = counting_attend(run->counting, MIN(MIN(deadline, run->ends_at), now + HOUR));
        if (run->request->targets.per_thread)
            wake = MIN(wake, find_threads(run));
        if (run->request->targets.are_threads)
            wake = MIN(wake, now + THREAD_EXIT_PERIOD);
        uint64_t left = wake - MIN(wake, monotonic_now());
        ppoll(sources, ELEMENTS(sources),
              &(struct timespec){ (time_t)(left / SECOND), (long)(left % SECOND) }, NULL);
    }
}

static int take_figures(Run *run, bool is_interval, Figures *figures)
{
    const Child *child = &run->child;
    bool has_usage = !is_interval && run->has_command && child->pid == 0;

    int r = counting_report(run->counting, is_interval ? WHOLE_WINDOW : WHOLE_RUN, run->request->scopes,
                            &figures->frame);
    if (r < 0)
        return r;

    uint64_t began = is_interval ? run->sampled_at : run->started_at;
    run->sampled_at = figures->frame->tables.items[0]->sampled_at;
    figures->time = (double)(run->sampled_at - run->started_at) / SECOND;
    figures->is_interval = is_interval;
    figures->is_summary = !is_interval && run->request->summary;
    figures->times[TIME_ELAPSED] =
        (double)(has_usage && run->request->delay == 0 ? child->ended_at - child->started_at
                                                       : run->sampled_at - began) /
        SECOND;
    figures->times[TIME_USER] = has_usage ? child_cpu_time(child, child->usage.ru_utime) : NAN;
    figures->times[TIME_SYSTEM] = has_usage ? child_cpu_time(child, child->usage.ru_stime) : NAN;
    return figures_list(figures, run->request);
}

static int print_interval(Run *run)
{
    CLEANUP(figures_done) Figures figures = { 0 };

    return take_figures(run, true, &figures) ?: run->runner->print_interval(run->runner->context, &figures);
}

static int measure(Run *run)
{
    Engine *engine = run->counting->engine;
    unsigned n_turns = engine ? engine_turns(engine) : 1;
    uint64_t period = run->request->interval ?: n_turns > 1 ? n_turns * TURN : HOUR;
    Cadence cadence = { 0 };
    bool is_over = false;

    cadence_start(&cadence, run->started_at, period, period, n_turns);
    for (uint64_t printed = 0; printed < run->request->count && !is_over;) {
        is_over = wait_until(run, cadence_deadline(&cadence));
        bool sample_is_due = is_over || cadence_advance(&cadence, monotonic_now());

        if (sample_is_due)
            counting_sample(run->counting);
        if (engine)
            engine_next_turn(engine);
        if (!sample_is_due || run->request->interval == 0)
            continue;

        printed++;
        int r = print_interval(run);
        if (r < 0)
            return r;

        /* On the grid, a late sample would make the next interval a short one. */
        if (run->sampled_at > cadence.start + period / 20)
            cadence_start(&cadence, run->sampled_at, period, period, n_turns);
    }
    return 0;
}

/* Before its first sample, a source gives the time of its baseline. */
static int find_start(Run *run)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;

    int r = counting_report(run->counting, WHOLE_WINDOW, SCOPE_BIT(SCOPE_SYSTEM), &frame);
    if (r == 0)
        run->started_at = run->sampled_at = frame->tables.items[0]->sampled_at;
    return r;
}

/* Tasks get their counters before any delay, so that their children inherit them. */
static int start(Run *run, const Plan *plan, Error *error)
{
    const Request *request = run->request;
    bool starts_late = request->delay > 0 && request->targets.tasks.n == 0;

    /* The shortest of windows has the last interval alone, even if that is cut short. */
    MeterOptions options = { .interval = 1,
                             .window = 1,
                             .unscaled = request->unscaled,
                             .keeps_summary = request->summary || request->interval == 0 };
    int r = starts_late ? 0 : counting_start(run->counting, plan, &options, error);
    if (r < 0 || (run->has_command && !child_start(&run->child)))
        return r;

    /* A brief command may have ended already, and its name is lost once it has been waited for. */
    if (run->counting->tracker) {
        tracker_take_name(run->counting->tracker);
        tracker_find_threads(run->counting->tracker);
    }

    if (request->delay > 0) {
        wait_until(run, monotonic_now() + request->delay);
        r = starts_late ? counting_start(run->counting, plan, &options, error)
                        : tracker_reset(run->counting->tracker);
    }
    if (request->timeout > 0)
        run->ends_at = monotonic_now() + request->timeout;
    return r < 0 ? r : find_start(run);
}

static int run_command(Runner *runner, const Plan *plan, char **command, Figures *total)
{
    const Request *request = runner->request;
    CLEANUP(run_done)
    Run run = { runner,          request,         &runner->counting,    NO_CHILD,
                command != NULL, .signal_fd = -1, .ends_at = UINT64_MAX };

    run.child.is_quiet = runner->is_quiet;
    int r = command ? child_prepare(&run.child, command, runner->error) : 0;
    if (request->counts_command)
        run.counting->targets.tasks.items[0] = (size_t)run.child.pid;
    r = r ?: open_processes(&run, runner->error) ?: listen_for_signals(&run) ?: start(&run, plan, runner->error);
    if (r < 0)
        return r;
    if (!run.child.has_failed)
        r = measure(&run);

    /* As with perf, a command may take its time over the signal, or ignore it. */
    runner->has_timed_out = run.has_timed_out && run.child.pid != 0;
    if (runner->has_timed_out) {
        if (request->format == FORMAT_PEOPLE)
            log_warning("--timeout has cut the run short; sending SIGTERM to %s", run.child.name);
        kill(run.child.pid, SIGTERM);
        child_wait(&run.child, UINT64_MAX);
    }
    if (r == 0 && !run.child.has_failed && (request->interval == 0 || request->summary))
        r = take_figures(&run, false, total);
    counting_stop(run.counting);
    child_wait(&run.child, UINT64_MAX);
    runner->status = run.has_timed_out && run.child.status == 128 + SIGTERM ? 0 : run.child.status;
    runner->has_failed = run.child.has_failed;
    runner->was_interrupted |= run.child.was_interrupted;
    return r;
}

static int run_hook(Runner *runner, const char *flag, const char *script)
{
    CLEANUP(child_done) Child child = NO_CHILD;

    if (!script || runner->has_failed)
        return 0;
    child.is_quiet = runner->is_quiet;
    int r = child_prepare(&child, (char *[]){ "sh", "-c", (char *)script, NULL }, runner->error);
    if (r < 0)
        return r;
    child_start(&child);
    child_wait(&child, UINT64_MAX);
    runner->was_interrupted |= child.was_interrupted;
    if (child.status != 0) {
        log_error("the command of %s has ended with status %d", flag, child.status);
        runner->status = child.status;
        runner->has_failed = true;
    }
    return 0;
}

int runner_run(Runner *runner, const Plan *plan, char **command, Figures *total)
{
    int r = run_hook(runner, "--pre", runner->request->pre);

    if (r == 0 && !runner->has_failed)
        r = run_command(runner, plan, command, total);
    return r ?: run_hook(runner, "--post", runner->request->post);
}

void show_progress(size_t done, size_t n)
{
    if (!isatty(STDERR_FILENO))
        return;
    if (n > 0)
        fprintf(stderr, "\033[Krun %zu of %zu\r", done + 1, n);
    else
        fputs("\033[K", stderr);
}
