import time

import pytest

from tests.support.gateway import eventually


def test_each_conversation_has_its_own_session_on_one_process(chat, agent):
    for number, place in enumerate([{}, {"thread": "t"}, {"chat": "43"}, {}]):
        chat.ask(f"n{number}", f"echo: n{number}", **place)
    sessions = [turn.session for turn in agent.turns]
    assert sessions[0] == sessions[3]
    assert (len(set(sessions)), len(agent.launches)) == (3, 1)


def test_a_long_turn_has_one_silent_status_that_shrinks_after_the_answer(chat, agent):
    chat.say("hold on")
    turn = agent.held()
    turn.say("Let me run the tests.")
    turn.tool("pytest -q")
    status = chat.expect_op("send", "🔧 Running: pytest -q")
    assert status["status"] is True
    turn.tool_done()
    turn.say("All 12")
    chat.expect_op("edit", "All 12")
    turn.end(" pass.")
    answer = chat.expect("All 12 pass.")
    summary = chat.expect_op("edit", "✓ 1 tool · ")
    assert chat.texts() == ["All 12 pass."]
    assert [op["id"] for op in chat.ops("send")] == [status["id"], answer["id"]]
    assert summary["id"] > answer["id"]
    assert chat.ops("typing")


def test_with_nothing_to_sum_up_the_status_goes_and_the_reaction_turns_to_done(gateway, agent):
    chat = gateway.add_channel(can_edit=True, ready={"ops": ["react"]})
    gateway.start()
    message = chat.say("hold on")
    chat.expect_op("send", "Working")
    agent.held().end("Done.")
    assert chat.expect_op("delete")["msg_id"] == "bot-0"
    chat.wait_for(lambda: len(chat.ops("react")) == 2)
    assert [(op["msg_id"], op["reaction"]) for op in chat.ops("react")] == [
        (message["msg_id"], "seen"),
        (message["msg_id"], "done"),
    ]


def test_a_rate_limited_edit_never_delays_the_answer(chat, agent):
    limited = {"ok": False, "kind": "rate_limited", "retry_after": 3600}
    chat.respond = lambda op: limited if op["op"] in ("edit", "delete", "typing") else None
    chat.say("hold on")
    turn = agent.held()
    chat.expect_op("send", "Working")
    turn.say("The answer")
    chat.expect_op("edit")
    turn.end(" in full.")
    chat.expect("The answer in full.")
    chat.expect_op("delete")
    chat.ask("next", "echo: next")


def test_a_busy_conversation_queues_visibly_and_in_order(chat, agent):
    chat.say("hold on")
    turn = agent.held()
    chat.say("second")
    chat.say("/new")
    chat.say("third")
    chat.expect("Queued (3")
    chat.ask("/status", "working on “hold on”")
    turn.end("first")
    chat.expect("echo: third")
    assert chat.texts()[-4:] == ["first", "echo: second", "✨ A new session.", "echo: third"]
    first, second, third = (turn.session for turn in agent.turns)
    assert first == second != third


def test_an_empty_answer_names_a_cause_and_a_next_step(chat, agent):
    chat.say("hold on")
    agent.held().end()
    assert "tieline doctor" in chat.expect("without a word")["text"]


def test_a_missing_agent_is_named_in_private_only(gateway):
    gateway.arguments = ["--agent", "acp:/nowhere/secret-agent"]
    chat = gateway.add_channel()
    gateway.start()
    chat.ask("hi", "secret-agent")
    chat.ask("hi", "private chat", chat="room", group=True, mentioned=True)
    chat.expect("secret-agent", "42")
    assert "secret-agent" not in "".join(chat.texts("room"))


def test_a_remote_channel_never_falls_back_to_the_shell(gateway):
    gateway.arguments, gateway.env["PATH"] = [], str(gateway.work)
    chat = gateway.add_channel()
    gateway.start()
    chat.ask("touch x", "No coding agent is installed")


def test_an_album_is_one_turn(gateway, chat, agent):
    for name in ("a.txt", "b.txt"):
        (gateway.home / "downloads/chat" / name).write_text(name)
    pieces = [
        {"text": "compare", "files": [{"path": "a.txt"}]},
        {"text": "", "files": [{"path": "b.txt"}]},
    ]
    for piece in pieces:
        chat.write({"event": "message", "chat": 42, "sender": 7, "album": 9, **piece})
    chat.expect("compare")
    (turn,) = agent.turns
    assert "a.txt" in str(turn.blocks) and "b.txt" in str(turn.blocks)


def test_a_paste_cut_by_the_client_is_one_turn(gateway, agent):
    chat = gateway.add_channel(paste_len=4096)
    gateway.start()
    for text in ("🚀" * 2048, "the rest"):
        chat.write({"event": "message", "chat": 42, "sender": 7, "text": text})
    chat.expect("the rest")
    assert agent.prompts == ["🚀" * 2048 + "the rest"]


