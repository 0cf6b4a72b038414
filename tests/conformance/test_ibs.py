"""perfstatctl decode against what perf prints for the same IBS recordings."""
import pytest
from harness.recording import decode, parse_text

RECORDINGS = """
    intel-not-ibs real-record-genoa real-values-2021 real-values-zen4 real-zen4-host-no-ibs zen1-op-fetch
    zen2-fetch-raw-only zen2-mixed-events zen2-op-callchain zen3-errata zen3-model21h zen4-edges zen4-l3missonly
    zen4-op-fetch zen4-pipe
""".split()
WITHOUT_IBS = {"intel-not-ibs", "real-zen4-host-no-ibs"}


def without_leftovers(fields):
    """perf 6.12 prints two fields of Zen 4 that later releases know to be invalid."""
    invalid = set()
    if "IbsOpCtl.L3MissOnly" in fields and not fields["IbsOpData3.DcPhyAddrValid"]:
        invalid.add("IbsOpData3.TlbRefillLat")
    if "IbsOpCtl.L3MissOnly" in fields and not fields["IbsOpData3.DcLinAddrValid"]:
        invalid.add("IbsDCPhysAd")
    return {name: value for name, value in fields.items() if name not in invalid}


def ibs_only(rows):
    return [{**{key: row[key] for key in ("pmu", "cpu", "time")}, "fields": without_leftovers(row["fields"])}
            for row in rows if row["pmu"] in ("ibs_op", "ibs_fetch")]


def test_no_recording_is_left_out(folder):
    assert sorted(path.stem for path in (folder / "ibs").glob("*.data")) == RECORDINGS


@pytest.mark.parametrize("name", RECORDINGS)
def test_fields(build, folder, reference, name):
    path, rows = folder / f"ibs/{name}.data", reference(f"ibs/{name}.jsonl")
    expected = ibs_only(rows)
    assert bool(expected) == (name not in WITHOUT_IBS)

    assert decode(build, path, "--json").rows == expected
    assert decode(build, path.read_bytes(), "--json").rows == expected
    assert parse_text(decode(build, path).stdout) == expected
    assert decode(build, path, "--json", "--summary").rows[-1]["samples"] == len(rows)


def on_any_model(row):
    """Without what errata 1238, 1293 and 1347 touch, unless the sample's own bits rule Zen 3 out."""
    fields, doubtful = row["fields"], ["IbsFetchCtl.IcMiss"]
    if row.get("caps", 0) & 1 << 11:
        return row
    if fields.get("IbsFetchCtl.L1TlbPgSz") != "4KB":
        doubtful += ["IbsFetchCtl.L1TlbPgSz"]
    if fields.get("IbsOpData3.SwPf") or fields.get("IbsOpData3.DcMissNoMabAlloc"):
        doubtful += ["IbsOpData2.", "IbsOpData3.L2Miss", "IbsOpData3.OpDcMissOpenMemReqs"]
    return {**row, "fields": {name: value for name, value in fields.items() if not name.startswith(tuple(doubtful))}}


@pytest.mark.parametrize("name", sorted(set(RECORDINGS) - WITHOUT_IBS))
def test_first_half(build, folder, reference, name):
    """The file form has the CPU's identity at its end."""
    whole, rows = (folder / f"ibs/{name}.data").read_bytes(), reference(f"ibs/{name}.jsonl")
    expected = ibs_only(map(on_any_model, rows))
    result = decode(build, whole[: len(whole) // 2 | 1], "--json", status=1)
    assert "truncated at offset" in result.stderr
    assert len(result.rows) >= max(1, len(expected) // 4)
    assert result.rows == expected[: len(result.rows)]
