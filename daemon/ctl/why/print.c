#include "daemon/ctl/why/print.h"

#include "daemon/ctl/output.h"

/* Anyone may have named a cgroup or a task, even with a line break. */
static void add_line(Buffer *out, const char *before, const char *text, const char *after)
{
    size_t start = out->length;

    buffer_printf(out, "%s%s%s", before, text, after);
    if (!buffer_text(out))
        return;
    text_disarm(out->data + start);
    buffer_add(out, "\n");
}

static void add_paths(Buffer *out, const Answer *answer)
{
    const Topdown *topdown = &answer->diagnosis.topdown;

    for (size_t i = 0; i < topdown->n_paths; i++) {
        const PathText *text = &answer->explanation.paths[i];

        if (path_is_unmeasured(&topdown->paths[i]))
            continue;
        if (*text->nodes)
            add_line(out, "  ", text->nodes, "");
        add_line(out, "  ", text->comment, "");
    }
}

int answer_print(const Answer *answer)
{
    CLEANUP(buffer_done) Buffer text = { 0 };
    const Explanation *explanation = &answer->explanation;

    add_line(&text, "", explanation->verdict, "");
    FOR_EACH(sentence, explanation->evidence)
        add_line(&text, "  ", *sentence, "");
    if (explanation->sufferers.n > 0)
        add_line(&text, "  ", SUFFERERS_HEADING, ":");
    FOR_EACH(sentence, explanation->sufferers)
        add_line(&text, "    ", *sentence, "");
    if (answer->diagnosis.verdict != VERDICT_IDLE)
        add_paths(&text, answer);
    FOR_EACH(spot, explanation->not_looked_at)
        add_line(&text, "  Not looked at: ", *spot, ".");
    add_line(&text, "Next: ", explanation->next_step, "");
    if (!buffer_text(&text))
        return -ENOMEM;
    fputs(text.data, stdout);
    return 0;
}

static void add_json_path(JsonLine *line, const Answer *answer, size_t index)
{
    static const char *const ends[] = {
        [PATH_AT_LEAF] = "leaf",
        [PATH_UNMEASURED] = "unmeasured",
        [PATH_BELOW_THRESHOLDS] = "below_thresholds",
        [PATH_TOO_CLOSE] = "too_close",
    };
    const Topdown *topdown = &answer->diagnosis.topdown;
    const Path *path = &topdown->paths[index];
    cJSON *list = json_line_list(line, "path");

    if (index >= topdown->n_paths)
        return;
    for (size_t level = 0; level < path->n; level++) {
        JsonLine node = { 0 };

        json_line_text(&node, "metric", topdown->tree->metrics.items[path->nodes[level].node].name);
        json_line_number(&node, "value", path->nodes[level].share);
        json_line_append(line, list, &node);
    }
    if (path->pmu)
        json_line_text(line, "pmu", path->pmu);
    json_line_text(line, "end", ends[path->end]);
    json_line_text(line, "record", answer->explanation.paths[index].record);
}

static void add_json_core_types(JsonLine *line, const Answer *answer)
{
    cJSON *list = json_line_list(line, "core_types");

    for (size_t i = 0; i < answer->diagnosis.topdown.n_paths; i++) {
        JsonLine item = { 0 };

        add_json_path(&item, answer, i);
        json_line_append(line, list, &item);
    }
}

static void add_json_culprits(JsonLine *line, const Answer *answer)
{
    cJSON *list = json_line_list(line, "culprits");
    Culprits culprits = diagnosis_culprits(&answer->diagnosis, answer->diagnosis.verdict);

    for (size_t i = 0; i < culprits.n; i++) {
        const CulpritShare *culprit = &culprits.items[i];
        JsonLine item = { 0 };

        if (culprit->cgroup)
            json_line_text(&item, "cgroup", culprit->is_self ? answer->cgroup : culprit->cgroup);
        if (culprit->address)
            json_line_text(&item, "address", culprit->address);
        if (culprit->comm)
            json_line_text(&item, "comm", culprit->comm);
        json_line_bool(&item, "self", culprit->is_self);
        json_line_number(&item, "share", culprit->share);
        json_line_number(&item, "seconds", culprit->seconds);
        json_line_append(line, list, &item);
    }
}

static void add_json_causes(JsonLine *line, const Diagnosis *diagnosis)
{
    const char *names[N_VERDICTS];

    for (size_t i = 0; i < diagnosis->n_causes; i++)
        names[i] = verdict_name(diagnosis->causes[i]);
    json_line_strings(line, "causes", &(Strings){ .items = names, .n = diagnosis->n_causes });
}

static void add_json_wall_time(JsonLine *line, const WallTime *wall)
{
    cJSON *list = json_line_list(line, "wall");

    for (Verdict state = 0; wall->is_known && state < N_VERDICTS; state++) {
        JsonLine item = { 0 };
        if (!(wall->shares[state] > 0))
            continue;

        json_line_text(&item, "state", wall_state_name(state));
        json_line_number(&item, "share", wall->shares[state]);
        json_line_append(line, list, &item);
    }
}

/* `what` may be NULL, for a finding that has only one label. */
static void add_json_finding(JsonLine *line, const Finding *finding, const char *who, const char *what)
{
    if (finding->who)
        json_line_text(line, who, finding->who);
    if (finding->who && what && *finding->what)
        json_line_text(line, what, finding->what);
}

