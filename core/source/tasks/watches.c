#include "core/source/tasks/watches.h"

#include "core/base/duration.h"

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
    plan_unref(watch->plan);
    arena_done(&watch->arena);
    free(watch);
}
DEFINE_CLEANUP(Watch *, watch_free)

static int watch_new(Watch **out, Watches *watches, pid_t pid, Error *error)
{
    CLEANUP(watch_freep) Watch *watch = calloc(1, sizeof(*watch));
    TrackerOptions options = { .kernel = watches->kernel,
                               .for_totals = &watches->for_totals,
                               .for_threads = &watches->for_threads,
                               .most_threads = WATCH_THREAD_LIMIT,
                               .threads_by_cpu = true };

    int r = watch ? tracker_new(&watch->tracker, pid, &options, error) : -ENOMEM;
    if (r < 0)
        return r;
    *out = STEAL(watch);
    return 0;
}

/* Takes up the watch's plan, and counts unless there is a pause or nothing left to count. */
static int watch_start(Watch *watch, const Watches *watches, bool reopens)
{
    const SourceSetup *setup = &watches->setup;
    Tracker *tracker = watch->tracker;
    int r = 0;

    watch->failure.message[0] = watch->hindrance.message[0] = '\0';
    if (!tracker->is_attached) {
        if (watch->ended_at == 0 || !tracker->usages.plan)
            r = tracker_set_plan(tracker, watch->plan, &setup->options);
        return r < 0 || watch->ended_at != 0 || setup->paused ? r : tracker_attach(tracker, &watch->failure);
    }

    r = tracker_change_plan(tracker, watch->plan, &setup->options, reopens, &watch->hindrance);
    if (tracker->is_attached && tracker_set_paused(tracker, setup->paused) < 0)
        return -ENOMEM;
    return r;
}

static void watch_sample(Watch *watch, const Watches *watches, uint64_t now)
{
    Tracker *tracker = watch->tracker;
    bool has_exited = process_has_exited(&tracker->process); /* asked first, so that the read gets all */

    if (watches->setup.paused)
        return;
    if (tracker->is_attached || has_exited)
        tracker_sample(tracker);
    else
        watch_start(watch, watches, false);
    threads_limit_ended(&tracker->threads, WATCH_THREAD_LIMIT);
    threads_forget(&tracker->threads, now - MIN(now, watches->setup.options.window));

    if (has_exited && watch->ended_at == 0) {
        source_log(&watches->source, LOG_INFO, "process %d has exited, which ends its watch",
                   tracker->process.pid);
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
        } else if (watch->hindrance.message[0]) {
            error_format(&note, "a watch goes on with its earlier metrics: %s", watch->hindrance.message);
            lacking = true;
        } else if (watch->tracker->usages.is_starved) {
            error_format(&note, "process %d is watched, but " STARVED_ADVICE, watch->tracker->process.pid);
            lacking = true;
        } else if (!lacking && watch->tracker->threads.n_left_out > 0) {
            error_format(&note,
                         "process %d has more threads than can be told apart; its totals have them all",
                         watch->tracker->process.pid);
        }
    }
    watches->source.is_volatile = !LIST_EMPTY(&watches->all);
    source_set_note(&watches->source, note.message, lacking);
}

bool watches_use_core_pmu(const Watches *watches)
{
    FOR_EACH_WATCH(watch, watches)
        if (watch->tracker->is_attached && plan_uses_core_pmu(watch->tracker->usages.plan))
            return true;
    return false;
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

void watch_set_plan(Watch *watch, const Plan *plan)
{
    plan_ref(plan);
    plan_unref(watch->plan);
    watch->plan = plan;
}

/* On failure the watch is as it was. */
static int watch_change(Watch *watch, const Watches *watches, const Plan *plan, const Strings *metrics,
                        Error *error)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    const Plan *old = watch->plan;
    Strings copies = { 0 };

    int r = judge_plan(plan, metrics->n > 0, error);
    for (size_t i = 0; r >= 0 && i < metrics->n; i++)
        r = strings_add(&arena, &copies, metrics->items[i]);
    if (r < 0)
        return r;

    watch->plan = plan;
    r = watch_start(watch, watches, false);
    watch->plan = old;
    if (r < 0) {
        *error = watch->hindrance.message[0] ? watch->hindrance : watch->failure;
        if (old)
            watch_start(watch, watches, false);
        return r;
    }
    watch_set_plan(watch, plan);
    watch->metrics = copies;
    SWAP(watch->arena, arena);
    return 0;
}

