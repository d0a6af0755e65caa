import json

import pytest

from tests.fakes.telegram import FakeTelegram
from tests.support.gateway import eventually
from tieline.channels import folder as folders
from tieline.channels.check import Check
from tieline.channels.trial import Trial
from tieline.home import Home

START = "import json, os, sys, time\n"
READY = 'print(\'{"event": "ready"}\', flush=True)\n'
RESPOND = 'for line in sys.stdin: print(json.dumps({"id": json.loads(line)["id"], "ok": True}), flush=True)\n'
BRIEFLY, AMPLY = 2, 45  # Only a fault that shows as silence is waited out.


async def failures(tmp_path, source, seconds):
    (folder := tmp_path / "pager").mkdir()
    (folder / "channel.json").write_text('{"command": ["python3", "-IS", "bridge.py"], "owner": 7}')
    (folder / "bridge.py").write_text(START + source)
    trial = Trial(folders.load(folder, {}), Home(tmp_path), {})
    findings = await Check(trial, {}, seconds).run(listen=0, post=None)
    return {each.name: f"{each.text} {each.evidence}" for each in findings if each.level == "fail"}


async def test_the_smallest_bridge_passes(tmp_path):
    assert await failures(tmp_path, READY + RESPOND, AMPLY) == {}


@pytest.mark.parametrize(
    ("source", "seconds", "name", "words"),
    [
        ("print('Starting')\n" + READY + RESPOND, AMPLY, "stdout", "Starting"),
        (READY.replace(", flush=True", "") + RESPOND, BRIEFLY, "flush", "flush=True"),
        (READY + "sys.stdin.read()", BRIEFLY, "responses", "no response"),
        (READY + "json.loads(input())['text']", AMPLY, "running", "KeyError: 'text'"),
        (READY + RESPOND + "time.sleep(99)", BRIEFLY, "exit", "did not exit"),
        ("import pagerlib", AMPLY, "import", "No module named 'pagerlib'"),
        ("os.environ['PAGER_TOKEN']", AMPLY, "variables", "reads PAGER_TOKEN"),
        ('print(\'{"event":"health","state":"failed","detail":"401"}\')', AMPLY, "ready", "401"),
    ],
)
async def test_each_miss_is_named(tmp_path, source, seconds, name, words):
    assert words in (await failures(tmp_path, source, seconds))[name]


def test_a_check_posts_only_when_asked(gateway, chat, listing):
    assert gateway.call("channels_check", name="chat", listen=0)().ok
    assert [op["op"] for op in chat.heard] == ["tieline_check"]
    listing.wait_for("chat", "running")
    result = gateway.call("channels_check", name="chat", listen=0, post="42")()
    assert result.ok
    assert {"send", "edit", "delete", "ask", "send_file"} <= {each["name"] for each in result.data}
    assert {post["chat"] for post in chat.posts} == {"42"}


def test_a_check_confirms_nothing_and_loses_nothing(gateway, chat, agent, listing):
    gateway.write("data/chat/cursor", "5")
    checked = gateway.call("channels_check", name="chat", listen=45)
    data = chat.wait_for(lambda: chat.launches[1:])[0]["env"]["TIELINE_CHANNEL_DATA"]
    with open(f"{data}/cursor", "r+") as cursor:
        assert cursor.read() == "5"
        cursor.write("6")
    message = {"event": "message", "chat": "42", "sender": "7"}
    lines = [message | {"text": "kept", "ack": "a"}, message | {"text": "taken for good", "msg_id": "2"}]
    chat.write("".join(json.dumps(line) + "\n" for line in lines).encode())
    assert checked().ok
    chat.expect("echo: taken for good")
    assert agent.prompts == ["taken for good"] and not chat.ops("ack")
    assert (gateway.home / "data/chat/cursor").read_text() == "5"
    eventually(lambda: len(chat.launches) == 3)


def test_the_bundled_telegram_bridge_passes_and_its_message_is_answered_afterwards(gateway):
    with FakeTelegram() as telegram:
        gateway.env |= telegram.env()
        telegram.say("hello")
        options = ["--listen", "45", "--timeout", "45", "--post", str(telegram.owner)]
        report = gateway.run("channels", "check", "telegram", *options).stdout
        assert "✓ ack" in report and "✓ edit" in report and "variables" not in report
        assert not gateway.query("SELECT 1 FROM inbox")
        gateway.start()
        telegram.wait_for_post("echo: hello")
        gateway.stop()
