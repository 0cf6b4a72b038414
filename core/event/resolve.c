#include "core/event/resolve.h"

#include <fnmatch.h>
#include <linux/perf_event.h>

#include "core/base/suggest.h"
#include "core/base/text.h"
#include "core/event/cpu_term.h"
#include "core/event/generic.h"

/* Where a name is looked for, in this order. The first place that has it for any PMU settles it. */
typedef enum Source { SOURCE_GENERIC, SOURCE_RAW, SOURCE_CATALOG, SOURCE_SYSFS, N_SOURCES } Source;

/* One event on its way through resolution. */
typedef struct Request {
    Resolver *resolver;
    const EventSyntax *syntax;
    Error *error;
    const char *pmu_pattern; /* NULL if the event names no PMU */
    Pmus candidates;
    const char *name;  /* NULL if it is made of terms alone */
    const char *label; /* from a name= term */
    Terms terms;       /* those that set bits */
    bool has_cpus;     /* from cpu= terms */
    CpuSet cpus;
    bool is_generic;
    GenericEvent generic;
} Request;

/* How one PMU counts it. */
typedef struct Encoding {
    EventCode code, identity;
    const CatalogEvent *catalog_event;
} Encoding;

/* These shape sampling or perf's output, and mean nothing to a count. */
static bool is_ignored_term(const char *name)
{
    return text_list_has("period freq metric-id percore", ' ', name);
}

static bool has_term(const Terms *terms, const char *name)
{
    FOR_EACH(term, *terms)
        if (text_equal_nocase(term->name, name))
            return true;
    return false;
}

static int apply_terms(Request *request, Pmu *pmu, const Terms *terms, EventCode *code)
{
    FOR_EACH(term, *terms) {
        if (is_ignored_term(term->name))
            continue;
        if (text_equal(term->value, "?") && !has_term(&request->terms, term->name))
            return error_set(request->error, -EOPNOTSUPP, "it needs a value for '%s'", term->name);

        int r = pmu_set_term(pmu, code->config, term->name, term->number, request->error);
        if (r < 0)
            return r == -ERANGE || (r == -ENOENT && terms != &request->terms) ? -EOPNOTSUPP : r;
    }
    return 0;
}

/* The encode functions return 1 if the PMU has the event, and 0 if it has not. */

static int encode_terms(Request *request, Pmu *pmu, const char *text, EventCode *code)
{
    Terms terms = { 0 };

    int r = text ? terms_parse(&terms, request->resolver->arena, text, request->error) : -ENOMEM;
    if (r == 0)
        r = apply_terms(request, pmu, &terms, code);
    return r == -EINVAL ? -EOPNOTSUPP : r < 0 ? r : 1;
}

static int encode_sysfs(Request *request, Pmu *pmu, const char *name, EventCode *code)
{
    char terms[512];

    int r = pmu_find_event(pmu, name, terms, sizeof(terms));
    if (r == -EOPNOTSUPP)
        return error_set(request->error, r, "it is a momentary reading, not a count");
    return r == -ENOENT ? 0 : r < 0 ? r : encode_terms(request, pmu, terms, code);
}

static int encode_catalog(Request *request, Pmu *pmu, Encoding *encoding)
{
    const CatalogEvent *event = map_get(&request->resolver->catalog->events_by_name, request->name);

    while (event && !catalog_event_is_for(event, pmu))
        event = event->namesake;
    if (!event)
        return 0;
    encoding->catalog_event = event;
    return encode_terms(request, pmu, event->terms, &encoding->code);
}

static bool parse_raw(const char *name, uint64_t *config)
{
    const char *digits = strncasecmp(name, "r0x", 3) == 0 ? name + 3
                         : strncasecmp(name, "r", 1) == 0 ? name + 1
                                                          : NULL;
    size_t n = digits ? strlen(digits) : 0;

    if (n == 0 || n > 16 || strspn(digits, "0123456789abcdefABCDEF") < n)
        return false;
    *config = strtoull(digits, NULL, 16);
    return true;
}

static bool is_hardware_type(uint32_t type)
{
    return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE;
}

