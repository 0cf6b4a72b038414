/* perfstatctl list: the metrics, metric groups and events that this host offers. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "core/base/text.h"
#include "core/event/generic.h"
#include "core/event/resolve.h"
#include "core/plan/library.h"
#include "daemon/common/log.h"
#include "daemon/ctl/local.h"
#include "daemon/ctl/output.h"

typedef struct Lister {
    const Invocation *invocation;
    const char *pattern;
    const char *capture; /* of --host, or NULL */
    bool shows_all;
    TextTable table;
    Arena arena;
    Machine machine;
    Tracepoints tracepoints;
    Resolver resolver;
    Map seen;
} Lister;

static void lister_done(Lister *lister)
{
    tracepoints_done(&lister->tracepoints);
    machine_done(&lister->machine);
    arena_done(&lister->arena);
    text_table_done(&lister->table);
}

static bool is_wanted(const Lister *lister, const char *name)
{
    if (!lister->pattern)
        return true;
    return strpbrk(lister->pattern, "*?[") ? fnmatch(lister->pattern, name, FNM_CASEFOLD) == 0
                                           : strcasestr(name, lister->pattern) != NULL;
}

static int show_metric(Lister *lister, const Metric *metric, const char *series)
{
    Reason reason = metric->availability.reason;
    JsonLine line = { 0 };

    if (!lister->invocation->json) {
        text_table_add(&lister->table, "%s%s%s\t%s\t%s", metric->name, metric->pmu ? " on " : "",
                       metric->pmu ?: "", reason == REASON_OK ? "yes" : reason_name(reason),
                       metric->description ?: "");
        return 0;
    }
    json_line_text(&line, "name", metric->name);
    if (metric->pmu)
        json_line_text(&line, "pmu", metric->pmu);
    json_line_text(&line, "series", series);
    json_line_text(&line, "unit", metric->unit.text);
    json_line_availability(&line, metric->availability);
    json_line_text(&line, "source", origin_name(metric->origin));
    json_line_text(&line, "groups", metric->groups ?: "");
    json_line_text(&line, "description", metric->description ?: "");
    return json_line_print(&line);
}

static int list_metrics(Lister *lister)
{
    CLEANUP(local_plan_done) LocalPlan local = { .capture = lister->capture };

    lister->invocation->settings->events.n = 0;
    int r = local_plan_make(&local, lister->invocation, true);
    text_table_add(&lister->table, "METRIC\tAVAILABLE\tDESCRIPTION");
    for (size_t i = 0; r == 0 && i < local.plan->metrics.n; i++) {
        const Metric *metric = &local.plan->metrics.items[i];
        if (is_wanted(lister, metric->name) || text_list_has(metric->groups, ';', lister->pattern))
            r = show_metric(lister, metric, local.series->by_metric[i]);
    }
    return r;
}

static int show_group(Lister *lister, const Library *library, const char *name)
{
    const char *description = map_get(&lister->machine.catalog.group_descriptions, name) ?: "";
    Strings all = { 0 }, members = { 0 };
    JsonLine line = { 0 };

    int r = library_expand(library, name, &all, lister->invocation->error);
    FOR_EACH(member, all)
        if (r == 0 && !strings_have(&members, *member))
            r = array_push(&lister->arena, &members, *member);
    if (r < 0)
        return r;

    if (!lister->invocation->json) {
        text_table_add(&lister->table, "%s\t%zu\t%s", name, members.n, description);
        return 0;
    }
    json_line_text(&line, "name", name);
    json_line_strings(&line, "metrics", &members);
    json_line_text(&line, "description", description);
    return json_line_print(&line);
}

static int list_groups(Lister *lister)
{
    PlanRequest request = settings_request(lister->invocation->settings);
    Strings groups = { 0 };
    Library library;

    int r = library_build(&library, &lister->arena, &request, lister->machine.host, &lister->machine.catalog,
                          lister->invocation->error);
    if (r == 0)
        r = library_list_groups(&library, &groups);
    strings_sort(&groups);
    text_table_add(&lister->table, "GROUP\tMETRICS\tDESCRIPTION");
    for (size_t i = 0; r == 0 && i < groups.n; i++)
        r = is_wanted(lister, groups.items[i]) ? show_group(lister, &library, groups.items[i]) : 0;
    return r;
}

/* `code` is NULL for an event that this host does not have. */
static int show_event(Lister *lister, const char *name, const char *pmu, const EventCode *code,
                      const CatalogEvent *listed)
{
    static const char *const words[PMU_CONFIGS] = { "config", "config1", "config2" };
    const char *description = listed && listed->description ? listed->description : "";
    char *key = arena_printf(&lister->arena, "%s/%s", pmu, name);
    char *lower = text_lower(arena_strdup(&lister->arena, name));
    JsonLine line = { 0 };

    if (key && map_get(&lister->seen, key))
        return 0;
    if (!key || !lower || map_put(&lister->arena, &lister->seen, key, key) < 0)
        return -ENOMEM;
    if (!lister->invocation->json) {
        text_table_add(&lister->table, "%s\t%s%s\t%s", lower, pmu, code ? "" : " (not here)", description);
        return 0;
    }

    json_line_text(&line, "name", lower);
    json_line_text(&line, "pmu", pmu);
    for (size_t i = 0; code && i < PMU_CONFIGS; i++) {
        char hex[24];
        snprintf(hex, sizeof(hex), "0x%" PRIx64, code->config[i]);
        json_line_text(&line, words[i], hex);
    }
    if (code)
        json_line_number(&line, "type", code->type);
    if (listed)
        json_line_text(&line, "terms", listed->terms);
    json_line_text(&line, "description", description);
    return json_line_print(&line);
}

