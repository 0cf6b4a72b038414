"""open_group.py TYPE:CONFIG:CONFIG1...: prints whether the kernel takes these events as one group on CPU 0."""
import ctypes
import struct
import sys

PERF_EVENT_OPEN, ATTR_SIZE = 298, 64  # on x86-64, where simhost runs


def fits(events):
    leader = -1
    for kind, config, config1 in events:
        attr = struct.pack("IIQ40xQ", kind, ATTR_SIZE, config, config1)
        fd = ctypes.CDLL(None).syscall(PERF_EVENT_OPEN, attr, *map(ctypes.c_long, (-1, 0, leader, 0)))
        if fd < 0:
            return False
        leader = fd if leader < 0 else leader
    return True


if __name__ == "__main__":
    print("fits" if fits(map(int, word.split(":")) for word in sys.argv[1:]) else "refused")
