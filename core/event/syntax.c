#include "core/event/syntax.h"

#include <ctype.h>

#include "core/base/text.h"
#include "core/event/generic.h"

/* p, P, S, W, b and X change nothing about a count, and are accepted for the sake of pasted command lines. */
#define MODIFIERS "ukhIGHDeRpPSWbX"

typedef struct Scanner {
    const char *text, *at;
    Arena *arena;
    Error *error;
} Scanner;

#define refuse(scanner, where, ...) \
    error_at((scanner)->error, (scanner)->text, (size_t)((where) - (scanner)->text), __VA_ARGS__)

static bool take(Scanner *scanner, char c)
{
    const char *next = scanner->at + strspn(scanner->at, " \t");
    if (*next == c)
        scanner->at = next + (c != '\0');
    return *next == c;
}

static size_t word_length(const char *text)
{
    size_t n = 0;
    while (isalnum((unsigned char)text[n]) || (text[n] && strchr("_.-*?[]", text[n])))
        n++;
    return n;
}

static int take_word(Scanner *scanner, const char *what, const char **word)
{
    scanner->at += strspn(scanner->at, " \t");
    size_t length = word_length(scanner->at);
    if (length == 0)
        return refuse(scanner, scanner->at, "expected %s", what);

    *word = arena_strndup(scanner->arena, scanner->at, length);
    scanner->at += length;
    return *word ? 0 : -ENOMEM;
}

static int take_value(Scanner *scanner, Term *term)
{
    if (take(scanner, '\'')) {
        const char *end = strchr(scanner->at, '\'');
        if (!end || end == scanner->at)
            return refuse(scanner, scanner->at, "expected a text and its closing quote");
        term->value = arena_strndup(scanner->arena, scanner->at, (size_t)(end - scanner->at));
        scanner->at = end + 1;
        return term->value ? 0 : -ENOMEM;
    }
    return take_word(scanner, "a value", &term->value);
}

static int take_terms(Scanner *scanner, Terms *terms, bool placeholders)
{
    do {
        Term term = { .number = 1 };
        int r = take_word(scanner, "a term or an event's name", &term.name);
        if (r == 0 && take(scanner, '=')) {
            const char *start = scanner->at;
            r = take_value(scanner, &term);

            bool is_text = text_list_has("name metric-id cpu", ' ', term.name) ||
                           (placeholders && text_equal(term.value, "?"));
            if (r == 0 && !is_text && text_to_u64(term.value, &term.number) < 0)
                r = refuse(scanner, start, "expected a decimal or 0x number of up to 64 bits for '%s'",
                           term.name);
        }
        if (r == 0)
            r = array_push(scanner->arena, terms, term);
        if (r < 0)
            return r;
    } while (take(scanner, ','));
    return 0;
}

static int take_modifiers(Scanner *scanner, bool required, const char **modifiers)
{
    size_t length = word_length(scanner->at), valid = strspn(scanner->at, MODIFIERS);
    if (valid < length || (required && length == 0))
        return refuse(scanner, scanner->at + valid, "expected a modifier, one of " MODIFIERS);

    *modifiers = arena_printf(scanner->arena, "%s%.*s", *modifiers, (int)length, scanner->at);
    scanner->at += length;
    return *modifiers ? 0 : -ENOMEM;
}

/* Whether what follows the colon after this name is a tracepoint's name rather than modifiers. */
static bool starts_tracepoint(const char *head, const char *rest)
{
    GenericEvent generic;
    return strspn(rest, MODIFIERS) < word_length(rest) && !strchr(head, '.') &&
           !generic_event_find(head, &generic);
}

