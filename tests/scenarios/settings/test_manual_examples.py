"""The examples in the README, the manual and the man pages work, and their links lead somewhere."""
import contextlib
import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PATIENCE, TOP, free_address, metric, wait_for
from harness.build import ENVIRONMENT
from harness.certificates import Certificate
from harness.daemon import Server
from harness.needs import need, need_root
from harness.prometheus import promtool
from harness.scrape import Scrape
from harness.stalls import stopped
from harness.threads import Threads

PAGES = [TOP / "README.md", TOP / "CONTRIBUTING.md", *sorted(TOP.glob("docs/**/*.md")),
         TOP / "tests/rigs/simhost/README.md"]
MAN_PAGES = sorted(TOP.glob("docs/man/*.scd"))
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.S | re.M)


def blocks(page, language):
    return [text for kind, text in FENCE.findall(page.read_text()) if kind == language]


def settings_in(page):
    if page in PAGES:
        return blocks(page, "json")
    return [text.replace("\\\\", "\\") for text in blocks(page, "") if text[0] in "{[/"]  # scdoc's escape


def examples(pages, find):
    found = [pytest.param(text, id=f"{page.name}-{i}") for page in pages for i, text in enumerate(find(page), 1)]
    assert found
    return found


@pytest.mark.parametrize("text", examples(PAGES + MAN_PAGES, settings_in))
def test_an_example_of_settings_is_valid_and_serves(build, tmp_path, text):
    need_root()
    authority = Certificate(tmp_path, "scrapers")
    authority.issue("server")
    (tmp_path / "token").write_text("secret\n")
    (tmp_path / "example.json").write_text(text)
    address, credentials = free_address(), ["env", f"CREDENTIALS_DIRECTORY={tmp_path}"]

    def run(flag):
        return build.run("perfstatd", "--config", tmp_path / "example.json", flag, under=credentials).stdout

    assert "valid" in run("--check")
    settings = json.loads(run("--print-config"))
    # The example's own address and bus may be in use on this machine.
    flags = "--config", tmp_path / "example.json", "--listen", address, "--bus", "none", "--interval", "100ms"
    with Server([*credentials, build.folder / "perfstatd", *flags], address, tmp_path / "log") as daemon:
        daemon.context = settings["tls"] and authority.context(authority.issue("client", "clientAuth"))
        daemon.headers = {"Authorization": "Bearer secret"}
        wait_for("a sample", lambda: daemon.answers("/metrics") and Scrape(daemon.get("/metrics").text).samples)
        page = daemon.get("/metrics").text
    for definition in settings["define"]:
        assert f'perfstat_metric_available{{metric="{definition["MetricName"].lower()}",' in page.lower()
        assert f'metric="{definition["MetricName"].lower()}",reason="unknown"' not in page.lower()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_of_settings_goes_unmarked(page):
    assert not [text for text in blocks(page, "") if text.startswith("{")]
    assert not re.findall(r'\n\n {4}\{\s*"', FENCE.sub("", page.read_text()))


@pytest.mark.parametrize("bus", ["system"], indirect=True)
@pytest.mark.parametrize("language, interpreter", [("sh", "sh"), ("python", sys.executable)], ids=["busctl", "python"])
def test_a_dbus_example_gives_a_metric_for_each_thread_and_cpu(build, bus, serve, language, interpreter):
    need(language != "python" or importlib.util.find_spec("dbus"), "python3-dbus")
    [script] = blocks(TOP / "docs/reference/dbus.md", language)
    (bus.folder / "example").write_text(script)
    daemon = serve(define=[metric("touched", "page\\-faults")], metrics=[], cpus="all", window="10m")
    bus.ctl("pause")  # the example waits for samples, which must not come before the work
    cpu = max(os.sched_getaffinity(0))
    with Threads(build) as threads, contextlib.ExitStack() as running:
        busy, idle = threads.start("busy", cpu), threads.start("idle", cpu)
        wait_for("the idle thread to sleep", lambda: "(sleeping)" in Path(f"/proc/{idle}/status").read_text())
        command = [*bus.env, interpreter, bus.folder / "example", "touched", str(threads.pid)]
        example = running.enter_context(subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True))
        running.callback(example.kill)
        wait_for("the watch", lambda: bus.properties()["Watches"])
        with stopped(example):
            bus.ctl("resume")
            threads.touch(busy, 1000)
            daemon.scrape_after(2)
        answers = dict(line.split(": ", 1) for line in example.communicate(timeout=PATIENCE)[0].splitlines())
        assert example.returncode == 0

    def value(place):
        return float(answers[place].removeprefix("d "))  # busctl gives the type first

    assert 1000 <= value(f"thread {busy}") <= value(f"cpu {cpu}")
    assert "has not run" in answers[f"thread {idle}"]
    assert {f"cpu {each}" for each in os.sched_getaffinity(0)} <= set(answers)
    assert bus.properties()["Watches"] == []


@pytest.mark.parametrize("bus", ["system"], indirect=True)
def test_the_policy_file_that_the_readme_names_lets_a_daemon_from_the_build_folder_onto_the_bus(bus, start):
    [policy] = re.findall(r"sudo cp (\S+) /etc/dbus-1/system.d/", (TOP / "README.md").read_text())
    config = bus.folder / "bus.conf"
    closed = config.read_text().replace('<allow own="*"/>', "")  # as on a real system bus

    def restart_bus(text):
        bus.stop()
        config.write_text(text)
        bus.start()

    restart_bus(closed)
    daemon = start("--bus", "system", under=bus.env)
    wait_for("the fix in the log", lambda: f"{os.path.basename(policy)} in /etc/dbus-1/system.d" in daemon.log)
    restart_bus(closed.replace("</busconfig>", f"<include>{TOP / policy}</include></busconfig>"))
    bus.wait_for_daemon()
    assert "running" in bus.ctl("status").stdout


@pytest.mark.parametrize("text", examples(PAGES, lambda page: blocks(page, "yaml")))
def test_prometheus_accepts_an_example_of_its_configuration(tmp_path, text):
    (tmp_path / "prometheus.yml").write_text(text)
    status, output = promtool("check", "config", "--syntax-only", tmp_path / "prometheus.yml")
    assert status == 0, output


@pytest.mark.parametrize("text", examples(PAGES, lambda page: blocks(page, "promql")))
def test_prometheus_accepts_an_example_of_a_query(tmp_path, text):
    rules = {"groups": [{"name": "manual", "rules": [{"record": "example", "expr": text}]}]}
    (tmp_path / "rules.yml").write_text(json.dumps(rules))
    status, output = promtool("check", "rules", tmp_path / "rules.yml")
    assert status == 0, output


def test_the_example_of_a_source_compiles():
    """tests/example has a source that is run. This one only has to keep up with the headers."""
    [source] = blocks(TOP / "CONTRIBUTING.md", "c")
    command = ["cc", "-fsyntax-only", "-D_GNU_SOURCE", "-Wall", "-Werror", f"-I{TOP}", "-x", "c", "-"]
    result = subprocess.run(command, input=source, text=True, capture_output=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """(file, anchor) for each link into the repository."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    def is_broken(file, anchor):
        return not file.exists() or (anchor and anchor not in anchors(file))

    assert [link for link in links(page) if is_broken(*link)] == []


def test_the_readme_leads_to_every_page():
    assert set(TOP.glob("docs/**/*.md")) <= {file for file, _ in links(TOP / "README.md")}


def test_the_index_leads_to_every_page():
    assert set(TOP.glob("docs/*/*.md")) <= {file for file, _ in links(TOP / "docs/README.md")}
