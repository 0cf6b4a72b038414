/* Feeds systemd's watchdog, but only for as long as the samples keep coming. */
#pragma once

#include <systemd/sd-event.h>

typedef struct Watchdog {
    sd_event_source *timer; /* NULL if systemd has no watchdog for us */
    uint64_t late_at; /* from then on the collector counts as hanging. Its owner keeps putting that off */
} Watchdog;

int watchdog_start(Watchdog *watchdog, sd_event *loop);
void watchdog_done(Watchdog *watchdog);
