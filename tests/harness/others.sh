# shellcheck shell=bash disable=SC2154 # the caller sets $build, $model and $tools
# Runs in the x86 guest, for others.py: what tools that count a command get beside each tool that counts the host.

stop_nmi_watchdog
loop=(taskset -c 1 "$build/tests/bench/periodic-load" 1000 100 2)
# The daemon gives way in random stretches, so a short command's share is a matter of luck.
long=("${loop[@]::${#loop[@]}-1}" 8)
topdown=(-M TopdownL1)
[[ $model != amdzen4 ]] || topdown=(-e '{r1000001a0,r1000060a0,r100001ea0,r7aa,rc1,r76}') # perf 6.1 has no such metrics
[[ $model != alderlake ]] || topdown=(-e '{cpu_core/slots/,cpu_core/topdown-retiring/,cpu_core/topdown-be-bound/}')

for tool in $tools; do
    case $tool in
    perfstatd) start_daemon others "$build/perfstatd" && pid=$daemon ;;
    perf) perf stat -a -I 5000 -o /dev/null "${topdown[@]}" -e cycles,instructions,branches,branch-misses & pid=$! ;;
    none) sleep infinity & pid=$! ;;
    esac
    if [[ $tool == perfstatd ]]; then job=("${long[@]}"); else job=("${loop[@]}"); fi
    perf stat -x , -o "$tool-plain.log" -- "${job[@]}"
    perf stat -x , -o "$tool-topdown.log" "${topdown[@]}" -- "${job[@]}"
    perf stat -x , -o "$tool-group.log" -e '{cycles,instructions,branches,branch-misses}' -- "${job[@]}"
    perf record -q -B -N -c 10000000 -e cycles:u -o /run/perf.data -- "${long[@]}"
    perf script -i /run/perf.data -F period | wc -l >"$tool-record.log"
    "$build/perfstatctl" stat --json -o "$tool-stat.jsonl" -- "${loop[@]}"
    if [[ $tool == perfstatd ]]; then
        "$build/perfstatctl" doctor --json >doctor.jsonl || true
        is_alone() { scrape | grep -qx 'perfstatd_sharing_counters 0'; }
        eventually is_alone
    fi
    kill "$pid"
    wait "$pid" || true
done