/* Only the kernel knows which generic events a CPU has. */
static bool is_refused(Lister *lister, const Event *event)
{
    const Pmu *pmu = event->pmus.items[0];
    ProbeSite site = probe_site_of(pmu, cpu_set_next(&pmu->cpus, 0));

    int r = prober_open(lister->machine.prober, &site, event->codes.items, 1);
    return r < 0 && reason_of_refusal(r) == REASON_UNSUPPORTED;
}

static int offer_event(Lister *lister, const char *name, const char *pmu, bool probe)
{
    EventSyntax syntax = { .text = name, .head = pmu ?: name, .has_terms = pmu, .modifiers = "" };
    Events events = { 0 };
    Error ignored;

    if (!is_wanted(lister, name) && !(pmu && is_wanted(lister, pmu)))
        return 0;
    syntax.is_tracepoint = !pmu && strchr(name, ':');
    syntax.terms = (Terms){ &(Term){ .name = name }, pmu != NULL, 1 };
    int r = event_resolve(&lister->resolver, &syntax, NULL, &events, &ignored) == -ENOMEM ? -ENOMEM : 0;
    FOR_EACH(event, events)
        if (r == 0 && !(probe && is_refused(lister, event)))
            r = show_event(lister, name, event->pmu_name, event->codes.items, event->catalog_event);
    return r;
}

static int list_sysfs_events(Lister *lister, Pmu *pmu)
{
    const Strings *names;
    GenericEvent generic;

    int r = pmu_list_events(pmu, &names);
    for (size_t i = 0; r == 0 && i < names->n; i++)
        if (pmu->kind != PMU_CORE || !generic_event_find(names->items[i], &generic))
            r = offer_event(lister, names->items[i], pmu->family, false);
    return r;
}

static int list_events(Lister *lister)
{
    const Machine *machine = &lister->machine;
    const Strings *tracepoints;
    GenericEvent generic;
    Error ignored;
    int r = 0;

    text_table_add(&lister->table, "EVENT\tPMU\tDESCRIPTION");
    for (size_t i = 0; r == 0 && generic_event_at(i, &generic); i++)
        r = offer_event(lister, generic.name, NULL, true);
    FOR_EACH(event, machine->catalog.events)
        r = r ?: offer_event(lister, (*event)->name, NULL, false);
    FOR_EACH(pmu, machine->host->pmus)
        r = r ?: list_sysfs_events(lister, *pmu);

    FOR_EACH(item, machine->catalog.events) {
        const CatalogEvent *event = *item;
        bool has_pmu = false;

        FOR_EACH(pmu, machine->host->core_pmus)
            has_pmu |= catalog_event_is_for(event, *pmu);
        const char *core_pmu = has_pmu ? machine->host->core_pmus.items[0]->name : "default_core";
        if (r == 0 && lister->shows_all && is_wanted(lister, event->name))
            r = show_event(lister, event->name, event->pmu ?: core_pmu, NULL, event);
    }

    /* There are thousands, so they are listed only for a pattern. */
    if (r == 0 && (lister->pattern || lister->shows_all) &&
        tracepoints_list(&lister->tracepoints, &tracepoints, &ignored) == 0)
        FOR_EACH(name, *tracepoints)
            r = r ?: offer_event(lister, *name, NULL, false);
    return r;
}

static int command_list(Invocation *invocation)
{
    static const struct {
        const char *name, *alignment;
        int (*list)(Lister *lister);
    } kinds[] = { { "metrics", "lll", list_metrics },
                  { "groups", "lrl", list_groups },
                  { "events", "lll", list_events } };
    CLEANUP(lister_done)
    Lister lister = { .invocation = invocation, .machine.catalog.describes_events = true };
    size_t kind = 0, n_kinds = 0;

    for (size_t i = 0; i < ELEMENTS(kinds) && invocation->n_arguments > 0; i++)
        if (text_equal(invocation->arguments[0], kinds[i].name)) {
            kind = i;
            n_kinds = 1;
        }
    if (invocation->n_arguments > n_kinds + 1)
        return error_set(invocation->error, -EINVAL, "expected metrics, groups or events, not '%s'",
                         invocation->arguments[0]);
    lister.pattern = invocation->n_arguments > n_kinds ? invocation->arguments[n_kinds] : NULL;
    lister.capture = invocation_flag(invocation, "host");
    lister.shows_all = invocation_flag(invocation, "all") != NULL;
    lister.table.alignment = kinds[kind].alignment;

    int r = local_read_machine(&lister.machine, invocation, lister.capture);
    if (r < 0)
        return r;
    lister.tracepoints = tracepoints_make(lister.machine.host->sysfs, NULL);
    lister.resolver = (Resolver){ &lister.arena, lister.machine.host, &lister.machine.catalog,
                                  &lister.tracepoints, .suggests = false };

    r = kinds[kind].list(&lister);
    if (r == 0 && !invocation->json)
        r = text_table_print(&lister.table);
    fflush(stdout);
    if (lister.machine.catalog_advice.message[0])
        log_info("%s", lister.machine.catalog_advice.message);
    return r;
}

static const Flag list_flags[] = {
    { "all", .help = "also list tracepoints, and the events that this host cannot open" },
    HOST_FLAG,
    { 0 },
};

const Command list_command = {
    .name = "list",
    .usage = "[metrics|groups|events] [PATTERN] [--all] [--host FILE]",
    .summary = "Show what this host offers",
    .flags = list_flags,
    .settings = SETTINGS_LOADED,
    .most_arguments = 2,
    .run = command_list,
};
