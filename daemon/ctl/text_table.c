#include "daemon/ctl/text_table.h"

#include <libsmartcols.h>
#include <locale.h>

#include "core/base/text.h"

/* The rows at the top of a tree are indented by their own text, so the branches are too. */
static int set_branches(struct libscols_table *table)
{
    struct libscols_symbols *symbols = scols_new_symbols();
    bool failed = !symbols || scols_symbols_set_branch(symbols, "  ├─ ") < 0 ||
                  scols_symbols_set_right(symbols, "  └─ ") < 0 ||
                  scols_symbols_set_vertical(symbols, "  │") < 0 ||
                  scols_table_set_symbols(table, symbols) < 0;

    scols_unref_symbols(symbols);
    return failed ? -ENOMEM : 0;
}

static int make_columns(TextTable *text)
{
    text->table = scols_new_table();
    if (!text->table || scols_table_set_column_separator(text->table, "  ") < 0 ||
        set_branches(text->table) < 0)
        return -ENOMEM;
    scols_table_enable_noheadings(text->table, true);
    scols_table_enable_noencoding(text->table, true);
    if (text->uncut)
        scols_table_set_termforce(text->table, SCOLS_TERMFORCE_NEVER);

    for (const char *kind = text->alignment; *kind; kind++) {
        int flags = kind[1] ? 0 : SCOLS_FL_TRUNC;

        if (*kind == 'r')
            flags |= SCOLS_FL_RIGHT;
        if (*kind == 't')
            flags |= SCOLS_FL_TREE;
        if (!scols_table_new_column(text->table, "", 0, flags))
            return -ENOMEM;
    }
    return 0;
}

/* The last column takes all that is left. */
static int fill_row(const TextTable *text, TextRow *row, char *cells)
{
    text_repair_utf8(cells);
    for (size_t column = 0; cells; column++) {
        char *cell = strsep(&cells, text->alignment[column + 1] ? "\t" : "");

        for (char *c = cell; *c; c++)
            if ((unsigned char)*c < ' ')
                *c = ' ';
        if (scols_line_set_data(row, column, cell) < 0)
            return -ENOMEM;
    }
    return 0;
}

TextRow *text_table_add_below(TextTable *text, TextRow *parent, const char *format, ...)
{
    CLEANUP(buffer_done) Buffer cells = { 0 };
    va_list arguments;

    if (!text->table && !text->failed)
        text->failed = make_columns(text) < 0;
    if (text->failed)
        return NULL;

    va_start(arguments, format);
    buffer_vprintf(&cells, format, arguments);
    va_end(arguments);
    TextRow *row = scols_table_new_line(text->table, parent);
    text->failed = !row || !buffer_text(&cells) || fill_row(text, row, cells.data) < 0;
    return row;
}

void text_table_take_line(TextTable *text, Buffer *cells)
{
    if (buffer_text(cells))
        text_table_add(text, "%s", cells->data);
    else
        text->failed = true;
    buffer_clear(cells);
}

size_t text_table_count_rows(const TextTable *text)
{
    return text->table ? scols_table_get_nlines(text->table) : 0;
}

/*
 * All our text is UTF-8, whatever the user's locale is. The library asks the locale how wide a character is.
 */
static int lay_out(struct libscols_table *table, char **lines)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);

    uselocale(utf8);
    int r = scols_print_table_to_string(table, lines);
    uselocale(LC_GLOBAL_LOCALE);
    if (utf8)
        freelocale(utf8);
    return r;
}

int text_table_print(TextTable *text)
{
    CLEANUP(freep) char *lines = NULL;
    FILE *out = text->out ?: stdout;

    if (text->failed || (text->table && lay_out(text->table, &lines) < 0))
        return -ENOMEM;
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        size_t length = strlen(line);

        while (length > 0 && line[length - 1] == ' ')
            length--;
        fprintf(out, "%.*s\n", (int)length, line);
    }
    text_table_done(text);
    return ferror(out) ? negative_errno() : 0;
}

void text_table_done(TextTable *text)
{
    scols_unref_table(STEAL(text->table));
}
