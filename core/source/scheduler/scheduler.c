/*
 * Tells what became of the time of the host, the registry's cgroups and perhaps one process. It needs no
 * PMU. Each figure has one origin:
 *
 *                           host               cgroup                    process
 *   running, steal          /proc/stat         BPF, else cpu.stat (*)    BPF, else procfs (*)
 *   waiting                 BPF, else (**)     BPF                       BPF, else procfs
 *   throttled, held         BPF                BPF, else cpu.stat        BPF, else cpu.stat
 *   displaced               BPF                BPF                       BPF
 *   cpu_pressure            /proc/pressure     cpu.pressure              none
 *   thread                  BPF                BPF                       BPF
 *   wall, and its evidence  BPF, else PSI      BPF, else PSI             BPF
 *
 *   (*) only running    (**) /proc/schedstat, where there is one
 *
 * This file starts and stops the source, and reads what is the same either way. with_bpf.c and without_bpf.c
 * read the rest. All of it goes to the meter, which keeps the totals, the windows and the saved state.
 */
#include <math.h>
#include <sys/stat.h>

#include "core/base/duration.h"
#include "core/base/log.h"
#include "core/source/list.h"
#include "core/source/scheduler/files.h"
#include "core/source/scheduler/internal.h"

static void read_cpu_times(SchedulerSource *scheduler)
{
    const RegistryEntry *system = registry_system(scheduler->source.registry);
    HostReadings *host = &scheduler->host;
    uint64_t now = monotonic_now(), stolen = 0, busy = 0;

    host->stolen_share = 0;
    if (cpu_times_refresh(&host->cpu_times, "/proc/stat", now) < 0)
        return;

    /* The sums leave out a CPU's step that cannot be true, so what the others did still counts. */
    FOR_EACH_CPU(cpu, &scheduler->cpus) {
        const CpuTime *time = &host->cpu_times.by_cpu[cpu];

        stolen += time->stolen;
        busy += time->busy;
        if (host->has_baseline && time->steal_leapt_at == now)
            scheduler_add(scheduler, system, &steal_column, NAN);
        if (host->has_baseline && time->work_leapt_at == now)
            scheduler_add(scheduler, system, &running_column, NAN);
    }

    double new_stolen = 0, new_busy = 0;
    if (host->has_baseline) {
        new_stolen = (double)(stolen - host->stolen) / SECOND;
        new_busy = (double)(busy - host->busy) / SECOND;
    }
    scheduler_add(scheduler, system, &steal_column, new_stolen);
    scheduler_add(scheduler, system, &running_column, new_busy);
    if (new_stolen > 0)
        host->stolen_share = new_stolen / (new_stolen + new_busy);
    host->wanting = fmin(new_stolen + new_busy, (double)(now - host->read_at) / SECOND);
    host->read_at = now;
    host->stolen = stolen;
    host->busy = busy;
    host->has_baseline = true;
}

/* Returns how many threads can have waited since the last call: those of that time, and the new ones. */
static double read_host(SchedulerSource *scheduler)
{
    const RegistryEntry *system = registry_system(scheduler->source.registry);
    HostReadings *host = &scheduler->host;
    double threads_before = host->n_threads, forks_before = (double)host->cpu_times.n_forks;

    read_cpu_times(scheduler);
    host->n_threads = threads_read_count();
    double n_threads = fmax(host->n_threads, threads_before + (double)host->cpu_times.n_forks - forks_before);

    scheduler_add_reading(scheduler, system, &pressure_column, pressure_read(NULL, NULL, "cpu"), 1);
    if (scheduler->waits)
        return n_threads;

    scheduler_add_reading(scheduler, system, &waiting_column,
                          schedstat_read_host(&scheduler->cpus, &host->schedstat), n_threads);
    if (system->index < scheduler->n_subjects)
        pressures_read(scheduler, system, host->wanting);
    return n_threads;
}

