import os
import time

from tests.support.gateway import eventually
from tieline.addresses import Place
from tieline.conversations.offers import Option
from tieline.store.conversations import SessionRef
from tieline.store.facts import Facts
from tieline.store.inbox import Request
from tieline.upkeep.pruning import Pruner
from tieline_protocol.events import File

DAY = 86400
CHAT = Place("chat", "42")


async def prune(gateway, *days):
    """One pass after each of these numbers of days from now."""
    for day in days:
        await Pruner(gateway.services).prune(time.time() + day * DAY)


def column(gateway, sql):
    return [value for (value,) in gateway.services.db.read(sql)]


def answered(gateway, conversation, source=None):
    conversation.finish(gateway.directory.submit(conversation, Request(text="hi"), source), "done")


async def test_what_is_settled_goes_after_keep_days_and_what_is_open_never(idle):
    services, conversation = idle.services, idle.directory.open(CHAT)
    for number in range(450):
        answered(idle, conversation, str(number))
    idle.directory.submit(conversation, Request(text="still waiting"))
    states = ["pending", "sending", "held", "failed", "unknown", "delivered"]
    for state in states:
        services.outbox.say(CHAT, state, publish_id=state)
        Facts(services.db, "sent", int).put(state, 1)
    for parcel, state in zip(services.outbox.parcels.undelivered(), states, strict=True):
        parcel.state = state
        services.outbox.parcels.save(parcel)
    forever = ["bookmarks", "held", "last run", "ticked", "trust asked", "vetted", "a topic yet to come"]
    for topic in [*forever, "has written to"]:
        Facts(services.db, topic, int).put("name", 1)
    idle.crew.rooms.post("#status", "@main", "old")

    await prune(idle, 29, 29.5)
    assert services.inbox.by_source("0")
    await prune(idle, 31, 31.5)
    assert column(idle, "SELECT state FROM inbox") == ["waiting"]
    assert column(idle, "SELECT state FROM outbox") == states[:-1]
    assert column(idle, "SELECT name FROM facts WHERE topic='sent'") == sorted(states[:-1])
    assert column(idle, "SELECT topic FROM facts WHERE name='name'") == sorted(forever)
    assert column(idle, "SELECT id FROM posts") == []
    assert services.records.at(CHAT, "")


async def test_a_clock_that_is_wrong_for_a_while_removes_nothing(idle):
    answered(idle, idle.directory.open(CHAT), "recent")
    await prune(idle, 0, 3650, 0.1, -3650, 0.2)
    assert idle.services.inbox.by_source("recent")


async def test_a_workflow_run_goes_with_its_sessions_and_workspace_unless_an_offer_holds_it(idle):
    services = idle.services
    gone, held = (idle.directory.open(Place("crew", "main", run)) for run in "12")
    answered(idle, idle.directory.open(Place("tracker", "1"), "guests"))
    for conversation in (gone, held):
        answered(idle, conversation)
        (idle.home.workspaces / conversation.key / "notes").mkdir(parents=True)
        services.sessions.record(SessionRef(conversation.key, "pi", "/", "support"), conversation.id, "")
    services.offers.make(CHAT, held.id, "Send?", [Option("Send")], lasting=True)
    services.offers.make(CHAT, gone.id, "Which?", [Option("This")])
    await prune(idle, 31, 32)
    assert column(idle, "SELECT id FROM conversations") == [held.id]
    assert column(idle, "SELECT conversation FROM sessions") == [held.id]
    assert os.listdir(idle.home.workspaces) == [held.key]


async def test_old_files_go_unless_something_open_needs_them(idle, tmp_path_factory):
    services, home, conversation = idle.services, idle.home, idle.directory.open(CHAT)
    waiting, offered, old_download = (f"downloads/chat/{letter * 12}/file" for letter in "abc")
    unsent, for_guest, old_upload = (f"uploads/{letter * 20}/file" for letter in "abc")
    kept = [waiting, offered, unsent, for_guest, "logs/gateway.log"]
    (home.data / "chat").mkdir(parents=True)
    for name in [*kept, old_download, old_upload, "logs/channel-removed.log"]:
        (home.root / name).parent.mkdir(parents=True, exist_ok=True)
        (home.root / name).write_text("2026-01-01 12:00:00 [tieline] running\n")
    (outside := tmp_path_factory.mktemp("outside") / "file").touch()
    (home.downloads / "chat/link").symlink_to(outside.parent)
    idle.directory.submit(conversation, Request(text="", files=[File(path=f"{'a' * 12}/file")]))
    again = Request(text="", files=[File(path=str(home.root / offered))])
    options = [Option("Continue", [again]), Option("Send", file=str(home.root / for_guest))]
    services.offers.make(CHAT, conversation.id, "?", options, lasting=True)
    services.outbox.say(CHAT, "", file=home.root / unsent)
    await prune(idle, 31, 32)
    left = [
        os.path.relpath(os.path.join(folder, name), home.root)
        for root in (home.downloads, home.uploads, home.logs)
        for folder, _, names in os.walk(root)
        for name in names
    ]
    assert sorted(left) == sorted(kept)
    assert outside.exists() and not (home.root / old_upload).parent.exists()


def test_a_running_gateway_prunes_by_itself(gateway):
    gateway.write("tieline.toml", "[limits]\nkeep_days = 1")
    gateway.set_clock(0)
    chat = gateway.add_channel()
    gateway.start()
    chat.sync()
    gateway.set_clock(2 * DAY)
    eventually(lambda: gateway.query("SELECT 1 FROM facts WHERE topic='pruned'"))
    gateway.set_clock(3 * DAY)
    eventually(lambda: not gateway.query("SELECT 1 FROM inbox"))


async def test_no_frequent_query_reads_a_whole_table(idle):
    services, statements = idle.services, []
    conversation = idle.directory.open(CHAT)
    services.db._connection.set_trace_callback(statements.append)
    services.inbox.unfinished()
    services.inbox.by_source("source")
    services.inbox.of_session("session")
    services.inbox.latest(conversation.id, 20)
    services.outbox.parcels.undelivered()
    services.outbox.parcels.published("id")
    services.records.in_chat(*CHAT)
    services.sessions.named("3")
    services.db._connection.set_trace_callback(None)
    steps = [row[3] for sql in statements for row in services.db.read(f"EXPLAIN QUERY PLAN {sql}")]
    assert len(statements) == 8
    assert [step for step in steps if step.startswith("SCAN") and not step.endswith("_open")] == []
