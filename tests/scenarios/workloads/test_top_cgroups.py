"""perfstatctl top --cgroups, on real cgroups."""
import json
import os
import pty
import re
import select
import termios

import pytest
from harness import PATIENCE, metric, wait_for
from harness.contention import Contention
from harness.needs import need

HOSTILE, LONG = "a\033[2J\tb\u009b", "long-" * 30 + "énd.service"


@pytest.fixture
def busy(tree, serve):
    """One cgroup that spins, and three that never ran."""
    tree.make("idle", "spinning", HOSTILE, LONG)
    defined = [metric(f"a_metric_with_a_long_name_{n}", r"page\-faults + 1234") for n in range(9)]
    daemon = serve(**tree.settings("bpf"), define=defined, window="1s")
    with tree.working(tree.join("spinning"), "spin"):
        daemon.scrape_after(3)
        yield


def test_a_pipe_gets_every_cgroup_and_metric_with_the_busiest_first(busy, tree, bus):
    def top(has_run, *flags):
        """On a busy machine, even a spinner can go without a CPU for an interval."""
        return wait_for("an interval with work",
                        lambda: has_run(text := bus.ctl("top", "--cgroups", *flags).stdout) and text)

    def rows_of(text):
        return [line.split() for line in text.splitlines() if tree.path() in line]

    text = top(lambda text: any(float(row[0]) for row in rows_of(text)))
    rows = rows_of(text)
    assert len(rows) == 4 and "4 cgroups\n" in text and text.replace("\n", "").isprintable()
    assert rows[0][-1] == tree.path("spinning") and float(rows[0][0]) > 0
    assert [int(cell.replace(",", "")) >= 1234 for cell in rows[0][1:-1] if "," in cell].count(True) >= 9
    assert ["0.00", *"-" * 10, tree.path("idle")] in rows and tree.path(LONG) in text
    assert bus.ctl("top", "--cgroups", "--count", "2").stdout.count("perfstatd is") == 2

    text = top(lambda text: any(json.loads(line)["cpus"] for line in text.splitlines()), "--json")
    first, *others = map(json.loads, text.splitlines())
    assert first["cgroup"] == tree.path("spinning") and len(first["values"]) == 10
    assert [row["cpus"] for row in others] == [0, 0, 0]


def lines_on_a_terminal(bus):
    keyboard, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    screen = bytearray()

    def has_ended():
        while select.select([keyboard], [], [], 0)[0]:
            screen.extend(os.read(keyboard, 65536))
        return b"\033[?1049l" in screen

    with open(keyboard), open(terminal), bus.ctl_in_background("top", "--cgroups", "--count", "1", stdin=terminal,
                                                               stdout=terminal) as top:
        wait_for("the frame", has_ended)
        assert top.wait(PATIENCE) == 0
    return screen.decode().replace("\r\n", "").split("\033[K")[:-1]


def test_it_fits_the_terminal_and_keeps_the_ends_of_paths(busy, bus):
    _, summary, *lines = lines_on_a_terminal(bus)
    assert "no room for" in summary and max(map(len, lines)) == 79
    assert any("..." in line and line.endswith("énd.service") for line in lines)


def test_without_cgroups_it_names_the_setting(serve, bus):
    serve()
    result = bus.ctl("top", "--cgroups", status=1)
    assert "cgroups" in result.stderr and not result.stdout


def test_an_answer_too_large_for_a_bus_is_refused_and_the_name_is_kept(tree, serve, bus):
    deep = "/".join(["x" * 250] * 15)
    tree.make(deep, *(f"{deep}/{n}" for n in range(9000)))
    serve(**tree.settings("bpf", f"{deep}/*", limit=9000))
    assert bus.error("ListCgroups").startswith("Limit: the answer would be over 31 MiB")
    assert bus.properties()["State"] == "running"


def test_it_shows_the_last_interval_and_not_the_window(tree, serve, bus):
    tree.make("done")
    daemon = serve(**tree.settings("bpf"), interval="500ms", window="16s")
    with tree.working(tree.join("done"), "spin"):
        daemon.scrape_after(2)
    wait_for("an idle interval", lambda: json.loads(bus.ctl("top", "--cgroups", "--json").stdout)["cpus"] == 0)
    assert bus.call("ListCgroups")[0]["cpus"] > 0


def cells_by_path(text):
    """For each cgroup, its cells by the first line of their headings."""
    headings, *rows = (re.split(r" {2,}", line.strip()) for line in text.splitlines()[3:])
    return {row[-1]: dict(zip(headings, row)) for row in rows if len(row) == len(headings)}


@pytest.mark.alone
def test_it_shows_the_daemons_verdict_and_other_columns_and_needs_no_pmu(tree, serve, bus):
    """On a host without a PMU, nothing at all can be counted for these cgroups."""
    with Contention(tree) as contention:
        contention.make("service"), contention.make("neighbour")
        daemon = serve(**tree.settings("bpf", metrics=["ipc"]), waiting=True, interval="500ms")
        need("not known without BPF" not in daemon.log, f"a build and a kernel with BPF: {daemon.log}")
        contention.run("service"), contention.run("neighbour")

        def waiting_service():
            cells = cells_by_path(bus.ctl("top", "--cgroups").stdout).get(tree.path("service"), {})
            return cells.get("verdict") == "waiting" and "/neighbour " in cells["waits for"] and cells

        cells = wait_for("the verdict", waiting_service)
        assert "waits for" in lines_on_a_terminal(bus)[3]
        (row, _) = map(json.loads, bus.ctl("top", "--cgroups", "--json").stdout.splitlines())
    assert float(cells["CPUs"]) > 0 and float(cells["waiting"]) > 0 and cells["throttled"] == "0.00"
    assert "steal" in row["columns"] and float(cells["steal"]) >= 0, "top has no code for this column"


@pytest.mark.alone
def test_top_and_the_page_agree_on_a_quota_and_a_pause_ends_the_verdict(tree, serve, bus):
    def rows(*flags):
        return [json.loads(line) for line in bus.ctl("top", "--json", *flags).stdout.splitlines()]

    with Contention(tree) as contention:
        contention.limit("service", 0.1)
        daemon = serve(**tree.settings("bpf"), waiting=True, interval="500ms")
        contention.run("service")
        wait_for("the verdict", lambda: rows("--cgroups")[0]["verdict"] == "throttled")
        wait_for("the page", lambda: f"throttled by the quota on {tree.path('service')}" in daemon.get("/").text)
        assert "running" in {row.get("column") for row in rows()}
        bus.ctl("pause")
        (row,) = rows("--cgroups")
    assert row["verdict"] == "unknown" and "throttled" not in row and rows() == []
    assert "perfstat_cgroup_throttled_seconds_total" in daemon.get("/metrics").text


@pytest.mark.parametrize("method", ["bpf", "events"])
def test_a_cgroup_that_may_run_on_cpus_left_out_is_not_idle(tree, serve, bus, method):
    def verdict():
        daemon.scrape_after(3)
        return json.loads(bus.ctl("top", "--cgroups", "--json").stdout)["verdict"]

    cpus = sorted(os.sched_getaffinity(0))
    need(len(cpus) > 1, "two CPUs")
    tree.make("a")
    daemon = serve(**tree.settings(method, metrics=["ipc"]), waiting=True)
    assert verdict() == "idle"
    daemon.reload(cpus=str(cpus[0]))
    assert verdict() == "unknown"
