/*
 * Binding never fails because of the host. A name that cannot be measured becomes a leaf that carries the
 * reason, and matters only if it survives folding.
 */
#include <math.h>

#include "core/base/text.h"
#include "core/plan/literal.h"
#include "core/plan/planner.h"

enum { REFERENCE_DEPTH_LIMIT = 200 };

int planner_make_contexts(Planner *planner)
{
    const Pmus *types = &planner->host->core_pmus;

    for (size_t i = 0; i <= (types->n > 1 ? types->n : 0); i++) {
        Context context = { .bounds = arena_new(&planner->scratch, Bound *, planner->library.entries.n) };

        if (types->n == 1 || i > 0)
            context.core_type = types->items[i > 0 ? i - 1 : 0];
        if (!context.bounds || array_push(&planner->scratch, &planner->contexts, context) < 0)
            return -ENOMEM;
    }
    FOR_EACH(entry, planner->library.entries)
        if (array_push(&planner->scratch, &planner->resolver.other_names, (*entry)->definition->name) < 0)
            return -ENOMEM;
    return 0;
}

bool definition_is_for(const Definition *definition, const Context *context)
{
    if (!definition->pmu || !text_after(definition->pmu, "cpu_"))
        return true;
    return context->core_type && pmu_matches(context->core_type, definition->pmu);
}

static Expr *new_leaf(Planner *planner, Meaning meaning)
{
    Meaning *copy = arena_copy(&planner->scratch, &meaning, 1, sizeof(meaning));

    if (!copy || arena_adopt(&planner->scratch, &copy->availability.detail) < 0)
        return NULL;
    return expr_new_leaf(&planner->scratch, EXPR_ID, meaning.id, copy);
}

static Expr *new_trouble(Planner *planner, const char *id, Reason reason, const char *detail)
{
    return new_leaf(planner,
                    (Meaning){ .kind = MEANS_TROUBLE, .id = id, .availability = { reason, detail } });
}

static Expr *retirement_latency(Planner *planner, const char *id, const Event *event)
{
    CLEANUP(catalog_event_close) Entry entry = catalog_event_open(event->catalog_event);
    double mean = entry_number(&entry, "RetirementLatencyMean");

    if (isfinite(mean))
        return expr_new_number(&planner->scratch, mean);
    return new_trouble(planner, id, REASON_UNSUPPORTED,
                       "a retirement latency is sampled, not counted, and this catalog gives no mean for it");
}

static Expr *resolve_event(Planner *planner, const Context *context, const char *id)
{
    Meaning meaning = { .kind = MEANS_EVENTS, .id = id };
    Error why = { "" };
    EventSyntax syntax;

    if (text_equal_nocase(id, "duration_time"))
        return new_leaf(planner, (Meaning){ .kind = MEANS_DURATION, .id = id });

    int r = event_syntax_parse_id(&syntax, &planner->scratch, id, &why);
    meaning.malformed = r == -EINVAL;
    if (r == 0)
        r = event_resolve(&planner->resolver, &syntax, context->core_type, &meaning.events, &why);
    if (r == -ENOMEM)
        return NULL;
    if (r < 0) {
        meaning.kind = MEANS_TROUBLE;
        meaning.availability = (Availability){ reason_of_unresolved(r), why.message };
    } else if (strchr(syntax.modifiers, 'R') && meaning.events.n > 0) {
        return retirement_latency(planner, id, &meaning.events.items[0]);
    }
    return new_leaf(planner, meaning);
}

static int bind_event(Planner *planner, Context *context, const char *id, Expr **out)
{
    /* The map ignores case, which modifiers do not. */
    *out = map_get(&context->leaves, id);
    if (*out && (text_equal((*out)->name, id) || !strpbrk(id, ":@")))
        return 0;
    *out = resolve_event(planner, context, id);
    return *out ? map_put(&planner->scratch, &context->leaves, id, *out) : -ENOMEM;
}

