/* perfstatctl top --cgroups: a row for each cgroup, and a column for each metric that there is room for. */
#include "daemon/ctl/top/cgroups.h"

#include <math.h>

#include "core/base/text.h"

enum { GAP = 2, NARROWEST_COLUMN = 7, NARROWEST_PATH = 24 };

typedef struct Row {
    const cJSON *cgroup;
    double cpus;
    const char *path; /* safe to print */
} Row;

typedef struct Column {
    const char *metric, *pmu; /* NULL for a column that is a member of the row itself */
    const char *member;
    const char *heading; /* what is still to be printed of it */
    size_t width;
} Column;

typedef struct Sheet {
    Arena arena;
    ARRAY(Row) rows;
    ARRAY(Column) columns;
    size_t path_width, n_hidden;
} Sheet;

/* The members of an item of "values". */
enum { VALUE_METRIC, VALUE_PMU, VALUE_UNIT, VALUE_NUMBER };

static void sheet_done(Sheet *sheet)
{
    arena_done(&sheet->arena);
}

static const cJSON *values_of(const Row *row)
{
    return cJSON_GetObjectItemCaseSensitive(row->cgroup, "values");
}

static const char *value_text(const cJSON *value, int member)
{
    return cJSON_GetStringValue(cJSON_GetArrayItem(value, member)) ?: "";
}

static bool belongs_in(const cJSON *value, const Column *column)
{
    return text_equal(value_text(value, VALUE_METRIC), column->metric) &&
           text_equal(value_text(value, VALUE_PMU), column->pmu);
}

/* The last part of the largest one's path, if the waiting is worth a name. */
static ShortText culprit_text(const Row *row)
{
    enum { WIDEST = 20 };
    const cJSON *largest = cJSON_GetArrayItem(cJSON_GetObjectItemCaseSensitive(row->cgroup, "culprits"), 0);
    const char *path = value_text(largest, 0), *slash = strrchr(path, '/');
    ShortText name = { "-" };

    if (!(cJSON_GetNumberValue(cJSON_GetArrayItem(largest, 1)) >= 0.005))
        return name;
    if (text_equal(path, member_text(row->cgroup, "cgroup")))
        return (ShortText){ "itself" };
    snprintf(name.text, WIDEST + 1, "%s", slash && slash[1] ? slash + 1 : path);
    return name_text(name.text);
}

static ShortText cell_text(const Row *row, const Column *column)
{
    ShortText cell = { "-" };
    const cJSON *value;

    if (column->member && member_number(row->cgroup, column->member) >= 0)
        snprintf(cell.text, sizeof(cell.text), "%.2f", member_number(row->cgroup, column->member));
    if (text_equal(column->member, "culprits"))
        return culprit_text(row);
    cJSON_ArrayForEach(value, values_of(row))
        if (belongs_in(value, column))
            return number_for_people(cJSON_GetNumberValue(cJSON_GetArrayItem(value, VALUE_NUMBER)));
    return cell;
}

static size_t width_of(const char *text)
{
    size_t width = 0;

    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

static int compare_rows(const void *a, const void *b)
{
    const Row *first = a, *second = b;
    return (first->cpus < second->cpus) - (first->cpus > second->cpus) ?: strcmp(first->path, second->path);
}

static int gather_rows(Sheet *sheet, const cJSON *cgroups)
{
    const cJSON *cgroup;

    cJSON_ArrayForEach(cgroup, cgroups) {
        bool removed = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(cgroup, "removed"));
        bool partly = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(cgroup, "partly_measured"));
        char *path = arena_printf(&sheet->arena, "%s%s", member_text(cgroup, "cgroup"),
                                  removed  ? " (removed)"
                                  : partly ? " (partly)"
                                           : "");
        Row row = { cgroup, fmax(member_number(cgroup, "cpus"), -1), path };

        text_disarm(path);
        if (!path || array_push(&sheet->arena, &sheet->rows, row) < 0)
            return -ENOMEM;
        sheet->path_width = MAX(sheet->path_width, width_of(path));
    }
    if (sheet->rows.n > 0)
        qsort(sheet->rows.items, sheet->rows.n, sizeof(Row), compare_rows);
    return 0;
}

static int add_column(Sheet *sheet, Column column, char *heading)
{
    column.heading = heading;
    column.width = NARROWEST_COLUMN;
    if (!heading)
        return -ENOMEM;
    text_disarm(heading);
    for (const char *word = heading; *word; word += strspn(word, "_ ")) {
        size_t length = strcspn(word, "_ ");
        column.width = MAX(column.width, length);
        word += length;
    }
    FOR_EACH(row, sheet->rows) {
        size_t length = strlen(cell_text(row, &column).text);
        column.width = MAX(column.width, length);
    }
    return array_push(&sheet->arena, &sheet->columns, column);
}

