#include "config/json.h"

#include <ctype.h>
#include <iconv.h>

#include "core/base/file.h"
#include "core/base/text.h"

enum { FILE_LIMIT = 4 << 20 };

#define BLANKS " \t\r\n"

static unsigned line_at(const JsonFile *file, const char *at)
{
    unsigned line = 1;

    for (const char *c = file->text.data; c < at; c++)
        line += *c == '\n' || (*c == '\r' && c[1] != '\n');
    return line;
}

static int refuse(const JsonFile *file, const char *at, const char *why, Error *error)
{
    const char *line = at;

    while (line > file->text.data && line[-1] != '\n' && line[-1] != '\r')
        line--;
    error_format_at(error, line, (size_t)(at - line), "%s", why);
    return error_prefix(error, -EINVAL, "%s:%u", file->path, line_at(file, at));
}

/* Windows editors save UTF-16 with a byte-order mark. */
static int convert_from_utf16(JsonFile *file, Error *error)
{
    CLEANUP(buffer_done) Buffer source = file->text;
    size_t left = source.length, room = 2 * source.length;

    file->text = (Buffer){ 0 };
    char *from = source.data, *to = buffer_reserve(&file->text, room);
    iconv_t converter = to ? iconv_open("UTF-8", "UTF-16") : NULL;
    if (!to || (intptr_t)converter == -1)
        return negative_errno();

    size_t result = iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    *to = '\0';
    file->text.length = (size_t)(to - file->text.data);
    return result == (size_t)-1 ? error_set(error, -EINVAL, "%s: the text is not valid UTF-16", file->path)
                                : 0;
}

/* From the opening quote to just past the closing one, or to the end of the line if there is none. */
static char *skip_string(const char *at)
{
    for (at++; *at && *at != '"' && *at != '\n'; at++)
        at += *at == '\\' && at[1];
    return (char *)at + (*at == '"');
}

static int check_string(const JsonFile *file, const char *at, const char *end, Error *error)
{
    if (end - at < 2 || end[-1] != '"')
        return refuse(file, at, "this text has no closing quote", error);
    for (; at < end; at++) {
        if (*at != '\\')
            continue;
        at++;
        if (*at == 'u' && (strspn(at + 1, "0123456789abcdefABCDEF") < 4 || text_after(at, "u0000")))
            return refuse(file, at - 1, "expected four hex digits, not all zero, after \\u", error);
        if (!strchr("\"\\/bfnrtu", *at))
            return refuse(file, at - 1, "JSON has no such escape; a formula's backslash is written \\\\",
                          error);
    }
    return 0;
}

static int check_bytes(const JsonFile *file, Error *error)
{
    for (const char *at = file->text.data; at < file->text.data + file->text.length;
         at += text_utf8_length(at)) {
        if (*at == '\0')
            return error_set(error, -EINVAL, "%s:%u: a NUL byte; save the file as UTF-8", file->path,
                             line_at(file, at));
        if (text_utf8_length(at) == 0)
            return error_set(error, -EINVAL, "%s:%u: byte 0x%02x is not UTF-8; save the file as UTF-8",
                             file->path, line_at(file, at), (unsigned char)*at);
    }
    return 0;
}

static void blank_out(char *from, const char *to)
{
    for (; from < to; from++)
        if (*from != '\n' && *from != '\r')
            *from = ' ';
}

/* Turns the text into strict JSON without moving anything, so that positions stay true. */
static int make_strict(JsonFile *file, Error *error)
{
    char *comma = NULL, previous = '\0';

    for (char *at = file->text.data, *end; *at; at = end) {
        end = at + 1;
        if (text_after(at, "\xef\xbb\xbf") && at == file->text.data) {
            blank_out(at, end = at + 3);
        } else if (text_after(at, "//")) {
            blank_out(at, end = at + strcspn(at, "\r\n"));
        } else if (text_after(at, "/*")) {
            if (!(end = strstr(at + 2, "*/")))
                return refuse(file, at, "this comment is never closed", error);
            blank_out(at, end += 2);
        } else if (*at == '"') {
            int r = check_string(file, at, end = skip_string(at), error);
            if (r < 0)
                return r;
        } else if (comma && (*at == ']' || *at == '}')) {
            *comma = ' ';
        }

        if (!strchr(BLANKS, *at)) {
            comma = *at == ',' && !strchr("[{,:", previous) ? at : NULL;
            previous = *at;
        }
    }
    return 0;
}

