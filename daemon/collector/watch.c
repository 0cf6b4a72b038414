#include "daemon/collector/watch.h"

#include <malloc.h>
#include <stdio.h>

#include "core/base/duration.h"
#include "core/base/shortage.h"
#include "daemon/collector/manager.h"
#include "daemon/common/log.h"
#include "daemon/common/task_setup.h"

/* The series of a process that has exited stay for some windows, each of which should see a scrape. */
enum { LINGERING_WINDOWS = 4 };
#define SHORTEST_LINGERING (5 * SECOND)

/* Totals and threads each get this share of the descriptors that the host's counters leave. */
enum { DESCRIPTOR_DIVISOR = 5, MOST_DESCRIPTORS = 65536 };

static void watch_free(Watch *watch)
{
    if (watch->link.le_prev)
        LIST_REMOVE(watch, link);
    tracker_free(watch->tracker);
    setup_done(&watch->setup);
    buffer_done(&watch->labels);
    arena_done(&watch->arena);
    free(watch);
}
DEFINE_CLEANUP(Watch *, watch_free)

static int watch_new(Watch **out, Watches *watches, pid_t pid, Error *error)
{
    CLEANUP(watch_freep) Watch *watch = calloc(1, sizeof(*watch));
    TrackerOptions options = { .kernel = &linux_kernel,
                               .for_totals = &watches->for_totals,
                               .for_threads = &watches->for_threads,
                               .most_threads = WATCH_THREAD_LIMIT,
                               .threads_by_cpu = true };
    char number[16];

    int r = watch ? tracker_new(&watch->tracker, pid, &options, error) : -ENOMEM;
    if (r < 0)
        return r;
    snprintf(number, sizeof(number), "%d", pid);
    labels_add(&watch->labels, "pid", number);
    labels_add(&watch->labels, "comm", watch->tracker->comm);
    if (!buffer_text(&watch->labels))
        return -ENOMEM;
    *out = STEAL(watch);
    return 0;
}

/* Takes up the watch's plan, and counts unless there is a pause or nothing left to count. */
static int watch_start(Watch *watch, const Manager *manager)
{
    EngineOptions options = { .interval = manager->settings->interval, .window = manager->settings->window };

    watch->failure.message[0] = '\0';
    int r = tracker_set_plan(watch->tracker, watch->setup.plan, &options);
    if (r < 0 || watch->ended_at != 0 || engine_is_paused(manager->engine))
        return r;
    return tracker_attach(watch->tracker, &watch->failure);
}

static void watch_stop(Watch *watch)
{
    if (watch->tracker->is_attached)
        tracker_sample(watch->tracker);
    tracker_detach(watch->tracker);
}

static void watch_sample(Watch *watch, const Manager *manager, uint64_t now)
{
    Tracker *tracker = watch->tracker;
    bool has_exited = process_has_exited(&tracker->process); /* asked first, so that the read gets all */

    if (tracker->is_attached || has_exited)
        tracker_sample(tracker);
    else
        watch_start(watch, manager);
    threads_forget(&tracker->threads, now - MIN(now, manager->settings->window));

    if (has_exited && watch->ended_at == 0) {
        log_event(LOG_INFO, "watch", "process %d has exited, which ends its watch", tracker->process.pid);
        watch->ended_at = now;
        watch->failure.message[0] = '\0';
        tracker_end(tracker);
    }
}

static void update_note(Watches *watches)
{
    Error note = { "" };
    bool lacking = false;

    FOR_EACH_WATCH(watch, watches) {
        if (watch->failure.message[0]) {
            error_format(&note, "a watch is not counting: %s", watch->failure.message);
            lacking = true;
        } else if (!lacking && watch->tracker->threads.n_left_out > 0) {
            error_format(&note,
                         "process %d has more threads than can be told apart; its totals have them all",
                         watch->tracker->process.pid);
        }
    }
    companion_set_note(&watches->companion, "watch", note.message, lacking);
}

Watches *watches_of(const Manager *manager)
{
    return (Watches *)companions_find(manager, &watches_companion);
}

Watch *watches_find(const Watches *watches, pid_t pid)
{
    FOR_EACH_WATCH(watch, watches)
        if (watch->tracker->process.pid == pid)
            return watch;
    return NULL;
}

/* What was asked for by name has to be known. The configured names are for a whole fleet. */
static int judge_plan(const Plan *plan, bool was_named, Error *error)
{
    const Metric *missing = NULL;
    bool counts = plan->groups.n > 0;

    FOR_EACH(metric, plan->metrics) {
        if (was_named && metric->availability.reason == REASON_UNKNOWN)
            return error_set(error, -ENOENT, "%.100s: %s", metric->name, metric->availability.detail);
        counts |= metric->availability.reason == REASON_OK;
        missing = missing ?: metric;
    }
    if (counts)
        return 0;
    error_format(error, "nothing that was asked for can be counted for a process here");
    if (missing)
        error_append(error, "; %.100s: %s", missing->name, missing->availability.detail);
    return -ENODEV;
}

static int make_setup(Setup *setup, const Manager *manager, const Strings *metrics, Error *error)
{
    Machine machine = { 0 };

    int r = machine_read(&machine, manager->settings, error);
    if (r >= 0)
        r = task_setup_build(setup, &machine, manager->settings, metrics, manager->prober, error);
    machine_done(&machine);
    malloc_trim(0);
    return r < 0 ? r : judge_plan(setup->plan, metrics->n > 0, error);
}

