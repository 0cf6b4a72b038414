#include "daemon/collector/web.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "core/base/duration.h"
#include "daemon/collector/listeners.h"
#include "daemon/collector/process_usage.h"
#include "daemon/collector/web_child.h"
#include "daemon/common/log.h"

#define FIRST_RESTART (50 * MILLISECOND)
#define LAST_RESTART (5 * SECOND)

/* The file is written over each time: making and freeing a new one would cost more than the page itself. */
typedef struct WrittenPage {
    int file, read_only;
    size_t file_size;
    Message message; /* that goes with the file's content */
} WrittenPage;

struct Web {
    sd_event *loop;
    WebHandlers handlers;
    Listeners listeners;
    Secrets secrets;
    WrittenPage pages[N_PAGES];

    int status_file, errors_file;
    CollectorStatus *status;
    const HttpErrors *errors;
    uint64_t errors_seen[N_CAUSES];

    int program;
    WebChild child;
    ProcessUsage usage;
    sd_event_source *channel_ready, *output_ready, *restart_timer;
    uint64_t started_at, backoff, restarts;
};

DEFINE_CLEANUP(Web *, web_free)

/* False if it had nothing to say. */
static bool relay_output(const Web *web)
{
    char text[2048];

    ssize_t size = read(web->child.output, text, sizeof(text) - 1);
    text[MAX(size, 0)] = '\0';
    log_relay(text, "web");
    return size > 0;
}

/* Returns its wait status. */
static int stop_child(Web *web)
{
    web->channel_ready = sd_event_source_disable_unref(web->channel_ready);
    web->output_ready = sd_event_source_disable_unref(web->output_ready);

    int status = web_child_end(&web->child);
    relay_output(web);
    web_child_done(&web->child);
    process_usage_set_child(&web->usage, 0);
    return status;
}

/* `cause` says what is wrong with the channel, as a negative errno. */
static void restart_later(Web *web, int cause)
{
    int status = stop_child(web);
    Error why;

    if (cause == -EBADMSG)
        error_format(&why, "it sent a message that is not allowed");
    else if (cause == -EAGAIN)
        error_format(&why, "it does not read its messages");
    else if (cause != -EPIPE && cause != -ECONNRESET)
        error_format(&why, "%s", strerror(-cause));
    else if (WIFSIGNALED(status))
        error_format(&why, "it was ended by signal %d", WTERMSIG(status));
    else
        error_format(&why, "it exited with status %d", WEXITSTATUS(status));

    if (monotonic_now() - web->started_at > 2 * LAST_RESTART)
        web->backoff = 0;
    web->backoff = MIN(MAX(2 * web->backoff, FIRST_RESTART), LAST_RESTART);
    sd_event_source_set_time_relative(web->restart_timer, web->backoff / MICROSECOND);
    sd_event_source_set_enabled(web->restart_timer, SD_EVENT_ONESHOT);
    web->handlers.failed(web->handlers.context, why.message);
}

static int write_page(Web *web, PageKind kind, WrittenPage *page)
{
    CLEANUP(buffer_done) Buffer text = { 0 };

    page->message = (Message){ .type = MESSAGE_PAGE, .page = kind, .generation = web->status->generation };
    buffer_reserve(&text, page->file_size + page->file_size / 16);
    int r = web->handlers.write_page(web->handlers.context, &kind, &text);
    if (r < 0)
        return r;
    if (text.failed || pwrite(page->file, text.data, text.length, 0) != (ssize_t)text.length)
        return -ENOMEM;

    if (text.length > page->file_size ||
        (text.length < page->file_size / 2 && ftruncate(page->file, (off_t)text.length) == 0))
        page->file_size = text.length;
    page->message.length = text.length;
    page->message.written_as = kind;
    return 0;
}

/* A page is written once for each generation, however often it is asked for. */
static int send_page(Web *web, PageKind kind)
{
    WrittenPage *page = &web->pages[kind];
    bool is_current = page->message.length > 0 && page->message.generation == web->status->generation;

    /* When sampling stalls nothing else renews the page, and the age of its sample has to show that. */
    if (!is_current || monotonic_now() >= web->status->late_at) {
        int r = write_page(web, kind, page);

        if (r < 0)
            log_event(LOG_WARNING, "web", "cannot write a page: %s", strerror(-r));
    }
    return channel_send(web->child.channel, &page->message, NULL, 0);
}

