"""The man pages, the completion and the default settings keep up with the programs."""
import json
import os
import re

import pytest

from container import run
from harness import TOP
from harness.needs import need_tools

DEFAULTS = TOP / "config/perfstatd.json"


def page(name):
    return (TOP / f"docs/man/{name}.scd").read_text()


def terms(name):
    """The words in bold in the lines that head an indented paragraph."""
    heads = re.findall(r"^(\*.*)\n\t", page(name), re.M)
    return {word for bold in re.findall(r"\*(.+?)\*", " ".join(heads)) for word in bold.split()}


def flags_in(source):
    """From the parser's table, as --help leaves out aliases."""
    table = re.findall(r"""\{ "([\w.-]+)", (?:0|'(\w)'), (?:true|false), """, (TOP / source).read_text())
    assert table, f"{source} has no table of flags"
    return {f"--{name}" for name, _ in table} | {f"-{letter}" for _, letter in table if letter}


def long_flags(*sources):
    return {flag for source in sources for flag in flags_in(source) if flag.startswith("--")}


def settings(build, file):
    return json.loads(build.run("perfstatd", "--config", file, "--print-config").stdout)


@pytest.fixture
def commands(build):
    names = re.findall(r"^  ([a-z]+)\b", build.run("perfstatctl", "--help").stdout, re.M)
    assert {"status", "eval"} <= set(names)
    return set(names)


@pytest.fixture
def complete(build):
    """The last word is the one being typed."""
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _perfstat; printf "%s\\n" "${COMPREPLY[@]}"'
    environment = {**os.environ, "PATH": f"{build.folder}:{os.environ['PATH']}"}
    completion = TOP / "packaging/completion.sh"
    return lambda *words: set(run("bash", "-c", script, completion, *words, env=environment).split())


def test_the_man_pages_have_every_flag_command_and_key(build, commands):
    assert flags_in("daemon/collector/main.c") <= terms("perfstatd.8")
    assert flags_in("daemon/ctl/main.c") | commands <= terms("perfstatctl.1")
    assert flags_in("config/flags.c") | set(settings(build, DEFAULTS)) <= terms("perfstatd.json.5")


def test_the_completion_has_exactly_the_flags_and_commands(complete, commands):
    assert complete("perfstatd", "--") == long_flags("daemon/collector/main.c", "config/flags.c")
    assert complete("perfstatctl", "") == commands | {"help"}
    offered = set().union(*(complete("perfstatctl", command, "--") for command in commands))
    assert offered == long_flags("daemon/ctl/main.c", "config/flags.c")


@pytest.mark.parametrize("words, expected", [
    (["perfstatd", "--scopes", "system,c"], {"system,core", "system,cpu"}),
    (["perfstatd", "--bus", "=", "se"], {"session"}),
    (["perfstatd", "-M", "Essentials"], {"Essentials"}),
    (["perfstatd", "--interval", ""], set()),
    (["perfstatctl", "--bus", "session", "res"], {"reset", "resume"}),
    (["perfstatctl", "get", "page_faults_per_s"], {"page_faults_per_second"}),
    (["perfstatctl", "stat", "-e", "cpu-clo"], {"cpu-clock"}),
    (["perfstatctl", "pause", "--for", "1m", "--", "perfstatc"], {"perfstatctl"}),
])
def test_the_completion_of_values(complete, words, expected):
    assert complete(*words) == expected


@pytest.mark.parametrize("line, completed", [("perfstatctl stat -M ipc,page_faults_p", "ipc,page_faults_per_second"),
                                             ("perfstatd --metrics=context_sw",
                                              "--metrics=context_switches_per_second")])
def test_zsh_completes_the_names_of_metrics(build, tmp_path, line, completed):
    need_tools("zsh")
    for source, place in ("sh", "bash-completion/completions/perfstatctl"), ("zsh", "zsh/site-functions/_perfstatd"):
        run("install", "-D", TOP / f"packaging/completion.{source}", tmp_path / place)
    script = """zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell "fpath=($1/zsh/site-functions \\$fpath); autoload compinit; compinit -uD"
        zpty -w shell "show() { print -r END \\$BUFFER END; exit }"
        zpty -w shell "zle -N show; bindkey '^B' show"; zpty -wn shell "$2"$'\\t\\C-b'; zpty -r shell"""
    environment = {**os.environ, "TERM": "dumb", "PATH": f"{build.folder}:{os.environ['PATH']}"}
    assert f"{completed} END" in run("timeout", "30", "zsh", "-fc", script, "zsh", tmp_path, line, env=environment)


def test_the_default_file_sets_nothing_and_shows_every_default(build, tmp_path):
    assert json.loads(re.sub(r"//.*", "", DEFAULTS.read_text())) == {}
    defaults = settings(build, DEFAULTS)
    assert re.findall(r'^ *// "(\w+)":', DEFAULTS.read_text(), re.M) == list(defaults)
    (tmp_path / "all.json").write_text(re.sub(r'// ("\w+":)', r"\1", DEFAULTS.read_text()))
    assert settings(build, tmp_path / "all.json") == defaults


def test_the_example_of_settings_is_valid(build, tmp_path):
    example = re.search(r"```\n(.*?)```", page("perfstatd.json.5"), re.S)[1]
    (tmp_path / "example.json").write_text(example.replace("\\\\", "\\"))  # scdoc's escape
    assert "valid" in build.run("perfstatd", "--config", tmp_path / "example.json", "--check").stdout
