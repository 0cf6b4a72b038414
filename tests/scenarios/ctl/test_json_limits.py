"""JSON that would take far more memory than its text is refused, under a cap of 100 MB."""
import json

import pytest

CAP = 95  # MiB
RUN = '{"run":1,"elapsed":1}\n'

HUGE = {
    "numbers": lambda: '{"run":[' + "0," * 10_000_000 + "0]}",
    "keys": lambda: "{" + '"":0,' * 4_000_000 + '"":0}',
    "lines": lambda: "[" + "{},\n" * 5_000_000 + "{}]",
    "text": lambda: '{"run":1,"count":1,"event":"' + "a" * 20_000_000 + '"}',
    "after a quote": lambda: '["\\"]\n",' + "0," * 10_000_000 + "0]",
}


@pytest.fixture
def run(build):
    return lambda *words, **options: build.run("perfstatctl", *words, under=build.cap(CAP), **options)


@pytest.fixture
def file(tmp_path):
    yield tmp_path / "huge"
    (tmp_path / "huge").unlink()


@pytest.mark.parametrize("what", HUGE)
def test_a_huge_line_of_a_recording(run, file, what):
    file.write_text(RUN + HUGE[what]())
    assert ":2: this JSON is larger than 8 MiB, or has more than 20000" in run("diff", file, file, status=2).stderr


def test_too_many_names_in_a_recording(run, file):
    file.write_text("".join(f'{{"run":1,"count":1,"event":"{n}"}}\n' for n in range(1_002_000)) + RUN)
    assert "more than 1000000 values" in run("diff", file, file, status=2).stderr


def test_a_recording_that_is_too_large(run, file):
    with file.open("w") as out:
        out.truncate(1 << 30)
    assert "larger than 64 MiB" in run("diff", file, file, status=2).stderr


def test_a_recording_may_have_a_very_long_command(run, file):
    file.write_text(json.dumps({"run": 1, "elapsed": 1, "command": "cc" + " a," * 2_000_000}))
    assert json.loads(run("diff", "--json", file, file).stdout)["a"] == 1e9


@pytest.mark.parametrize("what", ["numbers", "text"])
def test_a_huge_capture(run, file, what):
    file.write_text(HUGE[what]())
    assert str(file) in run("plan", "--config", "/dev/null", "--host", file, status=2).stderr


def test_a_huge_entry_of_the_catalog(ctl, build, tmp_path):
    for architecture in "x86", "arm64":
        (tmp_path / architecture / "model").mkdir(parents=True)
        (tmp_path / architecture / "mapfile.csv").write_text("GenuineIntel-6-55,v1,model,core\n")
        (tmp_path / architecture / "model/huge.json").write_text('[{"a":[' + "0," * 2_000_000 + "0]}]")
    tool = ctl(cpuid="GenuineIntel-6-55-4", catalog=tmp_path)
    tool.under += build.cap(CAP)
    assert "an entry is too large" in tool.run("plan").stderr


def test_huge_lines_for_eval(run):
    many = '{"expr":"1","values":[' + "0," * 2_000_000 + "0]}"
    lines = "\n".join([many, HUGE["numbers"](), '{"expr":"1+1"}', "x" * (9 << 20)])
    answers = run("eval", "--config", "/dev/null", "--batch", input=lines).stdout.splitlines()
    too_many, too_long, good, unended = map(json.loads, answers)
    assert "more than 20000 values" in too_many["error"] and good["value"] == 2
    assert too_long["error"] == unended["error"] == "this line is larger than 8 MiB"
