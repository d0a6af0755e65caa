"""What `protocol/` publishes for those who write a channel."""

import json
import queue
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import jsonschema
import pytest

from tests.support.gateway import eventually
from tests.support.puppets import PATIENCE
from tieline.channels import manifest, scaffold
from tieline.channels.folder import BUNDLED

PROTOCOL = Path(__file__).parents[3] / "protocol"


def test_the_published_schema_is_that_of_the_types_and_fits_every_manifest():
    schema = json.loads((PROTOCOL / "channel.schema.json").read_text())
    assert schema == manifest.schema(), "Write json.dumps(manifest.schema(), indent=2) to that file."
    validator = jsonschema.Draft202012Validator(schema)
    for parent in (BUNDLED, PROTOCOL / "examples", scaffold.TEMPLATE):
        for path in parent.glob("**/channel.json"):
            validator.validate(json.loads(path.read_text()))
    assert validator.is_valid({"extends": "slack"})
    assert not validator.is_valid({"command": ["x"]})


def test_the_manual_covers_every_key():
    manual = (PROTOCOL.parent / "docs/channels.md").read_text()
    assert [key for key in manifest.Manifest.__struct_fields__ if f"`{key}`" not in manual] == []


def start(gateway, listing, name, program, **variables):
    if not (found := shutil.which(program)):
        pytest.skip(f"{program} is not installed")
    shutil.copytree(PROTOCOL / "examples" / name, gateway.home / "channels" / name)
    gateway.env |= variables | {"PATH": f"{Path(found).parent}:{gateway.env['PATH']}"}
    gateway.start()
    report = gateway.call("channels_check", name=name, listen=0, timeout=PATIENCE)()
    assert report.ok and "variables" not in report.text, report.text
    listing.wait_for(name, "running")


def test_shell(gateway, listing):
    start(gateway, listing, "shell", "jq", DROP_FOLDER=str(gateway.work))
    (gateway.work / "draft").write_text('-n "$(date)" \\n é')
    (gateway.work / "draft").rename(gateway.work / "-a note.txt")
    answers = gateway.work / "answers.log"
    eventually(lambda: answers.exists() and answers.read_text() == 'echo: -n "$(date)" \\n é\n')
    eventually(lambda: not list((gateway.work / ".taken").iterdir()))


def test_node(gateway, listing):
    answers = queue.SimpleQueue()

    class Replies(BaseHTTPRequestHandler):
        def do_POST(self):
            answers.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Replies) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        variables = {"HOOK_PORT": str(port), "HOOK_TOKEN": "hook-secret", "HOOK_OWNER_ID": "me"}
        reply_url = f"http://127.0.0.1:{server.server_port}"
        start(gateway, listing, "node", "node", HOOK_REPLY_URL=reply_url, **variables)
        message = {"chat": "c", "sender": "me", "text": "hi"}
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=PATIENCE) as client:
            assert client.post("/", json=message).status_code == 401
            assert client.post("/", json=message, headers={"Authorization": "Bearer hook-secret"}).is_success
        assert answers.get(timeout=PATIENCE) == {"chat": "c", "text": "echo: hi"}
