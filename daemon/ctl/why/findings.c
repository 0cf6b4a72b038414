/* The verdict, the evidence and the next step. */
#include "daemon/ctl/why/findings.h"

#include "daemon/ctl/output.h"

Diagnosis findings_diagnose(const Findings *findings)
{
    Diagnosis diagnosis = demand_diagnose(&findings->demand);

    for (size_t i = 0; i < findings->paths.n && diagnosis == DIAGNOSIS_UNKNOWN; i++)
        if (findings->paths.items[i].n > 0)
            diagnosis = DIAGNOSIS_BOTTLENECK;
    return diagnosis;
}

/* A node without advice of its own has that of the nearest above it. */
static void add_record_command(Buffer *out, const Findings *findings, const Path *path)
{
    const char *event = NULL;

    for (size_t level = path ? path->n : 0; level > 0 && !event; level--)
        event = findings->tree->metrics.items[path->nodes[level - 1]].node.sample_with;
    if (!event && !text_after(findings->perf_target, "-a -G"))
        buffer_printf(out, "perf record -g %s", findings->perf_target);
    else
        buffer_printf(out, "perf record -g -e %s %s", event ?: "cpu-clock", findings->perf_target);
}

static void add_verdict(Buffer *out, const Findings *findings, Diagnosis diagnosis)
{
    const Demand *demand = &findings->demand;
    const char *title = findings->title, *wanted = "of the time that it wants to run";

    if (diagnosis == DIAGNOSIS_IDLE)
        buffer_printf(out, "%s is idle, so the CPU is not what makes it slow.\n", title);
    else if (diagnosis == DIAGNOSIS_THROTTLED)
        buffer_printf(out, "%s is throttled by a CPU quota, %.0f%% %s.\n", title, 100 * demand->throttled,
                      wanted);
    else if (diagnosis == DIAGNOSIS_STOLEN)
        buffer_printf(out, "%s has its CPU stolen by the hypervisor, %.0f%% %s.\n", title,
                      100 * demand->stolen, wanted);
    else if (diagnosis == DIAGNOSIS_WAITING)
        buffer_printf(out, "%s is waiting for a CPU, %.0f%% %s.\n", title, 100 * demand->waiting, wanted);
    else if (diagnosis == DIAGNOSIS_BOTTLENECK)
        buffer_printf(out, "%s gets its CPU, and has a bottleneck there.\n", title);
    else
        buffer_printf(out, "%s is not held back by anything that could be seen.\n", title);
}

static void add_delays(Buffer *out, const Findings *findings, Diagnosis diagnosis)
{
    const Demand *demand = &findings->demand;
    const struct {
        const char *name;
        double share;
    } parts[] = { { "ran", demand->running },
                  { "waited", demand->waiting },
                  { "was throttled", demand->throttled },
                  { "was stolen", demand->stolen } };
    const char *separator = ": it ";

    if (isnan(demand->cpus))
        return;
    buffer_printf(out, "  Over %.1f s it wanted %.2f CPUs", findings->delays.duration, demand->cpus);
    for (size_t i = 0; i < ELEMENTS(parts) && !demand->is_idle; i++)
        if (!isnan(parts[i].share)) {
            buffer_printf(out, "%s%s %.0f%%", separator, parts[i].name, 100 * parts[i].share);
            separator = ", ";
        }
    buffer_add(out, ".\n");

    if (diagnosis == DIAGNOSIS_THROTTLED && findings->quotas.holder[0])
        buffer_printf(out, "  The quota is %.3g CPUs, on %s.\n", findings->quotas.cpus,
                      findings->quotas.holder);
    if (demand_is_kept_waiting(demand) && findings->delays.culprits.n > 0) {
        buffer_add(out, diagnosis == DIAGNOSIS_WAITING ? "  It waits behind "
                                                       : "  Apart from that, it waits behind ");
        culprits_print(out, &findings->delays);
        buffer_add(out, ".\n");
    }
}

static void add_path(Buffer *out, const Findings *findings, const Path *path)
{
    if (path->n == 0 && path->end == PATH_UNMEASURED)
        return;
    buffer_printf(out, "  %s%s", path->pmu ? core_type_title(path->pmu) : "", path->pmu ? ": " : "");
    if (path->n > 0) {
        path_print(out, path, findings->tree, findings->shares);
        buffer_add(out, "\n  ");
        path_print_meaning(out, path, findings->tree);
        buffer_add(out, path->end == PATH_AT_LEAF ? "" : " ");
    }
    path_print_end(out, path, findings->tree, findings->shares);
    buffer_add(out, "\n");
}

