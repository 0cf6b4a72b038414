#include "daemon/web/tunnel.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "core/base/duration.h"
#include "daemon/common/log.h"

/* For the handshake, and again for the last bytes once the server has closed its end. */
#define PATIENCE (10 * SECOND)

/* After so many records in a row, the loop gets a turn, so that no client holds up the others. */
enum { RECORD_SIZE = 16 * 1024, RECORDS_IN_A_TURN = 8 };

typedef struct Pipe {
    char *data;
    size_t start, end;
    bool ended; /* its source has no more */
} Pipe;

typedef struct Tunnel {
    Tunnels *tunnels;
    struct Tunnel *next;
    Handshake tls;
    struct sockaddr_storage peer;
    socklen_t peer_length;
    int outer, inner;
    sd_event_source *outer_ready, *inner_ready, *deadline, *more;
    bool is_ending; /* in its handshake, or left by the server: the deadline runs */
    Pipe request, answer;
} Tunnel;

static void tunnel_free(Tunnel *tunnel)
{
    Tunnel **link = &tunnel->tunnels->first;

    while (*link != tunnel)
        link = &(*link)->next;
    *link = tunnel->next;
    sd_event_source_disable_unref(tunnel->outer_ready);
    sd_event_source_disable_unref(tunnel->inner_ready);
    sd_event_source_disable_unref(tunnel->deadline);
    sd_event_source_disable_unref(tunnel->more);
    handshake_done(&tunnel->tls);
    closep(&tunnel->outer);
    closep(&tunnel->inner);
    free(tunnel->request.data);
    free(tunnel);
}

/*
 * The two pumps return 1 if they moved something, 0 if they have to wait, and -1 if the tunnel is finished.
 */

static int pump_request(Tunnel *tunnel)
{
    Pipe *pipe = &tunnel->request;

    if (pipe->ended)
        return 0;
    if (pipe->start < pipe->end) {
        ssize_t sent = send(tunnel->inner, pipe->data + pipe->start, pipe->end - pipe->start, MSG_NOSIGNAL);
        pipe->start += (size_t)MAX(sent, 0);
        pipe->ended = sent < 0 && errno != EAGAIN; /* the server may have answered already */
        return sent > 0;
    }

    ssize_t got = gnutls_record_recv(tunnel->tls.session, pipe->data, RECORD_SIZE);
    if (got == GNUTLS_E_AGAIN || got == GNUTLS_E_INTERRUPTED)
        return 0;
    if (got < 0 && got != GNUTLS_E_PREMATURE_TERMINATION)
        return -1;
    *pipe = (Pipe){ pipe->data, 0, (size_t)MAX(got, 0), got <= 0 };
    if (pipe->ended)
        shutdown(tunnel->inner, SHUT_WR);
    return 1;
}

static int pump_answer(Tunnel *tunnel)
{
    Pipe *pipe = &tunnel->answer;

    if (pipe->start < pipe->end) {
        ssize_t sent =
            gnutls_record_send(tunnel->tls.session, pipe->data + pipe->start, pipe->end - pipe->start);
        pipe->start += (size_t)MAX(sent, 0);
        if (sent == GNUTLS_E_AGAIN || sent == GNUTLS_E_INTERRUPTED)
            return 0;
        return sent < 0 ? -1 : 1;
    }

    ssize_t got = recv(tunnel->inner, pipe->data, RECORD_SIZE, 0);
    if (got < 0 && errno == EAGAIN)
        return 0;
    if (got <= 0) {
        gnutls_bye(tunnel->tls.session, GNUTLS_SHUT_WR);
        return -1;
    }
    *pipe = (Pipe){ pipe->data, 0, (size_t)got, false };
    return 1;
}

/* Both sockets are edge-triggered, so this goes on until it has to wait, or else asks to be called again. */
static void pump(Tunnel *tunnel)
{
    for (int i = 0; i < RECORDS_IN_A_TURN; i++) {
        int request = pump_request(tunnel), answer = request < 0 ? 0 : pump_answer(tunnel);

        if (request < 0 || answer < 0) {
            tunnel_free(tunnel);
            return;
        }
        if (request == 0 && answer == 0)
            return;
    }
    sd_event_source_set_enabled(tunnel->more, SD_EVENT_ONESHOT);
}

static int on_more(sd_event_source *source, void *tunnel)
{
    pump(tunnel);
    return 0;
}

