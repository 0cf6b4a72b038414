/* perfstatctl stat for a process or a command. */
#include <poll.h>
#include <sys/signalfd.h>

#include "core/kernel/task_kernel.h"
#include "core/source/tasks/tracker.h"
#include "daemon/common/debug_kernel.h"
#include "daemon/common/log.h"
#include "daemon/ctl/child.h"
#include "daemon/ctl/local.h"
#include "daemon/ctl/stat/measure.h"
#include "daemon/ctl/wait.h"

/* New threads are looked for this often, unless that would take more than a twentieth of the time. */
#define THREAD_SEARCH_PERIOD (10 * MILLISECOND)
enum { THREAD_SEARCH_DIVISOR = 20 };

typedef struct Session {
    const Invocation *invocation;
    TaskKernel kernel;
    DescriptorBudget descriptors;
    Plan *plan;
    Child child;
    Tracker *tracker;
    sigset_t signals;
    int signal_fd;
    uint64_t search_period;
    bool warned_of_threads;
} Session;

static void session_done(Session *session)
{
    tracker_free(session->tracker);
    child_done(&session->child);
    closep(&session->signal_fd);
    plan_unref(session->plan);
}

static int make_plan(Session *session, Error *error)
{
    CLEANUP(machine_done) Machine machine = { 0 };
    const Settings *settings = session->invocation->settings;

    int r = machine_read(&machine, &session->kernel.kernel, settings, error);
    if (r >= 0)
        r = machine_plan_task(&machine, settings, &(Strings){ 0 }, &session->plan, error);
    if (r >= 0)
        r = local_check_for_stat(session->plan, error);
    if (r >= 0 && session->kernel.user_only)
        log_info("counting user mode only; the kernel's share needs CAP_PERFMON, or "
                 "kernel.perf_event_paranoid at 1 or less");
    return r;
}

/* With a pid of 0 it is the child that is counted. */
static int attach(Session *session, pid_t pid, Error *error)
{
    const Invocation *invocation = session->invocation;
    size_t limit = raise_descriptor_limit();
    TrackerOptions options = { .kernel = &session->kernel.kernel,
                               .for_totals = &session->descriptors,
                               .for_threads = invocation->per_thread ? &session->descriptors : NULL,
                               .most_threads = SIZE_MAX,
                               .with_children = true,
                               .at_exec = pid == 0,
                               .user_only = session->kernel.user_only };
    /* The shortest of windows has the last interval alone, even if that is cut short. */
    MeterOptions timing = {
        .interval = 1, .window = 1, .unscaled = invocation->no_scale, .keeps_summary = invocation->summary
    };

    session->descriptors.limit = limit - MIN(limit, OTHER_DESCRIPTORS);
    int r = tracker_new(&session->tracker, pid ?: session->child.pid, &options, error);
    if (r >= 0)
        r = tracker_set_plan(session->tracker, session->plan, &timing);
    if (r < 0)
        return r;
    return tracker_attach(session->tracker, error);
}

/* A command decides for itself what a signal means. */
static int listen_for_signals(Session *session)
{
    if (session->child.pid != 0) {
        session->signals = session->child.awaited;
    } else {
        sigemptyset(&session->signals);
        sigaddset(&session->signals, SIGINT);
        sigaddset(&session->signals, SIGTERM);
        sigprocmask(SIG_BLOCK, &session->signals, NULL);
    }
    session->signal_fd = signalfd(-1, &session->signals, SFD_CLOEXEC);
    return session->signal_fd < 0 ? negative_errno() : 0;
}

/* Sleeps until the deadline at the most. True if the measurement is over. */
static bool is_over_by(Session *session, uint64_t deadline)
{
    struct pollfd sources[] = { { session->signal_fd, POLLIN, 0 },
                                { session->tracker->process.pidfd, POLLIN, 0 } };
    uint64_t left = MIN(deadline - MIN(deadline, monotonic_now()), HOUR);

    ppoll(sources, ELEMENTS(sources), &(struct timespec){ (time_t)(left / SECOND), (long)(left % SECOND) },
          NULL);
    if (sources[1].revents != 0)
        return true;
    return session->child.pid != 0 ? child_wait(&session->child, 0) : signal_wait(&session->signals, 0, NULL);
}

static void find_threads(Session *session)
{
    uint64_t before = monotonic_now();

    tracker_find_threads(session->tracker);
    session->search_period = MAX(THREAD_SEARCH_PERIOD, THREAD_SEARCH_DIVISOR * (monotonic_now() - before));
    if (session->tracker->threads.n_left_out > 0 && !session->warned_of_threads) {
        log_warning("some threads cannot be counted one by one, for lack of descriptors or permission");
        session->warned_of_threads = true;
    }
}

/* True if the measurement ends first. */
static bool wait_for_sample(void *context, uint64_t deadline)
{
    Session *session = context;

    for (uint64_t now; (now = monotonic_now()) < deadline;) {
        uint64_t wake = deadline;

        if (session->invocation->per_thread) {
            find_threads(session);
            wake = MIN(deadline, now + session->search_period);
        }
        if (is_over_by(session, wake))
            return true;
    }
    return is_over_by(session, 0);
}

int stat_task(Invocation *invocation, uint64_t count)
{
    CLEANUP(session_done)
    Session session = { .invocation = invocation,
                        .kernel = task_kernel_make(debug_kernel()),
                        .child = NO_CHILD,
                        .signal_fd = -1 };
    char **command = invocation_command(invocation);
    Error *error = invocation->error;
    pid_t pid = 0;

    /* The child comes first, so that it has the limit on open files that we were given. */
    int r = invocation->pid ? pid_parse(invocation->pid, &pid, error) : 0;
    if (r >= 0 && command)
        r = child_prepare(&session.child, command, error);
    if (r >= 0)
        r = make_plan(&session, error);
    if (r >= 0)
        r = listen_for_signals(&session);
    if (r >= 0)
        r = attach(&session, pid, error);
    if (r < 0)
        return r;
    if (command && !child_start(&session.child))
        return session.child.status;
    tracker_take_name(session.tracker);

    r = measure(&(Measurement){
        .invocation = invocation,
        .source = &session.tracker->source,
        .count = count,
        .prints_last_interval = true,
        .wait = wait_for_sample,
        .n_turns = 1,
        .context = &session,
    });
    tracker_detach(session.tracker);
    child_wait(&session.child, UINT64_MAX);
    if (r >= 0 || (command && r == -EPIPE))
        return session.child.status;
    int own_status = log_exit_status(r, error);
    return session.child.status ?: own_status;
}
