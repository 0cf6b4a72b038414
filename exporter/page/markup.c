#include "exporter/page/markup.h"

#include <math.h>
#include <stdio.h>

#include "core/base/text.h"

#define MARKER "<!--#"

extern const char page_html[];

static void add_escaped(Buffer *out, const char *text)
{
    for (size_t length; text && *text; text += MAX(length, 1)) {
        length = text_utf8_length(text);
        if (length == 0 || (unsigned char)*text < ' ')
            buffer_add(out, length == 0 ? "&#xfffd;" : " ");
        else if (strchr("<>&\"'", *text))
            buffer_printf(out, "&#%d;", *text);
        else
            buffer_append(out, text, length);
    }
}

void markup_add(Buffer *out, const char *piece, const char *const *texts, size_t n)
{
    char marker[32];
    size_t used = 0;

    snprintf(marker, sizeof(marker), MARKER "%s-->\n", piece);
    const char *at = strstr(page_html, marker);
    assert(at);
    at += strlen(marker);

    for (const char *end = strstr(at, MARKER); at < end; at++)
        if (*at != '$')
            buffer_append(out, at, 1);
        else if (used++ < n)
            add_escaped(out, texts[used - 1]);
    assert(used == n);
}

NumberText markup_number(double number)
{
    NumberText result = { "\u2013" };

    if (!isnan(number))
        snprintf(result.text, sizeof(result.text),
                 fabs(number) >= 1000 && fabs(number) < 1e15 ? "%.0f" : "%.4g", number + 0.0);
    return result;
}

NumberText markup_fixed(double number, int decimals)
{
    NumberText result = { "\u2013" };

    if (!isnan(number))
        snprintf(result.text, sizeof(result.text), "%.*f", decimals, number);
    return result;
}
