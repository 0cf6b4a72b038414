/* perfstatctl stat: the daemon's engine, run in the foreground. */
#include <signal.h>

#include "core/base/duration.h"
#include "core/source/cpus/engine.h"
#include "daemon/common/debug_kernel.h"
#include "daemon/common/log.h"
#include "daemon/ctl/local.h"
#include "daemon/ctl/stat/measure.h"
#include "daemon/ctl/wait.h"

static ScopeMask choose_scopes(const Invocation *invocation, const Layout *layout)
{
    bool one_socket = layout_count_places(layout, SCOPE_SOCKET) == 1;

    /* People need not see the same numbers twice. */
    if (one_socket && !invocation->json && !settings_given(invocation->settings, "scopes"))
        return SCOPE_BIT(SCOPE_SYSTEM);
    return invocation->settings->scopes;
}

static bool wait_for_signal(void *engine, uint64_t deadline)
{
    sigset_t signals = ending_signals();

    while (engine_tick_due(engine) < deadline) {
        if (signal_wait(&signals, engine_tick_due(engine), NULL))
            return true;
        engine_tick(engine);
    }
    return signal_wait(&signals, deadline, NULL);
}

static void next_turn(void *engine)
{
    engine_next_turn(engine);
}

static int make_plan(const Invocation *invocation, Plan **plan)
{
    CLEANUP(machine_done) Machine machine = { 0 };

    int r = local_read_machine(&machine, invocation);
    if (r >= 0)
        r = machine_plan_host(&machine, invocation->settings, plan, invocation->error);
    return r < 0 ? r : local_check_for_stat(*plan, invocation->error);
}

static int stat_host(const Invocation *invocation, uint64_t count)
{
    CLEANUP(plan_unrefp) Plan *plan = NULL;
    CLEANUP(engine_freep) Engine *engine = engine_new(debug_kernel());
    sigset_t signals = ending_signals();
    MeterOptions options = {
        .interval = invocation->settings->interval,
        .window = invocation->settings->interval,
        .unscaled = invocation->no_scale,
        .keeps_summary = invocation->summary,
    };

    int r = engine ? make_plan(invocation, &plan) : -ENOMEM;
    if (r < 0)
        return r;
    sigprocmask(SIG_BLOCK, &signals, NULL);
    engine_source(engine)->log = log_write;
    r = engine_apply(engine, plan, &options, false);
    if (r < 0)
        return r;

    return measure(&(Measurement){
        .invocation = invocation,
        .source = engine_source(engine),
        .scopes = choose_scopes(invocation, &plan->layout),
        .count = count,
        .wait = wait_for_signal,
        .n_turns = engine_turns(engine),
        .next_turn = next_turn,
        .context = engine,
    });
}

int command_stat(Invocation *invocation)
{
    Settings *settings = invocation->settings;
    uint64_t count = UINT64_MAX;

    if (settings->events.n > 0 && !settings_given(settings, "metrics"))
        settings->metrics.n = 0;

    int r = invocation_count(invocation, &count);
    if (r < 0)
        return r;
    if (invocation->pid || invocation_command(invocation))
        return stat_task(invocation, count);
    if (invocation->per_thread)
        return error_set(invocation->error, -EINVAL, "--per-thread needs -p PID or -- COMMAND");
    return stat_host(invocation, count);
}
