"""For the commands that act with the owner's authority outside any one verb."""

import os

from tieline.control import client
from tieline.errors import Problem
from tieline.home import Home


def is_running(home: Home) -> bool:
    if connection := client.connect(home):
        connection.close()
    return connection is not None


def insist_on_owner(home: Home, command: str) -> None:
    """An agent's environment gives it away, and failing that the gateway knows whose process this is."""
    refusal = Problem(f"`tieline {command}` is for the owner, not for agents. Ask the owner to run it.")
    if os.environ.keys() & {"TIELINE_AGENT", "TIELINE_TOKEN"}:
        raise refusal
    if is_running(home) and "setup_survey" not in client.call(home, "hello", {}).data:
        raise refusal
