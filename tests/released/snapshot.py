"""Loads the recorded home into a test's gateway, and supplies the programs and the clock that it expects."""

import hashlib
import json
import os
import shlex
import sqlite3
import sys
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from tests.support.puppets import PuppetBridge

DATA_DIRECTORY = Path(__file__).with_name("data")
HOME_DIRECTORY = DATA_DIRECTORY / "format-1"
START_TIME = datetime(2026, 1, 15, 12, tzinfo=UTC).timestamp()
"""The wall clock of the recorded processes at their start. Tests set their clocks relative to it."""
DAY = 24 * 3600
ROOT_PLACEHOLDER = "{{root}}"
CODE_DIGEST_PLACEHOLDER = "{{code digest}}"
_FAKE_PI = Path(__file__).parents[1] / "fakes/agents/pi_agent.py"
_MODELS = [{"modelId": name, "name": name} for name in ("small", "large")]


def read_json(path):
    return json.loads(path.read_text())


def set_time(gateway, timestamp):
    gateway.set_clock(timestamp - time.time())


def install_fakes(gateway):
    """Put each program that the home names on PATH, so that no stored command holds a path or a port.

    Returns the bridges by channel name. `gateway.start` waits only for those of approved channels.
    """
    approved = {"chat": PuppetBridge(ops=["read", "turn"]), "html": PuppetBridge(), "wire": PuppetBridge()}
    bridges = approved | {name: PuppetBridge() for name in ("proposed", "declined", "unseen")}
    commands = {name: bridge.command for name, bridge in bridges.items()}
    commands |= {"agent": gateway.agent.command, "pi": [sys.executable, "-S", str(_FAKE_PI)]}
    root = gateway.home.parent
    for name in ("bin", "pi"):
        (root / name).mkdir()
    for name, command in commands.items():
        (path := root / "bin" / f"fake-{name}").write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        path.chmod(0o755)
    gateway.env |= {"PATH": f"{root / 'bin'}{os.pathsep}{os.defpath}", "STAGE": str(root / "pi"), "TZ": "UTC"}
    gateway.arguments, gateway.bridges = [], approved
    # Instructions then stay out of the prompt, which the fake agent echoes.
    gateway.agent.capabilities["sessionCapabilities"] = {"systemPrompt": {}}
    gateway.agent.session_fields = {"models": {"currentModelId": "small", "availableModels": _MODELS}}
    return bridges


def compute_code_digest(gateway):
    """The `code` digest of the channel `chat`. Format 1 hashes absolute paths, so it varies with the root."""
    path = gateway.home.resolve() / "channels/chat/bridge.sh"
    return hashlib.sha256(os.fsencode(path) + hashlib.sha256(path.read_bytes()).digest()).hexdigest()


def write_files(directory, files, replacements):
    """`files` maps relative paths to their lines. A path that ends in .db maps to an SQL dump."""
    for name, lines in files.items():
        text = "\n".join(lines)
        for placeholder, value in replacements.items():
            text = text.replace(placeholder, value)
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".db":
            with closing(sqlite3.connect(path)) as connection:
                connection.executescript(f"PRAGMA synchronous=OFF;\n{text}")
        else:
            path.write_text(text)


def restore_home(gateway):
    root = gateway.home.parent.resolve()
    replacements = {ROOT_PLACEHOLDER: str(root)}
    write_files(root, read_json(HOME_DIRECTORY / "files.json"), replacements)
    replacements[CODE_DIGEST_PLACEHOLDER] = compute_code_digest(gateway)
    write_files(gateway.home, {"state.db": [(HOME_DIRECTORY / "state.sql").read_text()]}, replacements)


def wait_for_turn(agent, text):
    """The agent's first turn whose prompt contains `text`."""
    return agent.wait_for(lambda: [turn for turn in agent.turns if text in turn.text])[0]


def send_mention(bridge, chat, text, **fields):
    """Write as the owner in a group, which leaves the owner's private chat unchanged."""
    return bridge.say(text, chat=chat, group=True, mentioned=True, **fields)


def call_verb(gateway, verb, turn=None, **arguments):
    """Call a verb that must succeed, and return its `data`."""
    result = gateway.call(verb, turn, **arguments)()
    assert result.ok, result.text
    return result.data
