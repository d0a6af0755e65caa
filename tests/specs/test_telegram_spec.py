"""Holds the Telegram bridge's requests, and the fake's replies, to the Bot API's specification."""

import inspect

import pytest

from tests.fakes.http import Upload
from tests.fakes.platform import Fault
from tests.fakes.telegram import REACTIONS, FakeTelegram
from tests.support.bridge_process import BridgeProcess

PRIMITIVES = {"Integer": int, "String": str, "Boolean": bool, "Float": float, "InputFile": Upload}
FAKE_METHODS = {name.removeprefix("api_") for name in vars(FakeTelegram) if name.startswith("api_")}


@pytest.fixture(scope="module")
def spec(load_spec):
    return load_spec("telegram-bot-api.json")


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """Each request and reply of a conversation that uses all that the bridge can do."""
    home = tmp_path_factory.mktemp("telegram")
    (home / "plot.png").write_bytes(b"\x89PNG")
    (home / "notes.txt").write_bytes(b"notes")
    with FakeTelegram() as telegram, BridgeProcess.bundled("telegram", home, telegram.env()) as bridge:
        bridge.event("ready")
        bridge.do("menu", commands=[{"name": "stop", "description": "Stop the turn"}])
        places = [telegram.private_chat(telegram.owner), telegram.new_thread(), telegram.new_thread()]
        for place, name in zip(places, ("photo.jpg", "voice.ogg", "a.txt"), strict=True):
            telegram.say(name, place=place, mention=True, files={name: b"data"})
            event = bridge.event("message", text=name)
            bridge.do("fetch", event, ref=event["files"][0]["ref"])
            bridge.do("typing", event)
            for reaction in ("seen", "done", "failed"):
                bridge.do("react", event, msg_id=event["msg_id"], reaction=reaction)
            status = bridge.do("send", event, text="working", plain=True, status=True)["msg_id"]
            bridge.do("edit", event, msg_id=status, text="<b>working</b> on")
            bridge.do("delete", event, msg_id=status)
            bridge.do("ask", event, text="Sure?", options=[{"value": "y", "label": "Yes"}])
            telegram.click(telegram.posts[-1], "Yes")
            for file in ("plot.png", "notes.txt"):
                bridge.do("send_file", event, path=str(home / file), caption="Here")
        telegram.wait_for(lambda: not telegram.unanswered_clicks)
        return list(telegram.calls)


def mismatch(spec, value, types):
    """Why `value` is none of `types`, or None if it is one."""
    reasons = [_mismatch(spec, value, name) for name in types]
    return "; ".join(reasons) if all(reasons) else None


def _mismatch(spec, value, name):
    if name in PRIMITIVES:
        return None if type(value) is PRIMITIVES[name] else f"{value!r} is no {name}"
    if name.startswith("Array of "):
        if not isinstance(value, list):
            return f"{value!r} is no array"
        return "; ".join(filter(None, (_mismatch(spec, item, name[9:]) for item in value))) or None
    if subtypes := spec["types"][name].get("subtypes"):
        return mismatch(spec, value, subtypes)
    return fields_mismatch(spec, value, spec["types"][name])


def fields_mismatch(spec, value, shape):
    if not isinstance(value, dict):
        return f"{value!r} is no {shape['name']}"
    fields = {field["name"]: field for field in shape.get("fields", [])}
    reasons = [f"{shape['name']} has no {key}" for key in value.keys() - fields.keys()]
    for key, field in fields.items():
        if key in value:
            reasons.append(mismatch(spec, value[key], field["types"]))
        elif field["required"]:
            reasons.append(f"{shape['name']} needs {key}")
    return "; ".join(filter(None, reasons)) or None


def test_the_check_can_fail(spec):
    assert mismatch(spec, {"id": 1, "type": "private"}, ["Chat"]) is None
    for chat in ({"id": 1}, {"id": "1", "type": "private"}, {"id": 1, "type": "private", "colour": 1}):
        assert mismatch(spec, [chat], ["Array of Chat"])


def test_the_conversation_uses_every_method_of_the_fake(calls):
    assert {call.method for call in calls} == FAKE_METHODS


def test_the_bridges_requests(spec, calls):
    for method, params, _ in calls:
        if any(isinstance(value, Upload) for value in params.values()):  # In a form, numbers are text.
            params = params | {key: int(params[key]) for key in params.keys() & {"message_thread_id"}}
        assert fields_mismatch(spec, params, spec["methods"][method]) is None


def test_the_fakes_replies(spec, calls):
    for method, _, reply in calls:
        assert reply["ok"]
        assert mismatch(spec, reply["result"], spec["methods"][method]["returns"]) is None
    limit = FakeTelegram.refusal(FakeTelegram, Fault.RATE_LIMIT).body["parameters"]
    assert mismatch(spec, limit, ["ResponseParameters"]) is None


@pytest.mark.parametrize("method", sorted(FAKE_METHODS))
def test_the_fake_takes_only_real_parameters(spec, method):
    parameters = inspect.getfullargspec(getattr(FakeTelegram, f"api_{method}")).args[1:]
    assert set(parameters) <= {field["name"] for field in spec["methods"][method].get("fields", [])}


def test_the_fakes_reactions_are_on_telegrams_list(spec):
    [allowed] = [field for field in spec["types"]["ReactionTypeEmoji"]["fields"] if field["name"] == "emoji"]
    assert [emoji for emoji in REACTIONS if f'"{emoji}"' not in allowed["description"]] == []
