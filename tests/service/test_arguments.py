"""No value of any argument gives a traceback, and no empty choice stands for all items."""

from contextlib import suppress

import click
import pytest

from orchestrator import api
from orchestrator.cli import htco
from orchestrator.errors import HtcoError, InputError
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


@pytest.fixture
def rig(tmp_path, monkeypatch):
    rig = Rig(tmp_path)
    rig.add("s", 3)
    (tmp_path / "a.sub").write_text("executable = /bin/true\nqueue\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HTCO_HOME", str(rig.home.path))
    monkeypatch.setattr(api.Sweep, "_start_service", lambda _: None)
    return rig


@pytest.mark.parametrize("flag", ["--message", "--where", "--index"])
@pytest.mark.parametrize("name", ["cancel", "retry", "items"])
def test_an_unset_shell_variable_chooses_nothing(rig, name, flag):
    with pytest.raises(InputError):
        htco.main([name, "s", flag, ""], standalone_mode=False)
    assert rig.counts() == {"pending": 3}


def test_an_empty_list_of_indexes_cancels_nothing_whatever_else_is_chosen(rig):
    sweep = api.Sweep("s")
    assert [sweep.cancel([]), sweep.cancel(iter([]), where="n=1"), sweep.cancel([], states="pending")] == [
        0
    ] * 3
    htco.main(["cancel", "s", "--where", "n=1"], standalone_mode=False)
    assert rig.counts() == {"pending": 2, "cancelled": 1}


@pytest.mark.parametrize("name", COMMANDS)
def test_odd_values_give_a_result_or_a_message(rig, name):
    rig.tick()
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