/* Asks the kernel. Of a sum over core types, the part on CPUs that are left out is dropped. */
static int probe_meaning(Planner *planner, Meaning *meaning)
{
    size_t kept = 0;

    if (meaning->kind != MEANS_EVENTS || meaning->probed)
        return 0;
    meaning->probed = true;

    for (size_t i = 0; i < meaning->events.n; i++) {
        const Event *event = &meaning->events.items[i];
        Availability availability = { 0 };
        size_t bank = 0;

        int r = planner_find_bank(planner, event, &bank);
        if (r == 0)
            r = planner_probe(planner, event, &availability);
        if (r < 0)
            return r;
        bool last_chance = kept == 0 && i + 1 == meaning->events.n;
        if (cpu_set_count(&planner->plan->banks.items[bank].cpus) == 0 && !last_chance)
            continue;
        meaning->events.items[kept++] = *event;
        if (availability.reason > meaning->availability.reason)
            meaning->availability = availability;
    }
    meaning->events.n = kept;
    return 0;
}

/* has_event() and source_count() are answered without counting anything. */
static int bind_query(Planner *planner, Context *context, const Expr *query, Expr **out)
{
    int r = bind_event(planner, context, query->name, out);
    if (r < 0)
        return r;
    Meaning *meaning = (*out)->meaning ?: &(Meaning){ .kind = MEANS_DURATION };
    r = probe_meaning(planner, meaning);
    if (r < 0)
        return r;

    /* What is merely forbidden or out of reach does exist, and the metric should say why it fails. */
    if (query->op == EXPR_HAS_EVENT) {
        Reason reason = meaning->availability.reason;
        *out = expr_new_number(&planner->scratch, reason == REASON_OK || reason > REASON_NO_PMU);
    } else if (meaning->kind != MEANS_TROUBLE) {
        size_t n = 0;
        FOR_EACH(event, meaning->events)
            n += event->pmus.n;
        *out = expr_new_number(&planner->scratch, (double)MAX(n, 1));
    }
    return *out ? 0 : -ENOMEM;
}

static Expr *bind_literal(Planner *planner, const Expr *leaf)
{
    const Layout *layout = &planner->plan->layout;
    double value = literal_value(leaf->literal, planner->host, layout, &planner->system);

    if (isnan(value))
        return new_trouble(planner, leaf->name, REASON_UNSUPPORTED,
                           "this host's PMU does not tell its width");

    /* A count of sockets or dies differs between scopes, unless the host has just one. */
    Scope unit = leaf->literal == LITERAL_NUM_PACKAGES ? SCOPE_SOCKET
                 : leaf->literal == LITERAL_NUM_DIES   ? SCOPE_DIE
                                                       : SCOPE_CPU;
    if (literal_is_census(leaf->literal) &&
        (unit == SCOPE_CPU || layout->first[unit + 1] - layout->first[unit] > 1))
        return new_leaf(planner,
                        (Meaning){ .kind = MEANS_CENSUS, .id = leaf->name, .literal = leaf->literal });
    return expr_new_number(&planner->scratch, value);
}

/* Catalog formulas refer to each other whatever the user defines, and built-in ones only to what they follow.
 */
static const LibraryEntry *find_reference(const Planner *planner, const Definition *from, const char *name)
{
    if (from->origin == ORIGIN_BUILT_IN && !from->follows)
        return NULL;
    return library_find(&planner->library, name, from->origin == ORIGIN_USER ? ORIGIN_USER : ORIGIN_CATALOG);
}

