"""What a running gateway removes and keeps, with the default `limits.keep_days` and a moved clock."""

import json
import shutil
import sys
import time
from pathlib import Path

import pytest

from tests.support.gateway import eventually

HOUR, DAY = 3600, 86400
GUEST = {"sender": "8", "group": True, "mentioned": True}


@pytest.fixture(autouse=True)
def movable_clock(gateway):
    gateway.set_clock(0)


def query_column(gateway, sql):
    return [value for (value,) in gateway.query(sql)]


def advance_clock(gateway, offset):
    """Set the clock to `offset`, and wait for the bridges, which restart as after a suspend."""
    log_length = len(gateway.output)
    gateway.set_clock(offset)
    eventually(lambda: all(f"{name}: running" in gateway.output[log_length:] for name in gateway.bridges))


def has_pruned_at(gateway, offset):
    pass_times = query_column(gateway, "SELECT value FROM facts WHERE topic='pruned'")
    return any(abs(float(pass_time) - time.time() - offset) < HOUR / 2 for pass_time in pass_times)


def prune_at(gateway, *days):
    """One pass at each of `days`. A pass counts age up to the pass before it."""
    for day in days:
        advance_clock(gateway, day * DAY)
        eventually(lambda: has_pruned_at(gateway, day * DAY))  # noqa: B023


def list_file_names(directory):
    return sorted(path.name for path in directory.rglob("*.txt"))


def test_pruning_runs_every_six_hours(gateway, plain_chat):
    plain_chat.sync()
    advance_clock(gateway, 5.5 * HOUR)
    plain_chat.sync()
    assert gateway.query("SELECT 1 FROM facts WHERE topic='pruned'") == []
    prune_at(gateway, 6.1 * HOUR / DAY)


def test_keep_days_below_1_is_refused(gateway):
    gateway.write("tieline.toml", "[limits]\nkeep_days = 0.9")
    assert "keep_days" in gateway.run("run", check=False).stderr


def test_a_clock_that_is_wrong_for_five_hours_removes_no_message(gateway, plain_chat, agent):
    message = plain_chat.say("once")
    plain_chat.expect("echo: once")
    prune_at(gateway, 3650)
    advance_clock(gateway, 3650 * DAY + 5 * HOUR)
    gateway.set_clock(0)
    eventually(lambda: has_pruned_at(gateway, 0))
    plain_chat.say(**message)
    plain_chat.ask("next", "echo: next")
    assert agent.prompts == ["once", "next"]


def test_answered_messages_and_their_files_are_removed_and_open_ones_kept(gateway, chat, agent):
    def attach(name):
        gateway.write(f"downloads/chat/{name}", name)
        return [{"path": name}]

    chat.ask("answered", "echo: answered", files=attach("answered.txt"))
    chat.say("offered", files=attach("offered.txt"), sent_at=time.time() - 2 * DAY)
    offer = chat.expect("more than a day")
    chat.say("hold on", chat="busy", files=attach("running.txt"))
    turn = agent.held()
    chat.say("waiting", chat="busy", files=attach("waiting.txt"))
    prune_at(gateway, 29, 29.5)
    assert len(query_column(gateway, "SELECT id FROM inbox")) == 4
    assert len(list_file_names(gateway.home / "downloads")) == 4
    prune_at(gateway, 31, 31.5)
    assert query_column(gateway, "SELECT state FROM inbox ORDER BY id") == ["running", "waiting"]
    assert list_file_names(gateway.home / "downloads") == ["offered.txt", "running.txt", "waiting.txt"]
    chat.ask("/export", "nothing to export")
    turn.end("Done.")
    assert "waiting.txt" in chat.expect("echo: waiting")["text"]
    chat.click(offer, "Run")
    assert "offered.txt" in chat.expect("echo: offered")["text"]


def test_delivered_parts_and_their_ids_and_files_are_removed_and_the_others_kept(gateway, plain_chat):
    responses = {
        "failed": {"ok": False, "kind": "refused", "error": "no"},
        "pending": {"ok": False, "kind": "rate_limited", "retry_after": DAY},
        "unknown": {"ok": False, "kind": "unknown", "error": "cut off"},
    }
    plain_chat.sync()
    plain_chat.respond = lambda op: responses.get(op.get("chat"))
    for state in ("delivered", *responses):
        (file := gateway.work / f"{state}.txt").write_text(state)
        gateway.call("send", address=f"chat:{state}", file=str(file), id=state, timeout=0.01)()
    state_query = "SELECT state FROM outbox WHERE state=chat ORDER BY id"
    eventually(lambda: query_column(gateway, state_query) == ["delivered", *responses])
    prune_at(gateway, 31, 31.5)
    assert query_column(gateway, state_query) == list(responses)
    assert query_column(gateway, "SELECT name FROM facts WHERE topic='sent'") == list(responses)
    assert list_file_names(gateway.home / "uploads") == [f"{state}.txt" for state in responses]


