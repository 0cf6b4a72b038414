# shellcheck shell=bash disable=SC2154 # the test sets $build
# Runs in a guest, for test_guest_waiting.py: two busy threads of one cgroup on each CPU.

mkdir /sys/fs/cgroup/test
n_cpus=$(nproc)
for ((n = 0; n < 2 * n_cpus; n++)); do
    (echo "$BASHPID" >/sys/fs/cgroup/test/cgroup.procs && exec taskset -c $((n / 2)) sh -c 'while :; do :; done') &
done
echo '{"reader": "syscall"}' >settings.json
nice -n -20 "$build/perfstatctl" why --json --config settings.json --cgroup /test >why.log
