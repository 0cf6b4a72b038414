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
    CLEANUP(catalog_event_close) Entry entry = catalog_event_open(event->catalog_event);
    double mean = entry_number(&entry, "RetirementLatencyMean");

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

/* has_event() and source_count() are answered without counting anything. */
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

Expr *bind_literal(Planner *planner, const Expr *leaf)
{
    const Layout *layout = &planner->plan->layout;
    bool counts_cpus = leaf->literal == LITERAL_CORE_WIDE || leaf->literal == LITERAL_TARGET_CPU;
    double value = counts_cpus && planner->request->for_tasks
                       ? 0
                       : literal_value(leaf->literal, planner->host, layout, &planner->system);

    if (isnan(value))
        return leaf_for_trouble(planner, leaf->name, REASON_UNSUPPORTED,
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
