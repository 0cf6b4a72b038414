# shellcheck shell=bash disable=SC2154 # guest.py sets $package
# Functions for a script that guest.py runs. The working folder is shared with the test.

# Emulated, curl takes long to load its libraries.
scrape() { busybox wget -q -O - http://127.0.0.1:10370/metrics 2>/dev/null; }

samples_in() { awk '$1 == "perfstatd_samples_total" { n = $2 } END { print n + 0 }'; }

samples() { scrape | samples_in || true; }

# eventually COMMAND...: repeats the command until it succeeds, for a minute at most.
eventually() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.2
    done
}

# The guest's time limit ends a wait that would never end.
wait_for_sample() {
    until (($(samples) >= $1)); do
        [[ -d /proc/${daemon-} ]] || { cat "$daemon_log" >&2; return 1; }
        sleep 0.5
    done
}

# start_daemon NAME COMMAND...: logs to NAME.log, and returns after the first sample.
start_daemon() {
    daemon_log=$1.log
    "${@:2}" --bus none 2>"$daemon_log" &
    daemon=$!
    wait_for_sample 1
}

# save_scrape NAME [SAMPLES]: writes NAME.prom, after that many more samples.
save_scrape() {
    wait_for_sample $(($(samples) + ${2:-0}))
    scrape >"$1.prom"
}

stop_daemon() {
    kill "$daemon"
    wait "$daemon" || { cat "$daemon_log" >&2; return 1; }
    unset daemon
}

# install_service: as the Debian package would, in the arm64 guest. It is stopped when the script ends.
install_service() {
    installed_at=$EPOCHREALTIME
    trap remove_service EXIT
    tar -C "$package" -c . | tar -C / -x --keep-directory-symlink --no-overwrite-dir --no-same-owner
    mkdir -p /etc/perfstatd/conf.d
    systemd-sysusers
    systemctl daemon-reload
    systemctl reload dbus
}

journal() { journalctl --no-pager --since "@$installed_at" "$@"; }

remove_service() {
    journal -u perfstatd
    systemctl stop perfstatd.socket perfstatd.service
    rm -r /etc/perfstatd
}

# The watchdog's counter would keep some groups from ever running.
stop_nmi_watchdog() { echo 0 >/proc/sys/kernel/nmi_watchdog; }

# count_interrupts NAME WAIT SECONDS: writes NAME.log with each CPU's interrupts a second, from WAIT seconds on. No
# process starts meanwhile, which would be a lot of work for an emulated CPU.
count_interrupts() {
    local before after
    [[ -p /run/never ]] || mkfifo /run/never
    read -r -t "$2" <>/run/never || true
    read -r -N 100000 before </proc/interrupts || true
    read -r -t "$3" <>/run/never || true
    read -r -N 100000 after </proc/interrupts || true
    printf %s "$before" "$after" | awk -v seconds="$3" '
        /CPU0/ { cpus = NF; sign = sign ? 1 : -1; next }
        { for (cpu = 0; cpu < cpus; cpu++) sum[cpu] += sign * $(cpu + 2) }
        END { for (cpu = 0; cpu < cpus; cpu++) print sum[cpu] / seconds }' >"$1.log"
}

# make_slow_disk NAME MEGABYTES: /dev/NAME in the x86 guest. It takes 2 ms for a request, one at a time, and no CPU meanwhile.
make_slow_disk() {
    local setting folder=/sys/kernel/config/nullb/$1
    [[ ! -e /dev/$1 ]] || return 0
    mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
    mkdir "$folder"
    for setting in "size=$2" memory_backed=1 irqmode=2 completion_nsec=2000000 hw_queue_depth=1 power=1; do
        echo "${setting#*=}" >"$folder/${setting%=*}"
    done
}
