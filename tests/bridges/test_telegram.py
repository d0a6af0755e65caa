"""What is particular to Telegram. test_contract.py has the rest."""

import json
import time
from pathlib import Path

import pytest

from tests.fakes.http import Response
from tests.fakes.platform import Fault, Place
from tests.fakes.telegram import FORUM, GROUP, USERNAME

IN_GROUP = Place(GROUP, group=True)


@pytest.fixture
def name():
    return "telegram"


@pytest.fixture
def hear(platform, bridge):
    """Say something, and return the event that it became."""

    def hear(text="hi", **how):
        post = platform.say(text, **how)
        return bridge.event("message", msg_id=f"{post.id}@{post.raw['date']}")

    return hear


def entity(kind, offset, length, **extra):
    return {"type": kind, "offset": offset, "length": length, **extra}


def last_call(platform, method):
    return [call.params for call in platform.calls if call.method == method][-1]


@pytest.mark.parametrize(
    ("text", "entities", "markdown"),
    [
        ("🚀 run ls", [entity("code", 7, 2)], "🚀 run `ls`"),
        ("a bold one", [entity("bold", 2, 5)], "a **bold** one"),
        ("a b c", [entity("italic", 2, 1), entity("bold", 0, 5)], "**a *b* c**"),
        ("a`b", [entity("code", 0, 3)], "`` a`b ``"),
        ("docs", [entity("text_link", 0, 4, url="https://example.org")], "[docs](https://example.org)"),
        ("fix x = 1 now", [entity("pre", 4, 5, language="py")], "fix \n```py\nx = 1\n```\n now"),
        ("```", [entity("pre", 0, 3)], "````\n```\n````"),
        ("one\ntwo\nwhy?", [entity("blockquote", 0, 7)], "> one\n> two\nwhy?"),
        ("snake_case *.py", [entity("underline", 0, 5)], "snake_case *.py"),
    ],
)
def test_formatting_arrives_as_markdown(hear, text, entities, markdown):
    assert hear(text, entities=entities)["text"] == markdown


@pytest.mark.parametrize(
    ("typed", "text", "mentioned"),
    [
        (f"/stop@{USERNAME} now", "/stop now", True),
        (f"🚀 thanks @{USERNAME.upper()}", "🚀 thanks", True),
        (f"@{USERNAME}", f"@{USERNAME}", True),
        (f"@{USERNAME}2 hi", f"@{USERNAME}2 hi", False),
        ("/stop@other_bot", "/stop@other_bot", False),
    ],
)
def test_mentions(hear, typed, text, mentioned):
    event = hear(typed, place=IN_GROUP)
    assert (event["text"], event.get("mentioned", False)) == (text, mentioned)


def test_a_reply_to_the_bot_is_a_mention_and_no_topic(platform, bridge, hear):
    bridge.do("send", chat=GROUP, text="Two options")
    parent = platform.wait_for_post("Two options").raw
    event = hear("the first", place=IN_GROUP, reply_to_message=parent, message_thread_id=parent["message_id"])
    assert event["mentioned"]
    assert event["context"] == [{"sender": "Tieline", "text": "Two options"}]
    assert "thread" not in event
    bridge.do("send", event, text="Done")
    assert (
        last_call(platform, "sendMessage")["reply_parameters"]["message_id"] == int(platform.posts[-1].id) - 1
    )


def test_a_reply_brings_the_quoted_part_and_the_file(platform, hear):
    parent = platform.say("all of it", sender=platform.stranger, place=IN_GROUP, files={"a.log": b"x"}).raw
    event = hear("why?", place=IN_GROUP, reply_to_message=parent, quote={"text": "of it", "position": 4})
    assert event["context"] == [{"sender": "Sam", "text": "of it"}]
    assert [file["name"] for file in event["files"]] == ["a.log"]
    assert not event.get("mentioned")


def test_a_forward_is_data(hear):
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Pat"}
    event = hear("/new", forward_origin=origin, place=IN_GROUP, mention=True)
    assert (event["text"], event["context"]) == ("", [{"sender": "Pat", "text": "/new"}])
    assert not event.get("mentioned")


def test_a_location_is_data(hear):
    [quote] = hear("", location={"latitude": 52.5, "longitude": 13.4})["context"]
    assert quote == {"sender": "location", "text": "latitude: 52.5, longitude: 13.4"}


def test_a_post_in_the_name_of_a_chat_is_not_the_owners(platform, hear):
    event = hear(place=IN_GROUP, sender_chat={"id": -1009, "type": "channel"})
    assert event["sender"] == "chat:-1009"


def test_an_unreadable_update_is_reported_and_blocks_nothing(platform, bridge, hear):
    platform.push(message={"text": "from no chat"})
    hear()
    assert "could not read" in bridge.event("gap")["detail"]


def test_closing_a_topic_closes_its_conversation(platform, bridge):
    place = platform.new_thread()
    platform.say("", place=place, forum_topic_closed={})
    assert bridge.event("closed", thread=place.thread)["chat"] == FORUM


@pytest.mark.parametrize(("file_name", "mime"), [("photo.jpg", "image/jpeg"), ("voice.ogg", "audio/ogg")])
def test_media_without_a_name(bridge, hear, file_name, mime):
    event = hear("", files={file_name: b"full size"}, media_group_id="77")
    [file] = event["files"]
    assert (file["name"], file["mime"], event["album"]) == (file_name, mime, "77")
    path = Path(bridge.do("fetch", event, ref=file["ref"])["path"])
    assert (path.name, path.read_bytes()) == (file_name, b"full size")