/* On failure the watch is as it was. */
static int watch_set_metrics(Watch *watch, const Manager *manager, const Strings *metrics, Error *error)
{
    CLEANUP(setup_done) Setup setup = { 0 };
    CLEANUP(arena_done) Arena arena = { 0 };
    Strings copies = { 0 };

    int r = make_setup(&setup, manager, metrics, error);
    for (size_t i = 0; r >= 0 && i < metrics->n; i++)
        r = strings_add(&arena, &copies, metrics->items[i]);
    if (r < 0)
        return r;

    watch_stop(watch);
    SWAP(watch->setup, setup);
    r = watch_start(watch, manager);
    if (r < 0) {
        *error = watch->failure;
        SWAP(watch->setup, setup);
        if (watch->setup.plan)
            watch_start(watch, manager);
        return r;
    }
    arena_done(&watch->arena);
    watch->arena = arena;
    watch->metrics = copies;
    arena = (Arena){ 0 };
    return 0;
}

/* Exited processes have a limit of their own, at which the oldest goes early. The newest watch is first. */
static int make_room(Watches *watches, Error *error)
{
    size_t n_living = 0, n_exited = 0;

    for (Watch *watch = LIST_FIRST(&watches->all), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        if (!process_has_exited(&watch->tracker->process))
            n_living++;
        else if (++n_exited > WATCH_LIMIT)
            watch_free(watch);
    }
    return n_living < WATCH_LIMIT
               ? 0
               : error_set(error, -EMFILE, "%d processes are watched already", WATCH_LIMIT);
}

int watches_add(Watches *watches, pid_t pid, const Strings *metrics, Error *error)
{
    CLEANUP(watch_freep) Watch *watch = NULL;
    Watch *same = watches_find(watches, pid);

    if (same && !process_has_exited(&same->tracker->process))
        return watch_set_metrics(same, watches->companion.manager, metrics, error);

    int r = watch_new(&watch, watches, pid, error);
    if (r >= 0)
        r = make_room(watches, error);
    if (r >= 0)
        r = watch_set_metrics(watch, watches->companion.manager, metrics, error);
    if (r < 0)
        return r;
    watches_remove(watches, pid); /* what is left of an earlier process with that pid */
    log_event(LOG_INFO, "watch", "watching process %d", pid);
    Watch *added = STEAL(watch);
    LIST_INSERT_HEAD(&watches->all, added, link);
    update_note(watches);
    return 0;
}

bool watches_remove(Watches *watches, pid_t pid)
{
    Watch *watch = watches_find(watches, pid);

    if (!watch)
        return false;
    watch_free(watch);
    update_note(watches);
    return true;
}

static void watches_done(Companion *companion)
{
    Watches *watches = (Watches *)companion;

    for (Watch *watch = LIST_FIRST(&watches->all), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        watch_free(watch);
    }
}

/* A watch that cannot be planned again keeps its plan. After a shortage the manager will try once more. */
static void plan_again(Watches *watches)
{
    const Manager *manager = watches->companion.manager;
    Machine machine = { 0 };
    Error error = { "" };

    int read = machine_read(&machine, manager->settings, &error), shortage = 0;
    FOR_EACH_WATCH(watch, watches) {
        CLEANUP(setup_done) Setup setup = { 0 };

        if (watch->ended_at != 0)
            continue;
        int r = read
                    ?: task_setup_build(&setup, &machine, manager->settings, &watch->metrics, manager->prober,
                                        &error);
        if (r >= 0)
            SWAP(watch->setup, setup);
        else
            log_event(LOG_WARNING, "watch", "cannot plan again for process %d: %s",
                      watch->tracker->process.pid, error_message(&error, r));
        shortage = is_shortage(r) ? r : shortage;
    }
    shortage_note(shortage);
    machine_done(&machine);
    malloc_trim(0);
}

static void watches_start(Companion *companion)
{
    Watches *watches = (Watches *)companion;
    const Plan *host_plan = engine_plan(companion->manager->engine);
    size_t limit = setup_raise_descriptor_limit(), spare = limit - MIN(limit, host_plan->n_descriptors);

    watches->for_totals.limit = watches->for_threads.limit =
        MIN(spare / DESCRIPTOR_DIVISOR, MOST_DESCRIPTORS);
    if (host_plan != watches->host_plan && !LIST_EMPTY(&watches->all))
        plan_again(watches);
    watches->host_plan = host_plan;

    FOR_EACH_WATCH(watch, watches)
        if (watch_start(watch, companion->manager) == -ESRCH)
            watch->failure.message[0] = '\0'; /* the next sample ends it */
    update_note(watches);
}

static void watches_stop(Companion *companion)
{
    FOR_EACH_WATCH(watch, (Watches *)companion)
        watch_stop(watch);
}

static void watches_sample(Companion *companion)
{
    Watches *watches = (Watches *)companion;
    if (LIST_EMPTY(&watches->all))
        return;

    uint64_t now = monotonic_now(),
             lingering = MAX(LINGERING_WINDOWS * companion->manager->settings->window, SHORTEST_LINGERING);

    for (Watch *watch = LIST_FIRST(&watches->all), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        watch_sample(watch, companion->manager, now);
        if (watch->ended_at != 0 && now - watch->ended_at > lingering)
            watch_free(watch);
    }
    update_note(watches);
}

static void watches_zero(Companion *companion)
{
    FOR_EACH_WATCH(watch, (Watches *)companion)
        meter_zero(&watch->tracker->meter);
}

const CompanionKind watches_companion = {
    .size = sizeof(Watches),
    .done = watches_done,
    .start = watches_start,
    .stop = watches_stop,
    .sample = watches_sample,
    .zero = watches_zero,
    .write_metrics = watches_write_metrics,
};