static void add_next_step(Buffer *out, const Findings *findings, Diagnosis diagnosis)
{
    const Culprit *largest = findings->delays.culprits.items;

    if (diagnosis == DIAGNOSIS_IDLE)
        buffer_add(
            out, "Look at what it waits for, such as disks, the network or locks; or ask again under load.");
    else if (diagnosis == DIAGNOSIS_THROTTLED && !findings->cgroup)
        buffer_add(out, "Find the service with 'perfstatctl top --cgroups', and raise its quota.");
    else if (diagnosis == DIAGNOSIS_THROTTLED)
        buffer_add(out,
                   "Raise or remove the quota: CPUQuota= in a systemd unit, or limits.cpu in Kubernetes.");
    else if (diagnosis == DIAGNOSIS_STOLEN)
        buffer_add(out, "Move this VM to a less crowded host, or give it dedicated CPUs.");
    else if (diagnosis == DIAGNOSIS_WAITING && largest && culprit_is_self(&findings->delays, largest))
        buffer_add(out, "It has more busy threads than CPUs. Give it more CPUs, or fewer threads.");
    else if (diagnosis == DIAGNOSIS_WAITING)
        buffer_add(
            out,
            "Move or limit what it waits for, or give it priority with CPUWeight= or a larger CPU request.");
    else {
        buffer_add(out, "Find the code: ");
        add_record_command(out, findings, findings->paths.n > 0 ? findings->paths.items : NULL);
    }
}

int findings_print(const Findings *findings)
{
    CLEANUP(buffer_done) Buffer text = { 0 };
    Diagnosis diagnosis = findings_diagnose(findings);

    add_verdict(&text, findings, diagnosis);
    add_delays(&text, findings, diagnosis);
    for (size_t i = 0; i < findings->paths.n && diagnosis != DIAGNOSIS_IDLE; i++)
        add_path(&text, findings, &findings->paths.items[i]);
    FOR_EACH(spot, findings->blind_spots)
        buffer_printf(&text, "  Not looked at: %s.\n", *spot);
    buffer_add(&text, "Next: ");
    add_next_step(&text, findings, diagnosis);
    if (!buffer_text(&text))
        return -ENOMEM;

    /* Anyone may have named a cgroup. */
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        text_repair_utf8(line);
        text_disarm(line);
        puts(line);
    }
    return 0;
}

static void add_json_path(JsonLine *line, const Findings *findings, const Path *path)
{
    static const char *const ends[] = { "leaf", "unmeasured", "below_thresholds", "too_close" };
    CLEANUP(buffer_done) Buffer command = { 0 };
    cJSON *list = json_line_list(line, "path");

    if (!path)
        return;
    for (size_t level = 0; level < path->n; level++) {
        JsonLine node = { 0 };

        json_line_text(&node, "metric", findings->tree->metrics.items[path->nodes[level]].name);
        json_line_number(&node, "value", findings->shares[path->nodes[level]]);
        json_line_append(line, list, &node);
    }
    add_record_command(&command, findings, path);
    line->failed |= !buffer_text(&command);
    if (path->pmu)
        json_line_text(line, "pmu", path->pmu);
    json_line_text(line, "end", ends[path->end]);
    json_line_text(line, "record", buffer_text(&command));
}

static void add_json_culprits(JsonLine *line, const Findings *findings)
{
    cJSON *list = json_line_list(line, "culprits");

    FOR_EACH(culprit, findings->delays.culprits) {
        bool is_self = culprit_is_self(&findings->delays, culprit);
        JsonLine item = { 0 };

        if (!demand_is_kept_waiting(&findings->demand) || !culprit_matters(&findings->delays, culprit))
            continue;
        json_line_text(&item, "cgroup", is_self ? findings->cgroup : culprit->name);
        json_line_bool(&item, "self", is_self);
        json_line_number(&item, "share", culprit_share(&findings->delays, culprit));
        json_line_number(&item, "seconds", culprit->waiting.recent);
        json_line_append(line, list, &item);
    }
}

int findings_print_json(const Findings *findings)
{
    const Demand *demand = &findings->demand;
    JsonLine line = { 0 };

    json_line_text(&line, "verdict", diagnosis_name(findings_diagnose(findings)));
    json_line_number(&line, "duration", findings->delays.duration);
    json_line_number(&line, "cpus", demand->cpus);
    json_line_number(&line, "running", demand->running);
    json_line_number(&line, "waiting", demand->waiting);
    json_line_number(&line, "throttled", demand->throttled);
    json_line_number(&line, "stolen", demand->stolen);
    json_line_number(&line, "waiting_seconds", findings->delays.delays[DELAY_WAITING].recent);
    add_json_culprits(&line, findings);
    add_json_path(&line, findings, findings->paths.n > 0 ? findings->paths.items : NULL);

    cJSON *core_types = findings->paths.n > 1 ? json_line_list(&line, "core_types") : NULL;
    for (size_t i = 0; core_types && i < findings->paths.n; i++) {
        JsonLine item = { 0 };

        add_json_path(&item, findings, &findings->paths.items[i]);
        json_line_append(&line, core_types, &item);
    }
    json_line_strings(&line, "not_looked_at", &findings->blind_spots);
    return json_line_print(&line);
}
