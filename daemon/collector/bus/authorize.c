/* Who may control the daemon. */
#include <grp.h>
#include <pwd.h>

#include "core/base/text.h"
#include "daemon/collector/bus/interface.h"
#include "daemon/common/bus_names.h"

#define CONTROL_GROUP "perfstatd"

typedef struct Credentials {
    bool has_user, has_groups;
    uint32_t user;
    const uint32_t *groups; /* the message's */
    size_t n_groups;
} Credentials;

static int read_credential(sd_bus_message *message, const char *key, Credentials *credentials)
{
    size_t size = 0;

    if (text_equal(key, "UnixUserID")) {
        credentials->has_user = true;
        return sd_bus_message_read(message, "v", "u", &credentials->user);
    }
    if (!text_equal(key, "UnixGroupIDs"))
        return sd_bus_message_skip(message, "v");

    int r = sd_bus_message_enter_container(message, 'v', "au");
    if (r >= 0)
        r = sd_bus_message_read_array(message, 'u', (const void **)&credentials->groups, &size);
    credentials->has_groups = true;
    credentials->n_groups = size / sizeof(*credentials->groups);
    return r < 0 ? r : sd_bus_message_exit_container(message);
}

static int read_credentials(sd_bus_message *message, Credentials *credentials)
{
    const char *key;

    int r = sd_bus_message_enter_container(message, 'a', "{sv}");
    while (r >= 0 && (r = sd_bus_message_enter_container(message, 'e', "sv")) > 0) {
        r = sd_bus_message_read(message, "s", &key);
        if (r >= 0)
            r = read_credential(message, key, credentials);
        if (r >= 0)
            r = sd_bus_message_exit_container(message);
    }
    return r;
}

static bool user_is_in_group(uid_t uid, gid_t gid)
{
    const struct passwd *user = getpwuid(uid);
    int n = 0;

    if (!user)
        return false;
    getgrouplist(user->pw_name, user->pw_gid, NULL, &n);
    CLEANUP(freep) gid_t *groups = calloc((size_t)n + 1, sizeof(*groups));
    if (!groups || getgrouplist(user->pw_name, user->pw_gid, groups, &n) < 0)
        return false;
    for (int i = 0; i < n; i++)
        if (groups[i] == gid)
            return true;
    return false;
}

bool bus_credentials_allow(sd_bus_message *message, const char *group_name)
{
    Credentials credentials = { 0 };

    if (read_credentials(message, &credentials) < 0 || !credentials.has_user)
        return false;
    if (credentials.user == 0 || credentials.user == geteuid())
        return true;
    const struct group *group = getgrnam(group_name);
    if (!group)
        return false;

    /* Before 1.13.10, dbus does not tell a process's groups. Those that the user is a member of have to do.
     */
    if (!credentials.has_groups)
        return user_is_in_group(credentials.user, group->gr_gid);
    for (size_t i = 0; i < credentials.n_groups; i++)
        if (credentials.groups[i] == group->gr_gid)
            return true;
    return false;
}

/* The bus took these from the kernel when the sender connected. Looking in /proc would be open to races. */
int bus_authorize(sd_bus_message *call, sd_bus_error *error)
{
    CLEANUP(sd_bus_message_unrefp) sd_bus_message *credentials = NULL;

    /* On our own socket, nobody else gets as far as a call. */
    if (sd_bus_is_bus_client(sd_bus_message_get_bus(call)) == 0)
        return 0;
    int r = sd_bus_call_method(sd_bus_message_get_bus(call), "org.freedesktop.DBus", "/org/freedesktop/DBus",
                               "org.freedesktop.DBus", "GetConnectionCredentials", NULL, &credentials, "s",
                               sd_bus_message_get_sender(call));
    if (r >= 0 && bus_credentials_allow(credentials, CONTROL_GROUP))
        return 0;
    return sd_bus_error_setf(error, BUS_ERROR("AccessDenied"),
                             "Access denied: %s needs root or the group " CONTROL_GROUP,
                             sd_bus_message_get_member(call));
}
