"""The packaged dashboards, by name."""
import json

from harness import TOP

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(TOP.glob("packaging/grafana/*.json"))}
