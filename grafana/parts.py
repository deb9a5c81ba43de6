"""Panels, variables and links with the conventions that every dashboard shares."""

import json
import re
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as common_models
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATASOURCE = common_models.DataSourceRef(type_val="prometheus", uid="${datasource}")
TAG = "htco"
Panel = Any  # the SDK's panel builders share no base class


def scoped(expression: str) -> str:
    """Confine each selector to the chosen services. Selectors are written with braces, even if empty."""
    return re.sub(r"\{(\})?", lambda m: '{job=~"$job",instance=~"$instance"' + (m[1] or ","), expression)


def query(expression: str, position: int = 0) -> prometheus.Dataquery:
    return (
        prometheus.Dataquery()
        .datasource(DATASOURCE)
        .expr(scoped(expression))
        .ref_id(ascii_uppercase[position])
    )


def _titled(panel: Panel, title: str, description: str, unit: str) -> Panel:
    return panel.title(title).description(description).unit(unit).datasource(DATASOURCE)


def figure(
    title: str, description: str, unit: str, expression: str, *, bad_from: float | None = None
) -> Panel:
    steps = [models.Threshold(value=None, color="text")]
    if bad_from is not None:
        steps.append(models.Threshold(value=bad_from, color="red"))
    return (
        _titled(stat.Panel(), title, description, unit)
        .with_target(query(expression).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(common_models.BigValueGraphMode.NONE)
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .no_value("–")
        .height(4)
    )


def graph(title: str, description: str, unit: str, lines: dict[str, str], *, stacked: bool = False) -> Panel:
    """`lines` maps each legend to its expression."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(common_models.LegendDisplayMode.LIST)
    panel = (
        _titled(timeseries.Panel(), title, description, unit)
        .legend(legend.placement(common_models.LegendPlacement.BOTTOM))
        .min(0)
        .height(8)
    )
    if stacked:
        panel.stacking(common.StackingConfig().mode(common_models.StackingMode.NORMAL)).fill_opacity(40)
    for position, (name, expression) in enumerate(lines.items()):
        panel.with_target(query(expression, position).legend_format(name).range())
    return panel


def listing(
    title: str, description: str, unit: str, expression: str, *, value: str, link: tuple[str, ...] = ()
) -> Panel:
    """A table with a column for each label. `link` is a dashboard and the columns that it is opened with.

    The last of those columns is the one to click.
    """
    options = {"excludeByName": {"Time": True}, "renameByName": {"Value": value}}
    panel = (
        _titled(table.Panel(), title, description, "string")
        .with_target(query(expression).instant().format(PromQueryFormat.TABLE))
        .with_transformation(models.DataTransformerConfig(id_val="organize", options=options))
        # Only the value has a unit. Given one, job 12.10 would be shown as the number 12.1.
        .override_by_name(value, [models.DynamicConfigValue(id_val="unit", value=unit)])
        .sort_by([common.TableSortByFieldState().display_name(value).desc(True)])
        .height(8)
    )
    if link:
        uid, *columns = link
        kept = [
            "${__url_time_range}",
            *(f"${{{name}:queryparam}}" for name in ("datasource", "job", "instance")),
        ]
        row = [f"var-{column}=${{__data.fields.{column}:percentencode}}" for column in columns]
        target = {"title": f"Open this {columns[-1]}", "url": f"/d/{uid}?" + "&".join(kept + row)}
        panel.override_by_name(columns[-1], [models.DynamicConfigValue(id_val="links", value=[target])])
    return panel


def variable(label: str, selector: str, *, all_value: str | None = None) -> dashboard.QueryVariable:
    built = (
        dashboard.QueryVariable(label)
        .label(label)
        .datasource(DATASOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
    if all_value:
        everything = models.VariableOption(selected=True, text="All", value="$__all")
        built.multi(True).include_all(True).all_value(all_value).current(everything)
    return built


@dataclass(frozen=True)
class Board:
    uid: str
    title: str
    variables: list[dashboard.QueryVariable]
    rows: list[list[Panel]]  # the panels of a row share its width

    def to_json(self) -> str:
        menu = dashboard.DashboardLink(TAG).type(models.DashboardLinkType.DASHBOARDS).tags([TAG])
        builder = (
            dashboard.Dashboard(f"htco / {self.title}")
            .uid(self.uid)
            .tags([TAG])
            .readonly()
            .time("now-6h", "now")
            .refresh("1m")
            .tooltip(models.DashboardCursorSync.CROSSHAIR)
            .link(menu.keep_time(True).include_vars(True))
            .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
            .with_variable(variable("job", "htco_build_info", all_value=".+"))
            .with_variable(variable("instance", 'htco_build_info{job=~"$job"}', all_value=".+"))
        )
        for each in self.variables:
            builder.with_variable(each)
        panels = [panel.span(24 // len(row)) for row in self.rows for panel in row]
        for number, panel in enumerate(panels, 1):
            builder.with_panel(panel.id(number))
        built = json.loads(JSONEncoder().encode(builder.build()))
        built["annotations"] = {"list": []}
        for link in built["links"]:
            del link["placement"]  # the SDK's default hides the links in a menu
        return json.dumps(built, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
