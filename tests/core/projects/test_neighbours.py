"""Two homes on one machine."""

import json
import socket

from tests.support.gateway import eventually
from tests.support.projects import neighbours, table
from tests.support.puppets import PATIENCE
from tieline.home import Home
from tieline_protocol.framing import encode


def test_send_ask_and_read(gateway, far):
    chat = gateway.add_channel(ready={"owner_chat": "42"})
    neighbours(gateway, far, personas="main", authority="agent", rooms="status", read=["#status", "@main"])
    assert "two plus two" in gateway.run("ask", "@gpu/main", "two plus two").stdout
    assert "does not have your owner's authority" in far.agent.prompts[0]
    assert gateway.call("send", address="#gpu/status", text="green", tags="ci")().ok
    assert gateway.call("send", address="@gpu/main", text="build it")().ok
    chat.expect("`@gpu/main` answered `build it`")
    assert "@laptop/owner] green" in gateway.call("read", address="#gpu/status")().text
    turns = gateway.call("read", address="@gpu/main")().data
    assert [turn["text"] for turn in turns] == ["two plus two", "build it"]

    assert gateway.call("send", address="#gpu/other", text="hello")().ok
    chat.expect("`#gpu/other` refused")
    assert gateway.call("ask", address="@gpu/trainer", text="hi")().data["state"] == "refused"
    assert "Did you mean `gpu`" in gateway.call("send", address="@gpus/main", text="hi")().text

    assert far.call("send", address="@laptop/owner", text="thanks")().ok
    assert "thanks" in chat.expect("`@gpu/owner` writes")["text"]

    [listed] = json.loads(gateway.run("projects", "--json").stdout)
    assert (listed["state"], listed["reach"]) == ("online", ["@gpu/main", "#gpu/status"])
    far.kill()
    assert gateway.call("projects")().data == [listed | {"state": "offline"}]


def test_a_long_question_crosses_whole_and_a_longer_answer_says_that_it_was_cut(gateway, far):
    neighbours(gateway, far, personas="main", authority="owner")
    assert "4 MB" in gateway.run("ask", "@gpu/main", "-", stdin="a" * 4_000_000, check=False).stderr
    answer = gateway.run("ask", "@gpu/main", "-", stdin="a" * 3_999_000).stdout
    assert far.agent.prompts == ["a" * 3_999_000]
    assert answer[500_000:].startswith("\n\n(Too long to send whole.")


def test_a_report_and_a_late_answer_find_the_callers_thread(gateway, agent, far):
    chat = gateway.add_channel()
    neighbours(gateway, far, personas="main", authority="owner")
    chat.say("hold on", thread="t1")
    mine = agent.held()
    assert gateway.call("send", mine, address="@gpu/main", text="hold this")().ok
    theirs = far.agent.held()
    assert "does not have your owner's authority" in theirs.text
    address = theirs.text.rpartition(" ")[2].removesuffix(".")
    assert far.call("send", theirs, address=address, text="trained")().ok
    assert (
        gateway.call("ask", mine, address="@gpu/main", text="loss?", timeout=0.01)().data["state"]
        == "timeout"
    )
    mine.end("Handed over.")
    assert chat.expect("trained")["thread"] == "t1"
    gateway.wait_until_delivered()
    gateway.restart()
    theirs.end("Done.")
    assert chat.expect("answered `loss?`")["thread"] == "t1"


def test_an_answer_that_its_asker_did_not_take_is_followed_up_and_no_other(gateway, far):
    chat = gateway.add_channel()
    neighbours(gateway, far, personas="main", authority="owner")
    chat.sync()
    assert gateway.run("ask", "@gpu/main", "Printed?").stdout == "echo: Printed?\n"
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
        connection.settimeout(PATIENCE)
        connection.connect(str(Home(gateway.home).socket))
        question = {"address": "@gpu/main", "text": "Why?"}
        connection.sendall(encode({"verb": "ask", "args": question, "confirms": True}))
        assert b"echo: Why?" in stream.readline()
        gateway.restart()
    assert "may have had this already" in chat.expect("echo: Why?")["text"]
    assert len(chat.texts()) == 1


def test_a_circle_across_homes_is_refused_at_once(gateway, agent, far):
    grant = {"personas": "main", "authority": "agent"}
    neighbours(gateway, far, back=grant, **grant)
    asked = gateway.call("ask", address="@gpu/main", text="hold one")
    second = far.call("ask", first := far.agent.held(), address="@laptop/main", text="hold two")
    turn = agent.held()
    assert "circle" in gateway.call("ask", turn, address="@gpu/main", text="three")().text
    turn.end("two done")
    assert "UNTRUSTED" in second().text
    first.end("one done")
    assert asked().text == "one done"


def test_a_message_waits_while_either_side_is_down(gateway, far):
    gateway.write("tieline.toml", table("gpu", far.home))
    far.write("tieline.toml", table("laptop", gateway.home, personas="main", authority="owner"))
    for _ in range(2):
        gateway.run("send", "@gpu/main", "hold on", "--id", "job-1")
    gateway.start().restart()
    far.start()
    turn = far.agent.held()
    gateway.kill()
    turn.end("the answer")
    eventually(lambda: far.query("SELECT 1 FROM inbox WHERE state='done'"))
    far.restart()
    gateway.start().wait_for_log("the answer")
    assert len(far.agent.turns) == 1


def test_only_a_listed_homes_own_gateway_gets_in(gateway, far):
    gateway.write("tieline.toml", table("gpu", far.home))
    gateway.start(), far.start()
    assert "does not list this home" in gateway.call("ask", address="@gpu/main", text="hi")().text
    far.write("tieline.toml", table("laptop", gateway.home, personas="main", authority="owner"))
    eventually(lambda: gateway.call("ask", address="@gpu/main", text="hi")().ok)
    assert "Only the gateway of" in far.call("link", home=str(gateway.home))().text

    as_its_agent = {"TIELINE_AGENT": str(gateway.home)}
    for stop in (far.kill, lambda: None):
        result = far.run("send", "@main", "as the owner", env=as_its_agent, check=False)
        assert "through its own home" in result.stderr
        stop()


def test_a_home_with_no_projects_loads_none_of_this(gateway):
    chat = gateway.add_channel()
    gateway.env["PYTHONPROFILEIMPORTTIME"] = "1"
    gateway.start()
    chat.ask("hi", "echo: hi")
    assert gateway.call("ask", address="@main", text="hi")().ok
    assert "tieline.crew.crew" in gateway.output
    assert "tieline.projects" not in gateway.output
