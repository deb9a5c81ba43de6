import pytest
from hypothesis import seed
from hypothesis.stateful import run_state_machine_as_test

from tests.model.machine import Study, profile


@pytest.mark.timeout(900)
@pytest.mark.parametrize("histories", [3, pytest.param(8, marks=pytest.mark.thorough)])
def test_whatever_is_current_equals_a_run_from_scratch_and_no_good_result_is_lost(histories):
    run_state_machine_as_test(seed(1)(Study), settings=profile(histories, steps=30))
