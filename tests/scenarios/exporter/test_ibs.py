"""Live IBS, on a simulated host whose rings the tests fill."""
import json
import re
from random import Random

import pytest
from harness import wait_for
from harness.daemon import Daemon
from harness.ibs import (ADDRESS, BOTH, COUNTERS, ENABLED_AND_VALID, FETCH, OP, SAMPLE, ZEN2, ZEN3, ZEN3_WITH_ERRATA,
                         ZEN4, Feeder, Ring, ibs_series, random_sample, record)
from harness.simhost import Simhost
from test_formats import OPENMETRICS, parse, promtool, series

CPUS = range(4)  # the even ones are on socket 0
PERIOD_AND_RAW = 1 << 8 | 1 << 10


def amd(cpu=ZEN4, *options):
    return Simhost("amdzen4", "--cores", "1", "--ibs", "--signature", f"{cpu.family},{cpu.model}", *options)


def on(host, **settings):
    return {"host": host, "metrics": ["ipc"], "ibs": BOTH, **settings}


def sampling(host):
    return {(event["pmu"], event["cpu"]): event for event in host.open_events() if event["pmu"] in (OP, FETCH)}


def feed(feeder, rounds, seed=0, model=ZEN4, cpus=CPUS, pmus=(OP, FETCH)):
    random = Random(seed)
    for _ in range(rounds):
        for cpu in cpus:
            for pmu in pmus:
                feeder.sample(cpu, random_sample(random, pmu, model))


def availability(scrape):
    return {has["pmu"]: (has["reason"], value) for has, value in scrape.select("perfstat_ibs_available")}


def test_nothing_is_sampled_or_served_unless_asked_for(start):
    host = amd()
    daemon = start(**on(host, ibs=None))
    assert host.open_events() and not sampling(host) and "perfstat_ibs" not in daemon.scrape().text


def test_each_selected_cpu_has_one_event_of_each_pmu(start):
    host = amd(ZEN4, "--offline", "2")
    scrape = start(**on(host, cpus="1-3", ibs={**BOTH, "period": 100_007})).scrape()
    assert {place: (x["config"], x["period"], x["sample_type"], x["pid"]) for place, x in sampling(host).items()} == {
        (pmu, cpu): (config, 100_000, PERIOD_AND_RAW, -1)
        for pmu, config in [(OP, 1 << 19), (FETCH, 1 << 57)] for cpu in (1, 3)}
    assert availability(scrape) == {OP: ("ok", 1), FETCH: ("ok", 1)}
    assert ibs_series(scrape) == {(f"perfstat_ibs_{name}_total", ("pmu", pmu), ("socket", "1")): 0
                                  for name in COUNTERS for pmu in (OP, FETCH)}


@pytest.mark.parametrize("model", [ZEN2, ZEN3_WITH_ERRATA, ZEN3, ZEN4], ids=str)
def test_samples_give_the_histograms_of_their_socket(start, model):
    host = amd(model)
    daemon, feeder = start(**on(host)), Feeder(host, model)
    feed(feeder, 1000, model=model)
    scrape = feeder.check(daemon)

    def sources(name):
        return {has["source"] for has, _ in scrape.select(name)}

    loads = {"uncached", "io", "l1", "l2", "peer_cache", "dram", "joined_miss", "unknown"}
    fetches = {"l1_or_l2"} if model == ZEN3_WITH_ERRATA else {"l1", "l2"}
    if model == ZEN4:
        loads |= {"ccx_cache", "persistent", "extension", "peer_agent"}
    assert sources("perfstat_ibs_loads_total") == loads
    fetches |= {"l3", "memory"} if model == ZEN4 else {"beyond_l2"}
    assert sources("perfstat_ibs_fetch_latency_cycles_count") == fetches


def test_records_that_wrap_around_the_ring_are_read_whole(start):
    host = amd()
    daemon, feeder, random = start(**on(host, interval="20ms")), Feeder(host), Random(1)
    ring, cut = Ring(host, OP, 0), set()
    size = ring[Ring.SIZE]
    # A sample of 88 bytes can be cut in ten places. Records of an unknown type fill the space before it.
    for before_end in range(8, 88, 8):
        while gap := (size - before_end - ring[Ring.HEAD]) % size:
            ring.write(record(200, bytes(min(gap, 2048) - 8)))
        cut.add(-ring[Ring.HEAD] % size)
        feeder.sample(0, random_sample(random, OP))
        feed(feeder, 20, seed=before_end, cpus=[0], pmus=[OP])
    assert len(cut) == 10 and ring[Ring.HEAD] > 10 * size
    feeder.check(daemon)


