"""Options and submit commands read a size alike."""

import pytest

from orchestrator.options import size_in, size_in_bytes


@pytest.mark.parametrize(
    ("text", "mib"),
    [("512", 512), ("4G", 4096), (" 1.5 gb ", 1536), ("2GiB", 2048), ("1K", 1), (".5T", 2**19)],
)
def test_a_size_is_rounded_up(text, mib):
    assert size_in("m", text) == mib


@pytest.mark.parametrize("text", ["1P", "2000B", "2Gi", "2 gigs", "2 * 1024", ""])
def test_what_htcondor_takes_for_an_expression_is_no_size(text):
    assert (size_in("m", text), size_in_bytes(text, 1)) == (None, None)
