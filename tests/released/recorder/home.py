"""Drives the released gateway into every stored state, kills it, and dumps its home.

Each feature has a chat or a persona of its own, so that tests can share one gateway in any order.
"""

import itertools
import json
import socket

from tests.released import snapshot
from tests.released.recorder.dump import dump_database, dump_files, format_json
from tests.released.snapshot import DAY, START_TIME, call_verb, send_mention, set_time, wait_for_turn
from tests.support.gateway import Gateway, eventually

SETTINGS = """\
agent = "acp:fake-agent"
cwd = "work"
model = "small"
approvals = "edits"
tools = "all"
save = true
transcribe = "cat {}"
publish = ["chat:listed"]

[folders]
work = "../work"
other = "../other"

[channels.chat]
persona = "main"
chats = { bound = "gpu/trainer" }
guests = ["8"]
wakes = true
guest_persona = "helpdesk"
approve_replies = true

[rooms]
status = "chat:mirror"

[projects.gpu]
at = "wire:gpu"
authority = "guest"
personas = ["helpdesk"]
rooms = ["#results"]
read = ["#results"]
approve_replies = true

[limits]
turns = 32
processes = 16
queue = 1000
file_megabytes = 10
idle_minutes = 20
question_minutes = 40
silence_minutes = 20
keep_days = 31
hops = 13
agent_turns_per_minute = 100
guest_turns_per_hour = 100
"""
PERSONAS = {
    "lead": "agent: acp:fake-agent --lead\ncwd: other\napprovals: auto\ntools: all\nenv:\n  REGION: west",
    "developer": "role: developer",
    "reviewer": "role: reviewer",
    "writer": "role: author",
    "coder": "agent: pi:fake-pi\ncwd: other",
    "helpdesk": "cwd: ../../../guests",
    "intern": "approvals: ask",
}
WORKFLOWS = {
    "digest": ("cron: 0 9 * * *\ntimezone: UTC\nreport_to: chat:digest", "Write the digest."),
    "delegate": ("persona: lead\nreport_to: chat:reports", "Delegate, and hold on."),
    "misaddressed": ("report_to: '@absent'", "Report to a persona that does not exist."),
    "slow": ("timeout: 2s", "Exceed the timeout: hold on."),
}
LONG_TEXT = "\n\n".join(f"Paragraph {index:02} of a long answer, which has twelve." for index in range(1, 13))
RATE_LIMITED = {"ok": False, "kind": "rate_limited", "error": "slow down", "retry_after": 3600}


