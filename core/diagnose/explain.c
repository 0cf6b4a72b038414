#include "core/diagnose/explain.h"

#include "core/base/text.h"
#include "core/diagnose/writer.h"

const char *core_type_title(const char *pmu)
{
    if (text_equal(pmu, "cpu_core"))
        return "P-cores";
    return text_equal(pmu, "cpu_atom") ? "E-cores" : pmu;
}

const char *wall_state_name(Verdict state)
{
    return state == VERDICT_IDLE ? "asleep" : verdict_name(state);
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

    if (writer->wording.goes_on)
        add_blind_spot(writer, list, "the rest of the command's run",
                       "it goes on; a long --for covers all of it");
    if (spots->delays)
        add_blind_spot(writer, list, "where its time goes",
                       "that is not measured. Set \"waiting\": true, or run 'perfstatctl why'");
    if (spots->culprits)
        add_blind_spot(writer, list, "who runs while it waits",
                       spots->why_no_culprits ? spots->why_no_culprits : "that needs BPF");
    if (spots->sleeps)
        add_blind_spot(writer, list,
                       spots->stalls ? "disks, memory, locks, peers and interrupts"
                                     : "locks, peers and interrupts",
                       "that needs BPF");
    if (writer->diagnosis->wall.hands_over)
        add_blind_spot(writer, list,
                       "locks that are built on condition variables or semaphores, as in Java and Python",
                       "a thread that waits for one looks like a thread that waits for work");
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

/* Each has its verdict, and the evidence for that in short. */
static void list_sufferers(Writer *writer, const Sufferers *sufferers, Strings *list)
{
    for (size_t i = 0; i < sufferers->n; i++) {
        Diagnosis diagnosis = diagnose(writer->diagnosis->frame, sufferers->items[i].subject);
        Writer own = { .diagnosis = &diagnosis, .arena = writer->arena };

        write_delays(&own);
        buffer_printf(&writer->text, "%s (%s, %.0f%% of the time): %s.", diagnosis.subject.name,
                      verdict_name(diagnosis.verdict), 100 * sufferers->items[i].share, take_text(&own));
        take_into(writer, list);
        writer->failed |= own.failed;
        buffer_done(&own.text);
    }
}

/* Throttling has its quota to show, so then the culprits are those of any waiting besides. */
static Verdict cause_with_culprits(const Diagnosis *diagnosis)
{
    bool is_stall = verdict_is_delay(diagnosis->verdict) && !verdict_is_cpu_delay(diagnosis->verdict);

    return is_stall ? diagnosis->verdict : VERDICT_WAITING;
}

static void write_next_step(Writer *writer, bool has_sufferers)
{
    const Topdown *topdown = &writer->diagnosis->topdown;
    const char *advice = advise(writer->diagnosis);

    if (has_sufferers && !verdict_is_delay(writer->diagnosis->verdict)) {
        buffer_add(&writer->text, "Ask about a service that is held up: perfstatctl why --cgroup PATH");
    } else if (advice) {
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
    write_culprits(&writer, cause_with_culprits(diagnosis));
    explanation.waits_for = take_text(&writer);
    write_delays(&writer);
    explanation.delays = take_text(&writer);
    list_evidence(&writer, &explanation.evidence);
    if (diagnosis->subject.kind == SUBJECT_PLACE)
        explanation.held_up = frame_find_sufferers(diagnosis->frame);
    list_sufferers(&writer, &explanation.held_up, &explanation.sufferers);
    for (size_t i = 0; i < diagnosis->topdown.n_paths; i++)
        explanation.paths[i] = explain_path(&writer, &diagnosis->topdown.paths[i]);
    list_blind_spots(&writer, &explanation.not_looked_at);
    write_next_step(&writer, explanation.sufferers.n > 0);
    explanation.next_step = take_text(&writer);

    buffer_done(&writer.text);
    if (writer.failed)
        return -ENOMEM;
    *out = explanation;
    return 0;
}
