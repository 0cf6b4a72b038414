#include "core/source/scheduler/scheduler.h"

#include "core/base/duration.h"

/* In seconds. A throttling is booked when it ends, and so may have begun that long before the baseline. */
#define LONGEST_QUOTA_PERIOD 1.0

/* Adds the step of a file's time, and returns it. The reading is NaN if the file is missing. */
static double add_reading(Sum *amount, KernelTime *time, double reading, double n, bool is_baseline)
{
    if (is_baseline)
        *time = (KernelTime){ 0 };
    if (isnan(reading))
        return NAN;

    double step = kernel_time_advance(time, reading, monotonic_now(), n);
    amount_add_step(amount, step);
    return step;
}

static double advance_throttled(KernelTime *time, double reading, double n, bool is_comparable)
{
    if (is_comparable)
        return kernel_time_advance(time, reading, monotonic_now(), n);
    *time = (KernelTime){ reading, monotonic_now(), { LONGEST_QUOTA_PERIOD } };
    return 0;
}

void scheduler_read_files(Scheduler *scheduler, Victim *victim, bool is_baseline)
{
    bool is_process = victim == scheduler->process_victim;
    Sum *throttled = &victim->amounts[DELAY_THROTTLED];
    double n_cpus = scheduler->n_possible_cpus, pressure = NAN;
    Quotas quotas;

    if (!is_process)
        pressure = add_reading(&victim->amounts[DELAY_PRESSURE], &victim->pressure,
                               pressure_read(&scheduler->mount, victim->path), 1, is_baseline);
    quotas_read(&quotas, &scheduler->mount, victim->path, is_process ? scheduler->process : 0);
    amount_add(throttled, 0);

    bool is_comparable = !is_baseline && quotas.identity == victim->quotas_identity;
    double own = advance_throttled(&victim->own_throttled, quotas.own, n_cpus, is_comparable);
    double shared = advance_throttled(&victim->inherited_throttled, quotas.inherited,
                                      n_cpus * MAX(quotas.n_ancestors, 1U), is_comparable);

    /* A cgroup's own quota is taken from the kernel's books. One above it holds it up only while it wants to
     * run. */
    if (is_comparable && quotas.own > 0 && !is_process)
        amount_add_step(throttled, own);
    else if (scheduler->waits)
        amount_add(throttled, victim->held);
    else
        amount_add_step(throttled, isnan(own + shared) ? NAN : fmin(own + shared, pressure));

    victim->held = 0;
    victim->quotas_identity = quotas.identity;
}

static void read_cpu_times(Scheduler *scheduler, bool is_baseline)
{
    Victim *host = scheduler->host;
    uint64_t now = monotonic_now(), stolen = 0, busy = 0;

    if (cpu_times_refresh(&scheduler->cpu_times, "/proc/stat", now) < 0) {
        scheduler->has_cpu_times &= !is_baseline;
        return;
    }

    bool continues = scheduler->has_cpu_times && !is_baseline;
    FOR_EACH_CPU(cpu, &scheduler->cpus) {
        const CpuTime *time = &scheduler->cpu_times.by_cpu[cpu];

        stolen += time->stolen;
        busy += time->busy;
        host->amounts[DELAY_STOLEN].has_gap |= continues && time->steal_leapt_at == now;
        host->running.has_gap |= continues && time->work_leapt_at == now;
    }
    amount_add(&host->amounts[DELAY_STOLEN], continues ? (double)(stolen - scheduler->stolen) / SECOND : 0);
    amount_add(&host->running, continues ? (double)(busy - scheduler->busy) / SECOND : 0);
    scheduler->stolen = stolen;
    scheduler->busy = busy;
    scheduler->has_cpu_times = true;
}

/* Returns how many threads can have waited since the last call: those of that time, and all that were born.
 */
static double read_host_files(Scheduler *scheduler, bool is_baseline)
{
    Victim *host = scheduler->host;
    double threads_before = scheduler->n_threads, forks_before = (double)scheduler->cpu_times.n_forks;

    read_cpu_times(scheduler, is_baseline);
    scheduler->n_threads = threads_read_count();
    double n_threads =
        fmax(scheduler->n_threads, threads_before + (double)scheduler->cpu_times.n_forks - forks_before);

    add_reading(&host->amounts[DELAY_PRESSURE], &host->pressure, pressure_read(&scheduler->mount, NULL), 1,
                is_baseline);
    if (!scheduler->waits)
        add_reading(&host->amounts[DELAY_WAITING], &scheduler->waited,
                    schedstat_read_host(&scheduler->cpus, &scheduler->scratch), n_threads, is_baseline);
    return n_threads;
}

