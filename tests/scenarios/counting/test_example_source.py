"""tests/example has both programs with one more source, added by one file and one line. Its column needs no more."""
import json
import re
import subprocess
from pathlib import Path

import pytest
from harness.build import Build

SERIES = "perfstat_system_forks_total"
N_FORKS = 50


@pytest.fixture
def build(build):
    return Build(build.folder / "tests/example")


def kernels_forks():
    return int(re.search(r"^processes (\d+)", Path("/proc/stat").read_text(), re.M)[1])


def fork():
    for _ in range(N_FORKS):
        subprocess.run("true")


def test_its_series_agrees_with_the_kernel(start):
    before_start = kernels_forks()
    daemon = start()
    after_start = kernels_forks()
    fork()
    before_sample = kernels_forks()
    total = daemon.scrape_after(1).value(SERIES)
    assert N_FORKS <= before_sample - after_start <= total <= kernels_forks() - before_start


def test_its_total_outlasts_the_process(start, tmp_path_factory):
    inside = ["env", f"RUNTIME_DIRECTORY={tmp_path_factory.mktemp('run')}"]
    daemon = start(under=inside)
    fork()
    total = daemon.scrape_after(1).value(SERIES)
    daemon.stop()
    assert start(under=inside).scrape().value(SERIES) >= total >= N_FORKS


def test_it_is_on_the_bus(serve, bus):
    serve().scrape_after(1)
    assert [row["scope"] for row in bus.call("GetColumns", "st", "", 0) if row["column"] == "forks"] == ["system"]
    assert not bus.call("GetColumns", "st", "cgroup", 0)
    assert re.search(r"^forks +[\d.,]+ +/s", bus.ctl("top").stdout, re.M)


def test_why_measures_it(build):
    before = kernels_forks()
    answer = json.loads(build.run("perfstatctl", "why", "--config", "/dev/null", "--json").stdout)
    (per_second,) = [column["value"] for column in answer["columns"] if column["column"] == "forks"]
    assert 0 <= per_second * answer["duration"] <= kernels_forks() - before
