"""Settings and metric files as people really save them: the same result, or the file, line and cause."""
import codecs
import json
import os

import pytest
from harness import metric
from harness.catalog import write_catalog
from harness.needs import need_root
from harness.simhost import Simhost

SHARE = metric("share", "1.5 * faults / cs", ScaleUnit="100%", BriefDescription="“µs”, as ‘they’ say")
SETTINGS = {"interval": "2s", "metrics": ["ipc"], "cgroups": {"match": ["/a"]}}
SAVED_AS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: ("// one\n" + text).replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace("  ", "\t").encode(),
    "comments": lambda text: ("/* \"one\n */" + text.replace("\n", " // it's “two”, ]\n") + "// end").encode(),
    "trailing commas": lambda text: (text[:-2] + ",\n" + text[-1] + ",\n").encode(),
    "form feed and Ctrl-Z": lambda text: f"\f{text}\n\x1a".encode(),
    "UTF-16LE": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16BE": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
}


class Files:
    """perfstatd.json and conf.d in a folder. Content is bytes, text, or anything else as JSON."""

    def __init__(self, build, folder):
        self.build, self.folder = build, folder
        (folder / "conf.d").mkdir()
        self.write("perfstatd.json", {})

    def write(self, name, content):
        if not isinstance(content, (bytes, str)):
            content = json.dumps(content, indent=2, ensure_ascii=False)
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def run(self, program, *words, **options):
        return self.build.run(program, *words, "--config", self.folder / "perfstatd.json", **options)

    def merged(self):
        return json.loads(self.run("perfstatd", "--print-config").stdout)

    def check(self, status=0):
        return self.run("perfstatd", "--check", status=status).stderr

    def explain(self, name):
        return json.loads(self.run("perfstatctl", "explain", name, "--json").stdout)


@pytest.fixture
def files(build, tmp_path):
    return Files(build, tmp_path)


@pytest.mark.parametrize("way", SAVED_AS)
def test_how_a_file_is_saved_makes_no_difference(files, way):
    contents = {"perfstatd.json": SETTINGS, "conf.d/mine.json": [SHARE]}
    for name, content in contents.items():
        files.write(name, content)
    plain = files.merged()
    assert (plain["interval"], plain["define"]) == ("2s", [SHARE])

    for name, content in contents.items():
        files.write(name, SAVED_AS[way](json.dumps(content, indent=2, ensure_ascii=False)))
    assert files.merged() == plain

    mistaken = SAVED_AS[way](json.dumps([SHARE, {"MetricNam": "a"}], indent=2))
    line = 9 + (way in ("CR", "comments"))
    assert f"mine.json:{line}: define: unknown key" in files.write("conf.d/mine.json", mistaken).check(2)


@pytest.mark.parametrize("written", [5, 5.0, "5", "5s", "5000ms", "5 S", " 5s\t", "5\u00a0s", "5 seconds"])
def test_a_duration_has_many_spellings(files, written):
    assert files.write("perfstatd.json", {"window": written}).merged()["window"] == "5s"


def test_one_text_stands_for_a_list(files):
    texts = {"listen": "localhost:1", "metrics": "ipc", "events": "cs", "scopes": "cpu"}
    members = {"match": "/a", "exclude": "/a/b", "metrics": "ipc", "events": "cs"}
    merged = files.write("perfstatd.json", {**texts, "cgroups": members}).merged()
    assert all(merged[key] == [text] for key, text in texts.items())
    assert all(merged["cgroups"][key] == [text] for key, text in members.items())
    merged = files.write("perfstatd.json", {"metrics": "a,\u00a0b\u200b,", "cpus": [1, 5]}).merged()
    assert (merged["metrics"], merged["cpus"]) == (["a", "b"], "1,5")


def defining(formula="1", **keys):
    return '"define": ' + json.dumps(metric("m", formula, **keys), ensure_ascii=False)


COMMA, CURLY = "point, not a comma", "curly quote"