static int encode_generic(Request *request, Pmu *pmu, Encoding *encoding)
{
    const GenericEvent *generic = &request->generic;

    if (!request->is_generic)
        return 0;
    if (!is_hardware_type(generic->code.type)) {
        encoding->code = generic->code;
        return pmu->type == generic->code.type;
    }
    if (pmu->kind != PMU_CORE)
        return 0;

    int known = 0;
    for (size_t i = 0; i < ELEMENTS(generic->sysfs_names) && generic->sysfs_names[i] && known == 0; i++)
        known = encode_sysfs(request, pmu, generic->sysfs_names[i], &encoding->code);
    if (known < 0)
        return known;

    /* The PMU's own code is the only one that takes terms, and the one that any kernel routes to a core type.
     */
    bool hybrid = request->resolver->host->core_pmus.n > 1;
    if (known && (hybrid || request->terms.n > 0))
        return 1;
    if (request->terms.n > 0)
        return error_set(request->error, -EOPNOTSUPP, "PMU %s does not tell its code, so it takes no terms",
                         pmu->name);
    if (known)
        encoding->identity = encoding->code;
    encoding->code = generic->code;
    encoding->code.config[0] |= hybrid ? (uint64_t)pmu->type << 32 : 0;
    return 1;
}

static int encode(Request *request, Source source, Pmu *pmu, Encoding *encoding)
{
    int r = 1;

    *encoding = (Encoding){ .code.type = pmu->type };
    if (pmu->type == EVENT_TYPE_CPU_TIME &&
        (!request->name || source != SOURCE_GENERIC || request->terms.n > 0))
        return 0; /* it has nothing but its two generic events */
    if (request->name && source == SOURCE_GENERIC)
        r = encode_generic(request, pmu, encoding);
    else if (request->name && source == SOURCE_RAW)
        r = (request->pmu_pattern || pmu->kind == PMU_CORE) &&
            parse_raw(request->name, &encoding->code.config[0]);
    else if (request->name && source == SOURCE_CATALOG)
        r = encode_catalog(request, pmu, encoding);
    else if (request->name)
        r = encode_sysfs(request, pmu, request->name, &encoding->code);
    if (r <= 0)
        return r;

    r = apply_terms(request, pmu, &request->terms, &encoding->code);
    if (r < 0)
        return r;
    if (encoding->identity.type == 0)
        encoding->identity = encoding->code;

    uint32_t flags = modifiers_to_flags(request->syntax->modifiers);
    if (pmu->lent_to_guests && (flags & EVENT_EXCLUDE_HOST))
        return error_set(request->error, -EOPNOTSUPP,
                         "KVM hands PMU %s to its guests, so they cannot be counted", pmu->name);
    encoding->identity.flags = encoding->code.flags = flags | event_flags_required_by(pmu);
    return 1;
}

static const char *join_label(Arena *arena, const char *name, const char *modifiers)
{
    const char *lower = text_lower(arena_strdup(arena, name));

    if (!lower || !*modifiers)
        return lower;
    return arena_printf(arena, "%s%s%s", lower, text_ends_with(lower, "/") ? "" : ":", modifiers);
}

const char *event_label_as_written(Arena *arena, const EventSyntax *syntax)
{
    GenericEvent generic;
    return join_label(arena, generic_event_find(syntax->text, &generic) ? generic.name : syntax->text,
                      syntax->modifiers);
}

static const char *make_label(const Request *request, Source source, const Pmu *pmu)
{
    Arena *arena = request->resolver->arena;
    bool generic = source == SOURCE_GENERIC;

    if (request->label)
        return join_label(arena, request->label, "");

    /* The pmu label tells core types apart, so cpu_core/x/ is plain x, as it is on other CPUs. */
    if (request->name && request->terms.n == 0 && !request->has_cpus && (generic || pmu->kind == PMU_CORE))
        return join_label(arena, generic ? request->generic.name : request->name, request->syntax->modifiers);
    return event_label_as_written(arena, request->syntax);
}

