"""What each bridge does before it is killed. The recorder runs this with the released bridge.

A test runs it with the current one, which brings the fake to the same state, and then swaps the data files.
"""

import json
import socket
import sys

import httpx

from tests.fakes.platform import Place
from tests.released.snapshot import START_TIME
from tests.support.bridge_process import BRIDGES, BridgeProcess
from tests.support.bridge_roll import fake_of, features_of
from tests.support.gateway import eventually, is_alive
from tests.support.puppets import PATIENCE

A2A_TOKEN = "t" * 32
POST_KEY = "released-key"
_FROZEN_CLOCK = """
import pathlib, time
time.time = lambda: float(pathlib.Path(__file__).with_name("now").read_text())
"""


class BridgeHarness:
    """Starts a bridge on a clock that moves only when told, so that ids made of timestamps are repeatable."""

    def __init__(self, name, root, bridges_directory=BRIDGES, python=sys.executable):
        self.name, self.root, self.data = name, root, root / "data"
        self._directory, self._python = bridges_directory / name, str(python)
        (root / "clock").mkdir(parents=True)
        (root / "clock/sitecustomize.py").write_text(_FROZEN_CLOCK)
        self._now = START_TIME
        self.advance_clock(0)

    def get_time(self):
        return self._now

    def advance_clock(self, seconds=10):
        self._now += seconds
        (draft := self.root / "clock/draft").write_text(str(self._now))
        draft.replace(self.root / "clock/now")

    def create_platform(self):
        """The bridge's fake, on the same clock."""
        harness = self

        class FrozenPlatform(fake_of(self.name)):
            def now(self):
                return harness.get_time()

        return FrozenPlatform()

    def start_bridge(self, env):
        env = env | {"PYTHONPATH": str(self.root / "clock")}
        return BridgeProcess([self._python, "bridge.py"], self._directory, self.root, env)


def play_platform_history(harness, platform):
    """Returns the posts, the event of the thread, and the ids that may differ from one run to the next."""
    features, posts = features_of(harness.name), []

    def deliver_post(text, **options):
        harness.advance_clock()
        posts.append(platform.say(text, **options))
        return bridge.event("message", text=text)

    if "history" in features:
        platform.say("Before the first start")
    harness.advance_clock()
    with harness.start_bridge(platform.env()) as bridge:
        bridge.event("ready")
        event = deliver_post("From the owner")
        if "private" in features:
            deliver_post("From a stranger", sender=platform.stranger)
        if "groups" in features:
            place = Place("7", "First name", group=True) if harness.name == "zulip" else platform.new_thread()
            event = deliver_post("In a thread", place=place, mention=True)
        harness.advance_clock()
        if harness.name == "slack":
            (path := harness.root / "notes.txt").write_text("Notes.")
            file_id = bridge.do("send_file", event, path=str(path), caption="A file", key=POST_KEY)["msg_id"]
        if harness.name == "zulip":
            bridge.do("send", event, text="An answer", key=POST_KEY)
            platform.move(place, topic="Second name")
        deliver_post("The last acknowledged one", place=posts[0].place)
        bridge.acks = False  # Once the next one has come, the bridge has saved its cursor for those above.
        deliver_post("Not acknowledged", place=posts[0].place)
        if harness.name == "signal":  # Until signal-cli has confirmed it, the fake would send it again.
            platform.wait_for(lambda: not platform.queue)
    if harness.name == "signal":  # It outlives the bridge briefly, and would take the next message.
        eventually(lambda: not any(map(is_alive, platform.pids)))
    ids = [each for post in posts for each in (post.place.chat, post.id, str(post.raw.get("id")))]
    ids += [platform.bot, platform.http.url.removeprefix("http://")]
    return posts, event, [*ids, file_id] if harness.name == "slack" else ids


def build_a2a_env():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return {"A2A_TOKENS": f"boss:{A2A_TOKEN}", "A2A_OWNER_ID": "boss", "A2A_LISTEN": address}


def call_a2a(env, method, **parameters):
    headers = {"Authorization": f"Bearer {A2A_TOKEN}", "A2A-Version": "1.0"}
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
    url = f"http://{env['A2A_LISTEN']}/"
    return httpx.post(url, json=request, headers=headers, timeout=PATIENCE, trust_env=False).json()["result"]


def send_a2a_message(env, message_id):
    message = {"messageId": message_id, "role": "ROLE_USER", "parts": [{"text": f"Task {message_id}"}]}
    return call_a2a(env, "SendMessage", message=message, configuration={"returnImmediately": True})["task"]


def play_a2a_history(harness):
    """Returns the id of a completed task. The core has not acknowledged a second one."""
    with harness.start_bridge(env := build_a2a_env()) as bridge:
        bridge.event("ready")
        task = send_a2a_message(env, "completed")
        event = bridge.event("message")
        bridge.do("send", event, text="The answer", key="answer")
        bridge.do("turn", event, state="done")
        bridge.acks = False
        send_a2a_message(env, "unacknowledged")
        bridge.event("message", msg_id="unacknowledged")
    return task["id"]


def play_nats_history(harness, server):
    """Pass a stored and a live message each way. Returns what the server saw, and the bridge's events."""
    stored, live = '{"kind":"task","id":"1","to":"main","text":"Hi"}', '{"kind":"hello","id":"2"}'
    with harness.start_bridge(server.env) as bridge:
        bridge.event("ready")
        bridge.do("send", chat="laptop", text=stored, key="1")
        bridge.do("send", chat="laptop", text=live, status=True)
        server.wait_for(lambda: len(server.published) == 3)
        ack_subject = f"$JS.ACK.TIELINE.gpu.1.5.1.{START_TIME:.0f}000000000.0"
        server.deliver_message("_INBOX.gpu.mail", "tieline.mail.gpu.laptop", stored, ack_subject)
        server.wait_for(lambda: len(server.published) == 4)
        server.deliver_message("tieline.live.gpu.*", "tieline.live.gpu.laptop", live)
        bridge.event("message", text=live)
        path = harness.data / "cursor.json"
        eventually(lambda: path.exists() and harness.get_time() in json.loads(path.read_text()).values())
    events = [line for line in bridge.lines if line.get("event") in ("message", "gap")]
    return {"published": server.published, "events": events}
