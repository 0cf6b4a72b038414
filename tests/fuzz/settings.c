/* A settings file. What is accepted must print as a file that gives the same settings. */
#include "config/settings.h"

#include "core/base/text.h"
#include "tests/fuzz/fuzz.h"

/* The settings as printed, or NULL if they were refused. */
static char *load(const void *bytes, size_t size, Error *error)
{
    CLEANUP(settings_freep) Settings *settings = NULL;

    scratch_write("perfstatd.json", bytes, size);
    int r = settings_load(&settings, &(SettingsSource){ .file = scratch_path("perfstatd.json") }, error);
    if (r < 0) {
        require(r == -EINVAL && error->message[0]);
        return NULL;
    }
    require(settings->interval > 0 && settings->window >= settings->interval);

    char *printed = settings_print(settings);
    require(printed);
    return printed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Error error = { "" };

    CLEANUP(freep) char *printed = load(data, size, &error);
    if (!printed)
        return 0;
    CLEANUP(freep) char *again = load(printed, strlen(printed), &error);
    if (!again)
        fuzz_fail(__FILE__, __LINE__, error.message);
    require(text_equal(printed, again));
    return 0;
}
