"""perfstatctl decode, on recordings that are made here and by perf. tests/unit/recording.c damages every offset."""
import os
import pty
import random
import re
import select
import statistics
import subprocess
import sys

import pytest
from harness import PATIENCE
from harness import recording as made
from harness.needs import need, need_root, need_tools
from harness.recording import FETCH_PMU, OP_PMU, Event, decode, fetch, file_form, load, pipe_form, record, words

OP, FETCH = Event(OP_PMU, 1), Event(FETCH_PMU, 2, made.IDENTIFIER | made.CALLCHAIN | made.RAW)
LOADS = [OP.sample(load(100 + i, 3), cpu=i, time=2**63 + i) for i in range(50)]
both_forms = pytest.mark.parametrize("form", [file_form, pipe_form])


def latencies(result):
    return [row["fields"]["IbsOpData3.DcMissLat"] for row in result.rows]


def need_zstd(build):
    need(b"libzstd.so" in (build.folder / "perfstatctl").read_bytes(), "a build with libzstd")


@both_forms
def test_events_with_different_layouts(build, tmp_path, form):
    other = Event(4, 3, made.IDENTIFIER | made.ADDR | made.RAW)
    records = [LOADS[1], other.sample(load()), record(made.FINISHED_ROUND), FETCH.sample(fetch(21))]
    path = tmp_path / "perf.data"
    path.write_bytes(form([other, OP, FETCH], records))

    result = decode(build, path, "--json")
    op, fetched = result.rows
    assert list(op) == ["pmu", "cpu", "time", "fields"]
    assert (op["pmu"], op["cpu"], op["time"], op["fields"]["IbsOpData3.DcMissLat"]) == ("ibs_op", 1, 2**63 + 1, 101)
    assert (fetched["pmu"], fetched["cpu"], fetched["time"]) == ("ibs_fetch", None, None)
    assert fetched["fields"]["IbsFetchCtl.Lat"] == 21
    assert result.stderr == ""

    text = decode(build, path.read_bytes(), environment={"TMPDIR": tmp_path}).stdout
    assert text.startswith("ibs_op cpu=1 time=9223372036.854775809 source=dram locality=local\n")
    assert made.parse_text(text) == result.rows
    assert list(tmp_path.iterdir()) == [path]


def test_nothing_comes_from_this_machine(build, tmp_path):
    def fields(cpuid, this_machine):
        data = file_form([FETCH], [FETCH.sample(fetch(caps=made.ZEN2_CAPS))], made.features(cpuid, zen4=False))
        result = decode(build, data, "--json", "--config", tmp_path / "none", environment={"PERF_CPUID": this_machine})
        return result.rows[0]["fields"]

    assert "IbsFetchCtl.IcMiss" not in fields("AuthenticAMD,25,1,1", "AuthenticAMD-25-21-0")
    assert "IbsFetchCtl.IcMiss" in fields("AuthenticAMD,25,33,0", "AuthenticAMD-25-1-1")


@pytest.mark.parametrize("zen4, source", [(False, 4), (True, 12)])
def test_pmu_caps(build, zen4, source):
    data = file_form([OP], [OP.sample(load(source=12, caps=made.ZEN2_CAPS))], made.features(zen4=zen4))
    assert decode(build, data, "--json").rows[0]["fields"]["IbsOpData2.DataSrc"] == source


def test_says_why_there_is_nothing(build):
    result = decode(build, file_form([OP], LOADS, made.features(pmus=[(OP_PMU, "uncore_imc")])))
    assert result.stdout == "" and "no IBS samples among the 50" in result.stderr

    bare = Event(OP_PMU, layout=made.IP)
    result = decode(build, file_form([bare], [bare.sample()]))
    assert result.stdout == "" and "perf record -R" in result.stderr


def test_records_with_trailers(build):
    tracing, aux = record(made.TRACING_DATA, words(len(LOADS[0]))), record(made.AUXTRACE, words(len(LOADS[2]), 0))
    data = pipe_form([OP], [tracing, LOADS[0], LOADS[1], aux, LOADS[2], LOADS[3]])
    assert latencies(decode(build, data, "--json")) == [101, 103]


