#include "core/source/tasks/tracker.h"

#include "core/frame/reason.h"
#include "core/source/changeover.h"

static void source_read(Source *source);
static int source_report(Source *source, Frame *frame);

static void source_free(Source *source)
{
    tracker_free((Tracker *)source);
}

static const SourceKind tracker_kind = {
    .topic = "tasks",
    .read = source_read,
    .report = source_report,
    .free = source_free,
};

int tracker_new(Tracker **out, pid_t pid, const TrackerOptions *options, Error *error)
{
    CLEANUP(tracker_freep) Tracker *tracker = calloc(1, sizeof(*tracker));
    if (!tracker)
        return -ENOMEM;

    tracker->source.kind = &tracker_kind;
    tracker->options = *options;
    tracker->process = NO_PROCESS;
    tracker->threads = (Threads){ .usages = &tracker->usages,
                                  .kernel = options->kernel,
                                  .budget = options->for_threads,
                                  .limit = options->most_threads,
                                  .by_cpu = options->threads_by_cpu };
    TAILQ_INIT(&tracker->threads.all);

    int r = process_open(&tracker->process, pid, error);
    if (r < 0)
        return r;
    r = tracker_take_name(tracker);
    if (is_shortage(r))
        return r;

    LedgerRow *totals =
        ledger_add_row(&tracker->usages.ledger, &(Subject){ .kind = SUBJECT_PROCESS, .pid = pid });
    if (totals)
        tracker->usage = usage_new(&tracker->usages, totals, options->kernel->now(options->kernel));
    if (!tracker->usage)
        return -ENOMEM;
    *out = STEAL(tracker);
    return 0;
}

void tracker_free(Tracker *tracker)
{
    if (!tracker)
        return;
    tracker_detach(tracker);
    for (size_t i = 0; i < tracker->n_places; i++)
        usage_free(tracker->by_place[i]);
    free(tracker->by_place);
    usage_free(tracker->usage);
    usage_set_done(&tracker->usages);
    process_close(&tracker->process);
    free(tracker);
}

static int add_places(Tracker *tracker, const Layout *layout)
{
    assert(!tracker->by_place);
    tracker->by_place = calloc(layout->places.n, sizeof(Usage *));
    if (!tracker->by_place)
        return -ENOMEM;
    tracker->n_places = layout->places.n;
    for (size_t i = 0; i < layout->places.n; i++)
        if (tracker->options.scopes & SCOPE_BIT(layout->places.items[i].scope) &&
            !(tracker->by_place[i] = usage_new(&tracker->usages, NULL, tracker->usages.sampled_at)))
            return -ENOMEM;
    return 0;
}

int tracker_set_plan(Tracker *tracker, const Plan *plan, const MeterOptions *options)
{
    Kernel *kernel = tracker->options.kernel;

    tracker_detach(tracker);

    int r = usage_set_start(&tracker->usages, plan, options, kernel->now(kernel));
    return r < 0 || !tracker->options.scopes ? r : add_places(tracker, &plan->layout);
}

static void close_root(Tracker *tracker, Roots *roots, Root *root)
{
    tracker->options.for_totals->used -= root->counters.n_descriptors;
    roots->n_descriptors -= root->counters.n_descriptors;
    task_counters_close(&root->counters, tracker->options.kernel);
}

static void close_roots(Tracker *tracker, Roots *roots)
{
    while (roots->n > 0)
        close_root(tracker, roots, &roots->items[--roots->n]);
    free(STEAL(roots->items));
    latecomers_done(&roots->latecomers);
}

void tracker_detach(Tracker *tracker)
{
    close_roots(tracker, &tracker->roots);
    threads_clear(&tracker->threads);
    tracker->is_attached = tracker->is_paused = false;
}

void tracker_end(Tracker *tracker)
{
    close_roots(tracker, &tracker->roots);
    process_close(&tracker->process);
    tracker->is_attached = false;
}

int tracker_take_name(Tracker *tracker)
{
    ThreadFacts facts;

    int r = thread_read_facts((ThreadId){ tracker->process.pid, tracker->process.pid }, &facts);
    if (r < 0)
        return r;
    memcpy(tracker->comm, facts.comm, sizeof(tracker->comm));
    tracker->born = facts.born;
    return 0;
}

