"""Prometheus's own programs accept what the daemon serves."""
import json
import subprocess
from urllib.parse import quote

from harness import free_address, metric, wait_for
from harness.daemon import Server
from harness.needs import need_root, need_tools
from harness.simhost import Simhost
from pytest import approx


def promtool_findings(scrape):
    need_tools("promtool")
    result = subprocess.run(["promtool", "check", "metrics"], input=scrape.text, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def test_promtool_is_content_on_this_machine(start):
    assert promtool_findings(start().scrape()) == (0, "")


def test_promtool_is_content_with_hardware_events_and_awkward_text(start):
    awkward = metric("Awkward.Name", "cycles", BriefDescription='a "quote", a \\ and a\nsecond line, 5 µs')
    scrape = start(host=Simhost(), define=[awkward], events=["cpu/event=0xc4,umask=0x1/u"]).scrape()
    assert scrape.value("perfstat_system_awkward_name") > 0
    assert promtool_findings(scrape) == (0, "")


def test_prometheus_scrapes_the_daemon_and_answers_a_rate_query(start, tmp_path):
    need_root()
    need_tools("prometheus")
    daemon = start(events=["cpu-clock"])
    job = {"job_name": "perfstatd", "scrape_interval": "1s", "static_configs": [{"targets": [daemon.address]}]}
    config = tmp_path / "prometheus.yml"
    config.write_text(json.dumps({"scrape_configs": [job]}))  # JSON is YAML
    address = free_address()
    flags = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address={address}"]

    with Server(["prometheus", *flags], address, tmp_path / "prometheus.log") as prometheus:

        def query(promql):
            results = json.loads(prometheus.get("/api/v1/query?query=" + quote(promql)).text)["data"]["result"]
            return [float(result["value"][1]) for result in results]

        wait_for("Prometheus", lambda: prometheus.answers("/-/ready"))
        wait_for("three scrapes", lambda: query("count_over_time(perfstatd_samples_total[1m]) >= 3"))
        assert query("up") == [1]
        # cpu-clock counts nanoseconds, so the right answer is known.
        events = 'rate(perfstat_cpu_events_total{event="cpu-clock"}[1m])'
        rates = query(f"{events} / rate(perfstat_cpu_observed_seconds_total[1m])")
        print(f"cpu-clock per observed second: {rates}")
        assert rates and rates == approx([1e9] * len(rates), rel=0.02)
