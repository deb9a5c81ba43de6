"""Read a schedd's history. Call these in a child, since a frozen schedd blocks them for good."""

import re
from collections.abc import Sequence
from typing import Any

import classad2
import htcondor2

from orchestrator.condor import ads
from orchestrator.core.group import history
from orchestrator.core.group.history import HistoryCursor, HistoryRecord, Mark, Page

_NO_HISTORY = re.compile(r"history.*(disabled|not (defined|configured|enabled))|no history|undefined", re.I)
_MARGIN_SECONDS = 3600  # a removed job may take a while to stop, and clocks differ
LEFT_LATE = "0 == 1"  # this is false too, but shows that a job had stayed in the queue after its end


def left_before(moment: float) -> str:
    """Where a search may stop. Records are in the order of leaving, which may be long after a job's end."""
    left_at_once = 'StageInFinish is undefined && member(unparse(LeaveJobInQueue), {"false", ""})'
    # A job router ends a job without touching the first of these.
    ended_at = "max({EnteredCurrentStatus, CompletionDate ?: 0})"
    return f"{ended_at} < {int(moment - _MARGIN_SECONDS)} && {left_at_once}"


def search(
    schedd: Any, constraint: str, match: int, *, more: Sequence[str] = (), stop: str | None = None
) -> list[Any] | None:
    """Return the matching records, newest first, or None if history is disabled."""
    since = stop and classad2.ExprTree(stop)
    try:
        return list(
            schedd.history(constraint, [*ads.ATTRIBUTES, *ads.OF_OTHERS, *more], match=match, since=since)
        )
    except htcondor2.HTCondorException as error:
        if _NO_HISTORY.search(str(error)):
            return None
        raise


def page(schedd: Any, wanted: str, cursor: HistoryCursor | None, most: int) -> Page:
    """Read everybody's records, or the cursor would stay behind while none of the wanted jobs ends."""
    choice = classad2.ExprTree(wanted)
    more = classad2.ClassAd().externalRefs(choice)
    stop = (
        "ClusterId == {} && ProcId == {} && QDate == {}".format(*cursor.stop)
        if cursor and cursor.stop
        else None
    )
    found = search(schedd, "true", most, more=more, stop=stop)
    if found is None:
        return Page([], is_disabled=True)
    records = [_record(ad, choice) for ad in reversed(found) if "ClusterId" in ad and "ProcId" in ad]
    if cursor or len(found) >= most:
        return Page(records)
    queued = schedd.query("true", ["ClusterId", "ProcId"]) if records else []
    ended = (record.mark.job_id for record in records)
    return Page(records, history.is_whole(ended, map(ads.job_id, queued)))


def _record(ad: Any, choice: Any) -> HistoryRecord:
    return HistoryRecord(
        Mark(ad["ClusterId"], ad["ProcId"], ads.number(ad, "QDate") or 0),
        ads.number(ad, "EnteredCurrentStatus") or 0,
        # A router's copy would be counted twice, since the job itself gets its usage.
        ads.parse(ad, watched=True) if ads.meets(ad, choice) and "RoutedFromJobId" not in ad else None,
    )