/* To a victim, all that runs inside it is itself. Another goes by its nearest selected cgroup, but for the
 * root. */
static const char *name_culprit(const Scheduler *scheduler, const Victim *victim, uint32_t id)
{
    const Member *culprit = members_find(scheduler, id), *selected = NULL;

    if (id == WAIT_PROCESS)
        return victim == scheduler->process_victim ? OWN_THREADS : NULL;
    for (const Member *above = culprit; above; above = above->parent) {
        if (above->victim == victim)
            return victim->path;
        if (!selected && above->victim && above->parent)
            selected = above;
    }
    return culprit ? (selected ?: culprit)->path : NULL;
}

static void credit(const Scheduler *scheduler, Victim *victim, uint32_t culprit, double seconds)
{
    bool is_host = victim == scheduler->host;

    if (culprit == WAIT_HYPERVISOR) {
        if (!is_host)
            amount_add_step(&victim->amounts[DELAY_STOLEN], seconds);
        return;
    }
    amount_add_step(&victim->amounts[DELAY_WAITING], seconds);
    if (isnan(seconds)) {
        victim->amounts[DELAY_THROTTLED].has_gap |= culprit == WAIT_QUOTA;
        return;
    }
    if (culprit == WAIT_QUOTA && is_host)
        amount_add(&victim->amounts[DELAY_THROTTLED], seconds);
    else if (culprit == WAIT_QUOTA)
        victim->held += seconds;
    else if (culprit != WAIT_NOBODY)
        victim_blame(victim, name_culprit(scheduler, victim, culprit), seconds);
}

static void on_wait(void *context, uint32_t victim, uint32_t culprit, double seconds)
{
    const Scheduler *scheduler = context;

    credit(scheduler, scheduler->host, culprit, seconds);
    if (victim == WAIT_PROCESS)
        credit(scheduler, scheduler->process_victim, culprit, seconds);
    for (const Member *member = members_find(scheduler, victim); member; member = member->parent)
        if (member->victim)
            credit(scheduler, member->victim, culprit, seconds);
}

static void warn_of_gap(Scheduler *scheduler, const Victim *victim)
{
    bool has_gap = victim->running.has_gap;

    for (DelayKind kind = 0; kind < N_DELAYS; kind++)
        has_gap |= victim->amounts[kind].has_gap;
    if (!has_gap || scheduler->sampled_at < scheduler->next_warning_at)
        return;
    scheduler->next_warning_at = scheduler->sampled_at + HOUR;
    source_log(&scheduler->source, LOG_WARNING,
               "the kernel has given a time that cannot be true, as after a live migration; it is left out");
}

static void end_interval(Scheduler *scheduler, Victim *victim, bool is_new_bucket)
{
    bool is_observed = victim->exists && victim->is_selected;

    /* With BPF, no news is a count of 0. And one that has not waited at all has nothing new in its files. */
    if (is_observed && scheduler->waits) {
        amount_add(&victim->amounts[DELAY_WAITING], 0);
        amount_add(&victim->amounts[victim == scheduler->host ? DELAY_THROTTLED : DELAY_STOLEN], 0);
        amount_add(&victim->others, 0);
    }
    if (is_observed && victim != scheduler->host &&
        (!scheduler->waits || victim->amounts[DELAY_WAITING].fresh > 0))
        scheduler_read_files(scheduler, victim, false);
    warn_of_gap(scheduler, victim);
    victim_end_interval(victim, &scheduler->window, is_new_bucket);
}

static void source_read(Source *source)
{
    Scheduler *scheduler = (Scheduler *)source;
    uint64_t now = monotonic_now();

    if (!scheduler->is_on)
        return;
    if (scheduler->tree.root)
        cgroup_tree_update(&scheduler->tree);
    if (scheduler->tree.root && scheduler->tree.is_blind)
        cgroup_tree_rescan(&scheduler->tree);
    double n_threads = read_host_files(scheduler, false);
    if (scheduler->waits)
        waits_collect(scheduler->waits, n_threads, on_wait, scheduler);

    bool is_new_bucket = window_advance(&scheduler->window, now - scheduler->sampled_at);
    scheduler->sampled_at = now;
    end_interval(scheduler, scheduler->host, is_new_bucket);
    if (scheduler->process_victim)
        end_interval(scheduler, scheduler->process_victim, is_new_bucket);
    for (size_t i = 0; i < scheduler->n_victims; i++)
        end_interval(scheduler, scheduler->victims[i], is_new_bucket);
    members_sweep(scheduler);
}

