"""Tiny catalogs, laid out like the kernel's pmu-events/arch."""
import json

SIMULATED = "(GenuineIntel|AuthenticAMD)-[0-9]+-[[:xdigit:]]+"


def event(name, code, **keys):
    return {"EventName": name, "EventCode": hex(code), **keys}


def write_catalog(folder, entries, pattern=SIMULATED, arch="x86"):
    """Writes one model, which by default is that of every simulated host. Returns `folder`."""
    (folder / arch / "tiny").mkdir(parents=True)
    (folder / arch / "mapfile.csv").write_text(f"Family-model,Version,Filename,EventType\n{pattern},v1,tiny,core\n")
    (folder / arch / "tiny/all.json").write_text(json.dumps(entries))
    return folder
