"""Settings: the group's `defaults.toml`, below `config.toml` in the state folder, below `HTCO_<NAME>`."""

import json
import logging
import os
import re
import stat
import tomllib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.recovery.rules import HoldRule
from orchestrator.errors import InputError
from orchestrator.host.home import Home
from orchestrator.options import Count, Options, Positive, describe
from orchestrator.system import atomic, folders

log = logging.getLogger(__name__)

_PREFIX = "HTCO_"
GROUP_DEFAULTS = "defaults.toml"
# These are all that the group's file may set. None of them runs a command or sends data.
_OF_THE_GROUP = (
    *("cap", "hold_rules", "defaults.accounting_group", "defaults.retries", "defaults.retry_on"),
    *(
        "defaults.no_retry_on",
        "defaults.eviction_retries",
        "defaults.hold_retries",
        "defaults.backoff_seconds",
    ),
    *("defaults.max_memory", "defaults.max_disk", "defaults.max_failures", "defaults.halt_after"),
    *("defaults.max_queued", "defaults.max_running", "defaults.timeout"),
)
_MOST_BYTES = 2**16


def _names(value: Any) -> Any:
    return re.findall(r"""[^\s,\[\]"']+""", value) if isinstance(value, str) else value


def _absolute(path: Path) -> Path:
    if not (path := Path(os.path.expanduser(path))).is_absolute():
        raise ValueError("it must be an absolute path")
    return path


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_names)]
Interval = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class SiteRule(BaseModel):
    """One `[[hold_rules]]` table: what a site means by a hold or, if it gives no code, by a removal."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    cause: Literal[
        "memory", "disk", "timeout", "evicted", "transient_hold", "permanent_hold", "credential", "person"
    ]
    code: int | None = None
    subcode: int | None = None
    message: re.Pattern[str] | None = None

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if self.code is None and self.message is None:
            raise ValueError("a rule needs a code or a message")
        return self

    @property
    def rule(self) -> HoldRule:
        codes = () if self.code is None else (self.code,)
        return HoldRule(
            Cause(self.cause), codes, self.subcode, self.message.pattern if self.message else None
        )


class Defaults(Options):
    # These are default submit commands for `map`.
    assignments: dict[str, str | int | float | bool] = Field(default={}, exclude=True)
    encoding: str | None = Field(default=None, exclude=True)  # of tables that are not Unicode


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    cap: Positive = 500
    reserve: Count | None = None
    poll_seconds: Interval = 15
    schedd: str | None = None
    schedd_timeout_seconds: Interval = 60
    event_log: bool = True
    output_grace_seconds: float = Field(default=60, ge=0, le=86400)  # NFS may show a new file this late
    avoid_seconds: Interval = 1800
    hold_rules: tuple[SiteRule, ...] = ()
    listen: str = "127.0.0.1:19618"
    use_systemd: bool = True
    metrics_job_limit: Count = 1000
    metrics_need_token: bool = False
    repair_my_jobs: bool = False
    watch_users: Names = ()
    watch_groups: Names = ()
    watch_constraint: str | None = None
    watch_schedds: Names = ()
    watched_days: Interval = 7
    group_folder: Annotated[Path, AfterValidator(_absolute)] | None = None
    sample_seconds: Interval = 30
    period_seconds: Interval = 600
    period_days: Interval = 30
    probe_folder: Annotated[Path, AfterValidator(_absolute)] | None = None
    redis_url: Annotated[str, Field(pattern=r"^(rediss?|unix)://")] | None = None
    database_url: Annotated[str, Field(pattern=r"^postgres(ql)?(\+psycopg)?://")] | None = None
    defaults: Defaults = Defaults()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.reserve is not None and self.reserve >= self.cap:
            raise ValueError("reserve must be less than cap")
        port = self.listen.rpartition(":")[2]
        if self.listens and not (self.address[0] and port.isdecimal() and int(port) < 2**16):
            raise ValueError("listen must be HOST:PORT, such as 127.0.0.1:19618, or none")
        return self

    @property
    def listens(self) -> bool:
        return self.listen.lower() != "none"

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port) if port.isdecimal() else 0

    @property
    def watches(self) -> bool:
        return bool(self.watch_users or self.watch_groups or self.watch_constraint)

    def users_followed(self, account: str) -> tuple[str, ...]:
        return (*self.watch_users, *[account] * self.repair_my_jobs)

    @property
    def reads_feeds(self) -> bool:
        return self.watches and self.group_folder is not None

    @property
    def overdue_seconds(self) -> float:
        """A last good poll that is older than this means trouble."""
        return 3 * self.poll_seconds + self.schedd_timeout_seconds

    def cap_and_reserve(self, owner_limit: int | None) -> tuple[int, int]:
        cap = self.cap if owner_limit is None else min(self.cap, owner_limit)
        return cap, cap * 2 // 100 if self.reserve is None else min(self.reserve, max(0, cap - 1))


def load_settings(home: Home) -> Settings:
    own = _read(home.config)
    settings = _validated(own, f"{home.config} and from {_PREFIX}* variables")
    try:
        return _validated(_below(own, shared), "") if (shared := group_defaults(home, settings)) else settings
    except InputError as error:  # the admin's mistake must not stop every member
        _warn_once(f"The group's defaults are not used. {error}")
        return settings


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _validated(values: dict[str, Any], source: str) -> Settings:
    known = [*Settings.model_fields, *Defaults.model_fields, *SiteRule.model_fields]
    # pydantic passes over a misspelt variable; handing it in makes it the same error as a misspelt key.
    names = {name.partition(".")[0] for name in _variables()}
    strays: dict[str, Any] = dict.fromkeys(names - {"home", *Settings.model_fields}, "")
    try:
        return Settings(**values | strays)
    except ValidationError as error:
        problem = describe(error, "setting", known)
    except SettingsError as error:
        problem = f"{error}; give it as JSON."
    raise InputError(f"{problem} Settings come from {source or GROUP_DEFAULTS}.")


def _variables() -> dict[str, str]:
    """Return our variables' names, by the dotted name of their setting."""
    ours = (name for name in os.environ if name.startswith(_PREFIX))
    return {name.removeprefix(_PREFIX).lower().replace("__", "."): name for name in ours}


