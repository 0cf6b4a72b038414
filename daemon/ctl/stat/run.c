#include "daemon/ctl/stat/run.h"

#include <sys/signalfd.h>

#include "core/base/pace.h"
#include "daemon/common/log.h"
#include "daemon/ctl/child.h"
#include "daemon/ctl/local.h"
#include "daemon/ctl/wait.h"

/* New threads are looked for this often, unless that would take too much of a CPU. */
#define THREAD_SEARCH_PERIOD (10 * MILLISECOND)

#define THREAD_EXIT_PERIOD (50 * MILLISECOND) /* nothing wakes us when a single thread ends */

/* A sample is late if it comes after its time by more than this part of an interval. */
enum { LATENESS_DIVISOR = 20 };

/* One session of stat, with all that may end it: the command, the tasks, a signal or the timeout. */
typedef struct Measurement {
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
} Measurement;

typedef enum WaitResult { WAIT_IS_OVER, WAIT_HAS_SAMPLED, WAIT_HAS_REACHED_DEADLINE } WaitResult;

static void measurement_done(Measurement *measurement)
{
    counting_stop(measurement->counting);
    child_done(&measurement->child);
    for (size_t i = 0; i < measurement->n_processes; i++)
        process_close(&measurement->processes[i]);
    free(measurement->processes);
    closep(&measurement->signal_fd);
}

