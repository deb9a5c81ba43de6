"""Flags and arguments that several commands share."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

import click

from orchestrator.core.lifecycle.states import Cause, ItemState
from orchestrator.errors import InputError
from orchestrator.options import FLAGS, OF_PARENTS, Options

F = TypeVar("F", bound=Callable[..., Any])

ITEMS = ("assignments", "table", "encoding", "decimal_comma", "as_typed", "grid", "split", "parts")
SHIPPING = ("stage", "env", "env_from")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
dry_run = click.option(
    "--dry-run", is_flag=True, help="Say what would run, why and at what cost, and run nothing."
)


class WithCommand(click.Command):
    """Takes `words` after a `--`. Click would drop that border between assignments and the command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        border = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:border])
        ctx.params["words"] = args[border + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


def whole_number(text: str) -> int:
    """The type of every index and count. SQL takes none beyond 64 bits."""
    with suppress(ValueError):
        if 0 <= int(text) < 10**18:
            return int(text)
    raise click.BadParameter("give a whole number from 0 up, of at most 18 digits.")


def since(default: str | None) -> Callable[[F], F]:
    return click.option(
        "--since",
        default=default,
        show_default=True,
        metavar="WHEN",
        callback=lambda _context, _option, text: text if text is None else _moment(text),
        help="How long ago, such as 90m, 12h, 30d or 4w; or a date, such as 2026-09-01.",
    )


until = click.option(
    "--until",
    metavar="WHEN",
    callback=lambda _context, _option, text: text if text is None else _moment(text, "--until"),
    help="The same for the end, which is left out.",
)


def _moment(text: str, flag: str = "--since") -> float:
    if span := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(s|m|min|h|d|w)", text.strip().lower()):
        return max(0, time.time() - float(span[1]) * _SECONDS[span[2][0]])
    try:
        return max(0, datetime.fromisoformat(text.strip()).timestamp())
    except (ValueError, OverflowError):
        raise InputError(f"{flag} {text!r} is no time. Write it as 12h, 30d or 2026-09-01.") from None


def shipping(command: F) -> F:
    """These arrive under the names in SHIPPING."""
    for decorator in (
        click.option("--env-from", metavar="PREFIX", help="The same for the environment in this folder."),
        click.option(
            "--env/--no-env", default=None, help="Send the active conda or virtual environment along."
        ),
        click.option(
            "--stage",
            multiple=True,
            metavar="PATH",
            help="A read-only file or folder to send once to each node. May be repeated.",
        ),
    ):
        command = decorator(command)
    return command


def take_shipping(arguments: dict[str, Any]) -> dict[str, Any]:
    return given({name: arguments.pop(name) for name in SHIPPING})


def parent_options(command: F) -> F:
    return sweep_options(command, OF_PARENTS)


def sweep_options(command: F, names: Sequence[str] = tuple(Options.model_fields)) -> F:
    """A flag for each of `Options`. Values stay text, for the model to judge."""
    for name in reversed(names):
        field = Options.model_fields[name]
        flag = name.replace("_", "-")
        if field.annotation is bool:
            option = click.option(f"--{flag}/--no-{flag}", name, default=None, help=field.description)
        else:
            default = "" if field.default in (None, ()) else f"  [default: {field.default}]"
            option = click.option(
                f"--{flag}",
                name,
                multiple=FLAGS[name].repeats,
                metavar=FLAGS[name].metavar,
                help=f"{field.description}{default}",
            )
        command = option(command)
    return command


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were used. `none` takes a limit away."""
    return {
        name: None if value == "none" else value for name, value in options.items() if value not in (None, ())
    }


def description_arguments(command: F) -> F:
    return click.argument("file")(item_arguments(command))


def item_arguments(command: F) -> F:
    """These arrive under the names in ITEMS."""
    for decorator in (
        click.option("--parts", metavar="N", help="How many items --split makes."),
        click.option(
            "--split",
            metavar="START..STOP|'GLOB'",
            help="Give each item a start and a stop, which is left out, unlike a grid's last value. "
            "With a pattern, give each some files, balanced by size.",
        ),
        click.option(
            "--grid",
            multiple=True,
            metavar="NAME=VALUES",
            help="One item for each combination: a=1,2 or b=1..9.",
        ),
        click.option(
            "--as-typed", is_flag=True, help="Pass on what looks like units, sums or decimal commas."
        ),
        click.option("--decimal-comma", is_flag=True, help="Read the table's 10,5 as 10.5."),
        click.option("--encoding", metavar="NAME", help="The table's encoding, such as gbk or cp1252."),
        click.option(
            "--table",
            metavar="FILE",
            help="One item for each row of a CSV, TSV, JSON, JSON Lines or xlsx file.",
        ),
        click.argument("assignments", nargs=-1, metavar="[NAME=VALUE]..."),
    ):
        command = decorator(command)
    return command


def _unless_absent(_context: click.Context, _parameter: click.Parameter, words: Sequence[str]) -> object:
    """The API takes an empty list to choose nothing."""
    return words or None


def choice(command: F) -> F:
    """The flags that choose items, under the names of `api.choice`'s arguments."""
    for decorator in (
        click.option(
            "--message", metavar="TEXT", help="Those that failed with this in their last error line."
        ),
        click.option("--missing", is_flag=True, help="Those that have run and lack their output files."),
        click.option("--stale", is_flag=True, help="Those that are done, and would now run differently."),
        click.option(
            "--cause",
            "causes",
            multiple=True,
            type=click.Choice(list(map(str, Cause))),
            metavar="CAUSE",
            callback=_unless_absent,
            help="Those with this cause.",
        ),
        click.option(
            "--state",
            "states",
            multiple=True,
            type=click.Choice(list(map(str, ItemState))),
            callback=_unless_absent,
            help="Those in this state.",
        ),
        click.option(
            "--where",
            multiple=True,
            metavar="TEST",
            help="Those whose parameter passes, as in mass=3 or 'seed<10'.",
        ),
        click.option(
            "--index",
            "indexes",
            multiple=True,
            metavar="LIST",
            callback=lambda _context, _parameter, words: index_ranges(words) or None,
            help="These items, as in 3,7,10-19.",
        ),
    ):
        command = decorator(command)
    return command


def _as_job(_context: click.Context, _parameter: click.Parameter, words: Sequence[str]) -> str:
    if len(words) > 2:
        raise InputError("Give one job, as CLUSTER.PROC, NAME:INDEX or NAME INDEX.")
    return ":".join(words)


job = click.argument("job", nargs=-1, required=True, metavar="JOB", callback=_as_job)


def changes(words: Sequence[str]) -> dict[str, str]:
    for word in words:
        if not word.partition("=")[0].strip() or "=" not in word:
            raise InputError(f"{word!r} is no change of a submit command. Write it as in request_memory=4G.")
    return {name.strip(): text.strip() for name, _, text in (word.partition("=") for word in words)}


def index_ranges(words: Sequence[str]) -> list[range]:
    """From words such as `3`, `5,8` and `10-19`."""
    spans = []
    for word in (part.strip() for words_ in words for part in words_.split(",")):
        span = re.fullmatch(r"(\d{1,18})(?:(?:-|\.\.)(\d{1,18}))?", word)
        if not span or int(span[2] or span[1]) < int(span[1]):
            raise InputError(f"{word!r} is no item index. Give numbers and ranges, as in 3,7,10-19.")
        spans.append(range(int(span[1]), int(span[2] or span[1]) + 1))
    return spans


def take_parents(arguments: dict[str, Any]) -> dict[str, Any]:
    return given({name: arguments.pop(name) for name in OF_PARENTS})