static int explain_syntax_error(const JsonFile *file, const char *at, Error *error)
{
    const char *start = file->text.data;

    /* Where cJSON wanted a key it reports the byte after the culprit. */
    while (at > start && ((*at & 0xc0) == 0x80 || !strchr(BLANKS "{}[],:\"", at[-1])))
        at--;
    if (!at[strspn(at, BLANKS)])
        return refuse(file, at, "the file ends before its JSON does; a closing bracket is missing", error);
    if (text_after(at, "“") || text_after(at, "”") || text_after(at, "‘") || text_after(at, "’") ||
        *at == '\'')
        return refuse(file, at, "expected a straight double quote", error);
    if (text_after(at, "\xc2\xa0"))
        return refuse(file, at, "this is a no-break space, not a plain one", error);
    if (at - start >= 2 && isdigit((unsigned char)*at) && at[-1] == ',' && isdigit((unsigned char)at[-2]))
        return refuse(file, at - 1, "a decimal is written with a point, not a comma", error);
    if (*at == '#')
        return refuse(file, at, "a comment starts with // or /*", error);
    return refuse(file, at, "this is not valid JSON; check the commas, brackets and quotes up to here",
                  error);
}

static int check_keys(const JsonFile *file, const cJSON *parent, Error *error)
{
    const cJSON *item;

    cJSON_ArrayForEach(item, parent) {
        const cJSON *first = item->string ? cJSON_GetObjectItemCaseSensitive(parent, item->string) : item;
        if (first != item)
            return error_set(error, -EINVAL, "%s:%u: the key '%s' is already set on line %u", file->path,
                             json_file_line(file, item), item->string, json_file_line(file, first));
        int r = check_keys(file, item, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int json_file_read(JsonFile *file, const char *path, Error *error)
{
    *file = (JsonFile){ .path = path };
    int r = file_read(path, FILE_LIMIT, &file->text);
    if (r == -EFBIG)
        return error_set(error, -EINVAL, "%s: the file is larger than %d MiB", path, FILE_LIMIT >> 20);
    if (r < 0)
        return error_set(error, r, "cannot read %s: %s", path, strerror(-r));

    if (text_after(file->text.data, "\xff\xfe") || text_after(file->text.data, "\xfe\xff"))
        r = convert_from_utf16(file, error);
    if (r == 0)
        r = check_bytes(file, error);
    if (r == 0)
        r = make_strict(file, error);
    if (r < 0 || !file->text.data[strspn(file->text.data, BLANKS)])
        return r;

    const char *end = NULL;
    errno = 0;
    file->root = cJSON_ParseWithLengthOpts(file->text.data, file->text.length + 1, &end, true);
    if (!file->root)
        return errno == ENOMEM || !end ? -ENOMEM : explain_syntax_error(file, end, error);
    return check_keys(file, file->root, error);
}

void json_file_done(JsonFile *file)
{
    cJSON_Delete(file->root);
    buffer_done(&file->text);
    file->root = NULL;
}

static const char *skip_separators(const char *at)
{
    return at + strspn(at, BLANKS ",:]}");
}

/* cJSON keeps no positions, so the text is walked in step with the tree until the item comes up. */
static bool walk(const cJSON *node, const cJSON *wanted, const char **at)
{
    *at = skip_separators(*at);
    if (node == wanted)
        return true;
    if (node->string)
        *at = skip_separators(skip_string(*at));

    if (!cJSON_IsObject(node) && !cJSON_IsArray(node)) {
        *at = **at == '"' ? skip_string(*at) : *at + strcspn(*at, BLANKS ",]}");
        return false;
    }
    ++*at;
    for (const cJSON *child = node->child; child; child = child->next)
        if (walk(child, wanted, at))
            return true;
    return false;
}

unsigned json_file_line(const JsonFile *file, const cJSON *item)
{
    const char *at = file->text.data;
    return walk(file->root, item, &at) ? line_at(file, at) : 1;
}

const char *json_kind(const cJSON *item)
{
    if (cJSON_IsString(item) || cJSON_IsNumber(item))
        return cJSON_IsString(item) ? "a text" : "a number";
    if (cJSON_IsArray(item) || cJSON_IsObject(item))
        return cJSON_IsArray(item) ? "a list" : "an object";
    return cJSON_IsNull(item) ? "null" : cJSON_IsTrue(item) ? "true" : "false";
}
