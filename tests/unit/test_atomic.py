"""A file appears whole or not at all."""

import errno
import os
from pathlib import Path

import pytest

from orchestrator.system import atomic


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_draft_is_private_and_the_file_gets_its_mode_whatever_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        with atomic.writing(tmp_path / "a", 0o755) as file:
            file.write(b"new")
            assert list(tmp_path.iterdir()) == [Path(file.name)] != [tmp_path / "a"]
            assert os.stat(file.name).st_mode & 0o777 == 0o600
    finally:
        os.umask(before)
    assert (contents(tmp_path), (tmp_path / "a").stat().st_mode & 0o777) == ({"a": b"new"}, 0o755)


def test_an_interruption_leaves_the_old_file_and_no_draft(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic.writing(tmp_path / "a"):
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": b"old"}


def test_a_link_is_replaced_and_not_followed(tmp_path):
    (tmp_path / "target").write_bytes(b"old")
    (tmp_path / "a").symlink_to("target")
    with atomic.writing(tmp_path / "a") as file:
        file.write(b"new")
    assert contents(tmp_path) == {"a": b"new", "target": b"old"}


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_without_replace_the_first_to_finish_wins(tmp_path, monkeypatch, has_hard_links):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse)
    with atomic.writing(tmp_path / "a", replace=False) as slow:
        slow.write(b"slow")
        with atomic.writing(tmp_path / "a", replace=False) as quick:
            quick.write(b"quick")
    assert contents(tmp_path) == {"a": b"quick"}