static int on_inner_ready(sd_event_source *source, int fd, uint32_t events, void *context)
{
    Tunnel *tunnel = context;

    if ((events & (EPOLLHUP | EPOLLRDHUP)) && !tunnel->is_ending) {
        tunnel->is_ending = true;
        sd_event_source_set_time_relative(tunnel->deadline, PATIENCE / MICROSECOND);
        sd_event_source_set_enabled(tunnel->deadline, SD_EVENT_ONESHOT);
    }
    pump(tunnel);
    return 0;
}

static int connect_to_server(Tunnel *tunnel)
{
    Tunnels *tunnels = tunnel->tunnels;
    int pair[2];

    tunnel->request.data = calloc(2, RECORD_SIZE);
    if (!tunnel->request.data || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return negative_errno();
    tunnel->answer.data = tunnel->request.data + RECORD_SIZE;
    tunnel->inner = pair[0];
    tunnel->is_ending = false;
    sd_event_source_set_enabled(tunnel->deadline, SD_EVENT_OFF);
    tunnels->established(tunnels->context, pair[1], (struct sockaddr *)&tunnel->peer, tunnel->peer_length);

    int r = sd_event_add_defer(tunnels->loop, &tunnel->more, on_more, tunnel);
    return r < 0 ? r
                 : sd_event_add_io(tunnels->loop, &tunnel->inner_ready, tunnel->inner,
                                   EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, on_inner_ready, tunnel);
}

static void log_refusal(const Tunnel *tunnel)
{
    char host[NI_MAXHOST] = "a client";

    getnameinfo((const struct sockaddr *)&tunnel->peer, tunnel->peer_length, host, sizeof(host), NULL, 0,
                NI_NUMERICHOST);
    log_warning("the TLS handshake with %s has failed: %s", host, tunnel->tls.fault.message);
}

static int on_outer_ready(sd_event_source *source, int fd, uint32_t events, void *context)
{
    Tunnel *tunnel = context;

    if (tunnel->inner >= 0) {
        pump(tunnel);
        return 0;
    }

    int r = handshake_continue(&tunnel->tls);
    if (r == -EAGAIN)
        return 0;
    if (r == -EPROTO)
        log_refusal(tunnel);
    if (r < 0) {
        tunnel->tunnels->errors->tls++;
    } else if ((r = connect_to_server(tunnel)) < 0) {
        tunnel->tunnels->errors->accept++;
    }
    if (r < 0)
        tunnel_free(tunnel);
    return 0;
}

static int on_deadline(sd_event_source *source, uint64_t time, void *context)
{
    Tunnel *tunnel = context;

    tunnel->tunnels->errors->timeout++;
    tunnel_free(tunnel);
    return 0;
}

/* The server limits the tunnels that it uses. The others are limited here, and the oldest makes room. */
static void make_room(Tunnels *tunnels)
{
    Tunnel *oldest = NULL;
    size_t n = 0;

    for (Tunnel *tunnel = tunnels->first; tunnel; tunnel = tunnel->next)
        if (tunnel->is_ending) {
            oldest = tunnel;
            n++;
        }
    if (oldest && n >= tunnels->limit) {
        tunnels->errors->accept++;
        tunnel_free(oldest);
    }
}

void tunnels_add(Tunnels *tunnels, Access *access, int fd, const struct sockaddr_storage *peer,
                 socklen_t length)
{
    const int on = 1;

    make_room(tunnels);
    Tunnel *tunnel = calloc(1, sizeof(*tunnel));
    if (!tunnel) {
        tunnels->errors->accept++;
        close(fd);
        return;
    }
    *tunnel = (Tunnel){
        .tunnels = tunnels,
        .next = tunnels->first,
        .peer = *peer,
        .peer_length = length,
        .outer = fd,
        .inner = -1,
        .is_ending = true,
    };
    tunnels->first = tunnel;

    /* Records are sent whole, and would otherwise wait for the last one to be acknowledged. */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    if (handshake_start(&tunnel->tls, access, fd) < 0 ||
        sd_event_add_io(tunnels->loop, &tunnel->outer_ready, fd, EPOLLIN | EPOLLOUT | EPOLLET, on_outer_ready,
                        tunnel) < 0 ||
        sd_event_add_time_relative(tunnels->loop, &tunnel->deadline, CLOCK_MONOTONIC, PATIENCE / MICROSECOND,
                                   0, on_deadline, tunnel) < 0) {
        tunnels->errors->accept++;
        tunnel_free(tunnel);
    }
}

void tunnels_close_all(Tunnels *tunnels)
{
    while (tunnels->first)
        tunnel_free(tunnels->first);
}
