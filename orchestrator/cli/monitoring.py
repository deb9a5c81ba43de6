"""`monitoring`."""

from pathlib import Path

import click

from orchestrator import api
from orchestrator.cli.output import show
from orchestrator.core.units import counted


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--url", metavar="URL", help="Where people reach the page, for the links in alerts.")
@click.option("--force", is_flag=True, help="Overwrite files that you have edited.")
def monitoring(folder: Path, url: str | None, force: bool) -> None:
    """Write the files for Prometheus, Grafana and systemd.

    They are alert rules, dashboards, units and runbooks, with this service's addresses filled in.
    Run it again after an upgrade: it renews the files that you have not edited.
    """
    page, files = api.monitoring(folder, url, force=force)
    outcomes = list(files.values())
    show(
        f"Wrote {counted(outcomes.count('written'), 'file')} to {folder}; "
        f"{outcomes.count('unchanged')} were up to date. Alerts link to {page}."
    )
    for name in (name for name, outcome in files.items() if outcome == "kept"):
        show(
            f"Kept your {folder / name}. Ours is beside it as {Path(name).name}.new, and --force takes that."
        )
    if files["prometheus/alertmanager.yml"] == "written":
        show(f"Next, put your mail relay and addresses into {folder / 'prometheus/alertmanager.yml'}.")
