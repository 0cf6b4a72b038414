/*
 * Binding never fails because of the host. A name that cannot be measured becomes a leaf that carries the
 * reason, and matters only if it survives folding.
 */
#include <math.h>

#include "core/base/text.h"
#include "core/plan/literal.h"
#include "core/plan/planner.h"

static Expr *new_leaf(Planner *planner, Meaning meaning)
{
    Meaning *copy = arena_copy(&planner->scratch, &meaning, 1, sizeof(meaning));

    if (!copy || arena_adopt(&planner->scratch, &copy->availability.detail) < 0)
        return NULL;
    return expr_new_leaf(&planner->scratch, EXPR_ID, meaning.id, copy);
}

Expr *leaf_for_trouble(Planner *planner, const char *id, Reason reason, const char *detail)
{
    return new_leaf(planner,
                    (Meaning){ .kind = MEANS_TROUBLE, .id = id, .availability = { reason, detail } });
}

static Expr *retirement_latency(Planner *planner, const char *id, const Event *event)
{
    double mean = event->catalog_event ? event->catalog_event->retirement_latency : NAN;

    if (isfinite(mean))
        return expr_new_number(&planner->scratch, mean);
    return leaf_for_trouble(
        planner, id, REASON_UNSUPPORTED,
        "a retirement latency is sampled, not counted, and this catalog gives no mean for it");
}

Expr *leaf_for_event(Planner *planner, const Context *context, const char *id)
{
    Meaning meaning = { .kind = MEANS_EVENTS, .id = id };
    Error why = { "" };
    EventSyntax syntax;

    if (text_list_has("duration_time tool@duration_time@", ' ', id))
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

int bind_event(Planner *planner, Context *context, const char *id, Expr **out)
{
    /* The map ignores case, which modifiers do not. */
    *out = map_get(&context->leaves, id);
    if (*out && (text_equal((*out)->name, id) || !strpbrk(id, ":@")))
        return 0;
    *out = leaf_for_event(planner, context, id);
    return *out ? map_put(&planner->scratch, &context->leaves, id, *out) : -ENOMEM;
}

/* Of a sum over core types, the part on CPUs that are left out is dropped. */
int meaning_probe(Planner *planner, Meaning *meaning)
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

/* A formula may name a census twice, in the metrics that it builds on. It is one operand all the same. */
static int bind_census(Planner *planner, Context *context, Meaning census, Expr **out)
{
    census.kind = MEANS_CENSUS;
    *out = census.id ? map_get(&context->leaves, census.id) : NULL;
    if (*out)
        return 0;
    *out = census.id ? new_leaf(planner, census) : NULL;
    return *out ? map_put(&planner->scratch, &context->leaves, census.id, *out) : -ENOMEM;
}

/* aggr_nr(): how many counters are summed into the event at the place being evaluated. */
static int bind_aggr_nr(Planner *planner, Context *context, const Meaning *meaning, Expr **out)
{
    Meaning census = { .id = "#aggr_nr", .literal = LITERAL_NUM_CPUS_ONLINE };

    if (meaning->events.n > 0 && meaning->events.items[0].pmus.items[0]->kind == PMU_UNCORE) {
        census.id = arena_printf(&planner->scratch, "#aggr_nr(%s)", meaning->events.items[0].name);
        census.counted = meaning;
    }
    return bind_census(planner, context, census, out);
}

static double count_sources(const Meaning *meaning)
{
    size_t n = 0;

    FOR_EACH(event, meaning->events)
        n += event->pmus.n;
    return (double)MAX(n, 1);
}

/* The functions that ask about an event are answered without counting it. */
int bind_query(Planner *planner, Context *context, const Expr *query, Expr **out)
{
    int r = bind_event(planner, context, query->name, out);
    if (r < 0)
        return r;
    Meaning *meaning = (*out)->meaning ?: &(Meaning){ .kind = MEANS_DURATION };
    r = meaning_probe(planner, meaning);
    if (r < 0)
        return r;

    /* What is merely forbidden or out of reach does exist, and the metric should say why it fails. */
    Reason reason = meaning->availability.reason;
    if (query->op == EXPR_HAS_EVENT)
        *out = expr_new_number(&planner->scratch, !reason_is_final(reason));
    else if (meaning->kind == MEANS_TROUBLE)
        return 0;
    else if (query->op == EXPR_AGGR_NR)
        return bind_aggr_nr(planner, context, meaning, out);
    else if (query->op == EXPR_EVENT_SCALE)
        *out = expr_new_number(&planner->scratch,
                               meaning->events.n > 0 ? event_scale(meaning->events.items) : 1);
    else
        *out = expr_new_number(&planner->scratch, count_sources(meaning));
    return *out ? 0 : -ENOMEM;
}

/* A count of sockets or dies differs between scopes, unless the host has just one. */
static bool differs_by_place(const Layout *layout, Literal literal)
{
    if (literal == LITERAL_NUM_PACKAGES)
        return layout_count_places(layout, SCOPE_SOCKET) > 1;
    if (literal == LITERAL_NUM_DIES)
        return layout_count_places(layout, SCOPE_DIE) > 1;
    return literal_is_census(literal);
}

double planner_literal(const Planner *planner, const Context *context, Literal literal)
{
    if ((literal == LITERAL_CORE_WIDE || literal == LITERAL_TARGET_CPU) &&
        planner->selection->request->for_tasks)
        return 0;
    if (literal == LITERAL_SLOTS && context->core_type)
        return context->core_type->slots > 0 ? (double)context->core_type->slots : NAN;
    return literal_value(literal, planner->host, &planner->plan->layout, &planner->system);
}

int bind_literal(Planner *planner, Context *context, const Expr *leaf, Expr **out)
{
    if (differs_by_place(&planner->plan->layout, leaf->literal))
        return bind_census(planner, context, (Meaning){ .id = leaf->name, .literal = leaf->literal }, out);

    double value = planner_literal(planner, context, leaf->literal);
    if (isnan(value))
        *out = leaf_for_trouble(planner, leaf->name, REASON_UNSUPPORTED,
                                "this host's PMU does not tell its width");
    else
        *out = expr_new_number(&planner->scratch, value);
    return *out ? 0 : -ENOMEM;
}
