/* perfstatctl capture: saves what planning would read on this host, and what its kernel would answer. */
#include <stdio.h>

#include "core/base/file.h"
#include "core/event/generic.h"
#include "core/event/resolve.h"
#include "daemon/common/debug_kernel.h"
#include "daemon/common/log.h"
#include "daemon/ctl/local.h"
#include "daemon/ctl/output.h"

typedef struct Survey {
    Machine machine;
    Capture capture;
    Arena scratch;
    Pmus examples; /* one instance for each model, in step with them */
    Tracepoints tracepoints;
} Survey;

static void survey_done(Survey *survey)
{
    tracepoints_done(&survey->tracepoints);
    machine_done(&survey->machine);
    capture_done(&survey->capture);
    arena_done(&survey->scratch);
}

static int copy_folder(Survey *survey, Sysfs *sysfs, const Pmu *pmu, const char *folder)
{
    Strings names = { 0 };
    char text[1024];

    sysfs_list(sysfs, &survey->scratch, &names, "%s/%s", pmu->path, folder);
    FOR_EACH(name, names)
        sysfs_read_text(sysfs, text, sizeof(text), "%s/%s/%s", pmu->path, folder, *name);
    return sysfs->shortage;
}

/* These files may have serial numbers and the names of machines. Only the lines that say what kind of CPU it
 * is stay. */
static int censor(SysfsSnapshot *snapshot, SnapshotFile *file)
{
    static const char kept[] =
        "vendor_id,cpu family,model,model name,stepping,bogomips,flags,revision,mvendorid,marchid,mimpid,"
        "Manufacturer,Type,CPU-MF";
    CLEANUP(buffer_done) Buffer text = { 0 };
    Strings seen = { 0 };

    for (const char *line = file->text; line && *line;
         line += strcspn(line, "\n"), line += strspn(line, "\n")) {
        char *key = arena_strndup(&snapshot->arena, line, strcspn(line, ":\n"));

        if (!key)
            return -ENOMEM;
        if (!text_list_has(kept, ',', key = text_trim(key)) || strings_have(&seen, key))
            continue;
        text.failed |= array_push(&snapshot->arena, &seen, key) < 0;
        buffer_printf(&text, "%.*s\n", (int)strcspn(line, "\n"), line);
    }
    file->text = buffer_text(&text);
    return file->text ? arena_adopt(&snapshot->arena, &file->text) : -ENOMEM;
}

/* Probes that someone has set are left out, since they name what that person was looking at. */
static int copy_tracepoints(Survey *survey)
{
    CLEANUP(buffer_done) Buffer table = { 0 }, dynamic = { 0 }, kept = { 0 };

    int r = tracepoints_print_table(&survey->tracepoints, &table, &(Error){ "" });
    if (r < 0)
        return r == -ENOMEM ? r : 0;
    file_read(arena_printf(&survey->scratch, "%s/dynamic_events", survey->tracepoints.directory ?: "") ?: "",
              16 << 20, &dynamic);

    for (char *rest = table.data, *line; (line = strsep(&rest, "\n"));) {
        const char *group = arena_printf(&survey->scratch, ":%.*s/", (int)strcspn(line, ":"), line);

        if (*line && group && !strstr(dynamic.data ?: "", group) && !text_after(line, "user_events") &&
            !text_after(line, "synthetic:"))
            buffer_printf(&kept, "%s\n", line);
        kept.failed |= !group;
    }
    return buffer_text(&kept) ? snapshot_add(&survey->capture.snapshot, SNAPSHOT_TRACEPOINTS, kept.data)
                              : -ENOMEM;
}

