# shellcheck shell=bash disable=SC2154 # the test sets $build
# Runs in the x86 guest, for test_guest_waits.py. The kernel is made preemptible, as many distributions' are.

mountpoint -q /sys/kernel/debug || mount -t debugfs debugfs /sys/kernel/debug
echo full >/sys/kernel/debug/sched/preempt
mkdir /sys/fs/cgroup/dozer

taskset -c 1 "$build/tests/scenarios/stepped-load" /run/counter 1 sleep=100 &
dozer=$!
chrt --fifo 1 taskset -c 1 "$build/tests/scenarios/stepped-load" /run/counter 1 sleep=1000 spin=3000 &
rival=$!
trap 'kill -KILL $dozer $rival; wait; rmdir /sys/fs/cgroup/dozer; echo voluntary >/sys/kernel/debug/sched/preempt' EXIT

note_waiting() {
    kill -STOP $dozer
    while grep -q running /proc/$dozer/syscall || ! grep -q stopped /proc/$dozer/status; do sleep 0.1; done
    cut -d ' ' -f 2 /proc/$dozer/schedstat >>books.log
}

echo $dozer >/sys/fs/cgroup/dozer/cgroup.procs
stat -c %i /sys/fs/cgroup/dozer >books.log
note_waiting
touch sums.log
# shellcheck disable=SC2094 # its first line says that the program is loaded
{
    until [[ -s sums.log ]]; do sleep 0.1; done
    kill -CONT $dozer
    sleep 2
    note_waiting
    echo
} | "$build/tests/bench/wait-sums" >>sums.log
