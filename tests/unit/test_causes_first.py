"""Telling failures apart, what they share, growing memory, and output as it was last shown."""

import random

import pytest

from orchestrator.core.status import messages
from orchestrator.core.status.forecast import seconds_left
from orchestrator.core.sweeps.selection import readings
from orchestrator.core.text import abridged, as_last_shown, first_difference, harmless
from orchestrator.core.units import MIB
from orchestrator.core.usage import folding
from orchestrator.core.usage.samples import Source, Span

TRACEBACK = 'Traceback (most recent call last):\n  File "fit.py", line 3, in f\n    raise_error(x)\n'


@pytest.mark.parametrize(
    ("stderr", "message"),
    [
        (f"{TRACEBACK}ValueError: mass -3.5e2 is below 0\n", "ValueError: mass <n> is below <n>"),
        (f"{TRACEBACK}fit.Diverged\n", "fit.Diverged"),
        (
            "cat: /data/run7/a.root: No such file or directory\ncleaning up\n",
            "cat: <path>: No such file or directory",
        ),
        ("cannot open 'sample_12.csv'", "cannot open '<path>'"),
        ("10%\r50%\r\x1b[31mFatal at 0x7f3a\x1b[0m\r\n", "Fatal at <n>"),
        ("java.io.IOException: full\n\tat a.Failer.run(A.java:3)\n", "java.io.IOException: full"),
        ("bad input\nWarning: failed to save history\nstopping at 3\n", "stopping at <n>"),
        ("\n \n", ""),
    ],
)
def test_the_message_is_the_last_error_line_without_what_varies(stderr, message):
    assert messages.masked(messages.last_error_line(stderr)) == message


def test_a_messages_selector_chooses_no_other_message():
    lines = ["disk full", "disk full on node 3", "", "-x is unknown", "^a$"]
    for line in lines:
        others = [other for other in lines if other != line]
        for text in (messages.selector(messages.masked(line), known) for known in (others, None)):
            assert [other for other in lines if messages.matches(text, other)] == [line]


GRID = [
    {"mass": str(mass), "seed": str(seed), "tag": "v1"} for mass in range(10, 60, 10) for seed in range(12)
]


def shared(failed, ended=GRID):
    return list(messages.by_parameter(failed, [one for one in ended if one not in failed], is_all=True))


def test_what_failed_items_share_is_said_only_where_it_tells():
    assert shared(GRID[48:]) == ["All 12 have mass=50; no other item failed."]
    assert shared(GRID[48:50]) == shared(GRID[48:], ended=GRID[48:]) == []


def test_failures_at_random_seldom_get_a_sentence():
    draw = random.Random(1)

    assert sum(bool(shared(draw.sample(GRID, draw.randint(2, 6)))) for _ in range(1000)) <= 5


def test_a_host_is_named_for_many_jobs_but_not_for_one_bundle():
    others = {job: "abcd"[job % 4] for job in range(10, 50)}

    assert "ran on a" in next(messages.by_host(dict.fromkeys(range(8), "a"), others, 8))
    assert list(messages.by_host({0: "a"}, others, 500)) == []


@pytest.mark.parametrize(
    ("levels", "mib_per_second"),
    [
        ([(90, 120), (150, 180)], 0.2),
        ([(10, 10), (70, 70), (130, 130), (190, 190)], 0.2),
        ([(50, 100), (100, 100), (100, 100)], None),
        ([(100, 100), (150, 200)], None),
        ([(50, 200), (60, 220), (70, 240)], None),
        ([(50, 100)], None),
    ],
    ids=["two reports", "single samples", "only at its start", "one jump", "spikes", "one report"],
)
def test_only_steady_growth_is_carried_forward(levels, mib_per_second):
    spans = [
        Span(
            source=Source.PROBE,
            end=300 * n,
            seconds=300,
            figures={"memory_bytes": mean * MIB, "max_memory_bytes": most * MIB},
        )
        for n, (mean, most) in enumerate(levels)
    ]

    assert folding.growth_bytes_per_second(spans) == (mib_per_second and pytest.approx(mib_per_second * MIB))


def test_the_time_between_a_sweeps_end_and_a_retry_is_no_work():
    ran = [(1, 4)] * 10

    assert seconds_left(ran, 10, 4, 604, 604, queued=[(0, 4), (604, 604)]) == 3
    assert seconds_left(ran, 10, 4, 604, 604, queued=[(0, 604)]) > 200


def test_output_shows_each_lines_last_state_and_stays_harmless():
    shown = harmless(as_last_shown("1%\r2%\r\x1b[32m100%\x1b[0m\x1b[K\r\nbell\a \x1b]0;title\a\n3%\r"))

    assert shown == "100%\nbell\\x07 \\x1b]0;title\\x07\n3%"


def test_long_values_keep_the_place_where_they_differ():
    paths = [f"/{'store/' * 30}run{n}/{'reco/' * 30}out.root" for n in (1, 2)]

    assert [f"run{n}" in abridged(path, 80, first_difference(paths)) for n, path in enumerate(paths, 1)] == [
        True
    ] * 2
    assert abridged(paths[0], 80, first_difference(paths[:1])).endswith("out.root")


@pytest.mark.parametrize(
    ("test", "value"), [("n=1000", "1e3"), ("n=0.50", ".5"), ("n=12.5", "1.25e1"), ('n=é "a"', 'é "a"')]
)
def test_the_search_does_not_narrow_a_match_away(test, value):
    (condition,) = next(
        choice for choice in readings(test, ()) if choice.where and not (choice.text or choice.message)
    ).where

    assert condition.holds({"N": value})
    assert condition.telltale in value.replace(".", "")
