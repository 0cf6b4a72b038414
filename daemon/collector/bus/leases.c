#include "daemon/collector/bus/leases.h"

#include <stdio.h>

#include "core/base/duration.h"
#include "core/base/text.h"

static void lease_free(Lease *lease)
{
    sd_event_source_disable_unref(lease->timer);
    sd_bus_track_unref(lease->track);
    free(lease);
}

DEFINE_CLEANUP(Lease *, lease_free)

/* Returns how many there were. */
static size_t end_leases(Leases *leases, bool (*matches)(const Lease *, const void *), const void *wanted)
{
    size_t n = 0;

    for (Lease **link = &leases->first, *lease; (lease = *link);) {
        if (matches && !matches(lease, wanted)) {
            link = &lease->next;
            continue;
        }
        *link = lease->next;
        lease_free(lease);
        n++;
    }
    if (n > 0 && leases->changed)
        leases->changed(leases->context);
    return n;
}

static bool is_same(const Lease *lease, const void *other)
{
    return lease == other;
}

static bool is_held_by(const Lease *lease, const void *holder)
{
    return text_equal(lease->holder, holder);
}

static bool is_untimed(const Lease *lease, const void *unused)
{
    return lease->track;
}

static bool is_untimed_and_held_by(const Lease *lease, const void *holder)
{
    return !lease->timer && is_held_by(lease, holder);
}

/* A peer on our own socket has no name from a bus, and goes by that of its connection. */
static const char *caller_of(sd_bus_message *call)
{
    sd_bus *bus = sd_bus_message_get_bus(call);
    const char *name = sd_bus_message_get_sender(call);

    if (sd_bus_is_bus_client(bus) == 0)
        sd_bus_get_description(bus, &name);
    return name ?: "";
}

static int on_timeout(sd_event_source *source, uint64_t time, void *lease)
{
    end_leases(((Lease *)lease)->leases, is_same, lease);
    return 0;
}

static int on_holder_gone(sd_bus_track *track, void *lease)
{
    end_leases(((Lease *)lease)->leases, is_same, lease);
    return 1; /* or sd-bus calls again */
}

int leases_take(Leases *leases, sd_bus_message *call, const char *reason, uint64_t timeout_usec)
{
    Lease **end = &leases->first;
    size_t n = 0;
    int r = 0;

    for (; *end; end = &(*end)->next)
        n++;
    if (n >= LEASE_LIMIT)
        return -ENOSPC;
    CLEANUP(lease_freep) Lease *lease = calloc(1, sizeof(*lease));
    if (!lease)
        return -ENOMEM;
    lease->leases = leases;
    snprintf(lease->holder, sizeof(lease->holder), "%s", caller_of(call));
    snprintf(lease->reason, sizeof(lease->reason), "%s", reason);
    text_repair_utf8(lease->reason);

    if (timeout_usec > 0) {
        lease->ends_usec = monotonic_now() / MICROSECOND + MIN(timeout_usec, UINT64_MAX / 2);
        r = sd_event_add_time(leases->loop, &lease->timer, CLOCK_MONOTONIC, lease->ends_usec, 1, on_timeout,
                              lease);
    } else if (sd_bus_is_bus_client(sd_bus_message_get_bus(call)) > 0) {
        r = sd_bus_track_new(sd_bus_message_get_bus(call), &lease->track, on_holder_gone, lease);
        if (r >= 0)
            r = sd_bus_track_add_sender(lease->track, call);
    }
    if (r < 0)
        return r;
    *end = STEAL(lease);
    leases->changed(leases->context);
    return 0;
}

void leases_release(Leases *leases, sd_bus_message *call)
{
    if (end_leases(leases, is_held_by, caller_of(call)) == 0)
        end_leases(leases, NULL, NULL);
}

void leases_release_untimed(Leases *leases)
{
    end_leases(leases, is_untimed, NULL);
}

void leases_release_untimed_of(Leases *leases, const char *peer)
{
    end_leases(leases, is_untimed_and_held_by, peer);
}

bool leases_depend_on(const Leases *leases, const char *peer)
{
    for (const Lease *lease = leases->first; lease; lease = lease->next)
        if (is_untimed_and_held_by(lease, peer))
            return true;
    return false;
}

uint64_t leases_end(const Leases *leases)
{
    uint64_t last_usec = 0;

    for (const Lease *lease = leases->first; lease; lease = lease->next) {
        if (lease->ends_usec == 0)
            return 0;
        last_usec = MAX(last_usec, lease->ends_usec);
    }
    return MIN(last_usec, UINT64_MAX / MICROSECOND) * MICROSECOND;
}

void leases_done(Leases *leases)
{
    leases->changed = NULL;
    end_leases(leases, NULL, NULL);
}