def _dotted(values: dict[str, Any]) -> list[str]:
    inner = values.get("defaults")
    if not isinstance(inner, dict):
        return list(values)
    return [*(name for name in values if name != "defaults"), *(f"defaults.{name}" for name in inner)]


def _below(own: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any]:
    """The first hold rule that matches wins."""
    rules = shared.get("hold_rules", [])
    return (
        shared
        | own
        | {
            "defaults": shared.get("defaults", {}) | own.get("defaults", {}),
            "hold_rules": own.get("hold_rules", []) + rules if isinstance(rules, list) else rules,
        }
    )


def group_defaults(home: Home, settings: Settings) -> dict[str, Any]:
    """Any member can put a file into the group's folder, so only one of the folder's owner is believed."""
    folder = settings.group_folder
    copy = home.path / "group-defaults.toml"  # It stands in while the folder is away, as it may be at boot.
    if folder is None:
        return {}
    if folders.why_unreachable(str(folder)):
        return _read(copy)
    path = folder / GROUP_DEFAULTS
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if (
                status.st_uid != folder.stat().st_uid
                or status.st_nlink > 1
                or not stat.S_ISREG(status.st_mode)
            ):
                raise InputError(f"{path} is no plain file of the folder's owner, who should replace it.")
            if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                raise InputError(f"Others can write {path}. Its owner should run `chmod go-w` on it.")
            if status.st_size > _MOST_BYTES:
                raise InputError(f"{path} is larger than {_MOST_BYTES:,} bytes.")
            data = file.read(_MOST_BYTES)
    except FileNotFoundError:
        data = b""
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. It must be a plain file.") from None
    values = _parse(path, data)
    if others := [name for name in _dotted(values) if name not in _OF_THE_GROUP]:
        raise InputError(f"{path} may not set {others[0][:100]!r}. docs/admin.md lists what it may.")
    with suppress(OSError):
        if data != (copy.read_bytes() if copy.exists() else b""):
            with atomic.writing(copy, sync=False) as kept:
                kept.write(data)
    return values


def origins(home: Home, settings: Settings) -> dict[str, str]:
    """Where each value that is not a default comes from. Raises if the group's file cannot be used."""
    own, shared = _read(home.config), group_defaults(home, settings)
    _validated(_below(own, shared), "")
    found = dict.fromkeys(_dotted(shared), f"{settings.group_folder}/{GROUP_DEFAULTS}")
    for name in _dotted(own):
        found[name] = (
            f"{home.config}, and then {found[name]}"
            if name == "hold_rules" and name in found
            else str(home.config)
        )
    return found | {
        name: "the environment"
        for name, variable in _variables().items()
        if name != "home" and os.environ[variable]
    }


def _read(path: Path) -> dict[str, Any]:
    try:
        return _parse(path, path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _parse(path: Path, data: bytes) -> dict[str, Any]:
    try:
        # Notepad and PowerShell write byte order marks. Comments may be in any encoding.
        return tomllib.loads(data.decode(json.detect_encoding(data), errors="replace"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Lines look like `cap = 200` or `schedd = "a"`.'
        ) from None
