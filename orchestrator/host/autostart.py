"""Bring the service back after a reboot or a kill, by a timer of the user's own systemd or cron.

The timer runs a shell script, which starts Python only if the service had work when it was last seen.
"""

import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from orchestrator.errors import HtcoError
from orchestrator.host import logout, service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings, load_settings
from orchestrator.system import atomic

MINUTES = 5
MONITORING = "monitoring"  # this file lists the folders that `htco monitoring` has written
_SCRIPT = "autostart"
_SECONDS = 30
# A timer reads no profile. The script is as private as the rest of the state folder.
_CARRIED = re.compile(
    r"PATH|PYTHONPATH|LANG|LC_\w+|TZ|KRB5\w+|X509_\w+|CONDOR_CONFIG|_(CONDOR|condor)_\w+|HTCO_\w+"
)
_TEXT = """#!/bin/sh
# `htco autostart on` has written this, and writes it anew each time.
cd {home} && [ "$(uname -n)" = "$(cat host)" ] || exit 0
{variables}
[ ! -e {monitoring} ] || while IFS= read -r folder; do
  [ -O "$folder" ] && [ -O "$folder/run" ] && "$folder/run" revive </dev/null
done <{monitoring}
[ ! -e {has_work} ] || exec {python} -P -m orchestrator.host.autostart >>service.log 2>&1
"""
_UNITS = {
    "service": """[Unit]
Description=Start htco again if it has work

[Service]
Type=oneshot
ExecStart=/bin/sh {script}
# What the script starts has to outlive it.
KillMode=process
""",
    "timer": f"""[Timer]
OnActiveSec=20s
OnUnitInactiveSec={MINUTES}min

[Install]
WantedBy=timers.target
""",
}


def is_on(home: Home) -> bool:
    return (home.path / _SCRIPT).exists()


def is_always_wanted(settings: Settings) -> bool:
    """Jobs that are submitted by hand may come at any time."""
    return settings.watches or settings.repair_my_jobs


def note_work(home: Home, has_work: bool) -> None:
    with suppress(OSError):  # a full disk must not end the service
        if has_work != home.has_work.exists():
            home.has_work.touch() if has_work else home.has_work.unlink()


def turn_on(home: Home, settings: Settings) -> str:
    """Return what will do it. A user's systemd starts at boot only if it lingers."""
    service.check_can_serve(home, settings)
    script = home.path / _SCRIPT
    if not str(script).isprintable():
        raise HtcoError(
            f"No timer can name {str(home.path)!r}. Set HTCO_HOME to a folder with a plainer name."
        )
    turn_off(home)
    with atomic.writing(script, 0o700) as file:
        file.write(os.fsencode(_script(home)))
    if settings.use_systemd and _lingers() and _start_timer(home):
        by = "your systemd"
    elif _put_into_crontab(
        home, f"*/{MINUTES} * * * * /bin/sh {shlex.quote(str(script))}".replace("%", r"\%")
    ):
        by = "your crontab"
    else:
        turn_off(home)
        raise HtcoError(
            "Neither a lingering systemd of your own nor cron is available here. Ask the site for "
            "`loginctl enable-linger`, or for a crontab."
        )
    if is_always_wanted(settings):
        note_work(home, True)
        revive(home, settings)
    return by


def turn_off(home: Home) -> bool:
    """Return whether it was on."""
    was_on = is_on(home)
    (home.path / _SCRIPT).unlink(missing_ok=True)
    if _unit(home, "timer").exists():
        _run("systemctl", "--user", "disable", "--now", _unit(home, "timer").name)
        for kind in _UNITS:
            _unit(home, kind).unlink(missing_ok=True)
        _run("systemctl", "--user", "daemon-reload")
    _put_into_crontab(home, None)
    return was_on


def revive(home: Home, settings: Settings) -> None:
    if not service.running(home):
        service.spawn(home, on_demand=not settings.watches)


def _script(home: Home) -> str:
    variables = {name: value for name, value in os.environ.items() if _CARRIED.fullmatch(name)}
    variables["HTCO_HOME"] = str(home.path)
    return _TEXT.format(
        home=shlex.quote(str(home.path)),
        variables="\n".join(
            f"export {name}={shlex.quote(value)}" for name, value in sorted(variables.items())
        ),
        monitoring=MONITORING,
        has_work=home.has_work.name,
        python=shlex.quote(sys.executable),
    )


def _lingers() -> bool:
    if logout.policy().lingers is not True:
        _run("loginctl", "--no-ask-password", "enable-linger")
    return logout.policy().lingers is True


def _unit(home: Home, kind: str) -> Path:
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "systemd/user"
    return folder / f"htco-{home.id}.{kind}"


def _start_timer(home: Home) -> bool:
    for kind, text in _UNITS.items():
        _unit(home, kind).parent.mkdir(parents=True, exist_ok=True)
        script = logout.unit_word(str(home.path / _SCRIPT)).replace("$", "$$")
        _unit(home, kind).write_bytes(os.fsencode(text.format(script=script)))
    _run("systemctl", "--user", "daemon-reload")
    done = _run("systemctl", "--user", "enable", "--now", _unit(home, "timer").name)
    return done is not None and done.returncode == 0


def _put_into_crontab(home: Home, line: str | None) -> bool:
    """A crontab that cannot be read is never written, since that would erase it."""
    listed = _run("crontab", "-l")
    if listed is None or (listed.returncode and b"no crontab" not in listed.stderr):
        return False
    mark = f" # htco {home.id}".encode()
    old = listed.stdout.splitlines()
    new = [one for one in old if not one.endswith(mark)] + ([os.fsencode(line) + mark] if line else [])
    written = listed if new == old else _run("crontab", "-", text=b"".join(one + b"\n" for one in new))
    return written is not None and written.returncode == 0


def _run(*command: str, text: bytes = b"") -> subprocess.CompletedProcess[bytes] | None:
    with suppress(OSError, subprocess.SubprocessError):
        environment = os.environ | {"LC_ALL": "C"}
        return subprocess.run(command, input=text, capture_output=True, timeout=_SECONDS, env=environment)
    return None


if __name__ == "__main__":
    revive(Home.locate(), load_settings(Home.locate()))