@both_forms
@pytest.mark.parametrize("kind", [made.COMPRESSED, made.COMPRESSED2])
@pytest.mark.parametrize("piece_size", [5, 333, 60000])
def test_compressed(build, form, kind, piece_size):
    need_zstd(build)
    data = form([OP], made.compressed(LOADS, kind, piece_size))
    assert latencies(decode(build, data, "--json")) == list(range(100, 150))


def test_compressed_stream_ends_inside_a_record(build):
    need_zstd(build)
    data = pipe_form([OP], made.compressed([LOADS[0], LOADS[1][:40]], made.COMPRESSED, 100))
    result = decode(build, data, "--json", status=1)
    assert latencies(result) == [100] and f"truncated at offset {len(data)}:" in result.stderr


def test_summary(build):
    rng = random.Random(7)
    places = {("dram", "local"): (3, False), ("dram", "remote"): (3, True), ("extension", "local"): (8, False)}
    timed = {place: sorted(rng.randrange(65536) for _ in range(200)) for place in places}
    payloads = [load(latency, *places[place]) for place in places for latency in timed[place]]
    payloads += [load(l1_miss=False)] * 400 + [load()[:4] + bytes(64)]
    rng.shuffle(payloads)
    data = file_form([OP, FETCH], [*map(OP.sample, payloads), FETCH.sample(fetch())])

    *rows, total = decode(build, data, "--summary", "--json").rows
    found = {(row.pop("source"), row.pop("locality")): row for row in rows}
    untimed = dict.fromkeys(["mean", "p50", "p90", "p99", "max"])
    assert found.pop(("l1", "local")) == {"count": 400, "share": 0.4, "timed": 0, **untimed}
    assert found == {
        place: dict(count=200, share=0.2, timed=200, mean=pytest.approx(statistics.mean(x)))
        | dict(p50=x[99], p90=x[179], p99=x[197], max=x[199])
        for place, x in timed.items()
    }
    counts = dict(samples=1002, ibs_op=1000, ibs_fetch=1, invalid=1, loads=1000)
    assert total == {"summary": True, "cpuid": "AuthenticAMD,25,17,1", **counts}

    table = decode(build, data, "--summary").stdout
    assert re.search(rf"^dram +remote +200 +20.0% +200 .* {timed['dram', 'remote'][-1]:,}$", table, re.M)


def test_truncated_file_has_lost_its_features(build):
    offset = made.data_offset([OP]) + 10 * len(LOADS[0])
    data = file_form([OP], LOADS)[: offset + 20]
    result = decode(build, data, "--json", status=1)
    assert latencies(result) == list(range(100, 110))
    assert f"standard input: truncated at offset {offset}:" in result.stderr.splitlines()[-1]
    assert "recognised by their shape" in result.stderr and "lacks its CPU's identity" in result.stderr
    assert decode(build, data, "--json", "--summary", status=1).rows[-1]["loads"] == 10


def test_perf_was_killed(build):
    end = made.data_offset([OP]) + 50 * len(LOADS[0])
    whole = file_form([OP], LOADS)
    result = decode(build, whole[:48] + words(0) + whole[56:end], "--json", status=1)
    assert len(result.rows) == 50 and f"offset {end}: perf record did not finish" in result.stderr


DAMAGE = {
    "has a size of 0": bytes(8),
    "has type 4096": record(4096),
    "which no event has": Event(OP_PMU, 99).sample(load()),
    "does not fit its event's layout": record(made.SAMPLE, words(OP.id)),
    "does not fit its capability bits": OP.sample(load()[:-8]),
}


@pytest.mark.parametrize("why", DAMAGE)
def test_corrupt(build, why):
    result = decode(build, file_form([OP, FETCH], [LOADS[0], DAMAGE[why], LOADS[1]]), "--json", status=1)
    assert latencies(result) == [100]
    assert f"corrupt at offset {made.data_offset([OP, FETCH]) + len(LOADS[0])}: " in result.stderr
    assert why in result.stderr


