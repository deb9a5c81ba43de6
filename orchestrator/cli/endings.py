"""Follow a sweep to its end and sum it up, or say what would have run."""

import sys
from collections.abc import Callable, Sequence

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli.output import print_json, program_output, show
from orchestrator.core import units
from orchestrator.core.lifecycle.states import SweepState
from orchestrator.core.text import one_line
from orchestrator.results import RunPlan
from orchestrator.styles import counts_text
from orchestrator.views import Status


def follow(name: str, wait: Callable[[], Status], as_json: bool) -> None:
    """Exit with 0 only if every item is done and current."""
    try:
        status = wait()
    except KeyboardInterrupt:
        click.echo(
            f"\n{name} goes on. Follow it with `htco wait {name}`, or end it with `htco cancel {name}`.",
            err=True,
        )
        sys.exit(130)
    remarks = list(map(one_line, api.remarks(status)))
    if as_json:
        print_json(status)
        for remark in remarks:
            click.echo(remark, err=True)
    else:
        show(*_summary(status, api.Sweep(status.name)), *remarks)
    sys.exit(0 if status.ok else 1)


def show_plans(plans: Sequence[RunPlan], as_json: bool) -> None:
    if as_json:
        print_json(plans)
        return
    for at, plan in enumerate(plans):
        hours = plan["core_hours"]
        cost = (
            ""
            if hours is None
            else f", for about {f'{hours:,.0f}' if hours >= 10 else f'{hours:.2g}'} core hours"
        )
        cost = ", for under 0.01 core hours" if hours is not None and hours < 0.01 else cost
        # Those that come after a result which turns out the same do not run.
        most = "up to " * any(earlier["items"] for earlier in plans[:at])
        what = (
            f"{most}{units.counted(plan['items'], 'item')} would run{cost}"
            if plan["items"]
            else "nothing would run"
        )
        show(f"{plan['name']}: {what}.")
        show(*(one_line(f"  {count:,}: {why}") for why, count in plan["because"].items()))
        if plan.get("dropped"):
            show(f"{units.counted(plan['dropped'], 'item')} would be dropped.")
        if plan.get("stale"):
            show(f"{units.counted(plan['stale'], 'done item')} would be stale until `htco refresh`.")


def _summary(status: Status, sweep: api.Sweep) -> list[Text | str]:
    name = status.name
    since = status.resumed_at or status.created_at
    took = f" after {units.duration(status.finished_at - since)}" if status.finished_at else ""
    ending = {SweepState.DONE: "finished", SweepState.FAILED: "ended"}.get(
        status.state, f"was {status.state}"
    )
    lines: list[Text | str] = [Text.assemble(f"{name} {ending}{took}: ", counts_text(status), ".")]
    if status.evictions or status.resubmissions:
        evictions = units.counted(status.evictions, "eviction")
        lines.append(f"{evictions}, {units.counted(status.resubmissions, 'resubmission')}.")
    if status.state is SweepState.HALTED:
        lines += [
            status.reason or "",
            *_commonest_message(sweep),
            f"See `htco failures {name}`. After the fix, `htco resume {name}` goes on.",
        ]
    elif status.state is SweepState.CANCELLED:
        lines.append(
            f"`htco retry {name} --cause cancelled` runs the rest; `htco forget {name}` drops the sweep."
        )
    elif status.state is not SweepState.DONE:
        lines += [*_commonest_message(sweep), f"`htco failures {name}` says why, and how to run them again."]
    return [*lines, status.reason] if status.reason and status.state.is_final else lines


def _commonest_message(sweep: api.Sweep) -> list[str]:
    said = [(message, group) for group in sweep.failures() for message in group.messages if message.stderr]
    if not said:
        return []
    message, group = max(said, key=lambda pair: pair[0].count)
    like = f", like that of {message.count - 1:,} more," if message.count > 1 else ""
    return [
        f"Item {message.index}'s stderr{like} ends with:",
        *program_output(message.stderr or "", 2),
        *map(one_line, group.shared or message.shared),
    ]
