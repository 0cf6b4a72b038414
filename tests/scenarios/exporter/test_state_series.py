"""The series that describe the measurements: verdicts, formulas, the host, the sample's age and errors."""
import os
import time

from harness import metric
from harness.simhost import Simhost


def test_a_verdict_is_served_for_each_place_of_a_metric_with_a_threshold(start):
    half = "0.5 + 0 * cycles"
    define = [metric("over", half, MetricThreshold="over > 0.2"), metric("no_threshold", half),
              metric("under", half, MetricThreshold="under > 0.7", ScaleUnit="100%"),
              metric("unmeasured", half, MetricThreshold="unmeasured > r22")]
    scrape = start(host=Simhost(), metrics=[], define=define).scrape()
    assert scrape.by("metric", "perfstat_threshold_system_crossed") == {"over": 1, "under": 0}
    for scope in "socket", "cpu":
        places = scrape.by(scope, f"perfstat_{scope}_over")
        assert len(places) > 1
        assert scrape.by(scope, f"perfstat_threshold_{scope}_crossed", metric="over") == dict.fromkeys(places, 1)


def test_a_formula_is_identified_and_its_literals_are_served(start):
    def scrape(formula):
        return start(host=Simhost(), metrics=[], define=[metric("m", formula)]).scrape()

    scrapes = [scrape("cycles / #num_packages"), scrape("cycles/#num_packages"), scrape("cycles * #num_packages")]
    first, same, other = (x.by("formula", "perfstat_metric_info", metric="m") for x in scrapes)
    assert first == same != other
    assert list(scrapes[0].by("literal", "perfstat_metric_literal", metric="m").values()) == [2]


def test_the_host_is_described(start):
    for options, smt in ((), "true"), (("--no-smt",), "false"):
        ((labels, value),) = start(host=Simhost("skylakex", *options)).scrape().select("perfstat_host_info")
        assert set(labels) == {"cpu_model", "cpu_id", "catalog", "kernel", "smt", "hypervisor"} and value == 1
        assert labels["cpu_id"].startswith("GenuineIntel-6-55") and labels["cpu_model"]
        assert (labels["smt"], labels["kernel"], labels["hypervisor"]) == (smt, os.uname().release, "false")


def test_the_time_and_the_age_of_the_sample(start):
    daemon = start()
    before = time.time()
    scrape = daemon.scrape_after(2)
    taken, age = scrape.value("perfstatd_last_sample_timestamp_seconds"), scrape.value("perfstatd_sample_age_seconds")
    assert before - 0.01 <= taken <= taken + age <= time.time() + 0.01


def test_every_cause_of_errors_is_served_from_the_start(start):
    causes = "open", "read", "reload", "plan", "accept", "tls", "auth", "timeout"
    assert start(host=Simhost()).scrape().by("cause", "perfstatd_errors_total") == dict.fromkeys(causes, 0)
