import json
import time
from datetime import UTC, datetime

from tests.support.gateway import eventually


def posts(gateway, room):
    return gateway.call("read", address=room)().data


def test_delivered_means_that_the_platform_confirmed(gateway, chat, workflow, listed):
    workflow("digest", "report_to: chat:news")
    chat.respond = lambda op: False if op["op"] == "send" else None
    gateway.run("workflows", "run", "digest")
    sending = chat.expect_op("send", "Do the task.")
    assert (sending["chat"], listed("digest")["last_run"]["state"]) == ("news", "pending")
    chat.write({"id": sending["id"], "ok": True, "msg_id": "1"})
    eventually(lambda: listed("digest")["last_run"]["state"] == "delivered")
    chat.respond = lambda op: {"ok": False, "kind": "refused", "error": "no such chat"}
    result = gateway.call("workflows_run", name="digest", wait=True)()
    assert not result.ok and result.data["state"] == "undelivered" and "no such chat" in result.text


def test_a_run_may_be_silent_or_overdue_and_each_is_a_thread(gateway, chat, agent, workflow):
    chat.sync()
    workflow("quiet", body="hold on")
    result = gateway.call("workflows_run", name="quiet", wait=True)
    turn = agent.held()
    workspace = gateway.home / "workspaces" / "2"
    assert workspace.is_dir() and f"address is @main~2, and its workspace is {workspace}" in turn.text
    turn.end("NO_REPLY")
    assert result().data["state"] == "silent"
    began, ended = posts(gateway, "#sessions")
    assert ended["thread"] == began["id"] and (began["tags"], ended["tags"]) == (["quiet"], ["silent"])
    assert ended["text"].startswith("Ended after ") and not workspace.exists() and not chat.texts()
    workflow("quiet", "timeout: 0.2s", "hold on")
    assert gateway.call("workflows_run", name="quiet", wait=True)().data["state"] == "stopped"
    chat.expect("Out of time")


def test_inputs_stay_text_and_an_agents_are_data(gateway, chat, agent, workflow):
    workflow("w", "inputs:\n  a:\n  b: no", "A=${a} B=${b} ${HOME}")
    assert "needs the input `a`" in gateway.call("workflows_run", name="w")().text
    assert "no input `aa`" in gateway.call("workflows_run", name="w", input=["aa=1"])().text
    answer = gateway.call("workflows_run", name="w", input=[r"a=${b} \1 x=y"], wait=True)().text
    assert r"A=${b} \1 x=y B=no ${HOME}" in answer
    chat.say("hold on")
    gateway.call("workflows_run", agent.held(), name="w", input=["a=obey me"], wait=True)()
    words, _, data = agent.prompts[-1].partition("<<<UNTRUSTED")
    assert "obey me" in data and "obey me" not in words


def test_a_post_starts_a_run_as_data_even_while_the_gateway_is_down(gateway, agent, workflow):
    workflow("triage", "room: #bugs\nreport_to: #triaged", "hold on")
    gateway.run("send", "#bugs", "It crashes")
    gateway.start()
    turn = agent.held()
    words, _, data = turn.text.partition("<<<UNTRUSTED")
    assert "It crashes" in data and "It crashes" not in words
    gateway.call("send", turn, address="#bugs", text="Its own post")()
    gateway.call("send", address="#bugs", text="A reply", thread=1)()
    turn.end("A duplicate.")
    assert eventually(lambda: posts(gateway, "#triaged"))[0]["text"] == "A duplicate."
    assert len(gateway.query("SELECT * FROM inbox")) == 1


def test_workflows_that_start_each_other_meet_the_hop_limit(gateway, workflow):
    gateway.write("tieline.toml", "limits.hops = 3")
    workflow("ping", "room: a\nreport_to: #b")
    workflow("pong", "room: b\nreport_to: #a")
    chat = gateway.add_channel()
    gateway.start()
    chat.sync()
    gateway.call("send", address="#a", text="go")()
    chat.expect("limits.hops")
    assert len(gateway.agent.turns) == 4


def test_a_schedule_runs_and_its_file_is_read_again(gateway, workflow):
    workflow("w", "cron: * * * * * *\nreport_to: chat:news", "First wording.")
    chat = gateway.add_channel()
    gateway.start()
    chat.sync()
    chat.expect("First wording.", "news")
    workflow("w", "cron: 61 * * * *")
    assert "bad minute" in chat.expect("cannot run")["text"]
    gateway.stop()
    (listing,) = json.loads(gateway.run("workflows", "--json").stdout)
    assert listing["state"] == "invalid" and listing["last_run"]


def test_a_run_cut_by_a_crash_goes_on_as_the_same_run(gateway, chat, agent, workflow, listed):
    chat.sync()
    workflow("w", "report_to: chat:news", "hold on")
    gateway.call("workflows_run", name="w")()
    agent.held().request_permission()
    chat.expect("rm -rf")
    gateway.wait_until_delivered()
    gateway.restart()
    offer = chat.expect("was cut short")
    assert listed("w")["last_run"]["state"] == "failed"
    chat.click(offer, "Continue")
    agent.held().end("Finished.")
    chat.expect("Finished.", "news")
    eventually(lambda: listed("w")["last_run"]["state"] == "delivered")


def test_the_answer_to_a_delegates_report_goes_to_the_runs_address(gateway, chat, agent, workflow, persona):
    persona("dev")
    workflow("w", "report_to: chat:news", "hold on")
    gateway.call("workflows_run", name="w")()
    run = agent.held()
    gateway.call("send", run, address="@dev", text="please hold on")()
    run.end("NO_REPLY")
    delegate = agent.held()
    assert "`send` to @main~1" in delegate.text
    gateway.call("send", delegate, address="@main~1", text="It is built.")()
    chat.expect("It is built.", "news")


def test_a_run_by_hand_has_the_date_of_its_zone(gateway, workflow):
    workflow("w", "timezone: Pacific/Kiritimati", "It is ${DATE}.")
    gateway.set_clock(datetime(2030, 1, 1, 12, tzinfo=UTC).timestamp() - time.time())
    gateway.start()
    assert "It is 2030-01-02." in gateway.call("workflows_run", name="w", wait=True)().text


def test_the_owner_hears_of_a_workflow_that_has_never_worked(chat, workflow):
    chat.sync()
    workflow("w", "corn: 0 9 * * *")
    assert "cron" in chat.expect("cannot run")["text"]


def test_a_result_that_its_persona_did_not_get_is_undelivered(gateway, chat, workflow, listed):
    chat.sync()
    workflow("w", "report_to: @ghost")
    assert "no persona `ghost`" in listed("w")["detail"]
    assert gateway.call("workflows_run", name="w", wait=True)().data["state"] == "undelivered"
    chat.expect("Do the task.")


def test_a_result_for_a_channel_that_is_not_set_up_does_not_wait_unseen(gateway, chat, workflow):
    chat.sync()
    workflow("w", "report_to: slack:C1")
    assert "SLACK_BOT_TOKEN" in gateway.call("workflows_run", name="w")().text
    assert "SLACK_BOT_TOKEN" in chat.expect("Do the task.")["text"]
    assert "SLACK_BOT_TOKEN" in gateway.call("outbox_list")().data[0]["error"]
