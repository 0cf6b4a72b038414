"""Every waiting series against the kernel's books, on hosts that are made up from seeds. SEEDS=0-199 tries more."""
import subprocess

import pytest
from harness import PATIENCE
from harness.contention import CPUS, Contention
from harness.made_up import Audit, Host, chosen_seeds
from harness.needs import need

pytestmark = pytest.mark.alone


@pytest.mark.parametrize("seed", chosen_seeds("0-5"))
def test_the_series_agree_with_the_kernel(build, tree, start, seed):
    host = Host(seed, CPUS[-2:])
    with Contention(tree, weight=400) as contention:
        for cgroup in host.cgroups:
            contention.make(cgroup)
        daemon = start(waiting=True, **tree.settings("bpf", "", "*", "*/**"))
        need("not known without BPF" not in daemon.log, f"a build and a kernel with BPF: {daemon.log}")
        command = [build.folder / "tests/scenarios/made-up-load", tree.top, contention.top]
        books = subprocess.check_output(command, input=host.script(), text=True, timeout=PATIENCE)
        Audit(host, books, daemon.scrape_after(1), tree.path()).check()
