"""Grafana's conventions, after its dashboard-linter. tests/pool/test_monitoring.py runs the queries."""

import json
import re
from pathlib import Path

import pytest

from grafana.boards import BOARDS

FOLDER = Path(__file__).parents[2] / "grafana/dashboards"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))}
UNITS = {"short", "s", "dtdurations", "bytes", "Bps", "percentunit", "string"}
READINGS_OF_COUNTERS = {
    ("rate(", "[$__rate_interval]"),
    ("increase(", "[$__range]"),
    ("last_over_time(", "[$__range]"),  # a job's total, or the end of a difference
    ("last_over_time(", "[1d]"),  # the start of that difference
}
each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)


def variables(dashboard):
    return {variable["name"]: variable for variable in dashboard["templating"]["list"]}


def overrides(panel, kind):
    for override in panel["fieldConfig"]["overrides"]:
        for setting in override["properties"]:
            if setting["id"] == kind:
                yield override["matcher"]["options"], setting["value"]


def test_the_committed_json_is_what_the_generator_writes():
    committed = {path.stem: path.read_text() for path in FOLDER.iterdir()}
    assert committed == {board.uid: board.to_json() for board in BOARDS}, "run: python -m grafana"


@each_dashboard
def test_a_dashboard_is_read_only_and_has_the_usual_variables(dashboard):
    assert dashboard["editable"] is False
    datasource, *queries = variables(dashboard).values()
    assert (datasource["name"], datasource["type"], datasource["query"]) == (
        "datasource",
        "datasource",
        "prometheus",
    )
    assert [(each["name"], each["multi"], each["allValue"]) for each in queries[:2]] == [
        ("job", True, ".+"),
        ("instance", True, ".+"),
    ]
    assert {each["refresh"] for each in queries} == {2}  # when the time range changes


@each_dashboard
def test_panels_are_complete_and_do_not_overlap(dashboard):
    cells = []
    for panel in dashboard["panels"]:
        assert panel["type"] in {"stat", "table", "timeseries"}
        assert all(panel[key] for key in ("title", "description", "targets"))
        assert panel["datasource"]["uid"] == "${datasource}"
        assert {panel["fieldConfig"]["defaults"]["unit"], *dict(overrides(panel, "unit")).values()} <= UNITS
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"])
        x, y, w, h = (panel["gridPos"][key] for key in "xywh")
        assert x + w <= 24
        cells += [(column, row) for column in range(x, x + w) for row in range(y, y + h)]
    assert len(cells) == len(set(cells))
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(dashboard["panels"])


@each_dashboard
def test_queries_are_scoped_and_never_plot_a_bare_counter(dashboard):
    for expression in (target["expr"] for panel in dashboard["panels"] for target in panel["targets"]):
        assert set(re.findall(r"\$(\w+)", expression)) <= {
            *variables(dashboard),
            "__rate_interval",
            "__range",
        }
        for match in re.finditer(r"(\w+\()?(htco_\w+)(\{.*?\})?(\[.*?\])?", expression):
            assert 'job=~"$job",instance=~"$instance"' in match[3]
            if match[2].endswith(("_total", "_bucket")):
                assert (match[1], match[4]) in READINGS_OF_COUNTERS


def test_links_lead_from_group_to_sweep_to_job_with_columns_that_exist():
    edges = set()
    for uid, dashboard in DASHBOARDS.items():
        for panel in dashboard["panels"]:
            for clicked, (link,) in overrides(panel, "links"):
                target = re.match(r"/d/([\w-]+)\?", link["url"])[1]
                passed = set(re.findall(r"var-(\w+)=", link["url"]))
                columns = re.search(r" by \((.*?)\)", panel["targets"][0]["expr"])[1].split(", ")
                assert clicked in passed <= set(columns) & set(variables(DASHBOARDS[target]))
                assert "${__url_time_range}&${datasource:queryparam}" in link["url"]
                edges.add((uid, target))
    assert {("htco-group", "htco-sweep"), ("htco-sweep", "htco-job"), ("htco-trouble", "htco-job")} <= edges
