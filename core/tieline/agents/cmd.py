"""The driver for any program: run for each turn, with the prompt on stdin and the answer on stdout."""

import codecs

from tieline.agents import prompts
from tieline.agents.api import Ending, Prompt, SessionSpec, Text
from tieline.agents.driver import AgentProcess
from tieline.agents.turns import DrivenSession
from tieline.child import Child
from tieline.errors import Problem
from tieline.tasks import spawn

_LONGEST_ANSWER = 4 * 1024 * 1024


class Process(AgentProcess):
    async def start(self) -> None:
        self.command()  # A missing program is reported at once.

    async def open(self, spec: SessionSpec) -> CommandSession:
        return CommandSession(self, spec)


class CommandSession(DrivenSession):
    def __init__(self, process: Process, spec: SessionSpec) -> None:
        super().__init__(process, spec)
        self.process = process

    async def run(self, prompt: Prompt) -> Ending:
        child = await self.process.launch()
        if self.cancelled or not self.process.alive:
            self.interrupt()
        # The program remembers nothing, so every turn is its first.
        instructions = "" if self.process.agent.executes_prompt else self.spec.instructions
        text = prompts.paragraphs(instructions, prompts.with_paths(prompt))
        child.stdin.write(text.removesuffix("\n").encode(errors="replace") + b"\n")
        child.close()
        if not await self._relay(child):
            await child.stop(grace=0)
            await child.stdout.read()  # What it wrote as it ended. A full pipe would stay open.
            return "limit"
        await child.wait()
        if child.status:
            raise Problem(f"{self.process.death()}Fix the cause, then {self.spec.advice.retry}.")
        return "done"

    async def _relay(self, child: Child) -> bool:
        """Pass the output on as it comes. False if there is too much of it."""
        decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        length = 0
        while length <= _LONGEST_ANSWER:
            data = await child.stdout.read(1 << 16)
            if text := decoder.decode(data, final=not data):
                self.hear(Text(text))
            if not data:
                return True
            length += len(data)
        return False

    def interrupt(self) -> None:
        if child := self.process.child:
            spawn(child.stop(grace=0))