static int copy_files(Survey *survey, Error *error)
{
    SysfsSnapshot *snapshot = &survey->capture.snapshot;
    CLEANUP(host_freep) Host *host = NULL;

    int r = host_read_from(&host, &(Sysfs){ .root = "", .snapshot = snapshot }, NULL, error);
    if (r < 0)
        return r;
    FOR_EACH(pmu, host->pmus)
        r = r ?: copy_folder(survey, host->sysfs, *pmu, "format") ?: copy_folder(survey, host->sysfs, *pmu, "events");
    FOR_EACH(file, snapshot->files)
        if (r == 0 && text_after(file->path, "/proc/") && !text_after(file->path, "/proc/sys/"))
            r = censor(snapshot, file);
    r = r ?: copy_tracepoints(survey);
    snapshot_seal(snapshot);
    return r;
}

/* One model stands for all the instances of a family. */
static int make_models(Survey *survey)
{
    const Pmus *pmus = &survey->machine.host->pmus;
    PmuModels *models = &survey->capture.models;
    Arena *arena = &survey->capture.snapshot.arena;

    FOR_EACH(first, *pmus) {
        PmuModel model = { 0 };

        if (pmu_models_find(models, (*first)->type) || text_equal((*first)->name, "tracepoint"))
            continue;
        FOR_EACH(pmu, *pmus)
            if (text_equal((*pmu)->family, (*first)->family) &&
                array_push(arena, &model.types, (*pmu)->type) < 0)
                return -ENOMEM;
        if (array_push(arena, &models->all, model) < 0 ||
            array_push(&survey->scratch, &survey->examples, *first) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Of two, the first is the slots event. */
static int note_event(void *context, const ProbeSite *site, const EventCode *codes, size_t n)
{
    Survey *survey = context;
    PmuModel *model = pmu_models_find(&survey->capture.models, site->pmu_type);

    return model ? pmu_model_add_event(model, &survey->capture.snapshot.arena, &codes[n - 1],
                                       n > 1 ? codes : NULL)
                 : 0;
}

static int note_name(Survey *survey, const char *name, const char *pmu)
{
    Resolver resolver = { &survey->scratch, survey->machine.host, &survey->machine.catalog,
                          &survey->tracepoints, .suggests = false };
    EventSyntax syntax = { .text = name,
                           .head = pmu ?: name,
                           .has_terms = pmu,
                           .terms = { &(Term){ .name = name }, pmu != NULL, 1 },
                           .modifiers = "" };
    Events events = { 0 };
    Error ignored;

    int r = event_resolve(&resolver, &syntax, NULL, &events, &ignored) == -ENOMEM ? -ENOMEM : 0;
    FOR_EACH(event, events) {
        ProbeSite site = { .pmu_type = event->pmus.items[0]->type };
        Event slots;

        if (event_needs_slots(event) && event_resolve_slots_for(&resolver, event, &slots, &ignored) == 0)
            r = r
                    ?: note_event(survey, &site, (EventCode[]){ slots.codes.items[0], event->codes.items[0] },
                                  2);
        else
            r = r ?: note_event(survey, &site, event->codes.items, 1);
    }
    return r;
}

/* All that have a name, and those that any metric or the settings spell out. */
static int note_events(Survey *survey, const Settings *settings, Error *error)
{
    Machine *machine = &survey->machine;
    CLEANUP(plan_unrefp) Plan *plan = NULL;
    const Strings *names;
    GenericEvent generic;
    int r = 0;

    for (size_t i = 0; r == 0 && generic_event_at(i, &generic); i++)
        r = note_name(survey, generic.name, NULL);
    FOR_EACH(event, machine->catalog.events)
        r = r ?: note_name(survey, (*event)->name, NULL);
    FOR_EACH(pmu, machine->host->pmus) {
        r = r ?: pmu_list_events(*pmu, &names);
        for (size_t i = 0; r == 0 && i < names->n; i++)
            r = note_name(survey, names->items[i], (*pmu)->name);
    }
    prober_listen(machine->prober, note_event, survey);
    return r ?: machine_survey(machine, settings, &plan, error);
}

/* Plans may be made with another catalog than this host has, so the events that it names are not enough. */
static int note_raw_events(Survey *survey, PmuModel *model, Pmu *pmu, const ProbeSite *site)
{
    Arena *arena = &survey->capture.snapshot.arena;

    if (pmu->kind == PMU_FREE)
        return 0;
    int r = pmu->kind == PMU_CORE ? 1 : pmu_has_term(pmu, "event");
    if (r <= 0)
        return r;

    r = pmu_model_add_codes(model, arena, pmu->kind);
    if (r < 0 || pmu->kind != PMU_CORE || !text_after(survey->machine.host->identity.id, "GenuineIntel-"))
        return r;
    return pmu_model_add_umasks(model, arena, survey->machine.prober, site);
}

static int study_pmu(Survey *survey, PmuModel *model, Pmu *pmu)
{
    ProbeSite site = probe_site_of(pmu, cpu_set_next(&pmu->cpus, 0));

    int r = note_raw_events(survey, model, pmu, &site);
    if (r < 0)
        return r;
    return pmu_model_study(model, &survey->capture.snapshot.arena, survey->machine.prober, debug_kernel(),
                           &site);
}

static int study(Survey *survey, const Settings *settings, Error *error)
{
    Machine *machine = &survey->machine;
    Capture *capture = &survey->capture;

    capture->descriptor_limit = raise_descriptor_limit();
    machine_try_bpf(machine);
    capture->bpf_refusal = machine->bpf_refusal.message;
    capture->bpf_lacks_times = machine->bpf_lacks_times;

    int r = make_models(survey) ?: note_events(survey, settings, error);
    for (size_t i = 0; r == 0 && i < capture->models.all.n; i++)
        r = study_pmu(survey, &capture->models.all.items[i], survey->examples.items[i]);
    return r;
}

static int save(const Capture *capture, const char *path, Error *error)
{
    CLEANUP(freep) char *text = capture_print(capture);
    if (!text)
        return -ENOMEM;
    if (!path || text_equal(path, "-"))
        return puts(text) < 0 ? negative_errno() : 0;

    CLEANUP(buffer_done) Buffer content = { 0 };
    buffer_printf(&content, "%s\n", text);
    return output_save(path, &content, error);
}

/*
 * Before Ice Lake, the events of a cache slice have one filter for opcodes. Only the catalog knows its users.
 */
static bool has_uncore_filters(const Host *host)
{
    FOR_EACH(pmu, host->pmus)
        if (pmu_has_term(*pmu, "filter_opc") > 0 || pmu_has_term(*pmu, "filter_opc0") > 0)
            return true;
    return false;
}

static int command_capture(Invocation *invocation)
{
    CLEANUP(survey_done) Survey survey = { 0 };
    Error *error = invocation->error;

    int r = local_read_machine(&survey.machine, invocation, NULL);
    if (r < 0)
        return r;
    const Host *host = survey.machine.host;
    r = kernel_try_target(ON_CPU(cpu_set_next(&host->topology.online, 0)), 0);
    if (r < 0 && reason_of_refusal(r) == REASON_PERMISSION) {
        host_explain_permission(host, error);
        return -EACCES;
    }
    if (survey.machine.catalog_advice.message[0] && has_uncore_filters(host))
        log_warning("without the catalog, a capture cannot tell which uncore events share a filter: %s",
                    survey.machine.catalog_advice.message);

    survey.tracepoints = tracepoints_make(host->sysfs, TRACEPOINT_TABLE);
    r = copy_files(&survey, error);
    if (r < 0)
        return r;
    r = study(&survey, invocation->settings, error);
    if (r < 0)
        return r;
    return save(&survey.capture, invocation_flag(invocation, "output"), error);
}

static const Flag capture_flags[] = {
    { "output", 'o', "FILE", .help = "write to FILE, instead of standard output" },
    { 0 },
};

const Command capture_command = {
    .name = "capture",
    .usage = "[-o FILE]",
    .summary = "Save this host's description, so that --host FILE can plan for it anywhere",
    .flags = capture_flags,
    .settings = SETTINGS_LOADED,
    .run = command_capture,
};
