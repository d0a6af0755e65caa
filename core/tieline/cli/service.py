"""`tieline service`."""

import os
import subprocess
import sys
import time
from pathlib import Path

import click

from tieline import userfiles
from tieline.cli.options import home_option
from tieline.control.owner import insist_on_owner, is_running
from tieline.errors import Problem
from tieline.home import Home
from tieline.service import environment
from tieline.service.launchd import Launchd
from tieline.service.manager import Job, Manager, check_printable
from tieline.service.systemd import Systemd
from tieline.settings import Config

_TIELINE = (sys.executable, "-P", "-m", "tieline")  # -P: the agent's folder supplies no module.
_START_SECONDS = 30


@click.group()
def service() -> None:
    """Keep the gateway running, under systemd or launchd."""


@service.command()
@click.option("--print", "only_print", is_flag=True, help="Print the unit or plist, and change nothing.")
@home_option
def install(home: Home, only_print: bool) -> None:
    """Start the gateway now, at each login, and after a crash.

    It records PATH and, unless tieline.toml names the agent's folder, the current one. Run it again when
    those change. From ~ or /, the agent works in ~/tieline-work.
    """
    manager, job = _manager(home), _job(home)
    text = manager.describe(job)
    if only_print:
        return click.echo(text, nl=False)
    manager.check_ownership()
    manager.check_available()
    if manager.file.exists():
        manager.stop()
    if is_running(home):
        raise Problem(f"A gateway is already running in {home.root}. Stop it, then install the service.")
    userfiles.write_text(manager.file, text)
    try:
        click.echo(f"Wrote {manager.file}\nThe agent works in {Config(home).describe_cwd()}")
        is_sound = _examine(home, job)
    finally:
        manager.start()  # Even after Ctrl-C, since an earlier one was stopped.
    _await_start(home)
    if advice := manager.advice():
        click.echo(advice)
    if not is_sound:
        raise Problem(
            "The service runs, but see what doctor found. After the fix: `tieline service restart`."
        )
    return None


@service.command()
@home_option
def uninstall(home: Home) -> None:
    """Stop the service and remove it. The home stays as it is."""
    manager = _manager(home)
    if not manager.file.exists():
        return click.echo(f"No service is installed for {home.root}.")
    manager.check_ownership()
    manager.uninstall()
    return click.echo(f"Stopped the service, and removed {manager.file}")


@service.command()
@home_option
def restart(home: Home) -> None:
    """Restart the service, as after an upgrade."""
    manager = _installed(home)
    Config(home)  # A running gateway outlives a broken file, but would not come back.
    manager.stop()
    manager.start()
    _await_start(home)


@service.command()
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines.")
@click.option("-n", "--lines", type=click.IntRange(0), default=100, show_default=True, help="How many.")
@home_option
def logs(home: Home, follow: bool, lines: int) -> None:
    """Show what the service has printed."""
    command = _installed(home).logs_command(lines, follow)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        raise Problem(f"Cannot run {command[0]}: {error.strerror}. See {home.logs}/gateway.log.") from None


def _manager(home: Home) -> Manager:
    insist_on_owner(home, "service")
    return Launchd(home) if sys.platform == "darwin" else Systemd(home)


def _installed(home: Home) -> Manager:
    if not (manager := _manager(home)).file.exists():
        raise Problem(f"No service is installed for {home.root}. Run `tieline service install`.")
    return manager


def _job(home: Home) -> Job:
    """A folder in the settings is not recorded twice, so that it can be changed or removed."""
    cwd = Path.home() if Config(home).settings.cwd else Path.cwd()
    job = Job([*_TIELINE, "run", "--home", str(home.root)], cwd, environment.recorded())
    check_printable(job)
    return job


def _examine(home: Home, job: Job) -> bool:
    if names := environment.left_behind(home):
        click.echo(f"\nExported here, but not in {home.env}, so the service will not have them:")
        click.echo(click.wrap_text(", ".join(names), initial_indent="  ", subsequent_indent="  "))
        click.echo("Add those that the agent or a channel needs.")
    click.echo("\nChecking with the service's environment:")
    command = [*_TIELINE, "doctor", "--home", str(home.root)]
    return subprocess.run(command, cwd=job.cwd, env=environment.whole()).returncode == 0


def _await_start(home: Home) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not is_running(home):
        if time.monotonic() > deadline:
            raise Problem(
                "The service is installed, but the gateway has not come up: `tieline service logs`."
            )
        time.sleep(0.05)
    click.echo("The gateway is running. `tieline status` shows its channels.")
