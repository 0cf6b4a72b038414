#include "core/diagnose/explain.h"

#include "core/base/buffer.h"
#include "core/frame/cpu_columns.h"

#define OF_WANTED "of the time that it wants to run"

#define OTHER_QUOTAS_MATTER 0.1 /* from this share of the throttling on */

/* Each text is put together in the buffer, and then moved to the arena. */
typedef struct Writer {
    const Diagnosis *diagnosis;
    Wording wording;
    Arena *arena;
    Buffer text;
    bool failed;
} Writer;

static const char *take_text(Writer *writer)
{
    const char *copy = buffer_text(&writer->text) ? arena_strdup(writer->arena, writer->text.data) : NULL;

    buffer_clear(&writer->text);
    if (copy)
        return copy;
    writer->failed = true;
    return "";
}

static void take_into(Writer *writer, Strings *list)
{
    const char *text = take_text(writer);

    if (array_push(writer->arena, list, text) < 0)
        writer->failed = true;
}

const char *core_type_title(const char *pmu)
{
    if (text_equal(pmu, "cpu_core"))
        return "P-cores";
    return text_equal(pmu, "cpu_atom") ? "E-cores" : pmu;
}

static void write_title(Writer *writer)
{
    const Subject *subject = &writer->diagnosis->subject;
    Buffer *out = &writer->text;

    if (writer->wording.title)
        buffer_add(out, writer->wording.title);
    else if (subject->kind == SUBJECT_CGROUP)
        buffer_add(out, subject->name);
    else if (subject->kind == SUBJECT_PROCESS)
        buffer_printf(out, "Process %d (%s)", subject->pid, subject->name);
    else if (subject->kind == SUBJECT_THREAD)
        buffer_printf(out, "Thread %d (%s)", subject->tid, subject->name);
    else if (subject->place.scope == SCOPE_SYSTEM)
        buffer_add(out, "The host");
    else
        buffer_printf(out, "The %s %d", subject_scope(subject), subject_id(subject));
}

static void write_verdict(Writer *writer)
{
    const Diagnosis *diagnosis = writer->diagnosis;
    const Demand *demand = &diagnosis->demand;
    Buffer *out = &writer->text;

    write_title(writer);
    switch (diagnosis->verdict) {
    case VERDICT_IDLE:
        buffer_add(out, " is idle, so the CPU is not what makes it slow.");
        break;
    case VERDICT_THROTTLED:
        buffer_printf(out, " is throttled by a CPU quota, %.0f%% " OF_WANTED ".", 100 * demand->throttled);
        break;
    case VERDICT_STOLEN:
        buffer_printf(out, " has its CPU stolen by the hypervisor, %.0f%% " OF_WANTED ".",
                      100 * demand->stolen);
        break;
    case VERDICT_WAITING:
        buffer_printf(out, " is waiting for a CPU, %.0f%% " OF_WANTED ".", 100 * demand->waiting);
        break;
    case VERDICT_BOTTLENECK:
        if (isnan(demand->cpus))
            buffer_add(out, " has a bottleneck on the CPU.");
        else
            buffer_add(out, " gets its CPU, and has a bottleneck there.");
        break;
    default:
        if (diagnosis->blind_spots.too_brief)
            buffer_add(out, " was measured too briefly for a verdict.");
        else
            buffer_add(out, " is not held back by anything that could be seen.");
    }
}

static void write_culprit_name(Buffer *out, const CulpritShare *culprit)
{
    if (culprit->is_self)
        buffer_add(out, "its own threads");
    else if (culprit->comm)
        buffer_add(out, culprit->comm);
    else if (text_equal(culprit->cgroup, OTHER_PARTS))
        buffer_add(out, "others");
    else if (text_equal(culprit->cgroup, "/"))
        buffer_add(out, "tasks in the root cgroup");
    else
        buffer_add(out, culprit->cgroup);
}

