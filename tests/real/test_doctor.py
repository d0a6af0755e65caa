"""`tieline doctor` on real agents, with a scripted model."""

import pytest


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", ["opencode", "claude"])
def test_doctor_hears_a_real_agent(name, gateway, agent_env):
    gateway.env = agent_env(name) | {"TIELINE_HOME": str(gateway.home)}
    gateway.write("tieline.toml", f'agent = "{name}"')
    assert f"{name} answered “" in gateway.run("doctor").stdout
