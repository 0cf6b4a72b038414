"""IPC and frequency stay well covered, whatever else is asked for."""
import pytest
from harness.simhost import Simhost
from pytest import approx


def raw_events(n):
    return [f"r{0x1100 + 0x100 * i + 0x24:x}" for i in range(n)]


@pytest.mark.parametrize("host, least", [
    (["skylakex"], 1), (["sapphirerapids"], 1), (["skylakex", "--nmi-watchdog"], 0.3),
    (["sapphirerapids", "--nmi-watchdog"], 0.3), (["amdzen4"], 0.3), (["amdzen4", "--nmi-watchdog"], 0.3),
], ids=str)
def test_ipc_and_frequency_keep_their_share(ctl, host, least):
    alone = {x["metric"]: x["value"] for x in ctl(Simhost(*host), metrics=["ipc", "effective_frequency"]).stat()}
    crowded = ctl(Simhost(*host), metrics=["ipc", "effective_frequency", "branch_miss_ratio"], events=raw_events(60))
    planned = crowded.plan()[1]
    lines = crowded.stat(interval="1s", kind="duration")
    measured = {line["metric"]: line for line in lines if "metric" in line}
    # The two ride in many groups. Those are read one after another, and a stall in between gives some less time.
    shortest = min(line["duration"] for line in lines)

    for name in "ipc", "effective_frequency":
        assert planned[name]["coverage"] >= least - 1e-9
        assert measured[name]["coverage"] * measured[name]["duration"] / shortest >= least - 0.01
        assert measured[name]["value"] == approx(alone[name], rel=0.01)


@pytest.mark.parametrize("n, warns", [(30, False), (150, True)])
def test_coverage_under_5_percent_is_warned_of(build, ctl, n, warns):
    here = ctl(Simhost("amdzen4"), metrics=["ipc"], events=raw_events(n))
    checked = build.run("perfstatd", "--config", here.config, "--check", under=here.under)
    for errors in here.run("plan").stderr, checked.stderr:
        assert ("warning: " in errors and "under 5% of the time" in errors) == warns
