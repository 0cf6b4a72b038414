"""What happens to the fleet, once for all tests: it runs steadily, then one host is starved and another paused."""
import time
from functools import partial

from harness import TOP, wait_for
from harness.bus import Bus
from harness.ctl import Ctl
from harness.daemon import Daemon
from harness.ibs import BOTH, FETCH, OP, Feeder, Sample
from harness.prometheus import Prometheus, VictoriaMetrics
from harness.simhost import Simhost
from language import DEFINED

ALERTS = TOP / "packaging/prometheus/alerts.yml"
KUBERNETES = TOP / "packaging/prometheus/kubernetes.yml"
RANGE = 15  # seconds
# Each simulated host is named for its model.
RACKS = {"sapphirerapids": "a", "alderlake": "a", "amdzen4": "b", "skylakex": "b"}
REAL = "real"


def _load(cycles, data2, miss_bits):
    """Each also walks the page tables for 40 cycles."""
    return Sample(OP, 2**24, 0xBFF, [3 << 17, 0, 0, data2, 40 << 48 | cycles << 32 | 0x4000D | miss_bits, 0, 0, 0])


# What IBS sees, over and over: a load from L1, four from L2, three from local DRAM and one from remote, and a fetch.
SAMPLES = [_load(0, 0, 0), *4 * [_load(14, 0, 0x80)], *3 * [_load(300, 3, 0x100080)], _load(600, 0x13, 0x100080),
           Sample(FETCH, 2**24, 0xBFF, [0xF << 48 | 20 << 32, 0, 0, 0])]


class Fleet:
    """`steady`, `disturbed` and `whole` are spans of Unix time, and `scrapes` are from the steady one."""

    STARVED, PAUSED = "sapphirerapids", "alderlake"

    def __init__(self, build, folder, reference, running, program):
        self.rules = folder / "rules"
        self.daemons, self.hosts, self.printed = {}, {}, {}
        settings = {"interval": "500ms", "window": "1s", "scopes": ["system", "socket", "cpu"], "define": DEFINED,
                    "catalog": folder / "catalog", "metrics": ["Essentials", "topdown_memory_bound"], "ibs": BOTH,
                    "drilldown": True}
        if reference:
            build.run("perfstatctl", "catalog", "import", reference / "catalog-6.12.tar.xz", settings["catalog"])
            settings["metrics"] += ["TopdownL1", "TopdownL2"]

        anywhere, options = Ctl(build, folder, **settings), ["--range", f"{RANGE}s", "--by", "cluster,rack"]
        self.bus = Bus(build, folder)
        running.callback(self.bus.stop)
        self.bus.start()
        for name in [*RACKS, REAL]:
            (folder / name).mkdir()
            self.hosts[name] = _host(name)
            flags, under = (["--bus", "session"], self.bus.env) if name == self.PAUSED else ([], [])
            daemon = Daemon(build, folder / name, *flags, host=self.hosts[name], under=under, waiting=None,
                            **settings)
            running.enter_context(daemon).wait_until_serving()
            if name == REAL and daemon.scrape().reason("ipc") != "no_pmu":
                continue  # its counts would be in the fleet's sums, and are not steady
            self.daemons[name] = daemon
            Ctl(build, folder, _host(name), **settings).run("capture", "-o", folder / name / "host.json")
            self.printed[name] = anywhere.run("rules", *options, "--host", folder / name / "host.json")
        hosts = [word for name in self.daemons for word in ("--host", folder / name / "host.json")]
        anywhere.run("rules", *options, *hosts, "--output", self.rules)
        (folder / "rules.yml").write_text(anywhere.text("rules", *options, *hosts))
        self.bus.wait_for_daemon()

        # With unequal loads, a mean of the hosts' ratios is not the ratio of their sums.
        self.hosts["amdzen4"].set_load(0.2)
        self.daemons["amdzen4"].scrape_after(4)
        self.feeder = Feeder(self.hosts["amdzen4"], cores=2)
        self.feed_ibs()
        targets = {daemon.address: {"instance": name, "cluster": "test", "rack": RACKS.get(name, "c")}
                   for name, daemon in self.daemons.items()}
        server = VictoriaMetrics if program == "victoria-metrics" else partial(Prometheus, program=program)
        self.prometheus = running.enter_context(server(folder, targets, [folder / "rules.yml", ALERTS, KUBERNETES]))
        self.prometheus.wait_until_ready()

    def play(self):
        self.wait_for_scrapes(5)  # so that every host has a rate, also two seconds earlier
        start = time.time()
        before = {name: daemon.scrape() for name, daemon in self.daemons.items()}
        self.wait_for_scrapes(8)
        self.wait_for_rules()
        self.scrapes = {name: daemon.scrape() for name, daemon in self.daemons.items()}
        self.rates = {(name, event): _rate(before[name], self.scrapes[name], event)
                      for name in RACKS for event in ("instructions", "cycles")}
        self.steady = start, time.time()

        self.hosts[self.STARVED].set_load(1, share=0)
        self.bus.ctl("pause")
        self.wait_until(f'ALERTS{{instance="{self.STARVED}",metric="ipc"}}')
        self.wait_for_scrapes(4)
        self.hosts[self.STARVED].set_load(1)
        self.bus.ctl("resume")
        self.resumed = time.time()
        self.wait_for_scrapes(4)
        self.wait_for_rules()
        self.disturbed, self.whole = (self.steady[1], time.time()), (start, time.time())

    def wait_for(self, what, probe):
        """IBS goes on sampling, however long it takes."""
        def feed_and_probe():
            self.feed_ibs()
            time.sleep(0.2)  # asking a hundred times a second would take the CPU from the rules
            return probe()

        wait_for(what, feed_and_probe)

    def wait_until(self, promql):
        self.wait_for(promql, lambda: self.prometheus.query(promql))

    def wait_for_scrapes(self, n):
        """Until each host has been scraped n more times."""
        start = time.time()

        def done():
            ups = self.prometheus.stored("up", (start, time.time()))
            return sum(sum(values) >= n for _, values in ups) == len(self.daemons)

        self.wait_for(f"{n} scrapes", done)

    def feed_ibs(self):
        """In one write, so that the daemon always sees the samples in the same proportions."""
        for cpu in 0, 2:
            for pmu in OP, FETCH:
                self.feeder.write(pmu, cpu, b"".join(bytes(sample) for sample in SAMPLES if sample.pmu == pmu))

    def wait_for_rules(self):
        """Until each group of rules has been evaluated twice more: the first may have begun before the call."""
        for _ in range(2):
            start = time.time()
            self.wait_for("the rules", lambda: self.prometheus.rules_evaluated_until() > start)

    def recorded(self, level, series, span):
        return self.prometheus.stored(f"{level}:perfstat_{series}:rate{RANGE}s", span)

    def graph_of_all(self, promql, looks_back):
        """In the steady span. A host that has missed a scrape is rightly missing from sums, so the moments that look
        back to such a scrape are left out."""
        return self.prometheus.graph(f"({promql}) and on () min(min_over_time(up[{looks_back}])) == 1", self.steady)

    def ipc(self, names):
        """Total instructions over total cycles of these hosts, from the daemons' counters and without Prometheus."""
        instructions, cycles = (sum(self.rates[name, event] for name in names) for event in ("instructions", "cycles"))
        return instructions / cycles


def _host(name):
    return None if name == REAL else Simhost(name, "--cores", "2", *["--ibs"] * (name == "amdzen4"))


def _rate(before, after, event):
    pmus = after.by("pmu", "perfstat_system_events_total", event=event)
    return sum(after.rate(event, since=before, pmu=pmu) for pmu in pmus)
