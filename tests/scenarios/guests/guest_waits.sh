# shellcheck shell=bash disable=SC2154 # the test sets $build
# Runs in the x86 guest, for test_guest_waits.py.

"$build/tests/bench/moved-sleeper" 1 0 >sleeper.log
