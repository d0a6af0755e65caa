"""The gateway's inbox, conversations, questions and outbox in one process, on a clock that a test moves.

The store is a real file. The platform and the agent are played in memory, and outlive each crash.
"""

import asyncio
import contextlib
import itertools
import time
from dataclasses import dataclass
from functools import partial
from unittest import mock

from tieline.agents.api import AgentDied, Choice, Question, Session, Text, Tool
from tieline.channels.channel import Channel
from tieline.channels.folder import Folder
from tieline.channels.manifest import Manifest
from tieline.channels.registry import Channels
from tieline.conversations.directory import Directory
from tieline.conversations.gate import Gate
from tieline.conversations.services import Services
from tieline.home import Home
from tieline.settings import Config, Options
from tieline.store import schema
from tieline.store.database import Database
from tieline_protocol.events import Message

CHOICES = [Choice("allow", "Allow", "allow_once"), Choice("reject", "Reject", "reject_once")]


@dataclass
class Post:
    chat: str
    text: str
    key: str
    at: float


@dataclass
class Run:
    number: int
    prompt: str
    orders: asyncio.Queue
    ended: bool = False


class Link:
    """Holds each op until the test says what becomes of it."""

    gone = False

    def __init__(self):
        self.open = []

    async def request(self, op):
        if op["op"] not in ("send", "find"):
            return {"ok": True}
        self.open.append(entry := (op, asyncio.get_running_loop().create_future()))
        try:
            return await entry[1]
        finally:
            self.open.remove(entry)

    def abort(self):
        pass


class Wire(Channel):
    def link(self, chat):
        return self.peer


class Agent(Session):
    id = "session"

    def __init__(self, world):
        self._world = world

    async def prompt(self, prompt, listener):
        world = self._world
        world.runs.append(run := Run(len(world.runs), prompt.text, asyncio.Queue()))
        try:
            while (order := await run.orders.get()) != "answer":
                if order == "die":
                    raise AgentDied("The agent died.")
                name = f"question {next(world.ids)}."
                listener.hear(Tool(name, name))
                if await listener.ask(Question(name, CHOICES, "other")) == "allow":
                    world.allowed.append((run, name))
            listener.hear(Text(f"answer {run.number} to {prompt.text.split()[-1]}"))
            return "done"
        finally:
            run.ended = True

    async def cancel(self):
        raise AssertionError("Nobody stops a turn here.")


class World:
    def __init__(self, root, ready):
        self.now, self.ids, self.ready = 1e9, itertools.count(1), ready
        self.said, self.unacked, self.posts, self.runs, self.allowed = [], [], [], [], []
        self._config = Config(Home(root), Options(agent="acp:agent", cwd=root))
        self._patch = mock.patch.object(time, "time", lambda: self.now)
        self._patch.start()
        self._boot()

    def close(self):
        self._die()
        self._patch.stop()

    def crash(self):
        self._die()
        self._boot()

    def step(self, count=1):
        """Let the gateway take this many steps, and no more."""
        for _ in range(count):
            self._loop.stop()
            self._loop.run_forever()

    def say(self, chat, text):
        self.now += 2  # Platforms stamp whole seconds, and nobody types faster.
        message = Message(chat=chat, sender="7", text=text, msg_id=str(next(self.ids)), sent_at=self.now)
        self.said.append(message)
        self.unacked.append(message)
        self.offer(message)
        self.now += 2

    def offer(self, message):
        def receive():
            self._gate.receive(self._wire, message)
            self.db.when_durable(partial(self._acked, message))

        self._loop.call_soon(receive)

    @property
    def open_ops(self):
        return [entry for entry in self._wire.peer.open if not entry[1].done()]

    @property
    def running(self):
        return [run for run in self.runs if not run.ended]

    def respond(self, entry, *, lands=True, kind=None):
        op, response = entry
        is_known = any(post.key == op["key"] for post in self.posts)
        if op["op"] == "send" and lands and not (is_known and self._is_in_window(op["key"])):
            self.posts.append(Post(op["chat"], op["text"], op["key"], self.now))
        if kind:
            response.set_result({"ok": False, "kind": kind, "error": kind, "retry_after": 30})
        else:
            response.set_result({"ok": True, "msg_id": "1" if is_known or op["op"] == "send" else None})

    def _is_in_window(self, key):
        return any(post.key == key and self.now - post.at < self.ready.key_window for post in self.posts)

    def _acked(self, message):
        if message in self.unacked:
            self.unacked.remove(message)

    def _boot(self):
        self._loop = asyncio.new_event_loop()
        self._loop.time = lambda: self.now - 1e9
        self._loop.run_until_complete(self._start())
        for message in self.unacked:
            self.offer(message)

    async def _start(self):
        self._connection = schema.open_to_write(self._config.home.state)
        self._connection.execute("PRAGMA synchronous=OFF")  # Only the process dies here, not the machine.
        self.db = Database(self._connection)
        channels = Channels(self._config, self.db)
        folder = Folder(name="wire", path=self._config.cwd, manifest=Manifest(owner="7"), state="running")
        wire = self._wire = channels.bridges["wire"] = Wire(folder, channels)
        wire.peer, wire.ready = Link(), self.ready
        services = Services(self._config, self.db, channels)
        services.pool.session = lambda spec: contextlib.nullcontext(Agent(self))
        services.pool.waiting = lambda key: contextlib.nullcontext()
        directory = Directory(services)
        self._gate = Gate(directory)
        services.outbox.start()
        directory.start()

    def _die(self):
        self.db.damage = SystemExit()  # From here on nothing is committed or acknowledged.
        self._gate.receive = lambda channel, message: None
        while tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self.step()
        self.step()
        self._connection.close()
        self._loop.close()
