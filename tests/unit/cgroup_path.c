#include "core/subject/cgroup_path.h"

#include "tests/unit/fixture.h"

static unsigned glob_one(const char *glob, const char *path)
{
    return cgroup_glob(&(Strings){ &glob, 1, 1 }, path);
}

Test(cgroup_path, a_star_stays_within_a_component)
{
    cr_expect_eq(glob_one("/system.slice/*.service", "/system.slice/a.service"), GLOB_MATCHES);
    cr_expect_eq(glob_one("/system.slice/*.service", "/system.slice"), GLOB_MATCHES_BELOW);
    cr_expect_eq(glob_one("/system.slice/*.service", "/"), GLOB_MATCHES_BELOW);
    cr_expect_eq(glob_one("/system.slice/*.service", "/system.slice/a.slice/b.service"), 0);
    cr_expect_eq(glob_one("/*", "/.hidden"), GLOB_MATCHES);
    cr_expect_eq(glob_one("/", "/"), GLOB_MATCHES);
    cr_expect_eq(glob_one("/", "/a"), 0);
}

Test(cgroup_path, two_stars_span_any_number_of_components)
{
    enum { BOTH = GLOB_MATCHES | GLOB_MATCHES_BELOW };

    cr_expect_eq(glob_one("/a/**", "/a"), BOTH);
    cr_expect_eq(glob_one("/a/**", "/a/b/c"), BOTH);
    cr_expect_eq(glob_one("/a/**", "/b"), 0);
    cr_expect_eq(glob_one("/**/x/y", "/x/x/y"), BOTH);
    cr_expect_eq(glob_one("/**/x/y", "/x/y/z"), GLOB_MATCHES_BELOW);
    cr_expect_eq(glob_one("/**/x/**/y", "/q/x/q/q/y"), BOTH);
}

Test(cgroup_path, a_backslash_is_itself)
{
    cr_expect_eq(glob_one("/a\\x2db*", "/a\\x2db.service"), GLOB_MATCHES);
    cr_expect_eq(glob_one("/a\\x2db*", "/ax2db.service"), 0);
}

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define UID "11111111-2222-3333-4444-55555555555a"

static void expect_names(const char *path, const char *unit, const char *pod, const char *container)
{
    CgroupNames names;

    cgroup_path_names(path, &names);
    cr_expect_str_eq(names.unit, unit);
    cr_expect_str_eq(names.pod_uid, pod);
    cr_expect_str_eq(names.container_id, container);
}

Test(cgroup_path, names_come_from_the_path_where_it_shows_them)
{
    expect_names("/", "", "", "");
    expect_names("/system.slice/a\\x2db.service/worker", "a\\x2db.service", "", "");
    expect_names("/system.slice/_cpu.service", "cpu.service", "", "");
    expect_names("/docker/" ID, "", "", ID);
    expect_names("/kubepods/burstable/pod" UID "/" ID, "", UID, ID);
    expect_names("/kubepods.slice/kubepods-pod11111111_2222_3333_4444_55555555555a.slice/crio-" ID ".scope",
                 "crio-" ID ".scope", UID, ID);
    expect_names("/system.slice/containerd.service/kubepods-pod11111111_2222_3333_4444_55555555555a.slice:"
                 "cri-containerd:" ID,
                 "containerd.service", UID, ID);
    expect_names("/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", "", "");
    expect_names("/podcast/f" ID, "", "", "");
}

Test(cgroup_path, the_mount_is_found_wherever_it_is)
{
    char hybrid[] = "30 1 0:1 / /sys/fs/cgroup rw - tmpfs tmpfs rw\n"
                    "31 30 0:2 / /sys/fs/cgroup/perf rw shared:5 - cgroup cgroup rw,perf_event\n"
                    "32 30 0:3 /part /mnt/part rw - cgroup2 cgroup2 rw\n"
                    "33 30 0:3 / /odd\\040place rw shared:6 - cgroup2 none rw\n";
    char legacy[] = "31 30 0:2 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n";
    CgroupMount mount;
    Error error;

    cr_assert_eq(cgroup_mount_parse(&mount, hybrid, NULL, &error), 0);
    cr_expect_str_eq(mount.directory, "/odd place");
    cr_expect(mount.perf_event_is_v1);
    cr_assert_eq(cgroup_mount_parse(&mount, legacy, NULL, &error), -ENOENT);
    expect_mention(error.message, "only cgroup v1");
}

Test(cgroup_path, the_hosts_tree_wins_over_that_of_a_cgroup_namespace)
{
    char mounts[] = "30 1 0:3 / /sys/fs/cgroup ro - cgroup2 cgroup2 rw\n"
                    "31 1 0:3 /../.. /host/cgroup ro - cgroup2 cgroup2 rw\n"
                    "32 1 0:3 /../../user.slice /branch ro - cgroup2 cgroup2 rw\n";
    CgroupMount mount;
    Error error;

    cr_assert_eq(cgroup_mount_parse(&mount, mounts, NULL, &error), 0);
    cr_expect_str_eq(mount.directory, "/host/cgroup");
}
