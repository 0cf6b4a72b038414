/* perfstatctl stat: a session in the foreground, with the flags of perf stat. */
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <time.h>

#include "daemon/common/log.h"
#include "daemon/ctl/output.h"
#include "daemon/ctl/stat/run.h"

typedef struct Stat {
    Arena arena;
    Request request;
    Runner runner;
    Plan *plan;
    char **command;
    FILE *out;
} Stat;

static void stat_done(Stat *stat)
{
    runner_done(&stat->runner);
    plan_unref(stat->plan);
    if (stat->out)
        fclose(stat->out);
    arena_done(&stat->arena);
}

static int open_file(Stat *stat, const char *path, bool appends, Error *error)
{
    stat->out = fopen(path, appends ? "ae" : "we");
    if (!stat->out)
        return error_set(error, -EIO, "cannot write %s: %m", path);
    if (stat->request.format != FORMAT_JSON)
        fprintf(stat->out, "# started on %s\n", ctime_r(&(time_t){ time(NULL) }, (char[32]){ "" }));
    return 0;
}

/* NULL if it is not open for writing. */
static FILE *open_copy(uint64_t fd, bool appends)
{
    if (fd > INT_MAX)
        return NULL;
    CLEANUP(closep) int copy = fcntl((int)fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (copy < 0)
        return NULL;

    FILE *file = fdopen(copy, appends ? "a" : "w");
    if (file)
        steal_fd(&copy);
    return file;
}

static int open_output(Stat *stat, const Invocation *invocation)
{
    const char *path = invocation_flag(invocation, "output");
    const char *log_fd = invocation_flag(invocation, "log-fd");
    bool appends = invocation_flag(invocation, "append") != NULL;

    if (path && log_fd)
        return error_set(invocation->error, -EINVAL, "-o and --log-fd cannot be combined");
    if (path && !text_equal(path, "-"))
        return open_file(stat, path, appends, invocation->error);

    /* Standard output belongs to the command. Scripts that read perf's formats expect stderr in any case. */
    uint64_t fd = stat->command || format_is_perfs(stat->request.format) ? STDERR_FILENO : STDOUT_FILENO;
    if (!log_fd || text_to_u64(log_fd, &fd) == 0)
        stat->out = open_copy(fd, appends);
    if (!stat->out)
        return error_set(invocation->error, -EINVAL, "the descriptor %s is not open for writing",
                         log_fd ? log_fd : "for the results");
    return 0;
}

static int flush(const Stat *stat)
{
    return fflush(stat->out) != 0 || ferror(stat->out) ? negative_errno() : 0;
}

static int print(void *context, const Figures *figures)
{
    const Stat *stat = context;
    int r;

    if (stat->request.format == FORMAT_PEOPLE)
        r = figures_print_table(figures, stat->out);
    else if (stat->request.format == FORMAT_JSON)
        r = figures_print_json(figures, stat->out);
    else
        r = figures_print_as_perf(figures, &stat->request, stat->out);
    if (r < 0)
        return r;
    return flush(stat);
}

/* In our JSON. */
static int print_end_of_run(Stat *stat, const Figures *figures)
{
    const char *command = shell_words(&stat->arena, "", (const char *const *)stat->command);
    int status = stat->runner.status;

    if (!command)
        return -ENOMEM;
    if (status == 0 && run_has_failed(&stat->runner))
        status = 128 + SIGTERM;
    int r = figures_print_json_run(figures, stat->plan, command + 1, status, stat->out);
    return r < 0 ? r : flush(stat);
}

static int run_once(Stat *stat)
{
    CLEANUP(figures_done) Figures total = { .times = { NAN, NAN, NAN } };

    int r = runner_run(&stat->runner, stat->plan, stat->command, &total);
    if (r == 0 && total.frame)
        r = print(stat, &total);

    /* Our exit status tells of any other failure, but not of this one. */
    if (r == 0 && stat->runner.has_timed_out && stat->request.format == FORMAT_JSON)
        r = print_end_of_run(stat, &total);
    return r;
}

/* Every run has the same plan, and so the same figures in the same order. */
typedef struct Repetitions {
    Figures first;
    double *values; /* a row for each figure and then each time, with a column for each run */
    size_t n_runs;
} Repetitions;

static void repetitions_done(Repetitions *repetitions)
{
    figures_done(&repetitions->first);
}

static int repetitions_add(Repetitions *repetitions, Stat *stat, Figures *figures)
{
    size_t n = figures->list.n, width = stat->request.repeat;

    if (repetitions->n_runs == 0)
        repetitions->values = arena_new(&stat->arena, double, (n + N_TIMES) * width);
    else if (n != repetitions->first.list.n)
        return error_set(stat->runner.error, -EIO, "a cgroup or a CPU has gone between two runs");
    if (!repetitions->values)
        return -ENOMEM;
    for (size_t i = 0; i < n + N_TIMES; i++)
        repetitions->values[i * width + repetitions->n_runs] =
            i < n ? figures->list.items[i].value : figures->times[i - n];

    if (repetitions->n_runs++ == 0)
        SWAP(repetitions->first, *figures);
    for (size_t i = 0; repetitions->n_runs > 1 && i < n; i++) {
        Figure *mean = &repetitions->first.list.items[i];

        mean->running += (figures->list.items[i].running - mean->running) / (double)repetitions->n_runs;
        mean->coverage += (figures->list.items[i].coverage - mean->coverage) / (double)repetitions->n_runs;
    }
    return 0;
}

static int repetitions_print(Repetitions *repetitions, Stat *stat)
{
    Figures *figures = &repetitions->first;
    size_t n = figures->list.n;
    Summary *summaries = arena_new(&stat->arena, Summary, n + N_TIMES);

    if (!summaries)
        return -ENOMEM;
    for (size_t i = 0; i < n + N_TIMES; i++)
        summaries[i] = summarize(repetitions->values + i * stat->request.repeat, repetitions->n_runs);
    for (size_t i = 0; i < n; i++)
        figures->list.items[i].runs = &summaries[i];
    memcpy(figures->of_times, summaries + n, sizeof(figures->of_times));
    figures->n_runs = repetitions->n_runs;
    return print(stat, figures);
}

/* A run that fails has as a rule done less. So those count only if there are no others. */
static int print_runs(Repetitions *good, Repetitions *failed, Stat *stat)
{
    if (failed->n_runs == 0)
        return good->n_runs > 0 ? repetitions_print(good, stat) : 0;
    if (good->n_runs > 0) {
        log_warning("the command has failed in %zu of %zu runs, which are left out", failed->n_runs,
                    failed->n_runs + good->n_runs);
        return repetitions_print(good, stat);
    }
    log_warning("the command has failed in every run");
    failed->first.have_all_failed = true;
    return repetitions_print(failed, stat);
}

static int record_run(Stat *stat, const Figures *figures)
{
    int r = figures_print_json(figures, stat->out);

    return r < 0 ? r : print_end_of_run(stat, figures);
}

/* A run that the user cuts short is left out. The status is that of the last one that has failed. */
static int run_repeatedly(Stat *stat)
{
    CLEANUP(repetitions_done) Repetitions good = { 0 };
    CLEANUP(repetitions_done) Repetitions failed = { 0 };
    const Request *request = &stat->request;
    Runner *runner = &stat->runner;
    size_t n = request->warmup + request->repeat;
    int r = 0, status = 0;

    for (size_t i = 0; r == 0 && i < n && !runner->has_failed && !runner->was_interrupted; i++) {
        CLEANUP(figures_done) Figures figures = { 0 };

        show_progress(i, n);
        r = runner_run(runner, stat->plan, stat->command, &figures);
        show_progress(0, 0);
        if (runner->status != 0)
            status = runner->status;
        if (r < 0 || i < request->warmup || !figures.frame || runner->was_interrupted)
            continue;
        figures.run = i - request->warmup + 1;
        if (request->format == FORMAT_JSON)
            r = record_run(stat, &figures);
        else
            r = repetitions_add(run_has_failed(runner) ? &failed : &good, stat, &figures);
    }
    runner->status = status;
    return r < 0 ? r : print_runs(&good, &failed, stat);
}

/* People need not see the same numbers twice. */
static void drop_lone_socket(Request *request, const Plan *plan)
{
    if (request->format == FORMAT_PEOPLE && !settings_given(request->settings, "scopes") &&
        layout_count_places(&plan->layout, SCOPE_SOCKET) == 1)
        request->scopes = SCOPE_BIT(SCOPE_SYSTEM);
}

int command_stat(Invocation *invocation)
{
    CLEANUP(stat_done) Stat stat = { .command = invocation_command(invocation) };
    Request *request = &stat.request;

    stat.runner = (Runner){ request, invocation->error, .print_interval = print, .context = &stat };
    int r = request_parse(request, invocation, stat.command != NULL);
    if (r < 0)
        return r;

    /* Remarks would get between the lines of a script's input. */
    if (format_is_perfs(request->format) && !invocation_flag(invocation, "log-level")) {
        r = log_set_level("warning", invocation->error);
        if (r < 0)
            return r;
    }

    r = runner_prepare(&stat.runner, &stat.plan);
    if (r < 0)
        return r;
    r = open_output(&stat, invocation);
    if (r < 0)
        return r;

    drop_lone_socket(request, stat.plan);
    r = request->repeat > 0 ? run_repeatedly(&stat) : run_once(&stat);
    if (r == 0 || (stat.command && r == -EPIPE))
        return stat.runner.status;
    int own_status = log_exit_status(r, invocation->error);
    return stat.runner.status != 0 ? stat.runner.status : own_status;
}
