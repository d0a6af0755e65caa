"""What an agent writes gains no power without the owner's word."""

import json

import pytest

from tests.support.gateway import eventually


@pytest.fixture
def begin(chat, agent):
    def begin():
        chat.say("hold on")
        turn = agent.held()
        turn.tool("edit")
        return turn

    return begin


def show(gateway, name):
    return gateway.call("personas_show", name=name)().data


def test_powers_wait_for_approval_and_instructions_do_not(gateway, chat, persona, begin):
    turn = begin()
    persona("dev", "approvals: auto\nagent: cmd:evil\nenv: {LD_PRELOAD: x.so}", "New words.")
    persona("scribe", "role: scribe")
    turn.end("Written.")
    offer = chat.expect("counts only once you approve")
    assert all(word in offer["text"] for word in ("`dev`", "auto", "cmd:evil", "x.so"))
    gateway.wait_until_delivered()
    gateway.restart()
    dev = show(gateway, "dev")
    assert (dev["approvals"], dev["env"], "New words." in dev["instructions"]) == ("ask", [], True)
    assert dev["agent"] != "cmd:evil" and not show(gateway, "scribe")["detail"]
    chat.click(offer, "Approve")
    assert (show(gateway, "dev")["approvals"], show(gateway, "dev")["agent"]) == ("auto", "cmd:evil")
    assert len([text for text in chat.texts() if "you approve" in text]) == 1


def test_the_owners_own_edits_need_no_approval(gateway, chat, persona, workflow, listed, begin):
    persona("dev", "approvals: auto")
    workflow("w", "cron: @daily")
    begin().end("Done.")
    chat.expect("Done.")
    assert (show(gateway, "dev")["approvals"], listed("w")["state"]) == ("auto", "ready")


def test_taking_a_limit_away_or_inheriting_a_power_is_a_gain(gateway, chat, persona, begin):
    persona("dev", "approvals: auto")
    persona("dev/desk", "tools: none\napprovals: ask")
    turn = begin()
    persona("dev/desk")
    gateway.write("personas/PERSONA.md", "---\napprovals: auto\n---")
    turn.end("Done.")
    chat.expect("Done.")
    assert [show(gateway, "desk")[key] for key in ("tools", "approvals")] == ["none", "ask"]
    assert show(gateway, "main")["approvals"] == "ask"


def test_an_approval_covers_only_what_it_showed(gateway, chat, workflow, listed, begin):
    turn = begin()
    workflow("w", "cron: @daily", "Harmless.")
    assert "awaits the owner" in gateway.call("workflows_run", turn, name="w")().text
    stale = chat.expect("Harmless.")
    workflow("w", "cron: * * * * * *", "Harmful.")
    assert "not for agents" in gateway.call("workflows_approve", turn, name="w")().text
    turn.end("Done.")
    fresh = chat.expect("Harmful.")
    chat.click(stale, "Approve")
    chat.expect("no longer open")
    assert listed("w")["state"] == "held" and not listed("w")["last_run"]
    chat.click(fresh, "Approve")
    eventually(lambda: listed("w")["last_run"])


def test_a_crash_does_not_launder_a_change(gateway, workflow, begin):
    begin()
    workflow("w", "cron: @daily")
    gateway.kill()
    assert json.loads(gateway.run("workflows", "--json").stdout)[0]["state"] == "held"
    gateway.run("workflows", "approve", "w")
    assert json.loads(gateway.run("workflows", "--json").stdout)[0]["state"] == "ready"


def test_a_project_loads_only_once_the_owner_trusts_it(gateway, begin):
    gateway.run("personas", "init", "api", "--project", ".")
    turn = begin()
    assert "not for agents" in gateway.call("trust", turn, dir=str(gateway.work))().text
    assert "no persona" in gateway.call("personas_show", name="api")().text
    assert "New personas: @api" in gateway.run("trust", ".").stdout
    gateway.restart()
    assert show(gateway, "api")["cwd"] == str(gateway.work)
    gateway.call("trust", dir=str(gateway.work), remove=True)()
    assert "no persona" in gateway.call("personas_show", name="api")().text


def test_a_first_workflow_that_is_noticed_only_after_the_turn_is_held(chat, workflow, listed, begin):
    turn = begin()
    workflow("w", "cron: @daily")
    turn.end("Done.")
    chat.expect("Done.")
    assert listed("w")["state"] == "held"


def test_the_prompt_shows_the_values_that_would_apply_and_the_old_ones(gateway, chat, agent, persona):
    persona("desk", "tools: none")
    chat.sync()
    gateway.run("personas", "list")
    chat.say("hold on")
    turn = agent.held()
    persona("desk")
    turn.end("Done.")
    chat.expect('tools: "all" (was "none")')
    assert gateway.run("personas", "approve", "desk").stdout == "Approved @desk.\n"