/* Sets *metric too if the leaf names one. */
static int bind_leaf(Planner *planner, Context *context, const Bound *user, const Expr *leaf, Expr **out,
                     Bound **metric)
{
    *metric = NULL;
    if (leaf->op == EXPR_HAS_EVENT || leaf->op == EXPR_SOURCE_COUNT)
        return bind_query(planner, context, leaf, out);
    if (leaf->op != EXPR_ID) {
        *out =
            leaf->op == EXPR_LITERAL
                ? bind_literal(planner, leaf)
                : expr_new_number(&planner->scratch, cpu_id_matches(planner->host->identity.id, leaf->name));
        return *out ? 0 : -ENOMEM;
    }

    const LibraryEntry *entry = find_reference(planner, user->definition, leaf->name);
    int r = bind_metric(planner, context, entry, user->instance, metric);
    if (r < 0)
        return r;
    if (*metric || entry) {
        *out = *metric ? (*metric)->root
                       : new_trouble(planner, leaf->name,
                                     planner->host->core_pmus.n ? REASON_UNSUPPORTED : REASON_NO_PMU,
                                     "it is defined only for another core type");
        return *out ? 0 : -ENOMEM;
    }

    r = bind_event(planner, context, leaf->name, out);
    const Meaning *meaning = r == 0 ? (*out)->meaning : NULL;
    if (meaning && meaning->malformed)
        return error_set(planner->error, -EINVAL, "'%s' is not an event: %s", leaf->name,
                         meaning->availability.detail);
    return r;
}

static const char *formula_text(Planner *planner, const Definition *definition)
{
    if (!definition->follows)
        return definition->formula;

    const LibraryEntry *followed = library_find(&planner->library, definition->follows, ORIGIN_CATALOG);
    Unit unit;
    if (!followed || unit_parse(&unit, followed->definition->scale_unit) < 0 || unit.base_scale == 1)
        return definition->follows;
    return arena_printf(&planner->scratch, "%s * %.15g", definition->follows, unit.base_scale);
}

/* The formula as people should see it: folded, with other metrics still by name. */
static int describe(Planner *planner, Bound *bound, const Formula *formula, Expr *const *values,
                    Bound *const *metrics)
{
    CLEANUP(buffer_done) Buffer text = { 0 };
    Expr **constants = arena_new(&planner->scratch, Expr *, formula->leaves.n), *folded;
    Exprs live = { 0 };

    if (!constants)
        return -ENOMEM;
    for (size_t i = 0; i < formula->leaves.n; i++)
        constants[i] = values[i]->op == EXPR_NUMBER ? values[i] : NULL;
    int r = formula_fold(formula, &planner->scratch, constants, &folded, planner->error);
    if (r == 0)
        r = formula_check_divisors(formula, folded, planner->error);
    if (r == 0)
        r = expr_list_leaves(folded, &planner->scratch, &live);
    if (r < 0)
        return r;

    FOR_EACH(leaf, live)
        if (metrics[(*leaf)->index] &&
            array_push(&planner->scratch, &bound->references, metrics[(*leaf)->index]) < 0)
            return -ENOMEM;
    expr_print(folded, &text);
    bound->formula = buffer_text(&text) ? arena_strdup(&planner->scratch, text.data) : NULL;
    return bound->formula ? 0 : -ENOMEM;
}

static int bind_formula(Planner *planner, Context *context, Bound *bound)
{
    const char *text = formula_text(planner, bound->definition);
    Formula formula;

    int r =
        text ? formula_parse(&formula, &planner->scratch, text, bound->instance, planner->error) : -ENOMEM;
    if (r < 0)
        return r;
    Expr **values = arena_new(&planner->scratch, Expr *, formula.leaves.n);
    Bound **metrics = arena_new(&planner->scratch, Bound *, formula.leaves.n);
    if (!values || !metrics)
        return -ENOMEM;

    for (size_t i = 0; i < formula.leaves.n && r == 0; i++)
        r = bind_leaf(planner, context, bound, formula.leaves.items[i], &values[i], &metrics[i]);
    if (r == 0)
        r = describe(planner, bound, &formula, values, metrics);
    return r < 0 ? r : formula_fold(&formula, &planner->scratch, values, &bound->root, planner->error);
}

static void append_path(Error *error, const Bound *from, const Bound *to)
{
    if (to != from)
        append_path(error, from, to->caller);
    error_append(error, "%s -> ", to->definition->name);
}