def test_a_rooms_thread_is_removed_unless_it_has_a_newer_post(gateway, plain_chat):
    def read_posts():
        return gateway.call("read", address="#status")().data

    plain_chat.sync()
    for text in ("inactive", "active"):
        assert gateway.call("send", address="#status", text=text)().ok
    prune_at(gateway, 31)
    assert gateway.call("send", address="#status", text="reply", thread=read_posts()[1]["id"])().ok
    prune_at(gateway, 31.5)
    assert [post["text"] for post in read_posts()] == ["active", "reply"]


def test_conversations_of_guests_and_workflow_runs_are_removed_unless_an_offer_holds_them(gateway, agent):
    (support_directory := gateway.work.parent / "support").mkdir()
    (support_directory / "reply.txt").write_text("For the guest.")
    gateway.write("personas/support/PERSONA.md", f"---\ncwd: {support_directory}\n---\nHelp people.")
    gateway.write("workflows/report/WORKFLOW.md", "Write a report.")
    gateway.write("tieline.toml", '[channels.chat]\nguests = "anyone"\nguest_persona = "support"')
    chat = gateway.add_channel(buttons=True)
    gateway.start()
    chat.sync()
    agent.holds_all = True
    get_run_result = gateway.call("workflows_run", name="report", wait=True)
    turn = agent.held()
    (workspace := gateway.home / "workspaces/2").joinpath("notes.txt").write_text("Notes.")
    turn.end("NO_REPLY")
    assert get_run_result().ok
    chat.say("hello", chat="settled", **GUEST)
    agent.held().end("NO_REPLY")
    chat.say("hello", chat="held", **GUEST)
    turn = agent.held()
    assert gateway.call("send", turn, address="here", file="reply.txt")().ok
    offer = chat.expect("reply.txt")
    turn.end("NO_REPLY")
    prune_at(gateway, 31, 31.5)
    assert query_column(gateway, "SELECT chat FROM conversations ORDER BY id") == ["42", "held"]
    assert not workspace.exists()
    chat.click(offer, "Send")
    assert Path(chat.expect("reply.txt", "held")["path"]).read_text() == "For the guest."


def test_the_owners_sessions_choices_approvals_bookmarks_and_schedules_are_kept(gateway, agent):
    gateway.write("workflows/rare/WORKFLOW.md", "---\ncron: 0 0 29 2 *\n---\nDo the task.")
    chat = gateway.add_channel()
    gateway.start()
    chat.ask("first", "echo: first")
    chat.ask("/mode edits", "")
    assert gateway.call("sessions_capture", name="release")().ok
    (gateway.work / ".tieline").mkdir()
    assert gateway.call("trust", dir=str(gateway.work))().ok
    topics = ("bookmarks", "ticked", "trust", "trusted projects", "vetted")
    fact_query = f"SELECT topic, name FROM facts WHERE topic IN {topics}"
    facts = gateway.query(fact_query)
    assert {topic for topic, _ in facts} == set(topics)
    prune_at(gateway, 31, 31.5)
    assert gateway.query(fact_query) == facts
    gateway.restart()
    chat.ask("/status", "**Approvals:** edits")
    chat.ask("/sessions", "first")
    chat.ask("second", "echo: second")
    assert agent.turns[-1].session == agent.turns[0].session


def test_a_log_rotates_at_2_mib_and_is_removed_after_its_channel(gateway):
    script = "import sys\nfor _ in range(1500): print('x' * 1990, file=sys.stderr)\nsys.stdin.read()"
    manifest = {"command": [sys.executable, "-c", script], "owner": 7}
    for name in ("removed", "present"):
        gateway.write(f"channels/{name}/channel.json", json.dumps(manifest))
    chat = gateway.add_channel()
    gateway.start()
    chat.sync()
    logs = gateway.home / "logs"
    eventually((logs / "channel-removed.log.1").exists)
    assert 2_000_000 < (logs / "channel-removed.log.1").stat().st_size <= 2 << 20
    shutil.rmtree(gateway.home / "channels/removed")
    gateway.wait_for_log("removed: removed")
    prune_at(gateway, 31, 31.5)
    assert list(logs.glob("channel-removed*")) == []
    assert (logs / "channel-present.log").exists() and (logs / "gateway.log").exists()