static void write_culprits(Writer *writer)
{
    for (size_t i = 0; i < writer->diagnosis->n_culprits; i++) {
        const CulpritShare *culprit = &writer->diagnosis->culprits[i];

        if (i > 0)
            buffer_add(&writer->text, ", ");
        write_culprit_name(&writer->text, culprit);
        buffer_printf(&writer->text, " %.0f%%", 100 * culprit->share);
    }
}

static void write_delay(Writer *writer, Verdict cause)
{
    const Diagnosis *diagnosis = writer->diagnosis;
    Buffer *out = &writer->text;

    if (cause == VERDICT_STOLEN) {
        buffer_add(out, "has its CPU stolen by the hypervisor");
    } else if (cause == VERDICT_THROTTLED && diagnosis->quota.holder) {
        buffer_printf(out, "throttled by the quota on %s", diagnosis->quota.holder);
    } else if (cause == VERDICT_THROTTLED) {
        buffer_add(out, "throttled by a quota");
    } else {
        buffer_add(out, diagnosis->n_culprits > 0 ? "waits for " : "waits for a CPU");
        write_culprits(writer);
    }
}

static void write_delays(Writer *writer)
{
    const Diagnosis *diagnosis = writer->diagnosis;

    for (size_t i = 0; i < diagnosis->n_causes && diagnosis->causes[i] != VERDICT_BOTTLENECK; i++) {
        if (i > 0)
            buffer_add(&writer->text, "; also ");
        write_delay(writer, diagnosis->causes[i]);
    }
}

static void write_demand(Writer *writer)
{
    const Demand *demand = &writer->diagnosis->demand;
    const struct {
        const char *verb;
        double share;
    } parts[] = { { "ran", demand->running },
                  { "waited", demand->waiting },
                  { "was throttled", demand->throttled },
                  { "was stolen", demand->stolen } };
    const char *separator = ": it ";
    int decimals = demand->duration < 0.1 ? 3 : 1;

    buffer_printf(&writer->text, "Over %.*f s it wanted %.2f CPUs", decimals, demand->duration, demand->cpus);
    for (size_t i = 0; i < ELEMENTS(parts); i++) {
        if (writer->diagnosis->verdict == VERDICT_IDLE || isnan(parts[i].share))
            continue;
        buffer_printf(&writer->text, "%s%s %.0f%%", separator, parts[i].verb, 100 * parts[i].share);
        separator = ", ";
    }
    buffer_add(&writer->text, ".");
}

static void write_quota(Writer *writer)
{
    const Quota *quota = &writer->diagnosis->quota;

    if (writer->diagnosis->verdict != VERDICT_THROTTLED)
        buffer_printf(&writer->text, "Apart from that, a quota on %s holds it back.", quota->holder);
    else if (isnan(quota->cpus))
        buffer_printf(&writer->text, "The quota is on %s.", quota->holder);
    else
        buffer_printf(&writer->text, "The quota is %.3g CPUs, on %s.", quota->cpus, quota->holder);

    if (1 - quota->share >= OTHER_QUOTAS_MATTER)
        buffer_printf(&writer->text, " Other quotas cause %.0f%% of the throttling.",
                      100 * (1 - quota->share));
}

static void list_evidence(Writer *writer, Explanation *explanation)
{
    const Diagnosis *diagnosis = writer->diagnosis;

    if (isnan(diagnosis->demand.cpus))
        return;
    write_demand(writer);
    take_into(writer, &explanation->evidence);

    for (size_t i = 0; i < diagnosis->n_causes; i++) {
        if (diagnosis->causes[i] == VERDICT_THROTTLED && diagnosis->quota.holder) {
            write_quota(writer);
            take_into(writer, &explanation->evidence);
        } else if (diagnosis->causes[i] == VERDICT_WAITING && diagnosis->n_culprits > 0) {
            buffer_printf(&writer->text, "%s waits behind %s.", i == 0 ? "It" : "Apart from that, it",
                          explanation->waits_for);
            take_into(writer, &explanation->evidence);
        }
    }
}

