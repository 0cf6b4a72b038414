#include "config/json.h"

#include <iconv.h>

#include "config/json_syntax.h"
#include "core/base/file.h"
#include "core/base/map.h"
#include "core/base/text.h"

enum { FILE_LIMIT = 4 << 20 };

static unsigned line_at(const JsonFile *file, const char *at)
{
    return 1 + json_count_lines(file->text.data, at);
}

/* Windows editors save UTF-16 with a byte-order mark. */
static int convert_from_utf16(JsonFile *file, Error *error)
{
    CLEANUP(buffer_done) Buffer source = file->text;
    size_t left = source.length, room = 2 * source.length;

    file->text = (Buffer){ 0 };
    char *from = source.data, *to = buffer_reserve(&file->text, room);
    if (!to)
        return -ENOMEM;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return error_set(error, errno == ENOMEM ? -ENOMEM : -EINVAL,
                         "%s: this system cannot decode UTF-16; save the file as UTF-8", file->path);

    size_t result = iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    *to = '\0';
    file->text.length = (size_t)(to - file->text.data);
    if (result == (size_t)-1)
        return error_set(error, -EINVAL, "%s:%u: the text is not valid UTF-16", file->path,
                         line_at(file, to));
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

typedef struct Position {
    const char *at;
    unsigned line;
} Position;

static void skip_separators(Position *position)
{
    const char *next = position->at + strspn(position->at, JSON_BLANKS ",:]}");

    *position = (Position){ next, position->line + json_count_lines(position->at, next) };
}

/*
 * cJSON keeps no positions, so the text is walked in step with the tree. Lines go in its obsolete valueint.
 */
static void note_lines(cJSON *node, Position *position)
{
    skip_separators(position);
    node->valueint = (int)position->line;
    if (node->string) {
        position->at = json_skip_string(position->at);
        skip_separators(position);
    }

    if (cJSON_IsString(node))
        position->at = json_skip_string(position->at);
    else if (cJSON_IsObject(node) || cJSON_IsArray(node))
        position->at++;
    else
        position->at += strcspn(position->at, JSON_BLANKS ",]}");
    for (cJSON *child = node->child; child; child = child->next)
        note_lines(child, position);
}

unsigned json_line(const cJSON *item)
{
    return (unsigned)item->valueint;
}

static int check_keys(const JsonFile *file, const cJSON *parent, Error *error)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    Map seen = { 0 };
    cJSON *item;

    cJSON_ArrayForEach(item, parent) {
        const cJSON *first = item->string ? map_get(&seen, item->string) : NULL;
        if (first && text_equal(first->string, item->string))
            return error_set(error, -EINVAL, "%s:%u: the key '%s' is already set on line %u", file->path,
                             json_line(item), item->string, json_line(first));

        int r = item->string ? map_put(&scratch, &seen, item->string, item) : 0;
        if (r == 0)
            r = check_keys(file, item, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int json_file_read_text(JsonFile *file, const char *path, size_t limit, Error *error)
{
    *file = (JsonFile){ .path = path };
    int r = file_read(path, limit, &file->text);
    if (r == -EFBIG)
        return error_set(error, -EINVAL, "%s: the file is larger than %zu MiB", path, limit >> 20);
    if (r < 0)
        return error_set(error, r, "cannot read %s: %s", path, strerror(-r));

    if (text_after(file->text.data, "\xff\xfe") || text_after(file->text.data, "\xfe\xff"))
        r = convert_from_utf16(file, error);
    return r < 0 ? r : check_bytes(file, error);
}

int json_file_read(JsonFile *file, const char *path, Error *error)
{
    return json_file_read_text(file, path, FILE_LIMIT, error) ?: json_file_parse(file, error);
}

int json_file_parse(JsonFile *file, Error *error)
{
    int r = json_make_strict(file, error);
    if (r < 0 || !file->text.data[strspn(file->text.data, JSON_BLANKS)])
        return r;

    const char *end = NULL;
    errno = 0;
    file->root = cJSON_ParseWithLengthOpts(file->text.data, file->text.length + 1, &end, true);
    if (!file->root)
        return errno == ENOMEM || !end ? -ENOMEM : json_explain_failure(file, end, error);
    note_lines(file->root, &(Position){ file->text.data, 1 });
    return check_keys(file, file->root, error);
}

void json_file_done(JsonFile *file)
{
    cJSON_Delete(file->root);
    buffer_done(&file->text);
    file->root = NULL;
}

const char *json_kind(const cJSON *item)
{
    if (cJSON_IsString(item) || cJSON_IsNumber(item))
        return cJSON_IsString(item) ? "a text" : "a number";
    if (cJSON_IsArray(item) || cJSON_IsObject(item))
        return cJSON_IsArray(item) ? "a list" : "an object";
    return cJSON_IsNull(item) ? "null" : cJSON_IsTrue(item) ? "true" : "false";
}