/* Returns false if memory ran out. */
static bool begin_readings(SchedulerSource *scheduler, const RegistryEntry *entry)
{
    const SubjectReadings fresh = { .pressure = NAN, .has_waited = true, .disk_bytes = NAN };

    if (entry->index >= scheduler->n_subjects) {
        size_t n = entry->index + entry->index / 4 + 1;
        SubjectReadings *grown = reallocarray(scheduler->subjects, n, sizeof(*grown));
        if (!grown)
            return false;

        for (size_t i = scheduler->n_subjects; i < n; i++)
            grown[i] = fresh;
        scheduler->subjects = grown;
        scheduler->n_subjects = n;
    }
    scheduler->subjects[entry->index] = fresh;
    scheduler->subjects[entry->index].has_begun = true;
    return true;
}

static void read_cgroup(SchedulerSource *scheduler, const RegistryEntry *entry)
{
    /* Beside BPF's figures, the pressure serves only as a series. */
    if (entry->index >= scheduler->n_subjects || (scheduler->waits && !entry->node))
        return;

    /* Most cgroups are idle. If BPF has seen no waiting, the file has nothing new. */
    SubjectReadings *readings = &scheduler->subjects[entry->index];
    if (!scheduler->waits || readings->has_waited)
        readings->pressure =
            pressure_read(registry_mount(scheduler->source.registry), registry_node_of(entry)->path, "cpu");
    readings->has_waited = false;

    double pressure = scheduler_add_reading(scheduler, entry, &pressure_column, readings->pressure, 1);
    if (!scheduler->waits)
        without_bpf_read_cgroup(scheduler, entry, pressure);
}

/* Takes the baseline of its files. */
static void begin_cgroup(SchedulerSource *scheduler, const RegistryEntry *entry)
{
    if (!begin_readings(scheduler, entry))
        return;
    if (scheduler->waits)
        account_close(scheduler, entry, &(InstantSpan){ 0 });
    if (scheduler->waits && !entry->node)
        return;

    meter_limit_rate(scheduler->source.meter, entry, &pressure_column, 1);
    meter_forget_reading(scheduler->source.meter, entry, &pressure_column);
    read_cgroup(scheduler, entry);
}

static void begin_host_or_process(SchedulerSource *scheduler, const RegistryEntry *entry)
{
    bool is_measured =
        entry == registry_system(scheduler->source.registry) || entry == scheduler->process_entry;

    if (is_measured && begin_readings(scheduler, entry) && scheduler->waits)
        account_close(scheduler, entry, &(InstantSpan){ 0 });
}

/* Those for which memory had run out. */
static void begin_the_rest(SchedulerSource *scheduler)
{
    FOR_EACH_ENTRY(entry, scheduler->source.registry) {
        if (entry->index < scheduler->n_subjects && scheduler->subjects[entry->index].has_begun)
            continue;
        if (registry_node_of(entry))
            begin_cgroup(scheduler, entry);
        else
            begin_host_or_process(scheduler, entry);
    }
}

static void read_process(SchedulerSource *scheduler)
{
    if (scheduler->process_entry && !scheduler->waits && scheduler->process.pid != 0)
        without_bpf_read_process(scheduler);
}

static void clear_controllers(SchedulerSource *scheduler)
{
    for (Controller controller = 0; controller < N_CONTROLLERS; controller++)
        controller_cgroups_clear(&scheduler->controllers[controller]);
}

static void source_read(Source *source)
{
    SchedulerSource *scheduler = (SchedulerSource *)source;

    if (source->is_off)
        return;
    for (Controller controller = 0; controller < N_CONTROLLERS; controller++)
        controller_cgroups_begin_sample(&scheduler->controllers[controller]);
    disks_begin_sample(&scheduler->disks);

    double n_threads = read_host(scheduler);
    if (scheduler->waits)
        with_bpf_read(scheduler, n_threads);
    read_process(scheduler);
    FOR_EACH_ENTRY(entry, source->registry)
        if (registry_node_of(entry))
            read_cgroup(scheduler, entry);
    begin_the_rest(scheduler);
}