static int take_event(Scanner *scanner, EventSyntax *event)
{
    const char *start = scanner->at + strspn(scanner->at, " \t");

    *event = (EventSyntax){ .modifiers = "" };
    int r = take_word(scanner, "an event", &event->head);
    if (r < 0)
        return r;

    if (take(scanner, '/')) {
        event->has_terms = true;
        if (*scanner->at != '/')
            r = take_terms(scanner, &event->terms, false);
        if (r == 0 && !take(scanner, '/'))
            r = refuse(scanner, scanner->at, "expected ',' or the closing '/'");
    } else if (*scanner->at == ':' && starts_tracepoint(event->head, scanner->at + 1)) {
        event->is_tracepoint = true;
        scanner->at += 1 + word_length(scanner->at + 1);
    }
    if (r < 0)
        return r;

    event->text = arena_strndup(scanner->arena, start, (size_t)(scanner->at - start));
    if (!event->text)
        return -ENOMEM;
    bool colon = take(scanner, ':');
    return colon || event->has_terms ? take_modifiers(scanner, colon, &event->modifiers) : 0;
}

static int take_group(Scanner *scanner, GroupSyntax *group)
{
    *group = (GroupSyntax){ .braced = take(scanner, '{') };
    do {
        EventSyntax event;
        int r = take_event(scanner, &event);
        if (r == 0)
            r = array_push(scanner->arena, &group->members, event);
        if (r < 0)
            return r;
    } while (group->braced && take(scanner, ','));

    if (!group->braced)
        return 0;
    if (!take(scanner, '}'))
        return refuse(scanner, scanner->at, "expected ',' or the closing '}'");
    if (!take(scanner, ':'))
        return 0;

    const char *modifiers = scanner->at;
    FOR_EACH(member, group->members) {
        scanner->at = modifiers;
        int r = take_modifiers(scanner, true, &member->modifiers);
        if (r < 0)
            return r;
    }
    return 0;
}

int event_list_parse(EventList *list, Arena *arena, const char *text, Error *error)
{
    Scanner scanner = { text, text, arena, error };

    do {
        GroupSyntax group;
        int r = take_group(&scanner, &group);
        if (r == 0)
            r = array_push(arena, list, group);
        if (r < 0)
            return r;
    } while (take(&scanner, ','));
    return take(&scanner, '\0') ? 0 : refuse(&scanner, scanner.at, "expected ',' or the end of the list");
}

int event_syntax_parse_id(EventSyntax *event, Arena *arena, const char *id, Error *error)
{
    char *text = arena_strdup(arena, id);
    if (!text)
        return -ENOMEM;
    for (char *at = text; (at = strchr(at, '@'));)
        *at = '/';

    Scanner scanner = { text, text, arena, error };
    int r = take_event(&scanner, event);
    return r < 0 || take(&scanner, '\0') ? r : refuse(&scanner, scanner.at, "expected the end of the event");
}

int terms_parse(Terms *terms, Arena *arena, const char *text, Error *error)
{
    Scanner scanner = { text, text, arena, error };

    int r = take_terms(&scanner, terms, true);
    return r < 0 || take(&scanner, '\0') ? r : refuse(&scanner, scanner.at, "expected ','");
}

uint32_t modifiers_to_flags(const char *modifiers)
{
    uint32_t flags = 0;

    /* Naming one level or side excludes the others that are not named. */
    if (strpbrk(modifiers, "ukh"))
        flags |= (strchr(modifiers, 'u') ? 0 : EVENT_EXCLUDE_USER) |
                 (strchr(modifiers, 'k') ? 0 : EVENT_EXCLUDE_KERNEL) |
                 (strchr(modifiers, 'h') ? 0 : EVENT_EXCLUDE_HYPERVISOR);
    if (strpbrk(modifiers, "GH"))
        flags |= (strchr(modifiers, 'G') ? 0 : EVENT_EXCLUDE_GUEST) |
                 (strchr(modifiers, 'H') ? 0 : EVENT_EXCLUDE_HOST);
    return flags | (strchr(modifiers, 'I') ? EVENT_EXCLUDE_IDLE : 0) |
           (strchr(modifiers, 'D') ? EVENT_PINNED : 0) | (strchr(modifiers, 'e') ? EVENT_EXCLUSIVE : 0);
}
