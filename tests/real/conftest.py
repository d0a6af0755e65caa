import pytest

from tests.real import agents
from tests.real.model import Model


@pytest.fixture
def model():
    model = Model()
    yield model
    model.close()


@pytest.fixture
def agent_env(model, tmp_path):
    """Install a preset's agent, and return the whole environment for a gateway that is to run it."""
    return lambda name: agents.environment(name, tmp_path / "user", model.url)
