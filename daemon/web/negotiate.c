#include "daemon/web/negotiate.h"

#include <ctype.h>

/* A piece of a header, which is read in place, so that no length is too much. */
typedef struct Span {
    const char *at, *end;
} Span;

static bool span_is(Span span, const char *text)
{
    size_t length = (size_t)(span.end - span.at);
    return text && strlen(text) == length && strncasecmp(span.at, text, length) == 0;
}

static Span trim(Span span)
{
    while (span.at < span.end && isspace((unsigned char)*span.at))
        span.at++;
    while (span.at < span.end && isspace((unsigned char)span.end[-1]))
        span.end--;
    return span;
}

static Span unquote(Span span)
{
    bool quoted = span.end - span.at >= 2 && *span.at == '"' && span.end[-1] == '"';
    return (Span){ span.at + quoted, span.end - quoted };
}

/* Cuts off what comes before the next separator that is not in a quoted string. */
static Span take(Span *rest, char separator)
{
    Span piece = { rest->at, rest->at };

    for (bool quoted = false; piece.end < rest->end && (quoted || *piece.end != separator); piece.end++) {
        if (*piece.end == '"')
            quoted = !quoted;
        else if (quoted && *piece.end == '\\' && piece.end + 1 < rest->end)
            piece.end++;
    }
    rest->at = piece.end + (piece.end < rest->end);
    return trim(piece);
}

/* How specific a range is if it covers the type: 3 for its name, 2 for its family, 1 for anything; or 0. */
static int specificity(Span range, const char *type)
{
    size_t family = strcspn(type, "/");

    if (span_is(range, type))
        return 3;
    if (range.end - range.at > (ptrdiff_t)family && strncasecmp(range.at, type, family) == 0 &&
        span_is((Span){ range.at + family, range.end }, "/*"))
        return 2;
    return span_is(range, "*/*") || span_is(range, "*");
}

/* The weight that the most specific matching item gives to a type in this version. */
static double quality(const char *header, const char *type, const char *version)
{
    double best = 0;
    int best_rank = 0;

    for (Span rest = { header, header ? strchr(header, '\0') : NULL }; rest.at != rest.end;) {
        Span item = take(&rest, ',');
        int rank = 2 * specificity(take(&item, ';'), type);
        double q = 1;

        while (rank > 0 && item.at < item.end) {
            Span value = take(&item, ';'), name = take(&value, '=');

            value = unquote(trim(value));
            if (span_is(name, "q") && value.at < value.end)
                q = strtod(value.at, NULL);
            else if (span_is(name, "version"))
                rank = span_is(value, version) ? rank | 1 : 0;
        }
        if (rank > 0 && q >= 0 && q <= 1 && (rank > best_rank || (rank == best_rank && q > best))) {
            best = q;
            best_rank = rank;
        }
    }
    return best;
}

Format negotiate_format(const char *accept)
{
    bool open =
        quality(accept, "application/openmetrics-text", "1.0.0") > quality(accept, "text/plain", "0.0.4");
    return open ? FORMAT_OPENMETRICS : FORMAT_TEXT;
}

bool negotiate_gzip(const char *accept_encoding)
{
    double gzip = quality(accept_encoding, "gzip", NULL);
    return gzip > 0 && gzip >= quality(accept_encoding, "identity", NULL);
}
