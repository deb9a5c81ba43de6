"""Whether the service outlives its user's login, and how the user's own systemd can see to that."""

import json
import os
import pwd
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# A scope, unlike a unit, keeps the caller's environment, files and keyring, and so its AFS token.
IN_A_SCOPE = ("systemd-run", "--user", "--scope", "--quiet", "--collect", "--description=htco", "--")
_SECONDS = 5


@dataclass(frozen=True)
class LogoutPolicy:
    """What logind does at logout. A field is None where that is not known, as without logind."""

    kills: bool | None  # it kills the login's processes
    lingers: bool | None  # the user's systemd stays after the last login


def policy() -> LogoutPolicy:
    """Without a session's name, `show-session` tells of logind itself."""
    user = pwd.getpwuid(os.geteuid()).pw_name
    logind = _properties("show-session")
    lingers = _properties("show-user", user).get("Linger")
    only = logind.get("KillOnlyUsers", "").split()
    is_meant = user in only if only else logind.get("KillUserProcesses") == "yes"
    kills = is_meant and user not in logind.get("KillExcludeUsers", "").split()
    return LogoutPolicy(
        kills if "KillUserProcesses" in logind else None, lingers == "yes" if lingers else None
    )


def scope_helps() -> bool:
    """A scope does harm where logind spares a login's processes, but ends the user's systemd at logout."""
    return _output(*IN_A_SCOPE, "true") is not None and policy() != LogoutPolicy(kills=False, lingers=False)


def is_under_user_systemd(pid: int) -> bool:
    return f"/user@{os.geteuid()}.service/" in _cgroup(pid)


def is_system_unit(pid: int) -> bool:
    return any(
        line.endswith("/htco.service") and "/system.slice/" in line for line in _cgroup(pid).splitlines()
    )


def _cgroup(pid: int) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/cgroup").read_text()
    return ""


def outlook(rules: LogoutPolicy, *, in_user_systemd: bool, may_use_systemd: bool) -> tuple[bool, str]:
    """Whether the service survives, as far as logind tells, and that in words."""
    later = "Queued jobs go on, and `htco wait NAME` starts it again."
    if in_user_systemd and rules.lingers is False:
        return False, f"The service ends with your last login here. Run `loginctl enable-linger`. {later}"
    if in_user_systemd:
        unless = "" if rules.lingers else ", if `loginctl enable-linger` is in force"
        return True, f"the service survives it under your own systemd{unless}"
    if rules.kills:
        remedy = (
            "If `systemd-run --user --scope true` works, run `htco stop` and start anew; else ask the site."
            if may_use_systemd
            else "Set use_systemd = true."
        )
        return False, f"This machine kills your processes at logout, and so the service. {remedy} {later}"
    if rules.kills is None:
        return True, "no logind answers, so the service survives it unless the site ends processes otherwise"
    return True, "the service survives it, since logind leaves your processes alone"


def _properties(*arguments: str) -> dict[str, str]:
    lines = (line.partition("=") for line in (_output("loginctl", *arguments) or "").splitlines())
    return {name: value for name, _, value in lines}


def _output(*command: str) -> str | None:
    """The command's output, or None if it fails."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_SECONDS, check=True
        ).stdout
    return None


def unit_word(text: str) -> str:
    """systemd reads the escapes of C within quotes, and expands a percent sign everywhere."""
    return json.dumps(text, ensure_ascii=False).replace("%", "%%")
