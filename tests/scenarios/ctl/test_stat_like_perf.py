"""Each flag of perf stat, given to perf and to perfstatctl stat on the real kernel."""
import os
import subprocess
import sys

import pytest
from harness import PATIENCE
from harness.needs import need_root, need_tools
from harness.perf_formats import PLACES, parse
from harness.threads import Threads
from pytest import approx

PAGES, CPU = 20000, max(os.sched_getaffinity(0))

# A tool lets its command go before it looks at the clock, and may lose the CPU in between.
UNTIL_THE_TOOL_WAITS = "until read _ _ state _ </proc/$PPID/stat && [ $state = S ]; do sleep 0.05; done"


@pytest.fixture(params=[["-x", ";"], ["-j"]], ids=["csv", "json"])
def form(request):
    return request.param


@pytest.fixture
def tools(build):
    need_root()
    need_tools("perf")
    return [["perf", "stat"], [build.folder / "perfstatctl", "stat", "--config", "/dev/null"]]


def run(*command, status=0):
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, stdin=subprocess.DEVNULL)
    assert result.returncode == status, result.stderr
    return result


@pytest.fixture
def both(tools, form, tmp_path):
    """Gives perf's rows and ours, which have been checked to be about the same things in the same order."""

    def both(*arguments):
        outputs = []
        for tool in tools:
            run(*tool, *form, "-o", tmp_path / "out", *arguments)
            outputs.append(parse((tmp_path / "out").read_text(), [*form, *arguments])[0])
        keys = [*PLACES.values(), "aggregate-number", "unit", "event", "cgroup"]
        perfs, ours = ([[row.get(key) for key in keys] for row in rows] for rows in outputs)
        assert ours == perfs != []
        return outputs

    return both


@pytest.fixture
def touch(build):
    """A shell command that causes so many page faults, on one CPU. It goes first, to be done before any timeout."""
    work = f"nice -n -20 taskset -c {CPU} {build.folder}/tests/scenarios/threads-at-work"
    return f"echo brief 1 {PAGES} | {work} >/dev/null"


def values(rows, event="faults"):
    return [row["counter-value"] for row in rows if row["event"] == event]


@pytest.mark.parametrize("flags", [[], ["-d"], ["-ddd"], ["-r", "3"]], ids=str)
def test_the_usual_events_of_a_command(both, touch, flags):
    perfs, ours = both(*flags, "sh", "-c", touch)
    assert values(ours, "page-faults") == approx(values(perfs, "page-faults"), rel=0.01)
    for perf, our in zip(perfs, ours):
        assert isinstance(our["counter-value"], float) or our["counter-value"] == perf["counter-value"]
    clock, _, _, faults, *_ = ours
    assert clock["metric-unit"] == "CPUs utilized" and clock["counter-value"] == approx(clock["event-runtime"] / 1e6,
                                                                                        rel=0.1)
    assert faults["metric-unit"] in ("K/sec", "M/sec") and faults["pcnt-running"] == 100


@pytest.mark.parametrize("flags", [["-a"], ["-C", str(CPU)],
                                   *(["-a", flag] for flag in PLACES if flag != "--per-thread")], ids=str)
def test_the_host_while_a_command_runs(both, touch, flags):
    for rows in both(*flags, "-e", "faults,cpu-clock,duration_time" if len(flags) == 1 else "faults,cpu-clock", "sh",
                     "-c", touch):
        assert sum(values(rows)) > PAGES
        for row in rows:  # on the host, this clock runs all the time
            assert row["event"] != "cpu-clock" or row["counter-value"] == approx(row["event-runtime"] / 1e6, rel=0.05)


def test_the_times_are_events_too(both):
    spin = "import time\nend = time.process_time() + 0.3\nwhile time.process_time() < end: pass"
    for rows in both("-e", "faults,duration_time,user_time", "sh", "-c", f'{UNTIL_THE_TOOL_WAITS}; exec "$@"', "sh",
                     sys.executable, "-ISc", spin):
        assert values(rows, "duration_time")[0] > 3e8 and 0 < values(rows, "user_time")[0] < 4e8


