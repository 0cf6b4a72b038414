"""However saving fails, no total that was served falls after a restart. The folder is a real, small tmpfs."""
import errno
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import wait_for
from harness.needs import need_root, need_tools
from harness.scrape import assert_no_total_falls

FEW = ["page-faults"]
MANY = [*FEW, *(f"software/config=2,name=event_{n}/" for n in range(60))]  # their state takes several pages


class Disk:
    """A tmpfs in a mount namespace that lasts as long as `holder`. The test reaches it through /proc."""

    def __init__(self, mount, holder):
        self.mount, self.enter = mount, ["nsenter", "--mount", "--target", str(holder.pid)]
        self.top = Path(f"/proc/{holder.pid}/root{mount}")
        self.folder = self.top / "run"
        self.folder.mkdir()
        self.env = [f"RUNTIME_DIRECTORY={mount}/run", f"DBUS_SYSTEM_BUS_ADDRESS=unix:path={mount}/none"]
        self.under = [*self.enter, "env", *self.env]

    def fill(self):
        with pytest.raises(OSError) as failure:
            (self.top / "filler").write_bytes(bytes(1 << 20))
        assert failure.value.errno == errno.ENOSPC

    def remount(self, mode):
        subprocess.run([*self.enter, "mount", "-o", f"remount,{mode}", self.mount], check=True)


@pytest.fixture
def disk():
    need_root()
    need_tools("unshare", "nsenter", "mount")
    with tempfile.TemporaryDirectory() as mount:  # tmp_path may be too long for a socket
        command = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs -o size=512k tmpfs "$0" && echo && exec cat', mount]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdout.readline()
            yield Disk(mount, holder)


@pytest.fixture
def launch(start, disk):
    def launch(events=FEW):
        return start(under=disk.under, metrics=["page_faults_per_second"], events=events, waiting=True,
                     reader="syscall")

    return launch


def scrape_in(daemon, state):
    return wait_for(state, lambda: (scrape := daemon.scrape()).value("perfstatd_state", state=state) and scrape)


def assert_withheld(daemon, reason):
    scrape_in(daemon, "degraded")
    scrape = daemon.scrape_after(1)
    assert not scrape.totals and scrape.value("perfstatd_save_errors_total") > 0
    assert scrape.select("perfstat_system_page_faults_per_second"), "the gauges go on"
    page = daemon.get("/").text
    assert reason in daemon.log and reason in page and "All that is asked for" not in page


def test_a_full_folder_and_a_state_that_grows(launch, disk, build):
    first = launch()
    served = first.scrape_after(3)
    disk.fill()
    assert_no_total_falls(served, served := first.scrape_after(2))  # what has its room is still saved
    first.reload(events=MANY)
    assert_withheld(first, "No space left")
    status = build.run("perfstatctl", "status", "--config", "/dev/null", under=disk.under).stdout
    assert "degraded" in status and "No space left" in status
    first.kill()

    second = launch(MANY)
    assert_withheld(second, "No space left")
    (disk.top / "filler").unlink()
    recovered = scrape_in(second, "running")
    second.kill()
    assert_no_total_falls(served, recovered, launch(MANY).scrape())


def test_a_read_only_folder_still_gives_its_totals(launch, disk):
    first = launch()
    served = first.scrape_after(8)
    first.stop()
    disk.remount("ro")
    second = launch()
    assert_withheld(second, "Read-only")
    disk.remount("rw")
    assert "going on from the saved totals" in second.log
    assert_no_total_falls(served, scrape_in(second, "running"))


def test_a_folder_that_is_deleted_is_filled_again_when_it_is_back(launch, disk):
    first = launch()
    first.scrape_after(8)
    shutil.rmtree(disk.folder.rename(disk.top / "away"))  # or the daemon makes its files again meanwhile
    assert_withheld(first, "No such file")
    disk.folder.mkdir()
    served = scrape_in(first, "running")
    first.kill()
    assert_no_total_falls(served, launch().scrape())


def test_totals_that_were_out_of_reach_at_the_start_are_not_overwritten(launch, disk):
    first = launch()
    served = first.scrape_after(8)
    first.stop()
    disk.folder.rename(disk.top / "away")
    second = launch()
    (disk.top / "away").rename(disk.folder)
    wait_for("the advice", lambda: "restart the daemon" in second.log)
    assert_withheld(second, "restart the daemon")
    second.stop()
    assert_no_total_falls(served, launch().scrape())


def test_without_room_in_systemds_store_the_folder_is_used(start, supervisor, tmp_path):
    first = start(**supervisor.options(FDSTORE=1, RUNTIME_DIRECTORY=tmp_path))
    served = first.scrape_after(8)
    first.kill()
    assert_no_total_falls(served, start(**supervisor.options(FDSTORE=1, RUNTIME_DIRECTORY=tmp_path)).scrape())
    assert_withheld(start(**supervisor.options(FDSTORE=1), metrics=["page_faults_per_second"]), "has no room")


def test_the_only_stored_state_is_never_withdrawn(start, supervisor):
    first = start(**supervisor.options())
    first.scrape_after(2)
    first.stop()
    supervisor.store.remove(("state", lost := supervisor.stored("state")[0]))
    os.close(lost)
    start(**supervisor.options())
    assert len(supervisor.stored("state")) == 2
    assert {"FDSTOREREMOVE": "1", "FDNAME": "state"} not in supervisor.messages
