"""perfstatctl top --cgroups, on real cgroups."""
import json
import os
import pty
import select
import termios

import pytest
from harness import PATIENCE, metric, wait_for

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


def test_it_fits_the_terminal_and_keeps_the_ends_of_paths(busy, bus):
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
    _, summary, *lines = screen.decode().replace("\r\n", "").split("\033[K")[:-1]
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
