/* The cgroups as a Source: what they report, what is saved of them, and what an operator is told. */
#include <malloc.h>

#include "core/base/file.h"
#include "core/source/cgroups/cgroups.h"

enum { WORTH_TRIMMING = 32 };

static void describe_method(const Cgroups *cgroups, Error *note)
{
    if (cgroups->method == &cgroup_switches_method) {
        error_format(note, "cgroups are counted by BPF, on the host's own counters");
        if (cgroups->mount.perf_event_is_v1)
            error_append(note, "; the perf_event controller is on cgroup v1, so there is no fallback");
    } else if (cgroups->method) {
        error_format(note,
                     "cgroups are counted with the kernel's cgroup events, which compete with the host's for "
                     "counters, because %s",
                     engine_plan(cgroups->engine)->reader.cgroups_without_bpf ?: cgroups->why.message);
    } else if (cgroups->why.message[0]) {
        error_format(note, "cgroups cannot be counted: %s", cgroups->why.message);
    }
}

static void describe_left_out(const Cgroups *cgroups, Error *note)
{
    error_append(note, "; some are left out, because ");
    if (cgroups->refusal == -EMFILE)
        error_append(note, "the limit on open files leaves room for only %zu of their events",
                     cgroups->options.descriptor_budget);
    else if (cgroups->refusal == -EBUSY)
        error_append(note, "'counter_budget' leaves no counters for them");
    else if (cgroups->refusal == -ENAMETOOLONG)
        error_append(note, "their paths are longer than %d bytes", PATH_MAX);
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

static void update_note(Cgroups *cgroups)
{
    Error note = { "" };

    cgroups->noted.left_out = cgroups->method && cgroups_left_out(cgroups) > 0;
    cgroups->noted.none = cgroups->method && cgroups->tree.n_matching == 0;
    cgroups->noted.refusal = cgroups->refusal;
    cgroups->noted.starved = cgroups->usages.is_starved;
    describe_method(cgroups, &note);
    if (cgroups->noted.starved)
        error_append(&note, "; for one or more of them, " STARVED_ADVICE);
    if (cgroups->noted.left_out)
        describe_left_out(cgroups, &note);
    if (cgroups->noted.none)
        describe_no_match(cgroups, &note);

    /* With nothing to count, as in a VM, the plan has said what there is to fix. */
    const Plan *plan = engine_plan(cgroups->engine)->cgroups;
    bool broken = !cgroups->method && cgroups->why.message[0] && plan && plan->groups.n > 0;
    source_set_note(&cgroups->source, note.message,
                    broken || cgroups->noted.left_out || cgroups->noted.starved);
}

static bool note_is_outdated(const Cgroups *cgroups)
{
    return cgroups->noted.left_out != (cgroups_left_out(cgroups) > 0) ||
           cgroups->noted.refusal != cgroups->refusal ||
           cgroups->noted.starved != cgroups->usages.is_starved ||
           (cgroups->noted.none && cgroups->tree.n_matching > 0);
}

/* Watches need descriptors too. */
static size_t spare_descriptors(const SourceSetup *setup)
{
    enum { LEAST_RESERVE = 48, FOR_WATCHES = 640, MOST_RESERVE = 16384 };
    size_t taken = MIN(setup->descriptor_limit, setup->plan->n_descriptors + LEAST_RESERVE);
    size_t spare = setup->descriptor_limit - taken;

    return spare - MAX(MIN(spare / 2, FOR_WATCHES), MIN(spare / 8, MOST_RESERVE));
}

static int source_start(Source *source, const SourceSetup *setup)
{
    Cgroups *cgroups = (Cgroups *)source;
    CgroupOptions options = {
        .settings = setup->cgroups,
        .timing = setup->options,
        .tries_bpf = plan_cgroups_use_bpf(setup->plan),
        .descriptor_budget = spare_descriptors(setup),
        .counter_budget = setup->counter_budget,
        .mountinfo = "/proc/self/mountinfo",
        .cpus_have_been_away = setup->cpus_have_been_away,
    };

    int r = cgroups_start(cgroups, &options);
    source->wakeups = &cgroups->changes;
    source->n_wakeups = cgroups->method ? 1 : 0;
    source->is_volatile = cgroups->method != NULL;
    update_note(cgroups);
    return r;
}

static void source_read(Source *source)
{
    Cgroups *cgroups = (Cgroups *)source;

    if (!cgroups->method)
        return;
    cgroups->most_exported = MAX(cgroups->most_exported, cgroups->n);
    cgroups_sample(cgroups);
    if (cgroups->n < cgroups->most_exported / 2 && cgroups->most_exported > WORTH_TRIMMING) {
        cgroups->most_exported = cgroups->n;
        malloc_trim(0);
    }
    if (note_is_outdated(cgroups))
        update_note(cgroups);
}

static Availability find_obstacle(const Cgroups *cgroups)
{
    if (cgroups->method)
        return (Availability){ REASON_OK, NULL };
    if (engine_is_paused(cgroups->engine))
        return (Availability){ REASON_PAUSED, "counting is paused" };
    return (Availability){ REASON_UNSUPPORTED, cgroups->why.message };
}

static int report_table(Cgroups *cgroups, Frame *frame)
{
    CLEANUP(freep) UsageRow *rows = calloc(cgroups->n + 1, sizeof(*rows));
    size_t n = 0;

    if (!rows)
        return -ENOMEM;
    cgroups_link(cgroups);
    FOR_EACH_CGROUP(cgroup, cgroups) {
        UsageRow *row = &rows[n++];

        *row = (UsageRow){ cgroup->subject, cgroup->usage, SYSTEM_PLACE };
        row->subject.nested = cgroup->parent != NULL;
        row->subject.removed = cgroup->node == NULL;
    }
    assert(n == cgroups->n);
    return usage_set_report(&cgroups->usages, frame, SUBJECT_CGROUP, rows, n, find_obstacle(cgroups))
               ? 0
               : -ENOMEM;
}

static int source_report(Source *source, Frame *frame)
{
    Cgroups *cgroups = (Cgroups *)source;
    const Plan *plan = engine_plan(cgroups->engine)->cgroups;
    CgroupHealth *health = &frame->health.cgroups;

    if (!plan)
        return 0;
    *health = (CgroupHealth){
        .method = cgroups->method ? cgroups->method->name : "none",
        .failure = !cgroups->method && cgroups->why.message[0] ? cgroups->why.message : NULL,
        .exported = cgroups->n - cgroups->n_removed,
        .removed = cgroups->n_removed,
        .left_out = cgroups_left_out(cgroups),
        .read_errors = cgroups->read_errors,
    };
    if (arena_adopt(&frame->arena, &health->failure) < 0)
        return -ENOMEM;
    if (!frame->request.cgroups)
        return 0;
    if (!cgroups->usages.plan)
        return frame_add_obstacle(frame, plan, SUBJECT_CGROUP, find_obstacle(cgroups));
    return report_table(cgroups, frame);
}

/* The start that follows opens everything anew. */
static void source_reset(Source *source)
{
    Cgroups *cgroups = (Cgroups *)source;

    cgroups_stop(cgroups);
    usage_set_zero(&cgroups->usages);
}

static void source_save(Source *source, Buffer *out)
{
    UsageSet *usages = &((Cgroups *)source)->usages;

    usage_set_post(usages);
    ledger_save(&usages->ledger, out);
}

/* Each comes back as if it had just been removed, until the start finds it. */
static int source_restore(Source *source, WordReader *section)
{
    Cgroups *cgroups = (Cgroups *)source;
    Ledger *ledger = &cgroups->usages.ledger;

    int r = ledger_restore(ledger, section);
    for (LedgerRow *row = TAILQ_FIRST(&ledger->rows), *next; row && r != -ENOMEM; row = next) {
        next = TAILQ_NEXT(row, link);
        if (row->subject.kind != SUBJECT_CGROUP || row->name[0] != '/' || cgroups_find(cgroups, row->name)) {
            ledger_remove_row(ledger, row);
            r = -EBADMSG;
        } else if (!cgroups_adopt(cgroups, row)) {
            r = -ENOMEM;
        }
    }
    return r;
}

static void source_attend(Source *source, int fd)
{
    cgroups_update((Cgroups *)source);
}

static void source_free(Source *source)
{
    cgroups_free((Cgroups *)source);
}

const SourceKind cgroups_kind = {
    .topic = "cgroups",
    .name = "cgroups",
    .start = source_start,
    .read = source_read,
    .report = source_report,
    .reset = source_reset,
    .free = source_free,
    .save = source_save,
    .restore = source_restore,
    .attend = source_attend,
};
