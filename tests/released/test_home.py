"""The current gateway uses each thing in a home that the released one left when it was killed.

recorder/home.py shows how each state came about. Tests of `restored` share a gateway, in any order: each
keeps to its own chat, and none writes in a private chat but 42, which would change `@owner`.
"""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from tests.released import snapshot
from tests.released.snapshot import DAY, START_TIME, call_verb, send_mention, set_time, wait_for_turn
from tests.support.gateway import Gateway, eventually

OBSERVED = snapshot.read_json(snapshot.HOME_DIRECTORY / "observed.json")
TABLES = {"conversations", "sessions", "inbox", "outbox", "offers", "posts", "facts"}
TOPICS = {
    *("answers not yet taken", "bookmarks", "early notices", "has written to", "held", "last run"),
    *("last run refused", "open in #sessions", "owes a report", "owner", "private variables", "pruned"),
    *("projects: bound", "projects: cards", "projects: received", "projects: seen", "projects: sent"),
    *("projects: written to", "sent", "ticked", "trust", "trust asked", "trust in doubt"),
    *("trusted by agents", "trusted projects", "trusted settings", "vetted"),
}
ACTIONS = {"approve", "decline", "approve for the crew", "answer project"}
REQUEST_FIELDS = {
    *("text", "authority", "sender", "msg_id", "literal", "is_continued", "tracked", "context", "files"),
    *("sent_at", "album", "hops", "caller", "asked", "report_to", "timeout", "first"),
}


def respond_to_op(op):
    """Refuse the parts whose stored fields show only in what the gateway does after a refusal."""
    match op:
        case {"op": "fetch", "ref": "file-ref"}:
            return {"ok": True, "path": "fetched.txt"}
        case {"op": "send", "chat": "reworded"} | {"op": "send", "chat": "formatted", "plain": False}:
            return {"ok": False, "kind": "markup", "error": "bad markup"}
        case {"op": "send_file", "chat": "long"}:
            return {"ok": False, "kind": "unsupported", "error": "no files"}
        case {"op": "send", "chat": "42", "text": text} if "`chat:failed`" in text:
            return {"ok": False, "kind": "refused", "error": "a refused notice"}
    return None


@contextlib.contextmanager
def run_restored_gateway(root, timestamp):
    with Gateway(root) as gateway, contextlib.ExitStack() as stack:
        gateway.all_bridges = snapshot.install_fakes(gateway)
        for bridge in gateway.all_bridges.values():
            bridge.respond = respond_to_op
            stack.callback(bridge.close)
        snapshot.restore_home(gateway)
        gateway.write("downloads/chat/fetched.txt", "Fetched.")
        set_time(gateway, timestamp)
        yield gateway.start()
        assert "Traceback" not in gateway.output


@pytest.fixture(scope="module")
def restored(tmp_path_factory):
    with run_restored_gateway(tmp_path_factory.mktemp("restored"), START_TIME + 600) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def aged(tmp_path_factory):
    with run_restored_gateway(tmp_path_factory.mktemp("aged"), START_TIME + 400 * DAY) as gateway:
        yield gateway


@pytest.fixture
def chat(restored):
    return restored.bridges["chat"]


@pytest.fixture
def agent(restored):
    return restored.agent


def wait_for_ops(bridge, name, text="", **fields):
    def find_ops():
        return [op for op in bridge.ops(name) if fields.items() <= op.items() and text in op.get("text", "")]

    return bridge.wait_for(find_ops)


def click_button(chat, question_name, label):
    """Press a button that the released gateway posted, and wait until its message shows the choice."""
    question = OBSERVED["questions"][question_name]
    chat.click(question, label)
    return wait_for_ops(chat, "edit", f"→ {label}", chat=question["chat"], msg_id=question["msg_id"])[0]


def get_entry(gateway, verb, name):
    [entry] = [entry for entry in call_verb(gateway, verb) if name in (entry.get("name"), entry.get("to"))]
    return entry


def receive_remote_message(gateway, **message):
    gateway.bridges["wire"].say(json.dumps(message), chat="gpu", sender="gpu")


def wait_for_remote_message(gateway, text):
    return json.loads(gateway.bridges["wire"].expect_op("send", text)["text"])


def get_prompts(agent, text):
    return [prompt for prompt in agent.prompts if text in prompt]


