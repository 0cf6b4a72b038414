/*
 * perfstatctl top --cgroups. It judges nothing, and only lays out what the daemon says of each cgroup.
 *
 * A Field is one thing that can be shown for every cgroup. They are taken in this order, until the screen is
 * full: the few that have a fixed place, any other that the daemon lists under "columns", and the metrics.
 * The cgroup's path comes last, and is cut to the room that is left.
 */
#include <math.h>

#include "core/base/text.h"
#include "daemon/ctl/top/views.h"

/* With these, the fixed fields and the path fit into 80 characters. */
enum { HEADING_WIDTH = 7, WIDEST_TEXT = 20, NARROWEST_PATH = 18 };

/* The members of an item of "values". */
enum { VALUE_METRIC, VALUE_PMU, VALUE_UNIT, VALUE_NUMBER };

typedef struct Row {
    const cJSON *cgroup;
    const char *path; /* with a remark, and safe to print */
} Row;

typedef struct Field {
    const char *name; /* a key of the row, or a metric */
    const char *pmu;  /* "" for a metric without one, and NULL for a key */
    const char *title;
    Strings heading; /* the title, in lines */
    Strings cells;   /* one for each row */
    size_t width;
} Field;

typedef struct Sheet {
    Arena arena;
    ARRAY(Row) rows;
    ARRAY(Field) fields;
    size_t n_fixed, n_shown; /* of the fields */
    size_t path_width;
} Sheet;

static const Field fixed_fields[] = {
    { "cpus", .title = "CPUs" },           { "verdict", .title = "verdict" },
    { "waiting", .title = "waiting" },     { "throttled", .title = "throttled" },
    { "waits_for", .title = "waits for" },
};

/* These would only repeat "cpus", "verdict", "waits_for" and "throttled". */
static const char redundant_keys[] = "running culprits held thread wall";

static void sheet_done(Sheet *sheet)
{
    arena_done(&sheet->arena);
}

static size_t count_characters(const char *text)
{
    size_t n = 0;

    for (; *text; text += text_utf8_length(text) ?: 1)
        n++;
    return n;
}

/* Keeps the end, as that is what tells one path from another. NULL if memory ran out. */
static const char *shorten(Arena *arena, const char *text, size_t room)
{
    size_t width = count_characters(text);

    if (width <= room)
        return text;
    for (; width > room - strlen("..."); width--)
        text += text_utf8_length(text) ?: 1;
    return arena_printf(arena, "...%s", text);
}

static int compare_rows(const void *a, const void *b)
{
    const Row *first = a, *second = b;
    double first_cpus = fmax(member_number(first->cgroup, "cpus"), -1); /* unknown ones go last */
    double second_cpus = fmax(member_number(second->cgroup, "cpus"), -1);

    if (first_cpus != second_cpus)
        return first_cpus > second_cpus ? -1 : 1;
    return strcmp(first->path, second->path);
}

static const char *remark_on(const cJSON *cgroup)
{
    if (cJSON_IsTrue(member(cgroup, "removed")))
        return " (removed)";
    if (cJSON_IsTrue(member(cgroup, "partly_measured")))
        return " (partly)";
    return "";
}

static int gather_rows(Sheet *sheet, const cJSON *cgroups)
{
    const cJSON *cgroup;

    cJSON_ArrayForEach(cgroup, cgroups) {
        char *path = arena_printf(&sheet->arena, "%s%s", member_text(cgroup, "cgroup"), remark_on(cgroup));

        if (!path || array_push(&sheet->arena, &sheet->rows, (Row){ cgroup, path }) < 0)
            return -ENOMEM;
        text_disarm(path);
        sheet->path_width = MAX(sheet->path_width, count_characters(path));
    }
    if (sheet->rows.n > 0)
        qsort(sheet->rows.items, sheet->rows.n, sizeof(Row), compare_rows);
    return 0;
}

static bool has_field(const Sheet *sheet, const char *name, const char *pmu)
{
    FOR_EACH(field, sheet->fields)
        if (text_equal(field->name, name) && text_equal(field->pmu, pmu))
            return true;
    return false;
}

static bool some_row_has(const Sheet *sheet, const char *key)
{
    FOR_EACH(row, sheet->rows)
        if (member(row->cgroup, key))
            return true;
    return false;
}

