"""Changes that the owner makes while the gateway runs."""

import json
import shutil

from tests.support.gateway import eventually, is_alive


def launched(bridge, times):
    return bridge.wait_for(lambda: len(bridge.launches) >= times and bridge.launches[-1])


def test_a_folder_starts_restarts_and_stops_with_no_command(gateway, chat):
    chat.sync()
    pager = gateway.add_channel("pager")
    chat.expect("The channel pager is running")
    pager.ask("hi", "echo: hi")

    gateway.write("channels/pager/lib/helper.py", "changed = True")
    second = launched(pager, 2)
    assert not is_alive(pager.launches[0]["pid"])

    shutil.rmtree(gateway.home / "channels/pager")
    eventually(lambda: not is_alive(second["pid"]))
    assert len(chat.launches) == 1


def test_a_bridges_own_files_cause_no_restart(gateway, chat, listing):
    own = "bridge.log state.json cursor db.sqlite __pycache__/a.pyc node_modules/a/a.js .venv/lib/a.py"
    for name in own.split():
        gateway.write(f"channels/chat/{name}", "x")
    (gateway.home / "channels/chat/channel.json").touch()
    assert listing["chat"]["state"] == "running"
    chat.ask("hi", "echo: hi")
    assert len(chat.launches) == 1


def test_env_restarts_only_its_channel_which_gives_a_failed_one_another_try(gateway, listing):
    chat, other = gateway.add_channel(requires_env=["CHAT_TOKEN"]), gateway.add_channel("other")
    gateway.write(".env", "CHAT_TOKEN=first-secret")
    gateway.start()
    chat.write({"event": "health", "state": "failed", "detail": "first-secret is wrong"})
    assert listing.wait_for("chat", "failed")["detail"] == "[CHAT_TOKEN] is wrong"
    gateway.write(".env", "CHAT_TOKEN=other-secret\nUNRELATED=1")
    listing.wait_for("chat", "running")
    assert chat.launches[-1]["env"]["CHAT_TOKEN"] == "other-secret"
    assert len(other.launches) == 1


def test_an_answer_under_way_survives_a_restart(gateway, chat, turn):
    assert gateway.call("channels_restart", name="chat")().ok
    assert len(chat.launches) == 2
    turn.end("Still here.")
    chat.expect("Still here.")


def test_a_half_written_or_disabled_folder_does_not_run_and_harms_nothing(gateway, chat, listing):
    gateway.write("channels/pager/notes.txt", "")
    assert "channel.json does not exist" in listing.wait_for("pager", "invalid")["detail"]
    gateway.write("channels/pager/channel.json", '{"command": ["python3", "bridge.py"], "owner": 7}')
    assert "bridge.py does not exist" in listing.wait_for("pager", "invalid")["detail"]
    chat.ask("hi", "echo: hi")
    gateway.add_channel(enabled=False)
    assert listing["chat"]["state"] == "disabled"
    eventually(lambda: not is_alive(chat.launches[0]["pid"]))


def test_the_owner_hears_that_an_edit_has_stopped_a_channel(gateway, chat):
    chat.sync()
    gateway.add_channel("pager")
    chat.expect("The channel pager is running")
    gateway.add_channel("pager", max_message_len="long")
    assert "max_message_len" in chat.expect("The channel pager has stopped")["text"]


def test_settings_reload_and_a_broken_file_keeps_the_old_values(gateway, chat, agent):
    chat.sync()
    gateway.write("tieline.toml", 'approvals = "auto"')
    chat.ask("hi", "echo: hi")
    gateway.write("tieline.toml", "approvals = ask")
    assert "not valid TOML" in chat.expect("The earlier values stay in use")["text"]
    chat.say("hold on")
    assert agent.held().request_permission()() == "allow"


def test_no_agent_inherits_the_variables_of_a_broken_or_removed_channel(gateway, agent):
    chat = gateway.add_channel()
    gateway.write(".env", "BROKEN_TOKEN=a\nGONE_TOKEN=b\nTELEGRAM_BOT_TOKEN=c\nMODEL_KEY=d")
    gateway.write("channels/broken/channel.json", '{"requires_env": ["BROKEN_TOKEN"], "comm')
    gateway.write("channels/telegram/channel.json", "{")
    gateway.write("channels/gone/channel.json", json.dumps({"extends": "slack", "owner_env": "GONE_TOKEN"}))
    gateway.run("channels")
    shutil.rmtree(gateway.home / "channels/gone")
    gateway.start()
    chat.ask("hi", "echo: hi")
    env = agent.launches[0]["env"]
    assert env["MODEL_KEY"] == "d"
    assert not env.keys() & {"BROKEN_TOKEN", "GONE_TOKEN", "TELEGRAM_BOT_TOKEN"}
