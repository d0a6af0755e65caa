import json

import pytest

from tests.support.gateway import eventually
from tests.support.turns import TurnRunner


class Listing:
    """`channels list`, as the owner sees it. Asking makes the gateway read its home at once."""

    def __init__(self, gateway):
        self._gateway = gateway

    def __getitem__(self, name):
        if self._gateway.process:
            entries = self._gateway.call("channels_list")().data
        else:
            entries = json.loads(self._gateway.run("channels", "list", "--json").stdout)
        return next((entry for entry in entries if entry["name"] == name), None)

    def wait_for(self, name, state):
        return eventually(lambda: (entry := self[name]) and entry["state"] == state and entry)


@pytest.fixture
def listing(gateway):
    return Listing(gateway)


@pytest.fixture
def run_turn(chat, agent):
    return TurnRunner(chat, agent)
