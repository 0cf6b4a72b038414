#include "daemon/common/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#define SD_JOURNAL_SUPPRESS_LOCATION /* it would always be this file */
#include <systemd/sd-journal.h>

#include "core/base/text.h"
#include "daemon/common/log_limit.h"

static bool is_daemon, to_journal;
static LogLimit limit;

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

static void emit(int priority, const char *event, const char *function, char *message, const char *suffix)
{
    text_repair_utf8(message);
    if (to_journal &&
        sd_journal_send("MESSAGE=%s%s", message, suffix, "PRIORITY=%d", priority, "CODE_FUNC=%s", function,
                        "PERFSTATD_EVENT=%s", event ?: "other", NULL) >= 0)
        return;
    fprintf(stderr, "%s: %s%s%s\n", program_invocation_short_name, priority == LOG_WARNING ? "warning: " : "",
            message, suffix);
}

void log_flush_repeats(void)
{
    char suffix[64];

    for (LogRepeat *repeat = limit.repeats; repeat < limit.repeats + LOG_REPEATS; repeat++) {
        snprintf(suffix, sizeof(suffix), " (repeated %" PRIu64 " time%s)", repeat->count,
                 text_plural(repeat->count));
        if (repeat->count > 0)
            emit(repeat->priority, "repeated", __func__, repeat->start, suffix);
        *repeat = (LogRepeat){ 0 };
    }
}

void log_write(int priority, const char *event, const char *function, const char *format, ...)
{
    char message[2048], suffix[64] = "";
    int64_t repeats = 0, dropped = 0;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    if (is_daemon && priority <= LOG_WARNING)
        repeats = log_limit_repeat(&limit, priority, message, monotonic_now());
    if (is_daemon && repeats >= 0)
        dropped = log_limit_rate(&limit, function, format, monotonic_now());
    if (repeats < 0 || dropped < 0)
        return;
    if (repeats + dropped > 0)
        snprintf(suffix, sizeof(suffix), " (%" PRId64 " such messages were dropped)", repeats + dropped);
    emit(priority, event, function, message, suffix);
}

int log_exit_status(int result, const Error *error)
{
    if (result >= 0)
        return result;
    log_event(LOG_ERR, "fatal", "%s", error_message(error, result));
    return result == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}
