#include "config/json_syntax.h"

#include <ctype.h>

#include "core/base/text.h"
#include "core/base/typo.h"

/* A value takes 2 bytes in a file and 80 in memory, so the file's size alone is a poor bound. */
enum { VALUE_LIMIT = 200000, NESTING_LIMIT = 32 };

typedef struct Extent {
    size_t values;
    int depth;
} Extent;

unsigned json_count_lines(const char *from, const char *to)
{
    unsigned n = 0;

    for (; from < to; from++)
        n += *from == '\n' || (*from == '\r' && from[1] != '\n');
    return n;
}

static const char *start_of_line(const JsonFile *file, const char *at)
{
    while (at > file->text.data && at[-1] != '\n' && at[-1] != '\r')
        at--;
    return at;
}

static int refuse(const JsonFile *file, const char *at, const char *why, Error *error)
{
    const char *line = start_of_line(file, at);

    error_format_at(error, line, (size_t)(at - line), "%s", why);
    return error_prefix(error, -EINVAL, "%s:%u", file->path, 1 + json_count_lines(file->text.data, at));
}

/* With one quote of a pair curly, the error shows up later in the line, where texts are inside out. */
static int refuse_or_blame_quote(const JsonFile *file, const char *at, const char *why, Error *error)
{
    for (const char *c = start_of_line(file, at); !strchr("\r\n", *c); c++) {
        size_t length = typo_quote_length(c);
        if (length > 0 && strchr(":,]}\r\n", c[length + strspn(c + length, " \t")]))
            return refuse(file, c, TYPO_CURLY_QUOTE, error);
    }
    return refuse(file, at, why, error);
}

char *json_skip_string(const char *at)
{
    for (at++; *at && *at != '"' && *at != '\n'; at++)
        at += *at == '\\' && at[1];
    return (char *)at + (*at == '"');
}

static int check_string(const JsonFile *file, const char *start, const char *end, Error *error)
{
    const char *at = start + 1;

    for (; at < end && *at != '"'; at++) {
        if (*at != '\\')
            continue;
        at++;
        if (*at == 'u' && (strspn(at + 1, "0123456789abcdefABCDEF") < 4 || text_after(at, "u0000")))
            return refuse(file, at - 1, "expected four hex digits, not all zero, after \\u", error);
        if (!strchr("\"\\/bfnrtu", *at))
            return refuse(file, at - 1, "JSON has no such escape; a formula's backslash is written \\\\",
                          error);
    }
    if (at < end)
        return 0;

    for (at = start_of_line(file, start); at < start; at = *at == '"' ? json_skip_string(at) : at + 1)
        if (typo_quote_length(at))
            return refuse(file, at, TYPO_CURLY_QUOTE, error);
    return refuse_or_blame_quote(file, start, "this text has no closing quote", error);
}

static int check_extent(const JsonFile *file, const char *at, Extent *extent, Error *error)
{
    Error why;

    extent->depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
    extent->values += *at == '[' || *at == '{' || *at == ',';
    if (extent->depth > NESTING_LIMIT)
        error_format(&why, "lists and objects are nested more than %d deep", NESTING_LIMIT);
    else if (extent->values > VALUE_LIMIT)
        error_format(&why, "the file has more than %d values", VALUE_LIMIT);
    else
        return 0;
    return refuse(file, at, why.message, error);
}

static void blank_out(char *from, const char *to)
{
    for (; from < to; from++)
        if (*from != '\n' && *from != '\r')
            *from = ' ';
}

int json_make_strict(JsonFile *file, Error *error)
{
    char *comma = NULL, previous = '\0';
    Extent extent = { 0 };

    for (char *at = file->text.data, *end; *at; at = end) {
        int r = 0;

        end = at + 1;
        if (at == file->text.data && text_bom_length(at) > 0) {
            blank_out(at, end = at + text_bom_length(at));
        } else if ((unsigned char)*at < ' ') {
            blank_out(at, end); /* cJSON takes any control character for a blank */
        } else if (text_after(at, "//")) {
            blank_out(at, end = at + strcspn(at, "\r\n"));
        } else if (text_after(at, "/*")) {
            if (!(end = strstr(at + 2, "*/")))
                return refuse(file, at, "this comment is never closed", error);
            blank_out(at, end += 2);
        } else if (*at == '"') {
            r = check_string(file, at, end = json_skip_string(at), error);
        } else {
            r = check_extent(file, at, &extent, error);
        }
        if (r < 0)
            return r;
        if (strchr(JSON_BLANKS, *at))
            continue;

        if (comma && (*at == ']' || *at == '}'))
            *comma = ' ';
        comma = *at == ',' && !strchr("[{,:", previous) ? at : NULL;
        previous = *at;
    }

    /* A metric that was cut out of a list often brings its comma along. */
    if (comma)
        *comma = ' ';
    return 0;
}

static bool follows_whole_value(const JsonFile *file, const char *at)
{
    int depth = 0;
    bool closed = false;

    for (const char *c = file->text.data; c < at; c = *c == '"' ? json_skip_string(c) : c + 1) {
        depth += (*c == '[' || *c == '{') - (*c == ']' || *c == '}');
        closed |= depth == 0 && (*c == ']' || *c == '}');
    }
    return closed;
}

static const char *cause_at(const JsonFile *file, const char *at)
{
    if (!at[strspn(at, JSON_BLANKS)])
        return "the file ends before its JSON does; a closing bracket is missing";
    if (typo_explain(at))
        return typo_explain(at);
    if (*at == '\'')
        return "expected a straight double quote";
    if (*at == '#')
        return "a comment starts with // or /*";
    if (text_after(at, "```"))
        return "this is a Markdown fence; remove its line";
    if (follows_whole_value(file, at))
        return "the file goes on after its JSON has ended; several metrics need [ and ] around them";
    if (isalpha((unsigned char)*at))
        return "a key or a text needs double quotes; only numbers, true, false and null go without";
    return NULL;
}

int json_explain_failure(const JsonFile *file, const char *at, Error *error)
{
    const char *start = file->text.data;

    /* Where cJSON wanted a key it reports the byte after the culprit. */
    while (at > start && ((*at & 0xc0) == 0x80 || !strchr(JSON_BLANKS "{}[],:\"", at[-1])))
        at--;
    if (at - start >= 2 && typo_find_decimal_comma(at - 2) == at - 1)
        return refuse(file, at - 1, TYPO_DECIMAL_COMMA, error);
    if (typo_quote_length(at))
        return refuse(file, at, TYPO_CURLY_QUOTE, error);
    return refuse_or_blame_quote(
        file, at,
        cause_at(file, at) ?: "this is not valid JSON; check the commas, brackets and quotes up to here",
        error);
}
