"""Prometheus's own programs accept what the daemon serves."""
from harness import metric, wait_for
from harness.needs import need_root
from harness.prometheus import Prometheus, promtool
from harness.simhost import Simhost
from pytest import approx


def promtool_findings(scrape):
    return promtool("check", "metrics", input=scrape.text)


def test_promtool_is_content_on_this_machine(start):
    assert promtool_findings(start().scrape()) == (0, "")


def test_promtool_is_content_with_hardware_events_and_awkward_text(start):
    awkward = metric("Awkward.Name", "cycles", BriefDescription='a "quote", a \\ and a\nsecond line, 5 µs')
    scrape = start(host=Simhost(), define=[awkward], events=["cpu/event=0xc4,umask=0x1/u"]).scrape()
    assert scrape.value("perfstat_system_awkward_name") > 0
    assert promtool_findings(scrape) == (0, "")


def test_no_two_groupings_give_one_rule(ctl):
    tool = ctl(Simhost("skylakex", "--cores", "1"), metrics=["ipc"])
    assert tool.text("rules", "--by", "job", "--by", "job") == tool.text("rules", "--by", "job")
    assert "one name" in tool.run("rules", "--by", "a_b", "--by", "a,b", status=2).stderr


def test_prometheus_scrapes_the_daemon_and_answers_a_rate_query(start, tmp_path):
    need_root()
    daemon = start(events=["cpu-clock"])
    with Prometheus(tmp_path, {daemon.address: {}}) as prometheus:
        prometheus.wait_until_ready()
        query = prometheus.query
        wait_for("three scrapes", lambda: query("count_over_time(perfstatd_samples_total[1m]) >= 3"))
        assert query("up") == [1]
        # cpu-clock counts nanoseconds, so the right answer is known.
        events = 'rate(perfstat_cpu_events_total{event="cpu-clock"}[1m])'
        rates = query(f"{events} / rate(perfstat_cpu_observed_seconds_total[1m])")
        print(f"cpu-clock per observed second: {rates}")
        assert rates and rates == approx([1e9] * len(rates), rel=0.02)
