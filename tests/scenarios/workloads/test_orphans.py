"""A descendant still counts for `why` after its parent has ended."""
import json
import sys

import pytest
from harness.needs import need, need_root

WORK = "import time\nwhile time.process_time() < 0.3: pass"


def running_seconds(printed, reader):
    answer = json.loads(printed)
    need(reader == "syscall" or not any("BPF" in spot for spot in answer["not_looked_at"]), "a kernel with BPF")
    return answer["cpus"] * answer["duration"] * answer["running"]


@pytest.mark.parametrize("reader", ["auto", "syscall"])
def test_a_commands_orphan_counts_and_is_reaped(ctl, reader):
    need_root()
    script = 'orphan=$("$@" >/dev/null & echo $!); while [ -d /proc/$orphan ]; do sleep 0.2; done'
    printed = ctl(reader=reader).text("why", "--json", "--", "sh", "-c", script, "sh", sys.executable, "-c", WORK)
    assert running_seconds(printed, reader) > 0.25
