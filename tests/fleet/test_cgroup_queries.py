"""Rules, panels and documented queries about cgroups, on made-up series: no rig has both a PMU and a Prometheus."""
import json
import re

import pytest
from dashboards import DASHBOARDS, WORKLOADS, fill_variables
from harness import TOP, metric
from harness.ctl import Ctl
from harness.prometheus import promtool
from harness.simhost import Simhost

WHOLE, SPLIT = "0f0e0d0c-1111-2222-3333-444455556666", "aaaabbbb-1111-2222-3333-444455556666"  # two pods
WHOLE_PATH = f"/kubepods.slice/kubepods-pod{WHOLE.replace('-', '_')}.slice"
SPLIT_PATH = f"/kubepods/burstable/pod{SPLIT}"
WEB = {"cgroup": "/system.slice/web.service", "unit": "web.service"}

# Labels, and instructions and cycles a second. Host b has two core types, and exports no slice.
CGROUPS = [
    ({"instance": "a", "cgroup": "/system.slice", "nested": "false"}, 900, 900),
    ({"instance": "a", **WEB, "nested": "true"}, 600, 200),
    ({"instance": "a", **WEB, "cgroup": WEB["cgroup"] + "/worker", "nested": "true"}, 500, 100),
    ({"instance": "b", **WEB, "nested": "false", "pmu": "cpu_core"}, 300, 300),
    ({"instance": "b", **WEB, "nested": "false", "pmu": "cpu_atom"}, 100, 300),
    ({"instance": "a", "cgroup": WHOLE_PATH, "pod_uid": WHOLE, "nested": "false"}, 400, 100),
    ({"instance": "a", "cgroup": WHOLE_PATH + "/cri-containerd-1.scope", "unit": "cri-containerd-1.scope",
      "pod_uid": WHOLE, "container_id": "1", "nested": "true"}, 50, 50),
    ({"instance": "a", "cgroup": SPLIT_PATH + "/2", "pod_uid": SPLIT, "container_id": "2", "nested": "false"}, 90, 100),
    ({"instance": "a", "cgroup": SPLIT_PATH + "/2/x", "pod_uid": SPLIT, "container_id": "2", "nested": "true"}, 9, 1),
    ({"instance": "a", "cgroup": SPLIT_PATH + "/3", "pod_uid": SPLIT, "container_id": "3", "nested": "false"}, 10, 100),
]


def selector(name, **labels):
    return name + "{" + ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items()) + "}"


def series(name, values, **labels):
    return {"series": selector(name, job="perfstatd", cluster="test", **labels), "values": values}


def steadily(rate):
    return f"0+{rate * 60}x10"


def counts(scope, event, values, **labels):
    labels = {"event": event, "pmu": "cpu", **labels}
    yield series(f"perfstat_{scope}_events_total", values, **labels)
    yield series(f"perfstat_{scope}_observed_seconds_total", steadily(1), **labels)


