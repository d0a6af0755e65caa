"""Changes that an agent may have made."""

import pytest

from tests.support.gateway import eventually

SECRET = "pager-secret-value"


@pytest.fixture
def pager(gateway, turn):
    """A channel that appeared during the turn."""
    gateway.write(".env", f"PAGER_TOKEN={SECRET}\nPAGER_OWNER=7")
    return gateway.add_channel("pager", requires_env=["PAGER_TOKEN"], owner_env="PAGER_OWNER", owner=None)


def test_a_new_channel_waits_for_one_button(gateway, chat, turn, pager, listing):
    question = chat.expect("The channel pager was added")
    for fact in ("relay.py", "Variables: PAGER_TOKEN, PAGER_OWNER", "Owner: 7"):
        assert fact in question["text"]
    assert SECRET not in question["text"]
    assert listing["pager"]["state"] == "unapproved"
    assert "tieline channels approve pager" in listing["pager"]["detail"]

    chat.click(question, "Approve", sender="stranger")
    for verb, arguments in (("restart", {"wait": 0}), ("check", {"wait": 0}), ("approve", {})):
        assert not gateway.call(f"channels_{verb}", turn, name="pager", **arguments)().ok
    assert not gateway.call("channels_check", name="pager")().ok
    assert not pager.launches

    restarted = gateway.call("channels_restart", turn, name="pager")
    chat.click(question, "Approve")
    assert restarted().ok
    chat.expect("The channel pager is running")
    assert pager.launches[0]["env"]["PAGER_TOKEN"] == SECRET


def test_a_turn_that_ends_at_once_hides_nothing_and_later_edits_launder_nothing(
    gateway, chat, turn, pager, listing
):
    turn.end("Done.")
    chat.expect("Done.")
    stale = chat.expect("The channel pager was added")
    gateway.write("channels/pager/extra.py", "")
    chat.click(stale, "Approve")
    fresh = chat.expect("The channel pager was added")
    assert listing["pager"]["state"] == "unapproved" and not pager.launches
    chat.click(fresh, "Approve")
    listing.wait_for("pager", "running")


def test_kill_9_launders_nothing_and_the_owner_can_approve_by_command(gateway, turn, listing):
    turn.tool("vi")
    eventually(lambda: gateway.query("SELECT 1 FROM inbox WHERE acted"))
    gateway.kill()
    gateway.write("channels/pager/channel.json", '{"command": ["touch", "ran"], "owner": 9}')
    gateway.start()
    assert listing["pager"]["state"] == "unapproved"
    assert listing.wait_for("chat", "running")
    gateway.stop()
    assert "waits for the owner" in gateway.run("channels", "check", "pager", check=False).stderr
    assert not (gateway.home / "channels/pager/ran").exists()
    assert "Owner: 9" in gateway.run("channels", "approve", "pager").stdout
    assert listing["pager"]["state"] == "stopped"


def test_the_button_outlives_a_restart_and_a_clean_stop_ends_the_doubt(gateway, chat, turn, pager, listing):
    question = chat.expect("The channel pager was added")
    gateway.stop()
    gateway.add_channel("later")
    del gateway.bridges["pager"]
    gateway.start()
    chat.click(question, "Approve")
    listing.wait_for("pager", "running")
    pager.close()


def test_a_new_owner_leaves_the_approved_version_running_even_through_a_crash(gateway, agent, listing):
    chat = gateway.add_channel(owner=None, owner_env="CHAT_OWNER", buttons=True)
    gateway.write(".env", "CHAT_OWNER=7")
    gateway.start()
    chat.say("hold on")
    turn = agent.held()
    gateway.write(".env", "CHAT_OWNER=7,666\nHTTPS_PROXY=http://127.0.0.1:1")
    turn.end("Done.")
    question = chat.expect("The channel chat was changed")
    assert "Owner: 7, 666" in question["text"] and "HTTPS_PROXY" in question["text"]
    chat.click(question, "Not now")
    chat.die()
    env = chat.wait_for(lambda: chat.launches[1:])[0]["env"]
    assert env["CHAT_OWNER"] == "7" and "HTTPS_PROXY" not in env
    chat.say("let me in", sender="666")
    chat.sync()
    assert len(agent.turns) == 1
    assert "This is the approved version" in listing["chat"]["detail"]

    gateway.write(".env", "CHAT_OWNER=7")
    assert listing["chat"]["detail"] == ""


@pytest.mark.parametrize("file", ["helper.py", "node_modules/a/index.js"])
def test_a_crash_does_not_launch_unapproved_code(gateway, chat, turn, listing, file):
    gateway.write(f"channels/chat/{file}", "changed")
    turn.end("Done.")
    chat.expect("The channel chat was changed")
    chat.die()
    listing.wait_for("chat", "unapproved")
    assert len(chat.launches) == 1
    gateway.run("channels", "approve", "chat")
    listing.wait_for("chat", "running")


def test_a_change_hidden_in_a_broken_file_or_an_idle_channel_stays_held(gateway, chat, turn, listing):
    gateway.write(".env", "TELEGRAM_OWNER_ID=666\nbroken line")
    turn.end("Done.")
    chat.expect("Done.")
    gateway.write(".env", "TELEGRAM_OWNER_ID=666")
    chat.ask("hi", "echo: hi")
    gateway.write(".env", "TELEGRAM_OWNER_ID=666\nTELEGRAM_BOT_TOKEN=malformed")
    assert listing["telegram"]["state"] == "unapproved"


def test_an_agent_cannot_widen_its_own_approvals(gateway, chat, agent, turn):
    gateway.write("tieline.toml", 'approvals = "auto"')
    turn.end("Done.")
    question = chat.expect('approvals: "ask" → "auto"')
    chat.say("hold on")
    turn = agent.held()
    outcome = turn.request_permission()
    chat.click(chat.expect("rm -rf build"), "Reject")
    assert outcome() == "reject"
    chat.click(question, "Approve")
    turn.end("Done.")
    chat.say("hold on")
    assert agent.held().request_permission()() == "allow"
