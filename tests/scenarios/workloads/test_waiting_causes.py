"""Which quota held a workload, and who ran in its place. test_made_up_hosts.py checks the amounts more widely."""
import json
import os
import shutil
import subprocess
import tempfile

import pytest
from harness import wait_for
from harness.cgroups import find_mount
from harness.contention import USUAL_WEIGHT, Contention
from harness.needs import need, need_tools
from pytest import approx

pytestmark = pytest.mark.alone


@pytest.fixture
def contention(tree):
    with Contention(tree) as contention:
        yield contention


@pytest.fixture
def watch(tree, start):
    def watch(method="bpf", **options):
        daemon = start(**tree.settings(method), waiting=True, **options)
        need(method != "bpf" or "not known without BPF" not in daemon.log, f"a kernel with BPF: {daemon.log}")
        return daemon

    return watch


def why_briefly(ctl, *subject):
    """Interrupts it, so that it answers after two seconds."""
    tool = ctl()
    tool.under += ["timeout", "--preserve-status", "-s", "INT", "2"]
    return tool.text("why", *subject)


def let_bite(contention, name, cpus, seconds):
    """Sets a quota until it has throttled for that long. Returns the kernel's figure."""
    contention.limit(name, cpus)
    wait_for("throttling", lambda: contention.throttled(name) > seconds)
    contention.lift(name)
    return contention.throttled(name)


@pytest.mark.parametrize("method, n_threads", [("bpf", 2), ("events", 1)])
def test_quotas_at_two_levels_count_alike_at_both(contention, tree, watch, method, n_threads):
    contention.make("pod/app"), contention.make("pod/idle")
    daemon = watch(method)
    for _ in range(n_threads):
        contention.run("pod/app")
    daemon.scrape_after(1)
    by_app = n_threads * let_bite(contention, "pod/app", 0.1, seconds=0.4)
    by_pod = n_threads * let_bite(contention, "pod", 0.2, seconds=0.4)
    scrape = daemon.scrape_after(1)

    # Without BPF, each interval's throttling is cut to its pressure, though the kernel books it up to a period late.
    tolerance = 0.05 if method == "bpf" else 0.3
    throttled = scrape.by("cgroup", "perfstat_cgroup_throttled_seconds_total")
    assert throttled[tree.path("pod/idle")] == 0
    for path in tree.path("pod"), tree.path("pod/app"):
        assert throttled[path] == approx(by_app + by_pod, rel=tolerance)
        for holder, quota, seconds in ("pod/app", 0.1, by_app), ("pod", 0.2, by_pod):
            # A throttling that ends because the quota is lifted has no `quota` label.
            held = scrape.select("perfstat_cgroup_held_seconds_total", cgroup=path, holder=tree.path(holder))
            assert {labels.get("quota") for labels, _ in held} - {None} == {str(quota)}
            assert sum(part for _, part in held) == approx(seconds, rel=2 * tolerance)


def test_why_on_a_parent_names_the_child_whose_quota_bites(contention, tree, ctl):
    contention.limit("pod", 1), contention.limit("pod/app", 0.1)
    contention.run("pod/app")
    answer = why_briefly(ctl, "--cgroup", tree.path("pod"))
    assert "is throttled by a CPU quota" in answer and f"0.1 CPUs, on {tree.path('pod/app')}." in answer


def test_each_of_many_jobs_that_hog_the_cpu_in_turn_is_named(tree, watch):
    """One process goes from cgroup to cgroup. The tickers are small culprits in every sample."""
    jobs = [f"job{n}" for n in range(50)]
    tree.make(*jobs)
    daemon = watch(interval="10ms", window="50ms")
    named = set()

    def is_done(job):
        parts = daemon.scrape().select("perfstat_cgroup_displaced_seconds_total", cgroup=tree.path("service"))
        named.update(labels["culprit"] for labels, _ in parts)
        return tree.cpu_seconds(job) > 0.015

    with Contention(tree, weight=1000) as contention:
        for n in range(6):
            contention.run(f"ticker{n}", percent=1, period_ms=4)
        contention.run("service")
        hog = contention.run("job0")
        for job in jobs:
            tree.move(hog.pid, job)
            wait_for("its work", lambda: is_done(job))
    assert len(named & set(map(tree.path, jobs))) >= 45


def test_only_why_names_a_process_of_the_root_cgroup(tree, watch, ctl):
    with Contention(tree, weight=USUAL_WEIGHT) as contention:
        contention.run("service")
        (find_mount() / "cgroup.procs").write_text(str(contention.run("neighbour").pid))
        daemon = watch()
        assert "periodic-load" in why_briefly(ctl, "--cgroup", tree.path("service"))
        scrape = daemon.scrape()
    assert scrape.select("perfstat_cgroup_displaced_seconds_total", cgroup=tree.path("service"), culprit="/")
    assert "periodic-load" not in scrape.text


def test_an_ordinary_user_sees_a_short_command_wait(contention, build):
    need_tools("setpriv")
    for _ in range(4):
        contention.run("crowded")
    books = "read -r _ waited _ </proc/$$/schedstat; echo $waited >&2"
    script = f"{books}; i=0; while [ $i -lt 8000 ]; do i=$((i + 1)); done; {books}"

    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        why = [shutil.copy(build.folder / "perfstatctl", folder), "why", "--json", "--config", "/dev/null"]
        command = [*contention.joining("crowded"), *nobody, *why, "--", "sh", "-c", script]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
    first, last = (int(line) / 1e9 for line in result.stderr.splitlines() if line.isdigit())
    answer = json.loads(result.stdout)
    assert answer["verdict"] == "waiting" and last - first <= answer["waiting_seconds"] <= answer["duration"]