static int add_instance(Request *request, Source source, Pmu *pmu, const Encoding *encoding, Events *found)
{
    Arena *arena = request->resolver->arena;
    const char *catalog_pmu = encoding->catalog_event ? encoding->catalog_event->pmu : NULL;
    bool singled_out = (request->pmu_pattern && pmu_is_named(pmu, request->pmu_pattern)) ||
                       (catalog_pmu && pmu_is_named(pmu, catalog_pmu));
    const char *pmu_name = singled_out ? pmu->name : pmu->family;

    if (request->has_cpus) {
        int r = cpu_term_narrow(&pmu, arena, &request->resolver->narrowed_pmus, pmu, &request->cpus);
        if (r < 0 || !pmu)
            return r;
    }

    size_t i = 0;
    while (i < found->n && !text_equal(found->items[i].pmu_name, pmu_name))
        i++;
    if (i == found->n) {
        Event event = {
            .name = make_label(request, source, pmu),
            .pmu_name = pmu_name,
            .modifiers = request->syntax->modifiers,
            .identity = encoding->identity,
            .catalog_event = encoding->catalog_event,
            .sysfs_name = source == SOURCE_SYSFS ? request->name : NULL,
        };
        if (!event.name || array_push(arena, found, event) < 0)
            return -ENOMEM;
    }
    int r = array_push(arena, &found->items[i].pmus, pmu);
    return r < 0 ? r : array_push(arena, &found->items[i].codes, encoding->code);
}

static int make_cpu_time_pmu(Resolver *resolver)
{
    if (resolver->cpu_time_pmu)
        return 0;
    resolver->cpu_time_pmu = arena_new(resolver->arena, Pmu, 1);
    if (!resolver->cpu_time_pmu)
        return -ENOMEM;
    *resolver->cpu_time_pmu = (Pmu){
        .arena = resolver->arena,
        .name = "tool",
        .family = "tool",
        .type = EVENT_TYPE_CPU_TIME,
        .kind = PMU_FREE,
        .cpus = resolver->host->topology.online,
        .formats_read = true,
        .events_read = true,
    };
    return 0;
}

