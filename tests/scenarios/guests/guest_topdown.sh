# shellcheck shell=bash disable=SC2154 # the test sets $build
# Runs in the x86 guest, for test_guest_sharing.py: top-down on CPU 1, at a quarter of the time, while the load changes.

stop_nmi_watchdog
taskset -p -c 0 $$ >/dev/null
filler() { echo "{r${1}1b1,r${1}2b1,r${1}3b1,r${1}4b1,r${1}5b1,r${1}6b1,r${1}7b1,r${1}8b1}"; }
# shellcheck disable=SC2016 # the inner shell expands these
taskset -c 1 sh -c '"$0" 1000 100 6; "$0" 1000 100 7 kernel; "$0" 1000 100 4' "$build/tests/bench/periodic-load" &
"$build/perfstatctl" stat --json -C 1 --scopes system -I 5s --count 3 -M topdown_retiring,topdown_frontend_bound \
    -e "instructions:D,cycles:D,$(filler 1),$(filler 2),$(filler 3),$(filler 4),$(filler 5),$(filler 6),$(filler 7)" >topdown.jsonl
wait