def test_the_fixture_has_every_table_topic_action_state_and_request_field(gateway):
    snapshot.restore_home(gateway)

    def query_values(sql):
        return {value for (value,) in gateway.query(sql)}

    assert query_values("PRAGMA user_version") == {1}
    assert query_values("SELECT name FROM sqlite_master WHERE type='table'") == TABLES | {"sqlite_sequence"}
    assert all(gateway.query(f"SELECT 1 FROM {table}") for table in TABLES)
    assert query_values("SELECT topic FROM facts") == TOPICS and len(TOPICS) == 27
    states = {"held", "pending", "sending", "delivered", "failed", "unknown"}
    assert query_values("SELECT state FROM outbox") == states
    assert query_values("SELECT state FROM inbox") == {
        "waiting",
        "running",
        "done",
        "failed",
        "stopped",
        "merged",
    }
    offers = map(json.loads, query_values("SELECT offer FROM offers"))
    options = [option for offer in offers for option in offer["options"]]
    assert {option["action"][0] for option in options if "action" in option} == ACTIONS
    requests = [
        *map(json.loads, query_values("SELECT request FROM inbox WHERE state IN ('waiting', 'running')"))
    ]
    requests += [request for option in options for request in option.get("requests", [])]
    assert {name for request in requests for name in request} == REQUEST_FIELDS
    assert {request.get("authority", "owner") for request in requests} == {"owner", "agent", "guest", "wake"}


def test_the_recordings_hold_no_path_of_the_recording_machine():
    for path in filter(Path.is_file, snapshot.DATA_DIRECTORY.rglob("*")):
        text = path.read_text().replace(f"{snapshot.ROOT_PLACEHOLDER}/", "")
        assert not [prefix for prefix in ("/tmp/", "/home/", "/Users/", "/usr/", ".venv") if prefix in text]


def test_a_file_of_format_1_opens_whole(restored, chat, agent):
    """Uses a row of each table. The tests below go through the fields and the topics."""
    chat.expect("Not sent yet.", "pending")
    chat.expect("echo: With a timestamp", "queue")
    click_button(chat, "stale", "Run")
    chat.expect("echo: A two-day-old request", "stale")
    assert call_verb(restored, "send", address="@owner", text="Still known.")["to"] == "chat:42"
    assert "Join this thread" in restored.run("sessions", "list", "--limit", "100").stdout
    first, reply = call_verb(restored, "read", address="#status")
    assert (first["text"], first["tags"], reply["thread"]) == ("A post.", ["release"], first["id"])
    send_mention(chat, "engaged", "A redelivery", thread="t1", msg_id="joined")
    history = call_verb(restored, "read", address="chat:engaged/t1")
    assert history[0]["answer"] == "echo: Join this thread"
    assert "A redelivery" not in [entry["text"] for entry in history]


# The inbox.


def test_the_queue_runs_in_order_and_an_album_is_one_turn(agent):
    session = wait_for_turn(agent, "With hops").session
    assert [turn.text.split("\n\n")[0] for turn in agent.turns if turn.session == session] == [
        "Running at the crash",
        "With attachments",
        "First of an album\nSecond of an album",
        "With a timestamp",
        "With hops: hold on",
    ]


def test_a_queued_request_keeps_its_context_files_and_message_id(restored, chat, agent):
    turn = wait_for_turn(agent, "With attachments")
    assert "[Sam] A quoted line" in turn.text
    for path in ("0123456789ab/stored", "fetched.txt"):
        assert str(restored.home / "downloads/chat" / path) in turn.text
    assert "`huge.bin` was left out. It is too large" in chat.expect("was left out", "queue")["text"]
    assert chat.expect("echo: With attachments")["reply_to"] == "attachments"
    wait_for_ops(chat, "turn", reply_to="attachments", state="done")


def test_a_queued_request_keeps_its_hop_count(restored, agent):
    call_verb(restored, "send", wait_for_turn(agent, "With hops"), address="#gpu/jobs", text="Count the hops")
    assert wait_for_remote_message(restored, "Count the hops")["hops"] == 4


def test_a_queued_request_that_is_more_than_a_day_old_is_offered(aged):
    chat = aged.bridges["chat"]
    assert "With a timestamp" in chat.expect("more than a day", "queue")["text"]
    assert not get_prompts(aged.agent, "With a timestamp")


