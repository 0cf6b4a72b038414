#include "daemon/collector/session_loop.h"

#include "core/base/duration.h"

static sd_event_source *timer_of(SessionLoop *loop)
{
    return CONTAINER_OF(loop, EventSessionLoop, loop)->timer;
}

static int on_ready(sd_event_source *source, int fd, uint32_t events, void *wakeup)
{
    session_attend(wakeup, events & (EPOLLHUP | EPOLLERR));
    return 0;
}

static int add_wakeup(SessionLoop *loop, Wakeup *wakeup)
{
    CLEANUP(sd_event_source_unrefp) sd_event_source *source = NULL;
    sd_event *event = sd_event_source_get_event(timer_of(loop));

    int r = sd_event_add_io(event, &source, wakeup->fd, EPOLLIN, on_ready, wakeup);
    if (r < 0)
        return r;
    if (wakeup->waits_for_idle) {
        r = sd_event_source_set_priority(source, SD_EVENT_PRIORITY_IDLE);
        if (r < 0)
            return r;
    }
    wakeup->handle = STEAL(source);
    return 0;
}

static void remove_wakeup(SessionLoop *loop, Wakeup *wakeup)
{
    sd_event_source_disable_unref(STEAL(wakeup->handle));
}

static void set_deadline(SessionLoop *loop, uint64_t deadline)
{
    sd_event_source *timer = timer_of(loop);

    if (deadline == NO_DEADLINE) {
        sd_event_source_set_enabled(timer, SD_EVENT_OFF);
        return;
    }
    sd_event_source_set_time(timer, howmany(deadline, MICROSECOND));
    sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

int session_loop_init(EventSessionLoop *loop, sd_event *event, sd_event_time_handler_t on_deadline,
                      void *context)
{
    loop->loop = (SessionLoop){
        .add_wakeup = add_wakeup,
        .remove_wakeup = remove_wakeup,
        .set_deadline = set_deadline,
    };

    int r = sd_event_add_time(event, &loop->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_deadline, context);
    if (r < 0)
        return r;
    return sd_event_source_set_priority(loop->timer, SD_EVENT_PRIORITY_IMPORTANT);
}

void session_loop_done(EventSessionLoop *loop)
{
    sd_event_source_disable_unref(STEAL(loop->timer));
}