static int add_fixed_fields(Sheet *sheet)
{
    /* A daemon that does not measure waiting has too little to go on for a verdict. */
    bool measures_waiting = some_row_has(sheet, "running") || some_row_has(sheet, "waiting");

    sheet->n_fixed = measures_waiting ? ELEMENTS(fixed_fields) : 1;
    for (size_t i = 0; i < sheet->n_fixed; i++)
        if (array_push(&sheet->arena, &sheet->fields, fixed_fields[i]) < 0)
            return -ENOMEM;
    return 0;
}

static int add_listed_keys(Sheet *sheet, const Row *row)
{
    const cJSON *item;

    cJSON_ArrayForEach(item, member(row->cgroup, "columns")) {
        const char *key = cJSON_GetStringValue(item);

        if (!key || has_field(sheet, key, NULL) || text_list_has(redundant_keys, ' ', key))
            continue;
        if (array_push(&sheet->arena, &sheet->fields, (Field){ key, .title = key }) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int add_metrics(Sheet *sheet, const Row *row)
{
    const cJSON *value;

    cJSON_ArrayForEach(value, member(row->cgroup, "values")) {
        const char *name = item_text(value, VALUE_METRIC), *pmu = item_text(value, VALUE_PMU);
        if (has_field(sheet, name, pmu))
            continue;

        char *title = arena_printf(&sheet->arena, "%s %s%s%s", name, pmu, *pmu ? " " : "",
                                   item_text(value, VALUE_UNIT));
        if (!title || array_push(&sheet->arena, &sheet->fields, (Field){ name, pmu, .title = title }) < 0)
            return -ENOMEM;
        text_disarm(title);
    }
    return 0;
}

static int gather_fields(Sheet *sheet)
{
    const Row *fullest = sheet->rows.items;

    if (add_fixed_fields(sheet) < 0)
        return -ENOMEM;
    FOR_EACH(row, sheet->rows) {
        if (add_listed_keys(sheet, row) < 0)
            return -ENOMEM;
        if (cJSON_GetArraySize(member(row->cgroup, "values")) >
            cJSON_GetArraySize(member(fullest->cgroup, "values")))
            fullest = row;
    }

    /* Beginning with the fullest row keeps the daemon's order of metrics from one update to the next. */
    if (add_metrics(sheet, fullest) < 0)
        return -ENOMEM;
    FOR_EACH(row, sheet->rows)
        if (add_metrics(sheet, row) < 0)
            return -ENOMEM;
    return 0;
}

static ShortText metric_cell(const Row *row, const Field *field)
{
    const cJSON *value;

    cJSON_ArrayForEach(value, member(row->cgroup, "values"))
        if (text_equal(item_text(value, VALUE_METRIC), field->name) &&
            text_equal(item_text(value, VALUE_PMU), field->pmu))
            return number_for_people(item_number(value, VALUE_NUMBER));
    return (ShortText){ "-" };
}

/* A column with labels is a list of parts, each of which ends in its number. */
static double sum_parts(const cJSON *parts)
{
    const cJSON *part;
    double sum = 0;

    cJSON_ArrayForEach(part, parts)
        sum += item_number(part, cJSON_GetArraySize(part) - 1);
    return sum;
}

static ShortText number_cell(const Row *row, const Field *field)
{
    const cJSON *value = member(row->cgroup, field->name);
    double number = cJSON_IsArray(value) ? sum_parts(value) : cJSON_GetNumberValue(value);
    ShortText cell = { "-" };

    if (fabs(number) >= 1000)
        cell = number_for_people(number);
    else if (!isnan(number))
        snprintf(cell.text, sizeof(cell.text), "%.2f", number);
    return cell;
}

/* A text may be a list, as "/a 91%, /b 8%" is. There is room only for its first item. */
static const char *text_cell(Arena *arena, const char *text)
{
    const char *end = strstr(text, "%, ");
    char *first = arena_strndup(arena, text, end ? (size_t)(end + 1 - text) : strlen(text));

    if (!first)
        return NULL;
    text_disarm(first);
    return shorten(arena, first, WIDEST_TEXT);
}

/* NULL if memory ran out. */
static const char *make_cell(Arena *arena, const Row *row, const Field *field)
{
    if (field->pmu)
        return arena_strdup(arena, metric_cell(row, field).text);
    if (*member_text(row->cgroup, field->name))
        return text_cell(arena, member_text(row->cgroup, field->name));
    return arena_strdup(arena, number_cell(row, field).text);
}

/* Titles are long and numbers short, so a title is broken into lines, at blanks and underscores. */
static int wrap_title(Arena *arena, Field *field)
{
    size_t room = MAX(field->width, (size_t)HEADING_WIDTH);

    for (const char *rest = field->title; *rest; rest += strspn(rest, "_ ")) {
        size_t length = strcspn(rest, "_ ");

        for (size_t end = length + 1; end <= room && rest[end - 1]; end++)
            if (strchr("_ ", rest[end]) && rest[end - 1] != ' ')
                length = end;

        const char *line = arena_strndup(arena, rest, length);
        if (!line || array_push(arena, &field->heading, line) < 0)
            return -ENOMEM;
        field->width = MAX(field->width, count_characters(line));
        rest += length;
    }
    return 0;
}

static int fill_field(Sheet *sheet, Field *field)
{
    FOR_EACH(row, sheet->rows) {
        const char *cell = make_cell(&sheet->arena, row, field);

        if (!cell || array_push(&sheet->arena, &field->cells, cell) < 0)
            return -ENOMEM;
        field->width = MAX(field->width, count_characters(cell));
    }
    return wrap_title(&sheet->arena, field);
}

/*
 * The first field is always shown. Only the fixed ones may leave the paths less than a third of the screen.
 */
static int fill_screen(Sheet *sheet, size_t screen_width)
{
    size_t used = 0;

    FOR_EACH(field, sheet->fields) {
        size_t third = sheet->n_shown < sheet->n_fixed ? 0 : screen_width / 3;
        size_t for_paths = MIN(sheet->path_width, MAX(third, (size_t)NARROWEST_PATH));

        if (fill_field(sheet, field) < 0)
            return -ENOMEM;
        if (sheet->n_shown > 0 && used + field->width + TEXT_TABLE_GAP + for_paths > screen_width)
            break;
        used += field->width + TEXT_TABLE_GAP;
        sheet->n_shown++;
    }
    sheet->path_width = MAX(screen_width, used + strlen("cgroup")) - used;
    return 0;
}

static int print_table(FILE *out, Sheet *sheet)
{
    char *alignment = arena_new(&sheet->arena, char, sheet->n_shown + 2);
    CLEANUP(text_table_done) TextTable table = { .alignment = alignment, .uncut = true, .out = out };
    CLEANUP(buffer_done) Buffer line = { 0 };
    const Field *fields = sheet->fields.items;
    size_t n_headings = 0;

    if (!alignment)
        return -ENOMEM;
    for (size_t i = 0; i < sheet->n_shown; i++) {
        alignment[i] = 'r';
        n_headings = MAX(n_headings, fields[i].heading.n);
    }
    alignment[sheet->n_shown] = 'l';

    for (size_t h = 0; h < n_headings; h++) {
        for (size_t i = 0; i < sheet->n_shown; i++)
            buffer_printf(&line, "%s\t", h < fields[i].heading.n ? fields[i].heading.items[h] : "");
        buffer_add(&line, h == 0 ? "cgroup" : "");
        text_table_take_line(&table, &line);
    }
    for (size_t row = 0; row < sheet->rows.n; row++) {
        const char *path = shorten(&sheet->arena, sheet->rows.items[row].path, sheet->path_width);
        if (!path)
            return -ENOMEM;

        for (size_t i = 0; i < sheet->n_shown; i++)
            buffer_printf(&line, "%s\t", fields[i].cells.items[row]);
        buffer_add(&line, path);
        text_table_take_line(&table, &line);
    }
    return text_table_print(&table);
}

int top_print_cgroups(FILE *out, const cJSON *cgroups, size_t screen_width)
{
    CLEANUP(sheet_done) Sheet sheet = { 0 };

    if (gather_rows(&sheet, cgroups) < 0)
        return -ENOMEM;
    if (sheet.rows.n == 0) {
        fputs("No cgroup matches the settings.\n", out);
        return 0;
    }
    if (gather_fields(&sheet) < 0 || fill_screen(&sheet, screen_width) < 0)
        return -ENOMEM;

    size_t n_hidden = sheet.fields.n - sheet.n_shown;
    fprintf(out, "%zu cgroup%s", sheet.rows.n, text_plural(sheet.rows.n));
    if (n_hidden > 0)
        fprintf(out, "; no room for %zu more column%s, see --json", n_hidden, text_plural(n_hidden));
    fputs("\n\n", out);
    return print_table(out, &sheet);
}

int top_print_cgroups_json(const cJSON *cgroups)
{
    CLEANUP(sheet_done) Sheet sheet = { 0 };

    int r = gather_rows(&sheet, cgroups);
    for (size_t i = 0; r == 0 && i < sheet.rows.n; i++)
        r = print_json_tree(sheet.rows.items[i].cgroup);
    return r;
}
