"""The packaged dashboards, by name."""
import json
import re

from harness import TOP

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(TOP.glob("packaging/grafana/*.json"))}
WORKLOADS = {panel["title"]: panel["targets"][0]["expr"] for panel in DASHBOARDS["workloads"]["panels"]}


def fill_variables(query, **values):
    """As Grafana would, with everything selected unless `values` say otherwise."""
    values = {"job": "perfstatd", "instance": ".+", "cgroup": ".+", "nested": ".+", "namespace": ".+", **values}
    return re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], query)
