"""Holds the GitHub and Linear bridges, and their fakes, to what those platforms publish."""

import json
import os
import re
import tarfile
from urllib.parse import parse_qsl, urlsplit

import graphql
import jsonschema
import pytest

from tests.fakes import linear
from tests.fakes.github import FakeGitHub
from tests.real.agents import node_bin
from tests.real.cache import install_once
from tests.support.bridge_process import BridgeProcess

TIMELINE_SCHEMAS = {
    "commented": "timeline-comment-event",
    "reviewed": "timeline-reviewed-event",
    "assigned": "timeline-assigned-issue-event",
    "review_requested": "review-requested-issue-event",
    "closed": "state-change-issue-event",
}


def file_in(package, pattern):
    """The text of the largest matching file in an npm package."""
    env = os.environ | {"PATH": f"{node_bin()}:{os.environ['PATH']}"}
    [archive] = install_once(f"specs/{package.replace('/', '-')}", ["npm", "pack", package], env).glob(
        "*.tgz"
    )
    with tarfile.open(archive) as tar:
        members = [member for member in tar if re.search(pattern, member.name)]
        return tar.extractfile(max(members, key=lambda member: member.size)).read().decode()


class OpenApi:
    def __init__(self, spec):
        self._spec = spec

    def resolve(self, node):
        while "$ref" in node:
            _, _, kind, name = node["$ref"].split("/")
            node = self._spec["components"][kind][name]
        return node

    def operation(self, request):
        [found] = [
            methods[request.method.lower()]
            for path, methods in self._spec["paths"].items()
            if re.fullmatch(
                re.sub(r"{\w+}", "[^/]+", re.sub(r"{\w+_(number|id)}", "[0-9]+", path)), request.path
            )
        ]
        return found

    def check(self, value, schema):
        """Each field that is there must be specified. The fake leaves out those that nothing reads."""
        schema = self.resolve(schema)
        if schema.get("title") == "Timeline Event":
            self.check(value, {"$ref": f"#/components/schemas/{TIMELINE_SCHEMAS[value['event']]}"})
        elif isinstance(value, dict):
            for name, field in value.items():
                self.check(field, schema["properties"][name])
        elif isinstance(value, list):
            for item in value:
                self.check(item, schema["items"])
        elif value is None:
            assert schema.get("nullable")
        else:
            jsonschema.validate(value, {key: schema[key] for key in ("type", "enum") if key in schema})


@pytest.fixture(scope="module")
def github_calls(tmp_path_factory):
    home = tmp_path_factory.mktemp("github")
    with FakeGitHub() as github, BridgeProcess.bundled("github", home, github.env()) as bridge:
        bridge.event("ready")
        place = github.new_thread(pull=True)
        for kind in ("assigned", "review_requested", "closed"):
            github.happen(place, kind)
        github.review(place, "Fine.", "But this.")
        github.say("hello", place=place, mention=True)
        bridge.do("send", bridge.event("message", text="hello"), text="Hi", key="k")
        github.wait_for(lambda: not github.is_unread(place))
        return [call for call in github.calls if call[0].path != "/graphql"]


def test_github_requests_and_replies_fit_its_openapi_description(github_calls):
    api = OpenApi(json.loads(file_in("@octokit/openapi@24.0.0", r"/api\.github\.com\.json$")))
    used = set()
    for request, response in github_calls:
        operation = api.operation(request)
        used.add(operation["operationId"])
        parameters = {api.resolve(each)["name"] for each in operation.get("parameters", ())}
        assert dict(parse_qsl(urlsplit(request.target).query)).keys() <= parameters
        if request.body:
            api.check(
                json.loads(request.body), operation["requestBody"]["content"]["application/json"]["schema"]
            )
        reply = api.resolve(operation["responses"][str(response.status)])
        if response.body:
            schema = reply["content"]["application/json"]["schema"]
            api.check(response.body, schema.get("oneOf", [schema])[0])
    assert len(used) == len(FakeGitHub.routes) - 1


@pytest.fixture(scope="module")
def linear_types():
    """Each of the SDK's types, by its name in lower case, with its fields' declarations."""
    text = re.sub(r"/\*\*.*?\*/", "", file_in("@linear/sdk@104.2.0", r"\.d\.mts$"), flags=re.DOTALL)
    types = re.findall(r"^type (\w+)(?:\$1)? = [\w$ &]*{(.*?)^};", text, re.DOTALL | re.MULTILINE)
    return {
        name.lower(): {
            field: kind.replace("$1", "").lower() for field, kind in re.findall(r"(\w+)\??: (.*);", body)
        }
        for name, body in types
    }


def as_declared(kind, is_required=False):
    """A GraphQL type, as the SDK's generator writes it."""
    if isinstance(kind, graphql.GraphQLNonNull):
        return as_declared(kind.of_type, True)
    if isinstance(kind, graphql.GraphQLList):
        text = f"array<{as_declared(kind.of_type)}>"
    else:
        text = f'scalars["{kind.name}"]' if graphql.is_scalar_type(kind) else kind.name
    return (text if is_required else f"maybe<{text}>").lower()


def test_the_linear_fakes_schema_is_part_of_linears(linear_types):
    checked = 0
    for name, kind in linear.schema().type_map.items():
        for field_name, field in ({} if name.startswith("__") else getattr(kind, "fields", {})).items():
            expected = {(name, field_name): field.type}
            expected |= {
                (f"{name}{field_name}Args", key): arg.type for key, arg in getattr(field, "args", {}).items()
            }
            for (owner, key), value in expected.items():
                assert linear_types[owner.lower()][key].replace("inputmaybe", "maybe") == as_declared(
                    value
                ), (owner, key)
                checked += 1
    assert checked > 60


def test_the_linear_fakes_webhooks_have_linears_fields(linear_types):
    with linear.FakeLinear() as fake:
        event = fake.event_for(fake.say("hello", announce=False))
    assert {*event, "webhookTimestamp"} <= linear_types["entitywebhookpayload"].keys()
    assert event["data"].keys() <= linear_types["commentwebhookpayload"].keys()
    assert {"assigneeId", "description"} <= linear_types["issuewebhookpayload"].keys()