@pytest.mark.parametrize("pmu", [OP, FETCH])
def test_lost_throttled_and_invalid_samples_are_counted_apart(start, pmu):
    host = amd()
    daemon, feeder, random = start(**on(host)), Feeder(host), Random(2)
    enabled = ENABLED_AND_VALID[pmu] & -ENABLED_AND_VALID[pmu]
    for cpu in 0, 1, 2:
        sample = random_sample(random, pmu)
        control, *others = sample.registers
        feeder.lose(pmu, cpu, 1000 + cpu)
        feeder.throttle(pmu, cpu)
        for registers in ([control & ~enabled, *others], [control & ~(2 * enabled), *others],
                          sample.registers[:-1], [*sample.registers, 0], [], sample.registers):
            feeder.sample(cpu, sample._replace(registers=registers))
    scrape = feeder.check(daemon)
    totals = [scrape.by("socket", f"perfstat_ibs_{name}_total", pmu=pmu) for name in COUNTERS]
    assert totals == [{"0": 2, "1": 1}, {"0": 2002, "1": 1001}, {"0": 10, "1": 5}, {"0": 2, "1": 1}]


def test_a_sample_that_is_shorter_than_it_says_is_invalid(start):
    host = amd()
    daemon, ring, whole = start(**on(host)), Ring(host, OP, 0), bytes(random_sample(Random(3), OP))
    for length in 0, 8, 16, 72:
        ring.write(record(SAMPLE, whole[8 : 8 + length]))
    ring.write(whole)
    ring.wait_until_read()
    scrape = daemon.scrape_after(2)
    assert scrape.value("perfstat_ibs_invalid_samples_total", pmu=OP, socket=0) == 4
    assert scrape.value("perfstat_ibs_samples_total", pmu=OP, socket=0) == 1


def test_a_pause_closes_the_events_and_keeps_the_totals(serve, bus):
    host = amd()
    daemon, feeder = serve(**on(host)), Feeder(host)
    feed(feeder, 20)
    before = feeder.check(daemon)
    bus.ctl("pause")
    paused = daemon.scrape()
    assert not host.open_events() and ibs_series(paused) == ibs_series(before)
    assert availability(paused) == {OP: ("paused", 0), FETCH: ("paused", 0)}
    bus.ctl("resume")
    daemon.scrape_after(1)
    feed(feeder, 20, seed=1)
    assert availability(feeder.check(daemon)) == {OP: ("ok", 1), FETCH: ("ok", 1)}


def test_what_waits_in_a_ring_is_read_before_a_pause_closes_it(serve, bus):
    host = amd()
    daemon, feeder = serve(**on(host, interval="600s")), Feeder(host)
    feed(feeder, 5)
    bus.ctl("pause")
    assert sum(daemon.scrape().by("socket", "perfstat_ibs_samples_total", pmu=OP).values()) == 5 * len(CPUS)


def test_reloads_change_what_is_sampled_and_keep_the_totals(start):
    host = amd()
    daemon, feeder = start(**on(host, ibs=None)), Feeder(host)
    steps = [({"op": True}, "all", CPUS, [OP]), (BOTH, "all", CPUS, [OP, FETCH]),
             ({**BOTH, "period": 65536}, "all", CPUS, [OP, FETCH]), (BOTH, "0-1", [0, 1], [OP, FETCH])]
    for seed, (ibs, selection, cpus, pmus) in enumerate(steps):
        daemon.reload(ibs=ibs, cpus=selection)
        periods = {place: event["period"] for place, event in sampling(host).items()}
        assert periods == {(pmu, cpu): ibs.get("period", 2**24) for pmu in pmus for cpu in cpus}
        feed(feeder, 20, seed, cpus=cpus, pmus=pmus)
        feeder.check(daemon)
    daemon.reload(ibs=None)
    assert host.open_events() and not sampling(host)


