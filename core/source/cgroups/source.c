/* The cgroups as a Source: what they report, what is saved of them, and what an operator is told. */
#include "core/source/cgroups/source.h"

#include <malloc.h>
#include <sys/epoll.h>

#include "core/base/file.h"
#include "core/source/cgroups/cgroups.h"

enum { WORTH_TRIMMING = 32 };

static void describe_method(const Cgroups *cgroups, Error *note)
{
    if (cgroups->method == &cgroup_switches_method) {
        error_format(note, "cgroups are counted by BPF, on the host's own counters");
        if (registry_mount(cgroups->source.registry)->perf_event_is_v1)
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
    else if (registry_census(cgroups->source.registry).has_long_paths)
        error_append(note, "their paths are longer than %d bytes", PATH_MAX);
    else if (cgroups->refusal < 0)
        error_append(note, "they cannot be counted: %s", strerror(-cgroups->refusal));
    else
        error_append(note, "more than the 'limit' of %zu match", cgroups->options.settings->limit);
}

static void describe_no_match(const Cgroups *cgroups, Error *note)
{
    const char *mount = registry_mount(cgroups->source.registry)->directory;

    error_append(note, "; none matches so far");

    /* Every cgroup but the host's root has this file. */
    if (file_exists("%s/cgroup.type", mount))
        error_append(note,
                     ", and %s is only a part of the host's tree, as in a container with a cgroup namespace "
                     "of its own; mount the host's cgroup2 there too, at any path",
                     mount);
}

/* Where counting has failed, the cgroups may still have series of their waiting. */
static bool exports_cgroups(const Cgroups *cgroups)
{
    return cgroups->usages.plan || cgroups->options.measures_waiting;
}

static bool has_left_some_out(const Cgroups *cgroups)
{
    if (!exports_cgroups(cgroups) || engine_is_paused(cgroups->engine))
        return false;
    return cgroups->refusal < 0 || registry_census(cgroups->source.registry).left_out > 0;
}

static bool matches_any(const Cgroups *cgroups)
{
    CgroupCensus census = registry_census(cgroups->source.registry);

    return census.live + census.left_out > 0;
}

static void update_note(Cgroups *cgroups)
{
    Error note = { "" };

    cgroups->noted.left_out = has_left_some_out(cgroups);
    cgroups->noted.none = cgroups->method && !matches_any(cgroups);
    cgroups->noted.refusal = cgroups->refusal;
    cgroups->noted.starved = cgroups->usages.is_starved;
    describe_method(cgroups, &note);
    if (cgroups->method && cgroups->usages.plan->groups.n == 0)
        error_append(&note,
                     "; none of their metrics and events is available, so only their time on a CPU is");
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
    return cgroups->noted.left_out != has_left_some_out(cgroups) ||
           cgroups->noted.refusal != cgroups->refusal ||
           cgroups->noted.starved != cgroups->usages.is_starved ||
           (cgroups->noted.none && matches_any(cgroups));
}

/* Watches need descriptors too. */
static size_t spare_descriptors(const SourceSetup *setup)
{
    enum { LEAST_RESERVE = 48, FOR_WATCHES = 640, MOST_RESERVE = 16384 };
    size_t taken = MIN(setup->descriptor_limit, setup->plan->n_descriptors + LEAST_RESERVE);
    size_t spare = setup->descriptor_limit - taken;

    return spare - MAX(MIN(spare / 2, FOR_WATCHES), MIN(spare / 8, MOST_RESERVE));
}

static void source_added(Source *source)
{
    cgroups_listen((Cgroups *)source);
}

static void source_before_start(Source *source)
{
    ((Cgroups *)source)->is_starting = true;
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
        .measures_waiting = setup->measures_waiting,
        .cpus_have_been_away = setup->cpus_have_been_away,
    };

    /* If this fails, so does the BPF method, which then says why. */
    if (options.tries_bpf && cgroups->changes < 0)
        cgroups->changes = epoll_create1(EPOLL_CLOEXEC);

    int r = cgroups_start(cgroups, &options);
    if (cgroups->method != &cgroup_switches_method)
        closep(&cgroups->changes);
    source->wakeups = &cgroups->changes;
    source->n_wakeups = cgroups->changes >= 0 ? 1 : 0;
    source->is_volatile = cgroups->method != NULL;
    update_note(cgroups);
    return r;
}

/* After many cgroups have gone, the allocator would keep their pages. */
static void give_back_memory(Cgroups *cgroups)
{
    cgroups->most_shown = MAX(cgroups->most_shown, cgroups->n_shown);
    if (cgroups->n_shown < cgroups->most_shown / 2 && cgroups->most_shown > WORTH_TRIMMING) {
        cgroups->most_shown = cgroups->n_shown;
        malloc_trim(0);
    }
}

