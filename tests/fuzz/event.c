/* A text, read as a list of events, as an id of a formula and as the terms of a definition. */
#include "core/base/text.h"
#include "core/event/resolve.h"
#include "tests/fuzz/machine.h"

/* An event's text and its modifiers are all there is to it. */
static void check_spelling(const EventSyntax *syntax, Arena *arena)
{
    const char *text =
        arena_printf(arena, "%s%s%s", syntax->text, *syntax->modifiers ? ":" : "", syntax->modifiers);
    EventList list = { 0 };
    Error error;

    require(event_list_parse(&list, arena, text, &error) == 0);
    require(list.n == 1 && list.items[0].members.n == 1);

    const EventSyntax *again = list.items[0].members.items;
    require(text_equal(again->text, syntax->text) && text_equal(again->modifiers, syntax->modifiers));
    require(again->terms.n == syntax->terms.n && again->is_tracepoint == syntax->is_tracepoint);
}

static void check_event(Resolver *resolver, const Event *event, const EventSyntax *syntax)
{
    Error error = { "" };
    Event slots;

    require(*event->name && *event->pmu_name);
    require(event->pmus.n > 0 && event->codes.n == event->pmus.n);
    FOR_EACH(code, event->codes)
        require(code->flags == modifiers_to_flags(syntax->modifiers));

    /* A group's members must agree with their leader on what is left out. */
    if (event_needs_slots(event)) {
        require(event_resolve_slots_for(resolver, event, &slots, &error) == 0);
        require(event_is_slots(&slots) && slots.identity.flags == event->identity.flags);
    }
}

static void resolve(Resolver *resolver, const EventSyntax *syntax)
{
    Error error = { "" };
    Events events = { 0 };

    check_spelling(syntax, resolver->arena);
    require(event_label_as_written(resolver->arena, syntax));
    require(refused(event_resolve(resolver, syntax, NULL, &events, &error), &error) == (events.n == 0));
    FOR_EACH(event, events)
        check_event(resolver, event, syntax);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(parts_done) Parts parts = parts_split(data, size, 1);
    CLEANUP(tracepoints_done)
    Tracepoints tracepoints = tracepoints_make(&(Sysfs){ .root = scratch_root() }, NULL);
    CLEANUP(arena_done) Arena arena = { 0 };
    static const Catalog none;
    Resolver resolver = {
        .arena = &arena, .host = machine_host(), .catalog = &none, .tracepoints = &tracepoints
    };
    Error error = { "" };
    EventList list = { 0 };
    Terms terms = { 0 };
    EventSyntax id;

    if (!refused(event_list_parse(&list, &arena, parts.texts[0], &error), &error))
        FOR_EACH(group, list)
            FOR_EACH(member, group->members)
                resolve(&resolver, member);

    /* Suggestions are slow, so they are left to short ids. */
    resolver.suggests = size < 8;
    if (!refused(event_syntax_parse_id(&id, &arena, parts.texts[0], &error), &error))
        resolve(&resolver, &id);
    require(refused(terms_parse(&terms, &arena, parts.texts[0], &error), &error) || terms.n > 0);
    return 0;
}
