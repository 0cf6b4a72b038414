"""A watch that begins while its process starts threads faster than their counters can be opened."""
import pytest
from harness import metric
from pytest import approx

pytestmark = pytest.mark.alone

PAGES = 500


@pytest.fixture
def watch_while_breeding(bus, serve, threads):
    """The breeder is the last thread to get counters, so most of what it starts meanwhile inherits none."""

    def watch(interval):
        daemon = serve(define=[metric("touched", "page\\-faults")], metrics=[], interval=interval, window="10m")
        for _ in range(500):
            threads.start("idle")
        threads.breed()
        bus.call("Watch", "ias", threads.pid, 0)
        return daemon, threads.wake(0)

    return watch


def test_threads_that_have_inherited_nothing_get_counters_at_a_later_sample(watch_while_breeding, threads):
    daemon, n_threads = watch_while_breeding("100ms")
    before = daemon.scrape_after(10)
    threads.wake(PAGES)
    after = daemon.scrape_after(2)
    counts = [scrape.count("page-faults", "process", pid=threads.pid) for scrape in (before, after)]
    assert counts[1] - counts[0] == approx(n_threads * PAGES, rel=0.002)


def test_until_then_what_they_do_is_not_observed(watch_while_breeding, threads):
    daemon, n_threads = watch_while_breeding("3s")
    threads.wake(PAGES)
    scrape = daemon.scrape_after(1)

    missed = 1 - scrape.count("page-faults", "process", pid=threads.pid) / (n_threads * PAGES)
    unobserved = 1 - scrape.value("perfstat_process_coverage_ratio", pid=threads.pid)
    print(f"{missed:.1%} of the faults were missed, and {unobserved:.1%} of the time was not observed")
    assert unobserved >= missed / 2
