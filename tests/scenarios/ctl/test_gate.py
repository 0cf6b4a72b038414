"""diff --fail-above, and runs that have failed. tests/unit/compare.c has the error rates."""
import json

import pytest
from harness.needs import need_root

STEADY = [1000, 1001, 1002, 1003]


@pytest.fixture
def diff(build, tmp_path):
    """diff(a, b, *flags): each side is {event: [count of each run]}, and may have "status" likewise."""

    def diff(a, b, *flags, status=0):
        for name, side in ("a", a), ("b", b):
            lines = []
            for run, values in enumerate(zip(*side.values()), 1):
                counts = dict(zip(side, values))
                end = {"run": run, "elapsed": 1, "status": counts.pop("status", 0), "command": "bench"}
                for key, count in counts.items():
                    event, _, pmu = key.partition(" on ")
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
    ({"ops": STEADY * 2}, {"ops": STEADY * 2, "status": [0] * 7 + [139]}, "failed in 1 of 16 runs"),
    ({"ops": STEADY * 2, "status": [-9] + [0] * 7}, {"ops": [2000] * 8}, "failed in 1 of 16 runs")])
def test_a_check_that_cannot_be_made_does_not_pass(diff, a, b, told):
    result = diff(a, b, "--fail-above", "ops=2%", status=2)
    assert told in result.stderr and told in result.stdout and "could not be made" in result.stdout


@pytest.mark.parametrize("flags", [[], ["--markdown"]], ids=str)
def test_failed_runs_are_no_gain_for_people(diff, flags):
    text = diff({"ops": STEADY}, {"ops": [50, 51, 52, 53], "status": [3] * 4}, *flags).stdout
    (row,) = (line for line in text.splitlines() if "ops" in line)
    assert "4 runs; 4 failed" in text and "no value" in row and "%" not in row


def test_failed_runs_are_no_gain_for_programs(diff):
    b = {"ops": [50] * 5 + STEADY, "status": [3] * 5 + [0] * 4}
    row = first_row(diff({"ops": STEADY}, b, "--json", "--fail-above", "ops=2%", status=2))
    assert (row["change"], row["runs_b"], row["failed_b"], row["check"]) == (0, 4, 5, "undecided")


def test_a_command_that_fails_is_no_regression(ctl):
    need_root()
    ctl().run("diff", "-e", "faults", "--run", "true", "--run", "false", "--fail-above", "page-faults=2%", status=2)


def test_a_run_that_times_out_is_recorded_as_failed(ctl, tmp_path):
    need_root()
    ctl().run("stat", "-e", "faults", "-r", "2", "--timeout", "100", "--json", "-o", tmp_path / "a", "sleep", "1000")
    lines = map(json.loads, (tmp_path / "a").read_text().splitlines())
    assert [line["status"] for line in lines if "status" in line] == [143, 143]


def test_the_mean_of_several_runs_leaves_out_those_that_fail(build, ctl, tmp_path):
    need_root()
    work = f"echo brief 1 5000 | {build.folder}/tests/scenarios/threads-at-work >/dev/null"
    only_once = f"test ! -e {tmp_path}/ran && touch {tmp_path}/ran && {work}"
    told = ctl().run("stat", "-x,", "-e", "faults", "-r", "4", "sh", "-c", only_once, status=1).stderr
    assert "failed in 3 of 4 runs" in told and int(told.splitlines()[-1].split(",")[0]) >= 5000
    assert "median of 2 failed runs" in ctl().run("stat", "-e", "faults", "-r", "2", "false", status=1).stderr
