/* perfstatctl why: what holds the host, a cgroup, a process or a command back. */
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/common/log.h"
#include "daemon/ctl/output.h"
#include "daemon/ctl/wait.h"
#include "daemon/ctl/why/inquiry.h"

#define LEAST_DURATION (5 * SECOND)
#define LOOK_PERIOD (200 * MILLISECOND)

static void inquiry_done(Inquiry *inquiry)
{
    if (inquiry->scheduler)
        inquiry->scheduler->source.kind->free(&inquiry->scheduler->source);
    counting_done(&inquiry->counting);
    child_done(&inquiry->child);
    process_close(&inquiry->process);
    task_times_done(&inquiry->task_times);
    plan_unref(inquiry->tree);
    arena_done(&inquiry->arena);
}

void inquiry_wait(Inquiry *inquiry, uint64_t deadline)
{
    Source *scheduler = &inquiry->scheduler->source;
    sigset_t signals = ending_signals();

    if (inquiry->has_command && !inquiry->child_has_started) {
        inquiry->child_has_started = true;
        inquiry->is_over = !child_start(&inquiry->child);
    }
    for (uint64_t now; !inquiry->is_over && (now = monotonic_now()) < deadline;) {
        uint64_t wake = counting_attend(&inquiry->counting, MIN(deadline, now + LOOK_PERIOD));

        inquiry->is_over =
            inquiry->has_command ? child_wait(&inquiry->child, wake) : signal_wait(&signals, wake, NULL);
        if (monotonic_now() < MIN(deadline, inquiry->next_look))
            continue;
        inquiry->next_look = monotonic_now() + LOOK_PERIOD;
        if (scheduler->n_wakeups > 0)
            scheduler->kind->attend(scheduler, scheduler->wakeups[0]);
        if (inquiry->process.pid != 0) {
            task_times_look(&inquiry->task_times, &inquiry->process);
            inquiry->is_over |= process_has_exited(&inquiry->process);
        }
    }
}

static int choose_cgroup(Inquiry *inquiry, const char *typed, Targets *targets, Error *error)
{
    int r = cgroup_path_parse(&inquiry->arena, inquiry->settings, typed, &inquiry->cgroup, error);
    if (r < 0)
        return r;
    const char *target = shell_words(
        &inquiry->arena, "-a -G", (const char *[]){ inquiry->cgroup[1] ? inquiry->cgroup + 1 : "/", NULL });
    inquiry->subject = (Subject){ .kind = SUBJECT_CGROUP, .name = inquiry->cgroup };
    inquiry->wording.perf_target = target ? arena_printf(&inquiry->arena, "%s -- sleep 10", target) : NULL;
    return array_push(&inquiry->arena, &targets->cgroups, inquiry->cgroup);
}

static int choose_process(Inquiry *inquiry, const Invocation *invocation, Targets *targets)
{
    char **command = invocation_command(invocation), cgroup[PATH_MAX] = "/";
    ThreadFacts facts = { .comm = "" };
    pid_t pid = 0;

    int r = command ? child_prepare(&inquiry->child, command, invocation->error)
                    : pid_parse(invocation->pid, &pid, invocation->error);
    if (r >= 0)
        r = process_open(&inquiry->process, pid = pid ?: inquiry->child.pid, invocation->error);
    if (r < 0)
        return r;

    thread_read_facts((ThreadId){ pid, pid }, &facts);
    process_read_cgroup(pid, "", cgroup);
    inquiry->has_command = command != NULL;
    inquiry->cgroup = arena_strdup(&inquiry->arena, cgroup);
    inquiry->subject =
        (Subject){ .kind = SUBJECT_PROCESS, .pid = pid, .name = arena_strdup(&inquiry->arena, facts.comm) };
    inquiry->wording.title = command ? "The command" : NULL;
    inquiry->wording.perf_target = command ? shell_words(&inquiry->arena, "--", (const char *const *)command)
                                           : arena_printf(&inquiry->arena, "-p %d -- sleep 10", pid);
    targets->with_descendants = true;
    return inquiry->cgroup ? array_push(&inquiry->arena, &targets->tasks, (size_t)pid) : -ENOMEM;
}

