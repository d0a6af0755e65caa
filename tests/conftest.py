import signal

import pytest

from tests.support.gateway import Gateway

# A shell starts a background job with SIGINT ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def gateway(tmp_path):
    """Not yet started."""
    with Gateway(tmp_path) as gateway:
        yield gateway
        assert "Traceback" not in gateway.output


@pytest.fixture
def agent(gateway):
    return gateway.agent


@pytest.fixture
def chat(gateway):
    """A running gateway's channel with buttons and edits."""
    bridge = gateway.add_channel(buttons=True, can_edit=True)
    gateway.start()
    return bridge


@pytest.fixture
def plain_chat(gateway):
    """A running gateway's channel with neither."""
    bridge = gateway.add_channel()
    gateway.start()
    return bridge
