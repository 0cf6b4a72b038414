"""The D-Bus interface, as busctl sees it."""
from xml.etree import ElementTree

import pytest
from harness import TOP, metric, wait_for
from harness.bus import NAME, PATH
from harness.scrape import assert_no_total_falls
from harness.simhost import Simhost
from pytest import approx

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture
def daemon(serve):
    metrics = ["ipc", "branch_miss_ratio", "memory_bandwidth"]
    return serve(host=Simhost("skylakex", "--cores", "1"), metrics=metrics, define=[metric("lost", "no_such_event")])


def members(xml):
    interface = ElementTree.fromstring(xml).find(f"interface[@name='{NAME}']")
    return {member.get("name"): [(part.tag, part.attrib) for part in member.iter()] for member in interface}


def test_introspection_is_the_shipped_file(serve, bus):
    serve()
    served = bus.call("Introspect", interface="org.freedesktop.DBus.Introspectable")
    assert members(served) == members((TOP / f"units/{NAME}.xml").read_text()) != {}


@pytest.mark.parametrize("bus", ["session", "system"], indirect=True)
def test_properties_and_a_metric_on_the_real_kernel(serve, bus, build):
    daemon = serve(metrics=["context_switches_per_second"], window="2s")
    before, properties, after = daemon.scrape(), bus.properties(), daemon.scrape()
    assert before.samples <= properties["SamplesTaken"] <= after.samples
    expected = {"State": "running", "LastError": "", "Pauses": [], "IntervalUSec": 100_000, "WindowUSec": 2_000_000,
                "ConfigHash": after.settings_hash, "ConfigFiles": [str(daemon.config)], "Listen": [daemon.address],
                "Descriptors": daemon.open_counters(),
                "Version": build.run("perfstatd", "--version").stdout.split()[1]}
    assert {key: properties[key] for key in expected} == expected
    assert bus.call("ComputeMetric", "sii", "context_switches_per_second", -1, -1) > 0


def test_list_metrics_and_explain_say_what_is_available(daemon, bus):
    listed = {row["metric"]: row for row in bus.call("ListMetrics")}
    assert {name: row["available"] for name, row in listed.items()} == {
        "ipc": True, "branch_miss_ratio": True, "memory_bandwidth": True, "lost": False}
    assert listed["lost"]["reason"] == daemon.scrape().reason("lost")
    assert "instructions / cycles" in bus.call("Explain", "s", "ipc")
    assert "no_such_event" in bus.call("Explain", "s", "lost")


def test_compute_metric_agrees_with_the_scrape_and_is_unscaled(daemon, bus):
    scrape = daemon.scrape()
    for name, series in ("IPC", "ipc"), ("memory_bandwidth", "memory_bandwidth_bytes_per_second"):
        value = bus.call("ComputeMetric", "sii", name, -1, -1)
        assert value == approx(scrape.value(f"perfstat_system_{series}"), rel=0.01)
    for cpu, ipc in scrape.by("cpu", "perfstat_cpu_ipc").items():
        assert bus.call("ComputeMetric", "sii", "ipc", cpu, -1) == approx(ipc, rel=0.005)


def test_what_has_no_value_is_a_named_error(serve, bus):
    define = [metric("lost", "no_such_event"), metric("undefined", "cycles / (cycles - cycles)")]
    serve(host=Simhost("skylakex", "--cores", "1"), metrics=["ipc", "memory_bandwidth"], define=define, cpus="0-2")
    for name, cpu, thread, expected in [
        ("ipx", 1, -1, "UnknownMetric"), ("", -1, -1, "UnknownMetric"), ("lost", -1, -1, "NotCounted"),
        ("undefined", 0, -1, "NotCounted"), ("memory_bandwidth", 0, -1, "NotCounted"), ("ipc", 0, 1, "NotCounted"),
        *(("ipc", cpu, -1, "NotCounted") for cpu in (3, 4, -2, 2**31 - 1, -2**31)),
    ]:
        error = bus.error("ComputeMetric", "sii", name, cpu, thread)
        assert error.startswith(f"{expected}: ") and f"'{name}' (CPU {cpu}, thread {thread})" in error
    assert bus.error("Explain", "s", "ipx").startswith("UnknownMetric")
    assert bus.error("GetMetrics", "a{sv}", 1, "metric", "s", "ipx").startswith("UnknownMetric")
    for condition in ("scope", "s", "rack"), ("colour", "s", "red"), ("id", "s", "0"), ("metric", "i", 0):
        assert bus.error("GetMetrics", "a{sv}", 1, *condition).startswith("InvalidArgument")


def test_get_metrics_filters_and_has_every_cpu_whatever_the_scopes(daemon, bus):
    scrape = daemon.scrape()
    daemon.reload(scopes=["system"])
    daemon.scrape_after(2)  # in the first interval, the planner's probes took their turn on the counters
    rows = bus.call("GetMetrics", "a{sv}", 2, "metric", "s", "branch_miss_ratio", "scope", "s", "cpu")
    percent = {cpu: 100 * ratio for cpu, ratio in scrape.by("cpu", "perfstat_cpu_branch_miss_ratio").items()}
    assert {str(row["id"]): row["value"] for row in rows} == approx(percent, rel=0.01)
    for row in rows:
        assert row["unit"] == "%" and row["coverage"] == approx(1) and row["age"] >= 0

    rows = bus.call("GetMetrics", "a{sv}", 3, "metric", "as", 2, "ipc", "memory_bandwidth",
                    "scope", "as", 2, "socket", "cpu", "id", "i", 1)
    assert sorted((row["metric"], row["scope"], row["id"]) for row in rows) == [
        ("ipc", "cpu", 1), ("ipc", "socket", 1), ("memory_bandwidth", "socket", 1)]
    everything = bus.call("GetMetrics", "a{sv}", 0)
    assert {row["scope"] for row in everything} == {"system", "node", "socket", "die", "core", "cpu"}


