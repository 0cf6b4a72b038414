# shellcheck shell=bash disable=SC2154 # the test sets $build
# Runs in the x86 guest, for test_guest_sharing.py: the host and a cgroup take turns at the top-down register, while
# the cgroup's load on CPU 1 changes.

stop_nmi_watchdog
taskset -p -c 0 $$ >/dev/null
mkdir /sys/fs/cgroup/test
echo '{"metrics": ["topdown_retiring", "topdown_frontend_bound"], "events": ["instructions:D", "cycles:D"],
       "cgroups": {"match": "/test"}, "reader": "syscall", "cpus": "1", "scopes": ["system"]}' >settings.json
start_daemon perfstatd "$build/perfstatd" --config settings.json -I 3s --window 3s

# shellcheck disable=SC2016 # the inner shell expands these
taskset -c 1 sh -c 'echo 0 >/sys/fs/cgroup/test/cgroup.procs; for mode in user kernel user kernel; do "$0" 1000 100 4 $mode; done' \
    "$build/tests/bench/periodic-load" &
first=$(($(samples) + 1))
for sample in 0 1 2 3 4; do
    wait_for_sample $((first + sample))
    scrape >$sample.prom
done
stop_daemon
