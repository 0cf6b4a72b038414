#define ZLIB_CONST
#include <fcntl.h>
#include <gnutls/gnutls.h>
#include <netinet/tcp.h>
#include <zlib.h>

#include "config/address.h"
#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/common/bus_names.h"
#include "tests/faults/world.h"

enum { PROMPT_TURNS = 4, MOST_SECONDS = 45, LARGEST_PAGE = 1 << 20 };

static void unpack(const char *data, size_t size, Buffer *body)
{
    z_stream stream = { .next_in = (const Bytef *)data,
                        .avail_in = (uInt)size,
                        .next_out = (Bytef *)buffer_reserve(body, LARGEST_PAGE),
                        .avail_out = LARGEST_PAGE };

    if (inflateInit2(&stream, MAX_WBITS + 16) != Z_OK || inflate(&stream, Z_FINISH) != Z_STREAM_END)
        fail("a gzipped page is damaged");
    body->length = stream.total_out;
    body->data[body->length] = '\0';
    inflateEnd(&stream);
}

/* A scraper notices an answer that is shorter than it says. */
static bool take_body(Buffer *response, bool gzipped, Buffer *body)
{
    const char *text = buffer_text(response), *start = strstr(text, "\r\n\r\n"),
               *length = strstr(text, "Content-Length: ");

    if (!start || !length || !text_after(text, "HTTP/1.1 200"))
        return false;
    size_t size = response->length - (size_t)(start + 4 - text);
    if (size != strtoul(strchr(length, ' '), NULL, 10))
        return false;
    if (gzipped)
        unpack(start + 4, size, body);
    else
        buffer_append(body, start + 4, size);
    return true;
}

/* Every scraper has the password that test_faults.py gives the daemon: "user:secret". */
#define HEADERS "Host: test\r\nConnection: close\r\nAuthorization: Basic dXNlcjpzZWNyZXQ=\r\n"

typedef struct Scraper {
    int fd;
    gnutls_session_t session;
    gnutls_certificate_credentials_t credentials;
    Error request; /* until it has been sent */
} Scraper;

static void scraper_done(Scraper *scraper)
{
    if (scraper->session) {
        gnutls_deinit(scraper->session);
        gnutls_certificate_free_credentials(scraper->credentials);
    }
    close(scraper->fd);
}

/* Where the daemon asks for a certificate, its own will do. */
static void start_tls(Scraper *scraper, const AccessSettings *access)
{
    if (gnutls_init(&scraper->session, GNUTLS_CLIENT | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0 ||
        gnutls_set_default_priority(scraper->session) < 0 ||
        gnutls_certificate_allocate_credentials(&scraper->credentials) < 0 ||
        gnutls_certificate_set_x509_key_file(scraper->credentials, access->certificate, access->key,
                                             GNUTLS_X509_FMT_PEM) < 0 ||
        gnutls_credentials_set(scraper->session, GNUTLS_CRD_CERTIFICATE, scraper->credentials) < 0)
        fail("the scraper cannot speak TLS");
    gnutls_transport_set_int(scraper->session, scraper->fd);
}

static void scraper_connect(Scraper *scraper, const Settings *settings)
{
    Address address;

    address_parse(&address, settings->listen.items[0], &(Error){ "" });

    /* Without lingering, or thousands of runs would use up the ports. */
    int fd = scraper->fd = socket(AF_INET, SOCK_STREAM, 0);
    if (setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ true, 0 }, sizeof(struct linger)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ true }, sizeof(int)) < 0 ||
        connect(fd, &address.any, sizeof(address.v4)) < 0 || fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        fail("the daemon does not listen where its settings say: %m");
    if (settings->access.certificate)
        start_tls(scraper, &settings->access);
}

/* Takes the exchange as far as it goes without waiting. False once the connection has ended. */
static bool scraper_go_on(Scraper *scraper, Buffer *response)
{
    gnutls_session_t session = scraper->session;
    char *request = scraper->request.message, piece[16384];
    ssize_t n = *request && session ? gnutls_handshake(session) : 0;

    if (*request && n == 0) {
        n = session ? gnutls_record_send(session, request, strlen(request))
                    : send(scraper->fd, request, strlen(request), MSG_NOSIGNAL);
        *request = '\0';
    }
    for (bool more = n >= 0; more; more = n > 0) {
        n = session ? gnutls_record_recv(session, piece, sizeof(piece))
                    : recv(scraper->fd, piece, sizeof(piece), 0);
        buffer_append(response, piece, (size_t)MAX(n, 0));
    }
    return session ? n == GNUTLS_E_AGAIN : n < 0 && errno == EAGAIN;
}

