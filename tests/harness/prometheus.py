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

    def __init__(self, folder, targets, rule_files=(), program="prometheus"):
        need_tools(program)
        address, config = free_address(), folder / "prometheus.yml"
        config.write_text(json.dumps({  # JSON is YAML
            "global": {"evaluation_interval": "2s"}, "rule_files": [str(path) for path in rule_files],
            **_scraping(targets)}))
        flags = f"--config.file={config}", f"--storage.tsdb.path={folder}/data", f"--web.listen-address={address}"
        super().__init__([program, *flags], address, folder / "prometheus.log")

    def wait_until_ready(self):
        wait_for("Prometheus", lambda: self.answers("/-/ready"))

    def rule_failures(self):
        """For each group of rules."""
        return self.own_values("prometheus_rule_evaluation_failures_total")

    def rules_evaluated_until(self):
        return min(self.own_values("prometheus_rule_group_last_evaluation_timestamp_seconds"))

    def own_values(self, name, server=None):
        return [float(line.split()[-1]) for line in (server or self).get("/metrics").text.splitlines()
                if line.startswith(name)]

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


class VictoriaMetrics(Prometheus):
    """The same, with vmalert for the rules. A sample shows after a second or two, so rules look that far back."""

    LAG = 3

    def __init__(self, folder, targets, rule_files=()):
        need_tools("victoria-metrics", "vmalert")
        address, config = free_address(), folder / "scrape.yml"
        config.write_text(json.dumps(_scraping(targets)))
        flags = [f"-promscrape.config={config}", f"-storageDataPath={folder}/data", f"-httpListenAddr={address}",
                 "-search.latencyOffset=1s", "-search.disableCache", "-loggerLevel=WARN"]
        Server.__init__(self, ["victoria-metrics", *flags], address, folder / "victoria-metrics.log")
        own = free_address()
        flags = [*(f"-rule={path}" for path in rule_files), f"-httpListenAddr={own}",
                 f"-datasource.url=http://{address}", f"-notifier.url=http://{address}",  # it insists on one
                 f"-remoteWrite.url=http://{address}", "-remoteWrite.flushInterval=200ms", "-evaluationInterval=2s",
                 f"-datasource.lookback={self.LAG}s", "-datasource.queryStep=10s", "-loggerLevel=WARN"]
        wait_for("VictoriaMetrics", lambda: self.answers("/health"))
        self.vmalert = Server(["vmalert", *flags], own, folder / "vmalert.log")

    def __exit__(self, *exception):
        try:
            self.vmalert.kill()  # version 1.79 can panic as it shuts down
            self.vmalert.__exit__(*exception)
        finally:
            super().__exit__(*exception)

    def wait_until_ready(self):
        wait_for("vmalert", lambda: self.vmalert.answers("/health"))


def _scraping(targets):
    groups = [{"targets": [target], "labels": labels} for target, labels in targets.items()]
    return {"scrape_configs": [{"job_name": "perfstatd", "scrape_interval": "1s", "static_configs": groups}]}


def _series(data):
    return [(series["metric"], [float(value) for _, value in series["values"]]) for series in data["result"]]
