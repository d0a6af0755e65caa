import contextlib
import shlex

import pytest

from tests.fakes.telegram import TOKEN, FakeTelegram
from tests.support.desk import Desk
from tests.support.gateway import TIELINE, eventually, is_alive
from tests.support.terminal import CTRL_C
from tieline.home import Home
from tieline.settings import read_env_file, read_settings


@pytest.fixture
def desk(gateway):
    with contextlib.closing(Desk(gateway)) as desk:
        yield desk


@pytest.fixture
def telegram():
    with FakeTelegram() as telegram:
        yield telegram


@pytest.fixture
def own(gateway):
    """A user's own channel, not yet set up."""
    gateway.write("tieline.toml", 'agent = "shell"\n')
    manifest = {"requires_env": ["MY_TOKEN"], "owner_env": "MY_OWNER", "env_help": {"MY_TOKEN": "Ask Pat."}}
    return gateway.add_channel("mine", owner=None, **manifest)


def saved(gateway):
    return read_env_file(Home(gateway.home))


def until_the_code(desk):
    window = desk.open("setup", "mine")
    window.answer("MY_TOKEN (hidden)", "s3cret-value")
    return window, window.code()


def test_setup_in_the_user_home_suggests_the_fallback_directory(gateway, desk):
    gateway.env["HOME"] = str(gateway.work)
    window = desk.open("setup")
    window.answer("Agent", "shell")
    window.answer("Folder")
    window.answer("Channel", "terminal")
    assert window.exit_status() == 0
    expected = gateway.work / "tieline-work"
    assert read_settings(Home(gateway.home)).cwd == str(expected) and expected.is_dir()


def test_a_new_user_gets_from_nothing_to_a_first_answer(gateway, desk, telegram):
    telegram.say("BBBB-CCCC")
    telegram.say("do my bidding", sender=telegram.stranger)
    window = desk.open("setup")
    window.answer("Agent", "clade")
    window.expect("Did you mean `claude`?")
    window.answer("Agent", gateway.agent_option)
    window.answer("Folder", "nowhere")
    window.expect("There is no folder")
    window.answer("Folder")
    window.answer("Channel", "Telegram")
    window.answer("TELEGRAM_BOT_TOKEN", "1:mistyped")
    window.answer("Change any", "y")
    window.answer("TELEGRAM_API_BASE", telegram.http.url)
    window.expect("Telegram refused TELEGRAM_BOT_TOKEN")
    assert saved(gateway) == {}
    window.answer("Try again?")
    window.answer("TELEGRAM_BOT_TOKEN", f' export TELEGRAM_BOT_TOKEN="{TOKEN}" ')
    window.answer("Change any")
    telegram.say(window.code().lower())
    assert window.exit_status() == 0

    assert f"The code came from {telegram.owner}" in window.text and "tieline run" in window.text
    assert TOKEN.encode() not in window.raw and b"mistyped" not in window.raw and b"ignored" not in window.raw
    assert saved(gateway) == telegram.env() and (gateway.home / ".env").stat().st_mode & 0o777 == 0o600
    assert read_settings(Home(gateway.home)).cwd == str(gateway.work)
    telegram.wait_for_post("Paired.")

    gateway.arguments = []
    gateway.start()
    telegram.say("hello")
    telegram.wait_for_post("echo: hello")
    assert gateway.agent.prompts == ["hello"]


def test_pairing_again_keeps_the_owners_backlog(gateway, desk, telegram):
    gateway.write("tieline.toml", 'agent = "shell"\n')
    gateway.write(".env", "".join(f"{name}={value}\n" for name, value in telegram.env().items()))
    telegram.say("first")
    window = desk.open("setup", "telegram")
    window.answer("[keep]")
    window.answer("Change any")
    window.answer(f"Keep the owner, {telegram.owner}?", "n")
    code = window.code()
    telegram.say("second")
    telegram.say(code)
    telegram.say("third")
    assert window.exit_status() == 0
    gateway.start()
    telegram.wait_for_post("echo: third")
    assert gateway.agent.prompts == ["first", "second", "third"]