static void begin_window(Scheduler *scheduler, const MeterOptions *options)
{
    scheduler->options = *options;
    scheduler->window = window_make(options->window, options->interval);
    scheduler->sampled_at = monotonic_now();
    victim_clear_window(scheduler->host, scheduler->sampled_at);
    for (size_t i = 0; i < scheduler->n_victims; i++)
        victim_clear_window(scheduler->victims[i], scheduler->sampled_at);
}

static int start_bpf(Scheduler *scheduler, const SourceSetup *setup, Error *why)
{
    if (scheduler->waits &&
        (!setup->plan->reader.may_use_bpf || !cpu_set_equal(waits_cpus(scheduler->waits), &scheduler->cpus)))
        waits_free(STEAL(scheduler->waits));
    if (!setup->plan->reader.may_use_bpf)
        return error_set(why, -EOPNOTSUPP, "'reader' is syscall");
    if (scheduler->without_bpf)
        return error_set(why, -EOPNOTSUPP, "%s", scheduler->without_bpf);
    return scheduler->waits ? 0 : waits_new(&scheduler->waits, &scheduler->cpus, scheduler->process, why);
}

static void stop(Scheduler *scheduler)
{
    scheduler->is_on = false;
    scheduler->source.n_wakeups = 0;
    scheduler->source.is_volatile = false;
    waits_free(STEAL(scheduler->waits));
    members_stop(scheduler);
    source_set_note(&scheduler->source, "", false);
}

static int source_start(Source *source, const SourceSetup *setup)
{
    Scheduler *scheduler = (Scheduler *)source;
    Error note = { "" }, why = { "" };

    /* What has been counted so far belongs to the old selection. */
    source_read(source);
    if (!setup->measures_waiting) {
        stop(scheduler);
        return 0;
    }
    if (scheduler->process != 0 && !scheduler->process_victim &&
        !(scheduler->process_victim = victim_new("/", monotonic_now())))
        return -ENOMEM;

    scheduler->selection = setup->cgroups;
    scheduler->cpus = setup->plan->layout.selected;
    int found = members_start(scheduler, &why);
    if (found < 0)
        error_format(&note, "cgroups have no waiting times: %s", why.message);
    int loaded = start_bpf(scheduler, setup, &scheduler->bpf_refusal);
    if (loaded < 0)
        error_format(&note,
                     "who waits for a CPU, and for whom, is not known without BPF; throttling, pressure and "
                     "steal are: %s",
                     scheduler->bpf_refusal.message);

    if (!scheduler->is_on || setup->options.interval != scheduler->options.interval ||
        setup->options.window != scheduler->options.window)
        begin_window(scheduler, &setup->options);
    read_host_files(scheduler, true);
    if (scheduler->process_victim) {
        scheduler->process_victim->exists = scheduler->process_victim->is_selected = true;
        scheduler_read_files(scheduler, scheduler->process_victim, true);
    }
    scheduler->is_on = source->is_volatile = true;
    source->wakeups = &scheduler->tree.inotify;
    source->n_wakeups = scheduler->tree.root && scheduler->tree.inotify >= 0;
    source_set_note(source, note.message, found < 0 || (loaded < 0 && setup->plan->reader.may_use_bpf));
    if (is_shortage(found))
        return found;
    return is_shortage(loaded) ? loaded : 0;
}

/* A time that was booked late is true in the total, but may be more than the window has room for. */
static void withhold_what_does_not_fit(const Scheduler *scheduler, DelayRow *row)
{
    double n_cpus = (double)cpu_set_count(&scheduler->cpus);

    if (!time_is_possible(row->running, row->duration, n_cpus))
        row->running = NAN;
    if (!time_is_possible(row->delays[DELAY_STOLEN].recent, row->duration, n_cpus))
        row->delays[DELAY_STOLEN].recent = NAN;
    if (!time_is_possible(row->delays[DELAY_PRESSURE].recent, row->duration, 1))
        row->delays[DELAY_PRESSURE].recent = NAN;
}

