"""The image and the Helm chart. With no kubelet, the API server judges the manifests and runc runs the container."""
import contextlib
import json
import os
import subprocess

import pytest
import yaml
from container import run
from harness import TOP, free_address, wait_for
from harness.bus import background
from harness.cgroups import Tree
from harness.needs import need_conda_tools, need_reference, need_root, need_tools
from harness.scrape import Scrape, assert_no_total_falls
from pod import Pod
from pytest import approx

CHART = TOP / "packaging/helm/perfstatd"
ALL_ON = [f"--set={key}=true" for key in ("serviceMonitor.enabled", "prometheusRule.enabled", "dashboards.enabled")]
UID = "0f0e0d0c-1111-2222-3333-444455556666"
CONTAINER = f"kubepods.slice/kubepods-pod{UID.replace('-', '_')}.slice/cri-containerd-{'a' * 64}.scope"


def render(*flags):
    need_conda_tools("helm")
    documents = yaml.safe_load_all(run("helm", "template", "perfstatd", CHART, *flags))
    return {(document["kind"], document["metadata"]["name"]): document for document in documents if document}


def test_the_chart_passes_the_linter_and_has_the_shipped_rules_and_dashboards():
    objects = render(*ALL_ON)
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART, *ALL_ON)
    files = sorted((TOP / "packaging/prometheus").iterdir())
    groups = [group for file in files for group in yaml.safe_load(file.read_text())["groups"]]
    assert objects["PrometheusRule", "perfstatd"]["spec"]["groups"] == groups
    for file in (TOP / "packaging/grafana").glob("*.json"):
        assert objects["ConfigMap", f"perfstatd-{file.stem}"]["data"] == {f"perfstatd-{file.name}": file.read_text()}
    monitor, service = objects["ServiceMonitor", "perfstatd"]["spec"], objects["Service", "perfstatd"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert {kind for kind, _ in render()} == {"ConfigMap", "DaemonSet", "Service"}


@pytest.fixture
def kubectl(tmp_path):
    need_conda_tools("etcd", "kube-apiserver", "kubectl")
    need_tools("openssl")
    store, peers, api = f"http://{free_address()}", f"http://{free_address()}", free_address()
    run("openssl", "genrsa", "-out", tmp_path / "key")
    (tmp_path / "tokens").write_text("token,admin,1,system:masters\n")
    commands = [
        ["etcd", f"--data-dir={tmp_path}/etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}",
         f"--listen-peer-urls={peers}"],
        ["kube-apiserver", f"--etcd-servers={store}", f"--cert-dir={tmp_path}", "--bind-address=127.0.0.1",
         "--advertise-address=192.0.2.1", "--endpoint-reconciler-type=none", f"--secure-port={api.split(':')[1]}",
         f"--token-auth-file={tmp_path}/tokens", "--service-account-issuer=test",
         "--service-cluster-ip-range=10.0.0.0/24",
         f"--service-account-key-file={tmp_path}/key", f"--service-account-signing-key-file={tmp_path}/key"]]

    def kubectl(*words, input=""):
        flags = ["--kubeconfig=/dev/null", f"--cache-dir={tmp_path}/cache", f"--server=https://{api}",
                 "--insecure-skip-tls-verify", "--token=token"]
        return subprocess.run(["kubectl", *flags, *words], input=input, capture_output=True, text=True)

    with contextlib.ExitStack() as running, (tmp_path / "log").open("w") as log:
        for command in commands:
            running.enter_context(background(command, stderr=log))
        wait_for("the API server", lambda: kubectl("get", "namespace", "default").returncode == 0)
        yield kubectl


def test_the_api_server_accepts_the_manifests(kubectl):
    create = "create", "--dry-run=server", "--validate=strict", "--filename=-"
    for flags in [], ["--set=dashboards.enabled=true,webConfig.secretName=web,webConfig.tls=true,hostPID=true"]:
        text = yaml.safe_dump_all(render(*flags).values())
        result = kubectl(*create, input=text)
        assert result.returncode == 0 and result.stdout.count("created") == len(render(*flags)), result.stderr
    assert "unknown field" in kubectl(*create, input=text.replace("readOnlyRootFilesystem", "readOnlyRoot")).stderr


@pytest.fixture
def image(build, pytestconfig, tmp_path):
    """The Containerfile's first stage needs a registry, so its one command is run here, on this build."""
    need_root()
    need_tools("buildah", "runc", "curl", "nsenter")
    catalog = need_reference(pytestconfig) / "catalog-6.12.tar.xz"
    buildah = ["buildah", "--root", tmp_path / "storage", "--runroot", tmp_path / "state", "--storage-driver", "vfs"]
    run(TOP / "packaging/image-root", tmp_path / "stage/image", catalog,
        env={**os.environ, "BUILD": build.folder})
    last_stage = "FROM scratch" + (TOP / "packaging/Containerfile").read_text().partition("FROM scratch")[2]
    (tmp_path / "stage/Containerfile").write_text(f"FROM scratch AS build\nCOPY image /image\n{last_stage}")
    run(*buildah, "build", "--isolation=chroot", "--tag=perfstatd", tmp_path / "stage")
    root = run(*buildah, "mount", run(*buildah, "from", "--pull-never", "perfstatd").strip()).strip()
    print(f"the image has {run('du', '-sm', root).split()[0]} MiB")
    return root, json.loads(run(*buildah, "inspect", "--type=image", "perfstatd"))["OCIv1"]["config"]


def test_the_container_exports_a_pod_of_the_host(build, image, tmp_path):
    def scrape():
        text = pod.get("/metrics")
        return text and Scrape(text)

    def faults(scrape):
        labels = {"pod_uid": UID, "container_id": "a" * 64, "cgroup": tree.path(CONTAINER), "event": "page-faults"}
        return sum(count for _, count in scrape.select("perfstat_cgroup_events_total", **labels)) if scrape else 0

    flags = ["--set=settings.interval=500ms"]
    with open("/proc/sys/kernel/perf_event_paranoid") as paranoid:
        flags += ["--set=capabilities={PERFMON,BPF,SYS_ADMIN}"] * (int(paranoid.read()) > 2)
    pod = Pod(tmp_path, *image, render(*flags))
    with Tree(build) as tree:
        tree.make(CONTAINER)
        with pod.running():
            wait_for("the probe", lambda: pod.get("/healthz"))
            tree.touch(CONTAINER, 50000)
            before = wait_for("its page faults", lambda: faults(now := scrape()) >= 50000 and now)
            assert faults(before) == approx(50000, rel=0.02) and before.value("perfstatd_cgroup_method_info",
                                                                              method="bpf")
            assert before.select("perfstat_cgroup_waiting_seconds_total", pod_uid=UID)
            assert "running" in pod.exec("perfstatctl", "status") and "a" * 64 in pod.exec("perfstatctl", "top",
                                                                                           "--cgroups")
            assert "sapphirerapids" in run("ls", f"{image[0]}/usr/share/perfstatd/catalog/x86")
            assert "no catalog" not in pod.exec("perfstatctl", "status")
            answer = json.loads(pod.exec("perfstatctl", "why", "--json", "--cgroup", tree.path(CONTAINER)))
            assert answer["verdict"] == "idle" and not any("BPF" in spot for spot in answer["not_looked_at"])

            pod.project(render(*flags, "--set=settings.events={major-faults}")["ConfigMap", "perfstatd"])
            wait_for("the new settings", lambda: scrape().select("perfstat_system_events_total", event="major-faults"))
        with pod.running():
            assert_no_total_falls(before, wait_for("the restart", scrape))