def test_all_cpus_of_a_hybrid_are_ambiguous(serve, bus):
    scrape = serve(host=Simhost("alderlake", "--cores", "1"), metrics=["ipc"]).scrape()
    assert bus.error("ComputeMetric", "sii", "ipc", -1, -1).startswith("Ambiguous")
    for cpu, pmu in (0, "cpu_core"), (9, "cpu_atom"):
        value = bus.call("ComputeMetric", "sii", "ipc", cpu, -1)
        assert value == approx(scrape.value("perfstat_cpu_ipc", cpu=cpu, pmu=pmu), rel=0.005)
        (row,) = bus.call("GetMetrics", "a{sv}", 2, "scope", "s", "system", "pmu", "s", pmu)
        assert row["pmu"] == pmu and row["value"] == approx(scrape.value("perfstat_system_ipc", pmu=pmu), rel=0.005)


def test_read_counters_is_unscaled(serve, bus):
    rivals = ["{r11,r12,r13,r14}", "{r21,r22,r23,r24}"]
    scrape = serve(host=Simhost("skylakex", "--cores", "1"), metrics=[], events=rivals).scrape_after(2)
    rows = bus.call("ReadCounters")
    assert len({(row["event"], row["cpu"]) for row in rows}) == len(rows) == 8 * 4
    assert len({row["group"] for row in rows}) == 2
    for row in rows:
        assert row["pmu"] == "cpu" and 0 < row["running"] < 0.9 * row["enabled"]
        assert row["value"] / row["running"] * 1e9 == approx(scrape.rate(row["event"], "cpu", cpu=row["cpu"]), rel=0.01)


def test_reset_zeroes_every_total_and_counting_goes_on(serve, bus):
    host = Simhost("skylakex", "--cores", "1")
    daemon = serve(host=host, metrics=["ipc"])
    before = daemon.scrape()
    bus.ctl("pause")  # so that nothing is counted before the scrape
    bus.ctl("reset")
    assert daemon.scrape().totals == dict.fromkeys(before.totals, 0)
    host.set_load(1000)  # to be cut below; a thousandth of the usual one would be implausible on a busy CPU
    bus.ctl("resume")
    assert daemon.scrape_after(2).rate("cycles") == approx(before.rate("cycles") * 1000, rel=0.01)

    # With the load cut first, any count from before the reset would show in the rate.
    host.set_load(1)
    daemon.scrape_after(1)
    bus.call("Reset")
    assert daemon.scrape_after(2).rate("cycles") == approx(before.rate("cycles"), rel=0.01)


def test_anyone_reads_but_not_anyone_controls(daemon, bus):
    before = daemon.scrape()
    assert before.settings_hash in bus.run("get-property", NAME, PATH, NAME, "ConfigHash", under=NOBODY).stdout
    assert bus.run("call", NAME, PATH, NAME, "ListMetrics", under=NOBODY).returncode == 0
    for call in ["Reset"], ["Reload"], ["Pause", "st", "why", 10**9], ["Resume"]:
        assert bus.error(*call, under=NOBODY).startswith("AccessDenied")
    assert_no_total_falls(before, daemon.scrape_after(1))


def test_changes_are_signalled(serve, bus):
    daemon = serve(metrics=["page_faults_per_second"])
    with bus.changes() as changes:

        def last_signal(state):
            return wait_for(state, lambda: (seen := changes()) and seen[-1]["State"] == state and seen[-1])

        bus.call("Pause", "st", "for a test", 10**9)
        assert last_signal("paused")["Pauses"][0][0] == "for a test"
        bus.call("Resume")
        assert last_signal("running")["Pauses"] == []
        daemon.configure(window="soon")
        assert bus.error("Reload").startswith("BadSettings")
        assert "soon" in last_signal("degraded")["LastError"]
        daemon.configure(window="3s")
        bus.call("Reload")
        signal = last_signal("running")
        assert (signal["LastError"], signal["WindowUSec"]) == ("", 3_000_000)


def test_the_daemon_starts_without_a_bus_and_follows_its_restarts(start, bus):
    bus.stop()
    daemon = start("--bus", "session", under=bus.env)
    wait_for("the warning", lambda: "without D-Bus" in daemon.log)
    for _ in range(2):
        bus.start()
        bus.wait_for_daemon()
        taken = bus.properties()["SamplesTaken"]
        bus.stop()
        assert daemon.scrape_after(2).samples > taken


def test_a_second_daemon_gets_the_name_when_the_first_one_ends(serve, bus):
    first, second = serve(), serve()
    wait_for("the refusal", lambda: "another process has it" in second.log)
    assert bus.properties()["Listen"] == [first.address]
    first.stop()
    bus.wait_for_daemon()
    assert bus.properties()["Listen"] == [second.address]
