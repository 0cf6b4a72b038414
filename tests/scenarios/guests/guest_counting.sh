# shellcheck shell=bash disable=SC2154 # the test sets $build
# Runs in the guest, for test_guest.py. It has three CPUs, and the second is mostly offline.

set_online() { echo "$1" >/sys/devices/system/cpu/cpu1/online; }

# Fifteen events that all count cycles, in five groups, and a pinned one that is never multiplexed.
cycles() { echo "armv8_pmuv3/event=0x11,name=c$1/"; }
events=(-e cycles:D)
for i in 1 4 7 10 13; do
    events+=(-e "{$(cycles $i),$(cycles $((i + 1))),$(cycles $((i + 2)))}")
done
echo '{"metrics": [], "interval": "1s", "window": "5s", "scopes": ["cpu"]}' >multiplexed.json

multiplex() {
    start_daemon "$1-multiplexed" "$build/perfstatd" --config multiplexed.json --reader "$1" "${events[@]}"
    save_scrape "$1-multiplexed-before"
    save_scrape "$1-multiplexed-after" 5
    stop_daemon
}

# The last time, the daemon is stopped, so that no sample sees the CPU missing.
plug() {
    start_daemon "$1-hotplug" "$build/perfstatd" --config multiplexed.json --reader "$1" -I 200ms "${events[@]:0:6}"
    set_online 1
    save_scrape "$1-online" 3
    set_online 0
    save_scrape "$1-offline" 2
    set_online 1
    save_scrape "$1-back" 3
    kill -STOP "${daemon:?}" && set_online 0 && set_online 1 && kill -CONT "$daemon"
    save_scrape "$1-off-and-on" 3
    save_scrape "$1-later" 3
    stop_daemon
    set_online 0
}

# A metric whose one group needs six of the seven counters, until perf pins three.
echo '{"metrics": [], "interval": "200ms", "window": "1s",
       "define": [{"MetricName": "wide", "MetricExpr": "cycles + instructions + r23 + r24 + r3c + cycles:k"}]}' >wide.json
mkfifo /tmp/pinned /tmp/unpin

crowd() {
    local perf
    start_daemon "$1-crowded" "$build/perfstatd" --config wide.json --reader "$1"
    save_scrape "$1-crowded-before" 1
    perf stat -a -e '{cycles,cycles,cycles}:D' -o perf.log -- sh -c 'echo >/tmp/pinned; cat /tmp/unpin' &
    perf=$!
    cat /tmp/pinned
    save_scrape "$1-crowded-during" 25
    save_scrape "$1-crowded-after" 5
    echo >/tmp/unpin
    wait "$perf"
    stop_daemon
}

set_online 0
for reader in bpf syscall; do
    multiplex $reader
    plug $reader
    crowd $reader
done

# Debian's kernel starts with perf_event_paranoid=3.
start_daemon perfmon setpriv --reuid=nobody --regid=nogroup --clear-groups \
    --inh-caps=+perfmon --ambient-caps=+perfmon "$build/perfstatd"
save_scrape perfmon
stop_daemon

# Reading counters from user space is off until the sysctl allows it.
"$build/perfstatctl" doctor --json >doctor-closed.log
echo 1 >/proc/sys/kernel/perf_user_access
"$build/perfstatctl" doctor --json >doctor-open.log
perf stat -a -e '{cycles,cycles,cycles}:D' -o perf.log -- "$build/perfstatctl" doctor --json >doctor-crowded.log
