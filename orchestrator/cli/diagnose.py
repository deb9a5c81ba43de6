"""`diagnose`."""

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.figures import headline, requested
from orchestrator.cli.output import moment, print_json, program_output, show
from orchestrator.core.text import one_line
from orchestrator.core.units import counted
from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.results import JobFacts

_STYLES = {"healthy": "bold green", "not_enough_data": "bold", "waiting": "bold"}
_STDERR_LINES = 8
_REQUESTS = {"memory_bytes": " of memory", "disk_bytes": " of disk"}


@click.command()
@flags.job
@click.option("--against", metavar="JOB|NAME", help="Compare with this job or sweep instead of its siblings.")
@flags.as_json
def diagnose(job: str, against: str | None, as_json: bool) -> None:
    """Say why a job is slow or has failed, and what to do about it.

    JOB is CLUSTER.PROC, CLUSTER.PROC@SCHEDD or NAME:INDEX. USER/NAME is the job of a watched user's
    sweep or batch that is worst off.
    """
    found = api.diagnose(job, against=against)
    if as_json:
        print_json(found)
        return
    failure = found["failure"]
    show(headline(found["job"] | {"state": failure["state"]} if failure else found["job"]))
    if failure:
        show("", Text(one_line(f"How it failed: {failure['reason']}"), "bold red"))
        if failure["stderr"]:
            show("  Its stderr ends with:", *program_output(failure["stderr"], 4)[-_STDERR_LINES:])
        show("")
    show(*(f"  {label:<10} {one_line(text)}" for label, text in _facts(found["job"]).items() if text))
    verdict = found["early_verdict"] or found["verdict"]
    label = "Early verdict" if found["early_verdict"] else "Its use of resources" if failure else "Verdict"
    if failure and verdict is Verdict.NOT_ENOUGH_DATA:
        show("", Text(label, "bold"))
    else:
        show("", Text.assemble(f"{label}: ", (verdict, _STYLES.get(verdict, "bold yellow"))))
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