def test_sampling_follows_the_online_cpus_and_keeps_the_totals(start):
    host = amd()
    daemon, feeder = start(**on(host)), Feeder(host)
    for seed, cpus in enumerate([[0, 1, 2, 3], [0, 1, 3], [0, 2], [0, 1, 2, 3]]):
        host.list_as_online(daemon.process.pid, cpus)
        wanted = {(pmu, cpu) for pmu in (OP, FETCH) for cpu in cpus}
        wait_for(f"CPUs {cpus}", lambda: daemon.scrape_after(1) and set(sampling(host)) == wanted)
        daemon.scrape_after(1)
        feed(feeder, 20, seed, cpus=cpus)
        feeder.check(daemon)


def test_a_reset_zeroes_the_totals_and_sampling_goes_on(serve, bus):
    host = amd()
    daemon, feeder = serve(**on(host)), Feeder(host)
    feed(feeder, 20)
    feeder.lose(OP, 0, 5)
    feeder.check(daemon)
    bus.ctl("reset")
    assert not any(ibs_series(daemon.scrape_after(1)).values())
    feeder = Feeder(host)
    feed(feeder, 20)
    feeder.check(daemon)


@pytest.mark.parametrize("end", [Daemon.stop, Daemon.kill])
def test_the_totals_survive_a_restart(start, supervisor, end):
    host = amd()
    feeder = Feeder(host)
    for seed in range(3):
        # A simulated counter cannot be handed over, so the store has room for the totals only.
        daemon = start(**on(host), **supervisor.options(FDSTORE=4))
        feeder.check(daemon)
        feed(feeder, 20, seed)
        feeder.throttle(FETCH, 1)
        feeder.check(daemon)
        end(daemon)


def test_no_address_leaves_the_process(serve, bus):
    host = amd()
    daemon, feeder, sample = serve(**on(host)), Feeder(host), random_sample(Random(4), OP)
    feed(feeder, 50)
    feeder.sample(0, sample._replace(registers=sample.registers[:-1]))
    outputs = [feeder.check(daemon).text, daemon.get("/metrics", OPENMETRICS).text, daemon.get("/").text,
               json.dumps(bus.properties()), bus.ctl("status").stdout, daemon.log]
    for text in outputs:
        assert f"{ADDRESS >> 16:x}" not in text.lower()
        assert not [n for n in re.findall(r"\d{15}", text) if int(n) >> 16 == ADDRESS >> 16]


def test_promtool_and_both_parsers_accept_the_histograms(start):
    host = amd()
    daemon, feeder = start(**on(host)), Feeder(host)
    feed(feeder, 100)
    text, response = feeder.check(daemon).text, daemon.get("/metrics", OPENMETRICS)
    assert response.getheader("Content-Type").startswith("application/openmetrics-text")
    assert ',le="4.0"}' in text, "OpenMetrics spells a bound with a point"
    checked = promtool("check", "metrics", input=text)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")

    plain, strict = ({name: family for name, family in families.items() if name.startswith("perfstat_ibs_")}
                     for families in (parse("parser", text), parse("openmetrics.parser", response.text)))
    assert len(series(plain)) == len(series(strict))
    for families in plain, strict:
        assert {name for name, family in families.items() if family.type == "histogram"} == {
            f"perfstat_ibs_{name}_latency_cycles" for name in ("load_miss", "tlb_refill", "fetch")}
    for name in plain:
        assert [x.value for x in plain[name].samples] == [x.value for x in strict[name].samples]


@pytest.mark.parametrize("model", ["amdzen4", "skylakex"])
def test_without_the_pmus_the_daemon_says_so_and_carries_on(serve, bus, model):
    daemon = serve(**on(Simhost(model, "--cores", "1")))
    wait_for("a message", lambda: "IBS" in daemon.log)
    scrape = daemon.scrape_after(3)
    assert availability(scrape) == {OP: ("no_pmu", 0), FETCH: ("no_pmu", 0)}
    assert not any(ibs_series(scrape).values()) and scrape.value("perfstat_system_ipc") > 0
    assert 1 <= daemon.log.count("BIOS") <= 2 and re.search(r"\bVMs?\b|virtual machine", daemon.log)
    assert bus.properties()["State"] == "running" and daemon.answers("/healthz")
