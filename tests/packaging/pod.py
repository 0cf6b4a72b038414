"""Runs the container of a DaemonSet under runc, with what a kubelet would make of its manifest."""
import contextlib
import json
import subprocess

from container import run
from harness import PATIENCE

NAMESPACES = ["mount", "pid", "ipc", "uts", "network", "cgroup"]
USUAL_MOUNTS = [
    {"destination": "/proc", "type": "proc", "source": "proc"},
    {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
    {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
    {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup", "options": ["ro"]},
]


class Pod:
    def __init__(self, folder, root, image, objects):
        """`root` has the image's files, and `image` is its configuration."""
        self.folder, self.runc, self.name = folder, ["runc", "--root", folder / "runc"], f"perfstatd-test-{folder.name}"
        spec = objects["DaemonSet", "perfstatd"]["spec"]["template"]["spec"]
        (container,) = spec["containers"]
        security = container["securityContext"]
        assert security["capabilities"]["drop"] == ["ALL"] and "privileged" not in security
        assert not any(spec.get(key) for key in ("hostPID", "hostNetwork", "hostIPC"))

        sources = {volume["name"]: volume.get("hostPath", {}).get("path", folder / volume["name"])
                   for volume in spec["volumes"]}
        (folder / "run").mkdir(), (folder / "settings").mkdir()
        self.project(objects["ConfigMap", "perfstatd"])
        self.config = {
            "ociVersion": "1.0.2", "root": {"path": str(root), "readonly": security["readOnlyRootFilesystem"]},
            "process": {
                "args": [*image["Entrypoint"], *container["args"]], "env": image["Env"], "cwd": "/",
                "user": {"uid": security["runAsUser"], "gid": 0},
                "noNewPrivileges": not security["allowPrivilegeEscalation"],
                "capabilities": dict.fromkeys(["bounding", "effective", "permitted"],
                                              [f"CAP_{name}" for name in security["capabilities"]["add"]])},
            "mounts": [*USUAL_MOUNTS,
                       *({"destination": mount["mountPath"], "type": "bind", "source": str(sources[mount["name"]]),
                          "options": ["rbind", "ro" if mount.get("readOnly") else "rw"]}
                         for mount in container["volumeMounts"])],
            "linux": {"namespaces": [{"type": kind} for kind in NAMESPACES], "cgroupsPath": f"/{self.name}",
                      "maskedPaths": ["/sys/firmware"], "readonlyPaths": ["/proc/sys"]},
        }
        (folder / "config.json").write_text(json.dumps(self.config))

    def project(self, config_map):
        """As the kubelet does: each file is a link through ..data, which is swapped."""
        volume = self.folder / "settings"
        version = volume / f"..{len(list(volume.iterdir()))}"
        version.mkdir()
        for name, text in config_map["data"].items():
            (version / name).write_text(text)
            with contextlib.suppress(FileExistsError):
                (volume / name).symlink_to(f"..data/{name}")
        (volume / "..new").symlink_to(version.name)
        (volume / "..new").rename(volume / "..data")

    @contextlib.contextmanager
    def running(self):
        """Leaving kills the container."""
        with subprocess.Popen([*self.runc, "run", "--bundle", self.folder, self.name],
                              stdin=subprocess.DEVNULL) as self.process:
            try:
                yield
            finally:
                subprocess.run([*self.runc, "kill", self.name, "KILL"])
                self.process.wait(PATIENCE)

    def exec(self, *command):
        return run(*self.runc, "exec", self.name, *command)

    def get(self, path):
        """From within its network namespace. None while there is no answer."""
        assert self.process.poll() is None
        state = subprocess.run([*self.runc, "state", self.name], capture_output=True, text=True).stdout
        curl = ["curl", "--silent", "--fail", "--noproxy", "*", f"http://127.0.0.1:10370{path}"]
        if not state or json.loads(state)["status"] != "running":
            return None
        return subprocess.run(["nsenter", "--net", f"--target={json.loads(state)['pid']}", *curl], capture_output=True,
                              text=True).stdout
