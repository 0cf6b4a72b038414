"""diff --fail-above, and runs that have failed. tests/unit/compare.c has the error rates."""
import json

import pytest
from harness.needs import need_root
from harness.simhost import Simhost

STEADY = [1000, 1001, 1002, 1003]


@pytest.fixture
def diff(build, tmp_path):
    """diff(a, b, *flags): each side is {event: [count of each run]}, or None for no count; "status" likewise."""

    def diff(a, b, *flags, status=0):
        for name, side in ("a", a), ("b", b):
            lines = []
            for run, values in enumerate(zip(*side.values()), 1):
                counts = dict(zip(side, values))
                end = {"run": run, "elapsed": 1, "status": counts.pop("status", 0), "command": "bench"}
                for key, count in counts.items():
                    event, _, pmu = key.partition(" on ")
                    if count is not None:
                        lines.append({"event": event, "pmu": pmu, "count": count, "run": run})
                lines.append(end)
            (tmp_path / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
        return build.run("perfstatctl", "diff", tmp_path / "a", tmp_path / "b", *flags, status=status)

    return diff


def first_row(result):
    return json.loads(result.stdout.splitlines()[0])


def test_other_rows_hide_no_regression(diff):
    flicker = {f"e{i}": [0, 1000, 0, 1000] for i in range(5)}
    a, b = {"ops": STEADY, **flicker}, {"ops": [2 * n for n in STEADY], **flicker}
    row = first_row(diff(a, b, "--json", "--fail-above", "ops=2%", status=1))
    assert (row["event"], row["significant"], row["check"]) == ("ops", True, "regressed")

    result = diff(a, b, "--markdown", "--fail-above", "typo=2%", "--fail-above", "ops=2%", status=1)
    assert "The check has failed" in result.stdout and "'typo' is not among the rows" in result.stdout


@pytest.mark.parametrize("a, b, told", [
    ({"ops": [1000, 1001, 1002, 2500]}, {"ops": [2000] * 4}, "varies too much"),
    ({"ops": STEADY}, {"ops": [500, 600, 1100, 3000]}, "varies too much"),
    ({"ops on cpu_core": STEADY}, {"ops on cpu_core": STEADY, "ops on cpu_atom": STEADY}, "the same places"),
    ({"ops": STEADY * 2}, {"ops": STEADY + [None] * 4}, "ops has no value in 0 of A's runs and 4 of B's"),
    ({"ops": [None] + STEADY}, {"ops": [2000] * 4}, "ops has no value in 1 of A's runs and 0 of B's"),
    ({"ops on cpu": [0] * 4}, {"ops on cpu": [0] * 4}, "no hardware event shows that the counters work"),
    ({"ops on cpu": STEADY}, {"ops on cpu": [0] * 4}, "no hardware event shows that the counters work"),
    ({"ops": STEADY[:3]}, {"ops": STEADY[:3]}, "too few runs to tell; it takes 4"),
    ({"ops": STEADY * 2}, {"ops": STEADY * 2, "status": [0] * 7 + [139]}, "failed in 1 of 16 runs"),
    ({"ops": STEADY * 2, "status": [-9] + [0] * 7}, {"ops": [2000] * 8}, "failed in 1 of 16 runs")])
def test_a_check_that_cannot_be_made_does_not_pass(diff, a, b, told):
    result = diff(a, b, "--fail-above", "ops=2%", status=2)
    assert told in result.stderr and told in result.stdout and "could not be made" in result.stdout


@pytest.mark.parametrize("side", [{"ops on software": [0] * 4}, {"ops on cpu": [0] * 4, "instructions on cpu": STEADY}])
def test_a_true_zero_passes(diff, side):
    assert "The check has passed" in diff(side, side, "--fail-above", "ops=0%").stdout


def test_a_bound_of_nothing_is_explained(diff):
    told = diff({"ops": STEADY}, {"ops": STEADY}, "--fail-above", "ops=0%", status=2).stderr
    assert "a bound of 0% passes only counts that never vary" in told and "more runs" not in told


def test_runs_without_a_value_are_told_without_a_check(diff):
    a, b = {"ops": STEADY * 2}, {"ops": STEADY + [None] * 4}
    assert "ops has no value in 0 of A's runs and 4 of B's" in diff(a, b).stdout
    row = first_row(diff(a, b, "--json"))
    assert (row["missing_a"], row["missing_b"], row["runs_b"]) == (0, 4, 4)


@pytest.mark.parametrize("event", ["faults", "cs", "branch-instructions:u", "cpu/cpu-cycles/", "cpu/event=0xc4/",
                                   "cpu/event=0xc4,name=mine/"])
def test_a_bound_takes_the_name_that_was_given_to_e(ctl, tmp_path, event):
    file, tool = tmp_path / "a", ctl(Simhost("skylakex", "--cores", "1"))
    tool.run("stat", "-r", "1", "--json", "-o", file, "-e", event, "true")
    told = ctl().run("diff", file, file, "--fail-above", f"{event}=2%", status=2).stderr
    assert "too few runs" in told and "not among the rows" not in told


def test_a_bound_with_a_pmu_is_for_that_alone(diff):
    a, b = ({"cycles on cpu_core": STEADY, "cycles on cpu_atom": [n] * 4} for n in (1000, 2000))
    assert "has passed" in diff(a, b, "--fail-above", "cpu_core/cycles/=2%").stdout
    assert "cycles on cpu_atom has changed" in diff(a, b, "--fail-above", "cpu-cycles=2%", status=1).stderr


@pytest.mark.parametrize("flags", [[], ["--markdown"]], ids=str)
def test_failed_runs_are_no_gain_for_people(diff, flags):
    text = diff({"ops": STEADY}, {"ops": [50, 51, 52, 53], "status": [3] * 4}, *flags).stdout
    (row,) = (line for line in text.splitlines() if "ops" in line)
    assert "4 runs; 4 failed" in text and "no value" in row and "%" not in row


def test_failed_runs_are_no_gain_for_programs(diff):
    b = {"ops": [50] * 5 + STEADY, "status": [3] * 5 + [0] * 4}
    result = diff({"ops": STEADY}, b, "--json", "--fail-above", "ops=2%", status=2)
    row = first_row(result)
    assert "failed in 5 of 13 runs" in result.stderr and row["missing_b"] == 0
    assert (row["change"], row["runs_b"], row["failed_b"], row["check"]) == (0, 4, 5, "undecided")


def test_a_command_that_fails_is_no_regression(ctl):
    need_root()
    result = ctl().run("diff", "-e", "faults", "--run", "true", "--run", "false", "--fail-above", "faults=2%", status=2)
    assert "'false' has ended with status 1" in result.stderr


def test_a_run_that_times_out_is_recorded_as_failed(ctl, tmp_path):
    need_root()
    ctl().run("stat", "-e", "faults", "-r", "2", "--timeout", "100", "--json", "-o", tmp_path / "a", "sleep", "1000")
    lines = map(json.loads, (tmp_path / "a").read_text().splitlines())
    assert [line["status"] for line in lines if "status" in line] == [143, 143]


@pytest.mark.parametrize("flags", [[], ["-I", "1h"]], ids=str)
def test_a_single_run_that_times_out_says_so_in_json(ctl, tmp_path, flags):
    need_root()
    ctl().run("stat", "-e", "faults", "--timeout", "50", "--json", "-o", tmp_path / "a", *flags, "sleep", "1000")
    count, end = map(json.loads, (tmp_path / "a").read_text().splitlines())
    assert count["event"] == "page-faults" and (end["status"], end["command"]) == (143, "sleep 1000")


def test_only_people_are_told_of_a_timeout_in_words(ctl):
    need_root()
    words = "-e", "faults", "--timeout", "50", "sleep", "1000"
    assert ctl().run("stat", *words).stderr.count("--timeout has cut the run short") == 1
    for form in "-x,", "-j":
        (line,) = ctl().run("stat", form, *words).stderr.splitlines()
        assert "faults" in line


@pytest.mark.parametrize("flags", [[], ["-x,"], ["-j"]], ids=str)
def test_runs_that_time_out_have_failed_in_every_format(ctl, flags):
    need_root()
    told = ctl().run("stat", *flags, "-e", "faults", "-r", "2", "--timeout", "50", "sleep", "1000").stderr
    assert "has failed in every run" in told and (flags or "median of 2 failed runs" in told)


def test_the_mean_of_several_runs_leaves_out_those_that_fail(build, ctl, tmp_path):
    need_root()
    work = f"echo brief 1 5000 | {build.folder}/tests/scenarios/threads-at-work >/dev/null"
    only_once = f"test ! -e {tmp_path}/ran && touch {tmp_path}/ran && {work}"
    told = ctl().run("stat", "-x,", "-e", "faults", "-r", "4", "sh", "-c", only_once, status=1).stderr
    assert "failed in 3 of 4 runs" in told and int(told.splitlines()[-1].split(",")[0]) >= 5000
    assert "median of 2 failed runs" in ctl().run("stat", "-e", "faults", "-r", "2", "false", status=1).stderr
