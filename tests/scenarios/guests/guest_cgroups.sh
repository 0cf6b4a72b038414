# shellcheck shell=bash disable=SC2154 # the test sets $build
# Runs in the guest, for test_guest_cgroups.py, on each kernel.

top=/sys/fs/cgroup/test
mkdir -p $top/{small,large,idle}

# burn CGROUP CPU ROUNDS
burn() {
    # shellcheck disable=SC2016 # the inner shell expands these
    taskset -c "$2" sh -c 'echo 0 >"$0/cgroup.procs"; i=$1; while [ $((i -= 1)) -gt 0 ]; do :; done' "$top/$1" "$3"
}

# moment NAME: a scrape, and the CPU time that the scheduler has booked for each cgroup.
moment() {
    save_scrape "$1" 2
    grep usage_usec $top/cpu.stat $top/*/cpu.stat >"$1-usage.log"
}

# measure NAME: two cgroups take turns on CPU 1, and then one of them runs on CPU 0.
measure() {
    local small large
    moment "$1-before"
    # Under rotation, the times of a running cgroup's own events lag their counts by up to a tick. That is too much of
    # so short a run, so no sample may fall within it.
    [[ $1 != events* ]] || kill -STOP "$daemon"
    burn small 1 10000 &
    small=$!
    burn large 1 10000 &
    large=$!
    wait "$small" "$large" # the emulator loses cycles while two CPUs are busy
    burn large 0 10000
    [[ $1 != events* ]] || kill -CONT "$daemon"
    moment "$1-after"
}

# Nine events that all count cycles, for seven counters.
cycles() { echo "armv8_pmuv3/event=0x11,name=c$1/"; }
group() { echo "\"{$(cycles "$1"),$(cycles $(($1 + 1))),$(cycles $(($1 + 2)))}\""; }
echo "{\"metrics\": [], \"events\": [$(group 1), $(group 4), $(group 7)], \"interval\": \"200ms\", \"window\": \"60s\",
       \"cgroups\": {\"match\": [\"/test\", \"/test/*\"]}}" >cgroups.json

count_with() {
    start_daemon "$1" "$build/perfstatd" --config cgroups.json --reader "$2"
    measure "$1"
    echo 0 >/sys/devices/system/cpu/cpu1/online
    save_scrape "$1-offline" 2
    echo 1 >/sys/devices/system/cpu/cpu1/online
    measure "$1-hotplug"
    stop_daemon
}

if [[ $(uname -r) == 6.12.* ]]; then
    count_with newer auto
    start_daemon forced "$build/perfstatd" --config cgroups.json --reader bpf
    save_scrape forced 1
    stop_daemon
    "$build/perfstatd" --config cgroups.json --reader bpf --check --strict 2>forced-check.log || echo $? >forced-check.status
    return
fi
count_with bpf auto
count_with events syscall

install_service
# As a drop-in it would add to the essentials. At this interval the daemon spares quiet CPUs, which takes BPF.
sed s/200ms/1s/ cgroups.json >/etc/perfstatd/perfstatd.json
systemctl start perfstatd
measure unit

# Here the daemon gives up CAP_SYS_ADMIN.
echo 2 >/proc/sys/kernel/perf_event_paranoid
systemctl restart perfstatd
measure unit-at-2

echo '{"cpus": "0", "cgroups": {"match": ["/system.slice/on-*.service"]}}' >/etc/perfstatd/conf.d/20-services.json
systemctl reload perfstatd
systemd-run --quiet --unit on-first -p AllowedCPUs=0 sleep infinity
systemd-run --quiet --unit on-any sleep infinity
save_scrape services 10
systemctl stop on-first on-any
