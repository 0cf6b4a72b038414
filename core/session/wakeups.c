/* The descriptors that need attention between two samples, on the owner's loop or in session_poll(). */
#include <poll.h>

#include "core/base/duration.h"
#include "core/base/log.h"
#include "core/session/internal.h"

int wakeup_add(Wakeup *wakeup)
{
    SessionLoop *loop = wakeup->session->loop;

    if (wakeup->is_polled)
        return 0;
    if (loop) {
        int r = loop->add_wakeup(loop, wakeup);
        if (r < 0)
            return r;
    }
    wakeup->is_polled = true;
    return 0;
}

void wakeup_remove(Wakeup *wakeup)
{
    if (!wakeup->is_polled)
        return;

    SessionLoop *loop = wakeup->session->loop;
    if (loop)
        loop->remove_wakeup(loop, wakeup);
    wakeup->is_polled = false;
}

static int add_wakeups_of(Session *session, Source *source)
{
    for (size_t i = 0; i < source->n_wakeups; i++) {
        Wakeup *wakeup = &session->wakeups[session->n_wakeups++];

        *wakeup = (Wakeup){
            .fd = source->wakeups[i],
            .waits_for_idle = source->kind->attends_when_idle,
            .session = session,
            .source = source,
        };
        int r = wakeup_add(wakeup);
        if (r < 0)
            return r;
    }
    return 0;
}

int session_add_wakeups(Session *session)
{
    const Sources *sources = &session->sources;
    size_t n = 0;

    assert(!session->wakeups);
    for (size_t i = 0; i < sources->n; i++)
        n += sources->items[i]->n_wakeups;
    if (n == 0)
        return 0;

    session->wakeups = calloc(n, sizeof(Wakeup));
    if (!session->wakeups)
        return -ENOMEM;
    for (size_t i = 0; i < sources->n; i++) {
        int r = add_wakeups_of(session, sources->items[i]);
        if (r < 0)
            return r;
    }
    return 0;
}

void session_remove_wakeups(Session *session)
{
    while (session->n_wakeups > 0)
        wakeup_remove(&session->wakeups[--session->n_wakeups]);
    free(STEAL(session->wakeups));
}

void session_attend(Wakeup *wakeup, bool has_hung_up)
{
    Source *source = wakeup->source;

    if (!source) {
        session_update_deadline(wakeup->session);
        return;
    }

    source->kind->attend(source, wakeup->fd);
    if (source->kind->moves_ticks)
        session_update_deadline(wakeup->session);
    if (has_hung_up) {
        log_debug("descriptor %d of '%s' has hung up, and is polled no more", wakeup->fd,
                  source->kind->topic);
        wakeup_remove(wakeup);
    }
}

static struct timespec time_until(const Session *session, uint64_t deadline)
{
    uint64_t now = session->kernel->now(session->kernel);
    uint64_t left = deadline > now ? MIN(deadline - now, HOUR) : 0;

    return (struct timespec){ .tv_sec = (time_t)(left / SECOND), .tv_nsec = (long)(left % SECOND) };
}

int session_poll(Session *session, uint64_t deadline, const int *fds, size_t n_fds)
{
    size_t n_wakeups = session->n_wakeups;

    assert(!session->loop);
    CLEANUP(freep) struct pollfd *polled = calloc(n_wakeups + n_fds + 1, sizeof(*polled));
    if (!polled)
        return -ENOMEM;

    /* A negative descriptor is passed over. */
    for (size_t i = 0; i < n_wakeups; i++) {
        const Wakeup *wakeup = &session->wakeups[i];

        polled[i] = (struct pollfd){ .fd = wakeup->is_polled ? wakeup->fd : -1, .events = POLLIN };
    }
    for (size_t i = 0; i < n_fds; i++)
        polled[n_wakeups + i] = (struct pollfd){ .fd = fds[i], .events = POLLIN };

    struct timespec timeout = time_until(session, MIN(deadline, session->schedule.deadline));
    if (ppoll(polled, n_wakeups + n_fds, &timeout, NULL) < 0)
        return errno == EINTR ? 0 : negative_errno();

    for (size_t i = 0; i < n_wakeups; i++)
        if (polled[i].revents != 0)
            session_attend(&session->wakeups[i], polled[i].revents & (POLLHUP | POLLERR | POLLNVAL));
    return 0;
}
