"""AMD IBS on a Simhost: the kernel's side of the rings, made-up samples, and the series that they should give."""
import collections
import mmap
import struct

from . import wait_for

OP, FETCH = "ibs_op", "ibs_fetch"
BOTH = {"op": True, "fetch": True}
BOUNDS = [4, 8, 16, 32, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096, 16384, "+Inf"]
COUNTERS = ["samples", "lost_samples", "invalid_samples", "throttles"]
LOST, THROTTLE, UNTHROTTLE, SAMPLE = 2, 5, 6, 9
ZEN4_EXTENSIONS = 1 << 11
ENABLED_AND_VALID = {OP: 3 << 17, FETCH: 3 << 48}
ADDRESS = 0x7A5C_3E91_0000  # every made-up address is within 64 KiB of this

Cpu = collections.namedtuple("Cpu", "family model")
ZEN2, ZEN3_WITH_ERRATA, ZEN3, ZEN4 = Cpu(0x17, 0x31), Cpu(0x19, 0x01), Cpu(0x19, 0x21), Cpu(0x19, 0x11)


def record(kind, body):
    return struct.pack("<IHH", kind, 0, 8 + len(body)) + body


class Sample(collections.namedtuple("Sample", "pmu period caps registers")):
    def __bytes__(self):
        n = len(self.registers)
        return record(SAMPLE, struct.pack(f"<QII{n}Q", self.period, 4 + 8 * n, self.caps, *self.registers))


def random_sample(random, pmu, cpu=ZEN4):
    """Every bit that has no part in the sample's validity is random, as leftovers in the registers are."""

    def address():
        return ADDRESS + random.getrandbits(16)

    def latency():
        on_an_edge = random.choice([0, 65534, *BOUNDS[:-1]]) + random.getrandbits(1)
        return random.choice([on_an_edge, random.getrandbits(random.randint(1, 16))])

    def noise(without=0):
        return random.getrandbits(64) & ~without

    if pmu == OP:
        uncached = (random.random() < 0.1) << 14
        data2 = noise(0xC0) | random.choice([0, 0, 0, 0, 1, 1, 2, 3]) << 6
        data3 = noise(0xFFFF_FFFF_0000_4000) | uncached | latency() << 32 | latency() << 48
        registers = [noise(), address(), noise(), data2, data3, address(), address(), address()]
    else:
        registers = [noise(0xFFFF << 32) | latency() << 32, address(), address(), noise(0xFFFF) | latency()]
    registers[0] |= ENABLED_AND_VALID[pmu]
    caps = 0x3FF | ZEN4_EXTENSIONS * (cpu == ZEN4)
    return Sample(pmu, 16 * random.randint(2**12, 2**28), caps, registers)