static int choose_subject(Inquiry *inquiry, const Invocation *invocation)
{
    Targets targets = { 0 };
    int r = 0;

    if (invocation->cgroup_list.n + invocation->pids.n + (invocation_command(invocation) != NULL) > 1)
        return error_set(invocation->error, -EINVAL, "why takes one of --cgroup PATH, -p PID and -- COMMAND");
    inquiry->wording.perf_target = "-a -- sleep 10";
    if (invocation->cgroup_list.n > 0)
        r = choose_cgroup(inquiry, invocation->cgroup_list.items[0], &targets, invocation->error);
    else if (invocation->pid || invocation_command(invocation))
        r = choose_process(inquiry, invocation, &targets);
    if (r >= 0 && !inquiry->wording.perf_target)
        r = -ENOMEM;
    return r < 0 ? r : counting_prepare(&inquiry->counting, inquiry->settings, &targets, invocation->error);
}

/* BPF sees the host's pids, so from another namespace it cannot be told which process is meant. */
static bool has_hosts_pids(void)
{
    const ino_t initial_namespace = 0xeffffffc;
    struct stat status;

    return stat("/proc/self/ns/pid", &status) < 0 || status.st_ino == initial_namespace;
}

static int watch_delays(Inquiry *inquiry)
{
    SourceSetup setup = {
        .plan = inquiry->tree,
        .options = { .interval = 1, .window = 1 },
        .measures_waiting = true,
        .cgroups = &inquiry->counting.selection,
    };

    inquiry->scheduler = scheduler_new();
    if (!inquiry->scheduler)
        return -ENOMEM;
    inquiry->scheduler->process = inquiry->process.pid;
    if (inquiry->process.pid != 0 && !has_hosts_pids())
        inquiry->scheduler->without_bpf = "this is a pid namespace of its own";
    return inquiry->scheduler->source.kind->start(&inquiry->scheduler->source, &setup);
}

static Amount amount_of(Delay delay)
{
    return (Amount){ .total = delay.total, .recent = delay.recent, .has_gap = delay_has_gap(delay) };
}

static int add_columns(Frame *frame, const DelayRow *row, const Quotas *quotas, bool has_bpf)
{
    static Column columns[] = { { .name = COLUMN_WAITING },  { .name = COLUMN_THROTTLED },
                                { .name = COLUMN_PRESSURE }, { .name = COLUMN_STEAL },
                                { .name = COLUMN_RUNNING },  { .name = COLUMN_DISPLACED },
                                { .name = COLUMN_HELD } };
    ColumnValue *values = arena_new(&frame->arena, ColumnValue, ELEMENTS(columns));
    Part held = { .key.labels = { arena_strdup(&frame->arena, quotas->holder),
                                  arena_printf(&frame->arena, "%g", quotas->cpus) },
                  .amount = amount_of(row->delays[DELAY_THROTTLED]) };

    if (!values || !held.key.labels[HELD_HOLDER] || !held.key.labels[HELD_QUOTA])
        return -ENOMEM;
    ColumnValue *running = &values[N_DELAYS], *displaced = running + 1;
    frame->columns.columns.items = columns;
    frame->columns.columns.n = ELEMENTS(columns);
    for (DelayKind kind = 0; kind < N_DELAYS; kind++)
        values[kind].amount = amount_of(row->delays[kind]);
    running->amount = amount_of((Delay){ 0, row->running });
    displaced->amount.recent = has_bpf ? 0 : NAN;
    FOR_EACH(culprit, row->culprits) {
        Part part = { .key.labels = { culprit->name, "" }, .amount = amount_of(culprit->waiting) };

        displaced->amount.recent += culprit->waiting.recent;
        if (array_push(&frame->arena, &displaced->breakdown, part) < 0)
            return -ENOMEM;
    }
    if (array_push(&frame->arena, &displaced[1].breakdown, held) < 0)
        return -ENOMEM;
    return array_push(&frame->arena, &frame->columns.rows,
                      (ColumnRow){ row->subject, row->duration, values });
}

