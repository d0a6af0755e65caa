"""A setting that is written below a table's header in tieline.toml."""

import pytest

from tieline.errors import Problem
from tieline.home import Home
from tieline.settings import read_settings

SETTINGS = [
    'tools = "none"',
    'Tools = "none"',
    'approvals = "ask"',
    'agent = "claude"',
    'agent = "acp:/usr/bin/agent"',
    'model = "anthropic/claude"',
    'model = "ollama:llama3"',
    'cwd = "~/code"',
    'transcribe = "/usr/bin/whisper {}"',
    "save = false",
    'publish = ["slack:C1"]',
]
HEADERS = [
    "folders",
    "rooms",
    "projects",
    "projects.gpu",
    "channels",
    "channels.slack",
    "channels.slack.chats",
]


def parse_settings(root, text):
    (root / "tieline.toml").write_text(text)
    return read_settings(Home(root))


@pytest.mark.parametrize("header", [*HEADERS, "limits"])
def test_a_top_level_key_below_a_header_is_an_error_that_names_the_cause(tmp_path, header):
    for line in SETTINGS:
        with pytest.raises(Problem, match="belongs at the top of the file, above any table"):
            parse_settings(tmp_path, f"[{header}]\n{line}\n")


@pytest.mark.parametrize("line", ['guest_persona = "main"', "approve_replies = true", 'guests = "anyone"'])
def test_a_channel_key_below_its_chats_is_an_error(tmp_path, line):
    with pytest.raises(Problem, match=r"belongs directly below \[channels.slack\]"):
        parse_settings(tmp_path, f"[channels.slack.chats]\n{line}\n")


def test_an_unambiguous_entry_may_have_the_name_of_a_setting(tmp_path):
    (tmp_path / "code/model").mkdir(parents=True)
    text = """cwd = "cwd"
        [folders]
        tools = "~/code/tools"
        agent = "../agent"
        model = "code/model"
        cwd = "/srv"
        [rooms]
        tools = "slack:C1"
        [channels.irc.chats]
        agent = "@helper"
        tools = "main"
        [channels.tools]
        wakes = true
    """
    settings = parse_settings(tmp_path, text)
    assert list(settings.folders) == ["tools", "agent", "model", "cwd"]
    assert settings.rooms == {"tools": "slack:C1"} and settings.tools == "all"


def test_a_gateway_does_not_start_with_tools_below_folders(gateway):
    gateway.write("tieline.toml", '[folders]\nsite = "~/site"\ntools = "none"\n')
    result = gateway.run("chat", *gateway.arguments, "-p", "hello", check=False)
    assert result.returncode == 1 and "`tools` is below [folders]" in result.stderr
    assert not gateway.agent.launches
