"""Damaged event logs and odd ads, through HTCondor's own parser."""

import classad2
import pytest

from orchestrator.condor import ads, eventlog
from orchestrator.core.evidence import JobId

USAGE = "\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Remote Usage\n" * 4
TERMINATED = f"Job terminated.\n\t(1) Normal termination (return value 12)\n{USAGE}"
SUBMITTED = "Job submitted from host: <127.0.0.1:1>\n    htco-token=abc.0\n"
REMOVED = "Job was aborted.\n\tvia condor_rm (by user me)\n"


def event(number, proc, text):
    return f"{number:03} (001.{proc:03}.000) 2026-01-01 09:00:00 {text}...\n".encode("latin-1")


def append(cursor, data):
    with open(cursor.path, "ab") as file:
        file.write(data)
    return eventlog.read(cursor)


@pytest.mark.parametrize("first", [event(5, 0, TERMINATED), event(0, 0, SUBMITTED), event(9, 0, REMOVED)])
def test_an_event_that_was_cut_off_says_nothing_and_hides_no_other(tmp_path, first):
    cursor = eventlog.create(tmp_path)
    for length in range(1, len(first)):
        waiting = append(cursor, first[:length])
        assert (waiting.events, waiting.intact, waiting.cursor) == ([], True, cursor)
        tail = append(cursor, event(0, 1, SUBMITTED) + event(5, 2, TERMINATED))
        assert [(found.job_id.proc, found.text) for found in tail.events] == [(1, "abc.0"), (2, None)]
        assert not tail.intact
        cursor = tail.cursor


def test_an_event_that_is_not_utf8_hides_no_other(tmp_path):
    tail = append(eventlog.create(tmp_path), event(9, 0, REMOVED.replace("me", "é")) + event(9, 1, REMOVED))
    assert ([found.job_id for found in tail.events], tail.intact) == ([JobId(1, 1)], False)


def test_a_long_log_is_read_in_parts_also_past_a_hole(tmp_path, monkeypatch):
    monkeypatch.setattr(eventlog, "_MAX_BYTES", 250)
    events = [event(9, proc, REMOVED) for proc in range(9)]
    tails = [append(eventlog.create(tmp_path), b"".join([*events[:5], bytes(500), *events[5:]]))]
    while not tails[-1].exhausted:
        tails.append(eventlog.read(tails[-1].cursor))
    assert [found.job_id.proc for tail in tails for found in tail.events] == list(range(9))
    assert eventlog.is_unchanged(tails[-1].cursor)


@pytest.mark.parametrize(
    "value", [r'"\351"', r'{1, "\351"}', "[a = 1]", "error", "relTime(5)", 'real("NaN")', "1e400", "Loop"]
)
def test_no_value_in_an_ad_stops_a_poll(value):
    for status in range(1, 8):
        for name in set(ads.ATTRIBUTES) - {"ClusterId", "ProcId"}:
            ad = classad2.ClassAd(
                f"[ClusterId = 1; ProcId = 0; JobStatus = {status}; JobCurrentStartDate = 5; Loop = {name}]"
            )
            ad[name] = classad2.ExprTree(value)
            assert ads.parse(ad, watched=True).job_id == JobId(1, 0)
