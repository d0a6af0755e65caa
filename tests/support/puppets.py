"""A bridge and an ACP agent that a test plays by hand, on the far side of real child processes."""

import contextlib
import itertools
import json
import os
import socket
import sys
import threading
from pathlib import Path

PATIENCE = float(os.environ.get("TEST_PATIENCE", 45))  # Seconds. Only a failing test waits this long.
RELAY = Path(__file__).with_name("relay.py")


class Puppet:
    def __init__(self):
        self.changed = threading.Condition()
        self.heard = []
        self.launches = []  # The pid and env of each process, oldest first.
        self._connection, self._writing = None, threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.command = [sys.executable, "-IS", str(RELAY), str(self._listener.getsockname()[1])]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def write(self, line, connection=None):
        data = line if isinstance(line, bytes) else json.dumps(line).encode() + b"\n"
        with contextlib.suppress(OSError), self._writing:  # A response may not land within a long line.
            (connection or self._connection).sendall(data)

    def die(self):
        self._connection.shutdown(socket.SHUT_RDWR)

    def wait_for(self, condition):
        with self.changed:
            result = self.changed.wait_for(condition, PATIENCE)
        assert result, "Waited in vain, having heard:\n" + "\n".join(
            str(line)[:300] for line in self.heard[-30:]
        )
        return result

    def greet(self):
        pass

    def hear(self, line, connection):
        raise NotImplementedError

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._read, args=self._listener.accept()[:1], daemon=True).start()

    def _read(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError, ValueError), connection, connection.makefile("rb") as lines:
            launch = json.loads(lines.readline())
            with self.changed:
                self._connection = connection
                self.launches.append(launch)
                self.greet()
                self.changed.notify_all()
            for line in map(json.loads, lines):
                with self.changed:
                    self.heard.append(line)
                    self.hear(line, connection)
                    self.changed.notify_all()


class PuppetBridge(Puppet):
    """Accepts every op, unless `respond(op)` returns another response, or False for none."""

    OWNER = "7"

    def __init__(self, **ready):
        super().__init__()
        self.ready = ready
        self.respond = lambda op: None
        self.posts = []  # Each message that was accepted, with its `msg_id`.
        self._ids = itertools.count(1)
        self._expected = set()

    def greet(self):
        self.write({"event": "ready", **self.ready})

    def hear(self, line, connection):
        if "id" not in line or (response := self.respond(line)) is False:
            return
        if response is None:
            response = {"ok": True}
            if line["op"] in ("send", "ask", "send_file"):
                response["msg_id"] = f"bot-{len(self.posts)}"
                self.posts.append(line | response)
        self.write({"id": line["id"], **response}, connection)

    def ops(self, name):
        return [line for line in self.heard if line["op"] == name]

    def texts(self, chat=None):
        """Of all that was posted, but for the live status."""
        posts = (post for post in self.posts if not post.get("status") and chat in (None, post["chat"]))
        return [post["text"] for post in posts if "text" in post]

    def emit(self, event, **fields):
        """Send an event, and wait for its ack."""
        token = f"ack-{next(self._ids)}"
        self.write({"event": event, "ack": token, **fields})
        self.wait_for(lambda: {"op": "ack", "ack": token} in self.heard)

    def say(self, text, **fields):
        message = {"chat": "42", "sender": self.OWNER, "msg_id": f"m{next(self._ids)}", "text": text} | fields
        self.emit("message", **message)
        return message

    def click(self, post, label, **fields):
        (value,) = (option["value"] for option in post["options"] if option["label"] == label)
        return self.say(value, **{"chat": post["chat"], "thread": post.get("thread"), "click": True} | fields)

    def expect(self, text, chat=None):
        """The first post with this text, not a status, that no earlier `expect` has returned."""

        def found():
            for number, post in enumerate(self.posts):
                is_fresh = number not in self._expected and not post.get("status")
                if is_fresh and text in post.get("text", post.get("path")) and chat in (None, post["chat"]):
                    self._expected.add(number)
                    return post
            return None

        return self.wait_for(found)

    def expect_op(self, name, text=""):
        return self.wait_for(lambda: [op for op in self.ops(name) if text in op.get("text", "")])[0]

    def ask(self, text, expected, **fields):
        return self.expect(expected, self.say(text, **fields)["chat"])

    def sync(self, chat="42", **fields):
        """A round trip, after which whatever was going to be said in this chat has been."""
        self.ask("/whoami", "You are the owner", chat=chat, **fields)["status"] = True  # Not one of `texts`.