static const Metric *metric_of(const Writer *writer, size_t node)
{
    return &writer->diagnosis->topdown.tree->metrics.items[node];
}

static void write_node(Writer *writer, NodeShare node)
{
    buffer_printf(&writer->text, "%s %.0f%%", metric_of(writer, node.node)->node.title, 100 * node.share);
}

/* Our own sentence on the node, or else the first of the catalog's. */
static void write_meaning(Buffer *out, const Metric *metric)
{
    if (metric->node.meaning) {
        buffer_add(out, metric->node.meaning);
        return;
    }
    if (!metric->description || !*metric->description)
        return;

    const char *stop = strstr(metric->description, ". ");
    buffer_append(out, metric->description,
                  stop ? (size_t)(stop - metric->description) : strlen(metric->description));
    if (stop || !text_ends_with(metric->description, "."))
        buffer_add(out, ".");
}

static void write_path_end(Writer *writer, const Path *path)
{
    Buffer *out = &writer->text;

    if (path->end == PATH_TOO_CLOSE) {
        buffer_add(out, "Below that, ");
        write_node(writer, path->rivals[0]);
        buffer_add(out, " and ");
        write_node(writer, path->rivals[1]);
        buffer_add(out, " are too close to call.");
    } else if (path->end == PATH_BELOW_THRESHOLDS) {
        buffer_add(out, path->n > 0 ? "Nothing below that crosses its threshold."
                                    : "No top-down share crosses its threshold.");
    } else if (path->end == PATH_UNMEASURED) {
        buffer_add(out, path->n > 0 ? "The level below that has not been measured."
                                    : "Top-down has not been measured.");
    }
}

/* A node without an event of its own has that of the nearest above it. `path` may be NULL. */
static void write_record_command(Writer *writer, const Path *path)
{
    const char *target = writer->wording.perf_target, *event = NULL;

    for (size_t level = path ? path->n : 0; level > 0 && !event; level--)
        event = metric_of(writer, path->nodes[level - 1].node)->node.sample_with;

    /* perf takes a cgroup only after an event. */
    if (!event && writer->diagnosis->subject.kind == SUBJECT_CGROUP)
        event = "cpu-clock";
    if (event)
        buffer_printf(&writer->text, "perf record -g -e %s %s", event, target);
    else
        buffer_printf(&writer->text, "perf record -g %s", target);
}

static PathText explain_path(Writer *writer, const Path *path)
{
    Buffer *out = &writer->text;
    PathText text = { .nodes = "" };

    if (path->pmu)
        buffer_printf(out, "%s: ", core_type_title(path->pmu));
    if (path->n > 0) {
        for (size_t level = 0; level < path->n; level++) {
            if (level > 0)
                buffer_add(out, " > ");
            write_node(writer, path->nodes[level]);
        }
        text.nodes = take_text(writer);

        write_meaning(out, metric_of(writer, path_last(path)));
        if (out->length > 0 && path->end != PATH_AT_LEAF)
            buffer_add(out, " ");
    }
    write_path_end(writer, path);
    text.comment = take_text(writer);

    if (writer->wording.perf_target)
        write_record_command(writer, path);
    text.record = take_text(writer);
    return text;
}

static void add_blind_spot(Writer *writer, Strings *list, const char *what, const char *why)
{
    buffer_printf(&writer->text, "%s, because %s", what, why);
    take_into(writer, list);
}