/* Takes the baselines of all files. */
static void begin_measuring(SchedulerSource *scheduler)
{
    Source *source = &scheduler->source;
    const RegistryEntry *system = registry_system(source->registry);
    double n_cpus = (double)cpu_set_count(&scheduler->cpus);

    meter_limit_rate(source->meter, system, &running_column, n_cpus);
    meter_limit_rate(source->meter, system, &steal_column, n_cpus);
    meter_limit_rate(source->meter, system, &pressure_column, 1);

    scheduler->host.has_baseline = false;
    meter_forget_reading(source->meter, system, &pressure_column);
    meter_forget_reading(source->meter, system, &waiting_column);
    clear_controllers(scheduler);
    process_times_done(&scheduler->process_times);

    FOR_EACH_ENTRY(entry, source->registry)
        begin_host_or_process(scheduler, entry);
    read_host(scheduler);
    read_process(scheduler);
    FOR_EACH_ENTRY(entry, source->registry)
        if (registry_node_of(entry))
            begin_cgroup(scheduler, entry);
}

/* BPF sees the host's pids, so from another namespace it cannot be told which process is meant. */
static bool has_hosts_pids(void)
{
    const ino_t initial_namespace = 0xeffffffc;
    struct stat status;

    return stat("/proc/self/ns/pid", &status) < 0 || status.st_ino == initial_namespace;
}

/* A program that is loaded for the same CPUs goes on. */
static int start_bpf(SchedulerSource *scheduler, const SourceSetup *setup)
{
    bool may_use_bpf = setup->plan->reader.may_use_bpf;
    Error *refusal = &scheduler->bpf_refusal;

    if (scheduler->waits && may_use_bpf && cpu_set_equal(waits_cpus(scheduler->waits), &scheduler->cpus))
        return 0;
    waits_free(STEAL(scheduler->waits));
    if (!may_use_bpf)
        return error_set(refusal, -EOPNOTSUPP, "'reader' is syscall");
    if (setup->process != 0 && !scheduler->has_hosts_pids)
        return error_set(refusal, -EOPNOTSUPP, "this is a pid namespace of its own");

    const WaitOptions options = { .process = setup->process, .takes_names = setup->names_processes };
    return waits_new(&scheduler->waits, &scheduler->cpus, &options, refusal);
}

static void set_interval(SchedulerSource *scheduler, uint64_t interval)
{
    if (!scheduler->waits || !waits_set_interval(scheduler->waits, interval))
        return;
    for (size_t i = 0; i < scheduler->n_subjects; i++)
        scheduler->subjects[i].instants = (WaitInstants){ 0 };
}

static int start_process(SchedulerSource *scheduler, pid_t pid)
{
    Error error;

    if (pid == 0)
        return 0;
    if (scheduler->process_entry) {
        assert(scheduler->process_entry->subject.pid == pid);
        return 0;
    }
    scheduler->process_entry = registry_add(scheduler->source.registry,
                                            &(Subject){ .kind = SUBJECT_PROCESS, .pid = pid, .name = "" });
    if (!scheduler->process_entry)
        return -ENOMEM;

    int r = process_open(&scheduler->process, pid, &error);
    if (r < 0)
        log_debug("procfs will give no times of the process: %s", error.message);
    return is_shortage(r) ? r : 0;
}