def test_a_turn_that_had_used_a_tool_is_offered_and_its_question_and_status_are_closed(chat, agent):
    chat.expect("It may have done part of the work", "acted")
    wait_for_ops(chat, "edit", "No longer asked", msg_id=OBSERVED["questions"]["permission"]["msg_id"])
    wait_for_ops(chat, "delete", chat="acted", msg_id=OBSERVED["status_msg_id"])
    assert not get_prompts(agent, "Running a tool at the crash")


def test_a_personas_queue_keeps_its_priority_and_a_stopped_turn_stays_stopped(chat, agent):
    session = wait_for_turn(agent, "A queued question").session
    prompts = [turn.text for turn in agent.turns if turn.session == session]
    assert prompts[:-1] == ["Sent ahead", "/status is a prompt here"]
    chat.expect("echo: Sent ahead", "42")


def test_the_answer_to_a_queued_ask_reaches_its_caller(chat, agent):
    assert "Your answer goes back to it" in wait_for_turn(agent, "A queued question").text
    assert "A message from @developer~" in wait_for_turn(agent, "answered `A queued question`").text
    chat.expect("answered `A queued question`", "delegator")


def test_a_guests_request_and_an_alert_gain_no_authority(chat, agent):
    assert "would reply" in chat.expect("Someone who is not your owner has written", "42")["text"]
    assert "would reply" not in chat.expect("An alert has arrived", "42")["text"]
    assert not chat.texts("guest-queue")
    assert not get_prompts(agent, "A guest's request")


def test_a_run_keeps_its_timeout(chat):
    chat.expect("Out of time", "42")


# Conversations and sessions.


def test_a_conversation_keeps_its_choices_and_session_and_a_bookmark_resumes(restored, chat, agent):
    def check_session(name, token_count):
        status = chat.ask("/status", "Approvals")["text"]
        for expected in ("`@writer`", "`large`", str(restored.home.parent / "other"), "**Approvals:** auto"):
            assert expected in status
        usage = chat.ask("/usage", "Tokens")["text"]
        for expected in (f"{token_count} in, 30 out", "500 of 9,000", "1.25", "EUR"):
            assert expected in usage
        chat.ask(f"In the {name} session", f"echo: In the {name} session")
        assert wait_for_turn(agent, f"In the {name} session").session == OBSERVED[f"{name}_session"]

    check_session("current", 200)
    assert get_entry(restored, "sessions_show", "before")["captured_at"] == pytest.approx(START_TIME, abs=600)
    assert "restored" in restored.run("sessions", "resume", "before", "--role", "author").stdout
    check_session("bookmarked", 100)


def test_a_joined_thread_needs_no_mention_and_is_read_from_its_last_turn(chat, agent):
    fields = {"chat": "engaged", "thread": "t1", "group": True}
    chat.say("Sent before the mention", sent_at=START_TIME - 1, **fields)
    chat.ask("Sent after the mention", "echo: Sent after", sent_at=START_TIME + 300, **fields)
    assert not get_prompts(agent, "Sent before the mention")
    assert wait_for_ops(chat, "read", chat="engaged")[0]["after"] == "joined"


def test_a_group_stays_a_group(agent):
    session = wait_for_turn(agent, "Running at the crash").session
    assert "a group" in json.dumps(agent.sessions[session]["systemPrompt"])


# The outbox.


def test_pending_parts_are_sent_in_order_with_their_key_file_and_buttons(restored, chat):
    wait_for_ops(chat, "turn", reply_to="pending-menu", state="done")
    text, file, question = [post for post in chat.posts if post["chat"] == "pending"]
    assert (text["text"], text["key"]) == ("Not sent yet.", OBSERVED["pending_key"])
    assert Path(file["path"]).read_text() == "Notes.\n"
    assert question["reply_to"] == "pending-menu"
    chat.click(question, "auto")
    wait_for_ops(chat, "edit", "→ auto", msg_id=question["msg_id"])
    chat.expect("nothing needs approval.", "pending")


def test_an_unconfirmed_part_is_repeated_once_and_marked(restored, chat):
    assert "Possible repeat" in chat.expect("In flight.", "sending")["text"]
    eventually(lambda: get_entry(restored, "outbox_list", "chat:repeated")["state"] == "unknown")
    assert not chat.texts("repeated")


