# shellcheck shell=bash disable=SC2154 # the test sets $build and $model
# Runs in the x86 guest, for test_x86_guest.py. CPUs 0 and 1 are the threads of the first core.

cpus=/sys/devices/system/cpu
spinners=()

# spin CPU [CGROUP]
spin() {
    (
        [[ -z ${2-} ]] || echo "$BASHPID" >"/sys/fs/cgroup/$2/cgroup.procs"
        exec taskset -c "$1" sh -c 'while :; do :; done'
    ) &
    spinners+=($!)
}

stop_spinning() {
    kill "${spinners[@]}"
    wait "${spinners[@]}" || true
    spinners=()
}

"$build/perfstatctl" doctor --json >doctor.jsonl || true

# The default settings, but for the reader. Alder Lake's CPU 2 is its E-core.
for reader in bpf syscall; do
    echo "{\"reader\": \"$reader\"}" >"$reader.json"
    spin 0
    if [[ $model == alderlake ]]; then spin 2; else spin 1; fi
    start_daemon "$reader" "$build/perfstatd" --config "$reader.json"
    sleep 4
    save_scrape "$reader" 1
    stop_daemon
    stop_spinning
done

# One busy thread, whose sibling is idle: as a cgroup, as a process and as a CPU.
mkdir /sys/fs/cgroup/test
spin 1 test
for reader in auto syscall; do
    # With events of its own, a cgroup would take turns with the host at the top-down register, and its shares lag.
    [[ $reader == auto ]] && for_host=Essentials || for_host=ipc
    echo "{\"metrics\": \"$for_host\", \"cgroups\": {\"match\": \"/test\", \"metrics\": \"Essentials\"}}" >cgroups.json
    start_daemon "cgroups-$reader" "$build/perfstatd" --config cgroups.json -I 1s --reader "$reader"
    sleep 2
    save_scrape "cgroups-$reader" 1
    stop_daemon
done
"$build/perfstatctl" stat --json -I 3s --count 1 -p "${spinners[0]}" >process.jsonl
"$build/perfstatctl" stat --json -I 3s --count 1 -C 1 --scopes system >cpu.jsonl

if [[ $model == amdzen4 ]]; then
    echo '{"metrics": [], "ibs": {"op": true, "fetch": true}}' >ibs.json
    start_daemon ibs "$build/perfstatd" --config ibs.json -I 1s
    save_scrape ibs 3
    stop_daemon
fi

# The second socket's uncore PMUs are reached through CPU 2.
start_daemon hotplug "$build/perfstatd" -I 500ms --window 1s --scopes system,socket,cpu
save_scrape online 1
has_planned() { (($(grep -c 'online CPUs are now' hotplug.log) >= $1)); } # samples go on meanwhile
echo 0 >$cpus/cpu2/online
eventually has_planned 1
save_scrape offline 5
echo 1 >$cpus/cpu2/online
eventually has_planned 2
spin 2
save_scrape back 5
stop_daemon
stop_spinning
