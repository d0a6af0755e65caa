"""`~` and the directories above it are the agent's working directory only when named."""

from pathlib import Path

import pytest


@pytest.fixture
def user_home(gateway):
    gateway.work = Path(gateway.env["HOME"])
    return gateway.work


def get_session_cwd(gateway):
    chat = gateway.add_channel()
    gateway.start()
    chat.ask("hello", "echo")
    return Path(gateway.agent.calls("session/new")[0]["cwd"])


@pytest.mark.parametrize("start", [".", "..", "/"])
def test_a_gateway_started_in_or_above_the_user_home_works_in_the_fallback_directory(
    gateway, user_home, start
):
    gateway.work = user_home / start
    assert get_session_cwd(gateway) == user_home / "tieline-work"
    assert f"in {user_home / 'tieline-work'}, because `cwd` is not set" in gateway.run("status").stdout


def test_a_linked_user_home_is_recognized(gateway, user_home, tmp_path):
    (tmp_path / "link").symlink_to(user_home)
    gateway.env["HOME"] = str(tmp_path / "link")
    assert get_session_cwd(gateway) == user_home / "tieline-work"


@pytest.mark.parametrize("source", ["settings", "option"])
def test_the_user_home_is_used_when_named(gateway, user_home, source):
    if source == "settings":
        gateway.write("tieline.toml", 'cwd = "~"')
    else:
        gateway.arguments += ["--cwd", "."]
    assert get_session_cwd(gateway) == user_home
    assert not (user_home / "tieline-work").exists()


def test_removing_cwd_from_the_settings_does_not_expose_the_user_home(gateway, user_home):
    gateway.write("tieline.toml", 'cwd = "~"')
    chat = gateway.add_channel()
    gateway.start()
    gateway.write("tieline.toml", "")
    chat.ask("hello", "echo")
    assert gateway.agent.calls("session/new")[0]["cwd"] == str(user_home / "tieline-work")


def test_chat_uses_the_fallback_directory_and_status_does_not_create_it(gateway, user_home):
    assert "does not exist" not in gateway.run("status", check=False).stdout
    assert not (user_home / "tieline-work").exists()
    gateway.run("chat", *gateway.arguments, "-p", "hello")
    assert gateway.agent.calls("session/new")[0]["cwd"] == str(user_home / "tieline-work")
