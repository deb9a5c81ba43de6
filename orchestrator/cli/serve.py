"""`serve`, `stop` and `adopt`."""

import os

import click

from orchestrator import service
from orchestrator.home import Home


@click.command()
def serve() -> None:
    """Run the service in the foreground, until SIGTERM or Ctrl-C."""
    service.account()
    arguments, environment = service.command(Home.locate(), on_demand=False)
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


@click.command()
def adopt() -> None:
    """Move the state folder to this host. Stop the service on the old one first."""
    home = Home.locate()
    home.prepare()
    previous = home.host
    service.adopt(home)
    click.echo(
        f"{home.path} is served from {home.host}"
        + (" already." if previous == home.host else f" now, not {previous}.")
    )
