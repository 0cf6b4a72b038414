#include "daemon/manager.h"

#include <signal.h>
#include <time.h>

#include "core/base/duration.h"
#include "daemon/log.h"

#define FIRST_SAMPLE (500 * MILLISECOND)
#define SHORTEST_STARVATION (500 * MILLISECOND)
#define LONGEST_DIAGNOSE_BACKOFF MINUTE

static void arm_timer(Manager *manager)
{
    sd_event_source_set_time(manager->timer,
                             howmany(cadence_deadline(&manager->cadence, manager->engine), MICROSECOND));
    sd_event_source_set_enabled(manager->timer, SD_EVENT_ONESHOT);
}

static void start_sampling(Manager *manager)
{
    uint64_t interval = manager->settings->interval;

    manager->progressed_at = monotonic_now();
    cadence_start(&manager->cadence, manager->progressed_at, MIN(interval, FIRST_SAMPLE), interval);
    arm_timer(manager);
    web_invalidate(manager->web);
}

/* Plans for the machine as it is now. On failure the old plan carries on. */
static int apply_plan(Manager *manager, const Settings *settings, Error *error)
{
    CLEANUP(setup_done) Setup setup = { 0 };
    EngineOptions options = { .interval = settings->interval, .window = settings->window };

    int r = setup_build(&setup, settings, manager->prober, false, error);
    if (r == 0)
        r = engine_apply(manager->engine, STEAL(setup.plan), &options);
    if (r < 0)
        return r;

    SeriesNames old = manager->series;
    manager->series = setup.series;
    setup.series = old;
    prober_expect_rivals(manager->prober, engine_plan(manager->engine)->groups.n);
    return 0;
}

static void replan(Manager *manager)
{
    Error error = { "" };

    int r = apply_plan(manager, manager->settings, &error);
    if (r < 0)
        log_error("cannot plan again: %s", error_message(&error, r));
    else
        start_sampling(manager);
}

/* Probing holds up the loop for some milliseconds, so it is done ever more rarely while it does not help. */
static void split_starved_groups(Manager *manager)
{
    uint64_t patience = SHORTEST_STARVATION + 10 * MILLISECOND * engine_plan(manager->engine)->groups.n;
    ProbeSite site;

    if (manager->progressed_at < manager->diagnose_after)
        return;
    const CounterGroup *group = engine_find_starved(manager->engine, patience, &site);
    if (!group) {
        manager->diagnose_backoff = 0;
    } else if (prober_learn(manager->prober, &site, group->codes, group->n)) {
        log_warning("a group of %zu events does not get its counters on CPU %d; splitting it", group->n,
                    group->cpu);
        manager->diagnose_backoff = 0;
        replan(manager);
    } else {
        manager->diagnose_backoff = MIN(2 * manager->diagnose_backoff + patience, LONGEST_DIAGNOSE_BACKOFF);
    }
    manager->diagnose_after = manager->progressed_at + MAX(manager->diagnose_backoff, patience);
}

static void report_open_errors(Manager *manager)
{
    const EngineStatistics *statistics = engine_statistics(manager->engine);

    if (statistics->last_open_error == manager->logged_open_error)
        return;
    manager->logged_open_error = statistics->last_open_error;
    log_warning("cannot open a group on CPU %d, and will keep trying: %s", statistics->last_open_error_cpu,
                strerror(-statistics->last_open_error));
}

static int on_timer(sd_event_source *source, uint64_t time, void *context)
{
    Manager *manager = context;
    uint64_t now = monotonic_now();

    bool sampled = cadence_act(&manager->cadence, manager->engine, now);
    arm_timer(manager);
    if (!sampled)
        return 0;

    manager->progressed_at = monotonic_now();
    manager->sample_time += manager->progressed_at - now;
    web_invalidate(manager->web);
    report_open_errors(manager);
    split_starved_groups(manager);
    return 0;
}

bool manager_is_on_time(const Manager *manager)
{
    return monotonic_now() - manager->progressed_at < 2 * manager->settings->interval + SECOND;
}

static bool on_health_request(void *manager)
{
    return manager_is_on_time(manager);
}

static void on_metrics_request(void *manager, Buffer *out)
{
    manager_write_metrics(manager, out);
}

static int on_stop_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *context)
{
    return sd_event_exit(sd_event_source_get_event(source), 0);
}

static int make_loop(Manager *manager)
{
    static const int stop_signals[] = { SIGTERM, SIGINT };
    sigset_t blocked;

    sigemptyset(&blocked);
    for (size_t i = 0; i < ELEMENTS(stop_signals); i++)
        sigaddset(&blocked, stop_signals[i]);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGPIPE, SIG_IGN);

    int r = sd_event_new(&manager->loop);
    for (size_t i = 0; r >= 0 && i < ELEMENTS(stop_signals); i++)
        r = sd_event_add_signal(manager->loop, NULL, stop_signals[i], on_stop_signal, NULL);
    if (r >= 0)
        r = sd_event_add_time(manager->loop, &manager->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_timer,
                              manager);
    if (r >= 0)
        r = sd_event_source_set_priority(manager->timer, SD_EVENT_PRIORITY_IMPORTANT);
    if (r >= 0)
        r = web_new(&manager->web, manager->loop,
                    &(HttpHandlers){ on_metrics_request, on_health_request, manager });
    return r;
}

int manager_new(Manager **out, const SettingsSource *source, Error *error)
{
    CLEANUP(manager_freep) Manager *manager = calloc(1, sizeof(*manager));
    if (!manager)
        return -ENOMEM;
    manager->source = source;
    manager->start_time_seconds = (double)time(NULL);
    manager->prober = prober_new(&linux_kernel);
    manager->engine = engine_new(&linux_kernel);
    if (!manager->prober || !manager->engine)
        return -ENOMEM;

    int r = settings_load(&manager->settings, source, error);
    if (r < 0)
        return r;
    r = make_loop(manager);
    if (r < 0)
        return error_set(error, -EIO, "cannot set up the event loop: %s", strerror(-r));
    r = apply_plan(manager, manager->settings, error);
    if (r < 0)
        return r;
    setup_report(engine_plan(manager->engine));
    r = web_listen(manager->web, &manager->settings->listen, error);
    if (r < 0)
        return r;

    start_sampling(manager);
    *out = STEAL(manager);
    return 0;
}

void manager_free(Manager *manager)
{
    if (!manager)
        return;
    web_free(manager->web);
    sd_event_source_disable_unref(manager->timer);
    sd_event_unref(manager->loop);
    series_names_done(&manager->series);
    engine_free(manager->engine);
    prober_free(manager->prober);
    settings_free(manager->settings);
    free(manager);
}

int manager_run(Manager *manager)
{
    return sd_event_loop(manager->loop);
}
