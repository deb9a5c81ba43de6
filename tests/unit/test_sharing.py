from dataclasses import replace

from hypothesis import given, seed
from hypothesis import strategies as st

from orchestrator.core.submitting.recounts import pause_after_refusal
from orchestrator.core.submitting.sharing import Claim, plan


@st.composite
def claims(draw):
    found = []
    for sweep in range(draw(st.integers(1, 5))):
        queued = draw(st.integers(0, 40))
        idle = draw(st.integers(0, queued))
        claim = Claim(
            sweep=sweep,
            queued=queued,
            ready=draw(st.integers(0, 100)),
            idle=idle,
            withdrawable=draw(st.integers(0, idle)),
            weight=draw(st.sampled_from([0.5, 1, 3])),
            priority=draw(st.integers(0, 1)),
            max_queued=draw(st.none() | st.integers(1, 30)),
            max_idle=draw(st.none() | st.integers(1, 30)),
        )
        found.append(claim)
    return found


@seed(2)
@given(st.integers(-20, 100), claims())
def test_a_plan_keeps_every_limit_and_wastes_no_room(room, claims):
    result = plan(room, claims)
    assert sum(result.submit.values()) == min(max(0, room), sum(claim.headroom for claim in claims))
    assert not result.submit.keys() & result.withdraw.keys()
    for claim in claims:
        assert result.submit.get(claim.sweep, 0) <= claim.headroom
        assert result.withdraw.get(claim.sweep, 0) <= claim.withdrawable


@seed(3)
@given(st.integers(0, 100), claims())
def test_withdrawals_come_to_an_end(room, claims):
    for _ in range(6):
        result = plan(room, claims)
        moved = {
            claim.sweep: result.submit.get(claim.sweep, 0) - result.withdraw.get(claim.sweep, 0)
            for claim in claims
        }
        room -= sum(moved.values())
        claims = [
            replace(
                c, queued=c.queued + n, ready=c.ready - n, idle=c.idle + n, withdrawable=c.withdrawable + n
            )
            for c in claims
            for n in [moved[c.sweep]]
        ]
    assert not result.withdraw


def test_what_one_sweep_cannot_use_goes_to_the_others_by_weight():
    wanting = [
        Claim(sweep=1, queued=0, ready=10),
        Claim(sweep=2, queued=0, ready=999),
        Claim(sweep=3, queued=0, ready=999, weight=2),
    ]
    assert plan(100, wanting).submit == {1: 10, 2: 30, 3: 60}


def test_jobs_that_are_leaving_already_are_not_withdrawn_twice():
    big = Claim(sweep=1, queued=100, ready=999, idle=100, withdrawable=95, leaving=5)
    assert plan(0, [big, Claim(sweep=2, queued=0, ready=8)]).withdraw == {1: 3}


def test_hand_submitted_jobs_alone_withdraw_nothing():
    assert plan(-30, [Claim(sweep=1, queued=100, ready=999, idle=100, withdrawable=100)]).withdraw == {}


def test_lasting_refusals_are_tried_less_and_less():
    assert [pause_after_refusal(count) for count in (1, 6, 7, 8, 1000)] == [2, 2, 4, 8, 120]
