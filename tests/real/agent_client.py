"""A real agent under its preset in the real gateway, with the scripted model and a puppet channel."""

import contextlib
import json
import shutil
from pathlib import Path
from uuid import uuid4

import pytest

from tests.real.agents import environment
from tests.real.model import Model, say, script
from tests.support import puppets
from tests.support.gateway import Gateway, describe
from tests.support.turn_client import ALLOW, TurnClient

TURN_TIMEOUT = 4 * puppets.PATIENCE


class AgentClient(TurnClient):
    def __init__(self, gateway, model, name):
        super().__init__(gateway)
        self.model, self.name = model, name
        self.user_home = Path(gateway.env["HOME"])
        gateway.env |= environment(name, self.user_home, model.url)
        gateway.arguments = ["--agent", name]

    def reset_user_home(self):
        """Delete everything that the agent has stored."""
        shutil.rmtree(self.user_home)
        environment(self.name, self.user_home, self.model.url)

    def merge_agent_config(self, relative_path, sections):
        """Merge `sections` into a JSON configuration file in the user's HOME."""
        path = self.user_home / relative_path
        path.parent.mkdir(exist_ok=True)
        config = json.loads(path.read_text()) if path.exists() else {}
        for section, values in sections.items():
            config[section] = config.get(section, {}) | values
        path.write_text(json.dumps(config))

    def start_session(self, settings=""):
        """Start the gateway and run a first turn, in which the owner trusts the directory if asked."""
        if settings:
            self.gateway.write("tieline.toml", settings)
        self.gateway.start()
        result = self.run_turn(script(say("Hello.")), ALLOW)
        assert result.text == "Hello."
        return result

    def classify_access(self, step, content, **fields):
        """Run a tool that would return `content`, and reject every request. Return what happened."""
        result_count = len(self.model.tool_results)
        result = self.run_turn(script(step), **fields)
        outputs = [output for output in self.model.tool_results[result_count:] if output]
        if any(content in output for output in outputs):
            return "unasked"
        assert result.questions or outputs, f"The agent did not call the tool: {result}"
        return "asks" if result.questions else "refused"


@contextlib.contextmanager
def open_agent_client(name, root):
    """For a fixture of any scope. The gateway has not started."""
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.closing(Model()) as model,
        Gateway(root) as gateway,
    ):
        patch.setattr(puppets, "PATIENCE", TURN_TIMEOUT)
        yield AgentClient(gateway, model, name)
        assert "Traceback" not in gateway.output


def write_marker(path):
    """Write a unique text to `path`, and return it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(marker := f"marker{uuid4().hex}")
    return marker


def list_child_pids(parent_pid):
    processes = {int(path.name): describe(path.name) for path in Path("/proc").glob("[0-9]*")}
    return {pid for pid, fields in processes.items() if fields and int(fields[1]) == parent_pid}
