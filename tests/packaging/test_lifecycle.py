"""The packages on a fresh system, from installing to purging."""
import json
import re

import pytest

from container import run
from harness import wait_for

SETTINGS = "/etc/perfstatd/perfstatd.json"
EDITED = '{"interval": "100ms", "events": ["sched:sched_switch"]}'


@pytest.fixture(scope="session")
def newer_deb(deb, packages, tmp_path_factory):
    """The same files and scripts under a higher version, which saves a build."""
    folder = tmp_path_factory.mktemp("newer") / "root"
    run("dpkg-deb", "--raw-extract", deb, folder)
    control = folder / "DEBIAN/control"
    control.write_text(re.sub(r"^Version: .*", r"\g<0>+1", control.read_text(), flags=re.M))
    run("dpkg-deb", "--build", folder, packages / "newer.deb")
    return packages / "newer.deb"


def status(system):
    return json.loads(system.sh("perfstatctl status --json"))


def check_service(system):
    """No waiting: it serves, and is on the bus, by the time that the start returns."""
    assert system.scrape().count("context-switches") > 0
    assert status(system)["State"] == "running"
    assert system.sh(f"stat -c %U /proc/{system.show('MainPID')}/") == "perfstatd"
    assert system.show("ActiveState", "perfstatd.socket") == "inactive"


def check_upgrade(system, command):
    system.sh(f"echo '{EDITED}' >{SETTINGS}; systemctl reload perfstatd")
    # Only root can look a tracepoint up. The total is let grow, so that a fresh one could not pass for it.
    before = wait_for("3 s of counting", lambda: (now := system.scrape()).observed("sched:sched_switch") > 3 and now)
    pid = system.show("MainPID")

    system.sh(command)
    after = system.scrape()
    assert system.show("MainPID") not in (pid, "0")
    assert system.sh(f"cat {SETTINGS}") == EDITED
    for event in "context-switches", "sched:sched_switch":
        assert after.count(event) >= before.count(event) > 0
        assert after.observed(event) > before.observed(event)
    journal = system.sh("journalctl --sync; journalctl --unit perfstatd")
    assert re.search(r"with [1-9]\d* counters that were kept open", journal)


def check_catalog(system, command):
    system.sh("""echo '{"metrics": ["from_catalog"]}' >/etc/perfstatd/conf.d/mine.json; systemctl reload perfstatd""")
    assert system.scrape().reason("from_catalog") == "unknown"
    system.sh(command)
    assert system.scrape().reason("from_catalog") == "ok"
    system.sh("rm /etc/perfstatd/conf.d/mine.json")


def check_gone(system, but=()):
    assert system.leftovers() == list(but)
    assert system.sh("systemctl list-units --all --no-legend 'perfstatd*'") == ""
    system.sh("curl --silent http://127.0.0.1:10370/metrics", status=7)  # refused
    assert system.sh("id -un perfstatd") == "perfstatd"


def test_deb(boot, deb, newer_deb, catalog_deb):
    system = boot()
    assert system.leftovers() == []
    system.sh(f"dpkg --install /mnt/{deb.name}")
    assert system.show("UnitFileState") == "enabled"
    assert system.show("AmbientCapabilities") == "cap_sys_admin cap_perfmon cap_bpf"
    check_service(system)
    check_upgrade(system, f"dpkg --install /mnt/{newer_deb.name}")
    check_catalog(system, f"dpkg --install /mnt/{catalog_deb.name}")

    system.sh("dpkg --remove perfstatd")
    assert system.sh(f"cat {SETTINGS}") == EDITED
    system.sh("dpkg --purge perfstatd perfstatd-catalog")
    check_gone(system)


def test_deb_with_the_socket_and_without_the_drop_in(boot, deb, newer_deb):
    system = boot()
    system.sh(f"""dpkg --install /mnt/{deb.name}
        mkdir /etc/systemd/system/perfstatd.service.d
        ln -s /dev/null /etc/systemd/system/perfstatd.service.d/cap-sys-admin.conf
        systemctl stop perfstatd.service
        systemctl enable --now perfstatd.socket""")
    assert system.show("AmbientCapabilities") == "cap_perfmon cap_bpf"
    wait_for("a sample from the daemon that the scrape started", lambda: system.scrape().samples > 0)
    wait_for("the service", lambda: system.show("ActiveState") == "active")
    check_upgrade(system, f"dpkg --install /mnt/{newer_deb.name}")
    assert system.show("ActiveState", "perfstatd.socket") == "active"

    system.sh("rm -r /etc/systemd/system/perfstatd.service.d; dpkg --purge perfstatd")
    check_gone(system)


def test_rpm(boot, rpm, catalog_rpm):
    """On Debian, whose rpm runs the scripts as any other does, but knows of no installed package."""
    system = boot()
    system.sh(f"rpm --install --nodeps /mnt/{rpm.name}; systemctl start perfstatd")
    assert system.show("AmbientCapabilities") == "cap_perfmon cap_bpf"
    check_service(system)
    check_upgrade(system, f"rpm --reinstall --nodeps /mnt/{rpm.name}")
    check_catalog(system, f"rpm --install --nodeps /mnt/{catalog_rpm.name}")

    system.sh("rpm --erase perfstatd perfstatd-catalog")
    check_gone(system, but=["/etc/perfstatd", f"{SETTINGS}.rpmsave"])
