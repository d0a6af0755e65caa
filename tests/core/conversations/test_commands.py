import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tieline.conversations import commands
from tieline.store.inbox import Request

GROUP = {"chat": "room", "group": True, "mentioned": True}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/new", ("new", "")),
        (" !STOP ", ("stop", "")),
        ("/cwd api\nfix it", ("cwd", "api\nfix it")),
        ("/start", ("help", "")),
        ("/etc/hosts is empty", None),
        ("/new/file.py is missing", None),
        ("/review", None),
        ("!important", None),
        ("say /stop", None),
    ],
)
def test_what_is_a_command(text, expected):
    call = commands.parse(Request(text=text))
    assert (call and (call[0].name, call[1])) == expected


@pytest.mark.parametrize("authority", ["agent", "guest", "wake"])
def test_only_the_owner_gives_commands(authority):
    assert commands.parse(Request(text="/mode auto", authority=authority)) is None


def test_every_command_answers_in_a_fresh_conversation(chat):
    listing = chat.ask("/help", "/whoami")["text"]
    for name in commands.COMMANDS:
        assert f"/{name}" in listing
        assert "A fault" not in chat.ask(f"!{name}", "", chat=name)["text"]


def test_the_agents_own_commands_pass_through(chat, agent):
    chat.say("hold on")
    turn = agent.held()
    turn.update("available_commands_update", availableCommands=[{"name": "review", "description": "Review"}])
    turn.end("Ready.")
    chat.expect("Ready.")
    chat.ask("!review main", "echo: /review main")
    chat.ask("/help", "`/review`")


def test_the_platforms_menu_gets_the_commands(gateway):
    chat = gateway.add_channel(ready={"ops": ["menu"]})
    gateway.start()
    assert {"name": "stop", "description": "Stop the running turn"} in chat.expect_op("menu")["commands"]


def test_stop_keeps_what_was_said_and_the_session(chat, agent):
    chat.say("hold on")
    agent.held().say("Half an answer")
    chat.expect_op("send", "Half an answer")
    chat.ask("/stop", "Half an answer\n\n⏹ Stopped.")
    chat.ask("next", "echo: next")
    assert agent.turns[0].session == agent.turns[1].session


def test_stop_works_while_the_agent_is_still_starting(gateway):
    gateway.arguments = ["--agent", "acp:sleep 600"]
    chat = gateway.add_channel()
    gateway.start()
    chat.say("hi")
    chat.ask("/stop", "Stopped")


def test_steer_cancels_and_goes_on_ahead_of_the_queue(chat, agent):
    chat.say("hold on")
    agent.held()
    chat.say("later")
    chat.say("/steer /new direction")
    chat.expect("echo: later")
    assert agent.prompts == ["hold on", "/new direction", "later"]


def test_queue_lists_and_drops(chat, agent):
    chat.say("hold on")
    turn = agent.held()
    for text in ("one", "two", "three"):
        chat.say(text)
    chat.ask("/queue", "1. one\n2. two\n3. three")
    chat.ask("/queue drop 9", "a number from the list")
    chat.ask("/queue drop 2", "Dropped 1 message.")
    turn.end("done")
    chat.expect("echo: three")
    assert agent.prompts == ["hold on", "one", "three"]


def test_model_offers_buttons_and_lasts(gateway, chat, agent):
    choices = [{"value": "fast", "name": "Fast"}, {"value": "deep", "name": "Deep"}]
    option = {"id": "m", "name": "Model", "category": "model", "type": "select", "currentValue": "fast"}
    agent.session_fields = {"configOptions": [option | {"options": choices}]}
    chat.click(chat.ask("/model", "`fast`"), "Deep")
    chat.expect("now `deep`")
    chat.ask("/model deeep", "Did you mean `deep`")
    gateway.stop()
    gateway.start()
    chat.ask("hi", "echo: hi")
    assert [call["value"] for call in agent.calls("session/set_config_option")] == ["deep", "deep"]


def test_agent_switches_one_conversation(chat):
    chat.ask("/agent cmd:tr a-z A-Z", "It acts without asking")
    chat.ask("shout", "SHOUT")
    chat.ask("hi", "echo: hi", chat="43")


def test_an_agent_that_cannot_run_is_refused_and_the_session_stays(gateway, agent):
    gateway.env["PATH"] = str(gateway.work)
    chat = gateway.add_channel()
    gateway.start()
    chat.ask("hi", "echo: hi")
    chat.ask("/agent opencod", "There is no agent or persona `opencod`. Did you mean `opencode`?")
    assert "\\" not in chat.ask("/agent apc:mine", "`")["text"]
    chat.ask("/agent Codex", "`codex` is not installed")
    chat.ask("again", "echo: again")
    assert len(agent.sessions) == 1


def test_cwd_switches_and_prompts_and_new_threads_inherit_it(gateway, agent):
    api = gateway.work / "my api"
    api.mkdir()
    gateway.write("tieline.toml", f'[folders]\napi = "{api}"\nroot = "{gateway.work}"')
    chat = gateway.add_channel(buttons=True)
    gateway.start()
    chat.ask("/cwd api fix the test", "echo: fix the test", thread="top", msg_id="top", **GROUP)
    chat.ask("more", "echo: more", thread="another", **GROUP)
    chat.ask("/cwd apy", "Did you mean `api`")
    chat.click(chat.ask("/cwd", "The folder is"), "api")
    chat.expect("my api", "42")
    chat.ask("/cwd ..", "📁")
    chat.ask("/cwd “my api” again", "echo: again")
    assert [agent.sessions[turn.session]["cwd"] for turn in agent.turns] == [str(api)] * 3


