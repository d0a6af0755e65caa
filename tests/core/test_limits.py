"""A bridge or an agent that misbehaves harms only itself. Where the system allows, under a memory cap."""

import json
import os
import resource
import sys
import threading

import pytest

from tests.support.gateway import eventually
from tieline_protocol.framing import MAX_LINE


def cap_memory(gateway, megabytes=300):
    """Beyond what it has now."""
    if hasattr(resource, "prlimit"):
        with open(f"/proc/{gateway.process.pid}/status") as status:
            (kilobytes,) = (int(line.split()[1]) for line in status if line.startswith("VmData"))
        limit = kilobytes * 1024 + (megabytes << 20)
        resource.prlimit(gateway.process.pid, resource.RLIMIT_DATA, (limit, limit))


@pytest.fixture
def pair(gateway):
    good, bad = gateway.add_channel("good"), gateway.add_channel("bad")
    gateway.start()
    good.sync()
    cap_memory(gateway)
    return good, bad


def test_lines_past_each_limit_are_refused_and_the_bridge_goes_on(gateway, pair):
    good, bad = pair
    for _ in range(400):
        bad.write(b"x" * (1 << 20))
    bad.write(b"\n")
    bad.write(b'{"event":"message","x":[' + b"{}," * (MAX_LINE // 3 - 100) + b"{}]}\n")
    bad.write(b'{"event":"message","x":[' + b'"",' * 500_000 + b'""]}\n')
    for depth in (300, 950, 100_000):
        bad.write(b'{"event":"gap","ack":' + b"[" * depth + b"]" * depth + b"}\n")
    for line in (b"\xff\xfe", b"[]", b'{"event":{}}', b'{"id":[]}', b'{"event":"message","chat":[]}'):
        bad.write(line + b"\n")
    good.ask("one", "echo: one")
    bad.ask("two", "echo: two")
    assert len(bad.launches) == 1
    for cause in ("16,777,216 bytes", "500,000 strings", "500,000 arrays and objects", "more than 200 deep"):
        assert cause in gateway.output


def test_an_agents_line_past_the_limit_is_logged_and_its_turn_goes_on(gateway, pair, agent):
    good, _ = pair
    good.say("hold on")
    turn = agent.held()
    turn.say("x" * MAX_LINE)
    turn.end("Done.")
    assert good.expect("Done.")["text"] == "Done."
    assert "longer than 16,777,216 bytes" in gateway.output


def test_a_child_that_never_reads_is_killed_before_it_fills_our_memory(gateway):
    """The bridge requests acks of 1 MiB each and reads none. It pauses at 120 MiB."""
    script = """
import os, time
for count in range(1, 141):
    print('{"event":"health","state":"running","ack":"' + "x" * (1 << 20) + '"}', flush=True)
    if count == 120:
        print('{"event":"gap","detail":"120 MiB unread"}', flush=True)
        while not os.path.exists(os.environ["TIELINE_CHANNEL_DATA"] + "/continue"):
            time.sleep(0.01)
time.sleep(120)
"""
    gateway.write(
        "channels/bad/channel.json", json.dumps({"command": [sys.executable, "-c", script], "owner": 7})
    )
    good = gateway.add_channel("good", ready={"owner_chat": "42"})
    gateway.start()
    good.expect("120 MiB unread")
    good.sync()
    assert "bad: crashed" not in gateway.output
    gateway.write("data/bad/continue", "")
    gateway.wait_for_log("bad: crashed: The bridge was killed by signal 9")
    good.ask("hi", "echo: hi")


def test_a_flood_from_strangers_costs_no_disk_and_does_not_hold_up_the_owner(gateway, pair):
    good, bad = pair
    stranger = {"event": "message", "chat": "9", "sender": "8", "text": "spam", "files": [{"ref": "big"}]}
    batch = b"".join(json.dumps(stranger | {"msg_id": n}).encode() + b"\n" for n in range(1000))

    def state():
        return [path.stat().st_mtime_ns for path in sorted(gateway.home.glob("state.db*l"))]

    eventually(lambda: gateway.query("SELECT state FROM outbox") == [("delivered",)])
    before = state()
    bad.write(batch)
    bad.say("spam", sender="8")
    assert state() == before
    assert 30 <= gateway.output.count("not the owner") <= 60  # The batch may span two minutes of the clock.

    is_answered = threading.Event()

    def flood():
        while not is_answered.is_set():
            bad.write(batch)

    threading.Thread(target=flood, daemon=True).start()
    try:
        good.ask("hi", "echo: hi")
    finally:
        is_answered.set()
    assert [op["op"] for op in bad.heard] == ["ack"]
    assert (gateway.home / "logs/gateway.log").stat().st_size < 10_000


def test_a_flood_of_gaps_is_one_notice(pair):
    good, bad = pair
    for _ in range(20):
        bad.emit("gap", detail="Again.")
    good.sync()
    assert len(good.texts()) == 1


def test_a_bridge_that_never_responds_delays_no_other_and_no_stop(gateway, pair):
    good, bad = pair
    bad.respond = lambda op: False
    bad.say("into the void")
    bad.expect_op("send")
    good.ask("hi", "echo: hi")
    assert gateway.stop() == 0


def test_an_agent_that_writes_without_end_is_stopped(pair, agent):
    good, _ = pair
    good.say("hold on")
    turn = agent.held()
    turn.ended = True
    for _ in range(20):
        turn.say("word " * 200_000)
    agent.wait_for(lambda: agent.calls("session/cancel"))
    turn.end(reason="cancelled")
    with open(good.expect("answer.md")["path"]) as answer:
        assert answer.read().endswith("more than 16,000,000 characters in one turn.")
    good.ask("next", "echo: next")


def test_a_tool_counts_as_500_characters(pair, agent):
    good, _ = pair
    good.say("hold on")
    turn = agent.held()
    for _ in range(2):
        turn.say("x" * 7_995_000)
    for index in range(25):  # 20 of them make up the remaining 10,000 characters.
        turn.tool("ls", f"t{index}")
    agent.wait_for(lambda: agent.calls("session/cancel"))
    good.expect_op("send_file")


def test_an_agent_that_asks_without_end_is_stopped(pair, agent):
    good, _ = pair
    good.say("hold on")
    turn = agent.held()
    for _ in range(150):
        turn.request_permission()
    good.expect("more than 100 questions")


def test_a_queue_is_limited_in_size_too(pair, agent):
    good, _ = pair
    good.say("hold on")
    agent.held()
    for _ in range(10):
        good.say("x" * 8_000_000)
    good.expect("64 MB of text is waiting")


def test_a_queue_holds_10000_messages_by_default(gateway, pair, agent):
    good, _ = pair
    good.say("hold on")
    agent.held()
    message = {"event": "message", "chat": "42", "sender": good.OWNER, "text": "queued"}
    good.write((json.dumps(message).encode() + b"\n") * 10_000)
    rejected = good.say("one too many")
    assert good.expect("10,000 messages are waiting already")["reply_to"] == rejected["msg_id"]


def test_a_file_past_the_limit_and_a_transcriber_without_end_are_left_out(gateway, agent):
    gateway.write("tieline.toml", 'transcribe = "yes"')
    for name, size in {"largest.bin": 50_000_000, "too-large.bin": 50_000_001, "note.ogg": 5}.items():
        gateway.write(f"downloads/chat/{name}", "")
        os.truncate(gateway.home / "downloads/chat" / name, size)
    chat = gateway.add_channel()
    gateway.start()
    cap_memory(gateway)
    chat.ask(
        "hi", "echo: hi", files=[{"path": name} for name in ("largest.bin", "too-large.bin", "note.ogg")]
    )
    chat.expect("was left out. It is larger than 50 MB")
    chat.expect("more than 16 MiB")
    assert "largest.bin" in str(agent.turns[0].blocks) and "too-large" not in str(agent.turns[0].blocks)
    result = gateway.call("send", address="@owner", file=str(gateway.home / "downloads/chat/too-large.bin"))()
    assert not result.ok and "larger than 50 MB" in result.text