static void source_read(Source *source)
{
    Cgroups *cgroups = (Cgroups *)source;

    if (cgroups->method)
        cgroups_sample(cgroups);
    give_back_memory(cgroups);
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

static int compare_rows(const void *a, const void *b)
{
    return subject_compare(&((const UsageRow *)a)->subject, &((const UsageRow *)b)->subject);
}

static int report_table(Cgroups *cgroups, Frame *frame)
{
    CLEANUP(freep) UsageRow *rows = calloc(cgroups->n_shown + 1, sizeof(*rows));
    size_t n = 0;

    if (!rows)
        return -ENOMEM;
    FOR_EACH_CGROUP(cgroup, cgroups) {
        UsageRow *row = &rows[n++];

        *row = (UsageRow){ cgroup->entry->subject, cgroup->usage, SYSTEM_PLACE };
        row->subject.nested = cgroups_parent(cgroups, cgroup) != NULL;
        row->subject.removed = cgroup->node == NULL;
    }
    assert(n == cgroups->n_shown);
    qsort(rows, n, sizeof(*rows), compare_rows);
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
        .read_errors = cgroups->read_errors,
    };
    if (exports_cgroups(cgroups)) {
        health->exported = cgroups->n_counted;
        health->removed = cgroups->n_shown - cgroups->n_counted;
        health->left_out = cgroups_left_out(cgroups);
    }
    if (arena_adopt(&frame->arena, &health->failure) < 0)
        return -ENOMEM;
    if (!frame->request.cgroups)
        return 0;
    if (!cgroups->usages.plan)
        return frame_add_obstacle(frame, plan->schema, SUBJECT_CGROUP, find_obstacle(cgroups));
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

/* It comes back as if it had just been removed, until the start finds it. */
static int restore_row(Cgroups *cgroups, LedgerRow *row)
{
    if (row->subject.kind != SUBJECT_CGROUP || row->name[0] != '/')
        return -EBADMSG;

    RegistryEntry *entry = registry_add(cgroups->source.registry, &row->subject);
    if (!entry)
        return -ENOMEM;
    if (cgroups_find(cgroups, entry))
        return -EBADMSG;

    Cgroup *cgroup = cgroups_add(cgroups, entry, row);
    if (!cgroup)
        return -ENOMEM;
    return cgroups_show(cgroups, cgroup);
}

static int source_restore(Source *source, WordReader *section)
{
    Cgroups *cgroups = (Cgroups *)source;
    Ledger *ledger = &cgroups->usages.ledger;

    int result = ledger_restore(ledger, section);
    if (result == -ENOMEM)
        return result;
    for (LedgerRow *row = TAILQ_FIRST(&ledger->rows), *next; row; row = next) {
        next = TAILQ_NEXT(row, link);

        int r = restore_row(cgroups, row);
        if (r == -ENOMEM)
            return r;
        if (r < 0) {
            ledger_remove_row(ledger, row);
            result = r;
        }
    }
    return result;
}

static void source_attend(Source *source, int fd)
{
    cgroup_switches_follow_moves((Cgroups *)source);
}

static void source_free(Source *source)
{
    Cgroups *cgroups = (Cgroups *)source;

    cgroups_stop(cgroups);
    for (size_t i = 0; i < cgroups->by_entry.n; i++) {
        Cgroup *cgroup = cgroups->by_entry.items[i];

        if (cgroup)
            usage_free(cgroup->usage);
        free(cgroup);
    }
    usage_set_done(&cgroups->usages);
    closep(&cgroups->changes);
    free(cgroups->by_entry.items);
    free(cgroups->by_index.items);
    free(cgroups);
}

Source *cgroups_source_new(Kernel *kernel, Engine *engine)
{
    static const SourceKind kind = {
        .topic = "cgroups",
        .name = "cgroups",
        .added = source_added,
        .before_start = source_before_start,
        .start = source_start,
        .read = source_read,
        .report = source_report,
        .reset = source_reset,
        .free = source_free,
        .save = source_save,
        .restore = source_restore,
        .attend = source_attend,
    };

    Cgroups *cgroups = calloc(1, sizeof(*cgroups));
    if (!cgroups)
        return NULL;
    cgroups->source.kind = &kind;
    cgroups->kernel = kernel;
    cgroups->engine = engine;
    cgroups->changes = -1;
    cgroups->collection = 1;
    return &cgroups->source;
}
