#include "daemon/collector/bus/bus.h"

#include "core/base/duration.h"
#include "daemon/collector/bus/peers.h"
#include "daemon/common/bus_names.h"
#include "daemon/common/log.h"

#define FIRST_RETRY (100 * MILLISECOND)
#define LAST_RETRY (5 * SECOND)
#define DRIVER_TIMEOUT (5 * SECOND)
#define STALL_PATIENCE (3 * SECOND)

struct Bus {
    sd_event *loop;
    BusObject object;
    BusKind kind;
    sd_bus *connection;
    Peers *peers;
    sd_event_source *timer;
    uint64_t retry;
    _Atomic bool settled;
    bool complained;

    /* While the bus does not take all that we send. */
    sd_event_source *after_events, *stall_timer;
    uint64_t n_queued; /* when that timer was set, or 0 */
    bool has_stalled;
};

DEFINE_CLEANUP(Bus *, bus_free)

static void connect_in(Bus *bus, uint64_t delay)
{
    sd_event_source_set_time_relative(bus->timer, delay / MICROSECOND);
    sd_event_source_set_enabled(bus->timer, SD_EVENT_ONESHOT);
}

static void give_up_for_now(Bus *bus, const char *what, const char *why)
{
    if (!bus->complained)
        log_event(LOG_WARNING, "bus", "%s the %s bus (%s); going on without D-Bus, and trying again", what,
                  bus->kind == BUS_SESSION ? "session" : "system", why);
    bus->settled = bus->complained = true;
    bus->retry = MIN(MAX(2 * bus->retry, FIRST_RETRY), LAST_RETRY);
    connect_in(bus, bus->retry);
}

static int on_disconnected(sd_bus_message *message, void *context, sd_bus_error *error)
{
    give_up_for_now(context, "lost", "it closed the connection");
    return 0;
}

static const char *explain_refusal(const Bus *bus, const sd_bus_error *refusal)
{
    if (!refusal)
        return "another process has it";
    /* The usual case for a daemon that runs from its build folder. The bus's own words give no fix. */
    if (bus->kind == BUS_SYSTEM && sd_bus_error_has_name(refusal, SD_BUS_ERROR_ACCESS_DENIED))
        return "access denied: it takes " BUS_NAME
               ".conf in /etc/dbus-1/system.d, and the user root or perfstatd";
    return refusal->message;
}

static int on_name_answer(sd_bus_message *answer, void *context, sd_bus_error *error)
{
    const sd_bus_error *refusal = sd_bus_message_get_error(answer);
    enum { PRIMARY_OWNER = 1 };
    uint32_t outcome = 0;
    Bus *bus = context;

    if (refusal || sd_bus_message_read(answer, "u", &outcome) < 0 || outcome != PRIMARY_OWNER) {
        give_up_for_now(bus, "cannot own " BUS_NAME " on", explain_refusal(bus, refusal));
        return 0;
    }
    if (bus->complained)
        log_event(LOG_INFO, "bus", "D-Bus is available now");
    bus->settled = true;
    bus->complained = bus->has_stalled = false;
    bus->retry = 0;
    return 0;
}

static int on_message(sd_bus_message *message, void *object, sd_bus_error *error)
{
    backlog_note_message(&((BusObject *)object)->backlog, message);
    return 0;
}

static uint64_t count_queued(const Bus *bus)
{
    uint64_t n = 0;

    if (bus->connection)
        sd_bus_get_n_queued_write(bus->connection, &n);
    return n;
}

/* The timer starts anew whenever the bus has taken a message. */
static int after_events(sd_event_source *source, void *context)
{
    Bus *bus = context;
    uint64_t n = count_queued(bus);

    if (n == 0 && bus->n_queued > 0) {
        sd_event_source_set_enabled(bus->stall_timer, SD_EVENT_OFF);
    } else if (n > 0 && (bus->n_queued == 0 || n < bus->n_queued)) {
        sd_event_source_set_time_relative(bus->stall_timer, STALL_PATIENCE / MICROSECOND);
        sd_event_source_set_enabled(bus->stall_timer, SD_EVENT_ONESHOT);
    }
    bus->n_queued = n;
    return 0;
}

/* What clients have left unread is held against this connection, so a new one gets through to the others
 * again. */
