"""A reload changes what it has to, and nothing else."""
import signal
import socket

import pytest
from harness import free_address, wait_for
from harness.certificates import start_with_tls
from harness.daemon import get
from harness.scrape import assert_no_total_falls
from harness.simhost import Simhost
from pytest import approx

SETTINGS = {"metrics": ["ipc", "memory_bandwidth", "page_faults_per_second"], "events": ["{r11,r12}"]}


@pytest.fixture
def host():
    return Simhost("skylakex", "--cores", "1")


def test_unchanged_groups_stay_open(start, host):
    daemon = start(host=host, **SETTINGS)
    before, opened = daemon.scrape(), host.open_events()
    reloaded = daemon.reload(interval="50ms", window="1s")
    assert host.open_events() == opened

    added = daemon.reload(events=["{r11,r12}", "{r21,r22}"])
    after = daemon.scrape_after(2)
    assert {event["config"] for event in host.open_events() if event not in opened} == {0x21, 0x22}
    assert after.count("r21") > 0 and after.rate("r11", since=before) == approx(before.rate("r11"), rel=0.01)
    assert_no_total_falls(before, reloaded, added, after)

    assert daemon.reload().settings_hash == before.settings_hash
    assert host.open_events() == opened


def test_an_event_that_is_removed_and_added_again_goes_on_from_its_total(start, host):
    daemon = start(host=host, **SETTINGS)
    before = daemon.scrape_after(3)
    assert not daemon.reload(events=[]).select("perfstat_system_events_total", event="r11")
    assert 0x11 not in host.open_configs()
    back, after = daemon.reload(), daemon.scrape_after(2)
    assert_no_total_falls(before, back, after)
    assert after.rate("r11", since=back) == approx(before.rate("r11"), rel=0.01)


def test_with_fewer_cpus_no_sum_falls(start, host):
    daemon = start(host=host, **SETTINGS)
    before, kept = daemon.scrape_after(3), [event for event in host.open_events(0) if event["pmu"] == "cpu"]
    fewer, later = daemon.reload(cpus="0"), daemon.scrape_after(2)
    assert [event for event in host.open_events() if event["pmu"] == "cpu"] == kept
    assert set(later.by("cpu", "perfstat_cpu_ipc")) == {"0"}
    assert before.count("cycles") <= fewer.count("cycles") < later.count("cycles")
    assert before.observed("cycles") <= fewer.observed("cycles") < later.observed("cycles")
    assert later.rate("cycles", since=fewer) == approx(before.rate("cycles", "cpu", cpu=0), rel=0.01)
    back = daemon.reload()
    assert_no_total_falls(before, back, daemon.scrape_after(1))
    assert_no_total_falls(later, back)


@pytest.mark.parametrize("text, reason", [
    ('{"interval": "soon"}', "soon"), ('{"intervall": "1s"}', "intervall"), ('{"events": [', "perfstatd.json"),
    ('{"define": [{"MetricName": "broken", "MetricExpr": "1 +"}]}', "broken")])
def test_bad_settings_fail_with_the_reason_and_the_old_ones_run_on(serve, bus, host, text, reason):
    daemon = serve(host=host, **SETTINGS)
    before, opened = daemon.scrape(), host.open_events()
    daemon.config.write_text(text)
    assert reason in bus.ctl("reload", status=2).stderr
    after, properties = daemon.scrape_after(1), bus.properties()
    assert properties["State"] == "degraded" and reason in properties["LastError"] and reason in daemon.log
    assert after.value("perfstatd_config_last_reload_successful") == 0
    assert after.settings_hash == before.settings_hash and host.open_events() == opened
    assert_no_total_falls(before, after)

    daemon.configure()
    bus.ctl("reload")
    assert bus.properties()["State"] == "running"
    assert daemon.scrape().value("perfstatd_config_last_reload_successful") == 1


def test_listen_moves_unless_the_new_address_is_taken(start, host):
    daemon = start(host=host, **SETTINGS)
    old, new, before = daemon.address, free_address(), daemon.scrape()
    with socket.create_server(("127.0.0.1", 0)) as rival:
        daemon.configure(listen=[new, f"127.0.0.1:{rival.getsockname()[1]}"])
        daemon.process.send_signal(signal.SIGHUP)
        wait_for("the failure", lambda: "reload failed" in daemon.log)
    assert daemon.scrape().settings_hash == before.settings_hash
    with pytest.raises(ConnectionRefusedError):
        get(new, "/metrics")

    daemon.configure(listen=[new])
    daemon.process.send_signal(signal.SIGHUP)
    wait_for("the reload", lambda: "reloaded" in daemon.log)
    daemon.address = new
    assert_no_total_falls(before, daemon.scrape())
    with pytest.raises(ConnectionRefusedError):
        get(old, "/metrics")


def sockets_of(daemon):
    with open(f"/proc/{daemon.process.pid}/net/tcp") as table:
        listening = {f"socket:[{words[9]}]" for words in map(str.split, table) if words[3] == "0A"}
    return listening & set(daemon.descriptors().values())


def test_a_failed_change_of_listen_keeps_the_very_same_sockets(start):
    daemon = start()
    before = sockets_of(daemon)
    assert len(before) == 1
    wider = daemon.address.replace("127.0.0.1", "0.0.0.0")  # the old socket is in its way
    with socket.create_server(("127.0.0.1", 0)) as rival:
        daemon.configure(listen=[wider, f"127.0.0.1:{rival.getsockname()[1]}"])
        daemon.reload_files("reload failed")
    assert sockets_of(daemon) == before and daemon.answers("/metrics")

    daemon.configure(listen=[wider])
    daemon.reload_files()
    assert len(sockets_of(daemon) - before) == 1 and not sockets_of(daemon) & before


def test_without_a_bus_perfstatctl_reload_still_fails_on_a_bad_certificate(build, start, tmp_path):
    daemon = start_with_tls(start, tmp_path)
    reload = ["perfstatctl", "reload", "--config", daemon.config, "--bus", "none"]
    as_in_the_unit = ["env", f"MAINPID={daemon.process.pid}", f"DBUS_SYSTEM_BUS_ADDRESS=unix:path={tmp_path}/none"]
    build.run(*reload, under=as_in_the_unit)
    wait_for("the reload", lambda: "reloaded" in daemon.log)

    (tmp_path / "server.pem").write_text("not a certificate")
    assert "server.pem" in build.run(*reload, under=as_in_the_unit, status=2).stderr
    wait_for("the failure", lambda: "reload failed" in daemon.log)
    assert daemon.answers("/metrics")


def test_the_next_sample_does_not_wait_for_a_long_interval(start, host):
    daemon = start(host=host, interval="1h", **SETTINGS)
    reloaded = daemon.reload(metrics=["branch_miss_ratio"])
    wait_for("the new gauge", lambda: daemon.scrape().select("perfstat_system_branch_miss_ratio"))
    assert daemon.scrape().count("r11") >= reloaded.count("r11") > 0
