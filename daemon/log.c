#include "daemon/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#define SD_JOURNAL_SUPPRESS_LOCATION /* it would always be this file */
#include <systemd/sd-journal.h>

#include "core/base/duration.h"
#include "core/base/text.h"

enum { BURST = 50 };
#define BURST_PERIOD MINUTE

/* How often one place in the code has logged lately. */
typedef struct Allowance {
    const char *function, *format;
    uint64_t since;
    unsigned wanted;
} Allowance;

static bool is_daemon, to_journal;
static Allowance allowances[64];

void log_as_daemon(void)
{
    struct stat status;
    char stream[48];

    is_daemon = true;
    if (fstat(STDERR_FILENO, &status) < 0)
        return;
    snprintf(stream, sizeof(stream), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    to_journal = text_equal(getenv("JOURNAL_STREAM"), stream);
}

/* Returns -1 if the message is to be dropped, or else how many like it were. */
static long admit(const char *function, const char *format)
{
    Allowance *allowance = allowances;
    uint64_t now = monotonic_now();
    long dropped = 0;

    while (allowance < allowances + ELEMENTS(allowances) - 1 && allowance->format &&
           (allowance->format != format || allowance->function != function))
        allowance++;
    if (!allowance->format || now - allowance->since >= BURST_PERIOD) {
        dropped = MAX((long)allowance->wanted - BURST, 0);
        *allowance = (Allowance){ function, format, now, 0 };
    }
    return ++allowance->wanted > BURST ? -1 : dropped;
}

void log_write(int priority, const char *event, const char *function, const char *format, ...)
{
    char message[2048], suffix[64] = "";
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    long dropped = is_daemon ? admit(function, format) : 0;
    if (dropped < 0)
        return;
    if (dropped > 0)
        snprintf(suffix, sizeof(suffix), " (%ld such messages were dropped)", dropped);
    text_repair_utf8(message);

    if (to_journal &&
        sd_journal_send("MESSAGE=%s%s", message, suffix, "PRIORITY=%d", priority, "CODE_FUNC=%s", function,
                        "PERFSTATD_EVENT=%s", event ?: "other", NULL) >= 0)
        return;
    fprintf(stderr, "%s: %s%s%s\n", program_invocation_short_name, priority == LOG_WARNING ? "warning: " : "",
            message, suffix);
}

int log_exit_status(int result, const Error *error)
{
    if (result >= 0)
        return result;
    log_event(LOG_ERR, "fatal", "%s", error_message(error, result));
    return result == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}