@pytest.mark.parametrize(("state", "text"), [("unknown", "Unconfirmed."), ("failed", "Refused.")])
def test_a_parked_part_waits_for_the_owner(restored, chat, state, text):
    entry = get_entry(restored, "outbox_list", f"chat:{state}")
    assert (entry["id"], entry["state"], entry["text"]) == (f"{state}-id", state, text)
    assert not chat.texts(state)
    restored.run("outbox", "resolve", entry["id"], "retry")
    chat.expect(text, state)


def test_a_part_keeps_its_markup_and_can_be_rendered_again_as_plain_text(restored):
    html = restored.bridges["html"]
    html.wait_for(lambda: len(html.texts("formatted")) == 2)
    first = wait_for_ops(html, "send", chat="formatted")[0]
    assert first["text"].startswith("<h1>Title</h1>") and first["alt"].startswith("Title\n")
    assert html.texts("formatted") == ["Title\n\n- a\nb", "h\n-\nc"]


def test_a_file_that_cannot_be_sent_is_replaced_by_its_stored_parts(restored):
    html = restored.bridges["html"]
    html.expect("Paragraph 12", "long")
    assert len(html.texts("long")) == 11


def test_a_plain_retry_and_a_notice_are_not_followed_by_another(restored, chat):
    chat.expect("A message for `chat:reworded`", "42")
    assert [op["plain"] for op in wait_for_ops(chat, "send", chat="reworded")] == [True]
    call_verb(restored, "send", address="@owner", text="After the refused notice.")
    assert not [text for text in chat.texts("42") if "a refused notice" in text]


def test_a_send_with_a_used_id_is_not_repeated(restored, chat):
    output = restored.run("send", "chat:once", "Once.", "--id", "chat-id", "--json").stdout
    assert json.loads(output) == OBSERVED["published"]
    assert (
        call_verb(restored, "send", address="#status", text="A post.", id="room-id") == OBSERVED["room_post"]
    )
    assert "already used" in restored.call("send", address="chat:once", text="Twice.", id="chat-id")().text
    assert not chat.texts("once") + chat.texts("mirror")


def test_a_notice_that_had_no_chat_reaches_the_owner(chat):
    chat.expect("A notice with no chat to go to.", "42")


# Offers.


def test_the_continue_button_resumes_the_request(chat):
    assert "was cut short" in click_button(chat, "continue", "Continue")["text"]
    assert "Interrupted after a tool call" in chat.expect("echo: You were cut off", "continue")["text"]


def test_a_typed_reply_answers_the_latest_offer(chat):
    chat.say("ask", chat="menu", group=True)
    chat.expect("In this conversation, the agent asks before", "menu")


def test_the_send_button_releases_a_reply_and_its_file_to_a_guest(chat):
    assert not chat.texts("guest")
    click_button(chat, "guest_reply", "Send")
    chat.expect("A reply for the guest.", "guest")
    assert Path(chat.expect("notes.txt", "guest")["path"]).read_text() == "Notes.\n"


@pytest.mark.parametrize(("label", "expected"), [("Send", "echo: Someone"), ("Discard", "did not approve")])
def test_the_buttons_on_a_reply_to_a_project_work(restored, chat, label, expected):
    click_button(chat, f"project_reply_{label.lower()}", label)
    assert expected in wait_for_remote_message(restored, f'"task-{label.lower()}"')["text"]


def test_the_not_now_button_leaves_a_channel_unapproved(aged):
    click_button(aged.bridges["chat"], "channel", "Not now")
    assert get_entry(aged, "channels_list", "proposed")["state"] == "unapproved"
    assert "Traceback" not in aged.output


def test_pending_shows_a_persistent_offer_again_after_a_year(aged):
    chat = aged.bridges["chat"]
    send_mention(chat, "stale", "/pending")
    chat.click(chat.expect("A two-day-old request", "stale"), "Run")
    chat.expect("echo: A two-day-old request", "stale")


# Approvals and trust.


def test_only_the_change_that_the_owner_has_not_seen_is_asked_about(restored, chat):
    for verb in ("personas_list", "workflows_list", "channels_list"):
        call_verb(restored, verb)
    call_verb(restored, "send", address="@owner", text="After the questions.")
    questions = [text for text in chat.texts() if "while an agent was at work" in text]
    assert len(questions) == 1 and "The channel unseen was added" in questions[0], questions
    for name in ("declined", "unseen"):
        assert get_entry(restored, "channels_list", name)["state"] == "unapproved"
        assert not restored.all_bridges[name].launches


