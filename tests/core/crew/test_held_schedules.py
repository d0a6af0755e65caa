"""A scheduled time that passes while a workflow cannot run is made up once, or reported."""

import shutil
import time
from datetime import UTC, datetime

import pytest

from tests.support.gateway import eventually

DAILY = "cron: 0 9 * * *\ntimezone: UTC"
PROMPT = "counts only once you approve"


@pytest.fixture
def set_time(gateway):
    """Set the gateway's clock to a time of 2030-01-01, and make it check its schedules."""

    def set_time(hour, minute=0):
        gateway.set_clock(datetime(2030, 1, 1, hour, minute, tzinfo=UTC).timestamp() - time.time())
        if gateway.process:
            gateway.call("workflows_list")()

    set_time(8)
    return set_time


@pytest.fixture
def chat(gateway, set_time):
    bridge = gateway.add_channel(buttons=True, can_edit=True)
    gateway.start()
    return bridge


def get_runs(gateway):
    gateway.call("workflows_list")()
    gateway.bridges["chat"].sync()
    return gateway.query("SELECT source FROM inbox WHERE source LIKE 'workflow %'")


@pytest.mark.parametrize("approval", ["button", "command", "button after a restart", "command while stopped"])
@pytest.mark.parametrize("change", ["edited", "new", "rescheduled"])
def test_a_run_missed_while_held_is_made_up_once(
    gateway, chat, workflow, run_turn, set_time, change, approval
):
    if change != "new":
        workflow("w", DAILY if change == "edited" else "cron: 0 20 * * *\ntimezone: UTC", "Old task.")
    with run_turn():
        workflow("w", DAILY, "New task.")
    prompt = chat.expect(PROMPT)
    gateway.wait_until_delivered()
    set_time(9, 30)
    assert not get_runs(gateway)
    if approval == "button after a restart":
        gateway.restart()
    elif approval == "command while stopped":
        gateway.stop()
    if approval.startswith("button"):
        chat.click(prompt, "Approve")
    else:
        gateway.run("workflows", "approve", "w")
    if not gateway.process:
        gateway.start()
    assert len(get_runs(gateway)) == 1
    assert "New task." in chat.expect("for Tue 2030-01-01 09:00 UTC")["text"]
    gateway.restart()
    set_time(10)
    assert len(get_runs(gateway)) == 1


@pytest.mark.parametrize("change", ["rescheduled", "deleted", "broken"])
def test_a_run_is_made_up_once_when_the_file_is_restored(gateway, chat, workflow, run_turn, set_time, change):
    workflow("w", DAILY)
    with run_turn():
        if change == "deleted":
            shutil.rmtree(gateway.home / "workflows")
        else:
            workflow("w", "cron: 0 20 * * *" if change == "rescheduled" else "corn: @daily")
        set_time(8, 30)
        set_time(9, 30)
        workflow("w", DAILY)
    chat.expect("for Tue 2030-01-01 09:00 UTC")
    assert len(get_runs(gateway)) == 1


def test_a_broken_edit_that_is_repaired_and_approved_late_is_made_up(
    gateway, chat, workflow, run_turn, set_time
):
    workflow("w", DAILY)
    with run_turn():
        workflow("w", f"{DAILY}\ntimeot: 5m", "New task.")
    chat.expect("cannot run")
    set_time(9, 30)
    workflow("w", f"{DAILY}\ntimeout: 5m", "New task.")
    assert not get_runs(gateway)
    chat.click(chat.expect(PROMPT), "Approve")
    assert len(get_runs(gateway)) == 1


@pytest.mark.parametrize("head", ["cron: 0 20 * * *\ntimezone: UTC", ""])
def test_a_missed_run_of_a_replaced_schedule_is_reported(gateway, chat, workflow, run_turn, set_time, head):
    gateway.env["TZ"] = "UTC"
    gateway.restart()
    workflow("w", DAILY)
    with run_turn():
        workflow("w", head)
    set_time(9, 30)
    chat.click(chat.expect(PROMPT), "Approve")
    assert not get_runs(gateway)
    assert len([text for text in chat.texts() if "missed its run for 2030-01-01 09:00 UTC" in text]) == 1


def test_an_approval_before_the_scheduled_time_starts_no_run(gateway, chat, workflow, run_turn):
    with run_turn():
        workflow("w", DAILY)
    chat.click(chat.expect(PROMPT), "Approve")
    assert not get_runs(gateway)
    assert not [text for text in chat.texts() if "missed" in text]


def test_a_workflow_whose_persona_is_held_runs_on_time_with_the_approved_settings(
    gateway, chat, agent, persona, workflow, run_turn, set_time
):
    persona("dev")
    workflow("w", f"{DAILY}\npersona: dev", "hold on")
    with run_turn():
        persona("dev", "approvals: auto")
    set_time(9, 1)
    run = agent.held()
    get_outcome = run.request_permission()
    chat.click(chat.expect("rm -rf build"), "Reject")
    assert get_outcome() == "reject"
    run.end("NO_REPLY")
    gateway.run("personas", "approve", "dev")
    assert len(get_runs(gateway)) == 1


def test_a_run_whose_persona_was_removed_is_reported(
    gateway, chat, persona, workflow, listed, run_turn, set_time
):
    persona("dev")
    workflow("w", f"{DAILY}\npersona: dev")
    with run_turn():
        shutil.rmtree(gateway.home / "personas/dev")
    set_time(9, 1)
    chat.expect("There is no persona `dev`")
    eventually(lambda: listed("w")["last_run"]["state"] == "failed")


def test_a_post_for_a_held_workflow_is_reported(gateway, chat, workflow, listed, run_turn):
    with run_turn():
        workflow("w", "room: bugs")
    gateway.call("send", address="#bugs", text="It crashes")()
    chat.sync()
    assert [text for text in chat.texts() if "start no run" in text] and not listed("w")["last_run"]
