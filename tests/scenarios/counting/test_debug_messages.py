"""With --log-level debug, the planner and the engine say what they have tried and turned down."""
import re

from harness import metric
from harness.simhost import Simhost

# The simulated Skylake has four general counters, so this is split and takes two turns.
TOO_WIDE = {"metrics": [], "define": [metric("six", " + ".join(f"r1{i}" for i in range(6)))]}
MESSAGES = ["PMU cpu: r10 and 5 more do not fit in one group", "PMU cpu: 2 groups do not fit at once, and take 2 turns",
            "of which 0 were open already"]


def test_they_are_shown_only_on_request(start):
    loud, quiet = (start(*flags, host=Simhost(), **TOO_WIDE).log for flags in (["--log-level", "debug"], []))
    assert [message for message in MESSAGES if message not in loud] == []
    assert [message for message in MESSAGES if message in quiet] == []


def test_a_reload_says_how_many_groups_stayed_open(start):
    host = Simhost()
    daemon = start("--log-level", "debug", host=host, **TOO_WIDE)
    daemon.reload(events=["page-faults"])
    n_cpus = len({event["cpu"] for event in host.open_events()})
    planned, kept = re.findall(r"has (\d+) groups over all CPUs, of which (\d+) were open", daemon.log)[-1]
    assert (int(planned), int(kept)) == (4 * n_cpus, 3 * n_cpus), "two turns and APERF stay"
