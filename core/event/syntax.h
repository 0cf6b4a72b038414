/* Events as perf writes them: name:mods, system:tracepoint, pmu/term=value,.../mods and {a,b} groups. */
#pragma once

#include "core/base/arena.h"
#include "core/base/error.h"

typedef struct Term {
    const char *name;
    const char *value; /* NULL for a bare term, which is a flag or the name of an event */
    uint64_t number;   /* 1 for a bare term */
} Term;

typedef ARRAY(Term) Terms;

typedef struct EventSyntax {
    const char *text; /* as written, without its modifiers */
    const char *head; /* an event's name or, before a slash, perhaps a PMU's */
    bool has_terms, is_tracepoint;
    Terms terms;
    const char *modifiers; /* its own, then its group's */
} EventSyntax;

/* A {} group, or one event that stands alone. */
typedef struct GroupSyntax {
    ARRAY(EventSyntax) members;
    bool braced;
} GroupSyntax;

typedef ARRAY(GroupSyntax) EventList;

/* Appends the items of a comma-separated list. */
int event_list_parse(EventList *list, Arena *arena, const char *text, Error *error);

/* Reads an id of a formula, where @ stands for the slash. */
int event_syntax_parse_id(EventSyntax *event, Arena *arena, const char *id, Error *error);

/* Reads the terms by which sysfs or a catalog defines an event. A value may be "?", for "supply one". */
int terms_parse(Terms *terms, Arena *arena, const char *text, Error *error);

/* The EVENT_* flags that modifiers stand for. */
uint32_t modifiers_to_flags(const char *modifiers);
