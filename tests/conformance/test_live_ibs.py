"""The registers of the reference recordings, fed to the daemon through a simulated host's rings."""
import pytest
from harness.ibs import BOTH, FETCH, OP, Cpu, Feeder, Sample
from harness.simhost import Simhost

RECORDINGS = {
    Cpu(0x17, 0x31): ["zen1-op-fetch", "zen2-op-callchain", "zen2-fetch-raw-only", "zen2-mixed-events"],
    Cpu(0x19, 0x01): ["zen3-errata"],
    Cpu(0x19, 0x21): ["zen3-model21h"],
    Cpu(0x19, 0x11): ["zen4-op-fetch", "zen4-l3missonly", "zen4-edges", "zen4-pipe", "real-record-genoa",
                      "real-values-zen4"],
}


@pytest.mark.parametrize("model", RECORDINGS, ids=str)
def test_recorded_registers_give_the_expected_histograms(start, reference, model):
    host = Simhost("amdzen4", "--cores", "1", "--ibs", "--signature", f"{model.family},{model.model}")
    daemon, feeder = start(host=host, metrics=["ipc"], ibs=BOTH), Feeder(host, model)
    rows = [row for name in RECORDINGS[model] for row in reference(f"ibs/{name}.jsonl") if row["pmu"] in (OP, FETCH)]
    for n, row in enumerate(rows):
        feeder.sample(n % 4, Sample(row["pmu"], 65536 + 16 * n, row["caps"], [int(x, 16) for x in row["regs"]]))
    scrape = feeder.check(daemon)

    # What perf made of the same samples.
    def total(name):
        return sum(value for _, value in scrape.select(f"perfstat_ibs_{name}"))

    fields = [row["fields"] for row in rows]
    misses = [x for x in fields if x.get("IbsOpData3.LdOp") and x["IbsOpData3.DcMiss"]
              and not x["IbsOpData3.DcUcMemAcc"] and not x["IbsOpData3.SwPf"]]
    assert total("samples_total") == sum(map(bool, fields))
    assert total("load_miss_latency_cycles_sum") == sum(x["IbsOpData3.DcMissLat"] for x in misses) > 0
    assert total("fetch_latency_cycles_sum") == sum(x["IbsFetchCtl.Lat"] for x in fields if x.get("IbsFetchCtl.Comp"))
