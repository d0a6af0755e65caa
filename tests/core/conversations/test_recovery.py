import signal

import pytest

from tests.support.gateway import eventually, is_alive


def wait_until_acted(gateway):
    eventually(lambda: gateway.query("SELECT 1 FROM inbox WHERE acted"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_turn_with_no_tool_runs_again_in_its_session_and_says_so(gateway, chat, agent, number):
    chat.say("hold on")
    first = agent.held()
    chat.say("queued")
    chat.expect_op("send", "Working")
    eventually(lambda: gateway.query("SELECT 1 FROM outbox WHERE state='held'"))
    assert gateway.stop(number) == (0 if number == signal.SIGTERM else -9)
    for launch in (*chat.launches, *agent.launches):
        eventually(lambda: not is_alive(launch["pid"]))  # noqa: B023
    gateway.start()
    chat.expect("Running “hold on” again")
    second = agent.held()
    assert second.session == first.session
    second.end("At last.")
    chat.expect("echo: queued")
    assert chat.texts()[-2:] == ["At last.", "echo: queued"]
    chat.expect_op("delete")


def test_a_turn_that_used_a_tool_waits_for_the_owner_and_blocks_nothing(gateway, chat, agent):
    chat.say("hold on")
    agent.held().tool("echo >> log")
    wait_until_acted(gateway)
    gateway.restart()
    offer = chat.expect("not run again")
    chat.ask("another", "echo: another")
    gateway.wait_until_delivered()
    gateway.restart()
    chat.sync()
    assert agent.prompts == ["hold on", "another"]
    chat.click(offer, "Continue")
    assert "Check what is already done" in agent.held().text


def test_without_buttons_an_offer_takes_a_number_only_until_the_talk_moves_on(gateway, plain_chat, agent):
    chat = plain_chat
    chat.say("hold on")
    agent.held().tool("make")
    wait_until_acted(gateway)
    agent.die()
    chat.expect("1. Continue")
    chat.ask("something else", "echo: something else")
    chat.ask("1", "echo: 1")
    chat.ask("/pending", "1. Continue")
    chat.ask("drop it", "OK.")
    chat.ask("/pending", "No offer is open")


def test_a_message_that_kills_the_agent_gets_three_tries(chat, agent):
    chat.say("hold and die")
    chat.say("behind it")
    for _ in range(3):
        agent.held()
        agent.die()
    assert "the test hung up" in chat.expect("happened 3 times")["text"]
    chat.expect("echo: behind it")
    assert len(agent.turns) == 4


def test_a_cmd_agent_never_runs_again_by_itself(gateway):
    gateway.arguments = ["--agent", "cmd:sh -c 'echo >> runs; exec sleep 600'"]
    chat = gateway.add_channel()
    gateway.start()
    chat.say("go")
    eventually((gateway.work / "runs").exists)
    gateway.restart()
    chat.expect("not run again")
    assert (gateway.work / "runs").read_text() == "\n"


def test_lost_history_is_told(gateway, chat, agent):
    chat.ask("one", "echo: one")
    gateway.stop()
    gone = {"error": {"code": -32002, "message": "Resource not found"}}
    agent.respond = lambda line: gone if line["method"] == "session/load" else None
    gateway.start()
    chat.ask("two", "no longer has the earlier history")
    chat.expect("echo: two")


def test_a_turn_that_was_told_to_stop_does_not_run_again(gateway, chat, agent):
    chat.say("hold on")
    agent.held().ended = True  # So it ignores the request to stop.
    chat.say("/stop")
    agent.wait_for(lambda: agent.calls("session/cancel"))
    chat.sync()
    gateway.restart()
    chat.expect("Stopped")
    assert agent.prompts == ["hold on"]


def test_a_tool_reported_while_the_gateway_stops_is_recorded(gateway, chat, agent):
    chat.say("hold on")
    turn = agent.held()
    turn.ended = True
    chat.respond = lambda op: False if op["op"] == "send" else None  # The stop waits for this send.
    chat.say("/whoami")
    chat.expect_op("send", "You are the owner")
    gateway.process.terminate()
    agent.wait_for(lambda: agent.calls("session/cancel"))
    turn.tool("make deploy")
    gateway.stop()
    chat.respond = lambda op: None
    gateway.start()
    chat.expect("not run again")


def test_a_turn_cut_twice_is_still_named_by_its_request(gateway, chat, agent):
    chat.say("hold on")
    for _ in range(2):
        turn = agent.held()
        turn.tool("make")
        agent.die()
        chat.click(chat.expect("The work on “hold on” was cut short"), "Continue")
    assert agent.held().text.count("You were cut off") == 1
    chat.ask("/status", "working on “hold on”")


def test_a_tracker_hears_that_its_turn_was_cut(gateway, agent):
    tracker = gateway.add_channel(public=True)
    gateway.start()
    tracker.say("hold on", group=True, mentioned=True)
    agent.held().tool("make")
    agent.die()
    assert "hung up" not in tracker.expect("was cut short")["text"]


def test_a_turn_that_runs_again_gets_its_thread_again(gateway, agent):
    chat = gateway.add_channel(ready={"ops": ["read"]})
    chat.respond = lambda op: (
        {"ok": True, "messages": [] if op["after"] else [{"text": "the build is red"}]}
        if op["op"] == "read"
        else None
    )
    gateway.start()
    chat.say("hold on", group=True, mentioned=True, thread="t")
    agent.held()
    agent.die()
    assert "the build is red" in agent.held().text


@pytest.mark.parametrize("response", [False, {"ok": False, "kind": "unknown", "error": "cut off"}])
def test_a_status_whose_send_was_in_doubt_is_found_and_removed(gateway, agent, response):
    chat = gateway.add_channel(can_edit=True, ready={"ops": ["find"]})
    responses = {"send": [response], "find": [{"ok": True, "msg_id": "lost"}]}
    chat.respond = lambda op: responses[op["op"]].pop() if responses.get(op["op"]) else None
    gateway.start()
    chat.say("hold on")
    turn, status = agent.held(), chat.expect_op("send", "Working")
    turn.end("Done.") if response else gateway.restart()
    assert chat.expect_op("delete")["msg_id"] == "lost"
    assert chat.ops("find")[0]["key"] == status["key"]


@pytest.mark.parametrize("way", ["redirect", "interrupt", "/steer"])
def test_what_went_to_the_front_of_the_queue_is_still_there_after_a_restart(gateway, chat, agent, way):
    chat.say("hold on")
    agent.held().ended = True  # So it ignores the request to stop.
    chat.say("later")
    for text in ("urgent", "more urgent"):
        if way == "/steer":
            chat.say(f"/steer {text}")
        else:
            assert gateway.call("send", address="@main~1", text=text, mode=way)().ok
    chat.ask("/queue", "1. more urgent\n2. urgent\n3. later")
    gateway.restart()
    chat.expect("echo: later")
    assert agent.prompts == ["hold on", "more urgent", "urgent", "later"]
