"""Waiting with the cpu controller of cgroup2, on many CPUs, and on a kernel that throttles whole run queues."""
import json
from pathlib import Path

import pytest
from harness import TOP
from harness.guest import run_rig
from harness.machines import ARM_NUMA, on
from harness.made_up import Audit, Host, NestedQuotas, chosen_seeds


@pytest.fixture(scope="module")
def load(machine):
    program = machine.folder / "made-up-load"
    run_rig("aarch64-linux-gnu-gcc", "-O1", "-static", "-o", program, TOP / "tests/scenarios/made_up_load.c")
    return program


def run_and_audit(machine, load, host):
    # On Linux 6.12, schedstat takes a task that is moved during a delayed dequeue to be waiting while it sleeps.
    feature = "NO_DELAY_DEQUEUE" if host.may_move_sleepers() else "DELAY_DEQUEUE"
    guest = machine.run(Path(__file__).with_name("guest_made_up_hosts.sh"), load=load, steps=host.script(),
                        cgroups=" ".join(host.cgroups), feature=feature)
    Audit(host, guest.log("books"), guest.scrape("last"), "/test", wakes_slowly=True).check()


@on(ARM_NUMA)
@pytest.mark.parametrize("seed", chosen_seeds("17-18"))
def test_the_series_agree_with_the_kernel(machine, load, seed):
    run_and_audit(machine, load, Host(seed, cpus=[1, 2]))


@on(ARM_NUMA)
def test_a_quota_that_bites_briefly_is_not_charged_with_the_time_of_the_one_above(machine, load):
    run_and_audit(machine, load, NestedQuotas(n_pods=16))


@on(ARM_NUMA)
@pytest.mark.matrix
def test_without_bpf_a_cgroup_on_many_cpus_can_be_waiting(machine):
    answer = json.loads(machine.run(Path(__file__).with_name("guest_wide_cgroup.sh")).log("why"))
    assert answer["cpus"] * answer["running"] > 6 and answer["culprits"] == []
    assert answer["verdict"] == "waiting" and answer["waiting"] == pytest.approx(0.5, abs=0.1)