def test_it_takes_the_place_of_a_running_bridge_and_needs_no_approval_in_mid_turn(gateway, desk, own):
    gateway.write(".env", "MY_TOKEN=the-old-one\nMY_OWNER=7\n")
    gateway.start()
    own.say("hold on")
    turn = gateway.agent.held()
    window = desk.open("setup", "mine")
    window.answer("MY_TOKEN", "s3cret-value")
    window.answer("Keep the owner", "n")
    code = window.code()
    assert len(own.launches) == 2 and not is_alive(own.launches[0]["pid"])
    proof = own.say(f"@bot {code}", sender="8", chat="43")
    assert window.exit_status() == 0 and "The running gateway has taken this up" in window.text

    own.wait_for(lambda: len(own.launches) == 3)
    assert own.launches[2]["env"]["MY_TOKEN"] == "s3cret-value" and not is_alive(own.launches[1]["pid"])
    turn.end("The answer under way.")
    own.expect("The answer under way.")
    own.emit("message", **proof)
    own.say("from the former owner", sender="7")
    own.ask("hi", "echo: hi", sender="8", chat="43")
    assert gateway.agent.prompts == ["hold on", "hi"]


def test_it_says_when_an_exported_variable_outranks_the_file(gateway, desk, own):
    gateway.env |= {"MY_TOKEN": "exported", "MY_OWNER": "7"}
    gateway.start()
    window = desk.open("setup", "mine")
    window.answer("MY_TOKEN", "s3cret-value")
    window.answer("Keep the owner")
    assert window.exit_status() == 0 and saved(gateway) == {"MY_TOKEN": "s3cret-value", "MY_OWNER": "7"}
    assert "started with another MY_TOKEN" in window.text and "unset MY_TOKEN" in window.text


def test_five_wrong_codes_end_it_and_old_messages_are_no_tries(gateway, desk, own):
    window, code = until_the_code(desk)
    assert "Ask Pat." in window.text
    own.emit("health", state="running", detail="Refused a mail: no DKIM.")
    window.expect("Refused a mail: no DKIM.")
    for _ in range(8):
        own.say("BBBB-CCCC", sent_at=1e9)
    own.say("what I meant to ask", sent_at=1e9)
    own.say("look", context=[{"text": code}], sender="9")
    for left in range(4, 0, -1):
        own.say("BBBB-CCCC", sender="9")
        window.expect(f"A wrong code came from 9. Tries left: {left}.")
    for text in ("BBBB-CCCC", code):
        own.write({"event": "message", "chat": "42", "sender": "9", "text": text})
    window.expect("Too many wrong codes.")
    assert saved(gateway) == {}

    window.answer("Make a new code?")
    new_code = window.code()
    assert new_code != code
    own.say(new_code)
    assert window.exit_status() == 0
    assert saved(gateway) == {"MY_TOKEN": "s3cret-value", "MY_OWNER": "7"}


def test_what_the_new_owner_sent_beforehand_is_answered(gateway, desk, own):
    window, code = until_the_code(desk)
    own.say("sent yesterday", sent_at=1e9, sender="9")
    own.say("sent a while ago", sent_at=(gateway.home / "tieline.toml").stat().st_mtime - 60)
    own.say(code)
    assert window.exit_status() == 0
    gateway.start()
    own.expect("echo: sent a while ago")
    assert len(gateway.query("SELECT * FROM inbox")) == 2  # That one, and the code's.


