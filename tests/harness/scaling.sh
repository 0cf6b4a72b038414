# shellcheck shell=bash disable=SC2154 # scaling.py sets $build, $tool, $options, $loads and the rest
# Runs in the x86 guest, for scaling.py. A line of $loads is a CPU, a cgroup, and the arguments of periodic-load.

[[ $keeps_watchdog == True ]] || stop_nmi_watchdog
taskset -p -c 0 $$ >/dev/null
read -r -a options <<<"$options"

# The loads begin when the holder is gone, so that each first burst finds its CPU quiet.
start=/run/start-$BASHPID
mkfifo "$start"
sleep infinity >"$start" &
holder=$!

while read -r cpu cgroup period percent rest; do
    mkdir -p "/sys/fs/cgroup/test/$cgroup"
    (
        echo "$BASHPID" >"/sys/fs/cgroup/test/$cgroup/cgroup.procs"
        taskset -p -c "$cpu" "$BASHPID" >/dev/null
        # shellcheck disable=SC2086 # it is one word or two
        exec "$build/tests/bench/periodic-load" --wait "$period" "$percent" 3600 $rest <"$start"
    ) &
done <<<"$loads"

if [[ $tool == perf ]]; then
    perf stat -a -x ';' -o perf.log -I $((seconds * 1000)) --interval-count "$spans" "${options[@]}" &
    sleep 2
    kill "$holder"
    wait $!
else
    echo '{"cgroups": {"match": ["/test/*"]}}' >cgroups.json
    start_daemon perfstatd "$build/perfstatd" --config cgroups.json --scopes cpu "${options[@]}"
    sleep 2
    scrape >0.prom
    kill "$holder"
    for ((span = 1; span <= spans; span++)); do
        sleep "$seconds"
        scrape >$span.prom
    done
    stop_daemon
fi
