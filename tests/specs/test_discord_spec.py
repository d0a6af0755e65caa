"""Holds the Discord bridge's requests, and the fake's replies, to Discord's OpenAPI specification."""

import jsonschema
import pytest

from tests.fakes.discord import BOT_ROLE, ROUTES, FakeDiscord
from tests.fakes.platform import Fault
from tests.support.bridge_process import BridgeProcess
from tests.support.bridge_tour import tour


@pytest.fixture(scope="module")
def spec(load_spec):
    return load_spec("discord-openapi.json")


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    home = tmp_path_factory.mktemp("discord")
    with FakeDiscord() as discord, BridgeProcess.bundled("discord", home, discord.env()) as bridge:
        tour(discord, bridge, home)
        discord.say("by role", place=discord.new_thread(), mention_roles=[BOT_ROLE])
        bridge.event("message", text="by role")
        discord.wait_for(lambda: not discord.unanswered_clicks)
        return list(discord.calls)


def operation(spec, route):
    method, path = route.split()
    return spec["paths"][path][method.lower()]


def check(spec, value, schema):
    """The specification lets unknown fields pass, as Discord does. Here a misspelt one must fail."""
    schema = schema | {"components": spec["components"], "unevaluatedProperties": False}
    jsonschema.Draft202012Validator(schema).validate(value)


def check_request(spec, route, params):
    described = operation(spec, route)
    if body := described.get("requestBody"):
        return check(spec, params, body["content"]["application/json"]["schema"])
    query = {
        each["name"]: each["schema"] for each in described.get("parameters", []) if each["in"] == "query"
    }
    typed = {key: int(value) if key == "limit" else value for key, value in params.items()}
    return check(spec, typed, {"properties": query})


def check_reply(spec, route, status, reply):
    responses = operation(spec, route)["responses"]
    response = responses.get(str(status)) or responses[f"{status // 100}XX"]
    if "$ref" in response:
        response = spec["components"]["responses"][response["$ref"].rpartition("/")[2]]
    if status == 204:
        assert reply == b""
    else:
        check(spec, reply, response["content"]["application/json"]["schema"])


def test_the_checks_can_fail(spec):
    route = "POST /channels/{channel_id}/messages"
    check_request(spec, route, {"content": "hi"})
    for params in ({"nonce": "n" * 26}, {"contents": "hi"}, {"components": [{"type": 1, "components": []}]}):
        with pytest.raises(jsonschema.ValidationError):
            check_request(spec, route, params)
    with pytest.raises(jsonschema.ValidationError):
        check_reply(spec, route, 200, {"id": "1"})


def test_the_tour_takes_every_route_of_the_fake_and_all_are_real(spec, calls):
    assert {call.route: operation(spec, call.route)["operationId"] for call in calls} == ROUTES


def test_the_bridges_requests(spec, calls):
    for route, params, *_ in calls:
        check_request(spec, route, params)


def test_the_fakes_replies(spec, calls):
    for route, _, status, reply in calls:
        check_reply(spec, route, status, reply)
    limit = FakeDiscord.refusal(FakeDiscord, Fault.RATE_LIMIT)
    check_reply(spec, "POST /channels/{channel_id}/messages", limit.status, limit.body)