static void list_blind_spots(Writer *writer, Strings *list)
{
    const BlindSpots *spots = &writer->diagnosis->blind_spots;
    const Topdown *topdown = &writer->diagnosis->topdown;

    if (spots->delays)
        add_blind_spot(writer, list, "waiting and throttling",
                       "they are not measured. Set \"waiting\": true, or run 'perfstatctl why'");
    if (spots->culprits)
        add_blind_spot(writer, list, "who runs while it waits",
                       spots->why_no_culprits ? spots->why_no_culprits : "that needs BPF");
    if (spots->some_waiting)
        add_blind_spot(writer, list, "a part of its waiting", "without BPF only a lower bound is known");
    if (spots->some_cpus)
        add_blind_spot(writer, list, "some CPUs on which it may run", "'cpus' leaves them out");
    if (spots->quotas)
        add_blind_spot(writer, list, "throttling by quotas", "only BPF tells that from other waiting here");
    if (topdown->absence)
        add_blind_spot(writer, list, "where the CPU's time goes", topdown->absence);
    for (size_t i = 0; i < topdown->n_flawed; i++)
        add_blind_spot(writer, list, metric_of(writer, topdown->flawed[i].node)->name,
                       flaw_text(topdown->flawed[i].flaw));
    if (topdown->interruption)
        add_blind_spot(writer, list, "the levels further down", topdown->interruption);
    if (spots->gap)
        add_blind_spot(writer, list, "a part of its time",
                       "the kernel's figure is missing or cannot be true, as after a live migration");
    if (spots->waiting)
        add_blind_spot(writer, list, "waiting for a CPU",
                       "this kernel has no pressure files (boot with psi=1)");
}

/* NULL if the next step is to find the code. */
static const char *advise(const Diagnosis *diagnosis)
{
    switch (diagnosis->verdict) {
    case VERDICT_IDLE:
        return "Look at what it waits for, such as disks, the network or locks; or ask again under load.";
    case VERDICT_THROTTLED:
        if (diagnosis->subject.kind == SUBJECT_PLACE && !diagnosis->quota.holder)
            return "Find the service with 'perfstatctl top --cgroups', and raise its quota.";
        return "Raise or remove the quota: CPUQuota= in a systemd unit, or limits.cpu in Kubernetes.";
    case VERDICT_STOLEN:
        return "Move this VM to a less crowded host, or give it dedicated CPUs.";
    case VERDICT_WAITING:
        if (diagnosis->n_culprits > 0 && diagnosis->culprits[0].is_self && diagnosis->culprits[0].share > 0.5)
            return "It has more busy threads than CPUs. Give it more CPUs, or fewer threads.";
        if (diagnosis->subject.kind == SUBJECT_PLACE)
            return "It has more busy threads than CPUs. Move work to other hosts or to idle CPUs, or add "
                   "CPUs.";
        return "Move or limit what it waits for, or give it priority with CPUWeight= or a larger CPU "
               "request.";
    default:
        return diagnosis->blind_spots.too_brief ? "Let it run for longer." : NULL;
    }
}

static void write_next_step(Writer *writer)
{
    const Topdown *topdown = &writer->diagnosis->topdown;
    const char *advice = advise(writer->diagnosis);

    if (advice) {
        buffer_add(&writer->text, advice);
    } else if (writer->wording.perf_target) {
        buffer_add(&writer->text, "Find the code: ");
        write_record_command(writer, topdown->n_paths > 0 ? &topdown->paths[0] : NULL);
    } else {
        buffer_add(&writer->text, "Run 'perfstatctl why' for the command that finds the code.");
    }
}

int diagnosis_explain(const Diagnosis *diagnosis, const Wording *wording, Arena *arena, Explanation *out)
{
    Writer writer = { .diagnosis = diagnosis, .arena = arena };
    Explanation explanation = { 0 };

    if (wording)
        writer.wording = *wording;

    write_verdict(&writer);
    explanation.verdict = take_text(&writer);
    write_culprits(&writer);
    explanation.waits_for = take_text(&writer);
    write_delays(&writer);
    explanation.delays = take_text(&writer);
    list_evidence(&writer, &explanation);
    for (size_t i = 0; i < diagnosis->topdown.n_paths; i++)
        explanation.paths[i] = explain_path(&writer, &diagnosis->topdown.paths[i]);
    list_blind_spots(&writer, &explanation.not_looked_at);
    write_next_step(&writer);
    explanation.next_step = take_text(&writer);

    buffer_done(&writer.text);
    if (writer.failed)
        return -ENOMEM;
    *out = explanation;
    return 0;
}
