#include "daemon/ctl/output.h"

#include <math.h>
#include <stdio.h>

#include "core/base/text.h"

static void add(JsonLine *line, const char *key, cJSON *value)
{
    if (!line->object)
        line->object = cJSON_CreateObject();
    if (!cJSON_AddItemToObjectCS(line->object, key, value)) {
        cJSON_Delete(value);
        line->failed = true;
    }
}

void json_line_text(JsonLine *line, const char *key, const char *text)
{
    cJSON *value = text ? cJSON_CreateString(text) : cJSON_CreateNull();

    if (text && value)
        text_repair_utf8(value->valuestring);
    add(line, key, value);
}

/* cJSON's own digits do not always read back as the same number. */
void json_line_number(JsonLine *line, const char *key, double number)
{
    CLEANUP(buffer_done) Buffer digits = { 0 };

    if (!isfinite(number))
        buffer_add(&digits, "null");
    else if (number == 0 && signbit(number))
        buffer_add(&digits, "-0.0");
    else
        buffer_add_number(&digits, number);
    add(line, key, buffer_text(&digits) ? cJSON_CreateRaw(digits.data) : NULL);
}

void json_line_bool(JsonLine *line, const char *key, bool value)
{
    add(line, key, cJSON_CreateBool(value));
}

void json_line_strings(JsonLine *line, const char *key, const Strings *strings)
{
    add(line, key,
        strings->n > 0 ? cJSON_CreateStringArray(strings->items, (int)strings->n) : cJSON_CreateArray());
}

void json_line_indices(JsonLine *line, const char *key, const Indices *indices)
{
    cJSON *list = cJSON_CreateArray();

    FOR_EACH(index, *indices)
        line->failed |= !list || !cJSON_AddItemToArray(list, cJSON_CreateNumber((double)*index));
    add(line, key, list);
}

cJSON *json_line_list(JsonLine *line, const char *key)
{
    add(line, key, cJSON_CreateArray());
    return cJSON_GetObjectItemCaseSensitive(line->object, key);
}

void json_line_append(JsonLine *line, cJSON *list, JsonLine *item)
{
    if (item->failed || !cJSON_AddItemToArray(list, item->object)) {
        cJSON_Delete(item->object);
        line->failed = true;
    }
    *item = (JsonLine){ 0 };
}

void json_line_availability(JsonLine *line, Availability availability)
{
    json_line_bool(line, "available", availability.reason == REASON_OK);
    json_line_text(line, "reason", reason_name(availability.reason));
    if (availability.detail)
        json_line_text(line, "detail", availability.detail);
}

int json_line_print(JsonLine *line)
{
    return json_line_write(line, stdout);
}

int json_line_write(JsonLine *line, FILE *out)
{
    CLEANUP(freep) char *text = line->failed ? NULL : cJSON_PrintUnformatted(line->object);

    cJSON_Delete(line->object);
    *line = (JsonLine){ 0 };
    if (!text)
        return -ENOMEM;
    return fprintf(out, "%s\n", text) < 0 ? negative_errno() : 0;
}

int output_save(const char *path, Buffer *content, Error *error)
{
    if (!buffer_text(content))
        return -ENOMEM;

    FILE *file = fopen(path, "we");
    bool is_written = file && fwrite(content->data, 1, content->length, file) == content->length;
    if (!file || fclose(file) != 0 || !is_written)
        return error_set(error, -EIO, "cannot write %s: %m", path);
    return 0;
}

ShortText place_text(const Place *place)
{
    ShortText result = { "system" };

    if (place->scope == SCOPE_CORE)
        snprintf(result.text, sizeof(result.text), "socket %d die %d core %d", place->socket, place->die,
                 place->id);
    else if (place->scope == SCOPE_DIE)
        snprintf(result.text, sizeof(result.text), "socket %d die %d", place->socket, place->id);
    else if (place->scope != SCOPE_SYSTEM)
        snprintf(result.text, sizeof(result.text), "%s %d", scope_name(place->scope), place->id);
    return result;
}

ShortText number_for_people(double number)
{
    ShortText result = { "" };
    char digits[24];

    if (!(fabs(number) >= 1000 && fabs(number) < 1e18)) {
        snprintf(result.text, sizeof(result.text), "%.4g", number + 0.0);
        return result;
    }
    int n = snprintf(digits, sizeof(digits), "%.0f", number);
    for (int i = 0, j = 0; i < n; i++) {
        result.text[j++] = digits[i];
        if (digits[i] != '-' && i < n - 1 && (n - 1 - i) % 3 == 0)
            result.text[j++] = ',';
    }
    return result;
}

ShortText name_text(const char *name)
{
    ShortText result;

    snprintf(result.text, sizeof(result.text), "%s", name);
    text_disarm(result.text);
    return result;
}

const char *shell_words(Arena *arena, const char *before, const char *const *words)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    CLEANUP(buffer_done) Buffer text = { 0 };

    buffer_add(&text, before);
    for (; *words; words++) {
        const char *quote = **words && !(*words)[strspn(*words, plain)] ? "" : "'";

        buffer_printf(&text, " %s", quote);
        for (const char *c = *words; *c; c++)
            buffer_append(&text, *c == '\'' ? "'\\''" : c, *c == '\'' ? 4 : 1);
        buffer_add(&text, quote);
    }
    return buffer_text(&text) ? arena_strdup(arena, text.data) : NULL;
}