static int choose_candidates(Request *request, const Pmu *core_type)
{
    const Host *host = request->resolver->host;
    const EventSyntax *syntax = request->syntax;

    /* Newer perf has its own events in a PMU that the kernel knows nothing of. */
    if (syntax->has_terms && text_equal_nocase(syntax->head, "tool")) {
        request->pmu_pattern = syntax->head;
        return make_cpu_time_pmu(request->resolver)
                   ?: array_push(request->resolver->arena, &request->candidates,
                                 request->resolver->cpu_time_pmu);
    }

    FOR_EACH(pmu, host->pmus)
        if (syntax->has_terms && pmu_matches(*pmu, syntax->head))
            request->pmu_pattern = syntax->head;
    if (!request->pmu_pattern)
        request->name = syntax->head;

    FOR_EACH(item, host->pmus) {
        Pmu *pmu = *item;
        if (request->pmu_pattern && !pmu_matches(pmu, request->pmu_pattern))
            continue;
        bool named = request->pmu_pattern && pmu_is_named(pmu, request->pmu_pattern);
        if (pmu->kind == PMU_CORE && core_type && pmu != core_type && !named)
            continue;
        if (array_push(request->resolver->arena, &request->candidates, pmu) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Newer perf can give a generic event by its number, as in cpu/legacy-hardware-config=0/. */
static int take_generic_number(Request *request, uint32_t type, const Term *term)
{
    GenericEvent generic;

    for (size_t i = 0; generic_event_at(i, &generic); i++)
        if (generic.code.type == type && generic.code.config[0] == term->number) {
            request->name = arena_strdup(request->resolver->arena, generic.name);
            return request->name ? 0 : -ENOMEM;
        }
    return error_set(request->error, -ENOENT, "%s=%s is no generic event", term->name, term->value);
}

static int take_term(Request *request, const Term *term)
{
    if (!term->value && !request->name && request->candidates.n > 0) {
        int r = pmu_has_term(request->candidates.items[0], term->name);
        if (r == 0)
            request->name = term->name;
        if (r <= 0)
            return r;
    }

    if (term->value && text_equal_nocase(term->name, "name")) {
        request->label = term->value;
        return 0;
    }
    if (term->value && text_equal_nocase(term->name, "cpu")) {
        request->has_cpus = true;
        return cpu_term_add(&request->cpus, request->resolver->host, term->value, request->error);
    }
    if (term->value && text_equal_nocase(term->name, "legacy-hardware-config"))
        return take_generic_number(request, PERF_TYPE_HARDWARE, term);
    if (term->value && text_equal_nocase(term->name, "legacy-cache-config"))
        return take_generic_number(request, PERF_TYPE_HW_CACHE, term);
    return is_ignored_term(term->name) ? 0 : array_push(request->resolver->arena, &request->terms, *term);
}

/* Tells the event's name, its label and its CPUs from the terms that set bits. */
static int sort_terms(Request *request)
{
    FOR_EACH(term, request->syntax->terms) {
        int r = take_term(request, term);
        if (r < 0)
            return r;
    }

    request->is_generic = request->name && generic_event_find(request->name, &request->generic);
    if (!request->is_generic || request->generic.code.type != EVENT_TYPE_CPU_TIME || request->pmu_pattern)
        return 0;
    return make_cpu_time_pmu(request->resolver)
               ?: array_push(request->resolver->arena, &request->candidates, request->resolver->cpu_time_pmu);
}

static int explain_unknown(Request *request)
{
    Resolver *resolver = request->resolver;
    Suggestion suggestion = { .wanted = request->name };
    GenericEvent generic;

    error_format(request->error, "no event of this name is known here");
    if (!resolver->suggests)
        return -ENOENT;

    for (size_t i = 0; generic_event_at(i, &generic); i++) {
        const char *name = arena_strdup(resolver->arena, generic.name);
        if (!name)
            return -ENOMEM;
        suggestion_offer(&suggestion, name);
    }
    FOR_EACH(event, resolver->catalog->events)
        suggestion_offer(&suggestion, (*event)->name);
    FOR_EACH(name, resolver->other_names)
        suggestion_offer(&suggestion, *name);
    FOR_EACH(pmu, request->candidates) {
        const Strings *names;
        if (pmu_list_events(*pmu, &names) < 0)
            return -ENOMEM;
        FOR_EACH(name, *names)
            suggestion_offer(&suggestion, *name);
    }
    suggestion_append(&suggestion, request->error);
    return -ENOENT;
}

static int explain_missing(Request *request)
{
    const Resolver *resolver = request->resolver;
    const CatalogEvent *listed = map_get(&resolver->catalog->events_by_name, request->name);
    uint64_t config;
    bool needs_core = (request->is_generic && is_hardware_type(request->generic.code.type)) ||
                      (listed && !listed->pmu) || parse_raw(request->name, &config) ||
                      strncasecmp(request->name, "topdown-", strlen("topdown-")) == 0 ||
                      text_equal_nocase(request->name, "cpu");

    if (needs_core && resolver->host->core_pmus.n == 0) {
        host_explain_missing_pmu(resolver->host, request->error);
        return -ENODEV;
    }
    if (text_equal_nocase(request->name, "duration_time"))
        return error_set(request->error, -EOPNOTSUPP, "it is not a count, and only a formula can use it");
    if (request->pmu_pattern && (listed || request->is_generic))
        return error_set(request->error, -EOPNOTSUPP, "it is not an event of PMU %s", request->pmu_pattern);
    if (request->is_generic)
        return error_set(request->error, -ENODEV, "this kernel has no perf_event support");

    for (const CatalogEvent *event = listed; event; event = event->namesake)
        FOR_EACH(pmu, resolver->host->pmus)
            if (catalog_event_is_for(event, *pmu))
                return error_set(request->error, -EOPNOTSUPP, "only PMU %s has it", (*pmu)->name);
    if (listed || (request->syntax->has_terms && !request->pmu_pattern))
        return error_set(request->error, -ENODEV, "this host has no PMU %s",
                         listed && listed->pmu ? listed->pmu : request->name);
    return explain_unknown(request);
}

static int resolve_tracepoints(Resolver *resolver, const EventSyntax *syntax, Events *events, Error *error)
{
    Suggestion suggestion = { .wanted = syntax->text };
    Pmu *pmu = host_find_pmu(resolver->host, "tracepoint");
    const Strings *names;
    size_t before = events->n;

    if (!pmu)
        return error_set(error, -ENODEV, "this kernel has no tracepoints");
    int r = tracepoints_list(resolver->tracepoints, &names, error);
    if (r < 0)
        return r;

    FOR_EACH(name, *names) {
        Event event = { .pmu_name = pmu->name,
                        .identity = { pmu->type, modifiers_to_flags(syntax->modifiers), { 0 } } };

        if (fnmatch(syntax->text, *name, FNM_CASEFOLD) != 0 ||
            tracepoints_id(resolver->tracepoints, *name, &event.identity.config[0]) < 0)
            continue;
        event.name = join_label(resolver->arena, *name, syntax->modifiers);
        if (!event.name || array_push(resolver->arena, &event.pmus, pmu) < 0 ||
            array_push(resolver->arena, &event.codes, event.identity) < 0 ||
            array_push(resolver->arena, events, event) < 0)
            return -ENOMEM;
    }
    if (events->n > before)
        return 0;

    for (size_t i = 0; resolver->suggests && i < names->n; i++)
        suggestion_offer(&suggestion, names->items[i]);
    error_format(error, "this kernel has no such tracepoint");
    suggestion_append(&suggestion, error);
    return -ENOENT;
}

int event_resolve(Resolver *resolver, const EventSyntax *syntax, const Pmu *core_type, Events *events,
                  Error *error)
{
    Request request = { .resolver = resolver, .syntax = syntax, .error = error };
    Events found = { 0 };

    if (syntax->is_tracepoint)
        return resolve_tracepoints(resolver, syntax, events, error);
    int r = choose_candidates(&request, core_type);
    if (r == 0)
        r = sort_terms(&request);
    if (r < 0)
        return r;

    bool is_known = false;
    for (Source source = 0; source < N_SOURCES && !is_known; source++)
        FOR_EACH(pmu, request.candidates) {
            Encoding encoding;
            r = encode(&request, source, *pmu, &encoding);
            is_known |= r > 0;
            if (r > 0)
                r = add_instance(&request, source, *pmu, &encoding, &found);
            if (r < 0)
                return r;
        }
    if (is_known && found.n == 0)
        return error_set(error, -EOPNOTSUPP, "its PMU has none of the CPUs that cpu= names");
    if (found.n == 0)
        return request.name ? explain_missing(&request)
                            : error_set(error, -EOPNOTSUPP, "it is for another core type");

    FOR_EACH(event, found)
        if (array_push(resolver->arena, events, *event) < 0)
            return -ENOMEM;
    return 0;
}

double event_scale(const Event *event)
{
    return event->sysfs_name ? pmu_event_scale(event->pmus.items[0], event->sysfs_name) : 1;
}

bool event_counts_whole_core(const Event *event)
{
    Pmu *pmu = event->pmus.items[0];

    return pmu->kind == PMU_CORE && event->identity.type == pmu->type &&
           pmu_term_is_set(pmu, event->identity.config, "any");
}

static bool has_slots_counter(const Event *event)
{
    Pmu *pmu = event->pmus.items[0];
    const Strings *names;

    return pmu->kind == PMU_CORE && event->identity.type == pmu->type && pmu_list_events(pmu, &names) == 0 &&
           strings_have(names, "slots");
}

bool event_needs_slots(const Event *event)
{
    return (event->identity.config[0] & 0xf0ff) == 0x8000 && has_slots_counter(event);
}

bool event_is_slots(const Event *event)
{
    return event->identity.config[0] == 0x400 && has_slots_counter(event);
}

int event_resolve_slots_for(Resolver *resolver, const Event *event, Event *slots, Error *error)
{
    EventSyntax syntax = { .text = "slots", .head = "slots", .modifiers = event->modifiers ?: "" };
    Events found = { 0 };

    int r = event_resolve(resolver, &syntax, host_find_pmu(resolver->host, event->pmus.items[0]->name),
                          &found, error);
    if (r < 0 || found.n == 0)
        return r < 0 ? r : -ENOENT;
    *slots = found.items[0];
    slots->pmus = event->pmus; /* which a cpu= term may have narrowed */
    if (event->pmus.items[0]->is_narrowed) {
        /* The plain name is for the count over all CPUs. */
        slots->name = arena_printf(resolver->arena, "slots for %s", event->name);
        return slots->name ? 0 : -ENOMEM;
    }
    return 0;
}
