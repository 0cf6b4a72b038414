#include "core/base/typo.h"

#include <ctype.h>

#include "core/base/text.h"

static const char *const quotes[] = { "“", "”", "„", "‘", "’", "‚", "«", "»", NULL };
static const char *const dashes[] = { "\u2010", "\u2011", "\u2013", "\u2014", "\u2212", NULL };
static const char *const spaces[] = { "\u00a0", "\u2007", "\u2009", "\u202f", NULL };
static const char *const invisibles[] = { "\u200b", "\u2060", "\ufeff", NULL };

static size_t length_among(const char *text, const char *const *characters)
{
    for (; (*text & 0x80) && *characters; characters++)
        if (text_after(text, *characters))
            return strlen(*characters);
    return 0;
}

const char *typo_find_decimal_comma(const char *text)
{
    for (; *text; text++)
        if (isdigit((unsigned char)text[0]) && text[1] == ',' && isdigit((unsigned char)text[2]))
            return text + 1;
    return NULL;
}

size_t typo_quote_length(const char *text)
{
    return length_among(text, quotes);
}

const char *typo_explain(const char *text)
{
    if (length_among(text, quotes))
        return "this is a curly quote";
    if (length_among(text, dashes))
        return "this is a typographic dash, not a plain -";
    if (length_among(text, spaces))
        return "this is a no-break space, not a plain one";
    return length_among(text, invisibles) ? "there is an invisible character here" : NULL;
}

char *typo_tidy(char *text)
{
    char *to = text;

    for (const char *from = text; *from;) {
        size_t space = length_among(from, spaces), invisible = length_among(from, invisibles);

        if (!invisible)
            *to++ = (char)(space ? ' ' : *from);
        from += MAX(space + invisible, 1);
    }
    *to = '\0';
    return text_trim(text);
}
