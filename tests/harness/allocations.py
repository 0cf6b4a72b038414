"""What a program asks of the heap: scenarios/count_allocations.c."""
import struct


class Allocations:
    """A daemon that is started `under` this has its allocations counted. It must not have a sanitizer."""

    def __init__(self, build, file):
        self.file = file
        file.write_bytes(bytes(16))
        library = build.folder / "tests/scenarios/libcount-allocations.so"
        self.under = ["env", f"LD_PRELOAD={library}", f"ALLOCATION_COUNT={file}"]

    def count(self):
        return struct.unpack("QQ", self.file.read_bytes())[0]

    def bytes_in_use(self):
        return struct.unpack("QQ", self.file.read_bytes())[1]
