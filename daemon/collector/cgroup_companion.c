#include "daemon/collector/cgroup_companion.h"

#include <malloc.h>

#include "core/base/file.h"
#include "daemon/collector/manager.h"
#include "daemon/common/log.h"
#include "exporter/cgroups.h"

enum { WORTH_TRIMMING = 32 };

typedef struct CgroupCompanion {
    Companion companion;
    Cgroups *cgroups;
    sd_event_source *changes;
    size_t most_exported; /* since memory was last given back */
    bool noted_left_out, noted_none;
    int noted_refusal;
} CgroupCompanion;

Cgroups *cgroups_of(const Manager *manager)
{
    return ((CgroupCompanion *)companions_find(manager, &cgroup_companion))->cgroups;
}

static void describe_method(const Cgroups *cgroups, Error *note)
{
    if (cgroups->method == &cgroup_switches_method)
        error_format(note, "cgroups are counted by BPF, on the host's own counters%s",
                     cgroups->mount.perf_event_is_v1
                         ? "; the perf_event controller is on cgroup v1, so there is no fallback"
                         : "");
    else if (cgroups->method)
        error_format(note,
                     "cgroups are counted with the kernel's cgroup events, which compete with the host's for "
                     "counters, because %s",
                     cgroups->meter.plan->without_bpf ?: cgroups->why.message);
    else if (cgroups->why.message[0])
        error_format(note, "cgroups cannot be counted: %s", cgroups->why.message);
}

static void describe_left_out(const Cgroups *cgroups, Error *note)
{
    error_append(note, "; some are left out, because ");
    if (cgroups->refusal == -EMFILE)
        error_append(note, "the limit on open files leaves room for only %zu of their events",
                     cgroups->options.descriptor_budget);
    else if (cgroups->refusal == -EBUSY)
        error_append(note, "'counter_budget' leaves no counters for them");
    else if (cgroups->refusal < 0)
        error_append(note, "they cannot be counted: %s", strerror(-cgroups->refusal));
    else
        error_append(note, "more than the 'limit' of %zu match", cgroups->options.settings->limit);
}

static void describe_no_match(const Cgroups *cgroups, Error *note)
{
    error_append(note, "; none matches so far");

    /* Every cgroup but the host's root has this file. */
    if (file_exists("%s/cgroup.type", cgroups->mount.directory))
        error_append(note,
                     ", and %s is only a part of the host's tree, as in a container with a cgroup namespace "
                     "of its own; mount the host's cgroup2 there too, at any path",
                     cgroups->mount.directory);
}

static void update_note(CgroupCompanion *self)
{
    const Cgroups *cgroups = self->cgroups;
    Error note = { "" };

    self->noted_left_out = cgroups->method && cgroups_left_out(cgroups) > 0;
    self->noted_none = cgroups->method && cgroups->tree.n_matching == 0;
    self->noted_refusal = cgroups->refusal;
    describe_method(cgroups, &note);
    if (self->noted_left_out)
        describe_left_out(cgroups, &note);
    if (self->noted_none)
        describe_no_match(cgroups, &note);

    /* With nothing to count, as in a VM, the plan has said what there is to fix. */
    const Plan *plan = engine_plan(self->companion.manager->engine)->cgroups;
    bool broken = !cgroups->method && cgroups->why.message[0] && plan && plan->groups.n > 0;
    companion_set_note(&self->companion, "cgroups", note.message, broken || self->noted_left_out);
}

/* Scrapers and watches need descriptors too. */
static size_t spare_descriptors(const Plan *plan)
{
    enum { LEAST_RESERVE = 48, FOR_CONNECTIONS = 640, MOST_RESERVE = 16384 };
    size_t limit = setup_raise_descriptor_limit(),
           spare = limit - MIN(limit, plan->n_descriptors + LEAST_RESERVE);

    return spare - MAX(MIN(spare / 2, FOR_CONNECTIONS), MIN(spare / 8, MOST_RESERVE));
}

static void start(Companion *companion)
{
    CgroupCompanion *self = (CgroupCompanion *)companion;
    const Engine *engine = companion->manager->engine;
    const Settings *settings = companion->manager->settings;
    const Plan *plan = engine_plan(engine)->cgroups;

    cgroups_start(self->cgroups, engine,
                  &(CgroupOptions){
                      .settings = &settings->cgroups,
                      .timing = { .interval = settings->interval, .window = settings->window },
                      .tries_bpf = plan && !plan->without_bpf,
                      .descriptor_budget = spare_descriptors(engine_plan(engine)),
                      .counter_budget = settings->counter_budget,
                      .mountinfo = "/proc/self/mountinfo",
                  });
    update_note(self);
}

static void stop(Companion *companion)
{
    cgroups_stop(((CgroupCompanion *)companion)->cgroups);
}

static void sample(Companion *companion)
{
    CgroupCompanion *self = (CgroupCompanion *)companion;
    Cgroups *cgroups = self->cgroups;

    if (!cgroups->method)
        return;
    self->most_exported = MAX(self->most_exported, cgroups->n);
    cgroups_sample(cgroups);
    if (cgroups->n < self->most_exported / 2 && self->most_exported > WORTH_TRIMMING) {
        self->most_exported = cgroups->n;
        malloc_trim(0);
    }
    if (self->noted_left_out != (cgroups_left_out(cgroups) > 0) || self->noted_refusal != cgroups->refusal ||
        (self->noted_none && cgroups->tree.n_matching > 0))
        update_note(self);
}

static void zero(Companion *companion)
{
    meter_zero(&((CgroupCompanion *)companion)->cgroups->meter);
}

static void write_metrics(Companion *companion, Writer *writer)
{
    CgroupCompanion *self = (CgroupCompanion *)companion;
    const Plan *plan = engine_plan(companion->manager->engine)->cgroups;

    if (plan)
        cgroups_write(writer, self->cgroups, plan, companion->manager->series.cgroups);
}

static void save(Companion *companion, Buffer *out)
{
    cgroups_save(((CgroupCompanion *)companion)->cgroups, out);
}

static int restore(Companion *companion, WordReader *reader)
{
    return cgroups_restore(((CgroupCompanion *)companion)->cgroups, reader);
}

static int on_change(sd_event_source *source, int fd, uint32_t events, void *cgroups)
{
    cgroups_update(cgroups);
    return 0;
}

static void done(Companion *companion)
{
    CgroupCompanion *self = (CgroupCompanion *)companion;

    sd_event_source_disable_unref(self->changes);
    cgroups_free(self->cgroups);
}

static int init(Companion *companion)
{
    CgroupCompanion *self = (CgroupCompanion *)companion;

    int r = cgroups_new(&self->cgroups, &linux_kernel);
    if (r < 0)
        return r;
    return sd_event_add_io(companion->manager->loop, &self->changes, self->cgroups->changes, EPOLLIN,
                           on_change, self->cgroups);
}

const CompanionKind cgroup_companion = {
    .size = sizeof(CgroupCompanion),
    .init = init,
    .done = done,
    .start = start,
    .stop = stop,
    .sample = sample,
    .zero = zero,
    .write_metrics = write_metrics,
    .annex = "cgroups",
    .save = save,
    .restore = restore,
};