static int refuse_reference(Planner *planner, const Bound *target)
{
    if (target && target->in_progress) {
        error_format(planner->error, "metrics refer to each other in a cycle: ");
        append_path(planner->error, target, planner->binding);
        error_append(planner->error, "%s", target->definition->name);
        return -EINVAL;
    }

    size_t depth = 0;
    for (const Bound *bound = planner->binding; bound; bound = bound->caller)
        depth++;
    if (depth >= REFERENCE_DEPTH_LIMIT)
        return error_set(planner->error, -EINVAL, "metrics refer to each other more than %d deep",
                         REFERENCE_DEPTH_LIMIT);
    return 0;
}

/* A fault in the user's own metric stops the plan. Anywhere else it only makes that metric unavailable. */
static int contain_fault(Planner *planner, Bound *bound)
{
    const Definition *definition = bound->definition;

    if (definition->origin == ORIGIN_USER) {
        if (!planner->blamed)
            error_add_prefix(planner->error, "%s: metric '%s'", definition->where, definition->name);
        planner->blamed = true;
        return -EINVAL;
    }
    planner->error->message[strcspn(planner->error->message, "\n")] = '\0';
    error_add_prefix(planner->error, "its definition is faulty");
    bound->root = new_trouble(planner, definition->name, REASON_UNSUPPORTED, planner->error->message);
    bound->formula = definition->formula;
    planner->error->message[0] = '\0';
    return bound->root ? 0 : -ENOMEM;
}

static int bind_entry(Planner *planner, Context *context, const LibraryEntry *entry, unsigned instance,
                      Bound **out)
{
    Bound *bound = context->bounds[entry->index];

    int r = refuse_reference(planner, bound);
    if (r < 0)
        return r;
    if (bound && bound->instance == instance) {
        *out = bound;
        return 0;
    }

    bound = context->bounds[entry->index] = arena_new(&planner->scratch, Bound, 1);
    if (!bound)
        return -ENOMEM;
    *bound = (Bound){ entry->definition, instance, .caller = planner->binding, .in_progress = true };
    planner->binding = bound;
    r = bind_formula(planner, context, bound);
    planner->binding = bound->caller;
    bound->in_progress = false;

    *out = bound;
    return r == -EINVAL ? contain_fault(planner, bound) : r;
}

int bind_metric(Planner *planner, Context *context, const LibraryEntry *entry, unsigned instance, Bound **out)
{
    *out = NULL;
    for (; entry && (!*out || entry->definition->origin == ORIGIN_BUILT_IN); entry = entry->namesake) {
        Bound *bound;

        const char *follows = entry->definition->follows;
        if (!definition_is_for(entry->definition, context) ||
            (follows && !library_find(&planner->library, follows, ORIGIN_CATALOG)))
            continue;
        int r = bind_entry(planner, context, entry, instance, &bound);
        if (r < 0 || entry->definition->origin != ORIGIN_BUILT_IN) {
            *out = r < 0 ? NULL : bound;
            return r;
        }

        /* Of a built-in metric's definitions, take the first that works, or else the one nearest to working.
         */
        r = bound_judge(planner, context, bound);
        if (r < 0)
            return r;
        if (!*out || bound->availability.reason == REASON_OK ||
            bound->availability.reason > (*out)->availability.reason)
            *out = bound;
        if (bound->availability.reason == REASON_OK)
            break;
    }
    return 0;
}

