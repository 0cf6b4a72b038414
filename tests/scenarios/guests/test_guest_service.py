"""The installed service, under systemd and on Debian's kernel. The tests judge what guest_service.sh has saved."""
import json
import re
from pathlib import Path

import pytest
from harness.machines import on
from harness.processes import assert_confined, parse_status
from harness.scrape import assert_no_total_falls
from pytest import approx

pytestmark = on("arm-6.1")

INTERVAL = 1
TRACEPOINT = "syscalls:sys_enter_kill"
CAP_SYS_ADMIN, CAP_PERFMON, CAP_BPF = 1 << 21, 1 << 38, 1 << 39
STEPS = ["start", "reload", "bad-reload", "good-reload", "restart", "kill", "kill-web", "bus-restart", "typo-restart",
         "pause", "pause-command", "offline", "restart-offline", "online", "off-and-on", "nobody-reset", "restart-at-2",
         "reopen-at-2"]


@pytest.fixture(scope="module")
def guest(machine):
    return machine.run(Path(__file__).with_name("guest_service.sh"))


def output(guest, name, status=0):
    assert int((guest.share / f"{name}.status").read_text()) == status, guest.log(name)
    return guest.log(name)


def test_hardware_counters_and_a_tracepoint_are_served_at_paranoid_3(guest):
    assert guest.log("paranoid") == "3\n"
    assert json.loads(output(guest, "start"))["State"] == "running"
    scrape = guest.scrape("start-later")
    for cpu in range(3):
        assert scrape.rate("cycles", "cpu", cpu=cpu) == approx(1e9, rel=0.05)  # the emulator's clock
        assert scrape.observed(TRACEPOINT, "cpu", cpu=cpu) > 0
    assert scrape.reason("cycle_rate") == "ok"
    assert scrape.reason("effective_frequency") == "unsupported", "nothing tells how long an Arm CPU was idle"


@pytest.mark.parametrize("paranoid, needed", [(3, CAP_SYS_ADMIN), (2, CAP_PERFMON | CAP_BPF)])
def test_only_the_needed_capabilities_are_kept(guest, paranoid, needed):
    process = dict(re.findall(r"^(\w+):\s+(\S+)", guest.log(f"process-at-{paranoid}"), re.M))
    assert process["Uid"] != "0" and process["NoNewPrivs"] == "1"
    held = {key: int(process[f"Cap{key}"], 16) for key in ("Prm", "Eff", "Inh", "Amb")}
    assert held == {"Prm": needed, "Eff": needed, "Inh": 0, "Amb": 0}


def test_the_web_process_has_no_privilege_and_a_filter_of_its_own(guest):
    web, collector = parse_status(guest.log("web-process")), parse_status(guest.log("process-at-3"))
    assert_confined(web, guest.log("web-descriptors").splitlines())
    assert int(web["Seccomp_filters"]) == int(collector["Seccomp_filters"]) + 1
    assert guest.scrape("kill-web-later").value("perfstatd_web_restarts_total") == 1


def test_no_total_ever_falls_or_vanishes(guest):
    scrapes = [guest.scrape(f"scrapes/{path.stem}") for path in sorted(guest.share.glob("scrapes/*.prom"))]
    print(f"{len(scrapes)} scrapes of {len(scrapes[-1].totals)} totals")
    assert len(scrapes) > len(STEPS) and scrapes[0].totals
    assert_no_total_falls(*scrapes)
    assert_no_total_falls(*(guest.scrape(f"{step}-{when}") for step in STEPS for when in ("done", "later")))
    for scrape in scrapes:
        for scope in "socket", "cpu":
            parts = scrape.by(scope, f"perfstat_{scope}_events_total", event="cycles")
            assert sum(parts.values()) == approx(scrape.count("cycles"))


@pytest.mark.parametrize("step", [*STEPS, "member-reset", "activation", "activated-restart"])
def test_counting_resumes_within_two_intervals(guest, step):
    output(guest, step, status=int(step in ("bad-reload", "nobody-reset")))
    done, later = guest.scrape(f"{step}-done"), guest.scrape(f"{step}-later")
    samples, cpus = later.samples - done.samples, [0, 2] if "offline" in step else [0, 1, 2]
    seconds = min(later.observed(event, "cpu", cpu=cpu) - done.observed(event, "cpu", cpu=cpu)
                  for event in ("cycles", "page-faults", TRACEPOINT) for cpu in cpus)
    print(f"{step}: every counter has observed {seconds:.2f} s or more in the next {samples:.0f} samples")
    # A slow scrape may come some samples late. Those have to have counted too; the first may have been short.
    assert seconds > max(samples - 3, 0) * INTERVAL
    assert all(later.count("cycles", "cpu", cpu=cpu) > done.count("cycles", "cpu", cpu=cpu) for cpu in cpus)
    assert later.value("perfstat_system_cycle_rate_hertz") > 0