/* Findings of a number and a name. */
static void add_json_tasks(JsonLine *line, const char *key, const Findings *tasks, const char *id,
                           const char *amount)
{
    cJSON *list = json_line_list(line, key);

    for (size_t i = 0; i < tasks->n; i++) {
        JsonLine item = { 0 };

        json_line_number(&item, id, strtod(tasks->items[i].who, NULL));
        json_line_text(&item, "comm", tasks->items[i].what);
        json_line_number(&item, amount, tasks->items[i].threads);
        json_line_append(line, list, &item);
    }
}

static void add_json_findings(JsonLine *line, const Diagnosis *diagnosis)
{
    static const char *const storms[] = {
        [STORM_CALLS] = "calls", [STORM_FAULTS] = "faults", [STORM_FORKS] = "forks"
    };

    add_json_finding(line, &diagnosis->device, "device", NULL);
    add_json_finding(line, &diagnosis->io_limit, "io_limit_holder", "io_limit");
    add_json_finding(line, &diagnosis->memory_limit, "memory_limit_holder", "memory_limit");
    if (diagnosis->interrupt.who) {
        json_line_number(line, "interrupt_cpu", strtod(diagnosis->interrupt.who, NULL));
        json_line_text(line, "interrupt_kind", diagnosis->interrupt.what);
    }
    json_line_number(line, "kernel", diagnosis->work.kernel_share);
    if (diagnosis->work.storm != STORM_NONE)
        json_line_text(line, "storm", storms[diagnosis->work.storm]);
    add_json_tasks(line, "saturated", &diagnosis->work.saturated, "tid", "share");
}

static void add_json_host(JsonLine *line, const Answer *answer)
{
    const Sufferers *sufferers = &answer->explanation.held_up;
    Findings busiest = diagnosis_busiest(&answer->diagnosis);
    cJSON *list = json_line_list(line, "services");

    for (size_t i = 0; i < sufferers->n; i++) {
        JsonLine item = { 0 };

        json_line_text(&item, "cgroup", sufferers->items[i].subject->name);
        json_line_text(&item, "verdict",
                       verdict_name(diagnose(answer->frame, sufferers->items[i].subject).verdict));
        json_line_number(&item, "share", sufferers->items[i].share);
        json_line_append(line, list, &item);
    }
    add_json_tasks(line, "processes", &busiest, "pid", "cpus");
}

static void add_json_parts(JsonLine *item, const Column *column, const ColumnValue *value,
                           const ColumnRow *row)
{
    cJSON *list = json_line_list(item, "parts");

    FOR_EACH(part, value->breakdown) {
        JsonLine entry = { 0 };

        for (size_t i = 0; i < MOST_COLUMN_LABELS; i++)
            if (*part->key.labels[i])
                json_line_text(&entry, column->labels[i], part->key.labels[i]);
        json_line_number(&entry, "value", column_current(column, &part->amount, row));
        json_line_append(item, list, &entry);
    }
}

/* All that was measured for the subject, whether or not the diagnosis knows it. */
static void add_json_columns(JsonLine *line, const Answer *answer)
{
    const ColumnTable *table = &answer->frame->columns;
    const ColumnRow *row = column_table_find(table, &answer->diagnosis.subject);
    cJSON *list = json_line_list(line, "columns");

    for (size_t i = 0; row && i < table->columns.n; i++) {
        const Column *column = &table->columns.items[i];
        double current = column_current(column, &row->values[i].amount, row);
        JsonLine item = { 0 };

        if (isnan(current))
            continue;
        json_line_text(&item, "column", column->name);
        json_line_number(&item, "value", current);
        if (column->unit)
            json_line_text(&item, "unit", column->unit);
        if (column->labels[0])
            add_json_parts(&item, column, &row->values[i], row);
        json_line_append(line, list, &item);
    }
}

int answer_print_json(const Answer *answer)
{
    const Diagnosis *diagnosis = &answer->diagnosis;
    const Demand *demand = &diagnosis->demand;
    JsonLine line = { 0 };

    json_line_text(&line, "verdict", verdict_name(diagnosis->verdict));
    add_json_causes(&line, diagnosis);
    json_line_number(&line, "duration", demand->duration);
    json_line_number(&line, "cpus", demand->cpus);
    json_line_number(&line, "running", demand->running);
    json_line_number(&line, "waiting", demand->waiting);
    json_line_number(&line, "throttled", demand->throttled);
    json_line_number(&line, "stolen", demand->stolen);
    json_line_number(&line, "waiting_seconds", demand->waiting_seconds);
    if (diagnosis->quota.holder) {
        json_line_text(&line, "quota_holder", diagnosis->quota.holder);
        json_line_number(&line, "quota_cpus", diagnosis->quota.cpus);
    }
    add_json_wall_time(&line, &diagnosis->wall);
    add_json_culprits(&line, answer);
    add_json_findings(&line, diagnosis);
    if (diagnosis->subject.kind == SUBJECT_PLACE)
        add_json_host(&line, answer);
    add_json_path(&line, answer, 0);
    if (diagnosis->topdown.n_paths > 1)
        add_json_core_types(&line, answer);
    add_json_columns(&line, answer);
    json_line_strings(&line, "not_looked_at", &answer->explanation.not_looked_at);
    return json_line_print(&line);
}
