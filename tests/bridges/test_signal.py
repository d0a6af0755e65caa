"""What is particular to Signal. test_contract.py holds the rest."""

import fcntl
import json
import os
import signal
import time

import pytest

from tests.fakes.signal import PLACEHOLDER
from tests.support.gateway import eventually, is_alive


@pytest.fixture
def name():
    return "signal"


def style(start, length, style):
    return {"style": style, "start": start, "length": length}


def event_of(bridge, post):
    return bridge.event("message", msg_id=f"{post.raw['timestamp']}:{post.sender}")


def spool_of(bridge):
    return (bridge.data / "spool.jsonl").read_bytes()


@pytest.mark.parametrize("listed", ["0A1B2C3D-0000-4000-8000-00000000000A", "+1 (202) 555-0101"])
def test_the_owner_gets_in_by_uuid_or_number_and_a_stranger_does_not(own_platform, gateway, listed):
    gateway.env |= own_platform.env() | {"SIGNAL_OWNER_ID": listed}
    gateway.start()
    own_platform.say("let me in", sender=own_platform.stranger, files={"bait.bin": b"x"})
    own_platform.say("🚀 **done** @all")
    post = own_platform.wait_for_post("🚀 done @all")
    start = len(post.text[: post.text.index("done")]) + 1
    assert (post.place.chat, post.raw["textStyle"]) == (own_platform.owner, [f"{start}:4:BOLD"])
    assert own_platform.posts == [post]
    eventually(lambda: not [*own_platform.attachments.iterdir(), *gateway.home.rglob("bait.bin")])
    gateway.kill()
    eventually(lambda: not is_alive(own_platform.pids[0]))


def test_an_owner_listed_by_number_has_one_chat(own_platform, start):
    bridge = start(env={"SIGNAL_OWNER_ID": own_platform.owner_number})
    event = event_of(bridge, own_platform.say("hi"))
    assert bridge.event("ready")["owner_chat"] == event["chat"] == own_platform.owner


@pytest.mark.parametrize(
    ("text", "styles", "markdown"),
    [
        ("🚀 run ls now", [style(7, 2, "MONOSPACE")], "🚀 run `ls` now"),
        ("a big cat", [style(1, 5, "BOLD"), style(6, 3, "SPOILER")], "a **big** cat"),
        ("both", [style(0, 4, "MONOSPACE"), style(0, 4, "BOLD")], "**`both`**"),
        ("one two six", [style(0, 7, "BOLD"), style(4, 7, "STRIKETHROUGH")], "**one ~~two~~** ~~six~~"),
        ("a`b", [style(0, 3, "MONOSPACE")], "`` a`b ``"),
        ("x:if a:\n  b", [style(2, 9, "MONOSPACE")], "x:\n```\nif a:\n  b\n```"),
    ],
)
def test_styles_become_markdown(platform, bridge, text, styles, markdown):
    assert event_of(bridge, platform.say(text, textStyles=styles))["text"] == markdown


def test_other_mentions_are_spelled_and_a_bare_one_stays(platform, bridge):
    place, other = platform.new_thread(), [platform.mention(platform.stranger, 7)]
    event = event_of(bridge, platform.say(f"ask 🚀 {PLACEHOLDER}", place=place, mentions=other))
    assert (event["text"], event.get("mentioned")) == (f"ask 🚀 @{platform.stranger}", None)
    assert event_of(bridge, platform.say("", place=place, mention=True))["text"] == f"@{platform.number}"


def test_a_reply_in_a_group_is_a_mention_and_its_quote_is_data(platform, bridge):
    author = {"author": platform.number, "authorNumber": platform.number, "authorUuid": platform.bot}
    quote = {"id": 1, **author, "text": "/new", "attachments": []}
    post = platform.say("why?", place=platform.new_thread(), quote=quote)
    event = event_of(bridge, post)
    assert (event["text"], event["mentioned"]) == ("why?", True)
    assert event["context"] == [{"sender": platform.number, "text": "/new"}]
    bridge.do("send", event, text="because")
    assert platform.wait_for_post("because").place == post.place


