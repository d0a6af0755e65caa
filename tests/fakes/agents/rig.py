"""A pool, with the fake agents to run in it and an owner to listen to them."""

import asyncio
import json
import os
import shlex
import sys
from pathlib import Path

from tieline.agents.api import Prompt, SessionSpec, Text
from tieline.agents.pool import Pool
from tieline.home import Home


def fake(driver):
    script = Path(__file__).with_name(f"{driver}_agent.py")
    return f"{driver}:{shlex.join([sys.executable, '-S', str(script)])}"


def steps(*script):
    return Prompt(json.dumps(script))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


class Owner:
    """Answers each question with the next of `answers`: a choice's label or kind, or text. Then waits."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.events, self.questions = [], []
        self.withdrawn = 0
        self.ending = None

    @property
    def text(self):
        return "".join(event.delta for event in self.heard(Text))

    def heard(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def hear(self, event):
        self.events.append(event)

    async def ask(self, question):
        self.questions.append(question)
        if not self.answers:
            try:
                await asyncio.Event().wait()
            finally:
                self.withdrawn += 1
        answer = self.answers.pop(0)
        if answer is None or not question.choices:
            return answer
        return next(choice.id for choice in question.choices if answer in (choice.label, choice.kind))


class Rig:
    def __init__(self, root):
        self.home, self.work, self.stage = Home(root / "home"), root / "work", root / "stage"
        self.work.mkdir()
        self.stage.mkdir()
        self.agent = fake("acp")
        self.env = {"PATH": os.defpath, "STAGE": str(self.stage)}
        self.limit()

    def limit(self, max_processes=8, idle_seconds=600):
        self.pool = Pool(self.home, max_processes=max_processes, idle_seconds=idle_seconds)

    async def restart(self):
        await self.pool.close()
        self.limit()

    def quirks(self, **quirks):
        (self.stage / "next.json").write_text(json.dumps(quirks))
        (self.stage / "next.json").replace(self.stage / "quirks.json")

    def session(self, key="a", **spec):
        defaults = {"agent": self.agent, "cwd": self.work, "env": self.env}
        return self.pool.session(SessionSpec(key=key, **defaults | spec))

    async def turn(self, prompt, owner=None, **spec):
        """Run one turn. The owner that is returned has its `ending` and its `session`."""
        owner = owner or Owner()
        async with self.session(**spec) as owner.session:
            owner.ending = await owner.session.prompt(
                Prompt(prompt) if isinstance(prompt, str) else prompt, owner
            )
        return owner

    async def begin(self, *script, **spec):
        """Start a turn, as the task `owner.turn`. Return the owner once it has heard text or a question."""
        owner = Owner()
        owner.turn = asyncio.create_task(self.turn(steps(*script), owner, **spec))
        await until(lambda: owner.text or owner.questions or owner.turn.done())
        return owner

    def received(self, method):
        """The parameters of each such request that any agent got."""
        path = self.stage / "heard.jsonl"
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        messages = map(json.loads, lines)
        return [one.get("params", one) for one in messages if one.get("method", one.get("type")) == method]
