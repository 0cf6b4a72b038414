"""The sysfs and procfs of real machines give the cores, sockets and nodes that hwloc finds in them."""
import collections
import subprocess
import tarfile

from harness.needs import need_tools


def partition(pairs):
    """The sets of CPUs that share a key, from (CPU, key) pairs."""
    sets = collections.defaultdict(set)
    for cpu, key in pairs:
        sets[key].add(cpu)
    return sorted(sorted(cpus) for cpus in sets.values())


def by_hwloc(root, kind, online):
    """The online CPUs of each object of that kind. A machine without such objects is one."""
    command = ["lstopo-no-graphics", "--input", root, "--disallowed", "--only", kind, "--cpuset-only", "--taskset"]
    environment = {"PATH": "/usr/bin", "HWLOC_COMPONENTS": "linux,stop", "HWLOC_THISSYSTEM": "0"}
    masks = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.split()
    masks = [int(mask, 16) for mask in masks]
    return partition((cpu, next((mask for mask in masks if mask >> cpu & 1), None)) for cpu in online)


def machines(folder, tmp_path):
    for archive in sorted((folder / "sysfs").glob("*/*.tar.*")):
        with tarfile.open(archive) as files:
            top = files.getnames()[0].split("/")[0]
        subprocess.run(["tar", "-xf", archive, "-C", tmp_path], check=True)
        yield tmp_path / top


def test_each_machine_has_the_topology_that_hwloc_finds(build, folder, tmp_path):
    need_tools("lstopo-no-graphics")
    wrong, n_machines = [], 0
    for root in machines(folder, tmp_path):
        cpu_id, smt_on, *lines = build.run("tests/conformance/print-topology", root).stdout.splitlines()
        cpus = {cpu: ids for cpu, *ids in (map(int, line.split()) for line in lines)}
        ours = {
            "core": partition((cpu, (socket, die, core)) for cpu, (core, die, socket, _) in cpus.items()),
            "package": partition((cpu, socket) for cpu, (_, _, socket, _) in cpus.items()),
            "numanode": partition((cpu, node) for cpu, (_, _, _, node) in cpus.items()),
        }
        for kind, sets in ours.items():
            theirs = by_hwloc(root, kind, cpus)
            if kind == "core" and cpu_id.startswith("AuthenticAMD-21-"):
                # hwloc splits Bulldozer's modules. To the kernel and to lscpu, each is a core with two threads.
                theirs = partition((cpu, cpu // 2) for cpu in cpus)
            if sets != theirs:
                wrong.append(f"{root.name}: {len(sets)} of {kind}, and hwloc has {len(theirs)}: {sets}, {theirs}")
        if int(smt_on) != (len(ours["core"]) < len(cpus)) or " " in cpu_id:
            wrong.append(f"{root.name}: SMT is {smt_on}, and the id is '{cpu_id}'")
        n_machines += 1
    print(f"{n_machines} machines")
    assert n_machines > 40 and not wrong, "\n".join(wrong)
