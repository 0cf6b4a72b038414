/* Turns a definition into one folded tree, with the metrics that it refers to in their places. */
#include "core/base/text.h"
#include "core/plan/planner.h"

enum { REFERENCE_DEPTH_LIMIT = 200 };

int planner_make_contexts(Planner *planner)
{
    const Pmus *types = &planner->host->core_pmus;

    for (size_t i = 0; i <= (types->n > 1 ? types->n : 0); i++) {
        Context context = { .bounds = arena_new(&planner->scratch, Bound *, planner->library.entries.n) };

        if (types->n == 1 || i > 0)
            context.core_type = types->items[i > 0 ? i - 1 : 0];
        if (!context.bounds || array_push(&planner->scratch, &planner->selection->contexts, context) < 0)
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

static bool cpu_matches(const Planner *planner, const Context *context, const char *pattern)
{
    const char *id = context->core_type ? context->core_type->cpu_id : planner->host->identity.id;

    return sysfs_check(planner->host->sysfs, cpu_id_match(id, pattern)) > 0;
}

/* Whether one of a built-in metric's definitions is meant for this kind of CPU. */
static bool suits_cpu(const Planner *planner, const Context *context, const Definition *definition)
{
    if (definition->follows && ((context->core_type && context->core_type->other_model) ||
                                !library_find(&planner->library, definition->follows, ORIGIN_CATALOG)))
        return false;
    return (!definition->cpu_id || cpu_matches(planner, context, definition->cpu_id)) &&
           (!definition->not_for || !cpu_matches(planner, context, definition->not_for));
}

/* Whatever the user defines, catalog formulas refer to each other, and so do built-in ones. */
static const LibraryEntry *find_reference(const Planner *planner, const Definition *from, const char *name)
{
    if (from->origin == ORIGIN_BUILT_IN && !from->follows) {
        const LibraryEntry *entry = library_find(&planner->library, name, ORIGIN_BUILT_IN);

        return entry && entry->definition->origin == ORIGIN_BUILT_IN ? entry : NULL;
    }
    return library_find(&planner->library, name, from->origin == ORIGIN_USER ? ORIGIN_USER : ORIGIN_CATALOG);
}

/* Sets *metric too if the leaf names one. */
static int bind_leaf(Planner *planner, Context *context, const Bound *user, const Expr *leaf, Expr **out,
                     Bound **metric)
{
    *metric = NULL;
    if (leaf->op == EXPR_LITERAL)
        return bind_literal(planner, context, leaf, out);
    if (leaf->op == EXPR_CPUID) {
        *out = expr_new_number(&planner->scratch, cpu_matches(planner, context, leaf->name));
        return *out ? 0 : -ENOMEM;
    }
    if (leaf->op != EXPR_ID)
        return bind_query(planner, context, leaf, out);

    const LibraryEntry *entry = find_reference(planner, user->definition, leaf->name);
    int r = bind_metric(planner, context, entry, user->instance, metric);
    if (r < 0)
        return r;
    if (*metric || entry) {
        Reason reason = planner->host->core_pmus.n > 0 ? REASON_UNSUPPORTED : REASON_NO_PMU;
        bool is_built_in = entry && entry->definition->origin == ORIGIN_BUILT_IN;

        *out = *metric ? (*metric)->root
                       : leaf_for_trouble(planner, leaf->name, reason,
                                          is_built_in ? NO_EVENTS_KNOWN
                                                      : "it is defined only for another core type");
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

/* Parses a formula of the definition, and counts it towards the limit. */
static int parse(Planner *planner, const Context *context, const Bound *bound, const char *text,
                 Formula *formula)
{
    int r = formula_parse(formula, &planner->scratch, text, bound->instance, planner->error);
    if (r == 0)
        r = planner_spend_on(planner, formula->root);
    if (r < 0 || bound->definition->origin != ORIGIN_USER)
        return r;

    const char *escaped = planner_escape_hyphens(planner, context, text);
    if (!escaped)
        return -ENOMEM;
    return escaped == text
               ? 0
               : formula_parse(formula, &planner->scratch, escaped, bound->instance, planner->error);
}

/* A user who counts AnyThread events, and says nothing of #core_wide, gets them as they are. */
static bool assumes_whole_cores(const Bound *bound, const Formula *formula, const Expr *value)
{
    const Meaning *meaning = value->op == EXPR_ID ? value->meaning : NULL;
    bool assumes = bound->definition->origin != ORIGIN_USER;

    if (!meaning || meaning->events.n == 0 || !event_counts_whole_core(&meaning->events.items[0]))
        return false;
    FOR_EACH(leaf, formula->leaves)
        assumes |= (*leaf)->op == EXPR_LITERAL && (*leaf)->literal == LITERAL_CORE_WIDE;
    return assumes;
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

    FOR_EACH(leaf, live) {
        Bound *reference = metrics[(*leaf)->index];

        if (reference && array_push(&planner->scratch, &bound->references, reference) < 0)
            return -ENOMEM;
        bound->needs_whole_cores |= reference ? reference->needs_whole_cores
                                              : assumes_whole_cores(bound, formula, values[(*leaf)->index]);
    }
    expr_print(folded, &text);
    bound->formula = buffer_text(&text) ? arena_strdup(&planner->scratch, text.data) : NULL;
    return bound->formula ? 0 : -ENOMEM;
}

static int bind_formula(Planner *planner, Context *context, Bound *bound)
{
    const char *text = formula_text(planner, bound->definition);
    Formula formula;

    int r = text ? parse(planner, context, bound, text, &formula) : -ENOMEM;
    if (r < 0)
        return r;
    Expr **values = arena_new(&planner->scratch, Expr *, formula.leaves.n);
    Bound **metrics = arena_new(&planner->scratch, Bound *, formula.leaves.n);
    if (!values || !metrics)
        return -ENOMEM;

    for (size_t i = 0; i < formula.leaves.n && r == 0; i++) {
        r = bind_leaf(planner, context, bound, formula.leaves.items[i], &values[i], &metrics[i]);
        if (r == 0 && metrics[i])
            bound->height = MAX(bound->height, metrics[i]->height + 1);
    }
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

    /* A metric that is bound already counts with all below it, so that the order of definitions is no matter.
     */
    size_t depth = target ? target->height : 0;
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
    bound->root = leaf_for_trouble(planner, definition->name, REASON_UNSUPPORTED, planner->error->message);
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
    *bound = (Bound){ entry->definition, instance, entry->definition->origin == ORIGIN_USER,
                      .caller = planner->binding, .in_progress = true };
    planner->binding = bound;
    r = bind_formula(planner, context, bound);
    planner->binding = bound->caller;
    bound->in_progress = false;

    *out = bound;
    return r == -EINVAL ? contain_fault(planner, bound) : r;
}

/* It works, or all that is wrong with it is that its uncore events cannot be told apart by task. */
static bool fits_host(const Planner *planner, const Bound *bound)
{
    Reason reason = bound->availability.reason;

    return reason == REASON_OK ||
           (planner->selection->request->for_tasks && bound->uses_uncore && reason == REASON_UNSUPPORTED);
}

int bind_metric(Planner *planner, Context *context, const LibraryEntry *entry, unsigned instance, Bound **out)
{
    *out = NULL;
    for (; entry && (!*out || entry->definition->origin == ORIGIN_BUILT_IN); entry = entry->namesake) {
        Bound *bound;

        if (!definition_is_for(entry->definition, context) || !suits_cpu(planner, context, entry->definition))
            continue;
        int r = bind_entry(planner, context, entry, instance, &bound);
        if (r < 0 || entry->definition->origin != ORIGIN_BUILT_IN) {
            *out = r < 0 ? NULL : bound;
            return r;
        }

        /* Of a built-in metric's definitions, take the one for this host, or else the nearest to it. */
        r = bound_judge(planner, context, bound);
        if (r < 0)
            return r;
        bool fits = fits_host(planner, bound);
        if (!*out || fits || bound->availability.reason > (*out)->availability.reason)
            *out = bound;
        if (fits)
            break;
    }
    return 0;
}

int bind_threshold(Planner *planner, Context *context, const Bound *metric, Expr **out)
{
    Bound user = { metric->definition, metric->instance, .root = NULL };
    Formula formula;

    int r = parse(planner, context, &user, metric->definition->threshold, &formula);
    Expr **values = r == 0 ? arena_new(&planner->scratch, Expr *, formula.leaves.n) : NULL;
    if (r == 0 && !values)
        return -ENOMEM;

    for (size_t i = 0; r == 0 && i < formula.leaves.n; i++) {
        Bound *named;
        r = bind_leaf(planner, context, &user, formula.leaves.items[i], &values[i], &named);
        if (r < 0 || values[i]->op == EXPR_NUMBER)
            continue;
        named =
            named
                ?: arena_copy(&planner->scratch, &(Bound){ .is_users = metric->is_users, .root = values[i] },
                              1, sizeof(Bound));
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
