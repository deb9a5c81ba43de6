"""The supervisor signals a child's group only while the child's pid cannot have gone to a stranger."""

import os
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.waiting import wait_for
from workers.supervisor.children import Child


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("clear_up", [Child.keep_alive, lambda child: child.stop(1)], ids=["restart", "stop"])
def test_a_dead_child_keeps_its_pid_until_what_it_left_behind_is_killed(tmp_path, clear_up):
    def run():
        (tmp_path / "new").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
        (tmp_path / "new").rename(tmp_path / "pid")
        signal.pause()

    child, sibling = Child("test child", run), Child("test sibling", signal.pause)
    child.keep_alive()
    try:
        wait_for((tmp_path / "pid").exists)
        process = psutil.Process(child.pid)
        (left_behind,) = process.children()
        process.kill()
        wait_for(lambda: child.pid is None)
        sibling.keep_alive()
        assert (process.status(), has_ended(left_behind)) == (psutil.STATUS_ZOMBIE, False)
        clear_up(child)
        wait_for(lambda: has_ended(left_behind))
        with pytest.raises(ChildProcessError):
            os.waitpid(process.pid, os.WNOHANG)
    finally:
        child.stop(0)
        sibling.stop(0)
