import threading
from pathlib import Path

import pytest

from tests.support.bridge_process import BridgeProcess
from tieline_protocol.cursor import Cursor
from tieline_protocol.secrets import Redactor

SECRET = "s3cret/value"


def start(home, script="serve", **options):
    env = {"SAMPLE_TOKEN": SECRET, "SCRIPT": script, "TIELINE_TIME_SCALE": "0.01"}
    command = ["python3", "-P", "bridge_sample.py"]
    return BridgeProcess(command, Path(__file__).parents[1] / "support", home, env, **options)


@pytest.fixture(scope="module")
def bridge(tmp_path_factory):
    with start(tmp_path_factory.mktemp("kit")) as bridge:
        yield bridge


def test_ready_lists_the_optional_ops_that_have_methods(bridge):
    assert bridge.event("ready") == {"event": "ready", "protocol": 1, "ops": ["find", "read", "fetch"]}


def test_results_have_their_fields(bridge):
    assert bridge.do("send", chat="c", text="id", from_the_future=1)["msg_id"] == "id"
    assert bridge.do("find", chat="c", key="k")["msg_id"] is None
    assert bridge.do("read", chat="c", before="9")["messages"] == [{"sender": "Pat", "text": ""}]


def test_a_send_result_carries_the_timestamp_and_a_plain_id_has_none(bridge):
    response = bridge.do("send", chat="c", text="timestamp")
    assert (response["msg_id"], response["sent_at"]) == ("7", 1_800_000_000)
    assert "sent_at" not in bridge.do("send", chat="c", text="id")


def test_a_slow_op_holds_up_no_other(bridge):
    bridge.write(id="slow", op="send", chat="c", text="wait")
    bridge.do("send", chat="c", text="release")
    bridge.wait_for(lambda: {"id": "slow", "ok": True, "msg_id": "wait"} in bridge.lines)


@pytest.mark.parametrize(
    ("op", "fields", "expected"),
    [
        ("send", {"text": "explained"}, {"kind": "rate_limited", "retry_after": 3}),
        ("send", {"text": "crash"}, {"kind": "unknown", "error": "RuntimeError: lost [SAMPLE_TOKEN]"}),
        ("send", {"text": "wrapped"}, {"kind": "retry", "error": "no route"}),
        ("send", {}, {"kind": "refused"}),
        ("edit", {}, {"kind": "unsupported"}),
        ("run", {}, {"kind": "unsupported"}),
    ],
)
def test_failures_have_a_kind(bridge, op, fields, expected):
    assert bridge.call(op, chat="c", **fields).items() >= (expected | {"ok": False}).items()
    assert SECRET not in bridge.output


def test_junk_and_stray_acks_are_skipped(bridge):
    bridge.event("message", text="confirmed 1")
    bridge.process.stdin.write(b"junk\n[]\n")
    bridge.write(op="ack", ack=["never", "given"])
    bridge.do("send", chat="c", text="still here")


@pytest.mark.parametrize(
    ("content", "limit"),
    [("text='x' * 2**24", "16,777,216 bytes"), ("context=[Quote(text='x')] * 250_000", "500,000 strings")],
)
def test_a_message_too_large_for_a_line_becomes_a_note_that_says_so(tmp_path, content, limit):
    source = f"""
from tieline_protocol.events import Message, Quote
from tieline_protocol.kit import Bridge
class Large(Bridge):
    async def listen(self):
        await self.deliver(Message(chat="c", sender="s", {content}))
Large().run()
"""
    with BridgeProcess(["python3", "-c", source], tmp_path, tmp_path, {}, acks=False) as bridge:
        event = bridge.event("message")
    assert (event["sender"], event["text"], event.get("context")) == ("s", "", None)
    assert limit in event["files"][0]["error"]


def test_stray_prints_go_to_stderr_without_secrets(bridge):
    bridge.do("send", chat="c", text="print")
    assert "stray [SAMPLE_TOKEN]\nfrom C\n" in bridge.output


@pytest.mark.parametrize(
    ("given", "kept"), [("../../.env", "_.._.env"), ("..", "file"), ("é" * 300 + ".txt", "é" * 56 + ".txt")]
)
def test_a_download_stays_in_the_inbox(bridge, given, kept):
    path = Path(bridge.do("fetch", chat="c", ref=given)["path"])
    assert path.parent.stat().st_mode & 0o077 == 0
    assert (path.parents[1], path.name) == (bridge.inbox, kept)


def test_deliver_waits_for_every_ack_and_the_cursor_lasts(tmp_path):
    with start(tmp_path, acks=False) as bridge:
        one, two = (bridge.event("message", text=text)["ack"] for text in ("one", "two"))
        bridge.write(op="ack", ack=two)
        bridge.do("send", chat="c", text="barrier")
        assert not bridge.events("message", text="confirmed 1")
        bridge.write(op="ack", ack=one)
        bridge.event("message", text="confirmed 1")
        assert bridge.close_input() == 0
    with start(tmp_path) as bridge:
        bridge.event("message", text="confirmed 2")


def test_it_reconnects_until_the_credentials_are_refused(tmp_path):
    with start(tmp_path, "return crash auth") as bridge:
        bridge.event("health", state="failed")
        assert [(event["state"], event["detail"]) for event in bridge.events("health")] == [
            ("reconnecting", "the platform closed the connection"),
            ("reconnecting", "RuntimeError: lost [SAMPLE_TOKEN]"),
            ("failed", "bad [SAMPLE_TOKEN]"),
        ]
        assert SECRET not in bridge.output


def test_a_failed_save_keeps_the_old_cursor(tmp_path):
    Cursor(path := tmp_path / "cursor.json").save(last=1)
    with pytest.raises(TypeError):
        Cursor(path).save(last=2, bad=threading.Lock())
    assert Cursor(path) == {"last": 1}


@pytest.mark.parametrize(
    ("variables", "text", "shown"),
    [
        (
            {"A_TOKEN": "12:ab/cdef"},
            "12:ab/cdef 12%3Aab%2Fcdef 12%3Aab/cdef",
            "[A_TOKEN] [A_TOKEN] [A_TOKEN]",
        ),
        ({"A_TOKEN": "abcdef\n"}, "/botabcdef/", "/bot[A_TOKEN]/"),
        ({"A_KEY": "abcdef", "B_KEY": "abcdef-more"}, "abcdef-more", "[B_KEY]"),
        ({"HTTPS_PROXY": "http://me:hunter22@proxy"}, "me:hunter22@proxy", "me:[HTTPS_PROXY]@proxy"),
        ({"A_KEY": "on", "HOME": "/home/pat"}, "done in /home/pat", "done in /home/pat"),
    ],
)
def test_secrets_are_hidden(variables, text, shown):
    (redact := Redactor()).learn(variables)
    assert redact(text) == shown
