/* perfstatctl why: what holds the host, a cgroup, a process or a command back. */
#include <stdio.h>

#include "core/source/scheduler/files.h"
#include "daemon/common/log.h"
#include "daemon/ctl/command.h"
#include "daemon/ctl/output.h"
#include "daemon/ctl/why/observer.h"
#include "daemon/ctl/why/print.h"

#define USUAL_DURATION (5 * SECOND)
#define SHORTEST_DURATION (100 * MILLISECOND)
#define LONGEST_DURATION (24 * HOUR)

/* What is asked about. Its texts lie in the observer's arena. */
typedef struct Question {
    Subject subject;
    Targets targets;
    Wording wording;
    const char *cgroup; /* the subject, or the one that it is in; NULL for the host */
} Question;

static int choose_cgroup(Question *question, Arena *arena, const Invocation *invocation, const char *typed)
{
    int r = cgroup_path_parse(arena, invocation->settings, typed, &question->cgroup, invocation->error);
    if (r < 0)
        return r;
    question->subject = (Subject){ .kind = SUBJECT_CGROUP, .name = question->cgroup };

    const char *for_perf = text_equal(question->cgroup, "/") ? "/" : question->cgroup + 1;
    const char *flags = shell_words(arena, "-a -G", (const char *[]){ for_perf, NULL });
    if (!flags)
        return -ENOMEM;
    question->wording.perf_target = arena_printf(arena, "%s -- sleep 10", flags);
    if (!question->wording.perf_target)
        return -ENOMEM;
    return array_push(arena, &question->targets.cgroups, question->cgroup);
}

/* The wording has been set. */
static int choose_pid(Question *question, Observer *observer, pid_t pid, Error *error)
{
    Arena *arena = &observer->arena;
    ThreadFacts facts = { .comm = "" };
    char cgroup[PATH_MAX] = "/";

    int r = process_open(&observer->process, pid, error);
    if (r < 0)
        return r;
    thread_read_facts((ThreadId){ pid, pid }, &facts);
    process_read_cgroup(pid, "", cgroup);

    question->subject =
        (Subject){ .kind = SUBJECT_PROCESS, .pid = pid, .name = arena_strdup(arena, facts.comm) };
    question->cgroup = arena_strdup(arena, cgroup);
    if (!question->subject.name || !question->cgroup || !question->wording.perf_target)
        return -ENOMEM;
    question->targets.with_descendants = true;
    return array_push(arena, &question->targets.tasks, (size_t)pid);
}

static int choose_process(Question *question, Observer *observer, const char *typed, Error *error)
{
    pid_t pid;

    int r = pid_parse(typed, &pid, error);
    if (r < 0)
        return r;
    question->wording.perf_target = arena_printf(&observer->arena, "-p %d -- sleep 10", pid);
    return choose_pid(question, observer, pid, error);
}

static int choose_command(Question *question, Observer *observer, char **command, Error *error)
{
    observer->child.adopts_orphans = true; /* so that procfs shows them to be the command's */
    int r = child_prepare(&observer->child, command, error);
    if (r < 0)
        return r;
    observer->has_command = true;
    question->wording.title = "The command";
    question->wording.perf_target = shell_words(&observer->arena, "--", (const char *const *)command);
    return choose_pid(question, observer, observer->child.pid, error);
}

static int choose_subject(Question *question, Observer *observer, const Invocation *invocation)
{
    const char *cgroup = invocation_flag(invocation, "cgroup"), *pid = invocation_flag(invocation, "pid");
    char **command = invocation_command(invocation);

    if ((cgroup && pid) || (command && (cgroup || pid)))
        return error_set(invocation->error, -EINVAL, "why takes one of --cgroup PATH, -p PID and -- COMMAND");
    if (cgroup)
        return choose_cgroup(question, &observer->arena, invocation, cgroup);
    if (pid)
        return choose_process(question, observer, pid, invocation->error);
    if (command)
        return choose_command(question, observer, command, invocation->error);

    question->subject = (Subject){ .kind = SUBJECT_PLACE };
    question->wording.perf_target = "-a -- sleep 10";
    return 0;
}

/* Leaves it at 0 unless the user has said. */
static int choose_duration(const Invocation *invocation, uint64_t *duration)
{
    const char *typed = invocation_flag(invocation, "for");

    if (typed && (duration_parse(typed, duration) < 0 || *duration < SHORTEST_DURATION ||
                  *duration > LONGEST_DURATION))
        return error_set(invocation->error, -EINVAL,
                         "--for takes a duration from 100ms to 24h, such as 30s, not '%s'", typed);
    return 0;
}

/* The tree counts nothing itself. It says which metrics there are, and how they hang together. */
static int prepare(Observer *observer, const Question *question, Settings *settings, Plan **tree,
                   Error *error)
{
    bool is_host = question->subject.kind == SUBJECT_PLACE;

    /* The tree is the catalog's, whatever the daemon is set to measure. */
    settings->defined.n = 0;
    settings->drilldown = false;
    settings->thresholds = false;
    if (!is_host)
        settings_cover_all_cpus(settings);

    int r = counting_prepare(&observer->counting, settings, &question->targets, error);
    if (r < 0)
        return r;
    r = machine_survey_tree(&observer->counting.machine, settings, !is_host, tree, error);
    if (r < 0)
        return r;
    return observer_start(observer, settings, error);
}

static int give_answer(const Invocation *invocation, const Question *question, const Frame *frame,
                       const Topdown *topdown)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    const ColumnRow *row = column_table_find(&frame->columns, &question->subject);
    Answer answer = { .frame = frame, .cgroup = question->cgroup };

    if (question->subject.kind == SUBJECT_CGROUP && (!row || row->subject.removed))
        return error_set(invocation->error, -ENOENT, "the cgroup %s has been removed", question->cgroup);

    answer.diagnosis = diagnose_with_topdown(frame, &question->subject, topdown);
    int r = diagnosis_explain(&answer.diagnosis, &question->wording, &arena, &answer.explanation);
    if (r < 0)
        return r;
    r = invocation->json ? answer_print_json(&answer) : answer_print(&answer);
    if (r < 0)
        return r;
    return fflush(stdout) == 0 ? 0 : negative_errno();
}

int command_why(Invocation *invocation)
{
    CLEANUP(observer_done) Observer observer = NO_OBSERVER;
    CLEANUP(plan_unrefp) Plan *tree = NULL;
    CLEANUP(frame_unrefp) Frame *frame = NULL;
    Question question = { 0 };
    Topdown topdown;

    int r = choose_duration(invocation, &observer.duration);
    if (r < 0)
        return r;
    r = choose_subject(&question, &observer, invocation);
    if (r < 0)
        return r;
    r = prepare(&observer, &question, invocation->settings, &tree, invocation->error);
    if (r < 0)
        return r;
    r = observer_descend(&observer, invocation->settings, tree->schema, &topdown);
    if (r < 0)
        return r;
    r = observer_finish(&observer, observer.duration > 0 ? observer.duration : USUAL_DURATION, &frame);
    if (r < 0)
        return r;
    if (observer.child.has_failed)
        return observer.child.status;

    question.wording.goes_on = observer.has_command && !child_wait_for_exit(&observer.child, 0);
    r = give_answer(invocation, &question, frame, &topdown);
    if (!child_wait(&observer.child, 0))
        log_info("the command goes on, and is waited for");
    child_wait(&observer.child, NO_DEADLINE);
    return r < 0 ? r : observer.child.status;
}
