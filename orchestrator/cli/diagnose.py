"""`diagnose`."""

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.figures import headline, requested
from orchestrator.cli.output import moment, print_json, show
from orchestrator.core.text import one_line
from orchestrator.core.units import counted
from orchestrator.results import JobFacts

_STYLES = {"healthy": "bold green", "not_enough_data": "bold", "waiting": "bold"}
_REQUESTS = {"memory_bytes": " of memory", "disk_bytes": " of disk"}


@click.command()
@flags.job
@click.option("--against", metavar="JOB|NAME", help="Compare with this job or sweep instead of its siblings.")
@flags.as_json
def diagnose(job: str, against: str | None, as_json: bool) -> None:
    """Say why a job is slow, and what to do about it.

    JOB is CLUSTER.PROC, CLUSTER.PROC@SCHEDD or NAME:INDEX.
    """
    found = api.diagnose(job, against=against)
    if as_json:
        print_json(found)
        return
    show(headline(found["job"]))
    show(*(f"  {label:<10} {one_line(text)}" for label, text in _facts(found["job"]).items() if text))
    show("", Text.assemble("Verdict: ", (found["verdict"], _STYLES.get(found["verdict"], "bold yellow"))))
    _indented(found["evidence"])
    show("", Text("What to do", "bold"))
    _indented(found["advice"])
    for comparison in found["comparisons"]:
        several = f" (the median of {comparison['jobs']})" if comparison["jobs"] > 1 else ""
        so_far = ", so far" if found["job"]["state"] == "running" else ""
        show("", Text(one_line(f"Against {comparison['against']}{several}{so_far}"), "bold"))
        _indented(comparison["differences"] or ["Nothing differs much."])


def _facts(job: JobFacts) -> dict[str, str | None]:
    attempts = [
        f"{attempt['job_id']} {attempt['state']}" + (f" on {attempt['host']}" if attempt["host"] else "")
        for attempt in job["attempts"]
    ]
    evictions = f"; this job had {counted(job['evictions'], 'eviction')}" if job["evictions"] else ""
    times = {"Submitted": job["submitted_at"], "Started": job["started_at"], "Ended": job["ended_at"]}
    return {
        "Command": job["command"],
        "Requests": ", ".join(text + _REQUESTS.get(name, "") for name, text in requested(job).items()),
        **{label: moment(time) for label, time in times.items() if time},
        "Attempts": ", ".join(attempts) + evictions,
    }


def _indented(lines: list[str]) -> None:
    show(*(f"  {one_line(line)}" for line in lines))
