# shellcheck shell=bash disable=SC2154 # the test sets $build and $commands
# Runs in the x86 guest, for test_guest_sharing.py: perf counts one short command after another, beside the daemon.

stop_nmi_watchdog
start_daemon perfstatd "$build/perfstatd"
group='{cycles,instructions,branches,branch-misses,r1b1,r2b1}' # it fits beside none of the daemon's
for ((i = 0; i < commands; i++)); do
    perf stat -x , --append -o commands.log -e "$group" -- busybox true
done
stop_daemon
