# shellcheck shell=bash disable=SC2154 # the test sets $build, $tests and $incidents
# Runs in the x86 guest, for test_guest_incidents.py.

echo +cpu +io +memory >/sys/fs/cgroup/cgroup.subtree_control
make_slow_disk slow 12
make_slow_disk large 200

read -r -a names <<<"$incidents"
PYTHONPATH=$tests /usr/bin/python3 -B -m harness.incidents "$build" /dev/slow "${names[@]}" >incidents.log
