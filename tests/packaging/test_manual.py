"""The man pages, the completion and the default settings keep up with the programs."""
import json
import os
import re

import pytest

from container import run
from harness import TOP
from harness.needs import need_tools

DEFAULTS = TOP / "config/perfstatd.json"
CTL_SOURCES = sorted((TOP / "daemon/ctl").rglob("*.[ch]"))
ABOUT_THE_PROGRAM = {"-h", "--help", "--version"}
EVERY_COMMANDS_FLAGS = {"--json", "--config", "--bus", "--log-level"} | ABOUT_THE_PROGRAM


def page(name):
    return (TOP / f"docs/man/{name}.scd").read_text()


def terms_in(text):
    """The words in bold in the lines that head an indented paragraph."""
    heads = re.findall(r"^(\*.*)\n\t", text, re.M)
    return {word for bold in re.findall(r"\*(.+?)\*", " ".join(heads)) for word in bold.split()}


def terms(name):
    return terms_in(page(name)) | set(re.findall(r"^## (\w+)$", page(name), re.M))


def flags_in(*sources):
    """From the parser's tables."""
    text = "".join((TOP / source).read_text() for source in sources)
    tables = "".join(re.findall(r"Flag \w+\[\] = \{(.*?)\n\};", text, re.S))
    rows = re.findall(r"""\{ "([\w.-]+)", (?:'(\w)')?""", tables)
    assert rows, f"{sources} has no table of flags"
    return {f"--{name}" for name, _ in rows} | {f"-{letter}" for _, letter in rows if letter}


def long_ones(flags):
    return {flag for flag in flags if flag.startswith("--")}


def flags_in_help(build, program, *command):
    """Each spelling, and whether it takes a value."""
    text = build.run(program, *command, "--help").stdout
    rows = re.findall(r"^  (?:(-\w),)? +(--\S+)( [A-Z]\S*)?  +\S", text, re.M)
    assert len(rows) == len(re.findall(r"^ +-", text, re.M)), "a flag has no meaning"
    return {spelling: bool(value) for *spellings, value in rows for spelling in spellings if spelling}


def flags_in_man_page(command):
    """Those in bold in the headings of the command's section."""
    (section,) = re.findall(rf"^## {command}\n(.*?)(?=^#)", page("perfstatctl.1"), re.M | re.S)
    return {word for word in terms_in(section) if re.match(r"--?\w", word)}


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
    assert flags_in("daemon/collector/main.c") | ABOUT_THE_PROGRAM <= terms("perfstatd.8")
    assert flags_in(*CTL_SOURCES) | EVERY_COMMANDS_FLAGS | commands <= terms("perfstatctl.1")
    assert flags_in("config/flags.c") - ABOUT_THE_PROGRAM | set(settings(build, DEFAULTS)) <= terms("perfstatd.json.5")


def test_the_completion_has_exactly_the_flags_and_commands(complete, commands):
    assert complete("perfstatd", "--") == long_ones(flags_in("daemon/collector/main.c", "config/flags.c"))
    assert complete("perfstatctl", "") == commands | {"help"}
    offered = set().union(*(complete("perfstatctl", command, "--") for command in commands))
    assert offered == long_ones(flags_in(*CTL_SOURCES, "config/flags.c"))


def test_help_man_page_and_completion_agree_on_each_command(build, complete, commands):
    shared = flags_in("config/flags.c") | EVERY_COMMANDS_FLAGS
    assert set(re.findall(r"^## (\w+)$", page("perfstatctl.1"), re.M)) == commands
    for command in commands:
        in_help, in_page = set(flags_in_help(build, "perfstatctl", command)), flags_in_man_page(command)
        assert in_help - shared <= in_page <= in_help, command
        assert complete("perfstatctl", command, "--") == long_ones(in_help), command


def test_a_command_takes_the_flags_in_its_help_and_no_others(build, commands):
    helps = {command: flags_in_help(build, "perfstatctl", command) for command in commands}
    for command, own in helps.items():
        words = [word for flag, takes_value in own.items() if flag.startswith("--") for word in
                 ([flag, "1"] if takes_value else [flag])]
        assert build.run("perfstatctl", command, *words).stdout.startswith("perfstatctl "), "--version is among them"
    for command in "status", "get", "plan":
        for flag in set().union(*helps.values()) - set(helps[command]):
            assert f"{command} takes no {flag}\n" in build.run("perfstatctl", command, flag, status=2).stderr


def test_the_flags_that_the_code_reads_are_those_of_the_tables():
    """They are read by name, so the compiler would not notice a misspelt or forgotten one."""
    code = "".join(source.read_text() for source in CTL_SOURCES)
    rows = re.findall(r"""\{ "([\w.-]+)", (?:0|'\w'|\.help)([^}]*)\}""", code)
    calls = re.findall(r"\b(?:invocation_flag|invocation_flag_values|invocation_number|has_flag|read_duration|parse_id)"
                       r"\([^,()]+,([^()]*)\)", code)
    read = {f"--{name}" for call in calls for name in re.findall(r'"([^"]+)"', call)}
    assert read <= flags_in(*CTL_SOURCES) | EVERY_COMMANDS_FLAGS
    not_settings = {f"--{name}" for name, rest in rows if ".setting" not in rest} & flags_in(*CTL_SOURCES)
    assert "--count" in not_settings and not_settings <= read


@pytest.mark.parametrize("words, expected", [
    (["perfstatd", "--scopes", "system,c"], {"system,core", "system,cpu"}),
    (["perfstatd", "--bus", "=", "se"], {"session"}),
    (["perfstatd", "-M", "Essentials"], {"Essentials"}),
    (["perfstatd", "--interval", ""], set()),
    (["perfstatctl", "--bus", "session", "res"], {"reset", "resume"}),
    (["perfstatctl", "-M", "ipc", "pl"], {"plan"}),
    (["perfstatctl", "help", "to"], {"top"}),
    (["perfstatctl", "diff", "-r", ""], set()),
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
