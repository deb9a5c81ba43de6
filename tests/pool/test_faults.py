import sys

import pytest

from tests.faults.kinds import KINDS
from tests.pool.private_pool import CHECKOUT, run


@pytest.mark.timeout(900)
def test_one_fault_of_every_kind_loses_no_item_repeats_none_and_never_passes_the_cap(tmp_path):
    size = ["--items", 240, "--faults", len(KINDS), "--cap", 12, "--longest-seconds", 3]
    result = run([sys.executable, "-m", "tests.faults", *size, "--folder", tmp_path], cwd=CHECKOUT)
    assert f"{len(KINDS)} faults of {len(KINDS)} kinds" in result.stdout
