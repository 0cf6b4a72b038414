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


@pytest.mark.parametrize("name", sorted(set(RECORDINGS) - WITHOUT_IBS - {"zen3-errata"}))
def test_first_half(build, folder, reference, name):
    """Errata aside, the samples need nothing from the end of their file."""
    whole, expected = (folder / f"ibs/{name}.data").read_bytes(), ibs_only(reference(f"ibs/{name}.jsonl"))
    result = decode(build, whole[: len(whole) // 2 | 1], "--json", status=1)
    assert "truncated at offset" in result.stderr
    assert len(result.rows) >= max(1, len(expected) // 4)
    assert result.rows == expected[: len(result.rows)]
