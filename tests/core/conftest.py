import pytest

from tests.support.gateway import Gateway as GatewayProcess
from tieline.gateway import Gateway
from tieline.home import Home


@pytest.fixture
async def idle(tmp_path):
    """A gateway in this process that stores everything and runs nothing."""
    async with Gateway(Home(tmp_path), serving=False) as gateway:
        yield gateway


@pytest.fixture
def far(tmp_path):
    """A second home, not yet started."""
    with GatewayProcess(tmp_path / "far") as far:
        yield far
        assert "Traceback" not in far.output


@pytest.fixture
def turn(chat, agent):
    """A turn that is running until the test ends it."""
    chat.say("hold on")
    return agent.held()
