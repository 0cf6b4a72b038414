#include "daemon/collector/wakeups.h"

/* A dead event would be ready for ever. */
static int on_ready(sd_event_source *polled, int fd, uint32_t events, void *context)
{
    Source *source = context;

    source->kind->attend(source, fd);
    return events & (EPOLLHUP | EPOLLERR) ? sd_event_source_set_enabled(polled, SD_EVENT_OFF) : 0;
}

static int poll_one(Wakeups *wakeups, sd_event *loop, Source *source, int fd)
{
    CLEANUP(sd_event_source_unrefp) sd_event_source *polled = NULL;

    int r = sd_event_add_io(loop, &polled, fd, EPOLLIN, on_ready, source);
    if (r >= 0 && source->kind->attends_when_idle)
        r = sd_event_source_set_priority(polled, SD_EVENT_PRIORITY_IDLE);
    if (r >= 0)
        r = array_push(&wakeups->arena, &wakeups->polled, polled);
    if (r >= 0)
        polled = NULL;
    return r;
}

int wakeups_poll(Wakeups *wakeups, sd_event *loop, const Sources *sources)
{
    int r = 0;

    for (size_t i = 0; i < sources->n; i++)
        for (size_t j = 0; r >= 0 && j < sources->items[i]->n_wakeups; j++)
            r = poll_one(wakeups, loop, sources->items[i], sources->items[i]->wakeups[j]);
    return r;
}

void wakeups_done(Wakeups *wakeups)
{
    FOR_EACH(polled, wakeups->polled)
        sd_event_source_disable_unref(*polled);
    arena_done(&wakeups->arena);
    *wakeups = (Wakeups){ 0 };
}
