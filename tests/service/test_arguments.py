"""No value of any argument gives a traceback."""

from contextlib import suppress

import click
import pytest

from orchestrator import api
from orchestrator.cli import htco
from orchestrator.errors import HtcoError
from tests.service.rig import Rig

ODD = (
    "\udcff",
    "a=\udcff",
    "9" * 400,
    "9" * 5000,
    "1e999",
    "nan",
    "-1",
    "",
    "s:" + "9" * 400,
    "9" * 30 + ".0",
)
# Each with arguments that are right. The others need a pool, and read what `check` and `set` read.
COMMANDS = {
    **{
        name: ["s"] for name in ("status", "items", "failures", "events", "collect", "report", "retry", "set")
    },
    **{name: ["s:0"] for name in ("logs", "resources", "diagnose")},
    "cancel": ["s", "--index", "2"],
    "check": ["a.sub"],
    "usage": [],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_odd_values_give_a_result_or_a_message(tmp_path, monkeypatch, name):
    rig = Rig(tmp_path)
    rig.add("s", 3)
    rig.tick()
    (tmp_path / "a.sub").write_text("executable = /bin/true\nqueue\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HTCO_HOME", str(rig.home.path))
    monkeypatch.setattr(api.Sweep, "_start_service", lambda _: None)
    right = COMMANDS[name]
    options = htco.get_command(click.Context(htco), name).params
    flags = [option.opts[0] for option in options if isinstance(option, click.Option) and not option.is_flag]
    crashes = {}
    for value in ODD:
        for words in ([value], [*right, value], *([*right, f"{flag}={value}"] for flag in flags)):
            try:
                with suppress(HtcoError, click.ClickException, SystemExit, OSError):
                    htco.main([name, *words], standalone_mode=False)
            except Exception as error:
                crashes[ascii(words)[:60]] = ascii(error)[-100:]
    assert crashes == {}
