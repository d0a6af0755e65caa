"""Each bundled bridge resumes from the files that its released version left. See histories.py."""

import json
import shutil

import pytest

from tests.released import histories
from tests.released.nats_server import FakeNatsServer
from tests.released.snapshot import DATA_DIRECTORY, DAY, read_json, write_files

RECORDINGS = {path.stem: read_json(path) for path in sorted(DATA_DIRECTORY.glob("bridges/*.json"))}
PLATFORM_NAMES = sorted(RECORDINGS.keys() - {"a2a", "nats"})


def restore_data(harness, current_ids=()):
    """Replace the bridge's files with the released ones, in which each random id becomes this run's."""
    recording = RECORDINGS[harness.name]
    pairs = zip(recording["ids"], current_ids, strict=True) if current_ids else ()
    shutil.rmtree(harness.data, ignore_errors=True)
    write_files(harness.data, recording["files"], {old: new for old, new in pairs if len(old) > 8})


def test_each_released_bridge_has_a_recording():
    assert len(RECORDINGS) == 14
    assert all(recording["files"] for recording in RECORDINGS.values())


@pytest.mark.parametrize(
    ("name", "has_session"), [*((name, True) for name in PLATFORM_NAMES), ("discord", False)]
)
def test_a_bridge_resumes_with_no_replay_and_no_skip(tmp_path, name, has_session):
    harness = histories.BridgeHarness(name, tmp_path)
    with harness.create_platform() as platform:
        posts, thread_event, ids = histories.play_platform_history(harness, platform)
        released_cursor = json.loads("".join(RECORDINGS[name]["files"]["cursor.json"]))
        assert read_json(harness.data / "cursor.json").keys() >= released_cursor.keys()
        restore_data(harness, ids)
        if not has_session:
            platform.forget_sessions()
        expected = ["Not acknowledged"]
        if name == "mattermost":  # Its cursor stays before each chat's last post. The core drops that by id.
            expected += ["From a stranger", "In a thread", "The last acknowledged one"]
        for index, (place, sender) in enumerate(dict.fromkeys((post.place, post.sender) for post in posts)):
            harness.advance_clock()
            expected.append(platform.say(f"Missed {index}", place=place, sender=sender).text)
        harness.advance_clock(3600)

        with harness.start_bridge(platform.env()) as bridge:
            bridge.event("ready")
            for text in expected:
                bridge.event("message", text=text)
            harness.advance_clock()
            expected.append(platform.say("After the restart", place=posts[0].place).text)
            bridge.event("message", text=expected[-1])
            assert sorted(event["text"] for event in bridge.events("message")) == sorted(expected)
            assert not bridge.events("gap")
            if name in ("slack", "zulip"):  # Their platforms store no key, so a file does.
                assert bridge.do("find", thread_event, key=histories.POST_KEY)["msg_id"]
            if name == "zulip":
                bridge.do("send", thread_event, text="To the renamed topic")
                assert platform.wait_for_post("To the renamed topic").place.thread == "Second name"
            if name == "discord":
                assert platform.resumes == has_session


@pytest.mark.parametrize("name", ["chatto", "signal", "telegram"])
def test_a_bridge_reports_an_absence_that_began_before_the_upgrade(tmp_path, name):
    harness = histories.BridgeHarness(name, tmp_path)
    restore_data(harness)
    harness.advance_clock(200 * DAY)
    with harness.create_platform() as platform, harness.start_bridge(platform.env()) as bridge:
        assert "Away for" in bridge.event("gap")["detail"]


def test_a2a_keeps_its_tasks_and_delivers_the_unacknowledged_message(tmp_path):
    harness, task_id = histories.BridgeHarness("a2a", tmp_path), RECORDINGS["a2a"]["task_id"]
    restore_data(harness)
    with harness.start_bridge(env := histories.build_a2a_env()) as bridge:
        bridge.event("ready")
        task = histories.call_a2a(env, "GetTask", id=task_id)
        assert task["status"]["state"] == "TASK_STATE_COMPLETED"
        assert task["artifacts"][0]["parts"][0]["text"] == "The answer"
        assert histories.send_a2a_message(env, "completed")["id"] == task_id
        histories.send_a2a_message(env, "new")
        bridge.event("message", msg_id="new")
        assert [event["text"] for event in bridge.events("message")] == ["Task unacknowledged", "Task new"]


@pytest.mark.parametrize("absence_days", [1, 8])
def test_nats_keeps_its_consumer_subjects_and_message_ids(tmp_path, absence_days):
    """The server holds the position, under the consumer's name. The cursor only dates the last contact."""
    harness, recording = histories.BridgeHarness("nats", tmp_path), RECORDINGS["nats"]
    restore_data(harness)
    harness.advance_clock(absence_days * DAY)
    with FakeNatsServer() as server:
        observed = histories.play_nats_history(harness, server)
    assert observed["published"][1:] == recording["published"][1:]
    consumer, released_consumer = (each["published"][0] for each in (observed, recording))
    assert consumer["subject"] == released_consumer["subject"]
    for key in ("durable_name", "filter_subject", "deliver_subject", "ack_policy", "deliver_policy"):
        assert (
            json.loads(consumer["payload"])["config"][key]
            == json.loads(released_consumer["payload"])["config"][key]
        )
    assert [event for event in observed["events"] if event["event"] == "message"] == recording["events"]
    assert any(event["event"] == "gap" for event in observed["events"]) == (absence_days > 7)