int runner_prepare(Runner *runner, Plan **plan)
{
    const Request *request = runner->request;
    sigset_t signals = ending_signals();

    child_save_surroundings();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int r = counting_prepare(&runner->counting, request->settings, &request->targets, runner->error);
    if (r < 0)
        return r;
    r = counting_plan(&runner->counting, request->settings, plan, runner->error);
    if (r < 0)
        return r;

    /* Scripts that read perf's formats expect the command to run, and "<not supported>". */
    bool may_count_nothing = format_is_perfs(request->format) || request->times.n > 0;
    r = local_check_for_stat(counting_plan_of_tables(*plan), runner->error);
    if (r < 0 && !(r == -ENODEV && may_count_nothing))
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

static int open_processes(Measurement *measurement, Error *error)
{
    const Targets *targets = &measurement->request->targets;

    if (measurement->request->counts_command || targets->are_threads)
        return 0;
    measurement->processes = calloc(targets->tasks.n + 1, sizeof(Process));
    if (!measurement->processes)
        return -ENOMEM;

    FOR_EACH(pid, targets->tasks) {
        Process *process = &measurement->processes[measurement->n_processes++];

        *process = NO_PROCESS;
        int r = process_open(process, (pid_t)*pid, error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* A command decides for itself what a signal means. */
static int listen_for_signals(Measurement *measurement)
{
    measurement->signals = measurement->has_command ? measurement->child.awaited : ending_signals();
    measurement->signal_fd = signalfd(-1, &measurement->signals, SFD_CLOEXEC);
    return measurement->signal_fd < 0 ? negative_errno() : 0;
}

/* Whether all of those that -p or -t names are gone. If not, it may set a descriptor to wait for. */
static bool tasks_have_ended(const Measurement *measurement, int *pidfd)
{
    const Targets *targets = &measurement->request->targets;
    ThreadFacts facts;

    for (size_t i = 0; i < measurement->n_processes; i++)
        if (!process_has_exited(&measurement->processes[i])) {
            *pidfd = measurement->processes[i].pidfd;
            return false;
        }
    for (size_t i = 0; targets->are_threads && i < targets->tasks.n; i++) {
        pid_t tid = (pid_t)targets->tasks.items[i];

        if (thread_read_facts((ThreadId){ tid, tid }, &facts) == 0 && !facts.has_exited)
            return false;
    }
    return measurement->n_processes > 0 || targets->are_threads;
}

/* If not, it may set a descriptor to wait for. */
static bool is_over(Measurement *measurement, int *pidfd)
{
    if (measurement->has_command && child_wait(&measurement->child, 0))
        return true;
    if (!measurement->has_command && signal_wait(&measurement->signals, 0, NULL))
        return true;

    measurement->has_timed_out = monotonic_now() >= measurement->ends_at;
    return measurement->has_timed_out || tasks_have_ended(measurement, pidfd);
}

/* Returns when to look again. */
static uint64_t find_threads(Measurement *measurement)
{
    Tracker *tracker = session_tracker(measurement->counting->session);
    uint64_t before = monotonic_now();

    tracker_find_threads(tracker);
    if (tracker->threads.n_left_out > 0 && !measurement->has_warned_of_threads) {
        log_warning("some threads cannot be counted one by one, for lack of descriptors or permission");
        measurement->has_warned_of_threads = true;
    }
    return before + MAX(THREAD_SEARCH_PERIOD, pace_next(&measurement->search_pace, monotonic_now() - before));
}

/* Keeps the session going. Returns a WaitResult, unless it fails. */
static int wait_for_sample(Measurement *measurement, uint64_t deadline)
{
    const Targets *targets = &measurement->request->targets;
    Session *session = measurement->counting->session;

    for (;;) {
        int fds[] = { measurement->signal_fd, -1 };

        /* The end comes first, since it takes a sample of its own. */
        if (is_over(measurement, &fds[1]))
            return WAIT_IS_OVER;
        if (session_dispatch(session).has_sampled)
            return WAIT_HAS_SAMPLED;
        if (monotonic_now() >= deadline)
            return WAIT_HAS_REACHED_DEADLINE;

        uint64_t wake_at = MIN(deadline, measurement->ends_at);
        if (targets->per_thread)
            wake_at = MIN(wake_at, find_threads(measurement));
        if (targets->are_threads)
            wake_at = MIN(wake_at, monotonic_now() + THREAD_EXIT_PERIOD);
        int r = session_poll(session, wake_at, fds, ELEMENTS(fds));
        if (r < 0)
            return r;
    }
}

static int take_figures(Measurement *measurement, bool is_interval, Figures *figures)
{
    const Request *request = measurement->request;
    const Child *child = &measurement->child;

    int r = counting_report(measurement->counting, is_interval ? WHOLE_WINDOW : WHOLE_RUN, request->scopes,
                            &figures->frame);
    if (r < 0)
        return r;

    uint64_t began = is_interval ? measurement->sampled_at : measurement->started_at;
    measurement->sampled_at = figures->frame->tables.items[0]->sampled_at;
    figures->time = (double)(measurement->sampled_at - measurement->started_at) / SECOND;
    figures->is_interval = is_interval;
    figures->is_summary = !is_interval && request->summary;
    figures->times[TIME_ELAPSED] = (double)(measurement->sampled_at - began) / SECOND;
    figures->times[TIME_USER] = figures->times[TIME_SYSTEM] = NAN;

    /* The total of a command that has ended has the command's own times. */
    if (!is_interval && measurement->has_command && child->pid == 0) {
        figures->times[TIME_USER] = child_cpu_time(child, child->usage.ru_utime);
        figures->times[TIME_SYSTEM] = child_cpu_time(child, child->usage.ru_stime);
        if (request->delay == 0)
            figures->times[TIME_ELAPSED] = (double)(child->ended_at - child->started_at) / SECOND;
    }
    return figures_list(figures, request);
}

static int print_interval(Measurement *measurement)
{
    CLEANUP(figures_done) Figures figures = { 0 };
    const Runner *runner = measurement->runner;

    int r = take_figures(measurement, true, &figures);
    if (r < 0)
        return r;
    return runner->print_interval(runner->context, &figures);
}

static int measure(Measurement *measurement)
{
    Session *session = measurement->counting->session;
    uint64_t interval = measurement->request->interval, due_at = measurement->started_at;

    session_schedule(session, measurement->started_at, interval > 0 ? interval : ANY_INTERVAL);
    for (uint64_t n_printed = 0; n_printed < measurement->request->count;) {
        int result = wait_for_sample(measurement, NO_DEADLINE);
        if (result < 0)
            return result;
        if (result == WAIT_IS_OVER) {
            session_sample_now(session);
            return interval > 0 ? print_interval(measurement) : 0;
        }
        if (interval == 0)
            continue;

        int r = print_interval(measurement);
        if (r < 0)
            return r;
        n_printed++;

        /* On the grid, a late sample would make the next interval a short one. */
        due_at += interval;
        if (measurement->sampled_at > due_at + interval / LATENESS_DIVISOR) {
            due_at = measurement->sampled_at;
            session_schedule(session, due_at, interval);
        }
    }
    return 0;
}

/* Before its first sample, a source gives the time of its baseline. */
static int find_start(Measurement *measurement)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;

    int r = counting_report(measurement->counting, WHOLE_WINDOW, SCOPE_BIT(SCOPE_SYSTEM), &frame);
    if (r < 0)
        return r;
    measurement->started_at = measurement->sampled_at = frame->tables.items[0]->sampled_at;
    return 0;
}

static int start_counting(Measurement *measurement, const Plan *plan, Error *error)
{
    const Request *request = measurement->request;

    /* The shortest of windows has the last interval alone, even if that is cut short. */
    MeterOptions options = { .interval = 1,
                             .window = 1,
                             .unscaled = request->unscaled,
                             .keeps_summary = request->summary || request->interval == 0 };
    return counting_start(measurement->counting, plan, &options, error);
}

/* Tasks get their counters before the delay, so that their children inherit them. All else waits. */
static int start_after_delay(Measurement *measurement, const Plan *plan, Error *error)
{
    Tracker *tracker = session_tracker(measurement->counting->session);

    int r = wait_for_sample(measurement, monotonic_now() + measurement->request->delay);
    if (r < 0)
        return r;
    return tracker ? tracker_reset(tracker) : start_counting(measurement, plan, error);
}

static int start(Measurement *measurement, const Plan *plan, Error *error)
{
    const Request *request = measurement->request;

    int r = counting_open(measurement->counting, error);
    if (r < 0)
        return r;

    Tracker *tracker = session_tracker(measurement->counting->session);
    if (tracker || request->delay == 0) {
        r = start_counting(measurement, plan, error);
        if (r < 0)
            return r;
    }
    if (measurement->has_command && !child_start(&measurement->child))
        return 0;

    /* A brief command may have ended already, and its name is lost once it has been waited for. */
    if (tracker) {
        tracker_take_name(tracker);
        tracker_find_threads(tracker);
    }

    if (request->delay > 0) {
        r = start_after_delay(measurement, plan, error);
        if (r < 0)
            return r;
    }
    if (request->timeout > 0)
        measurement->ends_at = monotonic_now() + request->timeout;
    return find_start(measurement);
}

/* The command is held before its exec. */
static int prepare(Measurement *measurement, char **command, Error *error)
{
    if (command) {
        measurement->child.is_quiet = measurement->runner->is_quiet;
        int r = child_prepare(&measurement->child, command, error);
        if (r < 0)
            return r;
    }
    if (measurement->request->counts_command)
        measurement->counting->targets.tasks.items[0] = (size_t)measurement->child.pid;

    int r = open_processes(measurement, error);
    if (r < 0)
        return r;
    return listen_for_signals(measurement);
}

/* As with perf, a command may take its time over the signal, or ignore it. */
static void cut_command_short(Measurement *measurement)
{
    Child *child = &measurement->child;

    if (measurement->request->format == FORMAT_PEOPLE)
        log_warning("--timeout has cut the run short; sending SIGTERM to %s", child->name);
    kill(child->pid, SIGTERM);
    child_wait(child, NO_DEADLINE);
}

static int run_command(Runner *runner, const Plan *plan, char **command, Figures *total)
{
    const Request *request = runner->request;
    CLEANUP(measurement_done)
    Measurement measurement = {
        .runner = runner,
        .request = request,
        .counting = &runner->counting,
        .child = NO_CHILD,
        .has_command = command != NULL,
        .signal_fd = -1,
        .ends_at = NO_DEADLINE,
    };
    Child *child = &measurement.child;

    int r = prepare(&measurement, command, runner->error);
    if (r < 0)
        return r;
    r = start(&measurement, plan, runner->error);
    if (r < 0)
        return r;
    if (!child->has_failed)
        r = measure(&measurement);

    runner->has_timed_out = measurement.has_timed_out && child->pid != 0;
    if (runner->has_timed_out)
        cut_command_short(&measurement);
    if (r == 0 && !child->has_failed && (request->interval == 0 || request->summary))
        r = take_figures(&measurement, false, total);

    counting_stop(measurement.counting);
    child_wait(child, NO_DEADLINE);
    runner->status = measurement.has_timed_out && child->status == 128 + SIGTERM ? 0 : child->status;
    runner->has_failed = child->has_failed;
    runner->was_interrupted |= child->was_interrupted;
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
    if (r < 0 || runner->has_failed)
        return r;

    r = run_command(runner, plan, command, total);
    if (r < 0)
        return r;
    return run_hook(runner, "--post", runner->request->post);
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
