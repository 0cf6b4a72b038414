/* perfstatctl stat: the daemon's engine, run in the foreground. */
#include <signal.h>

#include "core/base/duration.h"
#include "daemon/common/cadence.h"
#include "daemon/common/log.h"
#include "daemon/ctl/local.h"
#include "daemon/ctl/stat/report.h"
#include "daemon/ctl/wait.h"

static ScopeMask choose_scopes(const Invocation *invocation, const Layout *layout)
{
    bool one_socket = layout_count_places(layout, SCOPE_SOCKET) == 1;

    /* People need not see the same numbers twice. */
    if (one_socket && !invocation->json && !settings_given(invocation->settings, "scopes"))
        return SCOPE_BIT(SCOPE_SYSTEM);
    return invocation->settings->scopes;
}

static int measure(const Invocation *invocation, Engine *engine, uint64_t count, const sigset_t *signals)
{
    int (*print)(const Report *) = invocation->json ? report_print_json : report_print_tables;
    Report report = { .scopes = choose_scopes(invocation, &engine_plan(engine)->layout) };
    uint64_t interval = invocation->settings->interval, start = monotonic_now(), taken = 0;
    Cadence cadence = { 0 };

    cadence_start(&cadence, start, interval, interval);
    while (taken < count && !signal_wait(signals, cadence_deadline(&cadence, engine), NULL)) {
        if (!cadence_act(&cadence, engine, monotonic_now()))
            continue;
        taken++;
        report.snapshot = engine_snapshot(engine, report.scopes);
        report.time = (double)(report.snapshot->sampled_at - start) / SECOND;
        int r = print(&report);
        if (r < 0)
            return r;

        /* On the grid, a late sample would make the next interval a short one. */
        if (report.snapshot->sampled_at - cadence.start > interval / 20)
            cadence_start(&cadence, report.snapshot->sampled_at, interval, interval);
    }
    if (!invocation->summary)
        return 0;

    if (taken < count)
        engine_sample(engine);
    report.snapshot = engine_summary(engine, report.scopes);
    report.time = (double)report.snapshot->duration / SECOND;
    report.is_summary = true;
    return print(&report);
}

int command_stat(Invocation *invocation)
{
    CLEANUP(setup_done) Setup setup = { 0 };
    CLEANUP(engine_freep) Engine *engine = engine_new(&linux_kernel);
    Settings *settings = invocation->settings;
    uint64_t count = UINT64_MAX;
    sigset_t signals;

    if (settings->events.n > 0 && !settings_given(settings, "metrics"))
        settings->metrics.n = 0;

    int r = engine ? invocation_count(invocation, &count) : -ENOMEM;
    if (r >= 0 && (invocation->pid || invocation_command(invocation)))
        return stat_task(invocation, count);
    if (r >= 0 && invocation->per_thread)
        r = error_set(invocation->error, -EINVAL, "--per-thread needs -p PID or -- COMMAND");
    if (r >= 0)
        r = local_setup(&setup, invocation, false);
    if (r >= 0)
        r = local_check_for_stat(setup.plan, invocation->error);
    if (r < 0)
        return r;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    EngineOptions options = {
        .interval = settings->interval,
        .window = settings->interval,
        .reader = settings->reader,
        .unscaled = invocation->no_scale,
        .keeps_summary = invocation->summary,
    };
    r = engine_apply(engine, STEAL(setup.plan), &options);
    if (r >= 0 && settings->reader == READER_BPF && engine_bpf_refusal(engine))
        log_warning(READER_FAULT "%s", engine_bpf_refusal(engine));
    return r < 0 ? r : measure(invocation, engine, count, &signals);
}
