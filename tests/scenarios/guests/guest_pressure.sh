# shellcheck shell=bash disable=SC2154 # the test sets $build
# Runs in the x86 guest, for test_guest_incidents.py.

echo +io +memory >/sys/fs/cgroup/cgroup.subtree_control
make_slow_disk slow 12
echo '{"reader": "syscall"}' >without-bpf.json

# ask NAME STEP: about a cgroup that is too small for the disk's pages.
ask() {
    local cgroup=/sys/fs/cgroup/$1 load
    mkdir "$cgroup"
    echo 6M >"$cgroup/memory.max"
    (echo $BASHPID >"$cgroup/cgroup.procs" && exec "$build/tests/scenarios/stepped-load" /run/counter 1 "$2") &
    load=$!
    [[ $2 != touch=* ]] || eventually grep -q "^max [1-9]" "$cgroup/memory.events"
    sleep 2
    "$build/perfstatctl" why --config without-bpf.json --json --for 2s --cgroup "/$1" >"$1.log"
    kill $load
    wait $load || true
    rmdir "$cgroup"
}

ask thrashing touch=/dev/slow
ask reading read=/dev/slow
