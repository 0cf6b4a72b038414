"""Names that users choose stay text in a spreadsheet and in Markdown."""
import csv
import json
import shutil

import pytest
from harness import metric
from harness.needs import need_root


def fields_of(result):
    return list(csv.reader(result.stderr.splitlines()))


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(1)", " =1", '=A1&",x"'])
def test_a_threads_name_is_no_formula(ctl, tmp_path, name):
    need_root()
    program = shutil.copy(shutil.which("true"), tmp_path / name)
    (row,) = fields_of(ctl().run("stat", "-x,", "--per-thread", "-e", "faults", "--", program))
    assert row[0].rpartition("-")[0] == "'" + name


def test_a_unit_is_no_formula_and_a_negative_value_stays_a_number(ctl):
    need_root()
    tool = ctl(metrics=[], define=[metric("loss", "0 * faults - 1.5", ScaleUnit="1=cmd")])
    assert fields_of(tool.run("stat", "-x,", "-M", "loss", "true"))[-1][-2:] == ["-1.50", "'=cmd  loss"]


@pytest.mark.parametrize("text, escaped", [
    ("__init__", r"\_\_init\_\_"), ("_a_ b_c", r"\_a\_ b_c"), ("a\n# b\t|", r"a?\# b?\|"),
    ("http://a www.b", r"http\://a www\.b"), ("![a](b)", r"\!\[a\](b)")])
def test_markdown_has_no_markup_from_a_recording(build, tmp_path, text, escaped):
    lines = [{"metric": text, "pmu": text, "cgroup": text, "unit": text, "value": 1, "run": 1},
             {"run": 1, "elapsed": 1, "command": text}]
    file = tmp_path / "a"
    file.write_text("\n".join(map(json.dumps, lines)))
    page = build.run("perfstatctl", "diff", "--markdown", file, file).stdout
    assert f"- A: {escaped} (1 run)" in page and f"| {escaped} on {escaped}, {escaped} ({escaped}) | 1 | 1 |" in page
