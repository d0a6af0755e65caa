"""A chat in one home, bound to a persona in another."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.gateway import eventually
from tests.support.projects import Correspondent, neighbours
from tests.support.puppets import PATIENCE
from tieline_protocol.framing import encode

BOUND = '[channels.chat]\nchats = {"42" = "@gpu/main"}\n'


@pytest.fixture
def chat(gateway):
    return gateway.add_channel(buttons=True, can_edit=True, ready={"ops": ["turn"]})


def states(chat, message):
    return [op["state"] for op in chat.ops("turn") if op["reply_to"] == message["msg_id"]]


def test_status_approvals_commands_and_stop_cross(gateway, agent, far, chat):
    neighbours(gateway, far, BOUND, personas="main", authority="owner")
    message = chat.say("hold on", thread="t1")
    turn = far.agent.held()
    assert turn.text == "hold on"
    turn.tool("pytest -q")
    assert chat.expect_op("send", "Running: pytest -q")["status"]
    verdict = turn.request_permission()
    question = chat.expect("rm -rf build")
    chat.wait_for(lambda: "asking" in states(chat, message))
    chat.click(question, "Allow", sender="stranger")
    chat.click(question, "Reject")
    assert verdict() == "reject"
    turn.end("Left it.")
    answer = chat.expect("Left it.")
    assert (answer["thread"], answer["reply_to"]) == ("t1", message["msg_id"])
    chat.expect_op("edit", "✓")
    chat.wait_for(lambda: states(chat, message) == ["working", "asking", "done"])

    chat.say("hold again")
    far.agent.held()
    chat.ask("/stop", "Stopped")
    chat.ask("/status", str(far.work))
    chat.ask("/export", ".html")
    chat.ask("see this", "Files do not cross", files=[{"path": "a.png"}])
    chat.sync()
    assert not agent.turns
    chat.ask("/agent main", "A new session")
    chat.ask("at home", "echo: at home")
    chat.ask("/agent @gpu/main", "now goes to")
    chat.ask("abroad", "echo: abroad")
    assert agent.prompts == ["at home"]


def test_a_kill_on_either_side_neither_repeats_a_turn_nor_loses_its_answer(gateway, far, chat):
    neighbours(gateway, far, BOUND, personas="main", authority="owner")
    message = chat.say("hold on")
    verdict = (turn := far.agent.held()).request_permission()
    question = chat.expect("rm -rf build")
    gateway.wait_until_delivered()
    gateway.restart()
    chat.say(**message)  # The platform delivers it again.
    chat.click(question, "Allow")
    assert verdict() == "allow"
    gateway.kill()
    turn.end("Removed.")
    eventually(lambda: far.query("SELECT 1 FROM inbox WHERE answer='Removed.'"))
    far.kill()
    gateway.start()
    chat.say("hold more")
    far.start()
    chat.expect("Removed.")

    far.agent.held().request_permission("deploy")
    chat.expect("deploy")
    far.restart()
    chat.click(chat.expect("was cut short"), "Drop it")
    chat.ask("last", "echo: last")
    assert far.agent.prompts == ["hold on", "hold more", "last"]
    assert chat.texts().count("Removed.") == 1


def test_a_yes_typed_before_the_question_showed_approves_nothing(gateway, far, chat):
    neighbours(gateway, far, BOUND, personas="main", authority="owner")
    chat.say("hold on")
    verdict = far.agent.held().request_permission()
    question = chat.expect("rm -rf build")
    chat.say("yes", sent_at=time.time() - 60)
    eventually(lambda: len(far.query("SELECT 1 FROM inbox")) == 2)
    chat.click(question, "Reject")
    assert verdict() == "reject"


def test_a_typed_yes_answers_the_question_in_the_chat(gateway, far, chat):
    neighbours(gateway, far, BOUND, personas="main", authority="owner")
    chat.say("hold on")
    verdict = far.agent.held().request_permission()
    chat.expect("rm -rf build")
    far.wait_until_delivered()  # A typed reply counts only from then on.
    chat.say("yes")
    assert verdict() == "allow"


def test_without_the_owners_authority_the_far_owner_approves(gateway, far, chat):
    theirs = far.add_channel(buttons=True, ready={"owner_chat": "9"})
    neighbours(gateway, far, BOUND, personas="main", authority="agent")
    message = chat.say("hold on")
    verdict = (turn := far.agent.held()).request_permission()
    question = theirs.expect("rm -rf build")
    chat.ask("/mode auto", "needs the owner's authority")
    chat.click(question, "Allow", chat="42")
    chat.expect("no longer open")
    theirs.click(question, "Reject")
    assert verdict() == "reject"
    turn.end("Left it.")
    chat.expect("Left it.")
    chat.wait_for(lambda: states(chat, message) == ["done"])
    chat.say("hold again")
    far.agent.held()
    chat.ask("/stop", "Stopped")
    assert not any("rm -rf" in text for text in chat.texts())


@pytest.mark.parametrize("authority", ["owner", "agent"])
def test_a_stop_sign_crosses(gateway, far, chat, authority):
    neighbours(gateway, far, BOUND, personas="main", authority=authority)
    chat.say("hold on", thread="t1")
    turn = far.agent.held()
    chat.emit("reaction", chat="42", thread="t1", sender="stranger", emoji="🛑")
    chat.sync()
    assert not turn.ended
    chat.emit("reaction", chat="42", thread="t1", sender=chat.OWNER, emoji="🛑")
    assert chat.expect("Stopped")["thread"] == "t1"
    assert turn.ended


def test_a_question_reads_as_the_other_home_closed_it(gateway, far, chat):
    neighbours(gateway, far, BOUND, personas="main", authority="owner")
    chat.say("hold on")
    turn = far.agent.held()
    turn.request_permission("first")
    chat.expect("first")
    far.wait_until_delivered()
    chat.say("yes")
    assert chat.expect_op("edit", "first")["text"].endswith("✅ Allow")
    turn.request_permission("second")
    chat.expect("second")
    chat.say("/stop")
    assert chat.expect_op("edit", "second")["text"].endswith("No longer asked.")


def test_a_piped_chat_approves_by_number_and_waits_for_the_answer(gateway, far):
    neighbours(gateway, far, personas="main", authority="owner")
    with ThreadPoolExecutor() as pool:
        chatting = pool.submit(gateway.run, "chat", stdin="/agent @gpu/main\nhold on\n1\nnext\n")
        turn = far.agent.held()
        assert turn.request_permission()() == "allow"
        turn.end("Removed.")
        assert chatting.result().stdout.endswith("Reply with a number.\nRemoved.\necho: next\n")


def test_a_message_goes_where_the_chat_points_when_its_turn_comes(gateway, agent, far, chat):
    neighbours(gateway, far, personas="main", authority="owner")
    chat.say("hold on")
    turn = agent.held()
    for text in ("/agent @gpu/main", "hold abroad", "/agent main", "at home"):
        chat.say(text)
    turn.end("Done.")
    chat.expect("echo: at home")
    verdict = far.agent.held().request_permission()
    chat.click(chat.expect("rm -rf build"), "Allow")  # It still belongs to the other home.
    assert verdict() == "allow"
    assert (agent.prompts, far.agent.prompts) == (["hold on", "at home"], ["hold abroad"])


def test_a_program_is_chosen_for_the_persona_there(gateway, far, chat):
    neighbours(gateway, far, BOUND, personas="main", authority="owner")
    chat.ask("/agent shell", "A new session with `shell`")
    chat.click(chat.ask("pwd", "pwd"), "Allow")
    chat.expect(str(far.work))


def test_a_button_from_another_home_cannot_speak_for_the_owner(gateway, chat):
    gpu = Correspondent(gateway, BOUND)
    gateway.start()
    chat.say("hi")
    options = [{"label": "Run", "value": "/agent main"}, {"label": "Allow", "value": f"tl:{'0' * 16}.0"}]
    gpu.write("shown", chat=gpu.expect(kind="typed")["chat"], op="ask", text="Choose", options=options)
    assert [option["label"] for option in chat.expect("Choose")["options"]] == ["Allow"]


def test_a_paste_that_the_client_cut_is_one_turn(gateway, far):
    chat = gateway.add_channel(paste_len=100)
    neighbours(gateway, far, BOUND, personas="main", authority="owner")
    chat.write(
        b"".join(
            encode({"event": "message", "chat": "42", "sender": chat.OWNER, "text": text})
            for text in ("a" * 100, "b")
        )
    )
    chat.expect("echo: ")
    assert far.agent.prompts == ["a" * 100 + "b"]


def test_long_texts_and_files_cross_whole_or_are_refused_aloud(gateway, far, chat):
    neighbours(gateway, far, BOUND, personas="main", authority="owner")
    chat.ask("é" * 2_000_001, "larger than the 4 MB")
    chat.say(prompt := "hold " + "é" * 1_900_000)
    turn = far.agent.held()
    assert turn.text == prompt
    for size in (2_900_001, 2_900_000):
        (far.work / "plot.png").write_bytes(content := os.urandom(size))
        result = far.call("send", turn, address="here", file="plot.png", timeout=PATIENCE)()
        assert result.ok if size == 2_900_000 else "at most 2.9 MB" in result.text
    assert Path(chat.expect("plot.png")["path"]).read_bytes() == content
    turn.end(answer := "\n\n".join(f"Paragraph {number}." for number in range(40_000)))
    assert Path(chat.expect("answer.md")["path"]).read_text() == answer


def test_the_chat_hears_that_the_home_is_away_and_a_day_old_request_is_only_offered(gateway, far, chat):
    far.set_clock(0)
    neighbours(gateway, far, BOUND, personas="main", authority="owner")
    far.kill()
    chat.ask("deploy", "`gpu` does not answer")
    far.set_clock(2 * 24 * 3600)
    far.start()
    offer = chat.expect("waited for more than a day")
    assert not far.agent.turns
    chat.click(offer, "Run")
    chat.expect("echo: deploy")
