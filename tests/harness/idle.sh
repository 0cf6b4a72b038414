# shellcheck shell=bash disable=SC2154 # idle.py sets $build, $tools, $settings, $events and $seconds
# Runs in either guest, for idle.py: the interrupts of an idle machine beside each tool.

# The shell's own work then keeps only CPU 0 awake. The tools may run anywhere.
taskset -p -c 0 $$ >/dev/null
anywhere=(taskset -c "0-$(($(nproc --all) - 1))")
echo "$settings" >idle.json

for tool in $tools; do
    case $tool in
    perfstatd) "${anywhere[@]}" "$build/perfstatd" --config idle.json --bus none 2>perfstatd.log & ;;
    perf) "${anywhere[@]}" perf stat -a -I 5000 -o perf.log -e "$events" & ;;
    none) sleep infinity & ;;
    esac
    pid=$!
    [[ $tool != perfstatd ]] || eventually grep -q serving perfstatd.log
    [[ $tool != perf ]] || eventually grep -qs counts perf.log
    # To perfstatd, a CPU stays busy for up to 12 s after steady work.
    [[ $tool == perfstatd ]] && settling=14 || settling=3
    count_interrupts "idle-$tool" "$settling" "$seconds"
    [[ $tool != perfstatd ]] || scrape >idle.prom
    kill "$pid"
    wait "$pid" || true
done
