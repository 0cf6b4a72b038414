#include "daemon/web/negotiate.h"

#include <criterion/criterion.h>

#define OPEN "application/openmetrics-text"

Test(negotiate, the_format_with_the_higher_weight_wins)
{
    static const struct {
        const char *accept;
        Format format;
    } cases[] = {
        { NULL, FORMAT_TEXT },
        { "*/*", FORMAT_TEXT },
        { "image/png", FORMAT_TEXT },
        { OPEN, FORMAT_OPENMETRICS },
        { OPEN ";version=1.0.0," OPEN ";version=0.0.1;q=0.75,text/plain;version=0.0.4;q=0.5,*/*;q=0.1",
          FORMAT_OPENMETRICS },
        { "Application/OpenMetrics-Text ; Version=\"1.0.0\" ; Q=0.3, text/*;q=0.2", FORMAT_OPENMETRICS },
        { OPEN ";q=0.5,text/plain", FORMAT_TEXT },
        { OPEN ";version=2.0.0", FORMAT_TEXT },
        { OPEN ";q=0,*/*", FORMAT_TEXT },
        { "text/plain;q=0,*/*;q=0.1", FORMAT_OPENMETRICS },
        { OPEN ";note=\"a\\\",b;q=1\";q=0", FORMAT_TEXT },
        { "image/png;note=\"," OPEN ",\"", FORMAT_TEXT },
        { OPEN ";q=nan,;;=,,", FORMAT_TEXT },
    };

    for (size_t i = 0; i < ELEMENTS(cases); i++)
        cr_expect_eq(negotiate_format(cases[i].accept), cases[i].format, "case %zu", i);
}

Test(negotiate, gzip_is_sent_only_to_those_who_want_it)
{
    cr_expect(negotiate_gzip("deflate, GZIP"));
    cr_expect(negotiate_gzip("*"));
    cr_expect(!negotiate_gzip(NULL));
    cr_expect(!negotiate_gzip("gzip;q=0, *"));
    cr_expect(!negotiate_gzip("gzip;q=0.5, identity"));
    cr_expect(!negotiate_gzip("gzipped"));
}
