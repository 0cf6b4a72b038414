#include "daemon/common/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#define SD_JOURNAL_SUPPRESS_LOCATION /* it would always be this file */
#include <systemd/sd-journal.h>

#include "core/base/text.h"
#include "daemon/common/log_limit.h"

static bool is_daemon, to_journal, to_relay;
static int level = LOG_INFO;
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

/* Negative if there is none of that name or number. */
static int find_level(const char *name)
{
    static const char *const names[] = { "emerg", "alert", "crit", "err", "warning", "notice", "info", "debug" };

    for (int i = 0; i < (int)ELEMENTS(names); i++)
        if (text_equal(name, names[i]) || (name[0] == '0' + i && !name[1]))
            return i;
    return -1;
}

int log_set_level(const char *name, Error *error)
{
    int found = find_level(name ?: getenv("SYSTEMD_LOG_LEVEL") ?: "");

    /* The variable is for other programs too, and may have what only they understand. */
    if (found < 0 && name)
        return error_set(error, -EINVAL, "--log-level: expected err, warning, notice, info or debug, not '%s'", name);
    if (found >= 0)
        level = MAX(found, LOG_ERR);
    return 0;
}

bool log_is_wanted(int priority)
{
    return priority <= level;
}

void log_for_relay(void)
{
    to_relay = true;
}

void log_relay(char *text, const char *event)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        int priority = LOG_WARNING;

        if (line[0] == '<' && line[1] >= '0' + LOG_ERR && line[1] <= '0' + LOG_DEBUG && line[2] == '>') {
            priority = line[1] - '0';
            line += strlen("<4>");
        }
        text_disarm(line);
        if (*line)
            log_event(priority, event, "%s", line);
    }
}

static void emit(int priority, const char *event, const char *function, char *message, const char *suffix)
{
    text_repair_utf8(message);
    if (to_relay) {
        fprintf(stderr, "<%d>%s\n", priority, message);
        return;
    }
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

    if (!log_is_wanted(priority))
        return;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    if (is_daemon && priority <= LOG_WARNING)
        repeats = log_limit_repeat(&limit, priority, message, monotonic_now());
    if (is_daemon && repeats >= 0 && priority != LOG_DEBUG)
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