int bind_threshold(Planner *planner, Context *context, const Bound *metric, Expr **out)
{
    Bound user = { metric->definition, metric->instance, .root = NULL };
    Formula formula;

    int r = formula_parse(&formula, &planner->scratch, metric->definition->threshold, metric->instance,
                          planner->error);
    Expr **values = r == 0 ? arena_new(&planner->scratch, Expr *, formula.leaves.n) : NULL;
    if (r == 0 && !values)
        return -ENOMEM;

    for (size_t i = 0; r == 0 && i < formula.leaves.n; i++) {
        Bound *named;
        r = bind_leaf(planner, context, &user, formula.leaves.items[i], &values[i], &named);
        if (r < 0 || values[i]->op == EXPR_NUMBER)
            continue;
        named = named ?: arena_copy(&planner->scratch, &(Bound){ .root = values[i] }, 1, sizeof(Bound));
        if (!named)
            return -ENOMEM;
        formula.leaves.items[i]->meaning = named;
        values[i] = NULL;
    }
    if (r == 0)
        r = formula_fold(&formula, &planner->scratch, values, out, planner->error);
    if (r == -EINVAL)
        *out = NULL;
    return r == -EINVAL ? contain_fault(planner, &user) : r;
}

/* The nearest valid name is costly to find, so it is looked for only here, where it will be shown. */
static int blame_leaf(Planner *planner, const Context *context, Bound *bound, const Meaning *meaning)
{
    Availability availability = meaning->availability;

    if (availability.reason == REASON_UNKNOWN && bound->definition &&
        bound->definition->origin == ORIGIN_USER) {
        planner->resolver.suggests = true;
        const Expr *again = resolve_event(planner, context, meaning->id);
        planner->resolver.suggests = false;
        if (!again)
            return -ENOMEM;
        availability = ((const Meaning *)again->meaning)->availability;
    }

    /* What holds for the whole host reads better, and can be logged once, without the event's name. */
    bool general = availability.reason == REASON_PERMISSION || availability.reason == REASON_NO_PMU;
    if (!general)
        availability.detail = arena_printf(&planner->scratch, "%s: %s", meaning->id, availability.detail);
    bound->availability = availability;
    return availability.detail ? 0 : -ENOMEM;
}

/* All per-CPU events of a metric are summed over the same CPUs: those that have every one of them. */
static int find_cpus(Planner *planner, Bound *bound)
{
    const Layout *layout = &planner->plan->layout;
    CpuSet per_cpu = layout->selected, shared = { 0 };
    bool has_per_cpu = false, has_shared = false;

    FOR_EACH(leaf, bound->leaves) {
        const Meaning *meaning = (*leaf)->meaning;
        CpuSet counted = { 0 };
        bool is_per_cpu = false;

        FOR_EACH(event, meaning->events) {
            size_t index;
            if (planner_find_bank(planner, event, &index) < 0)
                return -ENOMEM;
            const Bank *bank = &planner->plan->banks.items[index];
            cpu_set_unite(bank->kind == PMU_UNCORE ? &shared : &counted, &bank->cpus);
            is_per_cpu |= bank->kind != PMU_UNCORE;
            has_shared |= bank->kind == PMU_UNCORE;
            bound->uses_core |= bank->kind == PMU_CORE;
        }
        if (is_per_cpu)
            cpu_set_intersect(&per_cpu, &counted);
        has_per_cpu |= is_per_cpu;
    }
    bound->uses_cpus = has_per_cpu;
    bound->cpus =
        arena_copy(&planner->scratch, has_shared && !has_per_cpu ? &shared : &per_cpu, 1, sizeof(CpuSet));
    return bound->cpus ? 0 : -ENOMEM;
}

int bound_judge(Planner *planner, Context *context, Bound *bound)
{
    const Meaning *worst = NULL;

    if (bound->judged)
        return 0;
    bound->judged = true;

    int r = expr_list_leaves(bound->root, &planner->scratch, &bound->leaves);
    if (r < 0)
        return r;
    FOR_EACH(leaf, bound->leaves) {
        Meaning *meaning = (*leaf)->meaning;
        r = probe_meaning(planner, meaning);
        if (r < 0)
            return r;
        if (meaning->availability.reason > (worst ? worst->availability.reason : REASON_OK))
            worst = meaning;
    }

    r = find_cpus(planner, bound);
    return r < 0 || !worst ? r : blame_leaf(planner, context, bound, worst);
}