static int judge_delays(Inquiry *inquiry, Frame *frame, double cgroup_time_before)
{
    Scheduler *scheduler = inquiry->scheduler;
    const Child *child = &inquiry->child;

    scheduler->source.kind->read(&scheduler->source);
    int r = scheduler->source.kind->report(&scheduler->source, frame);
    if (r < 0)
        return r;

    DelayRow *row = &frame->delays.items[frame->delays.n - 1];
    double running = row->running;
    if (inquiry->process.pid != 0) {
        double reaped =
            child_cpu_time(child, child->usage.ru_utime) + child_cpu_time(child, child->usage.ru_stime);

        running = inquiry->task_times.running;
        if (child->ended_at != 0)
            running = fmax(running, reaped);
        if (!scheduler->waits)
            row->delays[DELAY_WAITING] = inquiry->task_times.waiting;
    } else if (inquiry->cgroup) {
        running = cgroup_read_cpu_time(&scheduler->mount, inquiry->cgroup) - cgroup_time_before;
        if (isnan(running) || row->subject.kind != SUBJECT_CGROUP)
            return -ENOENT;
        if (!time_is_possible(running, row->duration, scheduler->n_possible_cpus))
            running = NAN;
    }
    row->running = running;

    Quotas quotas = { .holder = "" };
    r = add_columns(frame, frame->delays.items, &quotas, scheduler->waits);
    if (r < 0 || !inquiry->cgroup)
        return r;
    quotas_read(&quotas, &scheduler->mount, inquiry->cgroup, inquiry->process.pid);
    return add_columns(frame, row, &quotas, scheduler->waits);
}

static int inquire(Inquiry *inquiry, Frame *frame, Error *error)
{
    const char *cgroup = inquiry->cgroup;
    bool is_host = !cgroup;

    int r =
        machine_survey_tree(&inquiry->counting.machine, inquiry->settings, !is_host, &inquiry->tree, error)
            ?: watch_delays(inquiry);
    if (r < 0)
        return r;

    uint64_t began = monotonic_now();
    double cgroup_time = is_host ? NAN : cgroup_read_cpu_time(&inquiry->scheduler->mount, cgroup);
    if (inquiry->process.pid != 0)
        task_times_look(&inquiry->task_times, &inquiry->process);
    r = inquiry_descend(inquiry);
    if (r < 0)
        return r;
    inquiry_wait(inquiry, began + LEAST_DURATION);

    r = judge_delays(inquiry, frame, cgroup_time);
    return r == -ENOENT ? error_set(error, r, "the cgroup %s has been removed", cgroup) : r;
}

int command_why(Invocation *invocation)
{
    CLEANUP(inquiry_done)
    Inquiry inquiry = { .settings = invocation->settings, .child = NO_CHILD, .process = NO_PROCESS };
    CLEANUP(frame_unrefp) Frame *frame = frame_new(&(FrameRequest){ .length = WHOLE_WINDOW, .delays = true });
    sigset_t signals = ending_signals();

    /* The tree is the catalog's, whatever the daemon is set to measure. */
    inquiry.settings->defined.n = 0;
    inquiry.settings->drilldown = inquiry.settings->thresholds = false;
    if (invocation->cgroup_list.n + invocation->pids.n > 0 || invocation_command(invocation))
        settings_cover_all_cpus(inquiry.settings);

    int r = frame ? choose_subject(&inquiry, invocation) : -ENOMEM;
    if (r < 0)
        return r;
    sigprocmask(SIG_BLOCK, &signals, NULL);
    r = inquire(&inquiry, frame, invocation->error);
    if (r < 0 || inquiry.child.has_failed)
        return r < 0 ? r : inquiry.child.status;

    Answer answer = { .frame = frame,
                      .cgroup = inquiry.cgroup,
                      .diagnosis = diagnose_with_topdown(frame, &inquiry.subject, &inquiry.topdown) };
    r = diagnosis_explain(&answer.diagnosis, &inquiry.wording, &inquiry.arena, &answer.explanation);
    if (r >= 0)
        r = invocation->json ? answer_print_json(&answer) : answer_print(&answer);
    if (r >= 0 && fflush(stdout) != 0)
        r = negative_errno();
    if (inquiry.child.pid != 0)
        log_info("the command goes on, and is waited for");
    child_wait(&inquiry.child, UINT64_MAX);
    return r < 0 ? r : inquiry.child.status;
}