static int add_columns_of(Sheet *sheet, const Row *row)
{
    const cJSON *value;
    int r = 0;

    cJSON_ArrayForEach(value, values_of(row)) {
        const char *metric = value_text(value, VALUE_METRIC), *pmu = value_text(value, VALUE_PMU);
        bool known = false;

        FOR_EACH(column, sheet->columns)
            known |= belongs_in(value, column);
        if (r == 0 && !known)
            r = add_column(sheet, (Column){ .metric = metric, .pmu = pmu },
                           arena_printf(&sheet->arena, "%s %s%s%s", metric, pmu, *pmu ? " " : "",
                                        value_text(value, VALUE_UNIT)));
    }
    return r;
}

/* All but the first are there only if the daemon measures waiting. */
static int add_member_columns(Sheet *sheet)
{
    static const char *const members[][2] = {
        { "cpus", "CPUs" },
        { "waiting", "waiting" },
        { "throttled", "throttled" },
        { "culprits", "waits for" },
    };
    int r = 0;

    for (size_t i = 0; r == 0 && i < ELEMENTS(members); i++) {
        bool is_known = i == 0;

        FOR_EACH(row, sheet->rows)
            is_known |= cJSON_HasObjectItem(row->cgroup, members[i][0]);
        if (is_known)
            r = add_column(sheet, (Column){ .member = members[i][0] },
                           arena_strdup(&sheet->arena, members[i][1]));
    }
    return r;
}

/* Beginning with the fullest row keeps the daemon's order of metrics from one frame to the next. */
static int gather_columns(Sheet *sheet)
{
    const Row *fullest = sheet->rows.items;

    FOR_EACH(row, sheet->rows)
        if (cJSON_GetArraySize(values_of(row)) > cJSON_GetArraySize(values_of(fullest)))
            fullest = row;
    int r = add_member_columns(sheet) ?: add_columns_of(sheet, fullest);
    FOR_EACH(row, sheet->rows)
        r = r ?: add_columns_of(sheet, row);
    return r;
}

/* The paths are sure of a third of the screen, and get what the columns that fit leave over. */
static void fit(Sheet *sheet, size_t screen)
{
    size_t reserved = MIN(sheet->path_width, MAX(screen / 3, (size_t)NARROWEST_PATH));
    size_t used = sheet->columns.items[0].width + GAP, n = 1;

    for (; n < sheet->columns.n && used + sheet->columns.items[n].width + GAP + reserved <= screen; n++)
        used += sheet->columns.items[n].width + GAP;
    sheet->n_hidden = sheet->columns.n - n;
    sheet->columns.n = n;
    sheet->path_width = MAX(screen, used + strlen("cgroup")) - used;
}

/* Prints as many words of the heading as fit. Returns whether some are left. */
static bool print_heading_line(FILE *out, Column *column)
{
    const char *text = column->heading;
    size_t length = strlen(text);

    if (length > column->width)
        for (length = column->width; length > 0 && !strchr("_ ", text[length]);)
            length--;
    column->heading += length + strspn(text + length, "_ ");
    while (length > 0 && text[length - 1] == ' ')
        length--;
    fprintf(out, "%*.*s%*s", (int)column->width, (int)length, text, GAP, "");
    return *column->heading;
}

static void print_headings(FILE *out, Sheet *sheet)
{
    for (bool first = true, more = true; more; first = false) {
        more = false;
        FOR_EACH(column, sheet->columns)
            more |= print_heading_line(out, column);
        fputs(first ? "cgroup\n" : "\n", out);
    }
}

/* It is the end of a path that tells it from the others. */
static void print_path(FILE *out, const char *path, size_t room)
{
    size_t width = width_of(path);

    if (width > room) {
        fputs("...", out);
        for (; width > room - strlen("..."); width--)
            path += text_utf8_length(path) ?: 1;
    }
    fprintf(out, "%s\n", path);
}

int top_print_cgroups(FILE *out, const cJSON *cgroups, size_t screen)
{
    CLEANUP(sheet_done) Sheet sheet = { 0 };

    int r = gather_rows(&sheet, cgroups);
    if (r < 0)
        return r;
    if (sheet.rows.n == 0) {
        fputs("No cgroup matches the settings.\n", out);
        return 0;
    }
    r = gather_columns(&sheet);
    if (r < 0)
        return r;
    fit(&sheet, screen);

    fprintf(out, "%zu cgroup%s", sheet.rows.n, text_plural(sheet.rows.n));
    if (sheet.n_hidden > 0)
        fprintf(out, "; no room for %zu more metric%s, see --json", sheet.n_hidden,
                text_plural(sheet.n_hidden));
    fputs("\n\n", out);
    print_headings(out, &sheet);
    FOR_EACH(row, sheet.rows) {
        FOR_EACH(column, sheet.columns)
            fprintf(out, "%*s%*s", (int)column->width, cell_text(row, column).text, GAP, "");
        print_path(out, row->path, sheet.path_width);
    }
    return 0;
}

int top_print_cgroups_json(const cJSON *cgroups)
{
    CLEANUP(sheet_done) Sheet sheet = { 0 };

    int r = gather_rows(&sheet, cgroups);
    FOR_EACH(row, sheet.rows)
        r = r ?: print_json_tree(row->cgroup);
    return r;
}
