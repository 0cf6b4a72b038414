# shellcheck shell=bash
# Runs in the guest, for test_guest_service.py. It has three CPUs, and the last is kept for a known load.

# record NAME COMMAND...: leaves the output in NAME.log and the exit status in NAME.status.
record() {
    local status=0
    "${@:2}" >"$1.log" 2>&1 || status=$?
    echo "$status" >"$1.status"
}

# step NAME COMMAND...: also saves a scrape from just after the command, and one from two samples later.
step() {
    record "$@"
    eventually scrape >"$1-done.prom"
    wait_for_sample $(($(samples_in <"$1-done.prom") + 2))
    scrape >"$1-later.prom"
}

main_pid() { systemctl show --value -p MainPID perfstatd; }
web_pid() { pgrep -P "$(main_pid)"; }
set_online() { echo "$1" >/sys/devices/system/cpu/cpu1/online; }
set_window() { echo "{\"window\": \"$1\"}" >/etc/perfstatd/conf.d/window.json; }
as_nobody() { setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"; }
as_member() { setpriv --reuid=nobody --regid=nogroup --groups=perfstatd "$@"; }
call() { "$1" busctl call org.perfstatd.Daemon1 /org/perfstatd/Daemon1 org.perfstatd.Daemon1 "$2"; }
events_held_by() { find "/proc/$1/fd" -lname '*perf_event*' | wc -l; }
# A kprobe for BPF is a perf event too, and takes no counter.
probes_held_by() { cat "/proc/$1/fdinfo/"* 2>/dev/null | grep -c '^link_type:.perf$' || true; }
nobody_holds_counters() { (($(events_held_by 1) + $(events_held_by "$(main_pid)") == $(probes_held_by "$(main_pid)"))); }
runs_instead_of() { [[ $(main_pid) != "$1" ]] && systemctl is-active --quiet perfstatd; }

scraper() {
    local n=10000
    until [[ -e /tmp/enough ]]; do
        if scrape >/tmp/scrape; then mv /tmp/scrape "/tmp/scrapes/$((n++)).prom"; fi
        sleep 0.2
    done
}

# Steady work with naps between: the emulator skips idle time, and takes long over busy time.
keep_busy() {
    echo >/tmp/busy
    until [[ -e /tmp/rest ]]; do
        for _ in {1..300}; do :; done
        kill -0 0
        read -r -t 0.02 <>/tmp/silent || true
    done
}

# beside_perf NAME COMMAND...: a step during which CPU 2 is busy, and perf counts there too. That CPU is idle
# before and after, so it does not matter that perf and the daemon read their counters at different moments.
beside_perf() {
    local perf load
    perf stat -C 2 -e cycles:u,syscalls:sys_enter_kill -x , -o "$1-perf.log" -- \
        sh -c 'echo >/tmp/counting; cat /tmp/release' &
    perf=$!
    cat /tmp/counting
    save_scrape "$1-idle-before" 2
    systemd-run --quiet --scope --slice=load -p AllowedCPUs=2 bash -c "$(declare -f keep_busy); keep_busy" &
    load=$!
    cat /tmp/busy
    step "$@"
    touch /tmp/rest
    wait "$load"
    rm /tmp/rest
    save_scrape "$1-idle-after" 2
    echo >/tmp/release
    wait "$perf"
}

crash() {
    local pid
    pid=$(main_pid)
    kill -9 "$pid"
    eventually runs_instead_of "$pid"
}

kill_web() {
    kill -9 "$(web_pid)"
    eventually scrape >/dev/null
}

restart_with_typo() {
    set_window soon
    if systemctl restart perfstatd; then return 1; fi
    set_window 1s
    systemctl start perfstatd
}

restart_bus() {
    systemctl restart dbus && eventually perfstatctl status --json 2>/dev/null
}

pause_for_a_while() {
    perfstatctl pause
    record counters-freed eventually nobody_holds_counters
    scrape >paused.prom
    systemctl show --value -p StatusText perfstatd >paused-status.log
    perfstatctl resume
}

# While it is stopped, the daemon cannot take a sample.
off_and_on_between_samples() {
    local pid
    pid=$(main_pid)
    kill -STOP "$pid" && set_online 0 && set_online 1 && kill -CONT "$pid"
}

# An affinity would not do: perf moves to the CPU that it reads, and would count itself.
confine_system_to() {
    systemctl set-property --runtime init.scope AllowedCPUs="$1"
    systemctl set-property --runtime system.slice AllowedCPUs="$1"
}

confine_system_to 0,1
mkdir /tmp/scrapes
mkfifo -m 666 /tmp/{counting,busy,release,silent}

install_service
echo '{"interval": "1s", "window": "1s", "scopes": ["system", "socket", "cpu"],
       "define": [{"MetricName": "cycle_rate", "MetricExpr": "cycles / duration_time", "ScaleUnit": "1e-9GHz"}],
       "events": ["cycles", "cycles:u", "syscalls:sys_enter_kill"]}' >/etc/perfstatd/conf.d/test.json

cp /proc/sys/kernel/perf_event_paranoid paranoid.log
systemctl start perfstatd
scraper &
scraping=$!
step start perfstatctl status --json
cat "/proc/$(main_pid)/status" >process-at-3.log
cat "/proc/$(web_pid)/status" >web-process.log
readlink "/proc/$(web_pid)/fd/"* >web-descriptors.log || true # the scraper's may be closing

set_window 2s
beside_perf reload systemctl reload perfstatd

set_window soon
step bad-reload systemctl reload perfstatd
record bad-reload-status systemctl status --no-pager --full perfstatd
record bad-ctl-reload perfstatctl reload
set_window 1s
step good-reload perfstatctl reload

beside_perf restart systemctl restart perfstatd
beside_perf kill crash
beside_perf kill-web kill_web
step bus-restart restart_bus
step typo-restart restart_with_typo
step pause pause_for_a_while
step pause-command perfstatctl pause -- perf record -a -o /tmp/perf.data true

step offline set_online 0
step restart-offline systemctl restart perfstatd
step online set_online 1
step off-and-on off_and_on_between_samples

record nobody-status as_nobody perfstatctl status --json
record nobody-get as_nobody perfstatctl get cycle_rate
step nobody-reset call as_nobody Reset
for command in reset reload pause resume; do
    record "nobody-ctl-$command" as_nobody perfstatctl "$command"
done

echo 2 >/proc/sys/kernel/perf_event_paranoid
step restart-at-2 systemctl restart perfstatd
cat "/proc/$(main_pid)/status" >process-at-2.log
step reopen-at-2 perfstatctl pause -- true

touch /tmp/enough
wait "$scraping"
cp -r /tmp/scrapes .
step member-reset call as_member Reset
journal -o json -t perfstatd >entries.log

systemctl stop perfstatd
systemctl start perfstatd.socket
record before-activation systemctl is-active perfstatd
step activation scrape
step activated-restart systemctl restart perfstatd

# Another user's process, on one CPU, is watched from inside the sandbox while another CPU comes and goes.
setpriv --reuid=nobody --regid=nogroup --clear-groups taskset -c 0 bash -c "$(declare -f keep_busy); keep_busy" &
watched=$!
cat /tmp/busy
step watch perfstatctl watch "$watched"
record watched-thread perfstatctl get effective_frequency --json --thread "$watched" --cpu 0
step watch-offline set_online 0
step watch-online set_online 1
kill "$watched"
confine_system_to 0-2
