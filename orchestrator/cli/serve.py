"""`serve`, `stop`, `autostart` and `adopt`."""

import os

import click

from orchestrator import api
from orchestrator.host import autostart, service
from orchestrator.host.home import Home
from orchestrator.host.settings import load_settings


@click.command()
def serve() -> None:
    """Run the service in the foreground, until SIGTERM or Ctrl-C.

    SIGHUP makes it read its settings again.
    """
    service.account()
    arguments, environment = service.command(Home.locate())
    os.execve(arguments[0], arguments, environment)


@click.command()
def stop() -> None:
    """Stop the service. Queued jobs go on, and nothing is lost."""
    if service.stop(Home.locate()):
        click.echo(
            "The service has stopped. Queued jobs go on, and `htco wait NAME` or `htco serve` picks them up."
        )
    else:
        click.echo("The service is not running.")


@click.command("autostart")
@click.argument("state", type=click.Choice(("on", "off")))
def autostart_command(state: str) -> None:
    """Bring the service back after a reboot or a kill, while it has work.

    It uses a timer of your own systemd, or else your crontab, and the settings of this login.
    """
    home = Home.locate()
    if state == "on":
        by = autostart.turn_on(home, load_settings(home))
        click.echo(
            f"Every {autostart.MINUTES} minutes, {by} now starts the service if it has work and is down."
        )
    else:
        home.claim()
        click.echo("Autostart is off now." if autostart.turn_off(home) else "Autostart was off already.")


@click.command()
@click.option("--schedd", metavar="NAME", help="Instead, take this schedd over from another state folder.")
def adopt(schedd: str | None) -> None:
    """Move the state folder to this host. Stop the service on the old one first."""
    previous = api.adopt(schedd)
    home = Home.locate()
    click.echo(
        f"{schedd or home.path} is served from {home.host}"
        + ("." if previous == home.host else f" now, not {previous}.")
    )
