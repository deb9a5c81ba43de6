"""Settings: `config.toml` in the state folder, overridden by `HTCO_<NAME>`."""

import json
import os
import re
import tomllib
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

_PREFIX = "HTCO_"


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
    known = [*Settings.model_fields, *Defaults.model_fields, *SiteRule.model_fields]
    # pydantic passes over a misspelt variable; handing it in makes it the same error as a misspelt key.
    names = {
        name.removeprefix(_PREFIX).lower().partition("__")[0]
        for name in os.environ
        if name.startswith(_PREFIX)
    }
    strays: dict[str, Any] = dict.fromkeys(names - {"home", *Settings.model_fields}, "")
    try:
        return Settings(**_read(home.config) | strays)
    except ValidationError as error:
        problem = describe(error, "setting", known)
    except SettingsError as error:
        problem = f"{error}; give it as JSON."
    raise InputError(f"{problem} Settings come from {home.config} and from {_PREFIX}* variables.")


def _read(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        # Notepad and PowerShell write byte order marks. Comments may be in any encoding.
        return tomllib.loads(data.decode(json.detect_encoding(data), errors="replace"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Lines look like `cap = 200` or `schedd = "a"`.'
        ) from None
