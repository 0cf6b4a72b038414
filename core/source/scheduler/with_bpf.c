/*
 * Gives each of BPF's sums to the subjects that it belongs to: the victim's cgroup, those above that, and the
 * host. So a time has the same meaning at every level, and a parent's is the sum of its children's.
 */
#include <stdio.h>

#include "core/frame/cpu_columns.h"
#include "core/source/scheduler/internal.h"

/* A sum, with its cause looked up. */
typedef struct Wait {
    const WaitSum *sum;
    const CgroupNode *culprit; /* each may be NULL */
    const CpuCgroup *holder;
    char comm[WAIT_COMM_SIZE]; /* as far as it may be shown */
} Wait;

/* The kernel has a "kworker/3:1" and a "ksoftirqd/3" for each CPU, which are one culprit to a reader. */
static void cut_off_numbers(char *comm)
{
    char *slash = strchr(comm, '/');

    if (slash && slash[1 + strspn(slash + 1, "0123456789:uH")] == '\0')
        *slash = '\0';
}

static void name_task(const SchedulerSource *scheduler, Wait *wait)
{
    const WaitSum *sum = wait->sum;

    if (!sum->is_kernel_thread && !scheduler->names_processes)
        return;
    snprintf(wait->comm, sizeof(wait->comm), "%.*s", WAIT_COMM_SIZE - 1, sum->comm);
    if (sum->is_kernel_thread)
        cut_off_numbers(wait->comm);
}

/*
 * To a victim, all that runs inside it is itself. Another goes by its nearest exported cgroup, unless that is
 * the root, which would say nothing.
 */
static const char *name_culprit(const CgroupNode *culprit, const RegistryEntry *victim)
{
    const CgroupNode *exported = NULL;

    for (const CgroupNode *node = culprit; node; node = node->parent) {
        const RegistryEntry *entry = registry_entry_of(node);

        if (entry == victim)
            return node->path;
        if (entry && node->parent && !exported)
            exported = node;
    }
    return exported ? exported->path : culprit->path;
}

static void add_displaced(SchedulerSource *scheduler, const RegistryEntry *victim, const Wait *wait)
{
    PartKey key = { { [DISPLACED_COMM] = wait->comm } };

    if (wait->sum->cause == WAIT_PROCESS && victim == scheduler->process_entry)
        key.labels[DISPLACED_CULPRIT] = OWN_THREADS;
    else if (wait->culprit)
        key.labels[DISPLACED_CULPRIT] = name_culprit(wait->culprit, victim);

    bool has_name = key.labels[DISPLACED_CULPRIT] != NULL;
    meter_add_part(scheduler->source.meter, victim, &displaced_column, has_name ? &key : NULL,
                   wait->sum->seconds);
}

static void add_waiting(SchedulerSource *scheduler, const RegistryEntry *victim, const Wait *wait)
{
    const WaitSum *sum = wait->sum;

    scheduler_add(scheduler, victim, &waiting_column, sum->seconds);
    if (sum->kind == WAIT_DISPLACED)
        add_displaced(scheduler, victim, wait);
    else if (sum->kind == WAIT_THROTTLED)
        scheduler_add_throttled(scheduler, victim, wait->holder, sum->quota, sum->seconds);

    if (victim->index < scheduler->n_cgroups)
        scheduler->cgroups[victim->index].has_waited = true;
}

static void add_to(SchedulerSource *scheduler, const RegistryEntry *victim, const Wait *wait)
{
    const WaitSum *sum = wait->sum;

    if (sum->kind != WAIT_RUNNING && sum->kind != WAIT_STOLEN) {
        add_waiting(scheduler, victim, wait);
        return;
    }

    /* The host has these two from /proc/stat. */
    if (victim->subject.kind == SUBJECT_PLACE)
        return;
    scheduler_add(scheduler, victim, sum->kind == WAIT_RUNNING ? &running_column : &steal_column,
                  sum->seconds);
}

static void on_sum(void *context, const WaitSum *sum)
{
    SchedulerSource *scheduler = context;
    const Registry *registry = scheduler->source.registry;
    Wait wait = { .sum = sum };

    if (sum->kind == WAIT_DISPLACED) {
        wait.culprit = registry_find_cgroup_id(registry, sum->cause);
        name_task(scheduler, &wait);
    } else if (sum->kind == WAIT_THROTTLED && sum->cause != WAIT_UNKNOWN) {
        wait.holder = cpu_cgroups_find_id(&scheduler->cpu_cgroups, sum->cause);
    }

    add_to(scheduler, registry_system(registry), &wait);
    if (sum->victim == WAIT_PROCESS)
        add_to(scheduler, scheduler->process_entry, &wait);
    for (const CgroupNode *node = registry_find_cgroup_id(registry, sum->victim); node; node = node->parent) {
        const RegistryEntry *entry = registry_entry_of(node);

        if (entry)
            add_to(scheduler, entry, &wait);
    }
}

/* BPF sees every switch, so no news of a subject is a time of 0. */
void with_bpf_observe(SchedulerSource *scheduler, const RegistryEntry *entry)
{
    Meter *meter = scheduler->source.meter;

    if (entry->subject.kind != SUBJECT_PLACE) {
        meter_add(meter, entry, &running_column, 0);
        meter_add(meter, entry, &steal_column, 0);
    }
    meter_add(meter, entry, &waiting_column, 0);
    meter_add(meter, entry, &throttled_column, 0);
    meter_add_part(meter, entry, &displaced_column, NULL, 0);
}

void with_bpf_read(SchedulerSource *scheduler, double n_threads)
{
    waits_read(scheduler->waits, n_threads, on_sum, scheduler);
}
