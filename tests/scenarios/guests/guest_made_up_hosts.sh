# shellcheck shell=bash disable=SC2154 # the test sets $build, $load, $steps and $cgroups
# Runs in a guest, for test_guest_waiting.py.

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
