#include "exporter/negotiate.h"

#include <stdio.h>

#include "core/base/text.h"

/* How specific a range is if it covers the type: 3 for its name, 2 for its family, 1 for anything; or 0. */
static int specificity(const char *range, const char *type)
{
    size_t family = strcspn(type, "/");

    if (text_equal_nocase(range, type))
        return 3;
    if (strncasecmp(range, type, family) == 0 && text_equal(range + family, "/*"))
        return 2;
    return text_equal(range, "*/*") || text_equal(range, "*");
}

/* The weight that the most specific matching item gives to a type in this version. */
static double quality(const char *header, const char *type, const char *version)
{
    double best = 0;
    int best_rank = 0;

    while (header && *header) {
        size_t length = strcspn(header, ",");
        char item[256], *rest = item;
        double q = 1;

        snprintf(item, sizeof(item), "%.*s", (int)length, header);
        header += length + (header[length] == ',');
        int rank = 2 * specificity(text_trim(strsep(&rest, ";")), type);

        for (char *value; rank > 0 && (value = strsep(&rest, ";"));) {
            const char *name = text_trim(strsep(&value, "="));
            value = value ? text_trim(value) : NULL;
            if (value && text_equal_nocase(name, "q"))
                q = strtod(value, NULL);
            else if (value && text_equal_nocase(name, "version"))
                rank = text_equal(strsep(&(char *){ value + (*value == '"') }, "\""), version) ? rank | 1 : 0;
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