@pytest.mark.skipif(not shutil.which("git", path=os.defpath), reason="git is not installed")
def test_a_shared_checkout_is_shown_and_a_worktree_avoids_it(gateway, chat, agent):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for arguments in (["init", "-qb", "trunk"], ["commit", "-qm", "first", "--allow-empty"]):
        subprocess.run([*git, *arguments], cwd=gateway.work, env=gateway.env, check=True)
    chat.ask("/status", "on `trunk`")
    chat.say("hold one", chat="a")
    agent.held()
    chat.say("hold two", chat="b")
    chat.wait_for(lambda: "Another conversation is working" in str(chat.heard))
    chat.ask("/cwd --worktree . hello", "echo: hello")
    folder = Path(agent.sessions[agent.turns[-1].session]["cwd"])
    assert folder != gateway.work and (folder / ".git").is_file()
    chat.ask("/status", "on `tieline/")


def test_a_session_moves_between_channels(gateway, agent):
    desk, phone = gateway.add_channel("desk"), gateway.add_channel("phone", buttons=True)
    agent.capabilities["sessionCapabilities"] = {"list": {}}
    own = {"sessions": [{"sessionId": "native-1", "title": "Begun outside", "cwd": str(gateway.work)}]}
    agent.respond = lambda line: {"result": own} if line["method"] == "session/list" else None
    gateway.start()
    desk.ask("fix the parser", "echo: fix")
    listing = phone.ask("/sessions", "`/resume 1` fix the parser")["text"]
    assert "`/resume native-1` Begun outside" in listing
    menu = phone.ask("/resume", "Which session?")
    [label] = (option["label"] for option in menu["options"] if ", desk: fix the parser" in option["label"])
    phone.click(menu, label)
    desk.expect("This session has moved to `phone`. `/resume 1` brings it back")
    phone.ask("go on", "echo: go on")
    desk.ask("unrelated", "echo: unrelated")
    desk.ask("/resume native-1 ", "Going on with “Begun outside”")
    desk.ask("more", "echo: more")
    first, moved, unrelated, native = (turn.session for turn in agent.turns)
    assert first == moved != unrelated
    assert native == "native-1"


def spend(chat, agent, total):
    chat.say("hold on")
    turn = agent.held()
    turn.update("usage_update", used=1, size=9, cost={"amount": total, "currency": "USD"})
    turn.end("Done.")
    chat.expect("Done.")


def test_a_bookmarked_session_keeps_what_it_has_cost_since(gateway, chat, agent):
    spend(chat, agent, 0.5)
    gateway.run("sessions", "capture", "monday")
    spend(chat, agent, 0.75)
    chat.ask("/new", "A new session")
    gateway.run("sessions", "resume", "monday")
    assert "$0.75" in chat.ask("/usage", "$")["text"]


def test_a_resumed_session_keeps_its_cost(chat, agent):
    spend(chat, agent, 0.5)
    chat.ask("/new", "A new session")
    chat.ask("/resume 1", "Going on")
    chat.ask("/usage", "$0.50")
    spend(chat, agent, 0.75)
    chat.ask("/usage", "$0.75")


def test_a_session_in_place_of_a_lost_one_starts_with_no_cost(gateway, chat, agent):
    spend(chat, agent, 5)
    gateway.wait_until_delivered()
    agent.capabilities["loadSession"] = False
    gateway.restart()
    spend(chat, agent, 0.25)
    chat.expect("no longer has the earlier history")
    assert "$0.25" in chat.ask("/usage", "$")["text"]


def test_usage_is_private(chat, agent):
    chat.say("hold on", **GROUP)
    turn = agent.held()
    turn.update("usage_update", used=1200, size=200000, cost={"amount": 0.5, "currency": "USD"})
    turn.end("Done.", usage={"inputTokens": 1000, "outputTokens": 200, "totalTokens": 1200})
    chat.expect("Done.")
    chat.ask("/usage", "Write to me in a private chat first", **GROUP)
    chat.sync()
    chat.ask("/usage", "went to your private chat", **GROUP)
    report = chat.expect("Tokens", "42")["text"]
    assert all(figure in report for figure in ("1,000 in, 200 out", "1,200 of 200,000", "$0.50"))


def test_export_is_one_page_in_which_text_stays_text(chat):
    chat.ask("<script>alert(1)</script> [x](javascript:y) ![i](https://example.org/i.png)", "echo:")
    chat.say("/export")
    page = Path(chat.expect("transcript.html")["path"]).read_text()
    assert page.count("&lt;script&gt;alert(1)") == 2
    assert not any(live in page for live in ("<script", 'href="javascript', "<img"))


def test_export_redacts_the_name_of_an_attachment(gateway):
    secret = "sk-Zq81xw0Pl5Tn7Vb2Rk9Hy4Mc"
    gateway.write(".env", f"MODEL_API_KEY={secret}\n")
    chat = gateway.add_channel()
    gateway.start()
    chat.ask("look", "echo: look", files=[{"name": f"{secret}.txt", "error": "too large"}])
    chat.say("/export")
    page = Path(chat.expect("transcript.html")["path"]).read_text()
    assert "📎 [MODEL_API_KEY].txt" in page


def test_a_persona_in_the_settings_may_be_written_as_an_address(gateway):
    gateway.write("tieline.toml", '[channels.chat]\npersona = "@Main"')
    chat = gateway.add_channel()
    gateway.start()
    chat.sync()
    chat.say("/usage", chat="room", group=True, mentioned=True)
    assert chat.expect("From", "42")["text"].startswith("From `@main` in")


def test_stop_is_answered_while_a_command_waits_for_the_agent(gateway, chat, agent):
    agent.hear = lambda line, connection: None
    chat.say("/model")
    agent.wait_for(lambda: agent.heard)
    chat.ask("/stop", "Stopping")
