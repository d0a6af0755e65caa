"""The files that users edit, as they really save them."""

import pytest

from tieline.channels import folder as folders
from tieline.errors import Problem
from tieline.home import Home
from tieline.settings import read_env_file, read_settings

CLEAN = {
    ".env": "TOKEN=1:abc\nNAME=Café\n",
    "tieline.toml": 'cwd = "café"\n[limits]\nturns = 4\n',
    "channel.json": '{"command": ["cat"],\n"owner": "7", "max_message_len": 2000}\n',
}


def read(root, name, text):
    home, mine = Home(root), root / "mine"
    mine.mkdir(exist_ok=True)
    ((mine if name == "channel.json" else root) / name).write_bytes(text.encode(errors="surrogateescape"))
    if name != "channel.json":
        return read_env_file(home) if name == ".env" else read_settings(home)
    folder = folders.load(mine, {})
    if folder.state == "invalid":
        raise Problem(folder.detail)
    return folder.command, folder.owners, folder.manifest.max_message_len, folder.manifest.description


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  \n\n  "),
        str.strip,
    ],
    ids=["BOM", "CRLF", "spaces", "no last newline"],
)
def test_how_a_file_is_saved_makes_no_difference(tmp_path, name, save):
    assert read(tmp_path, name, save(CLEAN[name])) == read(tmp_path, name, CLEAN[name])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "export TOKEN = \"1:abc\"  # the bot's\nNAME='Café'\nEMPTY=\n"),
        ("tieline.toml", "cwd = 'café'\nlimits.turns = \"4\"\n"),
        ("channel.json", '{"command": ["cat"], "owner": 7, "max_message_len": "2000", "description": null}'),
    ],
)
def test_other_spellings_mean_the_same(tmp_path, name, text):
    assert read(tmp_path, name, text) == read(tmp_path, name, CLEAN[name])


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (".env", "NAME=Caf\udce9", "is not UTF-8"),
        (".env", "A=1\n\nTOKEN: abc", "line 3 is not NAME=value"),
        ("tieline.toml", "[limits]\nturn = 4", "unknown key `limits.turn`. Did you mean `turns`"),
        ("tieline.toml", '[limits]\napprovals = "ask"', "`approvals` belongs at the top"),
        ("tieline.toml", 'approvals = "Edits"', "approvals: 'Edits' is not one of ask, auto, edits"),
        ("tieline.toml", "agent = claude", "Text needs quotes"),
        ("tieline.toml", "save = False", "`false` are in lower case"),
        ("tieline.toml", 'agent = "pi"\nagent = "e"\n', "line 2.* set further up as well"),
        ("tieline.toml", "[limits]\n[limits]", "set further up as well"),
        ("tieline.toml", 'agent: "pi"', "Write a setting as `key = "),
        ("tieline.toml", 'agent = "pi\n', "closing quote"),
        ("tieline.toml", 'cwd = "my\\ code"', "in single quotes"),
        ("tieline.toml", 'publish = ["a:1" "b:2"]', "needs commas"),
        ("tieline.toml", 'publish = "a:1"', "toml: publish: .* Write a list in square brackets"),
        ("tieline.toml", 'publish = ["a:1", 2]', r"publish\[1\]: .* Write text in quotes"),
        ("tieline.toml", "[limits]\nturns = 0", "limits.turns: Expected `int` >= 1"),
        ("tieline.toml", '[channels.a]\n[channels.b]\nwakes = "maybe"', "channels.b.wakes: .* true or false"),
        ("tieline.toml", "[channels.a]\nchats.x = 1", "channels.a.chats.x: .* Write text"),
        ("tieline.toml", 'projects.a.authority = "x"', "a.authority: 'x' is not one of agent, guest, owner"),
        ("channel.json", '{"length_unit": "chars"}', "length_unit: 'chars' is not one of bytes"),
        ("channel.json", '{"comand": ["cat"], "owner": 7}', "Did you mean `command`"),
    ],
)
def test_a_fault_is_named(tmp_path, name, text, expected):
    with pytest.raises(Problem, match=expected):
        read(tmp_path, name, text)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (".env", "TOKEN=“abc”", "TOKEN: It has a left double quotation mark"),
        ("tieline.toml", 'agent =\u00a0"pi"', "It has a no-break space"),
        ("channel.json", "{“owner”: 7}", "It has a left double quotation mark"),
        ("channel.json", '{"edit_interval": Infinity}', "edit_interval"),
    ],
)
def test_what_only_looks_right_is_named(tmp_path, name, text, expected):
    with pytest.raises(Problem, match=expected):
        read(tmp_path, name, text)
