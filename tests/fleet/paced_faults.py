"""paced_faults.py N: causes N page faults a second until it is killed, and catches up when it was held back."""
import itertools
import mmap
import sys
import time

STEPS = 50  # a second

size = int(sys.argv[1]) // STEPS * mmap.PAGESIZE
memory, start = mmap.mmap(-1, size, mmap.MAP_PRIVATE), time.monotonic()
memory.madvise(mmap.MADV_NOHUGEPAGE)
for step in itertools.count():
    time.sleep(max(0, start + step / STEPS - time.monotonic()))
    memory.madvise(mmap.MADV_DONTNEED)
    memory[::mmap.PAGESIZE] = bytes(size // mmap.PAGESIZE)
