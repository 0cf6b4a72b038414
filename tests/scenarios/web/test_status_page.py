"""The page at /, in a real browser."""
import os
import re
import signal
import time

import pytest
from harness import metric, wait_for
from harness.browser import LOWEST_CONTRAST, browser
from harness.hostile import MARKUP, hostile_settings
from harness.simhost import Simhost
from pytest import approx

pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module")
def shared_page():
    with browser() as page:
        yield page


@pytest.fixture
def page(shared_page):
    yield shared_page
    assert shared_page.complaints() == []
    shared_page.driver.get("about:blank")


def row(name):
    return f'[id^="metric-{name}-"]'


def wait_for_refresh(page):
    (before,) = page.each("main", "e.dataset.sampledAt")
    wait_for("a newer sample", lambda: page.each("main", "e.dataset.sampledAt") != [before])


def test_values_coverage_and_what_is_missing(start, page):
    host = Simhost()
    define = [metric("quarter", "0.25 + 0 * cycles", ScaleUnit="100%"), metric("lost", "no_such_event")]
    page.open(start(host=host, metrics=[], define=define))
    assert page.text(f"{row('quarter')} .value").split() == ["25", "%"] and "100% counted" in page.text(row("quarter"))
    assert re.search(r"lost is unavailable \(unknown\).*no_such_event.*Correct the settings", page.text("#health"))
    host.set_load(1, share=0.01)
    wait_for("thin coverage", lambda: re.fullmatch(r"1(\.0)?% counted", page.text(f"{row('quarter')} .thin").strip()))


def test_it_says_that_contact_is_lost_and_recovers(start, page):
    daemon = start(metrics=["page_faults_per_second"])
    page.open(daemon)
    daemon.stop()
    wait_for("the warning", lambda: "Lost contact" in page.text("#contact") and page.each("main.old"))
    start(metrics=["context_switches_per_second"], listen=[daemon.address])
    wait_for("the new daemon", lambda: page.each(row("context_switches_per_second")) and not page.each("main.old"))
    assert page.each("#contact", "e.hidden") == [True] and not page.each(row("page_faults_per_second"))


def test_the_values_of_a_daemon_that_hangs_are_marked_as_old(start, page):
    daemon = start(metrics=["page_faults_per_second"])
    page.open(daemon)
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        wait_for("the warning", lambda: "The values below are old" in page.text("#contact"))
        assert page.each(".value b", "getComputedStyle(e, '::after').content") == ['" (old)"']
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    wait_for("recovery", lambda: not page.each("main.old"))


def test_a_long_interval_shows_the_age_of_the_sample(start, page):
    page.open(start(metrics=["page_faults_per_second"], interval="5m"))
    wait_for("an age that grows", lambda: re.fullmatch(r"([4-9]|\d\d) s ago", page.text("#age")))
    assert not page.each("main.old")


@pytest.mark.parametrize("width, scheme", [(390, "light"), (768, "dark")])
def test_it_is_readable_on_a_small_screen(start, page, width, scheme):
    page.open(start(host=Simhost("sapphirerapids"), metrics=["Essentials", "EssentialTopdownL2", "typo"]), width,
              scheme)
    assert page.run("return document.documentElement.scrollWidth") <= width
    heights = page.each(".row .name", "e.getBoundingClientRect().height")
    assert len(heights) > 15 and max(heights) < 50, "no name takes more than two lines"
    assert page.run(LOWEST_CONTRAST) >= 4.5


def test_each_core_type_has_its_tree_and_its_path(start, page):
    daemon = start(host=Simhost("alderlake"), metrics=["Essentials", "EssentialTopdownL2"], interval="600s")
    page.open(daemon)
    assert sorted(page.each("#topdown h3")) == ["E-cores", "P-cores"]
    for pmu, title in ("cpu_core", "P-cores"), ("cpu_atom", "E-cores"):
        share = daemon.scrape().value("perfstat_system_topdown_backend_bound_ratio", pmu=pmu)
        assert f"{title}: backend bound {100 * share:.0f}%" in page.text("#answer")
    first, second, third = page.each('#topdown .row[id$="cpu_core"]', "[e.id.split('-')[1], e.className]")[:3]
    assert first == ["topdown_backend_bound", "row level1 on-path"]
    assert {second[0], third[0]} == {"topdown_memory_bound", "topdown_core_bound"} and "level2" in third[1]


def test_every_part_of_amds_bar_has_a_label(start, page):
    daemon = start(host=Simhost("amdzen4"), window="600s")
    daemon.scrape_after(5)
    page.open(daemon)
    widths, labels = page.each(".bar rect", "Number(e.getAttribute('width'))"), page.each(".legend span")
    assert len(widths) == len(labels) == 5 and sum(widths) == approx(100, abs=0.5) and "SMT" in labels[-1]
    assert widths[0] == approx(100 * daemon.scrape().value("perfstat_system_topdown_retiring_ratio"), abs=0.5)


