#include "daemon/common/log.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define SD_JOURNAL_SUPPRESS_LOCATION /* it would always be this file */
#include <systemd/sd-journal.h>

#include "core/base/text.h"
#include "daemon/common/log_limit.h"

static bool is_daemon, to_journal, to_relay;
static int level = LOG_INFO;
static int journal_probe = -1; /* connected to the journal, only to ask whether that would take a message */

/* The lock guards these two. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LogLimit limit;
static uint64_t n_lost;

static int connect_to_journal(void)
{
    static const struct sockaddr_un address = { AF_UNIX, "/run/systemd/journal/socket" };
    CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    return fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0 ? steal_fd(&fd)
                                                                                           : -1;
}

void log_as_daemon(void)
{
    struct stat status;
    char stream[48];

    is_daemon = true;
    if (fstat(STDERR_FILENO, &status) < 0)
        return;
    snprintf(stream, sizeof(stream), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    to_journal = text_equal(getenv("JOURNAL_STREAM"), stream);
    if (to_journal && journal_probe < 0)
        journal_probe = connect_to_journal();
}

/* Negative if there is none of that name or number. */
static int find_level(const char *name)
{
    static const char *const names[] = {
        "emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"
    };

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
        return error_set(error, -EINVAL,
                         "--log-level: expected err, warning, notice, info or debug, not '%s'", name);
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

static void write_line(int priority, const char *event, const char *function, char *message,
                       const char *suffix)
{
    text_repair_utf8(message);
    if (to_relay) {
        fprintf(stderr, "<%d>%s%s\n", priority, message, suffix);
        return;
    }
    if (to_journal &&
        sd_journal_send("MESSAGE=%s%s", message, suffix, "PRIORITY=%d", priority, "CODE_FUNC=%s", function,
                        "PERFSTATD_EVENT=%s", event ?: "other", NULL) >= 0)
        return;
    fprintf(stderr, "%s: %s%s%s\n", program_invocation_short_name, priority == LOG_WARNING ? "warning: " : "",
            message, suffix);
}

/* A message fits into what a pipe or a socket has room for when it says that it is ready. */
static bool would_wait(void)
{
    return is_daemon && poll(&(struct pollfd){ .fd = journal_probe >= 0 ? journal_probe : STDERR_FILENO,
                                               .events = POLLOUT },
                             1, 0) == 0;
}

/* A daemon never waits for its log. It counts what it has to drop, and says so with the next message. */
static void emit(int priority, const char *event, const char *function, char *message, const char *suffix)
{
    char lost[96];

    if (n_lost > 0 && !would_wait()) {
        snprintf(lost, sizeof(lost), "%" PRIu64 " message%s lost, because the log was not being read", n_lost,
                 n_lost == 1 ? " was" : "s were");
        write_line(LOG_WARNING, "repeated", __func__, lost, "");
        n_lost = 0;
    }
    if (would_wait())
        n_lost++;
    else
        write_line(priority, event, function, message, suffix);
}

void log_flush_repeats(void)
{
    char suffix[64];

    pthread_mutex_lock(&lock);
    for (LogRepeat *repeat = limit.repeats; repeat < limit.repeats + LOG_REPEATS; repeat++) {
        snprintf(suffix, sizeof(suffix), " (repeated %" PRIu64 " time%s)", repeat->count,
                 text_plural(repeat->count));
        if (repeat->count > 0)
            emit(repeat->priority, "repeated", __func__, repeat->start, suffix);
        *repeat = (LogRepeat){ 0 };
    }
    pthread_mutex_unlock(&lock);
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

    pthread_mutex_lock(&lock);
    if (is_daemon && priority <= LOG_WARNING)
        repeats = log_limit_repeat(&limit, priority, message, monotonic_now());
    if (is_daemon && repeats >= 0 && priority != LOG_DEBUG)
        dropped = log_limit_rate(&limit, function, format, monotonic_now());
    if (repeats + dropped > 0)
        snprintf(suffix, sizeof(suffix), " (%" PRId64 " such messages were dropped)", repeats + dropped);
    if (repeats >= 0 && dropped >= 0)
        emit(priority, event, function, message, suffix);
    pthread_mutex_unlock(&lock);
}

int log_exit_status(int result, const Error *error)
{
    if (result >= 0)
        return result;
    log_event(LOG_ERR, "fatal", "%s", error_message(error, result));
    return result == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}

/* Before main(), so that no message is lost. */
__attribute__((constructor)) static void take_over_logging(void)
{
    log_writer = log_write;
}
