#include "daemon/collector/bus/bus.h"

#include <grp.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/common/bus_names.h"
#include "daemon/common/log.h"

#define CONTROL_GROUP "perfstatd"
#define FIRST_RETRY (100 * MILLISECOND)
#define LAST_RETRY (5 * SECOND)
#define DRIVER_TIMEOUT (5 * SECOND)

struct Bus {
    sd_event *loop;
    BusHandlers handlers;
    BusKind kind;
    sd_bus *connection;
    sd_event_source *timer;
    uint64_t retry;
    bool settled, complained;
};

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
    bus->complained = false;
    bus->retry = 0;
    return 0;
}

static int ignore_call(sd_bus_message *call, void *context, sd_bus_error *error)
{
    return 0;
}

/*
 * If sd-bus runs out of memory halfway down a path, it forgets the nodes above and aborts when the connection
 * is freed. So each of those is made by itself, and held until the object hangs from them.
 */
static int add_object(Bus *bus)
{
    static const char *const above[] = { "/", "/org", "/org/perfstatd" };
    sd_bus_slot *slots[ELEMENTS(above)] = { NULL };
    int r = 0;

    for (size_t i = 0; r >= 0 && i < ELEMENTS(above); i++)
        r = sd_bus_add_object(bus->connection, &slots[i], above[i], ignore_call, NULL);
    if (r >= 0)
        r = sd_bus_add_object_vtable(bus->connection, NULL, BUS_PATH, BUS_INTERFACE, bus->handlers.vtable,
                                     bus->handlers.context);
    for (size_t i = 0; i < ELEMENTS(above); i++)
        sd_bus_slot_unref(slots[i]);
    return r;
}

static int open_connection(Bus *bus)
{
    int r =
        bus->kind == BUS_SESSION ? sd_bus_open_user(&bus->connection) : sd_bus_open_system(&bus->connection);
    if (r >= 0)
        r = sd_bus_set_method_call_timeout(bus->connection, DRIVER_TIMEOUT / MICROSECOND);
    if (r >= 0)
        r = add_object(bus);
    if (r >= 0)
        r = sd_bus_match_signal_async(bus->connection, NULL, "org.freedesktop.DBus.Local", NULL,
                                      "org.freedesktop.DBus.Local", "Disconnected", on_disconnected, NULL,
                                      bus);
    if (r >= 0)
        r = sd_bus_request_name_async(bus->connection, NULL, BUS_NAME, 0, on_name_answer, bus);
    return r < 0 ? r : sd_bus_attach_event(bus->connection, bus->loop, SD_EVENT_PRIORITY_NORMAL);
}

/* sd-bus never reconnects, so each attempt is a new connection. */
static int on_timer(sd_event_source *source, uint64_t time, void *context)
{
    Bus *bus = context;

    if (bus->connection)
        bus->handlers.lost(bus->handlers.context);
    bus->connection = sd_bus_close_unref(bus->connection);

    int r = bus->kind == BUS_NONE ? 0 : open_connection(bus);
    if (r < 0)
        give_up_for_now(bus, "cannot reach", strerror(-r));
    return 0;
}

int bus_new(Bus **out, sd_event *loop, const BusHandlers *handlers)
{
    CLEANUP(freep) Bus *bus = calloc(1, sizeof(*bus));
    if (!bus)
        return -ENOMEM;

    *bus = (Bus){ .loop = loop, .handlers = *handlers, .kind = BUS_NONE };
    int r = sd_event_add_time(loop, &bus->timer, CLOCK_MONOTONIC, UINT64_MAX, 1, on_timer, bus);
    if (r < 0)
        return r;
    *out = STEAL(bus);
    return 0;
}

void bus_free(Bus *bus)
{
    if (!bus)
        return;
    sd_bus_close_unref(bus->connection);
    sd_event_source_disable_unref(bus->timer);
    free(bus);
}

void bus_select(Bus *bus, BusKind kind)
{
    if (kind == bus->kind)
        return;
    bus->kind = kind;
    bus->complained = false;
    connect_in(bus, 0);
}

bool bus_is_settled(const Bus *bus)
{
    return bus->settled || bus->kind == BUS_NONE;
}

void bus_announce(Bus *bus, const char *const *properties)
{
    if (bus->connection && sd_bus_is_ready(bus->connection) > 0)
        sd_bus_emit_properties_changed_strv(bus->connection, BUS_PATH, BUS_INTERFACE, (char **)properties);
}

static int judge_credential(sd_bus_message *credentials, const char *key, bool *allowed)
{
    const uint32_t *groups;
    uint32_t user;
    size_t size;

    if (text_equal(key, "UnixUserID")) {
        int r = sd_bus_message_read(credentials, "v", "u", &user);
        *allowed |= r > 0 && (user == 0 || user == geteuid());
        return r;
    }
    if (!text_equal(key, "UnixGroupIDs"))
        return sd_bus_message_skip(credentials, "v");

    int r = sd_bus_message_enter_container(credentials, 'v', "au");
    if (r >= 0)
        r = sd_bus_message_read_array(credentials, 'u', (const void **)&groups, &size);
    const struct group *control = r >= 0 && !*allowed ? getgrnam(CONTROL_GROUP) : NULL;
    for (size_t i = 0; control && i < size / sizeof(*groups); i++)
        *allowed |= groups[i] == control->gr_gid;
    return r < 0 ? r : sd_bus_message_exit_container(credentials);
}

/* The bus took these from the kernel when the sender connected. Looking in /proc would be open to races. */
int bus_authorize(sd_bus_message *call, sd_bus_error *error)
{
    CLEANUP(sd_bus_message_unrefp) sd_bus_message *credentials = NULL;
    bool allowed = false;
    const char *key;

    int r = sd_bus_call_method(sd_bus_message_get_bus(call), "org.freedesktop.DBus", "/org/freedesktop/DBus",
                               "org.freedesktop.DBus", "GetConnectionCredentials", NULL, &credentials, "s",
                               sd_bus_message_get_sender(call));
    if (r >= 0)
        r = sd_bus_message_enter_container(credentials, 'a', "{sv}");
    while (r >= 0 && !allowed && sd_bus_message_enter_container(credentials, 'e', "sv") > 0) {
        r = sd_bus_message_read(credentials, "s", &key);
        if (r >= 0)
            r = judge_credential(credentials, key, &allowed);
        if (r >= 0)
            r = sd_bus_message_exit_container(credentials);
    }
    if (allowed)
        return 0;
    return sd_bus_error_setf(error, BUS_ERROR("AccessDenied"),
                             "Access denied: %s needs root or the group " CONTROL_GROUP,
                             sd_bus_message_get_member(call));
}
