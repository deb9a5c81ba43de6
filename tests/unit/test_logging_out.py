"""What becomes of the service at logout. Scripts stand in for systemd's programs, which no test can run."""

import os

import pytest

from orchestrator.errors import HtcoError
from orchestrator.explain.doctor import service_checks
from orchestrator.host import logout
from orchestrator.host.home import ALIVE_SECONDS, Home
from orchestrator.host.settings import Settings

LOGINCTL = '#!/bin/sh\ncase $1 in show-session) echo "$LOGIND" ;; show-user) echo "Linger=$LINGER" ;; esac\n'
KILLS = "KillUserProcesses=yes"
SPARES = "KillUserProcesses=no"


@pytest.mark.parametrize(
    ("logind", "linger", "has_systemd", "may_use_it", "is_scoped", "level", "words"),
    [
        (KILLS, "yes", True, True, True, "ok", "under your own systemd"),
        (KILLS, "no", True, True, True, "warning", "loginctl enable-linger"),
        (KILLS, "yes", True, False, True, "warning", "use_systemd = true"),
        (KILLS, "no", False, True, False, "warning", "ask the site"),
        (f"{KILLS}\nKillOnlyUsers=somebody-else", "no", True, True, False, "ok", "alone"),
        (SPARES, "no", True, True, False, "ok", "alone"),  # a scope would end with the last login
        ("", "", False, True, False, "ok", "no logind answers"),
    ],
)
def test_doctor_says_whether_the_service_survives(
    tmp_path, monkeypatch, logind, linger, has_systemd, may_use_it, is_scoped, level, words
):
    for name, text in {"loginctl": LOGINCTL, "systemd-run": f"#!/bin/sh\nexit {1 - has_systemd}\n"}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    for name, value in {"PATH": str(tmp_path), "LOGIND": logind, "LINGER": linger}.items():
        monkeypatch.setenv(name, value)
    answer = service_checks.after_logout(Home(tmp_path), Settings(use_systemd=may_use_it))
    assert (logout.scope_helps(), answer[0]) == (is_scoped, level)
    assert words in answer[1]


def test_a_command_on_another_login_node_says_how_to_go_on(tmp_path):
    (tmp_path / "host").write_text("login7")
    (announcement := tmp_path / "service.json").touch()
    with pytest.raises(HtcoError, match="It is running there, so go on with `ssh login7`"):
        Home(tmp_path).claim()
    os.utime(announcement, (0, announcement.stat().st_mtime - ALIVE_SECONDS))
    with pytest.raises(HtcoError, match=r"not running there\. Move it here with `htco adopt`"):
        Home(tmp_path).claim()
