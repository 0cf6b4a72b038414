"""With no settings, the daemon keeps the account of every cgroup, and all its outputs say the same."""
import html
import json

import pytest
from harness import wait_for

pytestmark = pytest.mark.incident

TIMING = {"interval": "250ms", "window": "1s"}


@pytest.fixture
def limited(scene):
    """A service behind an I/O limit, and the words for that."""
    scene.limit_io("db", "riops", 100)
    scene.run("db", f"1 read={scene.file('table', 8)} done")
    return f"waits for {scene.device}, under the I/O limit of 100 reads a second on {scene.path('db', 'blkio')}"


def test_top_the_page_and_why_say_the_same(scene, limited, serve, bus):
    daemon = serve(waiting=None, **TIMING)
    daemon.scrape_after(4)
    assert limited in scene.why(seconds=1, as_json=False)
    assert limited in html.unescape(daemon.get("/").text)
    wait_for("the words in top", lambda: limited in bus.ctl("top").stdout)

    rows = map(json.loads, bus.ctl("top", "--cgroups", "--json").stdout.splitlines())
    (row,) = (row for row in rows if row["cgroup"] == scene.path("db"))
    assert row["verdict"] == "disk" and row["delays"].startswith(f"waits for {scene.device}")


def test_prometheus_gets_a_cgroup_only_once_it_is_selected(scene, limited, start):
    daemon = start(waiting=None, **TIMING)
    scrape = daemon.scrape_after(4)
    assert list(scrape.by("verdict", "perfstat_system_verdict").values()) == [1]
    assert scrape.value("perfstat_system_thread_seconds_total", state="disk") > 0.5
    assert not [name for name in scrape.families if name.startswith("perfstat_cgroup_")]
    assert "stepped-load" not in scrape.text + daemon.get("/").text

    daemon.reload(cgroups={"match": [scene.path("db")]})
    scrape = daemon.scrape_after(4)
    assert scrape.by("verdict", "perfstat_cgroup_verdict", cgroup=scene.path("db")) == {"disk": 1}
    assert set(scrape.by("cgroup", "perfstat_cgroup_wall_seconds_total", state="disk")) == {scene.path("db")}

    daemon.reload(waiting=False)
    assert not [name for name in daemon.scrape_after(1).families if "verdict" in name or "thread_seconds" in name]


@pytest.mark.parametrize("waiting, state", [(None, "running"), (True, "degraded")])
def test_a_host_without_bpf_is_at_fault_only_if_the_account_was_asked_for(start, waiting, state):
    without_bpf = ["setpriv", "--bounding-set=-bpf,-sys_admin", "--inh-caps=-bpf,-sys_admin"]
    daemon = start(under=without_bpf, waiting=waiting, metrics=["page_faults_per_second"])
    scrape = daemon.scrape_after(1)
    assert scrape.value("perfstatd_state", state=state) == 1 and "without BPF" in daemon.log
    assert scrape.select("perfstat_system_verdict")
