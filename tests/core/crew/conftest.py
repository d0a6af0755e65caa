import pytest

from tests.support.turns import TurnRunner


@pytest.fixture
def persona(gateway):
    def write(name, head="", body="Work well."):
        gateway.write(f"personas/{name}/PERSONA.md", f"---\n{head}\n---\n{body}\n")

    return write


@pytest.fixture
def workflow(gateway):
    def write(name, head="", body="Do the task."):
        gateway.write(f"workflows/{name}/WORKFLOW.md", f"---\n{head}\n---\n{body}\n")

    return write


@pytest.fixture
def listed(gateway):
    """What `workflows list` says of one."""
    return lambda name: next(each for each in gateway.call("workflows_list")().data if each["name"] == name)


@pytest.fixture
def run_turn(chat, agent):
    return TurnRunner(chat, agent)