def test_a_held_channel_starts_once_approved(restored, chat):
    assert get_entry(restored, "channels_list", "proposed")["state"] == "unapproved"
    click_button(chat, "channel", "Approve")
    chat.expect("The channel proposed is running", "42")


def test_a_held_change_stays_held_when_no_turn_was_running(gateway):
    """With no marker of a running turn, only the stored state tells an agent's change from the owner's."""
    snapshot.restore_home(gateway)
    with contextlib.closing(sqlite3.connect(gateway.home / "state.db", autocommit=True)) as connection:
        connection.execute("DELETE FROM facts WHERE topic='trust in doubt'")
    channels = json.loads(gateway.run("channels", "list", "--json").stdout)
    assert {channel["name"] for channel in channels if channel["state"] == "unapproved"} == {
        "proposed",
        "declined",
    }
    assert "tieline channels approve tieline.toml" in gateway.run("channels", "list").stdout


def test_a_new_channels_approval_state_is_stored_with_the_released_fields(restored, chat):
    """`approved_at` and `dependencies_changed` act on inode change times, which a fixture cannot restore."""
    eventually(lambda: "unseen" in dict(restored.query("SELECT name, value FROM facts WHERE topic='trust'")))
    states = dict(restored.query("SELECT name, value FROM facts WHERE topic='trust'"))
    assert json.loads(states["unseen"]).items() >= json.loads(states["declined"]).items()
    assert json.loads(states["unseen"]).keys() >= {
        "approved",
        "approved_at",
        "is_held",
        "dependencies_changed",
    }


def test_held_settings_apply_once_approved(restored, chat, agent):
    turn = wait_for_turn(agent, "Review this")
    call_verb(restored, "send", turn, address="chat:listed", text="Listed.")
    assert "`publish`" in restored.call("send", turn, address="chat:added", text="Too early.")().text
    click_button(chat, "settings", "Approve")
    call_verb(restored, "send", turn, address="chat:added", text="Approved.")
    assert chat.texts("added") == ["Approved."]


def test_a_held_persona_gains_its_permissions_once_approved(restored, chat):
    assert call_verb(restored, "personas_show", name="intern")["approvals"] == "ask"
    click_button(chat, "persona", "Approve")
    assert call_verb(restored, "personas_show", name="intern")["approvals"] == "auto"


def test_a_held_workflow_runs_once_approved(restored, chat):
    assert "awaits the owner's approval" in restored.call("workflows_run", name="added")().text
    click_button(chat, "workflow", "Approve")
    assert call_verb(restored, "workflows_run", name="added", wait=True)["state"] == "delivered"


def test_an_approved_persona_keeps_its_permissions(restored):
    lead = call_verb(restored, "personas_show", name="lead")
    assert (lead["approvals"], lead["env"], Path(lead["cwd"]).name) == ("auto", ["REGION"], "other")
    assert not lead["detail"]


def test_a_trusted_project_is_loaded(restored):
    assert call_verb(restored, "ask", address="@tester", text="Test it")["answer"] == "echo: Test it"
    [(permissions,)] = restored.query(
        "SELECT value FROM facts WHERE topic='vetted' AND name='personas tester'"
    )
    assert json.loads(json.loads(permissions))["project"] == str(restored.home.parent / "project")


def test_an_agent_starts_unasked_in_a_trusted_directory(restored):
    assert str(restored.home.parent / "other") in call_verb(restored, "trust")
    assert "No question" in call_verb(restored, "ask", address="@coder", text="No question")["answer"]


def test_the_variable_of_a_removed_channel_stays_hidden_from_agents(agent):
    environment = agent.wait_for(lambda: agent.launches)[0]["env"]
    assert environment.keys() & {"SHARED_SETTING", "CHAT_ACCOUNT", "RETIRED_ACCOUNT"} == {"SHARED_SETTING"}


# The crew.


def test_a_schedule_does_not_repeat_and_last_runs_are_known(restored, agent):
    digest = get_entry(restored, "workflows_list", "digest")
    assert (digest["last_run"]["state"], digest["next_run"]) == ("delivered", START_TIME + 21 * 3600)
    assert digest["last_run"]["began_at"] < START_TIME + 600
    assert get_entry(restored, "workflows_list", "misaddressed")["last_run"]["state"] == "undelivered"
    assert not get_prompts(agent, "Write the digest")