static void set_note(SchedulerSource *scheduler, const SourceSetup *setup)
{
    const char *no_cgroups = registry_failure(scheduler->source.registry);
    bool lacks_bpf = !scheduler->waits && setup->plan->reader.may_use_bpf;
    Error note = { "" };

    if (!scheduler->waits)
        error_format(
            &note,
            "throttling, pressure and steal are measured, but locks, peers and who waits for whom are "
            "not known without BPF: %s",
            scheduler->bpf_refusal.message);
    else if (no_cgroups)
        error_format(&note, "cgroups have no waiting times: %s", no_cgroups);
    else if (!scheduler->has_hosts_pids)
        error_format(&note,
                     "in this pid namespace, the sleep of threads outside it counts only when it ends");

    /* A host that cannot have all of what is on by default is not at fault. */
    source_set_note(&scheduler->source, note.message, setup->insists_on_waiting && (no_cgroups || lacks_bpf));
}

static void stop(Source *source)
{
    SchedulerSource *scheduler = (SchedulerSource *)source;

    source->is_off = true;
    waits_free(STEAL(scheduler->waits));
    clear_controllers(scheduler);
    source_set_note(source, "", false);
}

static int source_start(Source *source, const SourceSetup *setup)
{
    SchedulerSource *scheduler = (SchedulerSource *)source;
    bool had_bpf = scheduler->waits != NULL;
    bool continues = !source->is_off && cpu_set_equal(&scheduler->cpus, &setup->plan->layout.selected);

    if (!setup->measures_waiting) {
        stop(source);
        return 0;
    }
    int r = start_process(scheduler, setup->process);
    if (r < 0)
        return r;

    scheduler->cpus = setup->plan->layout.selected;
    scheduler->names_processes = setup->names_processes;
    scheduler->has_hosts_pids = has_hosts_pids();
    r = start_bpf(scheduler, setup);
    set_interval(scheduler, setup->options.interval);
    set_note(scheduler, setup);
    source->is_off = false;

    bool has_bpf = scheduler->waits != NULL;
    if (!continues || has_bpf != had_bpf)
        begin_measuring(scheduler);
    return is_shortage(r) ? r : 0;
}

static int source_report(Source *source, Frame *frame)
{
    const SchedulerSource *scheduler = (SchedulerSource *)source;

    if (source->is_off || scheduler->waits)
        return 0;
    frame->health.why_no_culprits = scheduler->bpf_refusal.message;
    return arena_adopt(&frame->arena, &frame->health.why_no_culprits);
}

static void on_appeared(void *context, RegistryEntry *entry)
{
    SchedulerSource *scheduler = context;

    if (!scheduler->source.is_off && registry_node_of(entry))
        begin_cgroup(scheduler, entry);
}

static void source_added(Source *source)
{
    SchedulerSource *scheduler = (SchedulerSource *)source;

    for (Controller controller = 0; controller < N_CONTROLLERS; controller++)
        scheduler->controllers[controller] =
            (ControllerCgroups){ .registry = source->registry, .controller = controller };
    registry_listen(
        source->registry,
        &(RegistryListener){ .tracked = on_appeared, .appeared = on_appeared, .context = scheduler });
}

static void source_free(Source *source)
{
    SchedulerSource *scheduler = (SchedulerSource *)source;

    stop(source);
    process_close(&scheduler->process);
    process_times_done(&scheduler->process_times);
    cpu_times_done(&scheduler->host.cpu_times);
    buffer_done(&scheduler->host.schedstat);
    buffer_done(&scheduler->deferred);
    disks_done(&scheduler->disks);
    free(scheduler->subjects);
    free(scheduler);
}

Source *scheduler_source_new(void)
{
    static const SourceKind kind = {
        .topic = "waiting",
        .columns = scheduler_columns,
        .added = source_added,
        .before_start = source_read, /* what has been counted so far belongs to the old selection */
        .start = source_start,
        .read = source_read,
        .report = source_report,
        .reset = source_read, /* so that nothing from before is left to be added */
        .free = source_free,
    };

    SchedulerSource *scheduler = calloc(1, sizeof(*scheduler));
    if (!scheduler)
        return NULL;
    scheduler->source = (Source){ .kind = &kind, .is_off = true };
    scheduler->process = NO_PROCESS;
    return &scheduler->source;
}
