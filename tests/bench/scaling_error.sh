# shellcheck shell=bash disable=SC2154 # scaling_error.py sets $build, $events and $loads
# Runs in the x86 guest: each CPU from 1 on has a load of its own, and each tool counts for 60 s.

stop_nmi_watchdog
taskset -p -c 0 $$ >/dev/null
cpu=0
for load in $loads; do
    cpu=$((cpu + 1))
    taskset -c $cpu "$build/tests/bench/periodic-load" "${load%:*}" "${load#*:}" 600 &
done

perf stat -a -A -x ';' -o perf.log -e "$events" sleep 60
start_daemon perfstatd "$build/perfstatd" -M page_faults_per_second -e "$events" --scopes cpu
scrape >before.prom
sleep 60
scrape >after.prom
stop_daemon
