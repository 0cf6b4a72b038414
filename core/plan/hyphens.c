/*
 * In a formula a hyphen is a minus, and perf wants ref\-cycles for the event. People write ref-cycles all the
 * same, which would quietly be the raw event 0xef less the cycles. So words that are joined by hyphens, and
 * together name an event, are taken as that event.
 */
#include <ctype.h>

#include "core/plan/planner.h"

/* L1-dcache-speculative-read-misses has the most. */
enum { MOST_WORDS = 6, LONGEST_NAME = 256 };

/* The length of the id or number at the start of the text. */
static size_t word_length(const char *text)
{
    size_t n = 0;

    while (text[n] && (isalnum((unsigned char)text[n]) || strchr("_.:@?=#\\", text[n])))
        n += text[n] == '\\' && text[n + 1] ? 2 : 1;
    return n;
}

/* Whether it is spelt as an event, even one that this host cannot count; or -ENOMEM. */
static int names_event(Planner *planner, const Context *context, const char *text, size_t length)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    char id[LONGEST_NAME], *end = id;
    Resolver resolver = planner->resolver;
    Events events = { 0 };
    EventSyntax syntax;
    Error ignored;

    if (length >= sizeof(id))
        return false;
    for (size_t i = 0; i < length; i++)
        if (text[i] != '\\')
            *end++ = text[i];
    *end = '\0';

    resolver.arena = &scratch;
    resolver.narrowed_pmus = (Pmus){ 0 };
    int r = event_syntax_parse_id(&syntax, &scratch, id, &ignored);
    if (r == 0 && syntax.is_tracepoint)
        return false; /* their names have no hyphens, but a:b-c:d can pass for one */
    if (r == 0)
        r = event_resolve(&resolver, &syntax, context->core_type, &events, &ignored);
    return r == -ENOMEM ? r : r != -ENOENT && r != -EINVAL;
}

/* The length of the longest event's name with hyphens at the start of the text; 0 if none, or -ENOMEM. */
static ssize_t find_hyphenated(Planner *planner, const Context *context, const char *text)
{
    size_t ends[MOST_WORDS] = { word_length(text) }, n = 1;

    for (; n < MOST_WORDS && text[ends[n - 1]] == '-' && word_length(text + ends[n - 1] + 1) > 0; n++)
        ends[n] = ends[n - 1] + 1 + word_length(text + ends[n - 1] + 1);
    while (--n > 0) {
        int r = names_event(planner, context, text, ends[n]);
        if (r != 0)
            return r < 0 ? r : (ssize_t)ends[n];
    }
    return 0;
}

const char *planner_escape_hyphens(Planner *planner, const Context *context, const char *formula)
{
    CLEANUP(buffer_done) Buffer escaped = { 0 };

    for (const char *at = formula; *at;) {
        ssize_t joined = isalpha((unsigned char)*at) ? find_hyphenated(planner, context, at) : 0;
        if (joined < 0)
            return NULL;

        size_t length = joined > 0 ? (size_t)joined : MAX(word_length(at), 1);
        for (size_t i = 0; i < length; i++) {
            if (joined > 0 && at[i] == '-' && at[i - 1] != '\\')
                buffer_add(&escaped, "\\");
            buffer_append(&escaped, &at[i], 1);
        }
        at += length;
    }
    if (!buffer_text(&escaped))
        return NULL;
    return escaped.length == strlen(formula) ? formula : arena_strdup(&planner->scratch, escaped.data);
}