def test_a_schedule_does_not_repeat_after_the_clock_was_set_back(tmp_path):
    with run_restored_gateway(tmp_path, START_TIME - 1.01 * DAY) as gateway:
        before = get_entry(gateway, "workflows_list", "digest")
        assert before["next_run"] == START_TIME - 3 * 3600
        set_time(gateway, START_TIME + 600)
        assert get_entry(gateway, "workflows_list", "digest")["last_run"] == before["last_run"]


def test_missed_times_of_a_schedule_are_made_up_by_one_run(aged):
    aged.bridges["chat"].expect("Write the digest", "digest")
    assert get_entry(aged, "workflows_list", "digest")["next_run"] > START_TIME + 400 * DAY
    assert len(get_prompts(aged.agent, "Write the digest")) == 1


def test_a_delegates_report_reaches_the_address_of_the_run(restored, chat, agent):
    turn = wait_for_turn(agent, "Review this")
    address = turn.text.rpartition("`send` to ")[2].removesuffix(".")
    call_verb(restored, "send", turn, address=address, text="The review is done")
    chat.expect("The review is done", "reports")


def test_an_agent_may_write_back_to_a_chat_that_wrote_to_it(restored, chat, agent):
    turn = wait_for_turn(agent, "Review this")
    call_verb(restored, "send", turn, address=OBSERVED["delegator_address"], text="Written back")
    chat.expect("Written back", "delegator")


def test_an_answer_that_its_asker_had_not_confirmed_is_delivered(chat):
    assert "may have had this already" in chat.expect("answered `An answer in transit`", "delegator")["text"]


def test_an_open_thread_in_the_session_log_is_closed(restored, agent):
    wait_for_turn(agent, "Sent ahead")
    posts = call_verb(restored, "read", address="#sessions", limit=200)
    [first] = [post for post in posts if "Stopped before the crash" in post["text"]]
    assert [post["tags"] for post in posts if post["thread"] == first["id"]] == [[], ["stopped"]]


def test_pruning_counts_from_the_stored_time_of_the_last_pass(aged):
    eventually(lambda: not call_verb(aged, "read", address="chat:expired"))
    assert call_verb(aged, "read", address="chat:engaged/t1")


# Other projects.


def test_the_capabilities_of_an_offline_project_are_known(restored):
    [project] = call_verb(restored, "projects", timeout=0.01)
    assert (project["state"], project["authority"]) == ("offline", "owner")
    assert (project["reach"], project["read"]) == (["@gpu/trainer", "#gpu/jobs"], ["#gpu/logs"])


def test_a_message_that_was_received_from_a_project_is_not_taken_again(restored):
    receive_remote_message(restored, **OBSERVED["received_post"])
    assert [post["text"] for post in call_verb(restored, "read", address="#results")] == ["Loss 1"]


def test_a_project_may_write_back_to_a_script_that_wrote_to_it(restored, chat):
    receive_remote_message(restored, kind="task", id="back", to="owner", writer="trainer", text="Half done")
    chat.expect("Half done", "42")


def test_a_projects_answer_follows_the_stored_request(restored, chat):
    receive_remote_message(
        restored, kind="answer", id="a1", reply_to=OBSERVED["agent_task"]["id"], text="97%"
    )
    text = chat.expect("97%", "reports")["text"]
    assert "`@gpu/trainer` answered `Evaluate the model`" in text
    [(request,)] = restored.query("SELECT request FROM inbox WHERE CAST(request AS TEXT) GLOB '*97%*'")
    assert json.loads(request)["hops"] == OBSERVED["agent_task"]["hops"] == 1


def test_a_bound_chat_goes_on_in_both_directions(restored, chat):
    typed = OBSERVED["typed"]
    receive_remote_message(
        restored, kind="shown", id="s1", chat=typed["chat"], op="turn", reply_to=typed["id"]
    )
    wait_for_ops(chat, "turn", reply_to="typed", state="done")
    receive_remote_message(restored, kind="answer", id="a2", reply_to=typed["id"], text="A late answer")
    assert chat.expect("A late answer", "bound")["reply_to"] == "typed"
    send_mention(chat, "bound", "Typed after the upgrade")
    message = wait_for_remote_message(restored, "Typed after the upgrade")
    assert (message["chat"], message["seen"]) == (typed["chat"], "last-shown")