@pytest.mark.parametrize("second_line, cause", [
    ('"Interval": 1', "unknown key 'Interval'; did you mean 'interval'"),
    ('"tls": {"cert": "a"}', "tls: unknown key 'cert'"),
    (defining(Scaleunit="1"), "did you mean 'ScaleUnit'"),
    ('"bus": "none", "bus": "none"', "'bus' is already set on line 2"),
    ('"define": {"MetricName": "a", "MetricExpr": "1", "MetricExpr": "2"}', "'MetricExpr' is already set"),
    ('“bus”: “none”', CURLY), ('"bus": „none“', CURLY), ('"bus": "none”', CURLY), ('"bus": “none"', CURLY),
    ('"bus”: "none"', CURLY), ('"bus": "“none”", "interval": “1”', CURLY), ('"interval": "“5s”"', CURLY),
    ('"metrics": ["ipc”, “cpi"]', CURLY), ('"events": "“cs”"', CURLY), ('"cgroups": {"match": ["/a”, “/b"]}', CURLY),
    (defining("“cs” / 2"), CURLY),
    ('"interval": 1,5', COMMA), ('"interval": "1,5s"', COMMA), ('"interval": "1,5"', COMMA),
    ('"interval": [1,5]', COMMA), ('"cgroups": {"limit": "1,000"}', COMMA), ('"cgroups": {"limit": 1,000}', COMMA),
    (defining("cs * 1,5"), COMMA), (defining("(0,5 * cs)"), COMMA), (defining("max(0,5, cs)"), COMMA),
    (defining("max(cs, 0,5)"), COMMA), (defining(MetricThreshold="m > 0,2"), COMMA),
    (defining(ScaleUnit="1,5MB"), COMMA), (defining(ScaleUnit="1 000MB"), "no separators"),
    (defining(ScaleUnit="1.000.000B"), "no separators"), (defining(ScaleUnit="1'000B"), "no separators"),
    (defining(ScaleUnit="1e\u22126MB"), "typographic dash"), (defining(ScaleUnit="10^-6MB"), "or arithmetic"),
    (defining(ScaleUnit="1/1024KB"), "or arithmetic"), (defining(ScaleUnit="4 \u00d7 1024B"), "or arithmetic"),
    (defining("max(r1,2, 3)"), "expected ')'"),
    (defining("cs \u2212 1"), "typographic dash"), ('"events": "page\u2011faults"', "typographic dash"),
    (defining("cs\u00a0+ 1"), "no-break space"), ('\u00a0"bus": "none"', "no-break space"),
    ('\ufeff"bus": "none"', "invisible"), ("'bus': 'none'", "straight double quote"),
    ('bus: "none"', "needs double quotes"), ('"interval": NaN', "needs double quotes"), ("```", "Markdown"),
    ('}, {"bus": "none"', "need [ and ]"),
    ('"metrics": [{"MetricName": "a", "MetricExpr": "1"}]', 'goes in "define"'),
    ('"cgroups": {"match": ""}', "glob is empty"), ('"cgroups": {"match": ["/a", " "]}', "glob is empty"),
    ('"cgroups": {"match": "/a", "exclude": [""]}', "glob is empty"),
    ('"cgroups": {"match": "/a, /b"}', "not split at commas"),
])
def test_a_mistake_is_told_with_its_file_line_and_cause(files, second_line, cause):
    error = files.write("conf.d/mine.json", "{\n" + second_line + "\n}\n").check(2).splitlines()[0]
    assert "conf.d/mine.json:2: " in error and cause in error


@pytest.mark.parametrize("content, cause", [
    ('{\n"catalog": "é"}'.encode("latin-1"), ":2: byte 0xe9 is not UTF-8"),
    ("{}".encode("utf-16-le"), ":1: a NUL byte"),
    ("{\n}".encode("utf-16")[:-1], ":2: the text is not valid UTF-16"),
])
def test_an_encoding_is_never_guessed(files, content, cause):
    assert cause in files.write("perfstatd.json", content).check(2)


def test_leftovers_in_conf_d_are_ignored_and_a_misnamed_file_is_mentioned(files):
    endings = "~ .bak .orig .swp .save .dpkg-old .dpkg-dist .dpkg-new .ucf-old .rpmnew .rpmsave .disabled".split()
    misnamed = ["b.JSON", "c.json.txt", "d.conf"]
    for name in [*(f"a.json{ending}" for ending in endings), "#a.json#", "._a.json", "README", *misnamed]:
        files.write(f"conf.d/{name}", '{"interval": "1s"}')
    (files.folder / "conf.d/.#a.json").symlink_to("someone@somewhere.1234")
    (files.folder / "conf.d/masked.json").symlink_to("/dev/null")
    assert files.merged()["interval"] == "5s"
    mentioned = [line for line in files.check().splitlines() if "is not read" in line]
    assert len(mentioned) == len(misnamed) and all(name in line for name, line in zip(misnamed, mentioned))


