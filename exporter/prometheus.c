#include "exporter/prometheus.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/base/number.h"
#include "core/base/text.h"

/* Such as a="b",c="d", with no terminator. */
struct Labels {
    size_t length;
    char text[];
};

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
void prometheus_escape(Buffer *out, const char *text, bool quoted)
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

static void write_comment(TextSink *text, const char *keyword, size_t name_length, const char *comment)
{
    buffer_add(text->out, keyword);
    buffer_append(text->out, text->name.data, name_length);
    buffer_add(text->out, " ");
    prometheus_escape(text->out, comment, text->format == FORMAT_OPENMETRICS);
    buffer_add(text->out, "\n");
}

static void announce(TextSink *text)
{
    static const char *const types[] = { "counter", "gauge", "histogram" };
    static const char *const units[] = { "_bytes_per_second", "_seconds", "_bytes", "_hertz", "_ratio" };
    bool open = text->format == FORMAT_OPENMETRICS;
    size_t length = text->name.length;

    /* In OpenMetrics a counter's family is named without its _total. */
    if (open && ends_with(text->name.data, length, "_total"))
        length -= strlen("_total");
    write_comment(text, "# HELP ", length, text->help);
    write_comment(text, "# TYPE ", length, types[text->type]);
    for (size_t i = 0; open && i < ELEMENTS(units); i++)
        if (ends_with(text->name.data, length, units[i]))
            write_comment(text, "# UNIT ", length, units[i] + 1);
    text->announced = true;
}

/* The only conversion in a name is %s, so this does without printf(), which is slow. */
static void begin_family(Sink *sink, FamilyType type, const char *help, const char *name_format, ...)
{
    TextSink *text = (TextSink *)sink;
    va_list arguments;

    buffer_clear(&text->name);
    va_start(arguments, name_format);
    for (const char *mark; (mark = strchr(name_format, '%')); name_format = mark + strlen("%s")) {
        assert(mark[1] == 's');
        buffer_append(&text->name, name_format, (size_t)(mark - name_format));
        buffer_add(&text->name, va_arg(arguments, const char *));
    }
    va_end(arguments);
    buffer_add(&text->name, name_format);

    sink->failed |= text->name.failed || !help;
    text->help = help;
    text->type = type;
    text->announced = false;
}

static const Labels *prepare_labels(Sink *sink, const Label *labels, size_t n)
{
    TextSink *text = (TextSink *)sink;
    Buffer *spelt = &text->scratch;

    buffer_clear(spelt);
    for (const Label *label = labels; label < labels + n; label++) {
        if (!label->value || !*label->value)
            continue;
        if (spelt->length > 0)
            buffer_add(spelt, ",");
        buffer_add(spelt, label->name);
        buffer_add(spelt, "=\"");
        prometheus_escape(spelt, label->value, true);
        buffer_add(spelt, "\"");
    }
    sink->failed |= spelt->failed;
    if (spelt->length == 0)
        return NULL;

    Labels *prepared = arena_alloc(&text->labels, 1, sizeof(*prepared) + spelt->length);
    if (!prepared) {
        sink->failed = true;
        return NULL;
    }
    prepared->length = spelt->length;
    memcpy(prepared->text, spelt->data, spelt->length);
    return prepared;
}

static char *put_labels(char *end, char before, const Labels *labels)
{
    *end++ = before;
    return mempcpy(end, labels->text, labels->length);
}

static void write_point(Sink *sink, const Labels *first, const Labels *second, double value)
{
    TextSink *text = (TextSink *)sink;

    if (sink->failed)
        return;
    if (!text->announced)
        announce(text);
    if (!first)
        SWAP(first, second);

    size_t labels_length = (first ? first->length : 0) + (second ? second->length : 0);
    char *start =
        buffer_reserve(text->out, text->name.length + labels_length + strlen("{,} \n") + NUMBER_ROOM);
    if (!start)
        return;

    char *end = mempcpy(start, text->name.data, text->name.length);
    if (first) {
        end = put_labels(end, '{', first);
        if (second)
            end = put_labels(end, ',', second);
        *end++ = '}';
    }
    *end++ = ' ';
    end = number_format(end, value + 0.0); /* which turns -0 into 0 */
    *end++ = '\n';
    text->out->length += (size_t)(end - start);
}

/* One of a histogram's series, whose name is the family's with a suffix. */
static void write_part(TextSink *text, const char *suffix, const Labels *labels, const Labels *bound,
                       double value)
{
    size_t length = text->name.length;

    buffer_add(&text->name, suffix);
    text->sink.failed |= text->name.failed;
    write_point(&text->sink, labels, bound, value);
    text->name.length = length;
}

static const Labels *join_labels(TextSink *text, const Labels *first, const Labels *second)
{
    if (!first || !second)
        return first ? first : second;

    Labels *both = arena_alloc(&text->labels, 1, sizeof(*both) + first->length + 1 + second->length);
    if (!both) {
        text->sink.failed = true;
        return NULL;
    }
    both->length =
        (size_t)(put_labels(mempcpy(both->text, first->text, first->length), ',', second) - both->text);
    return both;
}

static void write_histogram(Sink *sink, const Labels *first, const Labels *second, const Buckets *buckets)
{
    TextSink *text = (TextSink *)sink;
    const Labels *labels = join_labels(text, first, second);
    double count = 0;

    if (!sink->failed && !text->announced)
        announce(text);
    for (size_t i = 0; i <= buckets->n_bounds; i++) {
        char bound[16] = "+Inf";

        /* OpenMetrics wants a point in it. Both formats get one, so that a series is the same in either. */
        if (i < buckets->n_bounds)
            snprintf(bound, sizeof(bound), "%u.0", buckets->bounds[i]);
        count += buckets->counts[i];
        write_part(text, "_bucket", labels, SINK_LABELS(sink, { "le", bound }), count);
    }
    write_part(text, "_sum", labels, NULL, buckets->sum);
    write_part(text, "_count", labels, NULL, count);
}

TextSink text_sink_make(Buffer *out, Format format)
{
    return (TextSink){
        .sink = { begin_family, prepare_labels, write_point, write_histogram, false },
        .out = out,
        .format = format,
    };
}

int text_sink_finish(TextSink *text)
{
    if (text->format == FORMAT_OPENMETRICS)
        buffer_add(text->out, "# EOF\n");
    arena_done(&text->labels);
    buffer_done(&text->scratch);
    buffer_done(&text->name);
    return text->sink.failed || text->out->failed ? -ENOMEM : 0;
}
