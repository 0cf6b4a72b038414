# shellcheck shell=bash disable=SC2154 # the test sets $build
# Runs in the arm64 guest, for test_guest_incidents.py: the walk-through of docs/guides/why.md.

trap 'systemctl stop demo; rm /var/tmp/demo' EXIT
systemd-run --unit=demo -p 'IOWriteIOPSMax=/var/tmp 50' dd if=/dev/zero of=/var/tmp/demo bs=4k count=100000 oflag=direct
"$build/perfstatctl" why >host.log
