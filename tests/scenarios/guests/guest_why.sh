# shellcheck shell=bash disable=SC2154 # the test sets $build, $metrics and $events
# Runs in either guest, for test_guest_why.py. The loads are on CPU 1.

top=/sys/fs/cgroup/test
taskset -p -c 0 $$ >/dev/null
mkdir -p $top/{service,neighbour}
echo +cpu >$top/../cgroup.subtree_control
echo +cpu >$top/cgroup.subtree_control

"$build/perfstatctl" capture -o host.json
"$build/perfstatctl" plan --json -M "$metrics" -e "$events" >plan.log

# run CGROUP COMMAND...
run() { (echo "$BASHPID" >"$top/$1/cgroup.procs" && exec taskset -c 1 "${@:2}") & }
why() { "$build/perfstatctl" why --json --cgroup /test/service >"$1.log"; }

run service sh -c 'while :; do :; done'
service=$!
why alone
run neighbour sh -c 'while :; do :; done'
why neighbour
kill $! $service
wait $! $service || true

# The load starts under its quota, and `why` is asked once the kernel's books show that it bites.
echo 20000 >$top/service/cpu.max
run service sh -c 'while :; do :; done'
eventually grep -q '^nr_throttled [1-9]' $top/service/cpu.stat
why quota
echo max >$top/service/cpu.max
kill $!

run service dd if=/dev/urandom of=/dev/null bs=1M
why kernel
kill $!
