# shellcheck shell=bash
# Runs in the guest, for test_guest.py.

echo 0 >/sys/devices/system/cpu/cpu1/online

# Fifteen events that all count cycles, in five groups, and a pinned one that is never multiplexed.
cycles() { echo "armv8_pmuv3/event=0x11,name=c$1/"; }
events=(-e cycles:D)
for i in 1 4 7 10 13; do
    events+=(-e "{$(cycles $i),$(cycles $((i + 1))),$(cycles $((i + 2)))}")
done
echo '{"metrics": [], "interval": "1s", "window": "5s", "scopes": ["cpu"]}' >multiplexed.json
start_daemon multiplexed ./perfstatd --config multiplexed.json "${events[@]}"
save_scrape multiplexed-before
save_scrape multiplexed-after 5
stop_daemon

# A metric whose one group needs six of the seven counters, until perf pins three.
echo '{"metrics": [], "interval": "200ms", "window": "1s",
       "define": [{"MetricName": "wide", "MetricExpr": "cycles + instructions + r23 + r24 + r3c + cycles:k"}]}' >wide.json
start_daemon crowded ./perfstatd --config wide.json
save_scrape crowded-before 1
mkfifo /tmp/pinned /tmp/release
perf stat -a -e '{cycles,cycles,cycles}:D' -o perf.log -- sh -c 'echo >/tmp/pinned; cat /tmp/release' &
perf=$!
cat /tmp/pinned
save_scrape crowded-during 25
save_scrape crowded-after 5
echo >/tmp/release
wait "$perf"
stop_daemon

# Debian's kernel starts with perf_event_paranoid=3.
start_daemon perfmon setpriv --reuid=nobody --regid=nogroup --clear-groups \
    --inh-caps=+perfmon --ambient-caps=+perfmon ./perfstatd
save_scrape perfmon
stop_daemon
