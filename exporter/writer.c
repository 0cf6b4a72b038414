#include "exporter/writer.h"

#include <stdarg.h>

#include "core/base/number.h"
#include "core/base/text.h"

void writer_done(Writer *writer)
{
    buffer_done(&writer->stem);
}

void writer_family(Writer *writer, FamilyType type, const char *help, const char *name_format, ...)
{
    va_list arguments;

    buffer_clear(&writer->stem);
    va_start(arguments, name_format);
    for (const char *mark; (mark = strchr(name_format, '%')); name_format = mark + strlen("%s")) {
        buffer_append(&writer->stem, name_format, (size_t)(mark - name_format));
        buffer_add(&writer->stem, va_arg(arguments, const char *));
    }
    va_end(arguments);
    buffer_add(&writer->stem, name_format);
    writer->name_length = writer->stem.length;
    writer->out->failed |= writer->stem.failed || !help;
    writer->help = help ?: "";
    writer->type = type;
    writer->announced = false;
}

/* Most of a small page is help text, and one look-up for each byte is quicker than four comparisons. */
static size_t count_plain(const char *text)
{
    static const bool is_plain[256] = { [' ' ... '!'] = true, ['#' ... '['] = true, [']' ... '~'] = true };
    size_t n = 0;

    while (is_plain[(unsigned char)text[n]])
        n++;
    return n;
}

#define REPLACEMENT "\xef\xbf\xbd" /* U+FFFD */

/*
 * A byte that is not UTF-8 would fail the whole scrape. It becomes U+FFFD and two hex digits, and so do the
 * bytes of a real U+FFFD, so that different texts stay different.
 */
void writer_escape(Buffer *out, const char *text, bool quoted)
{
    while (*text) {
        size_t plain = count_plain(text);
        buffer_append(out, text, plain);
        text += plain;
        if (!*text)
            break;

        size_t length = text_after(text, REPLACEMENT) ? 0 : text_utf8_length(text);
        if (*text == '\n')
            buffer_add(out, "\\n");
        else if (*text == '\\' || (*text == '"' && quoted))
            buffer_printf(out, "\\%c", *text);
        else if (length == 0 || (unsigned char)*text < ' ')
            buffer_printf(out, REPLACEMENT "%02x", (unsigned char)*text);
        else
            buffer_append(out, text, length);
        text += MAX(length, 1);
    }
}

static bool ends_with(const char *name, size_t length, const char *suffix)
{
    return length > strlen(suffix) && memcmp(name + length - strlen(suffix), suffix, strlen(suffix)) == 0;
}

static void write_comment(Writer *writer, const char *keyword, size_t name_length, const char *text)
{
    buffer_add(writer->out, keyword);
    buffer_append(writer->out, writer->stem.data, name_length);
    buffer_add(writer->out, " ");
    writer_escape(writer->out, text, writer->format == FORMAT_OPENMETRICS);
    buffer_add(writer->out, "\n");
}

static void announce(Writer *writer)
{
    static const char *const types[] = { "counter", "gauge", "histogram" };
    static const char *const units[] = { "_bytes_per_second", "_seconds", "_bytes", "_hertz", "_ratio" };
    bool open = writer->format == FORMAT_OPENMETRICS;
    size_t length = writer->name_length;

    /* In OpenMetrics a counter's family is named without its _total. */
    if (open && ends_with(writer->stem.data, length, "_total"))
        length -= strlen("_total");
    write_comment(writer, "# HELP ", length, writer->help);
    write_comment(writer, "# TYPE ", length, types[writer->type]);
    for (size_t i = 0; open && i < ELEMENTS(units); i++)
        if (ends_with(writer->stem.data, length, units[i]))
            write_comment(writer, "# UNIT ", length, units[i] + 1);
}

void writer_finish(Writer *writer)
{
    if (writer->format == FORMAT_OPENMETRICS)
        buffer_add(writer->out, "# EOF\n");
}

void writer_begin(Writer *writer)
{
    if (!writer->announced)
        announce(writer);
    writer->announced = true;
    writer->has_labels = writer->stem.length > writer->name_length;
    buffer_append(writer->out, writer->stem.data, writer->stem.length);
}

void writer_begin_part(Writer *writer, const char *suffix)
{
    writer_begin(writer);
    buffer_add(writer->out, suffix);
}

/* A label's last quote comes with whatever follows it. */
static inline void add_separator(Buffer *out, bool has_labels)
{
    if (has_labels)
        buffer_add(out, "\",");
    else
        buffer_add(out, "{");
}

static void add_label(Buffer *out, bool has_labels, const char *name, const char *value)
{
    add_separator(out, has_labels);
    buffer_add(out, name);
    buffer_add(out, "=\"");
    writer_escape(out, value, true);
}

void writer_share_labels(Writer *writer, const char *name, const char *value, const char *pmu)
{
    writer->stem.length = writer->name_length;
    if (value)
        add_label(&writer->stem, false, name, value);
    if (pmu)
        add_label(&writer->stem, value != NULL, "pmu", pmu);
    writer->out->failed |= writer->stem.failed;
}

void writer_label(Writer *writer, const char *name, const char *value)
{
    add_label(writer->out, writer->has_labels, name, value);
    writer->has_labels = true;
}

void labels_add(Buffer *labels, const char *name, const char *value)
{
    if (!value || !*value)
        return;
    buffer_add(labels, labels->length > 0 ? "," : "");
    buffer_add(labels, name);
    buffer_add(labels, "=\"");
    writer_escape(labels, value, true);
    buffer_add(labels, "\"");
}

void writer_labels(Writer *writer, const char *labels)
{
    if (!*labels)
        return;
    add_separator(writer->out, writer->has_labels);
    buffer_append(writer->out, labels, strlen(labels) - 1);
    writer->has_labels = true;
}

void writer_number_label(Writer *writer, const char *name, int value)
{
    writer_label(writer, name, "");
    buffer_add_number(writer->out, value);
}

void writer_end(Writer *writer, double value)
{
    char *start = buffer_reserve(writer->out, strlen("\"} \n") + NUMBER_ROOM), *end = start;

    if (!start)
        return;
    if (writer->has_labels)
        end = mempcpy(end, "\"}", 2);
    *end++ = ' ';
    end = number_format(end, value + 0.0); /* which turns -0 into 0 */
    *end++ = '\n';
    writer->out->length += (size_t)(end - start);
}

void writer_labelled(Writer *writer, const char *label, const char *text, double value)
{
    writer_begin(writer);
    writer_label(writer, label, text);
    writer_end(writer, value);
}

void writer_single(Writer *writer, FamilyType type, const char *name, const char *help, double value)
{
    writer_family(writer, type, help, "%s", name);
    writer_begin(writer);
    writer_end(writer, value);
}
