import json
import sys
from contextlib import closing

import pytest

from tests.support.gateway import eventually, is_alive
from tieline.addresses import Place
from tieline.channels import channel
from tieline.channels.registry import Channels
from tieline.channels.reloader import Reloader
from tieline.home import Home
from tieline.settings import Config, Options
from tieline.store import schema
from tieline.store.database import Database
from tieline_protocol.errors import BridgeError

SMALLEST_BRIDGE = """
import json, sys
print(json.dumps({"event": "ready"}))
print(json.dumps({"event": "message", "chat": 42, "sender": 7, "text": "hi"}), flush=True)
for line in sys.stdin:
    op = json.loads(line)
    if op["op"] == "send":
        open("heard", "w").write(op["text"])
    print(json.dumps({"id": op["id"], "ok": True}), flush=True)
"""


def add_script(gateway, name, command):
    gateway.write(f"channels/{name}/channel.json", json.dumps({"command": command, "owner": 7}))


def test_a_bridge_with_no_kit_and_no_optional_field_works(gateway):
    add_script(gateway, "tiny", ["python3", "bridge.py"])
    gateway.write("channels/tiny/bridge.py", SMALLEST_BRIDGE)
    gateway.start()
    heard = gateway.home / "channels/tiny/heard"
    eventually(lambda: heard.exists() and heard.read_text() == "echo: hi")


def test_junk_is_logged_and_skipped(gateway, chat):
    chat.write(b'Starting up...\n[1]\n\xff\xfe\n\n{"event": "message"}\n{"event": {}}\n{"id": [1]}\n{}\n')
    chat.say("", sender="7")
    chat.ask("half an emoji \ud83d", "echo: half an emoji", unknown_field=True, thread=None)
    assert "logs belong on stderr" in gateway.output
    assert len(chat.texts()) == 1


def test_a_crash_restarts_that_bridge_alone_and_is_explained(gateway):
    chat, other = gateway.add_channel(), gateway.add_channel("other")
    add_script(gateway, "absent", ["/nowhere/bridge"])
    gateway.start()
    chat.die()
    chat.wait_for(lambda: len(chat.launches) == 2)
    chat.ask("back", "echo: back")
    assert len(other.launches) == 1
    assert "exited with status 1:\nthe test hung up" in gateway.output
    assert "Cannot run /nowhere/bridge" in gateway.output


def test_kill_9_leaves_no_orphan_even_of_a_bridge_that_ignores_everything(gateway):
    script = "import os, signal, time\nsignal.signal(15, signal.SIG_IGN)\nos.fork()\n"
    script += "open(f'{os.environ[\"TIELINE_CHANNEL_DATA\"]}/{os.getpid()}', 'w')\ntime.sleep(120)"
    add_script(gateway, "deaf", [sys.executable, "-c", script])
    gateway.start()
    data = gateway.home / "data/deaf"
    eventually(lambda: len(list(data.iterdir())) == 2)
    gateway.kill()
    eventually(lambda: not any(is_alive(file.name) for file in data.iterdir()))


def test_sends_wait_while_the_bridge_reconnects(gateway, plain_chat):
    chat = plain_chat
    chat.emit("health", state="reconnecting", detail="offline")
    chat.say("hi")
    eventually(lambda: gateway.query("SELECT 1 FROM outbox"))
    assert chat.ops("send") == []
    chat.emit("health", state="running")
    chat.expect("echo: hi")


def test_one_gateway_per_home(gateway, chat):
    second = gateway.run("run", check=False)
    assert second.returncode == 1 and "already running" in second.stderr
    chat.ask("hi", "echo: hi")


def test_channels_option_starts_only_those_and_names_what_cannot(gateway):
    add_script(gateway, "other", ["touch", "started"])
    chat = gateway.add_channel()
    assert "Did you mean `telegram`" in gateway.run("run", "--channels", "telegrm", check=False).stderr
    assert "TELEGRAM_BOT_TOKEN" in gateway.run("run", "--channels", "telegram", check=False).stderr
    gateway.arguments += ["--channels", "chat"]
    gateway.start()
    chat.ask("hi", "echo: hi")
    assert not (gateway.home / "channels/other/started").exists()


async def test_a_bridge_is_replaced_after_sleep_and_when_it_hangs(gateway, monkeypatch):
    monkeypatch.setattr(channel, "_OP_SECONDS", 0.01)
    chat, home, states = gateway.add_channel(), Home(gateway.home), []
    chat.respond = lambda op: False
    home.create()
    config = Config(home, Options(channels=["chat"]))
    with closing(Database(schema.open_to_write(home.state))) as db:
        channels = Channels(config, db)
        Reloader(config, db, channels)
        channels.receive = lambda *_: None
        channels.watchers.append(lambda changed: states.append(changed.state))
        await channels.start()
        bridge = await channels.connected(place := Place("chat", "42"))
        bridge.reconnect()
        await channels.connected(place)
        with pytest.raises(BridgeError, match="did not respond"):
            await bridge.call("typing", place)
        await channels.until(lambda: len(states) == 5)
        await channels.stop()
    assert states == ["running", "reconnecting", "running", "crashed", "running"]
    assert len(chat.launches) == 3