static int report_victim(const Scheduler *scheduler, const Victim *victim, Subject subject, Frame *frame)
{
    DelayRow row = { .subject = subject };

    const char **texts[] = { &row.subject.name, &row.subject.unit, &row.subject.pod_uid,
                             &row.subject.container_id };
    for (size_t i = 0; i < ELEMENTS(texts); i++)
        if (arena_adopt(&frame->arena, texts[i]) < 0)
            return -ENOMEM;
    int r = victim_report(victim, &scheduler->window, frame->request.length, scheduler->sampled_at,
                          &frame->arena, &row);
    if (r < 0)
        return r;
    withhold_what_does_not_fit(scheduler, &row);
    return array_push(&frame->arena, &frame->delays, row);
}

static int source_report(Source *source, Frame *frame)
{
    const Scheduler *scheduler = (Scheduler *)source;

    if (!scheduler->is_on || !frame->request.delays)
        return 0;
    int r = report_victim(scheduler, scheduler->host, (Subject){ .kind = SUBJECT_PLACE }, frame);
    if (r == 0 && scheduler->process_victim)
        r = report_victim(scheduler, scheduler->process_victim,
                          (Subject){ .kind = SUBJECT_PROCESS, .pid = scheduler->process, .name = "" }, frame);

    for (size_t i = 0; r == 0 && i < scheduler->n_victims; i++) {
        const Victim *victim = scheduler->victims[i];
        CgroupNames names;

        if (!victim->is_selected)
            continue;
        cgroup_path_names(victim->path, &names);
        r = report_victim(scheduler, victim,
                          (Subject){ .kind = SUBJECT_CGROUP,
                                     .name = victim->path,
                                     .unit = names.unit,
                                     .pod_uid = names.pod_uid,
                                     .container_id = names.container_id,
                                     .nested = victim->is_nested,
                                     .removed = !victim->exists },
                          frame);
    }
    return r;
}

static void source_reset(Source *source)
{
    Scheduler *scheduler = (Scheduler *)source;

    stop(scheduler);
    victim_zero(scheduler->host);
    for (size_t i = 0; i < scheduler->n_victims; i++)
        victim_zero(scheduler->victims[i]);
}

/* The host, a count, and that many cgroups. */
static void source_save(Source *source, Buffer *out)
{
    const Scheduler *scheduler = (Scheduler *)source;

    victim_save(scheduler->host, out);
    WORDS_PUT(out, scheduler->n_victims);
    for (size_t i = 0; i < scheduler->n_victims; i++)
        victim_save(scheduler->victims[i], out);
}

static int source_restore(Source *source, WordReader *section)
{
    Scheduler *scheduler = (Scheduler *)source;
    Victim *victim;

    int r = victim_restore(&victim, section, monotonic_now());
    if (r < 0)
        return r;
    victim_free(scheduler->host);
    scheduler->host = victim;
    victim->exists = victim->is_selected = true;

    for (size_t n = words_take_count(section); r == 0 && n > 0; n--)
        r = victim_restore(&victim, section, monotonic_now()) ?: victims_insert(scheduler, victim);
    return r == 0 && section->damaged ? -EBADMSG : r;
}

static void source_attend(Source *source, int fd)
{
    cgroup_tree_update(&((Scheduler *)source)->tree);
}

static void source_free(Source *source)
{
    Scheduler *scheduler = (Scheduler *)source;

    stop(scheduler);
    cgroup_tree_done(&scheduler->tree);
    for (size_t i = 0; i < scheduler->n_victims; i++)
        victim_free(scheduler->victims[i]);
    free(scheduler->victims);
    victim_free(scheduler->host);
    victim_free(scheduler->process_victim);
    cpu_times_done(&scheduler->cpu_times);
    buffer_done(&scheduler->scratch);
    free(scheduler);
}

Scheduler *scheduler_new(void)
{
    static const SourceKind kind = {
        .topic = "waiting",
        .name = "waiting",
        .start = source_start,
        .read = source_read,
        .report = source_report,
        .reset = source_reset,
        .free = source_free,
        .save = source_save,
        .restore = source_restore,
        .attend = source_attend,
    };
    CLEANUP(freep) Scheduler *scheduler = calloc(1, sizeof(*scheduler));

    if (!scheduler || !(scheduler->host = victim_new("", 0)))
        return NULL;
    scheduler->source.kind = &kind;
    scheduler->n_possible_cpus = count_possible_cpus();
    scheduler->host->exists = scheduler->host->is_selected = true;
    members_init(scheduler);
    return STEAL(scheduler);
}
