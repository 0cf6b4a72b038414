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

int inquiry_note_blind_spot(Inquiry *inquiry, const char *what, const char *why)
{
    const char *text = arena_printf(&inquiry->arena, "%s, because %s", what, why);

    return text ? array_push(&inquiry->arena, &inquiry->findings.blind_spots, text) : -ENOMEM;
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
    Findings *findings = &inquiry->findings;

    int r = cgroup_path_parse(&inquiry->arena, inquiry->settings, typed, &findings->cgroup, error);
    if (r < 0)
        return r;
    const char *target = shell_words(
        &inquiry->arena, "-a -G", (const char *[]){ findings->cgroup[1] ? findings->cgroup + 1 : "/", NULL });
    findings->title = findings->cgroup;
    findings->perf_target = target ? arena_printf(&inquiry->arena, "%s -- sleep 10", target) : NULL;
    return array_push(&inquiry->arena, &targets->cgroups, findings->cgroup);
}

static int choose_process(Inquiry *inquiry, const Invocation *invocation, Targets *targets)
{
    char **command = invocation_command(invocation), cgroup[PATH_MAX] = "/";
    Findings *findings = &inquiry->findings;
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
    findings->cgroup = arena_strdup(&inquiry->arena, cgroup);
    findings->title =
        command ? "The command" : arena_printf(&inquiry->arena, "Process %d (%s)", pid, facts.comm);
    findings->perf_target = command ? shell_words(&inquiry->arena, "--", (const char *const *)command)
                                    : arena_printf(&inquiry->arena, "-p %d -- sleep 10", pid);
    targets->with_descendants = true;
    return findings->cgroup ? array_push(&inquiry->arena, &targets->tasks, (size_t)pid) : -ENOMEM;
}

static int choose_subject(Inquiry *inquiry, const Invocation *invocation)
{
    Findings *findings = &inquiry->findings;
    Targets targets = { 0 };
    int r = 0;

    if (invocation->cgroup_list.n + invocation->pids.n + (invocation_command(invocation) != NULL) > 1)
        return error_set(invocation->error, -EINVAL, "why takes one of --cgroup PATH, -p PID and -- COMMAND");
    findings->title = "The host";
    findings->perf_target = "-a -- sleep 10";
    if (invocation->cgroup_list.n > 0)
        r = choose_cgroup(inquiry, invocation->cgroup_list.items[0], &targets, invocation->error);
    else if (invocation->pid || invocation_command(invocation))
        r = choose_process(inquiry, invocation, &targets);
    if (r >= 0 && (!findings->title || !findings->perf_target))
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
    int r = inquiry->scheduler->source.kind->start(&inquiry->scheduler->source, &setup);
    if (r < 0 || inquiry->scheduler->waits)
        return r;
    return inquiry_note_blind_spot(inquiry, "who runs while it waits",
                                   inquiry->scheduler->bpf_refusal.message);
}

static int judge_delays(Inquiry *inquiry, Frame *frame, double cgroup_time_before)
{
    Findings *findings = &inquiry->findings;
    Scheduler *scheduler = inquiry->scheduler;
    const Child *child = &inquiry->child;

    scheduler->source.kind->read(&scheduler->source);
    int r = scheduler->source.kind->report(&scheduler->source, frame);
    if (r < 0)
        return r;
    findings->delays = frame->delays.items[frame->delays.n - 1];

    DelayRow *row = &findings->delays;
    double running = row->running;
    if (inquiry->process.pid != 0) {
        double reaped =
            child_cpu_time(child, child->usage.ru_utime) + child_cpu_time(child, child->usage.ru_stime);

        running = inquiry->task_times.running;
        if (child->ended_at != 0)
            running = fmax(running, reaped);
        if (!scheduler->waits)
            row->delays[DELAY_WAITING] = inquiry->task_times.waiting;
    } else if (findings->cgroup) {
        running = cgroup_read_cpu_time(&scheduler->mount, findings->cgroup) - cgroup_time_before;
        if (isnan(running) || row->subject.kind != SUBJECT_CGROUP)
            return -ENOENT;
        if (!time_is_possible(running, row->duration, scheduler->n_possible_cpus))
            running = NAN;
    }
    findings->demand =
        demand_of(row, isnan(running) ? NAN : fmax(running, inquiry->least_cpus * row->duration));

    /* Without BPF, steal is known only for the host, and is taken to hit all that runs alike. */
    if (isnan(findings->demand.stolen))
        findings->demand.stolen =
            findings->demand.running * demand_of(frame->delays.items, frame->delays.items->running).stolen;
    if (findings->cgroup)
        quotas_read(&findings->quotas, &scheduler->mount, findings->cgroup, inquiry->process.pid);
    if (isnan(running) || delays_have_gap(row) ||
        (!scheduler->waits && delay_has_gap(frame->delays.items->delays[DELAY_STOLEN])))
        return inquiry_note_blind_spot(
            inquiry, "a part of its time",
            "the kernel's figure is missing or cannot be true, as after a live migration");
    if (isnan(row->delays[DELAY_WAITING].recent) && isnan(row->delays[DELAY_PRESSURE].recent))
        return inquiry_note_blind_spot(inquiry, "waiting for a CPU",
                                       "this kernel has no pressure files (boot with psi=1)");
    return 0;
}

static int inquire(Inquiry *inquiry, Frame *frame, Error *error)
{
    const char *cgroup = inquiry->findings.cgroup;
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

    r = invocation->json ? findings_print_json(&inquiry.findings) : findings_print(&inquiry.findings);
    if (r >= 0 && fflush(stdout) != 0)
        r = negative_errno();
    if (inquiry.child.pid != 0)
        log_info("the command goes on, and is waited for");
    child_wait(&inquiry.child, UINT64_MAX);
    return r < 0 ? r : inquiry.child.status;
}