/* The tracker's present roots are not held against the budget, since these are to replace them. */
static int open_roots(Tracker *tracker, Roots *roots, const UsageSet *layout, const ThreadList *list,
                      Error *error)
{
    const TrackerOptions *options = &tracker->options;
    DescriptorBudget *budget = options->for_totals;
    bool by_cpu = options->scopes || !task_counters_may_roam(layout->plan);
    size_t needed = list->ids.n * task_counters_descriptors(layout->plan, by_cpu);
    size_t left = budget->limit - MIN(budget->used - tracker->roots.n_descriptors, budget->limit);
    Target target = {
        .kind = TARGET_TASK,
        .inherits = true,
        .threads_only = !options->with_children && task_counters_tell_threads_from_children(options->kernel),
        .starts_at_exec = options->at_exec,
    };

    if (needed > left)
        return error_set(
            error, -EMFILE,
            "process %d needs %zu descriptors for its %zu threads, and %zu are left; measure less, "
            "or raise the limit on open files",
            tracker->process.pid, needed, list->ids.n, left);
    roots->items = calloc(list->ids.n + 1, sizeof(Root));
    if (!roots->items)
        return -ENOMEM;

    FOR_EACH(id, list->ids) {
        Root *root = &roots->items[roots->n++];

        root->tid = target.id = id->tid;
        int r = task_counters_open(&root->counters, layout, options->kernel, target, by_cpu);
        if (r < 0 && r != -ESRCH)
            return r;
        budget->used += root->counters.n_descriptors;
        roots->n_descriptors += root->counters.n_descriptors;
    }
    return 0;
}

static void add_delta(Tracker *tracker, int cpu, const uint64_t *delta)
{
    usage_add(tracker->usage, &tracker->usages, cpu, delta);
    FOR_EACH_SCOPE(scope, tracker->options.scopes)
        usage_add(tracker->by_place[tracker->usages.plan->layout.place_of[cpu][scope]], &tracker->usages, cpu,
                  delta);
}

/* Reads them, and drops what they have counted. False if some group could not be read. */
static bool take_baselines(const Tracker *tracker, Roots *roots, const UsageSet *layout)
{
    bool all = true;

    for (size_t i = 0; i < roots->n; i++) {
        TaskCounters *counters = &roots->items[i].counters;

        for (size_t site = 0; site < counters->n_sites; site++) {
            task_counters_read(counters, site, layout, tracker->options.kernel);
            all &= !counters->sites[site].is_behind;
        }
    }
    latecomers_start_clock(&roots->latecomers, &tracker->process);
    return all;
}

static void read_roots(Tracker *tracker)
{
    Roots *roots = &tracker->roots;
    uint64_t counted = 0;

    for (size_t i = 0; i < roots->n; i++) {
        TaskCounters *counters = &roots->items[i].counters;

        for (size_t site = 0; site < counters->n_sites; site++) {
            const uint64_t *delta =
                task_counters_read(counters, site, &tracker->usages, tracker->options.kernel);

            add_delta(tracker, counters->sites[site].set.cpu, delta);
            counted += delta[DELTA_TIME];
        }
    }
    if (!latecomers_exist(&roots->latecomers))
        return;

    /* Time on CPUs that are left out is missed on purpose. */
    uint64_t missed = latecomers_find_missed_time(&roots->latecomers, &tracker->process, counted);
    if (cpu_set_count(&tracker->usages.plan->layout.left_out) == 0)
        usage_add_unobserved(tracker->usage, &tracker->usages, -1, missed);
}

static int list_threads(const Tracker *tracker, bool with_descendants, ThreadList *list)
{
    if (tracker->options.named)
        return threads_list_named(tracker->options.named, tracker->options.names_threads, list);
    return process_list_threads(&tracker->process, with_descendants, list);
}

/*
 * A thread that starts meanwhile may have inherited all counters, some or none, and there is no telling
 * which. So that is -EAGAIN, unless we settle for latecomers. Even then one's half of a group must not make
 * the whole unreadable.
 */
static int try_to_attach(Tracker *tracker, Roots *roots, const UsageSet *layout, bool settles, Error *error)
{
    CLEANUP(thread_list_done) ThreadList before = { 0 }, after = { 0 };

    int r = list_threads(tracker, tracker->options.with_descendants, &before);
    if (r >= 0)
        r = open_roots(tracker, roots, layout, &before, error);
    if (r >= 0)
        r = list_threads(tracker, tracker->options.with_descendants, &after);
    if (r < 0)
        return r;

    /* The tid of one that has gone may have been another process's by the time we came to it. */
    for (size_t i = 0; i < roots->n; i++)
        if (thread_list_find(&after, roots->items[i].tid) == NO_INDEX)
            close_root(tracker, roots, &roots->items[i]);
    r = latecomers_find(&roots->latecomers, &before, &after);
    if (r < 0 || !latecomers_exist(&roots->latecomers))
        return r;
    return settles && take_baselines(tracker, roots, layout) ? 0 : -EAGAIN;
}

static void update_threads(Tracker *tracker, bool at_exec)
{
    CLEANUP(thread_list_done) ThreadList list = { 0 };

    if (!tracker->options.for_threads || !tracker->is_attached || tracker->is_paused)
        return;
    if (list_threads(tracker, tracker->options.at_exec, &list) < 0)
        list.ids.n = 0;
    threads_update(&tracker->threads, &tracker->process, &list, at_exec);
}

