"""A host whose catalog has every kind of byte that a format has to escape."""
from . import metric
from .catalog import write_catalog
from .simhost import Simhost

MARKUP = "<script>alert(1)</script><img src=x onerror='a'>&amp;"
TEXT = f'a "quote", a \\, a \\n, a\nnew line, \r\t\x01\x7f, 5 µs, }} # EOF {MARKUP}'
# Some differ only in what a series' name or a label cannot hold. BYTE_xx stands for a byte that is not UTF-8.
NAMES = ["odd.name", "odd-name", "odd_name", 'odd"name', "odd\\name", "odd\nname", "oddµname", "odd name",
         "oddBYTE_ffname", "oddBYTE_c3name", "odd\\xffname", "odd\x01name", "odd\\x01name", "9lives", MARKUP]


def hostile_settings(folder):
    """For start(): the value of the nth name is 1000 + n, and one more metric is unavailable."""
    keys = {"MetricGroup": "Odd", "BriefDescription": f"{TEXT} BYTE_ff BYTE_c3", "ScaleUnit": f"1{MARKUP}"}
    entries = [metric(name, f"{1000 + n} + 0 * cycles", **keys) for n, name in enumerate(NAMES)]
    entries.append(metric(f"missing{MARKUP}", "no_such_event", **keys))
    file = write_catalog(folder / "catalog", entries) / "x86/tiny/all.json"
    file.write_bytes(file.read_bytes().replace(b"BYTE_ff", b"\xff").replace(b"BYTE_c3", b"\xc3"))
    own = metric("own", "cycles", BriefDescription=TEXT, MetricThreshold="own > 0")
    return {"host": Simhost(), "catalog": folder / "catalog", "metrics": ["Odd"], "define": [own]}