/* Exited processes have a limit of their own, at which the oldest goes early. */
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
    if (n_living >= WATCH_LIMIT)
        return error_set(error, -EMFILE, "%d processes are watched already", WATCH_LIMIT);
    return 0;
}

int watches_add(Watches *watches, pid_t pid, const Plan *plan, const Strings *metrics, Error *error)
{
    CLEANUP(watch_freep) Watch *watch = NULL;
    Watch *same = watches_find(watches, pid);

    if (same && !process_has_exited(&same->tracker->process))
        return watch_change(same, watches, plan, metrics, error);

    int r = watch_new(&watch, watches, pid, error);
    if (r >= 0)
        r = make_room(watches, error);
    if (r >= 0)
        r = watch_change(watch, watches, plan, metrics, error);
    if (r < 0)
        return r;
    watches_remove(watches, pid); /* what is left of an earlier process with that pid */
    source_log(&watches->source, LOG_INFO, "watching process %d", pid);
    Watch *added = STEAL(watch);
    LIST_INSERT_HEAD(&watches->all, added, link);
    update_note(watches);
    return 0;
}

int watches_add_saved(Watches *watches, pid_t pid, Watch **out)
{
    int r = watches_find(watches, pid) ? -EBADMSG : watch_new(out, watches, pid, &(Error){ "" });
    if (r < 0)
        return r;

    Watch *added = *out;
    LIST_INSERT_HEAD(&watches->all, added, link);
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

static void source_free(Source *source)
{
    Watches *watches = (Watches *)source;

    for (Watch *watch = LIST_FIRST(&watches->all), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        watch_free(watch);
    }
    free(watches);
}

/* A watch that cannot start tries again at each sample. */
static int source_start(Source *source, const SourceSetup *setup)
{
    Watches *watches = (Watches *)source;
    size_t spare = setup->descriptor_limit - MIN(setup->descriptor_limit, setup->plan->n_descriptors);
    int shortage = 0;

    watches->setup = *setup;
    watches->for_totals.limit = MIN(spare / DESCRIPTOR_DIVISOR, MOST_DESCRIPTORS);
    watches->for_threads.limit = watches->for_totals.limit;
    for (Watch *watch = LIST_FIRST(&watches->all), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        if (!watch->plan) { /* it is from the saved state, and these settings cannot plan it */
            watch_free(watch);
            continue;
        }

        int r = watch_start(watch, watches, setup->cpus_have_been_away);
        if (r == -ESRCH) /* the next sample ends it */
            watch->failure.message[0] = watch->hindrance.message[0] = '\0';
        if (is_shortage(r) && r != -EMFILE)
            shortage = r;
    }
    update_note(watches);
    return shortage;
}

static void source_read(Source *source)
{
    Watches *watches = (Watches *)source;
    if (LIST_EMPTY(&watches->all))
        return;

    uint64_t now = watches->kernel->now(watches->kernel);
    uint64_t lingering = MAX(LINGERING_WINDOWS * watches->setup.options.window, SHORTEST_LINGERING);
    for (Watch *watch = LIST_FIRST(&watches->all), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        watch_sample(watch, watches, now);
        if (watch->ended_at != 0 && now - watch->ended_at > lingering)
            watch_free(watch);
    }
    update_note(watches);
}

static void source_reset(Source *source)
{
    FOR_EACH_WATCH(watch, (Watches *)source)
        tracker_reset(watch->tracker);
}

Watches *watches_new(Kernel *kernel)
{
    static const SourceKind kind = {
        .topic = "watch",
        .name = "watches",
        .save = watches_save,
        .restore = watches_restore,
        .start = source_start,
        .read = source_read,
        .report = watches_report,
        .reset = source_reset,
        .free = source_free,
    };
    Watches *watches = calloc(1, sizeof(*watches));

    if (watches) {
        watches->source.kind = &kind;
        watches->kernel = kernel;
    }
    return watches;
}
