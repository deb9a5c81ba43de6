"""Damaged event logs and odd ads, through HTCondor's own parser."""

import os
from datetime import datetime
from zoneinfo import ZoneInfo

import classad2
import pytest

from orchestrator.condor import ads, eventlog
from orchestrator.core.polling.evidence import JobId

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


def test_a_byte_that_is_not_utf8_costs_an_event_or_an_ad_only_that_byte(tmp_path):
    tail = append(eventlog.create(tmp_path), event(9, 0, REMOVED.replace("me", "Ré")) + event(9, 1, REMOVED))
    assert [found.text for found in tail.events] == [
        f"via condor_rm (by user {who})" for who in ("R\ufffd", "me")
    ]
    assert tail.intact
    ad = classad2.ClassAd(
        r'[ClusterId = 1; ProcId = 0; JobStatus = 5; HoldReasonCode = 12; HoldReason = "r\351s"]'
    )
    assert ads.parse(ad).hold.reason == "r\ufffds"


def write_at(cursor, zone, times):
    """As a schedd in that zone would."""
    with open(cursor.path, "a") as file:
        for proc, at in enumerate(times):
            file.write(
                f"009 (001.{proc:03}.000) {datetime.fromtimestamp(at, zone):%Y-%m-%d %H:%M:%S} {REMOVED}...\n"
            )
    os.utime(cursor.path, (times[-1], times[-1]))
    return eventlog.read(cursor)


HOUR, DAY = 3600, 86400


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Zurich", "2026-03-29T01:00Z"),
        ("Europe/Zurich", "2026-10-25T01:00Z"),
        ("America/Chicago", "2026-03-08T08:00Z"),
        ("America/Chicago", "2026-11-01T07:00Z"),
        ("Australia/Lord_Howe", "2026-10-03T15:30Z"),
        ("Asia/Kathmandu", "2026-10-25T01:00Z"),
    ],
)
@pytest.mark.parametrize(
    "reads",
    [
        [[-20], [-5, 5], [20]],
        [[-20], [20]],
        [[-HOUR], list(range(-50 * 60, 2 * HOUR, 300))],
        [[-5 * DAY], [-4 * DAY, -5 * HOUR, 4 * HOUR, 3 * DAY]],
    ],
    ids=["during a poll", "between polls", "a busy outage", "a quiet outage"],
)
def test_times_are_true_in_any_zone_and_across_a_change_of_the_clocks(tmp_path, zone, change, reads):
    cursor, change = eventlog.create(tmp_path), datetime.fromisoformat(change).timestamp()
    for seconds in reads:
        tail = write_at(cursor, ZoneInfo(zone), [change + after for after in seconds])
        assert [found.time - change for found in tail.events] == seconds
        cursor = tail.cursor


def test_a_log_that_was_copied_keeps_the_zone_that_it_had(tmp_path):
    cursor = write_at(eventlog.create(tmp_path), ZoneInfo("Asia/Tokyo"), [10**9]).cursor
    write_at(cursor, ZoneInfo("Asia/Tokyo"), [10**9 + 5])
    os.utime(cursor.path)
    assert [found.time for found in eventlog.read(cursor).events] == [10**9 + 5]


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


def test_the_event_of_a_clusters_common_files_is_passed_over(tmp_path):
    common = b"047 (019.-1000.000) 2026-12-31 12:00:00 Common files event\n\tType: TransferStarted\n...\n"
    tail = append(eventlog.create(tmp_path), common + event(5, 2, TERMINATED))
    assert ([found.job_id.proc for found in tail.events], tail.intact) == ([2], True)
