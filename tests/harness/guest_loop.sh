# shellcheck shell=bash
# Runs in a guest, for guest.py: takes the jobs in the folders 1, 2, 3 and so on, as they appear.

export PATH=/usr/sbin:/usr/bin:/run
set -m # each job is a process group
uname -r >release.log

declare -A sysctls
for file in /proc/sys/kernel/{perf_event_paranoid,perf_user_access,nmi_watchdog}; do
    [[ ! -e $file ]] || sysctls[$file]=$(<"$file")
done

# Undoes what a job has changed, also if it failed halfway. Jobs make their cgroups below /test.
restore() {
    local file
    for file in /sys/devices/system/cpu/cpu*/online; do
        echo 1 >"$file"
    done
    for file in "${!sysctls[@]}"; do
        [[ $(<"$file") == "${sysctls[$file]}" ]] || echo "${sysctls[$file]}" >"$file"
    done
    while [[ -d /sys/fs/cgroup/test ]]; do
        find /sys/fs/cgroup/test -depth -type d -delete || sleep 0.2
    done
}

for ((job = 1; ; job++)); do
    until [[ -d $job ]]; do sleep 0.2; done
    (cd $job && exec bash -euo pipefail job.sh >job.log 2>&1) &
    wait $!
    echo $? >status
    kill -KILL -- -$! 2>/dev/null
    restore
    sync
    mv status $job/job.status
done
