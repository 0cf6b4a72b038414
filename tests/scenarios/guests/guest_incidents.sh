# shellcheck shell=bash disable=SC2154 # the test sets $build, $tests and $incidents
# Runs in the x86 guest, for test_guest_incidents.py. Its disk is a loop device over memory.

echo +cpu +io +memory >/sys/fs/cgroup/cgroup.subtree_control
head -c 12M /dev/zero >/run/disk
disk=$(losetup --find --show /run/disk)
trap 'losetup --detach "$disk"' EXIT

read -r -a names <<<"$incidents"
PYTHONPATH=$tests /usr/bin/python3 -B -m harness.incidents "$build" "$disk" "${names[@]}" >incidents.log