static int on_message(sd_event_source *source, int channel, uint32_t events, void *context)
{
    Web *web = context;
    Message message;

    int r = channel_receive_request(channel, &message);
    if (r == -EAGAIN)
        return 0;
    if (r == 0)
        r = send_page(web, (PageKind)message.page);
    if (r < 0)
        restart_later(web, r);
    return 0;
}

static int on_output(sd_event_source *source, int fd, uint32_t events, void *web)
{
    if (!relay_output(web) && (events & EPOLLHUP))
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
    return 0;
}

static int send_configuration(const Web *web)
{
    int fds[MESSAGE_DESCRIPTOR_LIMIT] = { web->secrets.file };
    size_t n = 1;

    for (const Listener *listener = web->listeners.first; listener; listener = listener->next) {
        assert(n < ELEMENTS(fds));
        fds[n++] = listener->fd;
    }
    return channel_send(web->child.channel, &(Message){ .type = MESSAGE_CONFIGURE }, fds, n);
}

static int start_child(Web *web)
{
    int shared[N_START_DESCRIPTORS] = {
        [START_STATUS] = web->status_file, [START_ERRORS] = web->errors_file
    };

    for (PageKind kind = 0; kind < N_PAGES; kind++)
        shared[START_PAGES + kind] = web->pages[kind].read_only;
    web->started_at = monotonic_now();
    int r = web_child_start(&web->child, web->program, web->restarts == 0 ? "--serve" : "--serve-again");
    if (r >= 0)
        r = process_usage_set_child(&web->usage, web->child.pid);
    if (r >= 0)
        r = channel_send(web->child.channel, &(Message){ .type = MESSAGE_START }, shared, ELEMENTS(shared));
    if (r >= 0)
        r = send_configuration(web);
    if (r >= 0)
        r = sd_event_add_io(web->loop, &web->channel_ready, web->child.channel, EPOLLIN, on_message, web);
    if (r >= 0)
        r = sd_event_add_io(web->loop, &web->output_ready, web->child.output, EPOLLIN, on_output, web);
    if (r >= 0)
        log_debug("started the web process, with pid %d", web->child.pid);
    return MIN(r, 0);
}

static int on_restart_timer(sd_event_source *source, uint64_t time, void *context)
{
    Web *web = context;

    web->restarts++;
    web_invalidate(web);
    int r = start_child(web);
    if (r < 0)
        restart_later(web, r);
    return 0;
}

int web_start(Web *web, Error *error)
{
    assert(web->secrets.file >= 0);
    int r = start_child(web);
    return r < 0 ? error_set(error, -EIO, "cannot start perfstatd-web: %s", strerror(-r)) : 0;
}

bool web_is_running(const Web *web)
{
    return web->child.pid != 0;
}

/* Its size is sealed, so that the web process cannot make our accesses fault. NULL on failure. */
static void *share_memory(int *fd, size_t size, int further_seals)
{
    *fd = memfd_create("perfstatd-shared", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd < 0 || ftruncate(*fd, (off_t)size) < 0)
        return NULL;

    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
    if (memory == MAP_FAILED)
        return NULL;
    if (fcntl(*fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | further_seals) == 0)
        return memory;
    munmap(memory, size);
    return NULL;
}

static int open_page(WrittenPage *page)
{
    char path[32];

    page->file = memfd_create("perfstatd-page", MFD_CLOEXEC);
    if (page->file < 0)
        return negative_errno();
    snprintf(path, sizeof(path), "/proc/self/fd/%d", page->file);
    page->read_only = open(path, O_RDONLY | O_CLOEXEC);
    return page->read_only < 0 ? negative_errno() : 0;
}

int web_new(Web **out, sd_event *loop, const WebHandlers *handlers, Error *error)
{
    CLEANUP(web_freep) Web *web = malloc(sizeof(*web));
    if (!web)
        return -ENOMEM;

    *web = (Web){
        .loop = loop,
        .handlers = *handlers,
        .secrets = NO_SECRETS,
        .pages = { [0 ... N_PAGES - 1] = { .file = -1, .read_only = -1 } },
        .status_file = -1,
        .errors_file = -1,
        .program = web_program_open(error),
        .child = NO_WEB_CHILD,
        .usage = NO_PROCESS_USAGE,
    };
    if (web->program < 0)
        return web->program;

    web->status = share_memory(&web->status_file, sizeof(*web->status), F_SEAL_FUTURE_WRITE);
    if (web->status)
        web->errors = share_memory(&web->errors_file, sizeof(*web->errors), 0);
    if (!web->status || !web->errors)
        return negative_errno();

    int r = process_usage_open(&web->usage);
    for (PageKind kind = 0; r >= 0 && kind < N_PAGES; kind++)
        r = open_page(&web->pages[kind]);
    if (r >= 0)
        r = sd_event_add_time(loop, &web->restart_timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_restart_timer,
                              web);
    if (r < 0)
        return r;
    *out = STEAL(web);
    return 0;
}

