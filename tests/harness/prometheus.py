"""A Prometheus of the test's own on loopback, and promtool."""
import json
import subprocess
from urllib.parse import urlencode

from . import PATIENCE, free_address, wait_for
from .daemon import Server
from .needs import need_tools


def promtool(*arguments, input=""):
    """Returns the exit status and all that was printed."""
    need_tools("promtool")
    result = subprocess.run(["promtool", *arguments], input=input, capture_output=True, text=True, timeout=PATIENCE)
    return result.returncode, result.stdout + result.stderr


class Prometheus(Server):
    """Scrapes `targets`, which is {address: labels}, every second as the job perfstatd."""

    def __init__(self, folder, targets, rule_files=()):
        need_tools("prometheus")
        address, config = free_address(), folder / "prometheus.yml"
        groups = [{"targets": [target], "labels": labels} for target, labels in targets.items()]
        config.write_text(json.dumps({  # JSON is YAML
            "global": {"scrape_interval": "1s", "evaluation_interval": "2s"},
            "rule_files": [str(path) for path in rule_files],
            "scrape_configs": [{"job_name": "perfstatd", "static_configs": groups}],
        }))
        flags = f"--config.file={config}", f"--storage.tsdb.path={folder}/data", f"--web.listen-address={address}"
        super().__init__(["prometheus", *flags], address, folder / "prometheus.log")

    def wait_until_ready(self):
        wait_for("Prometheus", lambda: self.answers("/-/ready"))

    def api(self, path, **parameters):
        response = self.get(f"/api/v1/{path}?{urlencode(parameters)}")
        assert response.status == 200, f"{parameters}: {response.text}"
        return json.loads(response.text)["data"]

    def query(self, promql, **parameters):
        """The values of an instant vector."""
        return [float(series["value"][1]) for series in self.api("query", query=promql, **parameters)["result"]]

    def graph(self, promql, span):
        """(labels, values) of each series, evaluated every second from span[0] to span[1]."""
        return _series(self.api("query_range", query=promql, start=span[0], end=span[1], step=1))

    def stored(self, selector, span):
        """Like graph(), with exactly the samples that were scraped or recorded in the span."""
        return _series(self.api("query", query=f"{selector}[{round((span[1] - span[0]) * 1000)}ms]", time=span[1]))


def _series(data):
    return [(series["metric"], [float(value) for _, value in series["values"]]) for series in data["result"]]
