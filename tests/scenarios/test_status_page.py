"""The page at /."""
import re
from html.parser import HTMLParser

from harness import metric
from harness.hostile import MARKUP, hostile_settings
from harness.simhost import Simhost
from pytest import approx


class Page(HTMLParser):
    """`elements` has (tag, attributes) pairs, and `rows` the text of each row's cells."""

    def __init__(self, daemon):
        super().__init__()
        self.elements, self.rows, self.in_cell = [], [], False
        self.response = daemon.get("/")
        assert self.response.getheader("Content-Type") == "text/html; charset=utf-8"
        self.feed(self.response.text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell &= tag != "table"

    def handle_data(self, data):
        if self.in_cell:
            self.rows[-1][-1] += data

    def row(self, name):
        (cells,) = [[cell.strip() for cell in row[1:]] for row in self.rows if row[0].strip() == name]
        return cells

    def titled(self, pattern):
        return [has for _, has in self.elements if re.fullmatch(pattern, has.get("title", ""))]


def test_values_coverage_and_what_is_missing(start):
    define = [metric("quarter", "0.25 + 0 * cycles", ScaleUnit="100%"), metric("lost", "no_such_event")]
    daemon = start(host=Simhost(), metrics=[], define=define)
    page = Page(daemon)
    assert page.row("quarter")[:3] == ["25", "%", "100%"]
    reason, why = page.row("lost")
    assert reason == daemon.scrape().reason("lost") and "no_such_event" in why


def test_the_topdown_bars_agree_with_the_metrics(start):
    daemon = start(host=Simhost("sapphirerapids"), interval="600s")
    page, scrape = Page(daemon), daemon.scrape()
    for title in "Retiring", "Bad speculation", "Frontend bound", "Backend bound":
        (bar,) = page.titled(title)
        share = scrape.value(f"perfstat_system_topdown_{title.lower().replace(' ', '_')}_ratio")
        assert float(re.search(r"width:([\d.]+)%", bar["style"])[1]) == approx(100 * share, abs=0.1)


def test_the_strip_has_each_cpu_even_without_that_scope(start):
    daemon = start(host=Simhost(), metrics=["ipc"], interval="600s", scopes=["system"])
    cells = Page(daemon).titled(r"CPU \d+: [\d.]+")
    assert [cell["title"].split(":")[0] for cell in cells] == [f"CPU {n}" for n in range(16)]
    assert len({cell["style"] for cell in cells}) > 1


def test_all_text_is_escaped_and_nothing_is_run_or_fetched(start, tmp_path):
    page = Page(start(**hostile_settings(tmp_path)))
    assert page.row(MARKUP)[1] == MARKUP and page.row(f"missing{MARKUP}")
    assert page.titled(f".*{re.escape(MARKUP)}.*")
    assert not {tag for tag, _ in page.elements} & {"script", "img", "link", "iframe", "object"}
    assert not [key for _, has in page.elements for key in has if key == "src" or key.startswith("on")]
    assert "url(" not in page.response.text and "@import" not in page.response.text
    assert "default-src 'none'" in page.response.getheader("Content-Security-Policy")
