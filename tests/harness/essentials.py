"""What Essentials have to show on a simulated host, worked out from the rates that simhost gives its CPUs."""
import runpy
from types import SimpleNamespace

from pytest import approx

from . import RIGS, metric
from .simhost import Simhost

SCOPES = {"system": [], "node": ["node"], "socket": ["socket"], "die": ["socket", "die"],
          "core": ["socket", "die", "core"], "cpu": ["cpu"]}
TOPDOWN = {"retiring": "retiring", "frontend_bound": "frontend", "backend_bound": "backend",
           "bad_speculation": "bad_spec"}

# Cache lines to and from memory, by raw codes.
LINES = {
    "sapphirerapids": r"uncore_imc@event\=5\,umask\=0xcf@ + uncore_imc@event\=5\,umask\=0xf0@",
    "skylakex": r"uncore_imc@event\=4\,umask\=3@ + uncore_imc@event\=4\,umask\=0xc@",
    "amdzen4": r"amd_umc@event\=0xa@",
    "alderlake": r"uncore_imc_free_running@event\=0xff\,umask\=0x10@",
}


def cpus_of(model):
    """The labels and the rates of each CPU."""
    rig = runpy.run_path(str(RIGS / "simhost/simhost"))
    options = SimpleNamespace(cores=4, no_smt=False, offline=[], nmi_watchdog=False, signature=None, ibs=False)
    host = rig["HOSTS"][model](options)
    dies = sorted({cpu.unit["die"] for cpu in host.cpus})
    for cpu in host.cpus:
        die = dies.index(cpu.unit["die"])
        labels = {"cpu": cpu.n, "core": cpu.core, "die": die, "socket": cpu.socket, "node": cpu.socket}
        if model == "alderlake":
            labels["pmu"] = "cpu_core" if cpu.threads == 2 else "cpu_atom"
        yield labels, {name: rate for name, (rate, _) in rig["base_rates"](host, cpu).items()}


def check_core_metrics(scrape, model, scope):
    places = {}
    for labels, rates in cpus_of(model):
        place = tuple((key, labels[key]) for key in [*SCOPES[scope], "pmu"] if key in labels)
        places.setdefault(place, []).append(rates)
    assert len(scrape.select(f"perfstat_{scope}_ipc")) == len(places)

    for labels, cpus in places.items():
        total = {name: sum(rates[name] for rates in cpus) for name in cpus[0]}

        def served(name):
            return scrape.value(f"perfstat_{scope}_{name}", **dict(labels))

        assert served("ipc") == approx(total["instructions"] / total["cycles"], rel=0.005)
        hertz = total["cycles"] / total["ref"] * cpus[0]["tsc"]
        assert served("effective_frequency_hertz") == approx(hertz, rel=0.005)
        assert 0.001 / 0.22 < served("branch_miss_ratio") < 0.005 / 0.15
        level = "l2" if model == "amdzen4" else "llc"
        assert 0.1 < scrape.value(f"perfstat_{scope}_cache_miss_ratio", level=level, **dict(labels)) < 0.6
        # AMD counts the slots that went to the sibling thread too. Intel moves up to 5% of the front end's slots,
        # those with dropped uops, to bad speculation.
        slots = 6 * total["cycles"] if model == "amdzen4" else total["slots"]
        if (model, scope) == ("skylakex", "cpu"):  # it counts slots for the whole core
            assert not [name for name in TOPDOWN if scrape.select(f"perfstat_cpu_topdown_{name}_ratio")]
            continue
        for name, base in TOPDOWN.items():
            dropped = 0.05 * total["frontend"] / slots if base in ("frontend", "bad_spec") else 0
            assert served(f"topdown_{name}_ratio") == approx(total[base] / slots, abs=0.002 + dropped), (name, labels)
        if model != "amdzen4":
            assert sum(served(f"topdown_{name}_ratio") for name in TOPDOWN) == approx(1, abs=0.005)


def check_essentials(start, model, **settings):
    raw = [metric("bytes", f"64 * ({LINES[model]}) / duration_time"),
           metric("watts", rf"power@event\=2@ / {2**32} / duration_time")]
    truth = start(host=Simhost(model), metrics=[], define=raw).scrape()
    scrape = start(host=Simhost(model), scopes=list(SCOPES), **settings).scrape()
    for scope in SCOPES:
        check_core_metrics(scrape, model, scope)

    for name, reference in ("memory_bandwidth_bytes_per_second", "bytes"), ("package_power", "watts"):
        sockets = truth.by("socket", f"perfstat_socket_{reference}")
        assert scrape.by("socket", f"perfstat_socket_{name}") == approx(sockets, rel=0.005)
        assert scrape.value(f"perfstat_system_{name}") == approx(sum(sockets.values()), rel=0.005)
        assert not scrape.select(f"perfstat_core_{name}") and not scrape.select(f"perfstat_cpu_{name}")
    assert all(90 <= watts <= 180 for _, watts in scrape.select("perfstat_socket_package_power"))

    for event in "cycles", "instructions", "page-faults":
        assert scrape.select("perfstat_system_events_total", event=event)
    for name in "page_faults", "context_switches", "cpu_migrations":
        cpus, whole = (scrape.select(f"perfstat_{scope}_{name}_per_second") for scope in ("cpu", "system"))
        assert len(cpus) == 16 and all(200 <= value <= 20000 for _, value in cpus)
        assert sum(value for _, value in whole) == approx(sum(value for _, value in cpus), rel=0.005)
