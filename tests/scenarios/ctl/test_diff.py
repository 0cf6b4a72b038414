"""stat -r, and perfstatctl diff."""
import json
import os
import pty
import re
import subprocess

import pytest
from harness import PATIENCE
from harness.needs import need_root
from harness.simhost import Simhost
from pytest import approx


def touch(build, pages):
    return f"echo brief 1 {pages} | {build.folder}/tests/scenarios/threads-at-work >/dev/null"


def rows_of(result):
    return {row.get("event") or row["metric"]: row for row in map(json.loads, result.stdout.splitlines())}


@pytest.fixture
def diff(build):
    return lambda *arguments, **options: build.run("perfstatctl", "diff", *arguments, **options)


@pytest.fixture
def write(tmp_path):
    """write(name, {event or metric: [value of each run]}) makes a recording. A metric's name begins with topdown."""

    def write(name, quantities, **facts):
        lines = []
        for run, values in enumerate(zip(*quantities.values()), 1):
            lines += [{"metric": key, "value": value, "unit": "%", "run": run} if key.startswith("topdown")
                      else {"event": key, "count": value, "run": run} for key, value in zip(quantities, values)]
            lines.append({"run": run, "elapsed": 1, "status": 0, "command": "make", "host": "a", **facts})
        (tmp_path / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
        return tmp_path / name

    return write


def around(value, n=5):
    return [value + step for step in range(-(n // 2), n - n // 2)]


def test_6_percent_more_page_faults_are_found_with_five_runs_each(build, ctl, diff, tmp_path):
    need_root()
    for name, pages in ("a", 50000), ("b", 53000):
        ctl().run("stat", "-r", "5", "--warmup", "1", "--json", "-o", tmp_path / name, "sh", "-c", touch(build, pages))
    lines = [json.loads(line) for line in (tmp_path / "a").read_text().splitlines()]
    assert [line["run"] for line in lines if "elapsed" in line] == [1, 2, 3, 4, 5]

    result = diff("--json", tmp_path / "a", tmp_path / "b")
    faults = rows_of(result)["page-faults"]
    assert faults["significant"] and faults["change"] == approx(0.06, abs=0.002) and faults["p"] == approx(2 / 252)
    assert faults["low"] <= faults["change"] <= faults["high"] and "the commands differ" in result.stderr


def test_two_commands_take_turns(build, diff, tmp_path):
    need_root()
    runs = [f"printf {name} >>{tmp_path}/order; echo noise; {touch(build, pages)}" for name,
            pages in (("a", 5000), ("b", 6000))]
    result = diff("--config", "/dev/null", "--json", "-r", "4", "-e", "page-faults", "--run", runs[0], "--run", runs[1])
    assert (tmp_path / "order").read_text() == "ab" + "abba" * 2
    assert rows_of(result)["page-faults"]["b"] - rows_of(result)["page-faults"]["a"] == approx(1000, abs=50)
    assert "nothing is compared" in diff("--config", "/dev/null", "--run", "true", "--run", "exit 9", status=9).stderr


def test_events_that_would_multiplex_are_spread_over_passes(ctl, tmp_path):
    host, events = Simhost("skylakex", "--cores", "1"), [f"r{n:x}01" for n in range(1, 11)]
    count = f"printf x >>{tmp_path}/count"
    result = ctl(host).run("diff", "--json", "-r", "4", "--warmup", "0", "-e", ",".join(events), "--run", count,
                           "--run", count)
    assert "each run takes 3 passes" in result.stderr and len((tmp_path / "count").read_text()) == 2 * 4 * 3
    assert [(rows_of(result)[event]["runs_a"], rows_of(result)[event]["runs_b"]) for event in events] == [(4, 4)] * 10


def test_people_see_the_largest_real_change_first_and_where_the_cycles_went(write, diff):
    a = write("a", {"noise": [1, 900, 5, 700, 3], "small": around(1000), "cycles": around(10**6),
                    "topdown_backend_bound": [20] * 5})
    b = write("b", {"noise": [800, 2, 600, 4, 950], "small": around(1010), "cycles": around(2 * 10**6),
                    "topdown_backend_bound": [60] * 5})
    rows = [line.split() for line in diff(a, b).stdout.splitlines()[4:]]
    assert [(row[0], row[-1]) for row in rows[:4]] == [("topdown_backend_bound", "yes"), ("cycles", "yes"),
                                                       ("small", "yes"), ("noise", "no")]
    assert rows[-1] == ["topdown_backend_bound", "200,000", "1,200,000", "+1,000,000"]


def test_markdown_keeps_names_as_text(write, diff):
    a, b = (write(name, {"a|<b>": around(value)}, command="make `x`") for name, value in (("a", 100), ("b", 110)))
    text = diff("--markdown", a, b).stdout
    assert "- A: make \\`x\\` (5 runs)" in text
    row = "| a\\|\\<b\\> | 100 | 110 | +10.0% | +6.93% to +13.1% | 0.008 | yes |"
    assert "|---|--:|--:|--:|--:|--:|--:|\n" + row in text


@pytest.mark.parametrize("bound, status", [
    ("instructions=2%", 1), ("instructions=4%", 0), ("instructions=-2%", 0), ("cycles=-2%", 1), ("cycles=2%", 0),
    ("noise=2%", 2), ("typo=2%", 2), ("instructions=2", 2), ("instructions", 2)])
def test_a_bound_gives_the_exit_status(write, diff, bound, status):
    a = write("a", {"instructions": around(1000), "cycles": around(1000), "noise": [1, 900, 5, 700, 3]})
    b = write("b", {"instructions": around(1030), "cycles": around(900), "noise": [800, 2, 600, 4, 950]})
    assert bool(diff(a, b, "--fail-above", bound, status=status).stderr) == bool(status)


def test_too_few_runs_are_said_to_be_and_pass_no_check(write, diff):
    a, b = write("a", {"cycles": around(100, 3)}), write("b", {"cycles": around(200, 3)}, host="b")
    assert "too few runs to tell" in diff(a, b).stdout and "the hosts differ" in diff(a, b).stderr
    assert not rows_of(diff("--json", a, b))["cycles"]["significant"]
    assert "too few runs" in diff(a, b, "--fail-above", "cycles=2%", status=2).stderr


@pytest.mark.parametrize("change, message", [
    (lambda text: "", "has no runs"), (lambda text: text[:-20], ":10: this is not JSON"),
    (lambda text: text[:text.rindex("{")], "ends in the middle of run 5"),
    (lambda text: text * 201, "more than 1000 runs"),
    (lambda text: '{"event": "cs", "count": 1}', ":1: this is not a recording"),
    (lambda text: text.replace('"count": 99', '"count": "x"'), ":3: the event has no number")])
def test_a_bad_file_is_refused_with_the_cause(write, diff, change, message):
    good, bad = write("a", {"cycles": around(100)}), write("b", {"cycles": around(100)})
    bad.write_text(change(bad.read_text()))
    assert message in diff(good, bad, status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_with_our_messages_in_it(write, diff, encoding):
    a, b = write("a", {"cycles": around(100)}), write("b", {"cycles": around(110)})
    clean = diff(a, b).stdout
    b.write_bytes(("perfstatctl: no catalog\n" + b.read_text()).replace("\n", "\r\n").encode(encoding))
    assert diff(a, b).stdout == clean


def test_repeats_show_progress_on_a_terminal_and_then_the_median(build, tmp_path):
    need_root()
    keyboard, terminal = pty.openpty()
    script = f"printf x >>{tmp_path}/n; {touch(build, f'$(wc -c <{tmp_path}/n)0000')}"
    with open(keyboard, "rb", buffering=0) as screen, open(terminal):
        subprocess.run([build.folder / "perfstatctl", "stat", "--config", "/dev/null", "-e", "faults", "-r", "3",
                        "--warmup", "1", "sh", "-c", script], stderr=terminal, check=True, timeout=PATIENCE)
        os.write(terminal, b"END")
        text = b""
        while not text.endswith(b"END"):
            text += screen.read(4096)
    median, spread = re.search(r"median of 3 runs.*page-faults +([\d,]+) .*?± ([\d.]+)%", text.decode(), re.S).groups()
    assert b"run 4 of 4" in text
    assert int(median.replace(",", "")) == approx(30000, rel=0.05) and float(spread) == approx(33, abs=2)
