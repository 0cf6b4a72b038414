/* The value of a header, taken as Accept, as Accept-Encoding and as Authorization. */
#include <ctype.h>

#include "core/base/text.h"
#include "daemon/collector/secrets.h"
#include "daemon/web/access.h"
#include "daemon/web/negotiate.h"
#include "tests/fuzz/fuzz.h"

#define TOKEN "sesame"
#define USER_AND_PASSWORD "bWU6c2VjcmV0" /* me:secret */

static const Access *the_access(void)
{
    static Access *guard;
    Error error;

    if (!guard) {
        scratch_write_text("token", TOKEN);
        scratch_write_text("password", "secret");
        CLEANUP(freep) char *token = strdup(scratch_path("token"));
        AccessSettings settings = { .token_file = token,
                                    .user = "me",
                                    .password_file = scratch_path("password") };
        CLEANUP(secrets_done) Secrets secrets = NO_SECRETS;
        require(secrets_read(&secrets, &settings, &error) == 0 &&
                access_new(&guard, secrets.file, &error) == 0);
    }
    return guard;
}

static bool offers(const char *header, const char *scheme, const char *secret)
{
    size_t n = strlen(scheme);
    return strncasecmp(header, scheme, n) == 0 && text_equal(header + n + strspn(header + n, " "), secret);
}

static void check_negotiation(const char *header)
{
    CLEANUP(buffer_done) Buffer other = { 0 };
    Format format = negotiate_format(header);
    bool gzip = negotiate_gzip(header);

    /* Nothing is sent that was not asked for. */
    require(format == FORMAT_TEXT || strchr(header, '*') ||
            strcasestr(header, "application/openmetrics-text"));
    require(!gzip || strchr(header, '*') || strcasestr(header, "gzip"));

    /* Letter case, blanks and the wanted for something else change nothing. */
    buffer_printf(&other, "image/png;q=0.9,%300s%s", "", header);
    require(buffer_text(&other));
    for (char *at = other.data; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    require(negotiate_format(other.data) == format && negotiate_gzip(other.data) == gzip);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(parts_done) Parts parts = parts_split(data, size, 1);
    const char *header = parts.texts[0];

    check_negotiation(header);
    require((access_judge(the_access(), header, &(Attempt){ .user = 0 }) == ADMITTED) ==
            (offers(header, "Bearer ", TOKEN) || offers(header, "Basic ", USER_AND_PASSWORD)));
    return 0;
}