class PuppetAgent(Puppet):
    """Answers "echo: PROMPT", but leaves a prompt that holds the word "hold" to the test."""

    def __init__(self):
        super().__init__()
        self.capabilities = {"loadSession": True}
        self.session_fields = {}
        self.respond = lambda line: None
        self.turns = []
        self.holds_all = False
        self.sessions = {}  # What each was opened with.
        self._ids = itertools.count(1)
        self._taken = 0

    @property
    def prompts(self):
        return [turn.text for turn in self.turns]

    def calls(self, method):
        return [line["params"] for line in self.heard if line.get("method") == method]

    def held(self):
        """The next turn that is the test's to play."""
        self._taken += 1
        return self.wait_for(lambda: [turn for turn in self.turns if turn.is_held][self._taken - 1 :])[0]

    def hear(self, line, connection):
        method, params = line.get("method"), line.get("params")
        if method == "session/prompt":
            self.turns.append(turn := PuppetTurn(self, line, connection))
            if not turn.is_held:
                turn.end(f"echo: {turn.text}")
        elif method == "session/cancel":
            for turn in self.turns:
                if turn.session == params["sessionId"] and not turn.ended:
                    turn.end(reason="cancelled")
        elif method and "id" in line:
            result = {
                "initialize": {"protocolVersion": 1, "agentCapabilities": self.capabilities},
                "session/new": {"sessionId": f"s{next(self._ids)}", **self.session_fields},
                "session/load": self.session_fields,
            }.get(method, {})
            if method in ("session/new", "session/load"):
                self.sessions[(params | result)["sessionId"]] = params
            self.write(
                {"jsonrpc": "2.0", "id": line["id"], **(self.respond(line) or {"result": result})}, connection
            )


class PuppetTurn:
    def __init__(self, agent, line, connection):
        self._agent, self._id, self._connection = agent, line["id"], connection
        self.session, self.blocks = line["params"]["sessionId"], line["params"]["prompt"]
        self.text = "\n".join(block["text"] for block in self.blocks if block["type"] == "text")
        self.is_held, self.ended = agent.holds_all or "hold" in self.text.split(), False

    @property
    def token(self):
        """What the session's MCP server was given, with which its tools act."""
        (server,) = self._agent.sessions[self.session]["mcpServers"]
        return next(each["value"] for each in server["env"] if each["name"] == "TIELINE_TOKEN")

    def update(self, kind, /, **fields):
        params = {"sessionId": self.session, "update": {"sessionUpdate": kind, **fields}}
        self._write(method="session/update", params=params)

    def say(self, text):
        self.update("agent_message_chunk", content={"type": "text", "text": text})

    def tool(self, command, tool_id="t1"):
        self.update(
            "tool_call", toolCallId=tool_id, title=command, kind="execute", rawInput={"command": command}
        )

    def tool_done(self, tool_id="t1"):
        self.update("tool_call_update", toolCallId=tool_id, status="completed")

    def request_permission(self, command="rm -rf build", options=None, **tool):
        """Returns a function that waits for the chosen option's id."""
        number = f"q{next(self._agent._ids)}"
        call = {"toolCallId": number, "title": command, "kind": "execute", "rawInput": {"command": command}}
        options = options or [
            {"optionId": "always", "name": "Always allow", "kind": "allow_always"},
            {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
            {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
        ]
        params = {"sessionId": self.session, "toolCall": call | tool, "options": options}
        self._write(id=number, method="session/request_permission", params=params)

        def outcome():
            (line,) = self._agent.wait_for(
                lambda: [line for line in self._agent.heard if line.get("id") == number]
            )
            return line["result"]["outcome"].get("optionId", "cancelled")

        return outcome

    def end(self, text="", reason="end_turn", **result):
        if text:
            self.say(text)
        self.ended = True
        self._write(id=self._id, result={"stopReason": reason, **result})

    def _write(self, **line):
        self._agent.write({"jsonrpc": "2.0", **line}, self._connection)