def test_a_long_message_arrives_whole(platform, bridge):
    event = event_of(bridge, platform.say(text := "ü" * 3000))
    assert event["text"] == text
    assert not event.get("files")


def test_a_strangers_endless_text_holds_up_nobody(own_platform, gateway):
    gateway.env |= own_platform.env()
    gateway.start()
    own_platform.say("x" * 17_000_000, sender=own_platform.stranger)
    own_platform.say("still heard")
    answer = own_platform.wait_for_post("echo: still heard")
    assert own_platform.posts == [answer]


def test_downloads_can_be_turned_off(own_platform, start):
    bridge = start(env={"SIGNAL_ATTACHMENTS": "False"})
    bridge.event("ready")
    [file] = event_of(bridge, own_platform.say("look", files={"a.bin": b"x"}))["files"]
    assert (own_platform.downloads, file.get("path")) == (0, None)
    assert "SIGNAL_ATTACHMENTS" in file["error"]


def test_a_failed_download_is_reported_and_no_id_leaves_the_folder(platform, bridge):
    outside = platform.attach(b"", mime="image/png") | {"id": f"../{platform.number}"}
    [file] = event_of(bridge, platform.say("look", attachments=[outside]))["files"]
    assert (file["name"], file.get("path"), bool(file["error"])) == ("file.png", None, True)
    event_of(bridge, platform.say("later"))
    assert (platform.config / platform.number).exists()


def test_of_a_linked_accounts_own_messages_only_notes_count(platform, bridge):
    def sync(text, to):
        destination = {"destinationNumber": platform.numbers.get(to), "destinationUuid": to}
        platform.arrive(platform.bot, syncMessage={"sentMessage": platform.data(text) | destination})

    sync("to a friend", platform.stranger)
    platform.arrive(platform.bot, dataMessage=platform.data("another gateway's answer"))
    sync("a note", platform.bot)
    note = bridge.event("message", text="a note")
    assert bridge.events("message", sender=platform.bot) == [note]
    assert note["sender_aliases"] == [platform.number]
    bridge.do("send", note, text="noted")
    assert platform.wait_for_post("noted").raw["notifySelf"]


def test_noise_is_skipped_and_an_unreadable_envelope_blocks_nothing(platform, bridge):
    before = len(bridge.events("message"))
    platform.arrive(platform.owner, typingMessage={"action": "STARTED", "timestamp": 1})
    platform.arrive(platform.owner, receiptMessage={"when": 1, "isDelivery": True, "timestamps": [1]})
    platform.arrive(platform.owner, editMessage={"targetSentTimestamp": 1, "dataMessage": platform.data("x")})
    platform.arrive(platform.owner, dataMessage=platform.data(None, isExpirationUpdate=True))
    platform.arrive(platform.owner, dataMessage={"message": "no timestamp"})
    platform.say("", reaction={"emoji": "🛑", "targetSentTimestamp": 1, "isRemove": False})
    assert bridge.event("reaction", emoji="🛑")["sender_aliases"] == [platform.owner_number]
    assert bridge.event("gap")
    assert len(bridge.events("message")) == before


@pytest.mark.parametrize(
    ("results", "kind", "words"),
    [
        ([{"type": "SUCCESS"}, {"type": "UNREGISTERED_FAILURE"}], None, ""),
        ([{"type": "IDENTITY_FAILURE"}], "refused", "safety number"),
        ([{"type": "UNREGISTERED_FAILURE"}], "refused", "not on Signal"),
        ([{"type": "RATE_LIMIT_FAILURE", "token": "c4a1"}], "rate_limited", "--challenge c4a1"),
    ],
)
def test_each_recipients_result_is_read(platform, bridge, results, kind, words):
    platform.results = results
    response = bridge.call("send", chat=platform.owner, text="hello")
    assert response.get("kind") == kind
    assert words in response.get("error", "")


def test_a_long_absence_is_reported_once(start):
    with start() as first:
        eventually((cursor := first.data / "cursor.json").exists)
    assert not first.events("gap")
    cursor.write_text(json.dumps({"polled_at": time.time() - 40 * 86400}))
    assert "40 days" in start().event("gap")["detail"]
    eventually(lambda: json.loads(cursor.read_text())["polled_at"] > time.time() - 86400)


