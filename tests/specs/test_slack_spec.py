"""Holds the Slack bridge's requests, the fake's replies and the app's scopes to Slack's method reference."""

import inspect
import json
import re

import jsonschema
import pytest

from tests.fakes import slack as fake
from tests.support.bridge_process import BridgeProcess
from tests.support.bridge_tour import tour

METHODS = {
    name[4:].replace("_", "."): method for name, method in vars(fake.FakeSlack).items() if name[:4] == "api_"
}
IN_A_FORM = {"boolean": {"0": False, "1": True}.get, "integer": int, "number": float, "array": json.loads}


@pytest.fixture(scope="module")
def spec(load_spec):
    return load_spec("slack-methods.json")


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    home = tmp_path_factory.mktemp("slack")
    with fake.FakeSlack() as slack, BridgeProcess.bundled("slack", home, slack.env()) as bridge:
        slack.page_size = 2
        tour(slack, bridge, home)
        return list(slack.calls)


def check_request(spec, method, params, is_json):
    schema = spec[method]["args"] | {"additionalProperties": False}
    assert spec[method].get("json_input_supported") or not is_json
    if is_json:  # The reference gives these as they stand in a form. In JSON they need no second encoding.
        params = params | {key: json.dumps(params[key]) for key in params.keys() & {"blocks", "metadata"}}
    else:
        types = {key: schema["properties"].get(key, {}).get("type") for key in params}
        params = {key: IN_A_FORM.get(types[key], str)(value) for key, value in params.items()}
    jsonschema.Draft202012Validator(schema).validate(params | {"token": "in the header"})


def check_reply(spec, method, reply):
    # Named shapes such as `conversation` are not in the file. They match anything, which breaks `oneOf`.
    schema = json.loads(json.dumps(spec[method]["output"] or {}).replace('"oneOf"', '"anyOf"'))
    jsonschema.Draft202012Validator(schema).validate(reply)


def test_the_checks_can_fail(spec):
    check_request(spec, "chat.delete", {"channel": "C1", "ts": "1.2"}, True)
    for params in (
        {"channel": "C1"},
        {"channel": "C1", "ts": 1.2},
        {"channel": "C1", "ts": "1.2", "colour": 1},
    ):
        with pytest.raises(jsonschema.ValidationError):
            check_request(spec, "chat.delete", params, True)
    with pytest.raises(jsonschema.ValidationError):
        check_reply(spec, "chat.delete", {"ok": True})


def test_the_tour_uses_every_method_of_the_fake(calls):
    assert {call.method for call in calls} == METHODS.keys()


def test_the_bridges_requests(spec, calls):
    for method, params, is_json, _ in calls:
        check_request(spec, method, params, is_json)


def test_the_fakes_replies(spec, calls):
    for method, *_, reply in calls:
        if reply["ok"]:
            check_reply(spec, method, reply)
        else:
            assert reply["error"] in spec[method]["errors"]


@pytest.mark.parametrize("method", METHODS)
def test_the_fake_knows_only_real_parameters_errors_and_scopes(spec, method):
    assert set(inspect.getfullargspec(METHODS[method]).args[1:]) <= spec[method]["args"]["properties"].keys()
    errors = re.findall(r'(?:_require|_find)\(.*, "(\w+)"\)', inspect.getsource(METHODS[method]))
    assert set(errors) <= spec[method]["errors"].keys()
    scopes = spec[method]["scope"].get("bot", [])
    assert fake.SCOPES[method].format("im") in scopes if scopes else method not in fake.SCOPES


def test_the_app_asks_for_no_scope_that_it_does_not_use():
    used = {scope.format(kind) for scope in fake.SCOPES.values() for kind in ("im", "channels", "groups")}
    assert set(fake.APP["oauth_config"]["scopes"]["bot"]) == used | {"commands"}
