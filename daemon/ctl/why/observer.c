#include "daemon/ctl/why/observer.h"

#include <sys/signalfd.h>

#include "daemon/common/debug_kernel.h"
#include "daemon/ctl/wait.h"

/*
 * Without BPF, what a thread has waited since the last sample is lost when it ends. So the time between two
 * samples is a small part of the time so far, within these bounds.
 */
#define SHORTEST_PERIOD (5 * MILLISECOND)
#define LONGEST_PERIOD (200 * MILLISECOND)
enum { PERIODS_SO_FAR = 8 };

/* BPF loses nothing between samples. They only have to take the baselines of limits early on. */
#define SHORTEST_PERIOD_WITH_BPF (100 * MILLISECOND)
#define LONGEST_PERIOD_WITH_BPF (500 * MILLISECOND)

void observer_done(Observer *observer)
{
    session_free(observer->columns);
    counting_done(&observer->counting);
    child_done(&observer->child);
    process_close(&observer->process);
    closep(&observer->signal_fd);
    arena_done(&observer->arena);
}

static int listen_for_signals(Observer *observer)
{
    sigset_t signals = observer->has_command ? observer->child.awaited : ending_signals();

    sigprocmask(SIG_BLOCK, &signals, NULL);
    observer->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    return observer->signal_fd < 0 ? negative_errno() : 0;
}

/* Such a plan still says which CPUs are measured, and whether BPF may be used. */
static int plan_without_counters(Observer *observer, const Settings *settings, Plan **out, Error *error)
{
    Settings nothing = *settings;

    nothing.metrics = (Strings){ 0 };
    nothing.events = (Strings){ 0 };
    nothing.cgroups.match = (Strings){ 0 };
    return machine_plan_host(&observer->counting.machine, &nothing, out, error);
}

int observer_start(Observer *observer, const Settings *settings, Error *error)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;

    int r = plan_without_counters(observer, settings, &plan, error);
    if (r < 0)
        return r;
    if (cpu_set_count(&plan->layout.selected) == 0)
        return error_set(error, -EINVAL, "'cpus' names no CPU that is present");

    SourceSetup setup = {
        .plan = plan,
        .options = { .interval = LONGEST_PERIOD_WITH_BPF,
                     .window = LONGEST_PERIOD_WITH_BPF,
                     .keeps_summary = true },
        .descriptor_limit = raise_descriptor_limit(),
        .measures_waiting = true,
        .process = observer->process.pid,
        .names_processes = true, /* they come from BPF, and whoever may use that can read them anyway */
        .cgroups = &observer->counting.selection,
    };

    r = listen_for_signals(observer);
    if (r < 0)
        return r;
    r = session_new(&observer->columns, &(SessionOptions){ .kernel = debug_kernel() }, error);
    if (r < 0)
        return r;
    r = session_apply(observer->columns, &setup, false, error);
    if (r < 0)
        return r;
    r = session_start(observer->columns);
    if (r < 0)
        return r;

    CLEANUP(frame_unrefp) Frame *frame = NULL;
    r = session_report(observer->columns, &(FrameRequest){ 0 }, &frame);
    if (r < 0)
        return r;
    observer->has_bpf = !frame->health.why_no_culprits;
    return 0;
}

static void schedule_sample(Observer *observer)
{
    uint64_t now = monotonic_now(), so_far = now - observer->started_at;
    uint64_t shortest = observer->has_bpf ? SHORTEST_PERIOD_WITH_BPF : SHORTEST_PERIOD;
    uint64_t longest = observer->has_bpf ? LONGEST_PERIOD_WITH_BPF : LONGEST_PERIOD;
    uint64_t period = MAX(observer->has_bpf ? so_far : so_far / PERIODS_SO_FAR, shortest);

    observer->next_sample_at = now + MIN(period, longest);
    if (observer->duration > 0)
        observer->next_sample_at = MIN(observer->next_sample_at, observer->started_at + observer->duration);
}

static int begin(Observer *observer)
{
    /* The time for which a command was held, while its counters were planned, is not its own. */
    if (observer->has_command) {
        session_reset(observer->columns);
        int r = session_start(observer->columns);
        if (r < 0)
            return r;
    }

    observer->started_at = monotonic_now();
    schedule_sample(observer);
    if (observer->has_command && !child_start(&observer->child))
        observer->is_over = true;
    return 0;
}

static bool has_ended(Observer *observer)
{
    sigset_t signals = ending_signals();

    if (observer->duration > 0 && monotonic_now() - observer->started_at >= observer->duration)
        return true;

    /* A command decides for itself what a signal means. It is not reaped, since its times would go too. */
    if (observer->has_command)
        return child_wait_for_exit(&observer->child, 0);
    if (signal_wait(&signals, 0, NULL))
        return true;
    return observer->process.pid != 0 && process_has_exited(&observer->process);
}

static int sample_columns(Observer *observer)
{
    int r = session_poll(observer->columns, 0, NULL, 0);
    if (r < 0)
        return r;
    session_sample_now(observer->columns);
    schedule_sample(observer);
    return 0;
}

int observer_wait(Observer *observer, uint64_t duration)
{
    Session *session = observer->counting.session ? observer->counting.session : observer->columns;
    const int fds[] = { observer->signal_fd, observer->process.pidfd };

    if (observer->started_at == 0) {
        int r = begin(observer);
        if (r < 0)
            return r;
    }

    uint64_t deadline = monotonic_now() + duration;
    while (!observer->is_over && monotonic_now() < deadline) {
        int r = session_poll(session, MIN(deadline, observer->next_sample_at), fds, ELEMENTS(fds));
        if (r < 0)
            return r;
        session_dispatch(session);

        observer->is_over = has_ended(observer);
        if (observer->is_over || monotonic_now() >= observer->next_sample_at)
            r = sample_columns(observer);
        if (r < 0)
            return r;
    }
    return 0;
}

int observer_finish(Observer *observer, uint64_t least_duration, Frame **out)
{
    uint64_t so_far = observer->started_at > 0 ? monotonic_now() - observer->started_at : 0;

    int r = observer_wait(observer, least_duration - MIN(least_duration, so_far));
    if (r < 0)
        return r;

    /* One that is over has had its last sample at that moment. */
    if (!observer->is_over)
        session_sample_now(observer->columns);

    const FrameRequest request = { .length = WHOLE_RUN, .columns = true, .all_cgroups = true };
    return session_report(observer->columns, &request, out);
}