static int on_stall(sd_event_source *source, uint64_t time, void *context)
{
    Bus *bus = context;

    bus->has_stalled = true;
    give_up_for_now(bus, "leaving", "it takes no more of our answers");
    return 0;
}

static int open_connection(Bus *bus)
{
    /* A bus that has stopped reading from our last connection does not notice its end, either. */
    uint64_t flags = SD_BUS_NAME_ALLOW_REPLACEMENT | (bus->has_stalled ? SD_BUS_NAME_REPLACE_EXISTING : 0);

    int r =
        bus->kind == BUS_SESSION ? sd_bus_open_user(&bus->connection) : sd_bus_open_system(&bus->connection);
    if (r >= 0)
        r = sd_bus_set_method_call_timeout(bus->connection, DRIVER_TIMEOUT / MICROSECOND);
    if (r >= 0)
        r = bus_add_object(bus->connection, &bus->object);
    if (r >= 0)
        r = sd_bus_add_filter(bus->connection, NULL, on_message, &bus->object);
    if (r >= 0)
        r = sd_bus_match_signal_async(bus->connection, NULL, "org.freedesktop.DBus.Local", NULL,
                                      "org.freedesktop.DBus.Local", "Disconnected", on_disconnected, NULL,
                                      bus);
    if (r >= 0)
        r = sd_bus_request_name_async(bus->connection, NULL, BUS_NAME, flags, on_name_answer, bus);
    return r < 0 ? r : sd_bus_attach_event(bus->connection, bus->loop, SD_EVENT_PRIORITY_NORMAL);
}

/* sd-bus never reconnects, so each attempt is a new connection. */
static int on_timer(sd_event_source *source, uint64_t time, void *context)
{
    Bus *bus = context;

    if (bus->connection)
        leases_release_untimed(&bus->object.leases);
    bus->connection = sd_bus_close_unref(bus->connection);

    int r = bus->kind == BUS_NONE ? 0 : open_connection(bus);
    if (r < 0)
        give_up_for_now(bus, "cannot reach", strerror(-r));
    return 0;
}

static void on_leases_changed(void *context)
{
    const BusObject *object = context;
    const Lease *oldest = object->leases.first;

    object->service.set_paused(object->service.context, oldest ? oldest->reason : NULL,
                               leases_end(&object->leases));
}

int bus_new(Bus **out, sd_event *loop, const BusService *service)
{
    CLEANUP(bus_freep) Bus *bus = calloc(1, sizeof(*bus));
    if (!bus)
        return -ENOMEM;

    *bus = (Bus){ .loop = loop, .object.service = *service, .kind = BUS_NONE };
    bus->object.leases = (Leases){ .loop = loop, .changed = on_leases_changed, .context = &bus->object };
    int r = sd_event_add_time(loop, &bus->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_timer, bus);
    if (r >= 0)
        r = sd_event_add_time(loop, &bus->stall_timer, CLOCK_MONOTONIC, UINT64_MAX, 0, on_stall, bus);
    if (r >= 0)
        r = sd_event_add_post(loop, &bus->after_events, after_events, bus);
    if (r >= 0)
        r = peers_new(&bus->peers, loop, &bus->object);
    if (r < 0)
        return r;
    *out = STEAL(bus);
    return 0;
}

void bus_free(Bus *bus)
{
    if (!bus)
        return;
    leases_done(&bus->object.leases);
    bus_drop_requests(&bus->object);
    series_cache_clear(&bus->object.series);
    peers_free(bus->peers);
    sd_bus_close_unref(bus->connection);
    sd_event_source_disable_unref(bus->timer);
    sd_event_source_disable_unref(bus->stall_timer);
    sd_event_source_disable_unref(bus->after_events);
    free(bus);
}

void bus_select(Bus *bus, BusKind kind)
{
    if (bus->peers)
        peers_listen(bus->peers);
    if (kind == bus->kind)
        return;
    bus->kind = kind;
    bus->complained = false;
    connect_in(bus, 0);
}

bool bus_has_tried(const Bus *bus)
{
    return bus->settled;
}

void bus_announce(Bus *bus)
{
    series_cache_clear(&bus->object.series); /* the plan may have changed */
    if (bus->connection && sd_bus_is_ready(bus->connection) > 0)
        sd_bus_emit_properties_changed_strv(bus->connection, BUS_PATH, BUS_INTERFACE,
                                            (char **)bus_changing_properties);
}
