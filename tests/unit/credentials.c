/* Who may control the daemon, by what old and new buses tell of a caller. */
#include <criterion/criterion.h>
#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>

#include "daemon/collector/bus/interface.h"

/* `group` is what the bus lists for the caller, or NULL if it is too old to list any. */
static bool allows(uid_t user, const gid_t *group, const char *controlling_group)
{
    CLEANUP(sd_bus_close_unrefp) sd_bus *bus = NULL;
    CLEANUP(sd_bus_message_unrefp) sd_bus_message *message = NULL;
    int ends[2];

    cr_assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && sd_bus_new(&bus) >= 0 &&
              sd_bus_set_fd(bus, ends[0], ends[0]) >= 0 && sd_bus_start(bus) >= 0 &&
              sd_bus_message_new_signal(bus, &message, "/", "a.b", "c") >= 0);
    int r = group ? sd_bus_message_append(message, "a{sv}", 2, "UnixUserID", "u", user, "UnixGroupIDs", "au",
                                          1, *group)
                  : sd_bus_message_append(message, "a{sv}", 1, "UnixUserID", "u", user);
    cr_assert(r >= 0 && sd_bus_message_seal(message, 1, 0) >= 0 && sd_bus_message_rewind(message, true) >= 0);
    close(ends[1]);
    return bus_credentials_allow(message, controlling_group);
}

Test(credentials, a_member_is_let_in_whether_or_not_the_bus_lists_groups)
{
    const struct passwd *user = getpwnam("daemon");
    char name[64];

    if (!user || user->pw_uid == geteuid() || !getgrgid(user->pw_gid))
        cr_skip_test("it needs the user daemon, and to run as another");
    uid_t uid = user->pw_uid;
    gid_t member = user->pw_gid, other = member + 1;
    snprintf(name, sizeof(name), "%s", getgrgid(member)->gr_name);

    cr_expect(allows(uid, &member, name));
    cr_expect(allows(uid, NULL, name));
    cr_expect_not(allows(uid, &other, name));
    cr_expect_not(allows(uid, NULL, "root"));
    cr_expect_not(allows(uid, NULL, "no-such-group"));
    cr_expect(allows(0, NULL, "no-such-group"));
}