def test_one_cause_is_told_once_with_its_fix(start, page):
    host = Simhost("sapphirerapids")
    page.open(start(host=host, metrics=["ipc", "branch_miss_ratio", "cache_miss_ratio"]))
    host.set_load(1, share=0)
    wait_for("one sentence", lambda: len(causes := page.each(".cause summary")) == 1
             and re.match(r"\d+ metrics and events are unavailable \(starved\).*perfstatctl doctor", causes[0]))


def test_what_the_log_warns_of_is_on_the_page(tree, start, page):
    cgroups = {"match": tree.path(), "metrics": ["ipcc"]}
    page.open(start(host=Simhost("amdzen4"), ibs={"op": True}, waiting=True, cgroups=cgroups))
    assert all(cause in page.text() for cause in ("ipcc is unavailable for cgroups", "IBS", "not known without BPF"))


def test_counters_that_cannot_be_trusted_are_not_green(start, page, tmp_path):
    host, stat = Simhost("sapphirerapids", "--cores", "1"), tmp_path / "stat"

    def is_doubted_while_busy():
        with open(stat, "r+") as file:
            file.write(f"cpu 0 0 0\ncpu0 {round(time.monotonic() * os.sysconf('SC_CLK_TCK')):12} 0 0\n")
        return "not trusted" in page.text(".state")

    stat.write_text("cpu 0 0 0\n")
    under = ["unshare", "-m", "sh", "-c", 'mount --bind "$0" /proc/stat && exec "$@"', stat]
    page.open(start(host=host, under=under, metrics=["ipc"], interval="250ms"))
    host.set_load(0)
    wait_for("the doubt", is_doubted_while_busy)
    assert "implausibly little" in page.text(".fault")


def test_a_pause_shows_the_time_that_is_left(serve, bus, page):
    page.open(serve())
    bus.ctl("pause", "--for", "10m")
    wait_for("the countdown",
             lambda: re.search(r"paused.*goes on in 9 min \d+ s.*perfstatctl resume", page.text("#health")))
    assert "paused" not in page.text(".cause")


def test_a_refresh_keeps_focus_selection_and_open_rows(start, page):
    page.open(start(host=Simhost(), metrics=["ipc"], scopes=["system"]))
    page.driver.switch_to.active_element.send_keys("\t\t")
    page.driver.switch_to.active_element.send_keys("\n")
    page.run("getSelection().selectAllChildren(document.querySelector('.row .name'))")
    wait_for_refresh(page), wait_for_refresh(page)
    focus = page.run("return [document.activeElement.parentElement.id, getSelection().toString().trim()]")
    assert focus == ["metric-ipc-", "ipc"]
    assert re.findall(r"CPU (\d+): [\d.]+", page.text(".row[open] .cpus")) == [str(n) for n in range(16)]
    assert len(page.each(".trend polyline", "e.getAttribute('points')")[0].split()) >= 3


def test_events_are_shown_and_each_has_all_of_224_cpus(start, page):
    events = [f"r{n:x}01" for n in range(1, 47)]
    page.open(start(host=Simhost("sapphirerapids", "--cores", "56"), metrics=[], events=events, interval="600s"))
    cells = page.each("#events .strip",
                      "[...e.children].map(path => path.getAttribute('d')).join('').split('M').length - 1")
    assert cells == [224] * len(events)


def test_the_busiest_and_the_most_delayed_cgroups_are_listed(tree, start, page):
    tree.make("spinning", "idle")
    page.open(start(**tree.settings("bpf"), waiting=True, window="1s"), width=390)
    with tree.working(tree.join("spinning"), "spin"):
        wait_for("its row", lambda: all(word in page.text("#cgroups") for word in ("Busiest", tree.path("spinning"))))
        assert min(page.each("#cgroups td:first-child", "e.offsetWidth")) > 300, "a phone has room for its name"
    assert tree.path("idle") not in page.text()


def test_each_column_is_shown_and_the_answer_has_its_evidence(start, page):
    page.open(start(waiting=True, window="1s"))
    wait_for("the evidence", lambda: re.search(r"The host .*Over [\d.]+ s it wanted", page.text("#answer"), re.S))
    assert "waiting and throttling" not in page.text("#answer")
    assert page.each("#column-steal td:first-child", "e.textContent") == ["system"]
    assert page.each("#column-steal th.number", "e.textContent") == ["seconds a second"]


def test_all_text_is_escaped_and_nothing_else_is_run_or_fetched(start, page, tmp_path):
    daemon = start(**hostile_settings(tmp_path))
    page.open(daemon)
    assert MARKUP in page.each(".row .name") and f"missing{MARKUP}" in page.text("#health")
    assert page.each("script, img, link, iframe, object, style, [style]",
                     "e.getAttribute('src') ?? e.getAttribute('href')") == [
        "page.css", "page.js"]
    policy = daemon.get("/").getheader("Content-Security-Policy")
    assert "default-src 'none'" in policy and "unsafe" not in policy
