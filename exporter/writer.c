#include "exporter/writer.h"

#include <stdarg.h>

#include "core/base/text.h"

void writer_done(Writer *writer)
{
    buffer_done(&writer->name);
}

void writer_family(Writer *writer, FamilyType type, const char *help, const char *name_format, ...)
{
    va_list arguments;

    buffer_clear(&writer->name);
    va_start(arguments, name_format);
    buffer_vprintf(&writer->name, name_format, arguments);
    va_end(arguments);
    writer->out->failed |= writer->name.failed || !help;
    writer->help = help ?: "";
    writer->type = type;
    writer->announced = false;
}

#define REPLACEMENT "\xef\xbf\xbd" /* U+FFFD */

/*
 * A byte that is not UTF-8 would fail the whole scrape. It becomes U+FFFD and two hex digits, and so do the
 * bytes of a real U+FFFD, so that different texts stay different.
 */
void writer_escape(Buffer *out, const char *text, bool quoted)
{
    while (*text) {
        size_t plain = 0;
        while (text[plain] >= ' ' && text[plain] <= '~' && text[plain] != '\\' && text[plain] != '"')
            plain++;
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

static void announce(Writer *writer)
{
    static const char *const units[] = { "_bytes_per_second", "_seconds", "_bytes", "_hertz", "_ratio" };
    const char *name = buffer_text(&writer->name) ?: "";
    bool open = writer->format == FORMAT_OPENMETRICS;

    /* In OpenMetrics a counter's family is named without its _total. */
    int length = (int)(strlen(name) - (open && text_ends_with(name, "_total") ? strlen("_total") : 0));
    buffer_printf(writer->out, "# HELP %.*s ", length, name);
    writer_escape(writer->out, writer->help, open);
    buffer_printf(writer->out, "\n# TYPE %.*s %s\n", length, name,
                  writer->type == FAMILY_COUNTER ? "counter" : "gauge");

    for (size_t i = 0; open && i < ELEMENTS(units); i++) {
        int start = length - (int)strlen(units[i]);
        if (start > 0 && text_after(name + start, units[i]))
            buffer_printf(writer->out, "# UNIT %.*s %s\n", length, name, units[i] + 1);
    }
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
    writer->has_labels = false;
    buffer_append(writer->out, writer->name.data, writer->name.length);
}

static void begin_label(Writer *writer, const char *name)
{
    buffer_add(writer->out, writer->has_labels ? "\"," : "{");
    buffer_add(writer->out, name);
    buffer_add(writer->out, "=\"");
    writer->has_labels = true;
}

void writer_label(Writer *writer, const char *name, const char *value)
{
    begin_label(writer, name);
    writer_escape(writer->out, value, true);
}

void writer_number_label(Writer *writer, const char *name, int value)
{
    begin_label(writer, name);
    buffer_add_number(writer->out, value);
}

void writer_end(Writer *writer, double value)
{
    buffer_add(writer->out, writer->has_labels ? "\"} " : " ");
    buffer_add_number(writer->out, value + 0.0); /* which turns -0 into 0 */
    buffer_add(writer->out, "\n");
}

void writer_single(Writer *writer, FamilyType type, const char *name, const char *help, double value)
{
    writer_family(writer, type, help, "%s", name);
    writer_begin(writer);
    writer_end(writer, value);
}
