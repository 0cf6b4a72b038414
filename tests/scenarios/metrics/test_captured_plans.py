"""A capture holds for events that nobody had named when it was made."""
import random

import pytest
from harness.simhost import Simhost

# Events that the drivers bind to some counters or to a register, by code or by unit mask, and their neighbours.
CORE_CODES = [0x00, 0x2A, 0x3C, 0x48, 0xA3, 0xA4, 0xAD, 0xB7, 0xC0, 0xC2, 0xC6, 0xCD, 0xD1]
UMASKS = [0x00, 0x01, 0x02, 0x03, 0x04, 0x08, 0x0C, 0x40, 0x81]
UNCORE = {"alderlake": ("arb", [0x80, 0x81, 0x83, 0x84]), "skylakex": ("cha", [0x11, 0x34, 0x35, 0x36]),
          "sapphirerapids": ("iio", [0x02, 0x83, 0x84, 0x88, 0xC0]), "amdzen4": ("amd_l3", [0x04, 0xAC, 0xAD])}


def draw_events(model, dice):
    pmu, uncore_codes = UNCORE[model]
    core = [f"r{dice.choice(UMASKS):x}{dice.choice(CORE_CODES):02x}" for _ in range(30)]
    uncore = [f"{pmu}/event={dice.choice(uncore_codes):#x},umask={dice.choice(UMASKS):#x}/" for _ in range(10)]
    return ",".join(dict.fromkeys(core + uncore))


@pytest.mark.parametrize("model", UNCORE)
def test_raw_events_are_grouped_as_on_the_host(ctl, tmp_path, model):
    live = ctl(Simhost(model, "--cores", "1"), catalog=tmp_path, metrics=[])
    offline = ctl(catalog=tmp_path, metrics=[])
    live.run("capture", "-o", tmp_path / "host.json")
    for seed in range(4):
        events = draw_events(model, random.Random(seed))
        here = live.plan("-e", events)
        assert len(here[0]) > 3
        assert offline.plan("-e", events, "--host", tmp_path / "host.json") == here, events
