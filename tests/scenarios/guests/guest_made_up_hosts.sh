# shellcheck shell=bash disable=SC2154 # the test sets $build, $load, $steps, $cgroups and $feature
# Runs in a guest, for test_guest_waiting.py.

mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
echo "$feature" >/sys/kernel/debug/sched/features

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
echo DELAY_DEQUEUE >/sys/kernel/debug/sched/features
