#include "daemon/collector/watchdog.h"

#include <systemd/sd-daemon.h>

#include "core/base/duration.h"

static int on_timer(sd_event_source *timer, uint64_t time, void *context)
{
    const Watchdog *watchdog = context;
    uint64_t timeout_usec = 0;

    if (monotonic_now() < watchdog->late_at)
        sd_notify(false, "WATCHDOG=1");
    sd_watchdog_enabled(false, &timeout_usec);
    sd_event_source_set_time_relative(timer, timeout_usec / 3);
    return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

int watchdog_start(Watchdog *watchdog, sd_event *loop)
{
    uint64_t timeout_usec;

    if (sd_watchdog_enabled(false, &timeout_usec) <= 0)
        return 0;
    return sd_event_add_time(loop, &watchdog->timer, CLOCK_MONOTONIC, 0, MAX(timeout_usec / 10, 1), on_timer,
                             watchdog);
}

void watchdog_done(Watchdog *watchdog)
{
    sd_event_source_disable_unref(STEAL(watchdog->timer));
}