def test_a_pipe_in_conf_d_is_not_waited_for(files):
    os.mkfifo(files.folder / "conf.d/a.json")
    assert "a.json: expected a file" in files.check(2)


@pytest.mark.parametrize("pasted", ["%s", "%s,", "[%s]", "[%s,]", '{"define": %s}', '{"define": [[%s], []]}'])
def test_a_metric_is_pasted_in_any_shape(files, pasted):
    keys = {"PerPkg": "1", "Compat": "x", "MetricgroupNoGroup": "A", "MetricGroup": "", "PublicDescription": None}
    files.write("conf.d/empty.json", []).write("conf.d/mine.json", pasted % json.dumps({**SHARE, **keys}))
    assert files.explain("share")["series"] == "share_ratio"


def test_what_is_skipped_in_a_pasted_list_is_mentioned(files):
    entries = [{"EventName": "e", "EventCode": "0x1"}, SHARE, SHARE, {"ArchStdEvent": "nowhere"}]
    log = files.write("conf.d/mine.json", [*entries, metric("rate", "cs", Unit="MB/s")]).check()
    for told in "1 event among", "'share' repeats", "no metric 'nowhere'", "goes in ScaleUnit":
        assert told in log
    assert "already defined at" in files.write("conf.d/other.json", metric("SHARE", "2")).check(2)


def test_a_misspelt_name_in_a_threshold_is_reported(build, tmp_path):
    need_root()
    config = tmp_path / "perfstatd.json"
    for name, status in ("share", 0), ("shaer", 1):
        config.write_text(json.dumps({"metrics": [], "define": {**SHARE, "MetricThreshold": f"{name} > 1"}}))
        log = build.run("perfstatd", "--config", config, "--check", "--strict", status=status).stderr
    assert "threshold of share" in log and "did you mean 'share'" in log


def test_arch_std_event_takes_the_rest_from_the_catalog(ctl, tmp_path):
    catalog = write_catalog(tmp_path, [metric("a", "cs", ScaleUnit="100%"), metric("b", "faults", ScaleUnit="1ms")])
    host = ctl(Simhost(), catalog=catalog, define=[{"ArchStdEvent": "A", "MetricExpr": "2"}, {"ArchStdEvent": "b"}])
    found = [(line["formula"], line["series"]) for name in "ab" for line in host.json("explain", name)]
    assert found == [("2", "a_ratio"), ("faults", "b_seconds")]


@pytest.mark.parametrize("unit, series", [(" 1MB/s ", "m_bytes_per_second"), ("100\u00a0%", "m_ratio"), ("1 1/s", "m")])
def test_stray_blanks_change_no_name(files, unit, series):
    files.write("conf.d/mine.json", [metric(" m ", "max(1,5)", ScaleUnit=unit, MetricGroup="A; B ")])
    explained = files.explain("b")
    assert (explained["series"], explained["formula"]) == (series, "max(1, 5)")


def test_names_are_in_any_letter_case(ctl):
    def planned(case):
        events = case("cs,cycles,r1a8,cpu/event=0xc4,name=mine/,l1-dcache-loads,msr/tsc/")
        define = [metric("mine", case("ipc * faults / duration_time + #smt_on"), Unit=case("cpu_atom"))]
        host = ctl(Simhost("alderlake"), metrics=case("essentials"), events=events, define=define,
                   cgroups={"match": "/a", "metrics": case("ipc,mine"), "events": case("cs")})
        assert "unknown" not in host.run("plan").stderr
        return host.json("plan"), [line["pmu"] for line in host.json("explain", case("mine"))]

    upper = planned(str.upper)
    assert upper == planned(str.lower) and upper[1] == ["cpu_atom"]


def test_eval_takes_names_in_any_letter_case(build):
    assert build.run("perfstatctl", "eval", "Cycles / CYCLES + a:H", "cycles=2", "a:H=3", "a:h=9").stdout == "4\n"


def test_the_bus_takes_names_in_any_letter_case(serve, bus):
    serve(define=[metric("Seven", "7 + 0 * faults")])
    assert bus.call("ComputeMetric", "sii", "sEVEN", -1, -1) == 7
    assert "7 + 0 * faults" in bus.call("Explain", "s", "SEVEN")
    rows = bus.call("GetMetrics", "a{sv}", 2, "metric", "s", "seven", "scope", "s", "System")
    assert [row["value"] for row in rows] == [7]
