"""Values as the page writes them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

from markupsafe import Markup

from orchestrator.core import units
from orchestrator.core.lifecycle.states import ItemState, SweepState
from orchestrator.core.text import abridged, as_last_shown, first_difference, harmless
from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.views import Item, MemberSweep, Status

HTTP_ERRORS = {
    404: "There is no page at this address.",
    405: "The status page only shows things. Commands such as `htco retry` change them.",
    500: "This page could not be built, which does no harm to any sweep. The service's log has the cause.",
}
_NAMES: dict[str, str] = {verdict: verdict.label for verdict in Verdict}


def as_text(value: Any) -> Any:
    """Every value passes here, before it is escaped. Marks that reorder text are spelt out."""
    if value is None:
        return ""
    return harmless(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def name(word: str) -> str:
    """Spell a verdict, a cause or an action for the page."""
    return _NAMES.get(word, word.replace("_", " "))


def prose(text: str) -> Markup:
    """A sentence written for the terminal, with its `commands` set as code."""
    parts = re.split(r"`([^`]+)`", harmless(text))
    return Markup().join(
        Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in enumerate(parts)
    )


def moment(time: float, form: str = "%b %-d, %H:%M:%S") -> str:
    return datetime.fromtimestamp(time).strftime(form)


def span(seconds: float) -> str:
    return units.duration(max(1, round(seconds)))


def run_time(seconds: float) -> str:
    """HTCondor's times are whole seconds, and a bundle's are exact."""
    return units.duration(seconds) if 0 < seconds < 1 else span(seconds)


def percent(sweep: Status | MemberSweep) -> str:
    """A cancelled item is no progress. Until the sweep has ended, it is no longer part of the work either."""
    cancelled = sweep.counts[ItemState.CANCELLED]
    is_cut_short = sweep.state in (SweepState.CANCELLING, SweepState.CANCELLED, SweepState.FAILED)
    total = sweep.total if is_cut_short else sweep.total - cancelled
    return f"{100 * (sweep.finished - cancelled) // total if total else 100}%"


def differences(items: Iterable[Item]) -> dict[str, int]:
    """For each parameter, find the position at which the items' values start to differ."""
    values = defaultdict(list)
    for item in items:
        for key, value in item.params.items():
            values[key].append(value)
    return {key: first_difference(texts) for key, texts in values.items()}


FILTERS: dict[str, Callable[..., Any]] = {
    "abridged": abridged,
    "differences": differences,
    "last_shown": as_last_shown,
    "percent": percent,
    "counted": units.counted,
    "moment": moment,
    "name": name,
    "run_time": run_time,
    "number": "{:,.0f}".format,
    "prose": prose,
    "size": units.size,
    "span": span,
}
