/*
 * Gives each of BPF's sums to the subjects that it belongs to: the victim's cgroup, those above that, and the
 * host. So a time has the same meaning at every level, and a parent's is the sum of its children's.
 */
#include <stdio.h>

#include "core/base/text.h"
#include "core/frame/cpu_columns.h"
#include "core/source/scheduler/internal.h"

typedef struct Comm {
    char text[WAIT_COMM_SIZE];
} Comm;

/* A subject for which there was no memory is left out. */
static bool has_readings(const SchedulerSource *scheduler, const RegistryEntry *entry)
{
    return entry && entry->index < scheduler->n_subjects;
}

void subjects_find(const SchedulerSource *scheduler, uint32_t victim, Subjects *subjects)
{
    const Registry *registry = scheduler->source.registry;

    subjects->n = 0;
    if (has_readings(scheduler, registry_system(registry)))
        subjects->items[subjects->n++] = registry_system(registry);
    if (victim == WAIT_PROCESS && has_readings(scheduler, scheduler->process_entry))
        subjects->items[subjects->n++] = scheduler->process_entry;

    for (const CgroupNode *node = registry_find_cgroup_id(registry, victim); node; node = node->parent)
        if (has_readings(scheduler, registry_entry_of(node)) && subjects->n < ELEMENTS(subjects->items))
            subjects->items[subjects->n++] = registry_entry_of(node);
}

/*
 * To a subject, all that runs inside it is itself. Another goes by its nearest exported cgroup, unless that
 * is the root, which would say nothing.
 */
const char *name_party(const SchedulerSource *scheduler, const RegistryEntry *subject, uint32_t party)
{
    if (party == WAIT_PROCESS)
        return subject->subject.kind == SUBJECT_CGROUP ? NULL : OWN_THREADS;

    const CgroupNode *own = registry_find_cgroup_id(scheduler->source.registry, party), *exported = NULL;
    if (!own)
        return NULL;
    for (const CgroupNode *node = own; node; node = node->parent) {
        const RegistryEntry *entry = registry_entry_of(node);

        if (entry == subject)
            return node->path;
        if (entry && entry->presence != PRESENCE_HIDDEN && node->parent && !exported)
            exported = node;
    }
    return exported ? exported->path : own->path;
}

static Comm comm_of(const WaitCause *cause)
{
    Comm comm = { "" };

    memcpy(comm.text, cause->comm, sizeof(comm.text) - 1);
    return comm;
}

/* The kernel has a "kworker/3:1" and a "ksoftirqd/3" for each CPU, which are one culprit to a reader. */
static void cut_off_numbers(char *comm)
{
    char *slash = strchr(comm, '/');

    if (slash && slash[1 + strspn(slash + 1, "0123456789:uH")] == '\0')
        *slash = '\0';
}

static void add_displaced(SchedulerSource *scheduler, const Subjects *subjects, const WaitSum *sum)
{
    Comm comm = { "" };

    if (sum->cause.is_kernel_thread || scheduler->names_processes)
        comm = comm_of(&sum->cause);
    if (sum->cause.is_kernel_thread)
        cut_off_numbers(comm.text);

    FOR_EACH_SUBJECT(entry, subjects) {
        const char *culprit = name_party(scheduler, entry, sum->cause.id);
        PartKey key = { { [DISPLACED_CULPRIT] = culprit, [DISPLACED_COMM] = comm.text } };

        meter_add_part(scheduler->source.meter, entry, &displaced_column, culprit ? &key : NULL, sum->amount);
    }
}

static void add_throttled(SchedulerSource *scheduler, const Subjects *subjects, const WaitSum *sum)
{
    const ControllerCgroup *holder = NULL;

    if (sum->cause.id != WAIT_UNKNOWN)
        holder = controller_cgroups_find_id(&scheduler->controllers[CONTROLLER_CPU], sum->cause.id);
    FOR_EACH_SUBJECT(entry, subjects)
        scheduler_add_throttled(scheduler, entry, holder, (double)sum->cause.quota / WAIT_QUOTA_UNIT,
                                sum->amount);
}

static void add_waiting(SchedulerSource *scheduler, const Subjects *subjects, const WaitSum *sum)
{
    FOR_EACH_SUBJECT(entry, subjects) {
        scheduler_add(scheduler, entry, &waiting_column, sum->amount);
        scheduler->subjects[entry->index].has_waited = true;
    }
    if (sum->kind == WAIT_DISPLACED)
        add_displaced(scheduler, subjects, sum);
    else if (sum->kind == WAIT_THROTTLED)
        add_throttled(scheduler, subjects, sum);
}

static void add_on_cpu(SchedulerSource *scheduler, const Subjects *subjects, const WaitSum *sum)
{
    const Column *column = sum->kind == WAIT_RUNNING ? &running_column : &steal_column;

    /* The host has these two from /proc/stat. */
    FOR_EACH_SUBJECT(entry, subjects)
        if (entry->subject.kind != SUBJECT_PLACE)
            scheduler_add(scheduler, entry, column, sum->amount);
}