/* The kernel refuses a group's member if the thread has started another, or exited, since its leader. */
static bool lost_race(int result)
{
    return result == -EAGAIN || result == -EINVAL || result == -ENODEV;
}

static int attach(Tracker *tracker, Roots *roots, const UsageSet *layout, Error *error)
{
    enum { STRICT_TRIES = 4, MOST_TRIES = 32 };
    pid_t pid = tracker->process.pid;
    int r = -EAGAIN;

    for (int tries = 0; lost_race(r) && tries < MOST_TRIES; tries++) {
        error->message[0] = '\0';
        r = try_to_attach(tracker, roots, layout, tries >= STRICT_TRIES, error);
        if (r < 0)
            close_roots(tracker, roots);
    }
    if (r == 0 || error->message[0])
        return r;
    if (r == -ESRCH)
        return error_set(error, r, "process %d has exited", pid);
    if (reason_of_refusal(r) == REASON_PERMISSION)
        return error_set(error, -EACCES, "may not count process %d: another user's needs root or CAP_PERFMON",
                         pid);
    return error_set(error, r == -EINVAL ? -EIO : r, "cannot count process %d: %s", pid, strerror(-r));
}

int tracker_attach(Tracker *tracker, Error *error)
{
    Roots roots = { 0 };

    assert(!tracker->is_attached);
    int r = attach(tracker, &roots, &tracker->usages, error);
    tracker->roots = roots;
    tracker->is_attached = r == 0;
    update_threads(tracker, tracker->options.at_exec);
    return r;
}

static uint64_t now_of(const Tracker *tracker)
{
    return tracker->options.kernel->now(tracker->options.kernel);
}

static void enable_roots(const Tracker *tracker, bool enabled)
{
    for (size_t i = 0; i < tracker->roots.n; i++)
        task_counters_enable(&tracker->roots.items[i].counters, &tracker->usages, tracker->options.kernel,
                             enabled);
}

/* Ends the interval, unless that has been done for a pause. */
static void take_last_counts(Tracker *tracker)
{
    if (tracker->is_paused || !tracker->is_attached)
        return;
    read_roots(tracker);
    usage_set_sample(&tracker->usages, now_of(tracker));
}

/* The roots go on. The breakdown and the windows begin anew, from that time. */
static int begin_windows(Tracker *tracker, const Plan *plan, MeterOptions options, uint64_t time)
{
    threads_clear(&tracker->threads);

    int r = usage_set_start(&tracker->usages, plan, &options, time);
    if (r < 0)
        tracker_detach(tracker);
    update_threads(tracker, false);
    return r;
}

/* Takes the new ones, and closes the old ones after their last counts. Returns the time of those. */
static uint64_t change_roots(Tracker *tracker, Roots *roots, const UsageSet *layout)
{
    Changeover changeover = changeover_begin(tracker->options.kernel);
    do {
        take_baselines(tracker, roots, layout);
        if (!tracker->is_paused)
            read_roots(tracker);
    } while (changeover_was_slow(&changeover));

    SWAP(tracker->roots, *roots);
    close_roots(tracker, roots);
    return changeover.began_at;
}

/* New counters find the latecomers among the threads that exist. They may have latecomers of their own. */
static void retry_for_latecomers(Tracker *tracker)
{
    Latecomers *late = &tracker->roots.latecomers;
    Roots roots = { 0 };

    if (!latecomers_exist(late) || !latecomers_call_for_retry(late, &tracker->process))
        return;

    /* The children that have inherited the old counters would get no new ones. */
    if (tracker->options.with_children)
        return;
    if (attach(tracker, &roots, &tracker->usages, &(Error){ "" }) < 0)
        return;

    roots.latecomers.n_samples = late->n_samples;
    change_roots(tracker, &roots, &tracker->usages);
}

static int replace_roots(Tracker *tracker, const Plan *plan, const MeterOptions *options, Error *error)
{
    CLEANUP(usage_set_done) UsageSet layout = { 0 };
    Roots roots = { 0 };

    int r = usage_set_start(&layout, plan, options, now_of(tracker));
    if (r >= 0)
        r = attach(tracker, &roots, &layout, error);
    if (r < 0)
        return r;

    for (size_t i = 0; tracker->is_paused && i < roots.n; i++)
        task_counters_enable(&roots.items[i].counters, &layout, tracker->options.kernel, false);

    uint64_t changed_at = change_roots(tracker, &roots, &layout);
    if (!tracker->is_paused)
        usage_set_sample(&tracker->usages, changed_at);
    return begin_windows(tracker, plan, *options, tracker->usages.sampled_at);
}