@pytest.mark.parametrize("event", ["cycles:u", TRACEPOINT])
@pytest.mark.parametrize("step", ["reload", "restart", "kill", "kill-web"])
def test_the_count_stays_within_1_percent_of_perfs(guest, step, event):
    before, after = guest.scrape(f"{step}-idle-before"), guest.scrape(f"{step}-idle-after")
    ours = after.count(event, "cpu", cpu=2) - before.count(event, "cpu", cpu=2)
    perfs = int(re.search(rf"^(\d+),,{event},", guest.log(f"{step}-perf"), re.M)[1])
    print(f"{step}: {ours:.0f} {event}, and perf has {perfs}: {ours / perfs - 1:+.4%}")
    assert perfs > 0 and ours == approx(perfs, rel=0.01)


def test_only_a_restart_or_a_kill_makes_a_new_process(guest):
    """Or else systemd would hide a crash."""
    starts = [guest.scrape(f"{step}-later").value("process_start_time_seconds") for step in STEPS]
    new = [step for step, before, after in zip(STEPS[1:], starts, starts[1:]) if before != after]
    assert new == ["restart", "kill", "typo-restart", "restart-offline", "restart-at-2"]


def test_a_bad_reload_fails_with_the_reason_and_the_old_settings_run_on(guest):
    for text in output(guest, "bad-reload-status"), output(guest, "bad-ctl-reload", status=2):
        assert re.search(r"window.*soon", text)
    start, old, bad, good = (guest.scrape(f"{step}-later") for step in STEPS[:4])
    assert [x.value("perfstatd_window_seconds") for x in (start, old, bad, good)] == [1, 2, 2, 1]
    assert [x.value("perfstatd_config_last_reload_successful") for x in (old, bad, good)] == [1, 0, 1]
    assert start.settings_hash != old.settings_hash == bad.settings_hash


def test_dbus_answers_again_after_the_bus_restarts(guest):
    assert json.loads(output(guest, "bus-restart"))["State"] == "running"


def test_a_pause_frees_the_counters_in_systemds_store_too(guest):
    output(guest, "counters-freed")
    assert guest.log("paused-status").startswith("Paused")
    paused = guest.scrape("paused")
    assert paused.value("perfstatd_paused") == 1 and paused.reason("cycle_rate") == "paused"
    assert_no_total_falls(guest.scrape("bus-restart-later"), paused, guest.scrape("pause-done"))
    assert guest.scrape("pause-done").value("perfstatd_paused") == 0


def test_an_offline_cpu_loses_its_gauges_and_keeps_its_totals(guest):
    offline, restarted, online = (guest.scrape(f"{step}-later") for step in ("offline", "restart-offline", "online"))
    for scrape, cpus in (offline, "02"), (restarted, "02"), (online, "012"):
        assert set(scrape.by("cpu", "perfstat_cpu_cycle_rate_hertz")) == set(cpus)
    assert 0 < offline.count("cycles", "cpu", cpu=1) == restarted.count("cycles", "cpu", cpu=1)
    gauges = [name for name in offline.families if not name.endswith("_total") and offline.select(name, cpu=1)]
    assert not gauges


def test_groups_that_died_between_two_samples_are_reopened(guest):
    before, after = guest.scrape("online-later"), guest.scrape("off-and-on-later")
    assert after.value("perfstatd_group_reopens_total") > before.value("perfstatd_group_reopens_total")


def test_an_unprivileged_user_reads_and_is_refused_control(guest):
    assert json.loads(output(guest, "nobody-status"))["State"] == "running"
    assert "GHz" in output(guest, "nobody-get")
    for name in "reset", "ctl-reset", "ctl-reload", "ctl-pause", "ctl-resume":
        assert "denied" in output(guest, f"nobody-{name}", status=1)


def test_a_member_of_the_group_may_reset(guest):
    output(guest, "member-reset")
    assert guest.scrape("member-reset-done").count("cycles") < guest.scrape("reopen-at-2-later").count("cycles")


def test_the_journal_has_fields_and_priorities(guest):
    entries = [json.loads(line) for line in guest.log("entries").splitlines()]
    priorities = {entry.get("PERFSTATD_EVENT"): entry["PRIORITY"] for entry in entries}
    assert priorities["reload-failed"] == "3" and priorities["reload"] == "6"


def test_a_scrape_starts_the_service_through_its_socket(guest):
    assert output(guest, "before-activation", status=3) == "inactive\n"
    assert "perfstatd_samples_total" in output(guest, "activation")
    assert_no_total_falls(guest.scrape("activation-later"), guest.scrape("activated-restart-done"))


def test_the_process_of_another_user_is_watched_through_hotplug(guest):
    output(guest, "watch")
    assert json.loads(output(guest, "watched-thread"))["value"] == approx(1, rel=0.1)  # GHz
    counts = [0]
    for step in "watch", "watch-offline", "watch-online":
        scrape = guest.scrape(f"{step}-later")
        counts.append(scrape.count("cycles", "process", comm="bash"))
        assert counts[-1] > counts[-2]
        assert counts[-1] == approx(1e9 * scrape.value("perfstat_process_cpu_seconds_total"), rel=0.1)
