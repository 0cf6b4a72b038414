"""The dashboards, type-checked against the TypeScript definitions that Grafana publishes."""
import json
import subprocess

import pytest
from dashboards import DASHBOARDS
from harness import PATIENCE
from harness.needs import need, need_tools

PANELS = {"timeseries": "TimeSeries", "stat": "Stat", "bargauge": "BarGauge", "heatmap": "Heatmap",
          "statetimeline": "StateTimeline"}
PRELUDE = """import type { Dashboard } from "@grafana/schema/dist/esm/raw/dashboard/x/dashboard_types.gen.js";
// JSON has an enum's value, which TypeScript does not accept in place of its member.
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;
""" + "".join(
    f'import type * as {kind} from "@grafana/schema/dist/esm/raw/composable/{kind}/panelcfg/x/'
    f'{name}PanelCfg_types.gen.js";\n' for kind, name in PANELS.items()
)


def declarations(dashboard):
    yield "Dashboard", dashboard
    # Dashboard leaves these open, for each kind of panel to define. Grafana fills in the options that are left out.
    for panel in dashboard["panels"]:
        kind = panel["type"].replace("-", "")
        yield f"Partial<{kind}.Options>", panel["options"]
        if custom := panel["fieldConfig"]["defaults"].get("custom"):
            yield f"{kind}.FieldConfig", custom


@pytest.fixture
def findings(build, tmp_path):
    modules = build.folder / "grafana-schema/node_modules"
    need_tools("node")
    need(modules.is_dir(), f"the packages of tests/fleet/package.json in {modules}; see docs/internals/testing.md")
    (tmp_path / "node_modules").symlink_to(modules)

    def findings(dashboards):
        pairs = [pair for dashboard in dashboards for pair in declarations(dashboard)]
        lines = [f"const x{n}: Json<{kind}> = {json.dumps(value, indent=1)};" for n, (kind, value) in enumerate(pairs)]
        (tmp_path / "check.ts").write_text(PRELUDE + "\n".join(lines))
        flags = "--noEmit --strict --skipLibCheck --lib es2020 --module esnext --moduleResolution bundler".split()
        result = subprocess.run(["node", modules / "typescript/bin/tsc", *flags, "check.ts"], cwd=tmp_path,
                                capture_output=True, text=True, timeout=PATIENCE)
        return result.returncode, result.stdout + result.stderr

    return findings


def test_the_dashboards_fit_the_schema(findings):
    assert set(DASHBOARDS) == {"fleet", "host", "health", "memory", "pods", "verdicts", "workloads"}
    assert findings(DASHBOARDS.values()) == (0, "")


def test_the_check_finds_mistakes(findings):
    mistakes = {'"gridPos"': '"gridPosition"', '"mode": "normal"': '"mode": "piled"', '"cellGap"': '"cellGaps"',
                '"sort": "desc"': '"sort": "down"', '"graphMode": "none"': '"graphMode": "flat"'}
    text = json.dumps(DASHBOARDS["host"])
    status, output = findings(json.loads(text.replace(right, wrong, 1)) for right, wrong in mistakes.items())
    assert status != 0
    for wrong in mistakes.values():
        assert wrong.split('"')[-2] in output