int tracker_change_plan(Tracker *tracker, const Plan *plan, const MeterOptions *options, bool reopens,
                        Error *error)
{
    assert(tracker->is_attached);
    if (!plan_counts_alike(tracker->usages.plan, plan) || (reopens && !task_counters_may_roam(plan)))
        return replace_roots(tracker, plan, options, error);
    if (!reopens && usage_set_go_on(&tracker->usages, plan, options))
        return 0;

    take_last_counts(tracker);
    return begin_windows(tracker, plan, *options, tracker->usages.sampled_at);
}

int tracker_set_paused(Tracker *tracker, bool paused)
{
    assert(tracker->is_attached);
    if (paused == tracker->is_paused)
        return 0;

    enable_roots(tracker, !paused);
    take_last_counts(tracker);
    tracker->is_paused = paused;
    latecomers_start_clock(&tracker->roots.latecomers, &tracker->process);
    return begin_windows(tracker, tracker->usages.plan, tracker->usages.options, now_of(tracker));
}

int tracker_reset(Tracker *tracker)
{
    take_last_counts(tracker);
    usage_set_zero(&tracker->usages);
    return tracker->usages.plan
               ? begin_windows(tracker, tracker->usages.plan, tracker->usages.options, now_of(tracker))
               : 0;
}

void tracker_find_threads(Tracker *tracker)
{
    update_threads(tracker, false);
}

void tracker_sample(Tracker *tracker)
{
    Kernel *kernel = tracker->options.kernel;

    read_roots(tracker);
    threads_read(&tracker->threads);
    uint64_t now = kernel->now(kernel);
    tracker_find_threads(tracker);
    usage_set_sample(&tracker->usages, now);
    if (!tracker->is_paused)
        retry_for_latecomers(tracker);
}

bool tracker_may_stray(const Tracker *tracker)
{
    const Layout *layout = tracker->usages.plan ? &tracker->usages.plan->layout : NULL;

    if (!layout || cpu_set_equal(&layout->selected, &layout->online))
        return false;
    FOR_EACH_THREAD(thread, &tracker->threads) {
        CpuSet allowed;

        if (thread->ended_at > 0 || cpu_set_get_affinity(&allowed, thread->id.tid) < 0)
            continue;
        cpu_set_intersect(&allowed, &layout->left_out);
        if (cpu_set_count(&allowed) > 0)
            return true;
    }
    return false;
}

Subject tracker_subject(const Tracker *tracker)
{
    return (Subject){
        .kind = SUBJECT_PROCESS,
        .pid = tracker->process.pid,
        .name = tracker->comm,
        .removed = process_has_exited(&tracker->process),
    };
}

static void source_read(Source *source)
{
    Tracker *tracker = (Tracker *)source;

    tracker->interval_began_at = tracker->interval_ended_at;
    if (!tracker->usages.options.keeps_summary)
        threads_forget(&tracker->threads, tracker->interval_began_at);
    tracker_sample(tracker);
    tracker->interval_ended_at = tracker->options.kernel->now(tracker->options.kernel);
}

static UsageRow make_row(const Tracker *tracker, Subject subject, const Usage *usage)
{
    subject.user_only = tracker->options.user_only;
    subject.partly_measured = cpu_set_count(&tracker->usages.plan->layout.left_out) > 0;
    return (UsageRow){ subject, usage, SYSTEM_PLACE };
}

static int source_report(Source *source, Frame *frame)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    Tracker *tracker = (Tracker *)source;
    const Availability none = { REASON_OK, NULL };
    UsageRow process = make_row(tracker, tracker_subject(tracker), tracker->usage);
    uint64_t since = frame->request.length == WHOLE_RUN ? 0 : tracker->interval_began_at;
    ARRAY(UsageRow) places = { 0 }, threads = { 0 };

    for (size_t i = 0; i < MAX(tracker->n_places, (size_t)1); i++) {
        process.place = i;
        process.subject.place = tracker->usages.plan->layout.places.items[i];
        process.usage = i == SYSTEM_PLACE ? tracker->usage : tracker->by_place[i];
        if (process.usage && array_push(&arena, &places, process) < 0)
            return -ENOMEM;
    }
    FOR_EACH_THREAD(thread, &tracker->threads) {
        if (thread->ended_at != 0 && thread->ended_at < since)
            continue;
        if (array_push(&arena, &threads, make_row(tracker, thread_subject(thread), thread->usage)) < 0)
            return -ENOMEM;
    }
    if (!usage_set_report(&tracker->usages, frame, SUBJECT_PROCESS, places.items, places.n, none) ||
        !usage_set_report(&tracker->usages, frame, SUBJECT_THREAD, threads.items, threads.n, none))
        return -ENOMEM;
    return 0;
}
