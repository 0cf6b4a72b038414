/* The methods that change something, and who may call them. */
#include <grp.h>

#include "core/base/text.h"
#include "daemon/collector/bus/interface.h"
#include "daemon/common/bus_names.h"

#define CONTROL_GROUP "perfstatd"

enum { WATCH_METRIC_LIMIT = 256 };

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

int method_reload(sd_bus_message *call, void *context, sd_bus_error *error)
{
    BusObject *object = context;
    Error why = { "" };

    int r = bus_authorize(call, error);
    if (r < 0)
        return r;
    r = object->service.reload(object->service.context, &why);
    return r < 0 ? bus_fail(error, BUS_ERROR("BadSettings"), "%s", error_message(&why, r))
                 : sd_bus_reply_method_return(call, "");
}

int method_reset(sd_bus_message *call, void *context, sd_bus_error *error)
{
    BusObject *object = context;

    int r = bus_authorize(call, error);
    if (r < 0)
        return r;
    object->service.reset(object->service.context);
    return sd_bus_reply_method_return(call, "");
}

int method_pause(sd_bus_message *call, void *context, sd_bus_error *error)
{
    BusObject *object = context;
    uint64_t timeout_usec;
    const char *reason;

    int r = bus_authorize(call, error);
    if (r >= 0)
        r = sd_bus_message_read(call, "st", &reason, &timeout_usec);
    if (r >= 0)
        r = leases_take(&object->leases, call, reason, timeout_usec);
    if (r == -ENOSPC)
        return bus_fail(error, BUS_ERROR("Limit"), "there are %d pauses already", LEASE_LIMIT);
    return r < 0 ? r : sd_bus_reply_method_return(call, "");
}

int method_resume(sd_bus_message *call, void *context, sd_bus_error *error)
{
    BusObject *object = context;

    int r = bus_authorize(call, error);
    if (r < 0)
        return r;
    leases_release(&object->leases, sd_bus_message_get_sender(call));
    return sd_bus_reply_method_return(call, "");
}

static const char *error_name(int code)
{
    switch (code) {
    case -ESRCH:
        return BUS_ERROR("NoSuchProcess");
    case -EINVAL:
        return BUS_ERROR("InvalidArgument");
    case -ENOENT:
        return BUS_ERROR("UnknownMetric");
    case -EMFILE:
    case -ENFILE:
        return BUS_ERROR("Limit");
    default:
        return BUS_ERROR("NotCounted");
    }
}

/* The names are the call's. */
static int read_names(sd_bus_message *call, Arena *arena, Strings *names, sd_bus_error *error)
{
    const char *name;

    int r = sd_bus_message_enter_container(call, 'a', "s");
    while (r >= 0 && (r = sd_bus_message_read(call, "s", &name)) > 0) {
        if (names->n == WATCH_METRIC_LIMIT)
            return bus_fail(error, BUS_ERROR("Limit"), "a watch takes at most %d names", WATCH_METRIC_LIMIT);
        if (!*name || strlen(name) > NAME_MAX)
            return bus_fail(error, BUS_ERROR("InvalidArgument"), "a metric's name has 1 to %d bytes",
                            NAME_MAX);
        r = array_push(arena, names, name);
    }
    return r;
}

int method_watch(sd_bus_message *call, void *context, sd_bus_error *error)
{
    BusObject *object = context;
    CLEANUP(arena_done) Arena arena = { 0 };
    Strings metrics = { 0 };
    Error why = { "" };
    int32_t pid;

    int r = bus_authorize(call, error);
    if (r >= 0)
        r = sd_bus_message_read(call, "i", &pid);
    if (r >= 0)
        r = read_names(call, &arena, &metrics, error);
    if (r < 0)
        return r;
    if (pid <= 0)
        return bus_fail(error, BUS_ERROR("InvalidArgument"), "%d is not a pid", pid);

    r = object->service.watch(object->service.context, pid, &metrics, &why);
    return r < 0 ? bus_fail(error, error_name(r), "%s", error_message(&why, r))
                 : sd_bus_reply_method_return(call, "");
}

int method_unwatch(sd_bus_message *call, void *context, sd_bus_error *error)
{
    BusObject *object = context;
    int32_t pid;

    int r = bus_authorize(call, error);
    if (r >= 0)
        r = sd_bus_message_read(call, "i", &pid);
    if (r < 0)
        return r;
    if (!object->service.unwatch(object->service.context, pid))
        return bus_fail(error, BUS_ERROR("NotCounted"), "process %d is not being watched", pid);
    return sd_bus_reply_method_return(call, "");
}

