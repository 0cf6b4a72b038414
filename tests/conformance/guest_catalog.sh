# shellcheck shell=bash disable=SC2154 # the test sets $build
# Runs in the guest, for test_guest_catalog.py.

start_daemon arm "$build/perfstatd" --catalog ../catalog -M frontend_stalled_cycles -e cycles \
    -I 1s --scopes system,node,socket,die,core,cpu
save_scrape arm 1
stop_daemon

for cpu in /sys/devices/system/cpu/cpu[0-9]*; do
    node=("$cpu"/node*)
    echo "${cpu##*cpu} $(<"$cpu/topology/physical_package_id") $(<"$cpu/topology/core_id") ${node[0]##*node}"
done >topology