@pytest.fixture(scope="module")
def rules(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    ctl = Ctl(build, folder, Simhost("sapphirerapids", "--cores", "1"),
              define=[metric("per_cpu", "cycles / #num_cpus_online / duration_time"),
                      metric("per_second", "cycles / duration_time")],
              cgroups={"match": "/**", "metrics": ["ipc", "per_cpu", "per_second"]}, metrics="ipc")
    ctl.run("rules", "--by", "cluster", "--output", folder)
    return {path.name.split("-")[0]: path for path in folder.glob("*.yml")}


@pytest.fixture
def expect(rules, tmp_path):
    """Checks, at ten minutes, that each query gives {label's value: number}."""
    inputs = []
    for labels, instructions, cycles in CGROUPS:
        inputs += counts("cgroup", "instructions", steadily(instructions), **labels)
        inputs += counts("cgroup", "cycles", steadily(cycles), **labels)
        if labels.get("pmu") != "cpu_atom":
            own = {key: value for key, value in labels.items() if key != "pmu"}
            inputs.append(series("perfstat_cgroup_cpu_seconds_total", steadily(cycles / 100), **own))
    for name in "ipc", "per_cpu", "per_second":
        for instance, pmu in ("a", "cpu"), ("b", "cpu_core"), ("b", "cpu_atom"):
            labels = {"instance": instance, "pmu": pmu, "metric": name, "formula": rules[f"cgroup_{name}"].stem[-12:]}
            inputs.append(series("perfstat_cgroup_metric_info", "1x10", **labels))
            if name == "per_cpu":
                inputs.append(series("perfstat_cgroup_metric_literal", "4x10", literal="num_cpus_online", **labels))

    def expect(*cases, more=()):
        tests = [{"expr": f"round(1000 * max by ({label}) ({query}))", "eval_time": "10m",
                  "exp_samples": [{"labels": selector("", **{label: key}), "value": round(1000 * value)}
                                  for key, value in answers.items()]} for query, label, answers in cases]
        (tmp_path / "test.yml").write_text(json.dumps({
            "rule_files": [str(path) for path in (*rules.values(), TOP / "packaging/prometheus/kubernetes.yml")],
            "tests": [{"interval": "1m", "input_series": [*inputs, *more], "promql_expr_test": tests}],
        }))
        status, output = promtool("test", "rules", tmp_path / "test.yml")
        assert status == 0, output

    return expect


def test_each_cgroup_and_core_type_has_a_record(expect):
    expect(('cgroup:perfstat_cgroup_ipc:rate5m{instance="a"}', "cgroup",
            {labels["cgroup"]: i / c for labels, i, c in CGROUPS if labels["instance"] == "a"}),
           ('cgroup:perfstat_cgroup_per_cpu:rate5m{unit="web.service"}', "pmu",
            {"cpu": 50, "cpu_core": 75, "cpu_atom": 75}))


def test_services_and_pods_are_summed_without_counting_twice(expect):
    expect(("unit:perfstat_cgroup_ipc:rate5m", "unit", {"web.service": 1000 / 800}),
           ("cluster_unit:perfstat_cgroup_per_second:rate5m", "cluster", {"test": 800}),
           ("pod:perfstat_cgroup_ipc:rate5m", "pod_uid", {WHOLE: 4, SPLIT: 0.5}),
           ("pod:perfstat_cgroup_per_cpu:rate5m", "pod_uid", {WHOLE: 25}))


def test_a_replaced_container_is_not_added_to_its_successor(expect):
    gone = {"instance": "a", "cgroup": SPLIT_PATH + "/1", "pod_uid": SPLIT, "container_id": "1", "nested": "false"}
    more = [{**item, "values": "0+60x8 stale"} for item in counts("cgroup", "cycles", "", **gone)]
    expect(("pod:perfstat_cgroup_per_second:rate5m", "pod_uid", {WHOLE: 100, SPLIT: 200}), more=more)


def test_the_documented_joins_name_pods_and_namespaces(expect):
    manual = (TOP / "docs/guides/prometheus.md").read_text()
    by_pod, by_namespace = re.findall(r"```promql\n(.*?)```", manual, re.S)
    pods = [series("kube_pod_info", "1x10", instance=replica, uid=uid, pod=pod, namespace=namespace)
            for uid, pod, namespace in [(WHOLE, "db-0", "shop"), (SPLIT, "job-1", "batch")] for replica in "xy"]
    expect((by_pod, "pod", {"db-0": 4, "job-1": 0.5}), (by_namespace, "namespace", {"shop": 1, "batch": 2}), more=pods)


def test_the_hardware_panels_find_the_noisy_neighbour_and_its_victim(expect):
    noisy, victim = ({"instance": "c", "cgroup": name, "nested": "false"} for name in ("/noisy", "/victim"))
    more = [*counts("system", "cache-misses", steadily(100), instance="c"),
            *counts("cgroup", "instructions", steadily(1000), **noisy),
            *counts("cgroup", "instructions", "0+120000x5 630000+30000x4", **victim)]
    for labels, misses, bound in (noisy, 90, 0.8), (victim, 5, 0.6):
        more += [*counts("cgroup", "cycles", steadily(1000), **labels),
                 *counts("cgroup", "cache-misses", steadily(misses), **labels),
                 series("perfstat_cgroup_cpu_seconds_total", steadily(1), **labels),
                 series("perfstat_cgroup_topdown_backend_bound_ratio", f"{bound}x10", **labels)]
    answers = {"Share of cache misses": (0.9, 0.05), "Cache misses per 1,000 instructions": (90, 10), "IPC": (1, 0.5),
               "IPC lost since $earlier earlier": (0, 0.75), "Backend bound": (0.8, 0.6)}
    expect(*[(fill_variables(WORKLOADS[title], instance="c", earlier="5m", __rate_interval="3m"), "cgroup",
              dict(zip(["/noisy", "/victim"], values))) for title, values in answers.items()], more=more)


def test_the_panels_for_pods_have_names(expect):
    second, third = ({"instance": "a", "cgroup": f"{SPLIT_PATH}/{n}"} for n in "23")
    more = [series("kube_pod_container_info", "1x10", instance=replica, namespace="batch", pod="job-1", container=name,
                   container_id=f"containerd://{id}") for id, name in (("1", "db"), ("3", "sidecar"))
            for replica in "xy"]
    more += [series("kube_pod_info", "1x10", uid=WHOLE, namespace="shop", pod="db-0"),
             series("perfstat_cgroup_throttled_seconds_total", steadily(0.5), **third),
             series("perfstat_cgroup_displaced_seconds_total", steadily(0.3),
                    culprit=f"{WHOLE_PATH}/cri-containerd-1.scope", **third),
             series("perfstat_cgroup_displaced_seconds_total", steadily(0.1), culprit="/cron.service", **third),
             series("perfstat_cgroup_displaced_seconds_total", steadily(0.9), culprit="other", **second)]
    answers = {"CPUs kept busy": {"db": 0.5, "sidecar": 1}, "IPC": {"db": 1, "sidecar": 0.1},
               "Throttled by a limit": {"sidecar": 0.5}, "Waiting for a CPU": {"sidecar": 0.4},
               "Who ran instead": {"batch/job-1/db": 0.3, "/cron.service": 0.1}}
    queries = {panel["title"]: panel["targets"][0]["expr"] for panel in DASHBOARDS["pods"]["panels"]}
    expect(*[(fill_variables(query, namespace="batch", __rate_interval="3m"), "instead" if "instead" in title
              else "container",
              answers[title]) for title, query in queries.items()],
           (fill_variables(queries["CPUs kept busy"], namespace="shop", __rate_interval="3m"), "pod", {"db-0": 1}),
           more=more)


def test_the_panels_for_verdicts_show_the_services_that_are_held_up(expect):
    db, web = ({"instance": "a", "cgroup": name, "nested": "false"} for name in ("/db", "/web"))
    more = [series("perfstat_cgroup_verdict", "1x10", verdict="disk", **db),
            series("perfstat_cgroup_verdict", "1x10", verdict="running", **web),
            series("perfstat_cgroup_thread_seconds_total", steadily(3), state="disk", **db),
            series("perfstat_cgroup_thread_seconds_total", steadily(40), state="asleep", **db)]
    panels = {panel["title"]: panel for panel in DASHBOARDS["verdicts"]["panels"]}
    (mapping,) = panels["Each service's verdict"]["fieldConfig"]["defaults"]["mappings"]
    codes = {option["text"]: int(code) for code, option in mapping["options"].items()}
    answers = {"Services that are held up": ("verdict", {"disk": 1}),
               "Each service's verdict": ("cgroup", {"/db": codes["disk"]}),
               "Where the services' threads are": ("state", {"disk": 3})}
    expect(*[(fill_variables(panels[title]["targets"][0]["expr"], __rate_interval="3m", __range="5m"), *answer)
             for title, answer in answers.items()], more=more)
