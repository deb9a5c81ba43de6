from orchestrator.core.status.forecast import seconds_left

HOUR = 3600
FLOW = [(-10 * n - HOUR, -10 * n) for n in range(1, 201)]  # jobs of an hour, one ending every 10 s


def test_a_steady_flow_gives_its_pace():
    assert seconds_left(FLOW, 200, 5000, 0, 0) == 50_000


def test_the_last_jobs_need_their_whole_run_however_few_they_are():
    assert seconds_left(FLOW, 200, 2, -600, 0) == HOUR - 600


def test_nothing_is_promised_from_too_few_jobs_or_for_stragglers():
    assert seconds_left(FLOW[:2], 2, 5000, 0, 0) is None
    assert seconds_left(FLOW, 200, 1, -3 * HOUR, 0) is None