class HomeRecorder:
    def __init__(self, gateway):
        self.gateway, self.agent, self.root = gateway, gateway.agent, gateway.home.parent
        self.bridges = snapshot.install_fakes(gateway)
        self.chat, self.html, self.wire = (self.bridges[name] for name in ("chat", "html", "wire"))
        for fake in (self.agent, *self.bridges.values()):
            fake._ids = itertools.count(1001)  # A test's fakes count from 1, and must not repeat these ids.
        self.observed = {"questions": {}}
        """What the other side saw: questions with their buttons, ids and addresses."""

    def record_states(self):
        self.write_configuration()
        set_time(self.gateway, START_TIME - 40 * DAY)
        self.gateway.start()
        send_mention(self.chat, "expired", "Older than keep_days")
        self.chat.expect("echo: Older")
        self.gateway.stop()

        set_time(self.gateway, START_TIME)
        self.gateway.start()
        self.chat.expect("Write the digest", "digest")
        eventually(lambda: self.gateway.query("SELECT 1 FROM facts WHERE topic='pruned'"))
        self.record_conversations()
        self.record_crew()
        self.record_projects()
        self.record_offers()
        self.record_approvals()
        self.record_inbox()
        self.record_outbox()
        self.record_crash()

    def write_channel(self, name, **manifest):
        manifest = {"command": [f"fake-{name}"], "owner": "7"} | manifest
        self.gateway.write(f"channels/{name}/channel.json", json.dumps(manifest))

    def write_definition(self, kind, name, front_matter, body):
        self.gateway.write(f"{kind}s/{name}/{kind.upper()}.md", f"---\n{front_matter}\n---\n{body}\n")

    def write_configuration(self):
        for name in ("work", "other", "guests", "project/.tieline/personas/tester"):
            (self.root / name).mkdir(parents=True, exist_ok=True)
            (self.root / name / "notes.txt").write_text("Notes.\n")
        (self.root / "project/.tieline/personas/tester/PERSONA.md").write_text("You test.\n")
        self.gateway.write("tieline.toml", SETTINGS)
        self.gateway.write(".env", "CHAT_ACCOUNT=bot\nRETIRED_ACCOUNT=retired\nSHARED_SETTING=visible\n")
        self.gateway.write("channels/chat/bridge.sh", "exec fake-chat\n")
        features = {"buttons": True, "can_edit": True, "edit_interval": 0.05}
        self.write_channel("chat", command=["sh", "bridge.sh"], requires_env=["CHAT_ACCOUNT"], **features)
        self.write_channel("html", format="html", max_message_len=80)
        self.write_channel("wire")
        self.write_channel("retired", requires_env=["RETIRED_ACCOUNT"], enabled=False)
        for name, front_matter in PERSONAS.items():
            self.write_definition("persona", name, front_matter, f"You are the {name}.")
        for name, (front_matter, body) in WORKFLOWS.items():
            self.write_definition("workflow", name, front_matter, body)

    def save_question(self, name, text, chat):
        post = self.chat.expect(text, chat)
        self.observed["questions"][name] = {key: post[key] for key in ("chat", "msg_id", "options")}
        self.gateway.wait_until_delivered()
        return post

    def start_turn(self, chat, text):
        """Start a turn that stays open, although a test's agent will answer the same prompt at once."""
        self.agent.holds_all = True
        send_mention(self.chat, chat, text)
        turn = wait_for_turn(self.agent, text)
        self.agent.holds_all = False
        return turn

    def receive_remote_message(self, **message):
        self.wire.say(json.dumps(message), chat="gpu", sender="gpu")

    def wait_for_remote_message(self, text):
        return json.loads(self.wire.expect_op("send", text)["text"])

    def record_conversations(self):
        (self.gateway.home / "channels/retired/channel.json").unlink()
        (self.gateway.home / "channels/retired").rmdir()
        self.chat.ask("/agent writer", "A new session")
        self.chat.ask("/agent acp:fake-agent --chosen", "A new session")
        self.chat.ask("/cwd other", "other")
        self.chat.ask("/mode auto", "nothing needs approval")
        for name, token_count in (("bookmarked", 100), ("current", 200)):
            self.chat.ask("/new", "ew session")
            self.chat.ask("/model large", "The model is now")
            self.chat.say(f"The {name} session: hold on")
            turn = wait_for_turn(self.agent, f"The {name} session")
            turn.update("usage_update", used=500, size=9000, cost={"amount": 1.25, "currency": "EUR"})
            turn.end(f"Answered in {name}.", usage={"inputTokens": token_count, "outputTokens": 30})
            self.chat.expect(f"Answered in {name}.")
            self.observed[f"{name}_session"] = turn.session
            if name == "bookmarked":
                call_verb(self.gateway, "sessions_capture", name="before", role="author")
        send_mention(
            self.chat, "engaged", "Join this thread", thread="t1", msg_id="joined", sent_at=START_TIME
        )
        self.chat.expect("echo: Join this thread")

    def record_crew(self):
        gateway = self.gateway
        call_verb(gateway, "trust", dir=str(self.root / "project"))
        answer = gateway.call("ask", address="@coder", text="Ask for trust")
        self.chat.click(self.chat.expect("Trust", "42"), "Trust it")
        assert answer().ok
        post = call_verb(gateway, "send", address="#status", text="A post.", tags="release", id="room-id")
        call_verb(gateway, "send", address="#status", text="A reply.", thread=post["thread"])
        self.observed["room_post"] = post
        self.observed["published"] = call_verb(
            gateway, "send", address="chat:once", text="Once.", id="chat-id"
        )
        assert not gateway.call("workflows_run", name="misaddressed", wait=True)().ok

    def record_projects(self):
        listing = self.gateway.call("projects")
        card = {"authority": "owner", "personas": ["trainer"], "rooms": ["#jobs"], "read": ["#logs"]}
        hello = self.wait_for_remote_message('"hello"')
        self.receive_remote_message(kind="answer", id="card", reply_to=hello["id"], data=card)
        assert listing().data[0]["state"] == "online"
        call_verb(self.gateway, "send", address="@gpu/trainer", text="Train the model")
        self.observed["script_task"] = self.wait_for_remote_message("Train the model")
        send_mention(self.chat, "bound", "Typed in a bound chat", msg_id="typed")
        typed = self.observed["typed"] = self.wait_for_remote_message("Typed in a bound chat")
        self.receive_remote_message(
            kind="shown", id="last-shown", chat=typed["chat"], op="send", text="Shown"
        )
        self.chat.expect("Shown", "bound")
        self.observed["received_post"] = {
            "kind": "post",
            "id": "result",
            "room": "#results",
            "text": "Loss 1",
        }
        self.receive_remote_message(**self.observed["received_post"])
        for name in ("send", "discard"):
            self.receive_remote_message(kind="task", id=f"task-{name}", to="helpdesk", text="Question")
            self.save_question(f"project_reply_{name}", "would reply to", "42")

    def record_offers(self):
        self.agent.holds_all = True
        self.chat.say("A guest's question", chat="guest", sender="8")
        turn = self.agent.wait_for(lambda: [turn for turn in self.agent.turns if not turn.ended])[0]
        self.agent.holds_all = False
        file = str(self.root / "guests/notes.txt")
        call_verb(self.gateway, "send", turn, address="here", text="A reply for the guest.", file=file)
        turn.end("NO_REPLY")
        self.save_question("guest_reply", "A reply for the guest.", "42")
        send_mention(self.chat, "stale", "A two-day-old request", sent_at=START_TIME - 2 * DAY)
        self.save_question("stale", "more than a day", "stale")
        send_mention(self.chat, "menu", "/mode")
        self.save_question("menu", "Which one?", "menu")
        self.start_turn("continue", "Interrupted after a tool call").tool("make")
        eventually(lambda: self.gateway.query("SELECT 1 FROM inbox WHERE state='running' AND acted"))
        self.gateway.restart()
        self.save_question("continue", "cut short", "continue")

    def record_approvals(self):
        """The turn that starts here runs until the crash, so each later change needs approval."""
        self.start_turn("queue", "Running at the crash")
        self.write_channel("proposed")
        self.save_question("channel", "channel proposed was added", "42")
        self.write_channel("declined")
        self.chat.click(self.save_question("declined", "channel declined was added", "42"), "Not now")
        self.gateway.write("tieline.toml", SETTINGS.replace('"chat:listed"', '"chat:listed", "chat:added"'))
        self.save_question("settings", "tieline.toml was changed", "42")
        self.write_definition("persona", "intern", "approvals: auto", "You are the intern.")
        call_verb(self.gateway, "personas_list")
        self.save_question("persona", "The persona `intern`", "42")
        self.write_definition("workflow", "added", "report_to: chat:added-workflow", "An agent wrote this.")
        call_verb(self.gateway, "workflows_list")
        self.save_question("workflow", "The workflow `added`", "42")

    def record_inbox(self):
        gateway, chat = self.gateway, self.chat
        gateway.write("downloads/chat/0123456789ab/stored", "An attachment.\n")
        files = [
            {"name": "report.txt", "mime": "text/x-report", "path": "0123456789ab/stored"},
            {"name": "remote.txt", "ref": "file-ref"},
            {"name": "huge.bin", "error": "It is too large"},
        ]
        context = [{"sender": "Sam", "text": "A quoted line"}]
        send_mention(chat, "queue", "With attachments", msg_id="attachments", context=context, files=files)
        for text in ("First of an album", "Second of an album"):
            send_mention(chat, "queue", text, album="album-1")
        send_mention(chat, "queue", "With a timestamp", sent_at=START_TIME)
        send_mention(chat, "queue", "With hops: hold on", hops=3)

        turn = self.start_turn("acted", "Running a tool at the crash")
        turn.tool("make")
        turn.request_permission("make install")
        self.save_question("permission", "make install", "acted")
        status = chat.wait_for(lambda: [p for p in chat.posts if p.get("status") and p["chat"] == "acted"])
        self.observed["status_msg_id"] = status[0]["msg_id"]

        self.agent.holds_all, turn_count = True, len(self.agent.turns)
        chat.say("A guest's request", chat="guest-queue", sender="8")
        chat.say("An alert", chat="guest-queue", sender="", wake=True)
        self.agent.wait_for(lambda: len(self.agent.turns) > turn_count)
        call_verb(gateway, "send", address="@developer", text="Stopped before the crash")
        self.stopped_turn = wait_for_turn(self.agent, "Stopped before the crash")
        self.agent.holds_all = False
        call_verb(gateway, "send", address="@developer", text="/status is a prompt here")

        call_verb(gateway, "workflows_run", name="delegate")
        turn = wait_for_turn(self.agent, "Delegate, and")
        call_verb(gateway, "send", turn, address="@reviewer", text="Review this: hold on")
        call_verb(gateway, "send", turn, address="@gpu/trainer", text="Evaluate the model")
        self.observed["agent_task"] = self.wait_for_remote_message("Evaluate the model")
        turn.end("NO_REPLY")

        turn = self.start_turn("delegator", "Delegate from a chat")
        call_verb(gateway, "send", turn, address="@reviewer", text="Review that too")
        gateway.call("ask", turn, address="@developer", text="A queued question", timeout=0.01)()
        # With `confirms`, the answer stays on disk until the caller sends one more byte.
        arguments = {"address": "@lead", "text": "An answer in transit"}
        self.unconfirmed = socket.socket(socket.AF_UNIX)
        self.unconfirmed.connect(str(gateway.home / "gateway.sock"))
        request = {"verb": "ask", "args": arguments, "token": turn.token, "confirms": True}
        self.unconfirmed.sendall(json.dumps(request).encode() + b"\n")
        assert json.loads(self.unconfirmed.recv(1 << 16))["ok"]
        self.observed["delegator_address"] = f"@main~{turn.token.partition('.')[0]}"
        turn.end("Delegated.")
        chat.expect("Delegated.")
        gateway.wait_until_delivered()

    def record_outbox(self):
        def respond_to_op(op):
            if op["op"] not in ("send", "ask", "send_file"):
                return None
            match op["chat"]:
                case "42" | "pending" | "formatted":
                    return RATE_LIMITED
                case "long":
                    return RATE_LIMITED if op["op"] == "send_file" else None
                case "reworded":
                    return RATE_LIMITED if op["plain"] else {"ok": False, "kind": "markup", "error": "markup"}
                case "failed":
                    return {"ok": False, "kind": "refused", "error": "no such chat"}
                case "unknown":
                    return {"ok": False, "kind": "unknown", "error": "timeout"}
                case "repeated" if "Possible repeat" not in op["text"]:
                    return {"ok": False, "kind": "unknown", "error": "timeout"}
                case "sending" | "repeated":
                    return False
            return None

        def send(address, text, **arguments):
            self.gateway.call("send", address=address, text=text, timeout=0, **arguments)()

        self.chat.respond = self.html.respond = respond_to_op
        send("chat:failed", "Refused.", id="failed-id")
        eventually(lambda: self.gateway.query("SELECT 1 FROM outbox WHERE state='failed'"))
        send("chat:unknown", "Unconfirmed.", id="unknown-id")
        send("chat:sending", "In flight.")
        send("chat:repeated", "Repeated once.")
        send("chat:reworded", "**Plain** text.")
        send("html:formatted", "# Title\n\n- a\n\n  ```sh\n  b\n  ```")
        send("html:formatted", "|h|\n|-|\n|c|")
        send("html:long", LONG_TEXT)
        send("chat:pending", "Not sent yet.", file=str(self.root / "work/notes.txt"))
        send_mention(self.chat, "pending", "/mode", msg_id="pending-menu")
        for bridge, text in ((self.chat, "In flight."), (self.chat, "Possible repeat")):
            bridge.expect_op("send", text)
        self.html.expect_op("send_file")
        eventually(lambda: self.gateway.query("SELECT 1 FROM outbox WHERE state='unknown'"))
        self.chat.wait_for(lambda: [op for op in self.chat.ops("send") if op["plain"]])
        self.observed["pending_key"] = self.chat.expect_op("send", "Not sent yet.")["key"]

    def record_crash(self):
        self.chat.write({"event": "health", "state": "failed", "detail": "The token was revoked."})
        self.gateway.wait_for_log("The token was revoked.")
        self.wire.emit("gap", detail="A notice with no chat to go to.")
        # The turn of `slow` has 2 s to run, and a cancelled one 5 s, so these come last.
        self.stopped_turn.ended = True  # The fake agent then ignores `session/cancel`.
        call_verb(self.gateway, "send", address="@developer", text="Sent ahead", mode="interrupt")
        call_verb(self.gateway, "workflows_run", name="slow")
        wait_for_turn(self.agent, "Exceed the timeout")
        self.gateway.kill()
        self.unconfirmed.close()
        self.write_channel("unseen")  # As an agent's last write before the crash.


def record_home(root, output_directory):
    with Gateway(root) as gateway:
        recorder = HomeRecorder(gateway)
        recorder.record_states()
        assert "Traceback" not in gateway.output
    paths = [
        path for name in ("home", "work", "other", "guests", "project") for path in root.glob(f"{name}/**")
    ]
    excluded = ("state.db", "lock")
    paths = [
        path for path in paths if path.name not in excluded and not path.is_relative_to(root / "home/logs")
    ]
    state = dump_database(gateway.home / "state.db")
    code_digest = snapshot.compute_code_digest(gateway)
    assert state.count(code_digest) == 1
    outputs = {
        "state.sql": state.replace(code_digest, snapshot.CODE_DIGEST_PLACEHOLDER),
        "files.json": format_json(dump_files(root, paths)),
        "observed.json": format_json(recorder.observed),
    }
    output_directory.mkdir(exist_ok=True)
    for name, text in outputs.items():
        (output_directory / name).write_text(text.replace(str(root), snapshot.ROOT_PLACEHOLDER))
