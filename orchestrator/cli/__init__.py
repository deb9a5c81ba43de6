"""The `htco` command."""

import gc
import logging
import os
import re
import signal
import sys
from importlib import import_module
from itertools import takewhile

import click

from orchestrator import __version__, errors
from orchestrator.core.text import harmless
from orchestrator.errors import HtcoError, InputError

# Each command's module. Only the one in use is imported.
_SECTIONS = {
    "Run a sweep": {"run": "start", "submit": "start", "map": "start", "wait": "start"},
    "Look": {"status": "status", "items": "look", "failures": "failures", "logs": "look", "events": "look"},
    "Results": {"collect": "collect"} | dict.fromkeys(("refresh", "accept", "provenance"), "results"),
    "Steer": dict.fromkeys(("pause", "resume", "cancel", "retry", "set", "forget", "clean"), "steer"),
    "Explain": {name: name for name in ("resources", "diagnose", "report")},
    "Find trouble early": {"check": "check", "try": "trial", "doctor": "check"},
    "The group": dict.fromkeys(("usage", "hosts", "monitoring"), "usage"),
    "The service": dict.fromkeys(("serve", "stop", "autostart", "adopt"), "serve"),
}
_MODULES = {name: module for section in _SECTIONS.values() for name, module in section.items()}
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        # The garbage collector would scan all that is imported, again at exit, and slow every command.
        gc.disable()
        members = vars(import_module(f"orchestrator.cli.{_MODULES[cmd_name]}")).values()
        gc.freeze()
        gc.enable()
        return next(
            member for member in members if isinstance(member, click.Command) and member.name == cmd_name
        )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Only a file's name, and a job's own command after `--`, may be bytes that are no text."""
        for word in takewhile(lambda word: word != "--", args):
            if _STRAY_BYTE.search(word) and not os.path.exists(word.removeprefix("--table=")):
                raise InputError(f"{word[:100]!a} is not UTF-8 text. Check your terminal's encoding.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1, like a sweep that has failed
            print("\nAborted!", file=sys.stderr)
            sys.exit(130)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(title):
                formatter.write_dl(
                    [(str(command.name), command.get_short_help_str(68)) for command in commands]
                )


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="htco")
def htco() -> None:
    """Run any number of jobs through a capped queue, repair what fails, and say why a job is slow."""


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + harmless(record.getMessage()), file=sys.stderr)


def _hide_secrets() -> None:
    """Anybody can see a command line for as long as it runs, and a URL to notify holds a secret."""
    if any(word.startswith("--notify") for word in sys.argv):
        os.environ["SPT_NOENV"] = "1"  # The library would otherwise overwrite /proc/PID/environ.
        from setproctitle import setproctitle

        setproctitle(
            " ".join(["htco", *(re.sub(r"(?s)://.*", "://...", harmless(word)) for word in sys.argv[1:])])
        )
        del os.environ["SPT_NOENV"]


def main() -> None:
    errors.is_a_command = True
    _hide_secrets()
    logger = logging.getLogger("orchestrator")
    logger.addHandler(_StderrHandler())
    logger.setLevel(logging.INFO)
    for output in (sys.stdout, sys.stderr):
        output.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # a closed terminal must leave no temporary files
        signal.signal(signal.SIGHUP, lambda number, _: sys.exit(128 + number))
    try:
        htco(prog_name="htco")
    except HtcoError as error:
        print(f"Error: {harmless(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        where = f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str | bytes) else ""
        print(
            f"Error: {error.strerror or error}{harmless(where)}. Check its space and permissions.",
            file=sys.stderr,
        )
        sys.exit(1)
