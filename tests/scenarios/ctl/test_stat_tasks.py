"""perfstatctl stat for a command or a process, on the real kernel's page faults."""
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import PATIENCE, metric, wait_for
from harness.bus import background
from harness.needs import need, need_root, need_tools
from harness.processes import descriptors_of
from harness.simhost import Simhost
from harness.threads import Threads
from pytest import approx

FLAGS = ["--config", "/dev/null", "--json", "--log-fd", "1", "-e", "page-faults"]
STARTUP = 2000  # faults at the most that a few small programs take to start


@pytest.fixture(autouse=True)
def root():
    need_root()


def workload(build):
    return build.folder / "tests/scenarios/threads-at-work"


def lines_of(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def total(lines, scope="process", summary=False, **keys):
    wanted = {"event": "page-faults", "scope": scope, **keys}.items()
    return sum(line["count"] for line in lines if wanted <= line.items() and line.get("summary", False) == summary)


def stat(build, *arguments, **options):
    return lines_of(build.run("perfstatctl", "stat", *FLAGS, *arguments, **options).stdout)


def stat_in_background(build, *arguments):
    command = [build.folder / "perfstatctl", "stat", *FLAGS, *arguments]
    return background(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def wait_for_counters(process, n):
    wait_for(f"{n} counters", lambda: "".join(descriptors_of(process.pid).values()).count("[perf_event]") >= n)


def lines_at_the_end(process, last_input=""):
    process.stdin.write(last_input)
    process.stdin.close()
    lines = lines_of(process.stdout.read())
    assert process.wait(PATIENCE) == 0
    return lines


def read_until(process, condition):
    lines = []
    while not lines or not condition(lines[-1]):
        lines.append(json.loads(process.stdout.readline()))
    return lines


def test_a_command_is_counted_with_its_children_and_briefest_threads(build):
    def faults(work):
        return total(stat(build, "--", workload(build), input=work))

    assert faults("brief 20 5000\nfork 50000\n") - faults("brief 20 1\nfork 1\n") == approx(150000, rel=0.01)


def test_counting_starts_at_the_exec(build):
    lines = stat(build, "-e", "syscalls:sys_enter_execve,syscalls:sys_exit_execve", "--", "true")
    assert {line["event"]: line["count"] for line in lines if ":" in line["event"]} == {
        "syscalls:sys_enter_execve": 0, "syscalls:sys_exit_execve": 1}
    assert {(line["scope"], line["comm"]) for line in lines} == {("process", "true")}


def test_intervals_add_up_to_the_summary(build):
    with stat_in_background(build, "-I", "100ms", "--summary", "sh", "-c", f"{workload(build)} >/dev/null") as process:
        print("brief 1 30000", file=process.stdin, flush=True)
        lines = read_until(process, lambda line: line["count"] > 0)
        lines += lines_at_the_end(process, "brief 1 30000\n")
    *intervals, summary = lines
    assert len(intervals) > 1 and summary["summary"]
    assert total(lines) == summary["count"] == approx(60000 + STARTUP / 2, abs=STARTUP / 2)
    assert sum(line["duration"] for line in intervals) == approx(summary["duration"])


@pytest.mark.parametrize("command, status, is_measured", [
    (["true"], 0, True), (["sh", "-c", "exit 7"], 7, True), (["sh", "-c", "kill -TERM $$"], 143, True),
    (["/no/such/program"], 127, False), (["/etc/passwd"], 126, False),
])
def test_the_status_of_the_command_is_passed_on(build, command, status, is_measured):
    assert bool(stat(build, "--", *command, status=status)) == is_measured


def test_the_command_is_waited_for_after_the_last_interval(build):
    assert len(stat(build, "-I", "10ms", "--count", "1", "--", "sh", "-c", "sleep 0.1; exit 3", status=3)) == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_goes_to_the_command(build, number):
    with stat_in_background(build, "-I", "20ms", "--summary", "--", "sleep", str(PATIENCE)) as process:
        assert process.stdout.readline()
        process.send_signal(number)
        assert lines_of(process.stdout.read())[-1]["summary"]
        assert process.wait() == 128 + number


@pytest.mark.parametrize("own_status, status", [(0, 1), (3, 3)])
def test_output_that_fails_does_not_hide_a_failure_of_the_command(build, own_status, status):
    full = ["sh", "-c", 'exec "$@" >/dev/full', "sh"]
    result = build.run("perfstatctl", "stat", *FLAGS, "--", "sh", "-c", f"exit {own_status}", under=full, status=status)
    assert "No space left" in result.stderr


def test_the_command_is_waited_for_when_nobody_reads_any_more(build):
    with stat_in_background(build, "-I", "10ms", "--", "sh", "-c", "sleep 0.3; exit 3") as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.wait(PATIENCE) == 3


def test_the_command_keeps_our_limit_on_open_files(build):
    under = ["prlimit", "--nofile=100:1000"]
    assert build.run("perfstatctl", "stat", *FLAGS, "--", "sh", "-c", "ulimit -n", under=under).stdout[:4] == "100\n"


def test_the_command_is_not_run_if_it_cannot_be_measured(build, tmp_path):
    stat(build, "-M", "no_such_metric", "--", "touch", tmp_path / "ran", status=2)
    assert not (tmp_path / "ran").exists()


def test_a_process_and_each_of_its_threads_until_it_exits(build):
    with Threads(build) as threads:
        old = threads.start("old")
        with stat_in_background(build, "-I", "50ms", "--summary", "--per-thread", "-p", str(threads.pid)) as process:
            lines = read_until(process, lambda line: line["id"] == old)
            new = threads.start("a)b")
            lines += read_until(process, lambda line: line["id"] == new)
            threads.touch(old, 20000)
            threads.touch(new, 60000)
            threads.end(old)
            threads.brief(4, 5000)
            threads.exit()
            lines += lines_at_the_end(process)

    for summary in False, True:
        assert total(lines, "thread", summary, id=old, pid=threads.pid, comm="old") == approx(20000, rel=0.01)
        assert total(lines, "thread", summary, id=new, comm="a)b") == approx(60000, rel=0.01)
        assert total(lines, "process", summary, id=threads.pid) == approx(100000, rel=0.01)


def test_the_breakdown_of_a_command_has_its_children(build):
    with stat_in_background(build, "--per-thread", "--", "sh", "-c", f"{workload(build)}; exit") as process:
        # The search that finds the last thread has seen the name of the one before.
        print("fork 1\nstart worker 0\nstart last 0", file=process.stdin, flush=True)
        assert process.stdout.readline()
        wait_for_counters(process, 5)  # for the total, sh and three threads
        lines = lines_at_the_end(process)
    assert {"sh", "threads-at-work", "worker"} <= {line["comm"] for line in lines if line["scope"] == "thread"}


def test_a_task_cannot_drive_the_terminal_by_its_name(build, tmp_path):
    program = tmp_path / "a\033[2J\u009b2Jé"
    program.symlink_to(shutil.which("true"))
    table = build.run("perfstatctl", "stat", "--config", "/dev/null", "-e", "page-faults", "--", program).stderr
    assert "(a?[2J??2Jé)" in table


def test_a_process_is_measured_while_a_command_runs(build):
    with Threads(build) as threads:
        (line,) = stat(build, "-p", str(threads.pid), "--", "sh", "-c", "exit 5", status=5)
    assert (line["id"], line["coverage"]) == (threads.pid, 1) and line["count"] < 10


def test_attaching_to_a_process_that_keeps_starting_threads(build):
    with Threads(build) as threads:
        print("brief 100000000 1", file=threads.process.stdin)
        for _ in range(10):
            with stat_in_background(build, f"-p{threads.pid}", "-e", "{minor-faults,cs}", "-I", "10ms",
                                    "--count", str(100 * PATIENCE)) as process:
                assert any(line["event"] == "minor-faults" and line["count"] > 0
                           for line in map(json.loads, process.stdout))


def test_work_on_a_cpu_that_is_left_out_is_neither_counted_nor_made_up(build):
    need(os.sched_getaffinity(0) >= {0, 1}, "CPUs 0 and 1")
    work = "start a 0\nstart b 1\ntouch 0 {}\ntouch 1 90000\n"
    counts = [stat(build, "--cpus", "0", "--", workload(build), input=work.format(pages),
                   under=["taskset", "-c", "0"])[0] for pages in (1, 30001)]
    assert counts[1]["count"] - counts[0]["count"] == approx(30000, rel=0.01)
    assert counts[0]["count"] < STARTUP and counts[1]["coverage"] == 1
    assert counts[1]["partly_measured"] and "partly_measured" not in stat(build, "--cpus", "all", "--", "true")[0]
    table = build.run("perfstatctl", "stat", "--config", "/dev/null", "-e", "faults", "--cpus", "0", "--",
                      "true").stderr
    assert "on the measured CPUs only" in table


def test_an_ordinary_user_counts_their_own_in_user_mode(build):
    need_tools("setpriv")
    need(Path("/proc/sys/kernel/perf_event_paranoid").read_text() == "2\n", "kernel.perf_event_paranoid at 2")
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for program in build.folder / "perfstatctl", workload(build):
            os.chmod(shutil.copy(program, folder), 0o755)
        run = type(build)(Path(folder)).run
        result = run("perfstatctl", "stat", *FLAGS, "-e", "cs", "--", f"{folder}/threads-at-work",
                     input="brief 1 50000\n", under=nobody)
        refusal = run("perfstatctl", "stat", *FLAGS, "-p", str(os.getpid()), under=nobody, status=1)

    (line,) = lines_of(result.stdout)
    assert line["user_only"] and line["count"] == approx(50000 + STARTUP / 2, abs=STARTUP / 2)
    assert "user mode only" in result.stderr and "context-switches is unavailable" in result.stderr
    assert "CAP_PERFMON" in refusal.stderr


def test_the_output_of_the_command_stays_its_own(ctl):
    result = ctl().run("stat", "--json", "-e", "cs", "printf", "%s", "-I")
    assert result.stdout == "-I" and [line["event"] for line in lines_of(result.stderr)] == ["context-switches"]


def test_a_command_that_outlasts_the_interval_has_one_total(ctl, build):
    script = f"echo brief 1 30000 | {workload(build)} >/dev/null; sleep 0.3"
    (line,) = lines_of(ctl(interval="50ms").run("stat", "--json", "-e", "page-faults", "sh", "-c", script).stderr)
    assert line["count"] == approx(30000 + STARTUP / 2, abs=STARTUP / 2) and line["duration"] > 0.3


def test_an_interrupt_gives_the_hosts_counts_so_far(build):
    with stat_in_background(build, "-I", "1h") as process:
        wait_for_counters(process, 1)
        process.send_signal(signal.SIGINT)
        assert "system" in {line["scope"] for line in lines_of(process.stdout.read())} and process.wait() == 0


@pytest.mark.parametrize("to_group", [False, True])
def test_a_signal_reaches_the_command_once(build, to_group):
    script = ("import signal, sys; signal.pthread_sigmask(0, [2]); print(flush=True); signal.sigwait([2]);"
              "sys.exit(2 if signal.sigtimedwait([2], 1) else 1)")
    command = [build.folder / "perfstatctl", "stat", *FLAGS, sys.executable, "-c", script]
    with background(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.readline()
        (os.killpg if to_group else os.kill)(process.pid, signal.SIGINT)
        assert process.wait(PATIENCE) == 1, "that many signals"


def test_a_command_is_counted_outside_the_daemons_cpus(ctl, build):
    need(os.sched_getaffinity(0) >= {0, 1}, "CPUs 0 and 1")
    script = f"echo brief 1 30000 | taskset -c 1 {workload(build)} >/dev/null"
    result = ctl(cpus="0").run("stat", "--json", "-e", "page-faults", "--scopes", "system,cpu", "sh", "-c", script)
    whole, *cpus = lines_of(result.stderr)
    assert whole["count"] == sum(line["count"] for line in cpus) > 30000 and "partly_measured" not in whole
    assert (cpus[1]["scope"], cpus[1]["id"], cpus[1]["pid"]) == ("cpu", 1, whole["id"]) and cpus[1]["count"] > 30000


def test_only_definitions_come_from_the_daemons_settings(build, tmp_path):
    (tmp_path / "perfstatd").mkdir()
    (tmp_path / "perfstatd/perfstatd.json").write_text(json.dumps({
        "metrics": ["no_such_metric"], "cgroups": {"match": "/**"}, "tls": {"cert_file": "/no/such/file"},
        "define": [metric("twice", "2 * page\\-faults"), metric("foreign", "no_such_event")]}))
    as_etc = ["unshare", "-m", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', tmp_path]
    faults, twice = lines_of(build.run("perfstatctl", "stat", "--json", "-M", "twice", "true", under=as_etc).stderr)
    assert twice["value"] == 2 * faults["count"] > 0
    assert "page_faults_per_second" in build.run("perfstatctl", "stat", "true", under=as_etc).stderr


def test_thresholds_are_judged_for_a_command(ctl):
    define = [metric("many", "page\\-faults", MetricThreshold="many > minor\\-faults / 2")]
    for flags, verdict in ([], None), (["--thresholds"], True):
        *_, line = lines_of(ctl(define=define, metrics=[]).run("stat", "--json", *flags, "true").stderr)
        assert (line["metric"], line.get("threshold")) == ("many", verdict)


def test_each_run_gets_the_surroundings_of_the_first(ctl):
    tool, script = ctl(), "ulimit -n; exec grep -E 'Sig(Blk|Ign)' /proc/self/status"
    tool.under += ["prlimit", "--nofile=100:1000"]
    alone = subprocess.check_output([*tool.under, "sh", "-c", script], text=True)
    assert tool.run("stat", "-a", "-r", "2", "-e", "cs", "--pre", script, "sh", "-c", script).stdout == 4 * alone


def test_formulas_are_those_for_a_task(ctl):
    local = ctl(define=[metric("answer", "(1 if #core_wide else 2) * page\\-faults / page\\-faults")], metrics=[])
    assert "process " in local.run("stat", "--", "true").stderr
    lines = lines_of(local.run("stat", "--json", "--", "true").stderr)
    assert [line["value"] for line in lines if "metric" in line] == [2]


@pytest.mark.parametrize("model", ["amdzen4", "alderlake", "sapphirerapids"])
def test_a_built_in_uncore_metric_is_refused_for_being_one(ctl, model):
    tool = ctl(Simhost(model, "--cores", "1"), metrics=["ipc", "memory_bandwidth"])
    assert "cannot be attributed" in tool.run("stat", "--", "true").stderr


def test_hardware_metrics_on_a_simulated_host(ctl):
    local = ctl(Simhost("sapphirerapids"))
    (for_host,) = local.stat("-M", "ipc", "-C", "0")
    *_, for_task = lines_of(local.run("stat", "--json", "-M", "ipc", "--", "sleep", "0.1").stderr)
    assert for_task["scope"] == "process" and for_task["value"] == approx(for_host["value"], rel=0.01)
    assert "cannot be attributed" in local.run("stat", "-e", "power/energy-pkg/", "--", "true", status=1).stderr


@pytest.mark.parametrize("arguments, status, message", [
    (["-p", "x"], 2, "expected a pid"), (["-p", "0"], 2, "expected a pid"), (["--per-thread"], 2, "needs -p"),
    (["-p", str(2**31 - 1)], 1, "there is no process"), (["--"], 2, "expected a command"),
    (["-p", "1", "-a"], 2, "cannot be combined"), (["-I", "5"], 2, "-I 5 is ambiguous; write 5s or 5ms"),
    (["-r", "3"], 2, "need a command"), (["-r", "1001", "true"], 2, "from 1 to 1000"), (["-x,"], 2, "choose one of"),
    (["-G", "no/such"], 2, "there is no cgroup"), (["-D", "soon"], 2, "expected milliseconds"),
    (["-t", str(2**31 - 1)], 1, "there is no thread"),
    (["-ai"], 2, "-i is a flag of perf stat that perfstatctl lacks; children"),
    (["--topdown"], 2, "use -M EssentialTopdown"), (["--log-fd", "99"], 2, "not open for writing"),
])
def test_bad_usage(build, arguments, status, message):
    assert message in build.run("perfstatctl", "stat", *FLAGS, *arguments, status=status).stderr
