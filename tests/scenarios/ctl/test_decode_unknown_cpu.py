"""A recording that has lost its CPU's identity shows all that is true on any such CPU, and nothing else."""
import collections
import random
import re
import struct

import pytest
from harness import recording as made
from harness.recording import FETCH_PMU, OP_PMU, Event, decode, file_form, parse_text, words

OP, FETCH = Event(OP_PMU, 1), Event(FETCH_PMU, 2)
ZEN5_CAPS = made.ZEN4_CAPS | 1 << 12 | 1 << 19

# Families and models that have the same capability bits.
LOOK_ALIKES = {made.ZEN2_CAPS: [(23, 0x01), (23, 0x31), (25, 0x01), (25, 0x08), (25, 0x21)],
               made.ZEN4_CAPS: [(25, 0x11), (25, 0xA0)],
               ZEN5_CAPS: [(26, 0x02), (26, 0x44), (26, 0x50), (27, 0x00)]}


def draw_samples(caps):
    """Random registers, but for En and Val."""
    dice = random.Random(caps)
    for _ in range(150):
        for event, n_registers, valid in (OP, 8, 3 << 17), (FETCH, 4, 3 << 48):
            control, *others = (dice.getrandbits(64) for _ in range(n_registers))
            yield event.sample(struct.pack("<I", caps) + words(control | valid, *others))


def sources(text):
    return re.findall(r" source=(\w+) locality=(\w+)", text)


@pytest.mark.parametrize("caps", LOOK_ALIKES, ids=hex)
def test_a_cut_file_shows_what_all_whole_ones_agree_on(build, caps):
    samples, zen4 = list(draw_samples(caps)), caps != made.ZEN2_CAPS
    files = [file_form([OP, FETCH], samples, made.features(f"AuthenticAMD,{family},{model},1", zen4))
             for family, model in LOOK_ALIKES[caps]]
    wholes = [decode(build, file).stdout for file in files]
    agreed = [{**rows[0], "fields": dict(set.intersection(*(set(row["fields"].items()) for row in rows)))}
              for rows in zip(*map(parse_text, wholes))]
    loads = [each[0] if len(set(each)) == 1 else ("unknown", "unknown") for each in zip(*map(sources, wholes))]
    assert len(agreed) == len(samples) and len(loads) > 50

    cut = files[0][:made.data_offset([OP, FETCH]) + sum(map(len, samples))]
    text = decode(build, cut, status=1).stdout
    assert parse_text(text) == agreed and sources(text) == loads
    assert decode(build, cut, "--json", status=1).rows == agreed
    *rows, _ = decode(build, cut, "--json", "--summary", status=1).rows
    assert {(row["source"], row["locality"]): row["count"] for row in rows} == collections.Counter(loads)


@pytest.mark.parametrize("cpuid", [None, "AuthenticAMD"])
def test_a_page_size_that_milan_numbers_otherwise_is_not_named(build, cpuid):
    """Code 1 is 16KB there, and 2MB elsewhere."""
    fetches = [FETCH.sample(struct.pack("<I", made.ZEN2_CAPS) + words(code << 53 | 0x17 << 48, 0, 0, 0))
               for code in range(4)]
    features = made.features(cpuid or "", zen4=False)
    if not cpuid:
        del features[made.CPUID]
    result = decode(build, file_form([FETCH], fetches, features), "--json")
    assert [row["fields"].get("IbsFetchCtl.L1TlbPgSz") for row in result.rows] == ["4KB", None, None, None]
    assert "lacks its CPU's identity" in result.stderr
