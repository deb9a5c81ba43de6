"""What a person at a terminal meets."""

import os
import pty
import signal
import subprocess

from tests.pool.command import HTCO
from tests.pool.sweeps import SMALL


def test_run_shows_a_bar_and_ctrl_c_only_detaches(htco):
    htco.write("workers.py", "raise SystemExit('the user has a module of this name')")
    htco.write("s.sub", f"executable = /bin/true\nrequirements = MY.Go =?= true\n{SMALL}queue 3\n")
    terminal, its_side = pty.openpty()
    environment = htco.env | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        [*HTCO, "run", "s.sub"], env=environment, cwd=htco.work, stdout=its_side, stderr=its_side
    ) as run:
        os.close(its_side)
        shown = b""
        while b"3 idle" not in shown:
            shown += os.read(terminal, 4096)
        run.send_signal(signal.SIGINT)
        while b"htco cancel s" not in shown:
            shown += os.read(terminal, 4096)
        assert run.wait() == 130
    os.close(terminal)
    assert "━".encode() in shown
    assert htco.get("/healthz")
    assert len(htco.pool.queue()) == 3
    assert "3 items cancelled" in htco("cancel", "s").stdout
    assert htco("wait", "s", check=False).returncode == 1


def test_a_failed_authentication_is_explained_and_nothing_is_stored(htco):
    htco.write("s.sub", "executable = /bin/true\nqueue\n")
    htco.env["_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS"] = "KERBEROS"
    result = htco("run", "s.sub", check=False)
    assert (result.returncode, "kinit" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert htco.json("status")["sweeps"] == []