bool client_get(World *world, const char *path, bool gzipped, Buffer *body)
{
    CLEANUP(scraper_done) Scraper scraper = { 0 };
    CLEANUP(buffer_done) Buffer response = { 0 };

    error_format(&scraper.request, "GET %s HTTP/1.1\r\n" HEADERS "%s\r\n", path,
                 gzipped ? "Accept-Encoding: gzip\r\n" : "");
    scraper_connect(&scraper, world->manager->settings);
    for (int turn = 0, waited = 0; scraper_go_on(&scraper, &response); turn++) {
        if (waited == MOST_SECONDS)
            fail("a scraper is left waiting");
        if (waited > 1 && injector.lasting && injector.failed && world->injecting)
            return false;
        if (turn >= PROMPT_TURNS) {
            world_pass_second(world);
            waited++;
        }
        world_turn(world, waited > 0 ? MILLISECOND : 0);
    }
    return take_body(&response, gzipped, body);
}

static int on_answer(sd_bus_message *message, void *answer, sd_bus_error *error)
{
    *(sd_bus_message **)answer = sd_bus_message_ref(message);
    return 0;
}

/* The keys of each row of an aa{sv}, which show whether any is missing. */
static void list_keys(sd_bus_message *rows, Buffer *out)
{
    const char *key;

    sd_bus_message_enter_container(rows, 'a', "a{sv}");
    while (sd_bus_message_enter_container(rows, 'a', "{sv}") > 0) {
        while (sd_bus_message_enter_container(rows, 'e', "sv") > 0 &&
               sd_bus_message_read(rows, "s", &key) > 0) {
            buffer_printf(out, "%s ", key);
            sd_bus_message_skip(rows, "v");
            sd_bus_message_exit_container(rows);
        }
        buffer_printf(out, "\n");
        sd_bus_message_exit_container(rows);
    }
}

static int send_call(sd_bus *bus, pid_t worker, const char *method, sd_bus_message **answer)
{
    const char *member = text_equal(method, "GetProcess") ? "GetMetrics" : method;

#define CALL(...)                                                                                     \
    sd_bus_call_method_async(bus, NULL, BUS_NAME, BUS_PATH, BUS_INTERFACE, member, on_answer, answer, \
                             __VA_ARGS__)
    return text_equal(method, "GetMetrics")   ? CALL("a{sv}", 0)
           : text_equal(method, "GetProcess") ? CALL("a{sv}", 2, "scope", "s", "process", "id", "i", worker)
           : text_equal(method, "ComputeMetric") ? CALL("sii", "page_faults_per_second", -1, worker)
           : text_equal(method, "Explain")       ? CALL("s", "page_faults_per_second")
           : text_equal(method, "Pause")         ? CALL("st", "a test", 2 * SECOND / MICROSECOND)
           : text_equal(method, "Watch")         ? CALL("ias", worker, 0)
           : text_equal(method, "Unwatch")       ? CALL("i", worker)
                                                 : CALL("");
}

/* The bus is another process, so this takes real time. */
bool client_call(World *world, const char *method, Buffer *answer)
{
    enum { TURNS_IN_TROUBLE = 10, MOST_TURNS = 20000 };
    CLEANUP(sd_bus_close_unrefp) sd_bus *bus = NULL;
    CLEANUP(sd_bus_message_unrefp) sd_bus_message *message = NULL;
    const char *text;

    if (sd_bus_open_user(&bus) < 0 || send_call(bus, world->worker, method, &message) < 0 ||
        sd_bus_flush(bus) < 0)
        fail("cannot reach the bus");
    world->is_watched &= !text_equal(method, "Unwatch");
    for (int turn = 0; !message; turn++) {
        /* sd-bus drops a call that it has no memory to answer, and the caller then times out. */
        if (turn >= TURNS_IN_TROUBLE && world->injecting && injector.failed)
            return false;
        if (turn == MOST_TURNS)
            fail("%s gets no answer", method);
        world_turn(world, 0);
        sd_bus_wait(bus, 200);
        while (sd_bus_process(bus, NULL) > 0)
            ;
    }
    if (sd_bus_message_get_error(message))
        return false;
    world->is_watched |= text_equal(method, "Watch");
    if (sd_bus_message_has_signature(message, "s") && sd_bus_message_read(message, "s", &text) > 0)
        buffer_printf(answer, "%s", text);
    else
        list_keys(message, answer);
    return true;
}
