"""perfstatctl why and capture on Debian's kernels, with their own PMU drivers and the cpu controller of cgroup2."""
import json
from pathlib import Path

from harness.machines import AMD, ARM_NUMA, INTEL, on
from harness.x86guest import KERNEL
from pytest import approx

SCRIPT = Path(__file__).with_name("guest_why.sh")

METRICS = "Essentials,EssentialTopdownL2"
EVENTS = "cs,cycles:u,LLC-loads,LLC-stores,LLC-load-misses,{r11,r12,r13,r14,r15},r01d1,r02d1,r04d1,r08d1,r10d1,r20d1"

# The emulated Zen 4 counts arbitrary numbers for the second level, which may give shares that cannot be true.
MADE_UP_ON_AMD = "topdown_memory_bound", "topdown_core_bound"


def check_offline_plan(ctl, guest):
    offline = ctl().text("plan", "--json", "--scopes=system,socket", "-M", METRICS, "-e", EVENTS, "--host",
                         guest.share / "host.json")
    assert offline.splitlines() == guest.log("plan").splitlines()


def check_delays(guest, meaningless=()):
    alone, neighbour, quota, kernel = (json.loads(guest.log(run)) for run in ("alone", "neighbour", "quota", "kernel"))
    assert alone["running"] > 0.9
    assert [spot for spot in alone["not_looked_at"] if not spot.startswith(meaningless)] == []
    assert neighbour["verdict"] == "waiting" and neighbour["waiting"] == approx(0.5, abs=0.1)
    assert [culprit["cgroup"] for culprit in neighbour["culprits"]][0] == "/test/neighbour"
    assert quota["verdict"] == "throttled" and quota["throttled"] == approx(0.8, abs=0.1) and quota["culprits"] == []
    return alone, kernel


@on(INTEL, AMD)
def test_x86(ctl, machine):
    guest = machine.run(SCRIPT, metrics=METRICS, events=EVENTS)
    check_offline_plan(ctl, guest)
    in_user_mode, in_kernel = check_delays(guest, MADE_UP_ON_AMD if machine.model == "amdzen4" else ())
    assert in_kernel["verdict"] == "bottleneck"
    assert in_kernel["path"][0] == {"metric": "topdown_frontend_bound",
                                    "value": approx(KERNEL["frontend_bound"], abs=0.05)}
    if machine.model == "sapphirerapids":  # the model has a second level only there
        assert [node["metric"] for node in in_kernel["path"]] == ["topdown_frontend_bound", "topdown_fetch_latency"]
    assert in_user_mode["path"][0]["metric"] == "topdown_backend_bound"


@on(ARM_NUMA)
def test_arm(ctl, machine):
    guest = machine.run(SCRIPT, metrics=METRICS, events=EVENTS)
    check_offline_plan(ctl, guest)
    alone, _ = check_delays(guest)
    assert (alone["path"], alone["end"]) == ([], "below_thresholds"), "the emulated CPU never stalls"