/* For the columns whose key is the cause's number and a word. */
static void add_numbered(SchedulerSource *scheduler, const Subjects *subjects, const Column *column,
                         const WaitSum *sum, const char *word)
{
    char number[16];

    snprintf(number, sizeof(number), "%u", sum->cause.id);
    FOR_EACH_SUBJECT(entry, subjects) {
        bool is_named = sum->cause.id != WAIT_UNKNOWN && *word;

        meter_add_part(scheduler->source.meter, entry, column,
                       is_named ? &(PartKey){ { number, word } } : NULL, sum->amount);
    }
}

static const char *interrupt_name(uint32_t kind)
{
    static const char *const names[N_INTERRUPT_KINDS] = { "HI",      "TIMER",    "NET_TX",  "NET_RX",
                                                          "BLOCK",   "IRQ_POLL", "TASKLET", "SCHED",
                                                          "HRTIMER", "RCU",      "device" };

    return names[kind % N_INTERRUPT_KINDS];
}

/* A wait behind ksoftirqd is one for the softirqs of its CPU. */
static void add_deferred_softirq(SchedulerSource *scheduler, const Subjects *subjects, const WaitSum *sum)
{
    Comm comm = comm_of(&sum->cause);
    const char *number = sum->cause.is_kernel_thread ? text_after(comm.text, "ksoftirqd/") : NULL;
    if (!number)
        return;

    int cpu = (int)strtol(number, NULL, 10), softirq = waits_deferred_softirq(scheduler->waits, cpu);
    if (softirq >= 0)
        add_numbered(scheduler, subjects, &interrupt_column,
                     &(WaitSum){ .amount = sum->amount, .cause.id = (uint32_t)cpu },
                     interrupt_name((uint32_t)softirq));
}

static void on_sum(void *context, const WaitSum *sum)
{
    SchedulerSource *scheduler = context;
    Subjects subjects;

    subjects_find(scheduler, sum->victim, &subjects);
    FOR_EACH_SUBJECT(entry, &subjects)
        if (sum->kind != WAIT_BYTES)
            scheduler->subjects[entry->index].sums.seconds[sum->kind] += sum->amount;

    switch (sum->kind) {
    case WAIT_RUNNING:
    case WAIT_STOLEN:
        add_on_cpu(scheduler, &subjects, sum);
        break;
    case WAIT_DISPLACED:
        add_waiting(scheduler, &subjects, sum);
        add_deferred_softirq(scheduler, &subjects, sum);
        break;
    case WAIT_UNEXPLAINED:
    case WAIT_THROTTLED:
        add_waiting(scheduler, &subjects, sum);
        break;
    case WAIT_LOCK:
    case WAIT_PEER:
    case WAIT_ASLEEP:
        sleeps_add(scheduler, &subjects, sum);
        break;
    case WAIT_INTERRUPTED:
        add_numbered(scheduler, &subjects, &interrupt_column, sum, interrupt_name(sum->cause.detail));
        break;
    case WAIT_SATURATED:
        add_numbered(scheduler, &subjects, &saturated_column, sum, comm_of(&sum->cause).text);
        break;
    case WAIT_BUSY:
        subjects.n = MIN(subjects.n, (size_t)1); /* the host */
        add_numbered(scheduler, &subjects, &busy_column, sum, comm_of(&sum->cause).text);
        break;
    default:
        stalls_defer(scheduler, sum);
    }
}

static void on_tally(void *context, uint32_t victim, const WaitTally *tally)
{
    SchedulerSource *scheduler = context;
    Subjects subjects;

    subjects_find(scheduler, victim, &subjects);
    FOR_EACH_SUBJECT(entry, &subjects) {
        SubjectReadings *readings = &scheduler->subjects[entry->index];

        readings->sums.has_tally = true;
        for (WaitCount count = 0; count < N_WAIT_COUNTS; count++)
            readings->sums.counts[count] += tally->counts[count];
        for (WaitInstantKind kind = 0; kind < N_INSTANT_KINDS; kind++)
            for (size_t i = 0; i < INSTANT_WORDS; i++)
                readings->instants.words[kind][i] |= tally->instants.words[kind][i];
    }
}

/* A cgroup that has just been removed has had its last time in this interval. */
static bool has_account(const SchedulerSource *scheduler, const RegistryEntry *entry)
{
    if (!has_readings(scheduler, entry))
        return false;
    if (entry->subject.kind == SUBJECT_CGROUP)
        return registry_node_of(entry) || scheduler->subjects[entry->index].sums.has_tally;
    return entry == registry_system(scheduler->source.registry) || entry == scheduler->process_entry;
}

void with_bpf_read(SchedulerSource *scheduler, double n_threads)
{
    InstantSpan span =
        waits_read(scheduler->waits, n_threads, &(WaitListener){ on_sum, on_tally, scheduler });

    stalls_add_deferred(scheduler);
    FOR_EACH_ENTRY(entry, scheduler->source.registry)
        if (has_account(scheduler, entry))
            account_close(scheduler, entry, &span);
}