def test_a_sample_that_has_swallowed_the_next(build):
    both = record(int.from_bytes(LOADS[1][:4], "little"), LOADS[1][8:] + LOADS[2])
    result = decode(build, file_form([OP], [LOADS[0], both, LOADS[3]]), "--json", status=1)
    assert latencies(result) == [100] and "corrupt at offset" in result.stderr


@both_forms
def test_two_recordings_in_one_file(build, form):
    first = form([OP], LOADS[:2])
    result = decode(build, first + form([OP], LOADS[2:]), "--json", status=1)
    assert latencies(result) == [100, 101] and f"at offset {len(first)}: " in result.stderr


REFUSED = {
    "big-endian": b"2ELIFREP" + bytes(200),
    "version 1": b"PERFFILE" + bytes(200),
    "gzip": b"\x1f\x8b" + bytes(200),
    "not a perf.data file": b"#!/bin/sh\n",
    "truncated at offset 0": b"",
    "directory form": file_form([OP], LOADS, {made.DIR_FORMAT: words(1)}),
    "compression method 2": pipe_form([OP], LOADS, {made.COMPRESSION: words(2 << 32)}),
}


@pytest.mark.parametrize("why", REFUSED)
def test_refused_by_name(build, why):
    result = decode(build, REFUSED[why], status=1)
    assert result.stdout == "" and why in result.stderr


def test_bad_paths(build, tmp_path):
    assert "missing: No such file" in decode(build, tmp_path / "missing", status=1).stderr
    assert "Is a directory" in decode(build, tmp_path, status=1).stderr
    path = tmp_path / "data"
    path.write_bytes(file_form([OP], LOADS))
    assert "directory form" in decode(build, tmp_path, status=1).stderr
    result = decode(build, path.read_bytes(), status=1, environment={"TMPDIR": tmp_path / "missing"})
    assert "has to be copied" in result.stderr
    result = build.run("perfstatctl", "decode", path, under=["sh", "-c", '"$@" >/dev/full', "sh"], status=1)
    assert "standard output: No space left" in result.stderr


def test_progress_on_a_terminal(build):
    terminal, line = pty.openpty()
    command = [build.folder / "perfstatctl", "decode", "--summary", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=line) as process:
        process.stdin.write(pipe_form([OP], []))
        for _ in range(int(PATIENCE * 10)):
            process.stdin.write(b"".join(LOADS) * 20)
            if select.select([terminal], [], [], 0.1)[0]:
                break
        assert b"dram" in process.communicate(timeout=PATIENCE)[0]
    os.close(line)
    shown = b""
    with open(terminal, "rb", buffering=0) as screen, pytest.raises(OSError):  # EIO, once it has all been read
        while chunk := screen.read(4096):
            shown += chunk
    assert re.fullmatch(rb"(\rDecoding: [\d.]+ MB\x1b\[K)+\r\x1b\[K", shown)


def samples_seen_by_perf(path, piped):
    command = ["perf", "script", "--hide-call-graph", "-F", "event", "-i", "-" if piped else path]
    result = subprocess.run(command, input=path.read_bytes() if piped else b"", capture_output=True, check=True)
    return len(result.stdout.splitlines())


@pytest.mark.parametrize("piped", [False, True], ids=["file", "piped"])
@pytest.mark.parametrize("compress", [(), ("-z",)], ids=["plain", "compressed"])
def test_real_perf_record(build, tmp_path, piped, compress):
    need_root()
    need_tools("perf")
    if compress:
        need_zstd(build)
    path = tmp_path / "perf.data"
    events = "cpu-clock/period=100000,call-graph=fp/,page-faults/period=1,call-graph=no/"
    command = ["perf", "record", "-NB", "--no-bpf-event", "-R", "-e", events, *compress, "-o", "-" if piped else path]
    work = sys.executable, "-c", "b'x' * 20_000_000"
    output = subprocess.run([*command, "--", *work], capture_output=True, check=True, timeout=PATIENCE).stdout
    if piped:
        path.write_bytes(output)

    expected = samples_seen_by_perf(path, piped)
    assert expected > 100
    for source in path, path.read_bytes():
        (total,) = decode(build, source, "--summary", "--json").rows
        assert (total["samples"], total["ibs_op"], total["ibs_fetch"]) == (expected, 0, 0)
