"""Which CPUs are measured, and how they add up. The simulated host has CPUs 0-3 and 8-11 on socket 0."""
from harness import metric
from harness.simhost import Simhost
from pytest import approx

SOCKETS = {0: [0, 1, 2, 3, 8, 9, 10, 11], 1: [4, 5, 6, 7, 12, 13, 14, 15]}


def cycles_by_cpu(scrape):
    cpus = scrape.by("cpu", "perfstat_cpu_events_total", event="cycles")
    return {int(cpu): scrape.rate("cycles", "cpu", cpu=cpu) for cpu in cpus}


def test_a_wider_scope_sums_the_counts_and_then_evaluates(start):
    scrape = start(host=Simhost(), metrics=["ipc"]).scrape_after(1)

    def check(cpus, scope, **labels):
        def total(measure, event):
            return sum(measure(event, "cpu", cpu=cpu) for cpu in cpus)

        assert scrape.count("cycles", scope, **labels) == approx(total(scrape.count, "cycles"))
        rate = scrape.count("cycles", scope, **labels) / scrape.observed("cycles", scope, **labels)
        assert rate == approx(total(scrape.rate, "cycles"), rel=0.002)
        ipc = total(scrape.rate, "instructions") / total(scrape.rate, "cycles")
        assert scrape.value(f"perfstat_{scope}_ipc", **labels) == approx(ipc, rel=0.002)

    check(range(16), "system")
    for socket, cpus in SOCKETS.items():
        check(cpus, "socket", socket=socket)


def test_literals_describe_the_scope(start):
    scrape = start(host=Simhost(), define=[metric("cpus", "#num_cpus_online")]).scrape()
    assert scrape.value("perfstat_system_cpus") == 16
    assert scrape.value("perfstat_socket_cpus", socket=1) == 8
    assert scrape.value("perfstat_cpu_cpus", cpu=5) == 1


def test_only_the_chosen_scopes_are_served(start):
    scrape = start("--scopes", "socket", host=Simhost()).scrape()
    assert set(scrape.by("socket", "perfstat_socket_ipc")) == {"0", "1"}
    assert not [name for name in scrape.families if name.startswith(("perfstat_system_", "perfstat_cpu_"))]


def test_gaps_in_the_numbering_shift_no_cpu(start):
    offline = {1, 6, 15}
    # Each simulated CPU has a rate of its own, which identifies it.
    everyone = cycles_by_cpu(start(host=Simhost()).scrape())
    with_gaps = cycles_by_cpu(start(host=Simhost("skylakex", "--offline", "1,6,15")).scrape())
    assert with_gaps == approx({cpu: everyone[cpu] for cpu in range(16) if cpu not in offline}, rel=0.001)


def test_cpus_that_are_left_out_are_not_disturbed(start):
    host = Simhost()
    scrape = start("--cpus", "2-3,12", host=host).scrape()
    assert set(cycles_by_cpu(scrape)) == {2, 3, 12}
    assert {event["cpu"] for event in host.open_events()} == {2, 3, 12}