void web_free(Web *web)
{
    if (!web)
        return;
    stop_child(web);
    sd_event_source_disable_unref(web->restart_timer);
    listeners_done(&web->listeners);
    process_usage_close(&web->usage);
    for (PageKind kind = 0; kind < N_PAGES; kind++) {
        closep(&web->pages[kind].file);
        closep(&web->pages[kind].read_only);
    }
    if (web->status)
        munmap(web->status, sizeof(*web->status));
    if (web->errors)
        munmap((void *)web->errors, sizeof(*web->errors));
    closep(&web->status_file);
    closep(&web->errors_file);
    secrets_done(&web->secrets);
    closep(&web->program);
    free(web);
}

int web_adopt(Web *web, int fd)
{
    return listeners_adopt(&web->listeners, fd);
}

int web_program(const Web *web)
{
    return web->program;
}

int web_check_secrets(int program, Secrets *secrets, Error *error)
{
    return secrets->uses_tls ? web_child_check(program, secrets->file, &secrets->lifetimes, error) : 0;
}

const Secrets *web_secrets(const Web *web)
{
    return &web->secrets;
}

int web_check_settings(const Settings *settings, Error *error)
{
    CLEANUP(closep) int program = web_program_open(error);
    if (program < 0)
        return program;

    CLEANUP(secrets_done) Secrets secrets = NO_SECRETS;
    int r = secrets_read(&secrets, &settings->access, error) ?: web_check_secrets(program, &secrets, error);
    return r == 0 && secrets_are_out_of_date(&secrets)
               ? error_set(error, -EINVAL, "%s", secrets_describe_expiry(&secrets).message)
               : r;
}

int web_prepare(Web *web, const Strings *addresses, Error *error)
{
    return listeners_prepare(&web->listeners, addresses, error);
}

void web_cancel(Web *web)
{
    listeners_cancel(&web->listeners);
}

void web_renew(Web *web, Secrets *secrets)
{
    secrets_done(&web->secrets);
    web->secrets = *secrets;
    *secrets = NO_SECRETS;
    web_invalidate(web); /* the pages have the old headers */
    if (secrets_are_out_of_date(&web->secrets))
        log_event(LOG_WARNING, "web", "%s", secrets_describe_expiry(&web->secrets).message);

    int r = web_is_running(web) ? send_configuration(web) : 0;
    if (r < 0)
        restart_later(web, r);
}

void web_commit(Web *web, Secrets *secrets)
{
    listeners_commit(&web->listeners, secrets->uses_tls);
    web_renew(web, secrets);
}

void web_invalidate(Web *web)
{
    web->status->generation++;
}

void web_set_late_at(Web *web, uint64_t time)
{
    web->status->late_at = time;
}

void web_share_affinity(Web *web)
{
    CpuSet cpus;

    if (cpu_set_get_affinity(&cpus, 0) < 0 || cpu_set_equal(&cpus, &web->status->affinity))
        return;
    web->status->affinity = cpus;
    if (web_is_running(web))
        channel_send(web->child.channel, &(Message){ .type = MESSAGE_AFFINITY }, NULL, 0);
}

/* Whatever the web process writes there, what we export never falls. */
static void report_errors(Web *web, Health *health, ErrorCause cause, uint64_t claimed)
{
    web->errors_seen[cause] = MAX(web->errors_seen[cause], claimed);
    health->errors[cause] = web->errors_seen[cause];
}

int web_report(Web *web, Health *health, bool with_usage)
{
    report_errors(web, health, CAUSE_ACCEPT, web->errors->accept);
    report_errors(web, health, CAUSE_TLS, web->errors->tls);
    report_errors(web, health, CAUSE_AUTH, web->errors->auth);
    report_errors(web, health, CAUSE_TIMEOUT, web->errors->timeout);
    health->certificate_expires_at = (double)web->secrets.lifetimes.own.until;
    health->web_restarts = web->restarts;
    return with_usage ? process_usage_read(&web->usage, &health->process) : 0;
}
