# shellcheck shell=bash disable=SC2154 # the test sets $build
# Runs in the arm64 guest, which has only a shell's tools, for test_guest_incidents.py.

top=/sys/fs/cgroup/sleeps
mkdir -p $top/{holder,locked,reader,writer,sleeper}
mkfifo /run/pipe

# run CGROUP COMMAND
run() { (echo "$BASHPID" >"$top/$1/cgroup.procs" && exec sh -c "$2") & }

run holder 'exec flock /run/file sleep 1000'
eventually grep -q FLOCK /proc/locks
run locked 'exec flock /run/file true'
run reader 'exec </run/pipe; while dd bs=4096 count=1 of=/dev/null status=none; do sleep 0.05; done'
run writer 'exec cat /dev/zero >/run/pipe'
run sleeper 'exec sleep 1000'
sleep 1

for name in locked writer sleeper; do
    "$build/perfstatctl" why --json --for 1s --cgroup /sleeps/$name >$name.log
done
echo 1 >$top/cgroup.kill
wait
