"""The states that released daemons have saved open whole.

Each file in released/ is named after a commit. It has the settings that the daemon of that commit ran with, the state
that it left with systemd, and the totals of its last scrape. Those with "ibs" in their name are from a simulated host.
"""
import base64
import json
import os
import zlib
from pathlib import Path

import pytest
from harness.scrape import Scrape, assert_no_total_falls
from harness.simhost import Simhost

RELEASED = sorted((Path(__file__).parent / "released").glob("*.json"))


@pytest.mark.parametrize("file", RELEASED, ids=lambda file: file.stem)
def test_every_total_that_a_release_served_is_served_again(start, supervisor, file):
    saved = json.loads(file.read_text())
    state = os.memfd_create("state")
    os.write(state, zlib.decompress(base64.b64decode(saved["state"])))
    supervisor.store.append(("state", state))
    host = Simhost("amdzen4", "--cores", "1", "--ibs") if "ibs" in file.stem else None

    daemon = start(host=host, **saved["settings"], **supervisor.options(FDSTORE=4))
    before, after = Scrape("\n".join(saved["totals"])), daemon.scrape()
    assert "cannot be used" not in daemon.log
    assert_no_total_falls(before, after)

    # The host goes on counting. But the cgroups are gone, and nobody feeds the rings.
    for name, family in before.families.items():
        if name.startswith(("perfstat_cgroup_", "perfstat_ibs_")) and "observed" not in name:
            assert {labels: after.families[name].get(labels) for labels in family} == family, name