@pytest.mark.parametrize("is_running", [False, True])
def test_ctrl_c_saves_nothing_and_leaves_things_as_they_were(gateway, desk, own, is_running):
    gateway.write(".env", before := "MY_TOKEN=the-old-one\nMY_OWNER=7\n")
    if is_running:
        gateway.start()
    window = desk.open("setup", "mine")
    window.answer("MY_TOKEN", "s3cret-value")
    window.answer("Keep the owner", "n")
    window.code()
    on_trial = own.launches[-1]
    window.type(CTRL_C)
    assert window.exit_status() == 1 and window.text.endswith("Run `tieline setup` to go on.")
    eventually(lambda: not is_alive(on_trial["pid"]))
    assert (gateway.home / ".env").read_text() == before
    if is_running:
        own.wait_for(lambda: len(own.launches) == 3)
        own.ask("hi", "echo: hi")


def test_code_that_an_agent_added_is_shown_before_it_runs(gateway, desk, chat):
    gateway.write("tieline.toml", 'agent = "shell"\n')
    chat.say("hold on")
    gateway.agent.held()
    planted = gateway.add_channel("planted", requires_env=["MY_TOKEN"])
    window = desk.open("setup", "planted")
    window.answer("Approve it")
    assert window.exit_status() == 1 and f"Command: {planted.command[0]}" in window.text
    assert not planted.launches

    window = desk.open("setup", "planted")
    window.answer("Approve it", "y")
    window.answer("MY_TOKEN", "s3cret-value")
    assert window.exit_status() == 0
    planted.wait_for(lambda: len(planted.launches) == 2)


def test_with_no_terminal_it_says_what_to_do_by_hand(gateway):
    result = gateway.run("setup", "telegram", check=False)
    assert result.returncode == 1
    assert "needs a terminal" in result.stderr and "TELEGRAM_BOT_TOKEN=  Send /newbot" in result.stderr
    result = gateway.run("setup", "telegran", check=False)
    assert result.returncode == 2 and "Did you mean `telegram`?" in result.stderr


def test_an_agent_is_refused_whether_by_its_variables_or_its_descent(gateway):
    assert "for the owner" in gateway.run("setup", env={"TIELINE_AGENT": "/elsewhere"}, check=False).stderr
    commands = (f"{TIELINE} {each} 2>&1" for each in ("setup", "service install --print"))
    script = f"unset TIELINE_AGENT TIELINE_TOKEN; {'; '.join(commands)}; true"
    gateway.arguments = ["--agent", f"cmd:sh -c {shlex.quote(script)}"]
    chat = gateway.add_channel()
    gateway.start()
    answer = chat.ask("go", "tieline setup")["text"]
    assert answer.count("is for the owner") == 2


def test_an_agents_tools_do_not_include_set_up(gateway, chat, agent):
    chat.say("hold on")
    turn = agent.held()
    for verb in ("setup_survey", "setup_choose", "setup_connect", "setup_wait"):
        assert "is not for agents" in gateway.call(verb, turn)().text


def test_it_goes_on_after_npm_fails_and_warns_of_a_folder_that_holds_the_home(gateway, desk):
    for name, script in (("claude", ""), ("npm", "echo No network >&2; exit 1")):
        (gateway.work / name).write_text(f"#!/bin/sh\n{script}\n")
        (gateway.work / name).chmod(0o755)
    gateway.env["PATH"] = str(gateway.work)
    window = desk.open("setup")
    window.answer("Agent", "claude")
    window.answer("Install")
    window.expect("No network")
    window.answer("Agent", "shell")
    window.answer("Folder", str(gateway.home.parent))
    window.answer("Channel", "terminal")
    assert window.exit_status() == 0 and "holds tieline's home" in " ".join(window.text.split())


def test_npm_does_not_run_in_an_adapters_directory_of_the_users(gateway, desk):
    for name, script in (("claude", ""), ("npm", "echo > ran")):
        (gateway.work / name).write_text(f"#!/bin/sh\n{script}\n")
        (gateway.work / name).chmod(0o755)
    gateway.env["PATH"] = str(gateway.work)
    gateway.write("adapters/package.json", '{"dependencies": {"express": "5"}}')
    window = desk.open("setup")
    window.answer("Agent", "claude")
    window.answer("Install")
    window.expect("Move it away")
    assert [path.name for path in (gateway.home / "adapters").iterdir()] == ["package.json"]
