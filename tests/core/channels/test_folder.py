import json
import subprocess
import sys

import pytest

from tieline.channels import folder as folders
from tieline.home import Home

GOOD = {"command": ["python3", "bridge.py"], "owner": "7"}


def load(tmp_path, manifest, env=None, name="pager"):
    (tmp_path / name).mkdir(parents=True, exist_ok=True)
    data = manifest if isinstance(manifest, bytes) else json.dumps(manifest).encode()
    (tmp_path / name / "bridge.py").touch()
    (tmp_path / name / "channel.json").write_bytes(data)
    return folders.load(tmp_path / name, env or {})


@pytest.mark.parametrize(
    ("manifest", "state", "detail"),
    [
        (GOOD, "starting", ""),
        (GOOD | {"enabled": False}, "disabled", ""),
        (GOOD | {"requires_env": ["A", "BLANK"], "owner_env": "B"}, "missing_env", "Set A, BLANK, B."),
        (GOOD | {"can_eddit": True}, "starting", "unknown key `can_eddit`. Did you mean `can_edit`?"),
        (GOOD | {"max_message_len": "long"}, "invalid", "channel.json: max_message_len: Expected `int`"),
        (GOOD | {"format": "rtf"}, "invalid", "format: must be one of"),
        (GOOD | {"pings": "("}, "invalid", "pings: not a regular expression"),
        (GOOD | {"owner": " , "}, "invalid", "owner or owner_env"),
        ({"comand": ["x"], "owner": 7}, "invalid", "Did you mean `command`?"),
        (b'{"command": ["pyth', "invalid", "is not valid JSON"),
        (GOOD | {"command": ["node", "absent.js"]}, "invalid", "absent.js does not exist"),
        (GOOD | {"requires_modules": ["json", "msgspec.json"]}, "starting", ""),
        (GOOD | {"requires_modules": ["absent"], "install": "a[b]"}, "missing_package", "install 'a[b]'"),
        ({"extends": "telegram", "rename_env": {"TELEGRAM_BOT_TOKEN": "A"}}, "missing_env", "Set A, TELEG"),
        ({"extends": "telegram", "rename_env": {"TOKEN": "A"}}, "invalid", "rename_env: TOKEN is not one"),
        ({"extends": "../telegram"}, "invalid", "extends: There is no bundled channel"),
        (GOOD | {"extends": "telegram"}, "invalid", "command: not with `extends`"),
        (GOOD | {"command": ["./a\0"]}, "invalid", "command: required"),
        (GOOD | {"description": "\ud800"}, "invalid", "is not valid JSON"),
        (GOOD | {"command": "node bridge.js"}, "invalid", 'a list of words: ["node", "bridge.js"]'),
        (b"[]", "invalid", "Expected `object`"),
    ],
)
def test_states(tmp_path, manifest, state, detail):
    folder = load(tmp_path, manifest, {"BLANK": " "})
    assert folder.state == state
    assert detail in folder.detail


@pytest.mark.parametrize("name", ["My Pager", "terminal"])
def test_the_folders_name_must_be_fit_for_an_address(tmp_path, name):
    assert load(tmp_path, GOOD, name=name).state == "invalid"


def test_python3_is_the_folders_venv_or_else_our_own(tmp_path):
    folder = load(tmp_path, GOOD)
    assert folder.command == [sys.executable, "bridge.py"]
    (own := folder.path / ".venv/bin/python").parent.mkdir(parents=True)
    own.touch()
    assert folder.command[0] == str(own)


def test_a_folder_in_the_home_overrides_a_bundled_one(tmp_path):
    home = Home(tmp_path)
    assert folders.discover(home, {})["telegram"].state == "missing_env"
    load(home.channels, GOOD, name="telegram")
    assert folders.discover(home, {})["telegram"].path == home.channels / "telegram"


@pytest.mark.parametrize(
    ("program", "mode", "advice"),
    [
        ("./run", 0o644, "chmod +x"),
        ("./run", 0o755, "not CRLF"),
        ("run", 0o755, "write `./run`"),
        ("sh run", 0o755, '["sh", "run"]'),
    ],
)
def test_a_bridge_that_cannot_be_launched_gets_the_fix(tmp_path, program, mode, advice):
    folder = load(tmp_path, GOOD | {"command": [program]})
    (folder.path / "run").write_bytes(b"#!/bin/sh\r\ncat\r\n")
    (folder.path / "run").chmod(mode)
    folder = folders.load(folder.path, {})
    with pytest.raises(OSError) as failure:
        subprocess.run(folder.command, cwd=folder.cwd, env={"PATH": "/nowhere"})
    assert advice in folder.cannot_run(failure.value)
