# shellcheck shell=bash disable=SC2154 # the test sets $build, $load, $steps, $cgroups and $feature
# Runs in a guest, for test_guest_waiting.py.

mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
trap 'echo DELAY_DEQUEUE >/sys/kernel/debug/sched/features' EXIT
echo "$feature" >/sys/kernel/debug/sched/features

# The kernel patches its code when a tracepoint gets its first user, and emulated CPUs seem to go on with the old
# code at times. So sched_switch keeps one from the first seed on.
mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing
echo 0 >/sys/kernel/tracing/tracing_on
echo 1 >/sys/kernel/tracing/events/sched/sched_switch/enable

top=/sys/fs/cgroup/test
mkdir $top
echo +cpu >$top/../cgroup.subtree_control
read -r -a names <<<"$cgroups"
mkdir "${names[@]/#/$top/}"
for name in "${names[@]}"; do
    echo +cpu >"$top/$name/../cgroup.subtree_control"
done

echo '{"waiting": true, "interval": "500ms", "cpus": "all", "metrics": ["page_faults_per_second"],
       "cgroups": {"match": ["/test", "/test/*", "/test/*/**"]}}' >settings.json
start_daemon daemon "$build/perfstatd" --config settings.json
printf %s "$steps" | "$load" $top $top >books.log
save_scrape last 2
stop_daemon
