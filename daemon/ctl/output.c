#include "daemon/ctl/output.h"

#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "core/base/text.h"

enum { MOST_COLUMNS = 12, GAP = 2 };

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

void json_line_availability(JsonLine *line, Availability availability)
{
    json_line_bool(line, "available", availability.reason == REASON_OK);
    json_line_text(line, "reason", reason_name(availability.reason));
    if (availability.detail)
        json_line_text(line, "detail", availability.detail);
}

int json_line_print(JsonLine *line)
{
    CLEANUP(freep) char *text = line->failed ? NULL : cJSON_PrintUnformatted(line->object);

    cJSON_Delete(line->object);
    *line = (JsonLine){ 0 };
    if (!text)
        return -ENOMEM;
    return puts(text) < 0 ? negative_errno() : 0;
}

void table_add_row(Table *table, const char *format, ...)
{
    size_t start = table->cells.length;
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(&table->cells, format, arguments);
    va_end(arguments);
    for (size_t i = start; i < table->cells.length; i++)
        if ((unsigned char)table->cells.data[i] < ' ' && table->cells.data[i] != '\t')
            table->cells.data[i] = ' ';
    buffer_add(&table->cells, "\n");
}

static size_t width_of(const char *cell, size_t length)
{
    size_t width = 0;

    for (size_t i = 0; i < length; i++)
        width += (cell[i] & 0xc0) != 0x80;
    return width;
}

static size_t cell_length(const Table *table, const char *cell, size_t column)
{
    return strcspn(cell, table->alignment[column + 1] ? "\t\n" : "\n");
}

/* Returns where the next row begins. */
static const char *print_row(const Table *table, const char *cell, const size_t *widths, size_t screen)
{
    size_t printed = 0, start = 0;

    for (size_t column = 0;; start += widths[column++] + GAP) {
        size_t length = cell_length(table, cell, column), width = width_of(cell, length), shown = length;
        size_t from = start + (table->alignment[column] == 'r' ? widths[column] - width : 0);

        bool cut =
            !table->uncut && !table->alignment[column + 1] && from + width > screen && screen > from + 10;
        while (cut && (from + width_of(cell, shown) + 3 > screen || (cell[shown] & 0xc0) == 0x80))
            shown--;
        if (length > 0) {
            fprintf(table->out ?: stdout, "%*s%.*s%s", (int)(from - printed), "", (int)shown, cell,
                    cut ? "..." : "");
            printed = from + width;
        }
        cell += length;
        if (*cell++ == '\n') {
            fputc('\n', table->out ?: stdout);
            return cell;
        }
    }
}

int table_print(Table *table)
{
    const char *text = buffer_text(&table->cells);
    size_t widths[MOST_COLUMNS] = { 0 }, column = 0;
    struct winsize terminal;

    if (!text)
        return -ENOMEM;
    for (const char *cell = text; *cell; column = *cell++ == '\n' ? 0 : column + 1) {
        size_t length = cell_length(table, cell, column);
        widths[column] = MAX(widths[column], width_of(cell, length));
        cell += length;
    }

    size_t screen =
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) == 0 && terminal.ws_col > 0 ? terminal.ws_col : SIZE_MAX;
    while (*text)
        text = print_row(table, text, widths, screen);
    buffer_clear(&table->cells);
    return ferror(table->out ?: stdout) ? negative_errno() : 0;
}

void table_done(Table *table)
{
    buffer_done(&table->cells);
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

ShortText number_text(double number)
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

void disarm_text(char *text)
{
    for (unsigned char *c = (unsigned char *)text; c && *c; c++)
        if (*c < ' ' || *c == 0x7f)
            *c = '?';
        else if (*c == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
            c[0] = c[1] = '?';
}

ShortText name_text(const char *name)
{
    ShortText result;

    snprintf(result.text, sizeof(result.text), "%s", name);
    text_repair_utf8(result.text);
    disarm_text(result.text);
    return result;
}
