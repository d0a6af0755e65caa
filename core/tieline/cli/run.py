"""`tieline run`"""

# ruff: noqa: E402
import sys

# Only bridges speak TLS. asyncio would load it here too, for a megabyte and 10 ms before they can start.
sys.modules.setdefault("ssl", None)  # type: ignore[arg-type]

import asyncio
import logging
import signal
from pathlib import Path

import click

from tieline import logs
from tieline.cli.options import gateway_options
from tieline.gateway import Gateway
from tieline.home import Home
from tieline.settings import Config, Options

log = logging.getLogger(__name__)


@click.command()
@gateway_options
def run(home: Home, agent: str | None, cwd: Path | None, channels: list[str] | None) -> None:
    """Run the gateway in the foreground, with each channel whose variables are set."""
    logs.configure(home, console=True)
    asyncio.run(_serve(Gateway(home, Options(agent=agent, cwd=cwd, channels=channels))))


async def _serve(gateway: Gateway) -> None:
    ending = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            asyncio.get_running_loop().add_signal_handler(number, ending.set)
    async with gateway:
        services = gateway.services
        cwd_description = services.config.describe_cwd()
        log.info("tieline is running in %s; the agent works in %s", gateway.home.root, cwd_description)
        _warn_of_the_agent(services.config)
        if all(
            channel.state in ("missing_env", "disabled") for channel in services.channels.bridges.values()
        ):
            log.info("no channel is set up yet: run `tieline setup`, or `tieline chat` to talk here")
        await ending.wait()
    log.info("stopped")


def _warn_of_the_agent(config: Config) -> None:
    from tieline.health.readiness import exposure, obstacles

    for warning in filter(None, [*obstacles(config), exposure(config.home, config.cwd)]):
        log.warning("%s", warning)
