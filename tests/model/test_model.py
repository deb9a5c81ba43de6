from hypothesis import seed
from hypothesis.stateful import run_state_machine_as_test

from tests.model.machine import Study, profile


def test_whatever_is_current_equals_a_run_from_scratch_and_no_good_result_is_lost():
    run_state_machine_as_test(seed(1)(Study), settings=profile(histories=8, steps=30))