def test_a_file_too_large_to_download_says_so(hear):
    event = hear("see", document={"file_id": "f", "file_unique_id": "f", "file_size": 21 * 2**20})
    assert "20 MB" in event["files"][0]["error"]
    assert event["text"] == "see"


@pytest.mark.parametrize(("content", "method"), [(b"\x89PNG...", "sendPhoto"), (b"junk", "sendDocument")])
def test_a_picture_goes_as_a_photo_if_it_can(platform, bridge, tmp_path, content, method):
    (path := tmp_path / "plot.png").write_bytes(content)
    bridge.do("send_file", chat=platform.owner, path=str(path))
    assert [call.method for call in platform.calls if call.method.startswith("send")][-1] == method
    assert platform.posts[-1].files == {"plot.png": content}


def test_a_file_too_large_to_upload_is_refused(platform, bridge, tmp_path):
    with (path := tmp_path / "big").open("wb") as file:
        file.truncate(51 * 2**20)
    response = bridge.call("send_file", chat=platform.owner, path=str(path))
    assert (response["kind"], "50 MB" in response["error"]) == ("refused", True)


def test_html_is_sent_without_previews_and_a_status_silently(platform, bridge):
    bridge.do("send", chat=bridge.event("ready")["owner_chat"], text="<b>a &lt; b</b>", status=True)
    assert (platform.posts[-1].text, platform.posts[-1].silent) == ("a < b", True)
    assert last_call(platform, "sendMessage")["link_preview_options"] == {"is_disabled": True}


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"text": "Pat <pat@example.org>"}, "markup"),
        ({"text": "<b>a <i>b</b> c</i>"}, "markup"),
        ({"text": "<b>open"}, "markup"),
        ({"text": "x" * 4097}, "too_long"),
        ({"chat": "404"}, "refused"),
        ({"thread": "404"}, "refused"),
        ({"options": [{"label": "long", "value": "字" * 30}]}, "refused"),
    ],
)
def test_refusals_have_the_right_kind(platform, bridge, fields, kind):
    assert bridge.call("ask", **{"chat": platform.owner, "text": "hi"} | fields)["kind"] == kind


@pytest.mark.parametrize(("status", "kind"), [(404, "retry"), (413, "refused"), (504, "unknown")])
def test_a_proxys_error_page_is_not_taken_for_telegrams(platform, bridge, monkeypatch, status, kind):
    monkeypatch.setattr(platform, "refusal", lambda _: Response(b"<h1>Sorry</h1>", status))
    platform.fail_sends(Fault.SERVER_ERROR)
    assert bridge.call("send", chat=platform.owner, text="hi")["kind"] == kind


def test_being_blocked_fails_only_that_chat(platform, bridge):
    platform.blocked_by.add(platform.private_chat("31").chat)
    assert bridge.call("send", chat="31", text="hi")["kind"] == "refused"


def test_one_odd_command_does_not_void_the_menu(platform, bridge):
    commands = [{"name": "pr-review", "description": "x"}, {"name": "new", "description": "y" * 300}]
    bridge.do("menu", commands=commands)
    assert platform.commands == {"new": "y" * 256}


def test_a_click_is_answered_and_confirmed(platform, bridge):
    bridge.do("ask", chat=platform.owner, text="Sure?", options=[{"label": "Yes", "value": "y"}])
    platform.click(platform.wait_for_post("Sure?"), "Yes")
    platform.wait_for(lambda: not platform.unanswered_clicks and not platform.pending)


def test_a_lower_update_id_after_a_quiet_week_is_not_discarded(own_platform, start):
    bridge = start(env={"TIELINE_TIME_SCALE": "0.02"})
    own_platform.say("before")
    bridge.event("health", state="running")
    own_platform.wait_until_listening()
    own_platform.next_update_id = 5
    own_platform.say("after")
    bridge.event("message", text="after")


def test_a_webhook_and_a_second_poller_are_reported_and_outlived(own_platform, start):
    def reported(words):
        return [event for event in bridge.events("health") if words in event.get("detail", "")]

    own_platform.webhook = True
    bridge = start(env={"TIELINE_TIME_SCALE": "0.1"})
    bridge.wait_for(lambda: reported("webhook"))
    assert not bridge.events("ready")
    own_platform.webhook = False
    with own_platform.changed:
        own_platform.wait_until_listening()
        own_platform.rival_polls()
    assert bridge.wait_for(lambda: reported("another program"))[0]["state"] == "reconnecting"
    own_platform.say("still there?")
    bridge.event("message", text="still there?")


def test_a_day_away_is_reported_once_and_needs_no_owner(own_platform, start, tmp_path):
    (tmp_path / "data").mkdir()
    (cursor := tmp_path / "data" / "cursor.json").write_text(
        json.dumps({"polled_at": time.time() - 30 * 3600})
    )
    bridge = start(env={"TELEGRAM_OWNER_ID": ""})
    assert "30 hours" in bridge.event("gap")["detail"]
    own_platform.wait_until_listening()
    assert json.loads(cursor.read_text())["polled_at"] > time.time() - 600
    assert "owner_chat" not in bridge.event("ready")


def test_a_malformed_token_gets_advice(start):
    bridge = start(env={"TELEGRAM_BOT_TOKEN": "Use this token: 123"})
    assert "BotFather" in bridge.event("health", state="failed")["detail"]
