"""Writes perf.data with IBS samples, and runs perfstatctl decode on it."""
import json
import struct
import subprocess
from dataclasses import dataclass

from . import PATIENCE
from .build import ENVIRONMENT

IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW = (1 << bit for bit in range(11))
IDENTIFIER = 1 << 16
SAMPLE, ATTR, TRACING_DATA, FINISHED_ROUND, AUXTRACE, FEATURE, COMPRESSED, COMPRESSED2 = 9, 64, 66, 68, 71, 80, 81, 83
ARCH, CPUID, PMU_MAPPINGS, DIR_FORMAT, COMPRESSION, PMU_CAPS = 6, 9, 16, 24, 27, 31
OP_PMU, FETCH_PMU = 11, 10
ZEN2_CAPS, ZEN4_CAPS = 0x3FF, 0xBFF
HEADER_SIZE, ATTR_SIZE = 104, 128


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def string(text):
    padded = text.encode().ljust(len(text) // 8 * 8 + 8, b"\0")
    return struct.pack("<I", len(padded)) + padded


def record(kind, body=b""):
    return struct.pack("<IHH", kind, 2, 8 + len(body)) + body


def load(latency=0, source=0, remote=False, l1_miss=True, l2_miss=True, caps=ZEN4_CAPS):
    """The payload of an op sample that loads 8 bytes."""
    data2 = source & 7 | remote << 4 | source >> 3 << 6
    data3 = 1 | l1_miss << 7 | 3 << 17 | l2_miss << 20 | 4 << 22 | latency << 32
    registers = 3 << 17 | 0x1000, 0x401000, 9 << 16 | 2, data2, data3, 0x7F0012345678, 0x12345678, 0
    return struct.pack("<I", caps) + words(*registers)


def fetch(latency=0, caps=ZEN4_CAPS):
    """The payload of a completed fetch that missed the instruction cache."""
    return struct.pack("<I", caps) + words(0x1F << 48 | latency << 32 | 0x1000, 0x401000, 0x5000, 0)


@dataclass
class Event:
    pmu: int
    id: int = 1
    layout: int = IDENTIFIER | IP | TID | TIME | CPU | PERIOD | RAW

    def attr(self):
        return struct.pack("<IIQQQ", self.pmu, ATTR_SIZE, 0, 0x10000, self.layout).ljust(ATTR_SIZE, b"\0")

    def sample(self, raw=b"\0" * 4, cpu=0, time=1):
        parts = {
            IDENTIFIER: words(self.id),
            IP: words(0x401000),
            TID: struct.pack("<II", 7, 7),
            TIME: words(time),
            ADDR: words(0),
            ID: words(self.id),
            CPU: words(cpu),
            PERIOD: words(0x10000),
            CALLCHAIN: words(2, 0x401000, 0x402000),
            RAW: struct.pack("<I", len(raw)) + raw,
        }
        return record(SAMPLE, b"".join(part for bit, part in parts.items() if self.layout & bit))


def features(cpuid="AuthenticAMD,25,17,1", zen4=True, pmus=((OP_PMU, "ibs_op"), (FETCH_PMU, "ibs_fetch"))):
    mappings = b"".join(struct.pack("<I", number) + string(name) for number, name in pmus)
    found = {ARCH: string("x86_64"), CPUID: string(cpuid), PMU_MAPPINGS: struct.pack("<I", len(pmus)) + mappings}
    if zen4:
        found[PMU_CAPS] = struct.pack("<II", 1, 1) + string("zen4_ibs_extensions") + string("1") + string("ibs_op")
    return found


def data_offset(events):
    return HEADER_SIZE + len(events) * (8 + ATTR_SIZE + 16)


def file_form(events, records, sections=None):
    data, sections = b"".join(records), dict(sorted((features() if sections is None else sections).items()))
    ids = words(*(event.id for event in events))
    attrs = b"".join(event.attr() + words(HEADER_SIZE + 8 * i, 8) for i, event in enumerate(events))
    places = HEADER_SIZE + len(ids), len(attrs), data_offset(events), len(data), 0, 0
    header = b"PERFILE2" + words(HEADER_SIZE, ATTR_SIZE + 16, *places, sum(1 << bit for bit in sections), 0, 0, 0)

    table, offset = b"", data_offset(events) + len(data) + 16 * len(sections)
    for section in sections.values():
        table += words(offset, len(section))
        offset += len(section)
    return b"".join([header, ids, attrs, data, table, *sections.values()])


def pipe_form(events, records, sections=None):
    attrs = [record(ATTR, event.attr() + words(event.id)) for event in events]
    sections = features() if sections is None else sections
    described = [record(FEATURE, words(bit) + section) for bit, section in sections.items()]
    return b"".join([b"PERFILE2", words(16), *attrs, *described, *records])


def compressed(records, kind, piece_size):
    """One zstd frame that is never closed, as perf's is not, in pieces. Its blocks are stored as they are."""
    data, stream = b"".join(records), b"\x28\xb5\x2f\xfd\x00\x38"
    for at in range(0, len(data), 1000):
        block = data[at:at + 1000]
        stream += (len(block) << 3).to_bytes(3, "little") + block
    pieces = [stream[at:at + piece_size] for at in range(0, len(stream), piece_size)]
    if kind == COMPRESSED2:
        pieces = [words(len(piece)) + piece + bytes(-len(piece) % 8) for piece in pieces]
    return [record(kind, piece) for piece in pieces]


@dataclass
class Decoded:
    stdout: str
    stderr: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def decode(build, source, *flags, status=0, environment=()):
    """Decodes a path, or bytes through a pipe."""
    piped = isinstance(source, bytes)
    result = subprocess.run(
        [build.folder / "perfstatctl", "decode", "-" if piped else source, *flags],
        input=source if piped else b"",
        capture_output=True,
        env={**ENVIRONMENT, **dict(environment)},
        timeout=PATIENCE,
    )
    assert result.returncode == status, result.stderr
    return Decoded(result.stdout.decode(), result.stderr.decode())


def parse_text(text):
    """The text form, as the rows that --json would give."""
    rows = []
    for line in text.splitlines():
        name, *items = line.split()
        pairs = dict(item.split("=") for item in items if "=" in item)
        if not line.startswith(" "):
            cpu, time = (int(pairs[key].replace(".", "")) if key in pairs else None for key in ("cpu", "time"))
            rows.append({"pmu": name, "cpu": cpu, "time": time, "fields": {}})
        elif pairs:
            rows[-1]["fields"] |= {f"{name}.{key}": int(x) if x.isdigit() else x for key, x in pairs.items()}
        else:
            (rows[-1]["fields"][name],) = items
    return rows