@pytest.mark.parametrize("kind", ["outside", "link", "missing", "error"])
def test_a_refused_attachment_is_reported_and_its_message_goes_through(gateway, chat, agent, kind):
    secret = gateway.home / "state.db"
    (gateway.home / "downloads/chat/link").symlink_to(secret)
    files = {"outside": {"path": str(secret)}, "link": {"path": "link"}, "missing": {"path": "no"}}
    chat.say("look", files=[files.get(kind, {"error": "Over 20 MB."}) | {"name": "a.pdf"}])
    chat.expect("`a.pdf` was left out")
    chat.expect("echo: look")
    assert len(agent.turns[0].blocks) == 1


def test_a_file_is_fetched_only_for_the_owner(gateway, agent):
    chat = gateway.add_channel(ready={"ops": ["fetch"]})
    agent.capabilities["promptCapabilities"] = {"image": True}
    gateway.start()
    (picture := gateway.home / "downloads/chat/p.png").write_bytes(b"png")
    chat.respond = lambda op: {"ok": True, "path": str(picture)} if op["op"] == "fetch" else None
    chat.say("look", sender="8", files=[{"ref": "theirs", "name": "p.png"}])
    chat.ask("look", "echo: look", files=[{"ref": "mine", "name": "p.png"}])
    assert [op["ref"] for op in chat.ops("fetch")] == ["mine"]
    assert "image" in [block["type"] for block in agent.turns[0].blocks]


def test_a_voice_note_is_transcribed_or_the_owner_is_told_how(gateway, chat, agent):
    voice = {"files": [{"path": "a b; c.ogg", "mime": "audio/ogg"}]}
    (gateway.home / "downloads/chat/a b; c.ogg").write_text("fix the build")
    chat.ask("", "`transcribe = ", **voice)
    chat.expect("Nothing was left")
    gateway.stop()
    gateway.write("tieline.toml", 'transcribe = "cat {}"')
    gateway.start()
    chat.ask("", "echo: fix the build", **voice)


def test_a_request_more_than_a_day_old_is_offered_not_run(chat, agent):
    chat.say("deploy", sent_at=time.time() - 25 * 3600)
    offer = chat.expect("more than a day")
    chat.ask("fresh", "echo: fresh", sent_at=time.time() - 23 * 3600)
    assert agent.prompts == ["fresh"]
    chat.click(offer, "Run")
    chat.expect("echo: deploy")


def test_the_cap_on_turns_is_fair_and_a_turn_that_asks_takes_no_slot(gateway, agent):
    gateway.write("tieline.toml", "[limits]\nturns = 1")
    chat = gateway.add_channel(buttons=True)
    gateway.start()
    chat.say("hold on", chat="a")
    turn = agent.held()
    for text, place in (("a2", "a"), ("b1", "b"), ("c1", "c")):
        chat.say(text, chat=place)
    chat.sync()
    assert agent.prompts == ["hold on"]
    outcome = turn.request_permission()
    chat.expect("echo: c1")
    chat.click(chat.expect("rm -rf"), "Allow")
    assert outcome() == "allow"
    turn.end("done")
    chat.expect("echo: a2")
    assert agent.prompts == ["hold on", "b1", "c1", "a2"]


def test_a_silent_turn_says_so_and_offers_stop(gateway, agent):
    gateway.write("tieline.toml", "[limits]\nsilence_minutes = 0.005")
    chat = gateway.add_channel(buttons=True)
    gateway.start()
    chat.say("hold on")
    chat.click(chat.expect("has been silent"), "Stop")
    chat.expect("Stopped")


def test_a_full_queue_refuses_clearly(gateway, agent):
    gateway.write("tieline.toml", "[limits]\nqueue = 1")
    chat = gateway.add_channel()
    gateway.start()
    chat.say("hold on")
    turn = agent.held()
    chat.say("fits")
    chat.ask("does not", "limits.queue")
    turn.end("done")
    chat.expect("echo: fits")


def test_a_program_hears_each_state_in_order_with_the_sends(gateway, agent):
    chat = gateway.add_channel(ready={"ops": ["turn"]})
    gateway.start()
    chat.say("hold on", msg_id="task")
    turn = agent.held()
    outcome = turn.request_permission()
    chat.wait_for(lambda: len(chat.ops("turn")) == 2)
    chat.say("1", msg_id="reply")
    outcome()
    turn.end("Done.")
    eventually(lambda: len(chat.ops("turn")) == 4)
    assert [
        (op["reply_to"], op.get("state", "send")) for op in chat.heard if op["op"] in ("turn", "send")
    ] == [
        ("task", "working"),
        ("task", "send"),
        ("task", "asking"),
        ("reply", "merged"),
        ("task", "send"),
        ("task", "done"),
    ]