def test_an_undecryptable_message_is_reported_for_the_owner_unless_it_is_a_duplicate(start, own_platform):
    platform, bridge = own_platform, start()
    for sender, kind in (
        (platform.stranger, "ProtocolInvalidMessageException"),
        (platform.owner, "ProtocolDuplicateMessageException"),
        (platform.owner, "ProtocolInvalidMessageException"),
    ):
        result = {"envelope": {"sourceUuid": sender}, "exception": {"type": kind, "message": "failed"}}
        platform.queue.append((next(platform.ids), result))
    event_of(bridge, platform.say("later"))
    [gap] = bridge.events("gap")
    assert "could not decrypt" in gap["detail"]


def test_a_changed_safety_number_is_reported_for_the_owner_alone(start, tmp_path, own_platform):
    problem = {"type": "UntrustedIdentityException", "message": "Untrusted identity"}
    results = [
        {"envelope": {"sourceUuid": sender}, "exception": problem}
        for sender in (own_platform.stranger, own_platform.owner)
    ]
    (tmp_path / "data").mkdir()
    lines = [json.dumps({"method": "receive", "params": {"result": result}}) + "\n" for result in results]
    (tmp_path / "data" / "spool.jsonl").write_text("".join(lines))
    bridge = start()
    bridge.event("ready")
    [gap] = bridge.events("gap")
    assert "safety number" in gap["detail"]


def test_offline_only_the_first_send_is_in_doubt(platform, bridge):
    platform.offline = True
    kinds = [bridge.call("send", chat=platform.owner, text="patient")["kind"] for _ in range(3)]
    platform.offline = False
    assert kinds == ["unknown", "retry", "retry"]
    bridge.do("send", chat=platform.owner, text="patient")


def test_what_signal_cli_prints_outlives_a_bridge_that_never_read_it(own_platform, start):
    first = start()
    own_platform.wait_until_listening()
    os.kill(first.process.pid, signal.SIGSTOP)
    posts = [own_platform.say(f"secret {n}", files={"a.txt": b"kept"}) for n in range(20)]
    own_platform.wait_for(lambda: not own_platform.queue)  # Signal and signal-cli have forgotten them.
    first.kill()
    eventually(lambda: not is_alive(own_platform.pids[0]))

    second = start()
    events = [event_of(second, post) for post in posts]
    assert second.events("message") == events
    assert [path.read_bytes() for path in second.inbox.rglob("a.txt")] == [b"kept"] * 20
    event_of(second, own_platform.say("secret again"))
    eventually(lambda: b"secret" not in spool_of(second))


def test_signal_cli_is_restarted_after_a_crash_and_to_empty_a_full_spool(own_platform, start):
    bridge = start(env={"TIELINE_TIME_SCALE": "0.1"})
    bridge.event("ready")
    os.kill(own_platform.pids[0], signal.SIGKILL)
    assert "status -9" in bridge.event("health", state="reconnecting")["detail"]
    own_platform.arrive(own_platform.stranger, storyMessage={"text": "x" * 9_000_000})
    own_platform.wait_for(lambda: len(own_platform.pids) >= 3)
    event_of(bridge, own_platform.say("still here"))
    assert len(spool_of(bridge)) < 10_000


def test_a_locked_account_is_reported_and_signal_cli_still_ends_with_the_bridge(own_platform, start):
    with (own_platform.config / own_platform.number).open() as account:
        fcntl.flock(account, fcntl.LOCK_EX)
        bridge = start()
        assert "another signal-cli" in bridge.event("health", state="reconnecting")["detail"]
        assert bridge.close_input() == 0
        with (bridge.data / "spool.jsonl").open() as spool:
            fcntl.flock(spool, fcntl.LOCK_EX)  # Free only once signal-cli is gone.


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("SIGNAL_NUMBER", "2025550100"),
        ("SIGNAL_NUMBER", "+12025550199"),
        ("SIGNAL_CLI_COMMAND", "/no/such"),
        ("SIGNAL_ATTACHMENTS", "never"),
    ],
)
def test_a_wrong_setting_is_named(start, variable, value):
    assert variable in start(env={variable: value}).event("health", state="failed")["detail"]