class Ring:
    """The ring of the event that is open now on this PMU and CPU."""

    ENABLED, HEAD, TAIL, OFFSET, SIZE = 24, 1024, 1032, 1040, 1048

    def __init__(self, host, pmu, cpu):
        with (host.state / f"ring-{pmu}-{cpu}").open("r+b") as file:
            self.memory = mmap.mmap(file.fileno(), 0)
        self.words = memoryview(self.memory).cast("Q")  # whose stores are whole, unlike struct's
        assert self[self.ENABLED], f"{pmu} is not sampling on CPU {cpu}"

    def __getitem__(self, offset):
        return self.words[offset // 8]

    def write(self, data):
        """Waits for room, where the kernel would lose the record."""
        head, start, size = self[self.HEAD], self[self.OFFSET], self[self.SIZE]
        wait_for("room in the ring", lambda: head + len(data) - self[self.TAIL] < size)
        at = head % size
        first, rest = data[: size - at], data[size - at :]
        self.memory[start + at : start + at + len(first)] = first
        self.memory[start : start + len(rest)] = rest
        self.words[self.HEAD // 8] = head + len(data)

    def wait_until_read(self):
        wait_for("the ring to be read", lambda: self[self.TAIL] == self[self.HEAD])


def bits(register, first, last=None):
    return register >> first & (2 << (last or first) - first) - 1


def load_source(data2, data3, zen4, errata):
    no_buffer = bits(data3, 16)
    distrusted = errata and (no_buffer or bits(data3, 21))  # erratum 1293
    code = 0 if distrusted else bits(data2, 0, 2) + 8 * zen4 * bits(data2, 6, 7)
    node = "remote" if bits(data2, 4) else "local"
    known = {2: ("peer_cache", "local"), 3: ("dram", node), 7: ("io", "unknown")}
    if zen4:
        known |= {1: ("ccx_cache", "local"), 5: ("peer_cache", "remote"), 6: ("persistent", node),
                  8: ("extension", node), 12: ("peer_agent", "unknown")}
    else:
        known |= {4: ("peer_cache", "remote")}

    if bits(data3, 14):
        return "io" if code == 7 else "uncached", "unknown"
    if not bits(data3, 7):
        return "l1", "local"
    if not bits(data3, 20) and not distrusted:
        return "l2", "local"
    return known.get(code, ("joined_miss" if no_buffer else "unknown", "unknown"))


def fetch_source(control, zen4, errata):
    if bits(control, 58):
        return "beyond_l2" if not zen4 else "memory" if bits(control, 61) else "l3"
    return "l1_or_l2" if errata else "l2" if bits(control, 51) else "l1"  # erratum 1238


class Feeder:
    """Writes records to a host's rings, and keeps in `expected` what /metrics should then say.

    It is written from the registers' layout, and shares nothing with the daemon's decoder.
    """

    def __init__(self, host, cpu=ZEN4, cores=1):
        self.host, self.cores, self.errata = host, cores, cpu.family == 0x19 and cpu.model < 0x10
        self.expected, self.rings = collections.Counter(), {}

    def write(self, pmu, cpu, data):
        if (pmu, cpu) not in self.rings:
            self.rings[pmu, cpu] = Ring(self.host, pmu, cpu)
        self.rings[pmu, cpu].write(data)

    def sample(self, cpu, sample):
        self.write(sample.pmu, cpu, bytes(sample))
        caps, wanted = sample.caps, ENABLED_AND_VALID[sample.pmu]
        length = 7 + bits(caps, 5) + bits(caps, 10) if sample.pmu == OP else 3 + bits(caps, 9)
        if len(sample.registers) != length or sample.registers[0] & wanted != wanted:
            self._add("invalid_samples_total", 1, cpu, pmu=sample.pmu)
        else:
            self._add("samples_total", 1, cpu, pmu=sample.pmu)
            (self._op if sample.pmu == OP else self._fetch)(cpu, sample, bits(caps, 11))

    def lose(self, pmu, cpu, samples):
        self.write(pmu, cpu, record(LOST, struct.pack("<QQ", 77, samples)))
        self._add("lost_samples_total", samples, cpu, pmu=pmu)

    def throttle(self, pmu, cpu):
        for kind in THROTTLE, UNTHROTTLE:
            self.write(pmu, cpu, record(kind, struct.pack("<QQQ", 123456789, 77, 77)))
        self._add("throttles_total", 1, cpu, pmu=pmu)

    def settle(self):
        """Waits until all is read, and lets go of the rings, which the daemon may then replace."""
        while self.rings:
            self.rings.popitem()[1].wait_until_read()

    def check(self, daemon):
        """Returns a scrape that shows all that was written, and nothing else."""
        self.settle()
        scrape = daemon.scrape_after(2)
        # The four counters of a PMU are served from the start.
        served = {key: value for key, value in ibs_series(scrape).items() if value or "pmu" not in dict(key[1:])}
        assert served == dict(self.expected)
        return scrape

    def _add(self, name, amount, cpu, **labels):
        labels["socket"] = str(cpu // self.cores % 2)
        self.expected[(f"perfstat_ibs_{name}", *sorted(labels.items()))] += amount

    def _observe(self, name, cycles, cpu, **labels):
        for bound in BOUNDS:
            inside = bound == "+Inf" or cycles <= bound
            self._add(f"{name}_latency_cycles_bucket", int(inside), cpu, le=float(bound), **labels)
        self._add(f"{name}_latency_cycles_count", 1, cpu, **labels)
        self._add(f"{name}_latency_cycles_sum", cycles, cpu, **labels)

    def _op(self, cpu, sample, zen4):
        data2, data3 = sample.registers[3:5]
        if bits(data3, 0):
            source, locality = load_source(data2, data3, zen4, self.errata)
            self._add("loads_total", sample.period, cpu, source=source, locality=locality)
            if bits(data3, 7) and not bits(data3, 14) and not bits(data3, 21):
                self._observe("load_miss", bits(data3, 32, 47), cpu, source=source, locality=locality)
        if bits(data3, 0, 1) and bits(data3, 2) and (bits(data3, 18) or not zen4):
            refill = "page_walk" if bits(data3, 3) else "l2_tlb"
            self._observe("tlb_refill", bits(data3, 48, 63), cpu, tlb="data", refill=refill)

    def _fetch(self, cpu, sample, zen4):
        control = sample.registers[0]
        if bits(control, 50):
            self._observe("fetch", bits(control, 32, 47), cpu, source=fetch_source(control, zen4, self.errata))
        if bits(control, 55) and bits(sample.caps, 9):
            refill = "page_walk" if bits(control, 56) else "l2_tlb"
            self._observe("tlb_refill", bits(sample.registers[3], 0, 15), cpu, tlb="instruction", refill=refill)


def ibs_series(scrape):
    """All that accumulates, by family and labels, with `le` as a number."""
    return {(name, *sorted((key, float(text) if key == "le" else text) for key, text in labels)): value
            for name, family in scrape.families.items() for labels, value in family.items()
            if name.startswith("perfstat_ibs_") and name != "perfstat_ibs_available"}
