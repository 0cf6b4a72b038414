#include "core/base/text.h"

#include <ctype.h>
#include <regex.h>

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && text_equal(text + length - suffix_length, suffix);
}

char *text_lower(char *text)
{
    for (char *c = text; c && *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return text;
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (size_t n = strlen(text); n > 0 && isspace((unsigned char)text[n - 1]); n--)
        text[n - 1] = '\0';
    return text;
}

void text_repair_utf8(char *text)
{
    while (*text) {
        size_t length = text_utf8_length(text);
        if (length == 0)
            *text = '?';
        text += MAX(length, 1);
    }
}

bool text_list_has(const char *list, char separator, const char *word)
{
    size_t length = strlen(word);

    while (list && *list) {
        const char *end = strchrnul(list, separator);
        if ((size_t)(end - list) == length && strncasecmp(list, word, length) == 0)
            return true;
        list = *end ? end + 1 : end;
    }
    return false;
}

int text_to_u64(const char *text, uint64_t *out)
{
    if (!isdigit((unsigned char)text[0]))
        return -EINVAL;

    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (errno == ERANGE)
        return -ERANGE;
    if (*end)
        return -EINVAL;
    *out = value;
    return 0;
}

size_t text_utf8_length(const char *text)
{
    static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
    const unsigned char *bytes = (const unsigned char *)text;

    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;

    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }

    /* D-Bus refuses the noncharacters as well as the surrogates. */
    bool reserved =
        (code >= 0xd800 && code <= 0xdfff) || (code >= 0xfdd0 && code <= 0xfdef) || (code & 0xfffe) == 0xfffe;
    return code < smallest[length] || code > 0x10ffff || reserved ? 0 : length;
}

int text_match_regex(const char *text, const char *pattern)
{
    regex_t regex;
    regmatch_t match;

    int r = regcomp(&regex, pattern, REG_EXTENDED);
    if (r != 0)
        return r == REG_ESPACE ? -ENOMEM : 0;

    /* glibc says "no match" when it runs out of memory. */
    errno = 0;
    if (regexec(&regex, text, 1, &match, 0) == 0)
        r = match.rm_so == 0 && text[match.rm_eo] == '\0';
    else if (errno == ENOMEM)
        r = -ENOMEM;
    regfree(&regex);
    return r;
}

void text_disarm(char *text)
{
    if (!text)
        return;

    text_repair_utf8(text);
    for (unsigned char *c = (unsigned char *)text; *c; c++)
        if (*c < ' ' || *c == 0x7f)
            *c = '?';
        else if (*c == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
            c[0] = c[1] = '?';
}
