#pragma once

#include "core/base/macro.h"

static inline bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static inline bool text_equal_nocase(const char *a, const char *b)
{
    return a && b ? strcasecmp(a, b) == 0 : a == b;
}

/* What follows the prefix, or NULL if the text does not start with it. */
static inline const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

/* Of the byte-order mark that some editors put before UTF-8; 0 if the text has none. */
static inline size_t text_bom_length(const char *text)
{
    return text_after(text, "\xef\xbb\xbf") ? 3 : 0;
}

static inline const char *text_plural(size_t n)
{
    return n == 1 ? "" : "s";
}

bool text_ends_with(const char *text, const char *suffix);

/* These three work in place. */
char *text_lower(char *text);
char *text_trim(char *text);
void text_repair_utf8(char *text);

/* Whether a list such as "a;b;c" has the word, in any letter case. */
bool text_list_has(const char *list, char separator, const char *word);

/* Decimal, or hexadecimal after 0x. Nothing may follow the number. */
int text_to_u64(const char *text, uint64_t *out);

/* The length of the well-formed UTF-8 sequence at text, or 0 if there is none. */
size_t text_utf8_length(const char *text);

/* 1 if a POSIX extended regular expression covers the whole text, 0 if not, or -ENOMEM. */
int text_match_regex(const char *text, const char *pattern);

/*
 * Puts '?' for control characters and for bytes that are not UTF-8: whoever chose the text must not get to
 * drive a terminal. Takes NULL too.
 */
void text_disarm(char *text);
