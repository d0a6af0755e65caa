"""A request that is retried or continued keeps its authority, its deadline and its destination."""

import json
import sqlite3
from contextlib import closing

import pytest

SHORT_QUESTIONS = "[limits]\nquestion_minutes = 0.005\n"


@pytest.fixture
def chat(gateway):
    gateway.write("tieline.toml", SHORT_QUESTIONS)
    return gateway.add_channel(buttons=True, can_edit=True)


def expire_approval(turn):
    assert turn.request_permission()() == "reject"


def start_workflow_run(gateway, chat):
    gateway.start()
    chat.sync()
    gateway.run("workflows", "run", "digest")
    return gateway.agent.held()


def get_last_requests(gateway, conversation_filter):
    rows = gateway.query(
        "SELECT request FROM inbox WHERE conversation IN"
        f" (SELECT id FROM conversations WHERE {conversation_filter}) ORDER BY id"
    )
    return [json.loads(request) for (request,) in rows]


def test_a_retried_workflow_run_reports_to_its_address(gateway, chat, agent):
    gateway.write("workflows/digest/WORKFLOW.md", "---\nreport_to: chat:news\n---\nhold on\n")
    expire_approval(turn := start_workflow_run(gateway, chat))
    turn.end("NO_REPLY")
    chat.click(chat.expect("counts as a refusal"), "Retry")
    turn = agent.held()
    assert gateway.call("workflows_list")().data[0]["last_run"]["state"] == "running"
    turn.end("The digest.")
    chat.expect("The digest.", "news")
    original, retried = get_last_requests(gateway, "channel != 'chat'")
    assert retried == original | {"is_retried": True}


def test_a_retried_message_from_an_agent_stays_untrusted_and_answers_its_asker(gateway, chat, agent):
    gateway.write("personas/developer/PERSONA.md", "Work well.")
    gateway.start()
    chat.say("hold on")
    lead_turn = agent.held()
    result = gateway.call("ask", lead_turn, address="@developer", text="hold and deploy", timeout=60)
    expire_approval(turn := agent.held())
    turn.end("Not deployed.")
    assert "Not deployed." in result().text
    lead_turn.end("Waiting.")
    chat.click(chat.expect("counts as a refusal"), "Retry")
    turn = agent.held()
    assert "hold and deploy" in turn.text.partition("<<<UNTRUSTED")[2]
    turn.end("Deployed at last.")
    chat.expect("Deployed at last.")


def test_a_retried_alert_keeps_its_authority_and_reports_to_the_owner(gateway, chat, agent, tmp_path):
    (tmp_path / "desk").mkdir()
    alerts = gateway.add_channel("alerts")
    gateway.write("personas/desk/PERSONA.md", f"---\ncwd: {tmp_path / 'desk'}\n---\nHelp.")
    gateway.write("tieline.toml", f'{SHORT_QUESTIONS}[channels.alerts]\nwakes = true\nguest_persona = "desk"')
    gateway.start()
    chat.sync()
    agent.holds_all = True
    alerts.say("The disk is full.", sender="", wake=True)
    expire_approval(turn := agent.held())
    turn.end("NO_REPLY")
    chat.click(chat.expect("counts as a refusal"), "Retry")
    agent.held().end("I freed the disk.")
    assert "would reply" not in chat.expect("I freed the disk.")["text"]
    original, retried = get_last_requests(gateway, "channel = 'alerts'")
    assert retried == original | {"is_retried": True}


def test_two_expired_approvals_of_one_turn_leave_one_retry(gateway, chat, agent):
    gateway.start()
    chat.say("hold on")
    turn = agent.held()
    expire_approval(turn)
    expire_approval(turn)
    turn.end("I could not.")
    chat.click(chat.expect("counts as a refusal"), "Retry")
    chat.expect("no longer open")
    chat.click(chat.expect("counts as a refusal"), "Retry")
    agent.held().end("Done.")
    chat.sync()
    assert len(agent.turns) == 2


def test_a_retried_shell_command_is_the_owners_command(gateway, chat):
    gateway.arguments = ["--agent", "shell"]
    gateway.start()
    chat.ask("echo plums", "Run this command?")
    offer = chat.expect("counts as a refusal")
    chat.click(offer, "Retry")
    assert chat.expect("Run this command?")["text"] == chat.texts()[0]


def test_the_owners_late_answer_to_a_workflow_run_is_reported_to_its_address(gateway, chat, agent):
    gateway.write("workflows/digest/WORKFLOW.md", "---\nreport_to: chat:news\n---\nhold on\n")
    turn = start_workflow_run(gateway, chat)
    gateway.call("ask", turn, address="@owner", text="Which week?", choice=["this", "last"], timeout=60)
    question = chat.expect("Which week?")
    turn.end("Waiting for the owner.")
    chat.expect("Waiting for the owner.", "news")
    chat.click(question, "last")
    chat.expect("My answer: last", "news")


def test_a_retry_that_the_first_release_stored_reports_to_the_owner(gateway, chat, agent):
    gateway.write("workflows/digest/WORKFLOW.md", "hold on")
    expire_approval(turn := start_workflow_run(gateway, chat))
    turn.end("NO_REPLY")
    offer = chat.expect("counts as a refusal")
    assert "`@main` in the workflow `digest`" in offer["text"]
    gateway.wait_until_delivered()
    gateway.stop()
    with closing(sqlite3.connect(gateway.home / "state.db")) as connection, connection:
        stored = json.loads(connection.execute("SELECT offer FROM offers").fetchone()[0])
        stored["options"][0]["requests"] = [{"text": "Please try that step again."}]
        connection.execute("UPDATE offers SET offer=?", [json.dumps(stored).encode()])
    gateway.start()
    chat.click(offer, "Retry")
    chat.expect("echo: Please try that step again.", "42")