@pytest.mark.parametrize("flags", [["-G", "{a}"], ["--for-each-cgroup", "{a},{b}"]], ids=str)
def test_cgroups(both, touch, tree, flags):
    tree.make("a", "b")
    names = flags[1].format(a=tree.path("a")[1:], b=tree.path("b")[1:])
    perfs, ours = both("-a", "-e", "faults", flags[0], names, "sh", "-c",
                       f"echo $$ >{tree.top}/a/cgroup.procs; {touch}")
    assert values(ours)[0] == approx(values(perfs)[0], rel=0.02) and values(ours)[0] > PAGES


@pytest.mark.parametrize("flags", [["-p"], ["-t"], ["--per-thread", "-t"]], ids=str)
def test_lists_of_processes_and_threads(tools, form, build, flags):
    for tool in tools:
        with Threads(build) as first, Threads(build) as second:
            tids = [first.start("x;y" if tool is tools[1] else "xy"), second.start("z")]
            ids = [first.pid, second.pid] if flags == ["-p"] else tids
            arguments = [*form, "-e", "faults", *flags, ",".join(map(str, ids))]
            with subprocess.Popen([*tool, *arguments, "sh", "-c", "echo; cat"], text=True, stdin=subprocess.PIPE,
                                  stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
                assert process.stdout.readline()
                first.touch(tids[0], 2 * PAGES), second.touch(tids[1], PAGES)
                rows, _ = parse(process.communicate(timeout=PATIENCE)[1], arguments)
        assert values(rows) == approx([2 * PAGES, PAGES] if "--per-thread" in flags else [3 * PAGES], rel=0.01)
        assert "--per-thread" not in flags or rows[1]["thread"] == f"z-{tids[1]}"


def test_intervals_are_in_milliseconds(both):
    for rows in both("-a", "-I", "200", "--interval-count", "2", "-e", "faults"):
        first, second = (row["interval"] for row in rows)
        assert 0.19 < first < second and 0.39 < second < PATIENCE


def test_a_delay_leaves_out_the_start(both, touch):
    script = f"{UNTIL_THE_TOOL_WAITS}; {touch}; sleep 3; {UNTIL_THE_TOOL_WAITS}; {touch}"
    perfs, ours = both("-D", "2500", "-e", "faults", "sh", "-c", script)
    assert values(ours) == approx(values(perfs), rel=0.02) and values(ours) == approx([PAGES], rel=0.1)


def test_a_timeout_ends_the_command(both, touch):
    perfs, ours = both("--timeout", "2500", "-e", "faults", "sh", "-c", f"{touch}; exec sleep {2 * PATIENCE}")
    assert values(ours) == approx(values(perfs), rel=0.01)


def test_pre_and_post_run_around_each_run_and_are_not_counted(both, touch, tmp_path):
    log = tmp_path / "log"
    perfs, ours = both("-r", "2", "-e", "faults", "--pre", f"{touch}; printf '(' >>{log}", "--post",
                       f"printf ')' >>{log}",
                       "sh", "-c", f"printf x >>{log}")
    assert log.read_text() == "(x)" * 4 and values(ours) == approx(values(perfs), abs=20)


def test_where_the_lines_go_and_the_status(tools, form, tmp_path):
    for n, tool in enumerate(tools):
        command = [*tool, *form, "-e", "faults,cycles"]
        result = run(*command, "sh", "-c", f"echo out; exit {3 * n}", status=3 * n)  # perf 6.1 now and then loses it
        assert result.stdout == "out\n" and len(parse(result.stderr, form)[0]) == 2
        assert len(parse(run(*command, "--log-fd", "1", "true").stdout, form)[0]) == 2
        file = tmp_path / str(n)
        for append, n_rows in ([], 2), (["--append"], 4), ([], 2):
            assert run(*command, "-o", file, *append, "true").stderr == ""
            assert file.read_text().startswith("# started on ") and len(parse(file.read_text(), form)[0]) == n_rows


def test_people_get_the_three_times(tools):
    for tool in tools:
        told = run(*tool, "-e", "cs", "sh", "-c", f"{UNTIL_THE_TOOL_WAITS}; sleep 0.2").stderr
        lines = [line.split(maxsplit=1) for line in told.splitlines()]
        times = {words[1]: float(words[0]) for words in lines if words[1:] and words[1].startswith("seconds")}
        assert list(times) == ["seconds time elapsed", "seconds user",
                               "seconds sys"] and times["seconds time elapsed"] > 0.2
