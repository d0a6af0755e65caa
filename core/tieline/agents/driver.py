"""What the processes of all drivers share: the launch, requests, and failures that explain themselves."""

import asyncio
import contextlib
import logging
import os
import re
import shlex
import signal
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from tieline import logs
from tieline.agents import presets
from tieline.agents.api import AgentDied, SessionSpec
from tieline.agents.turns import DrivenSession
from tieline.child import Child
from tieline.errors import Problem
from tieline.home import Home
from tieline.peer import PeerGone
from tieline.render import code, fence
from tieline.tasks import spawn
from tieline_protocol.framing import Json, Junk
from tieline_protocol.secrets import Redactor

log = logging.getLogger(__name__)
_log_skipped_line = logs.Throttled(log, per_minute=20)

REPLY_SECONDS = 90.0  # For anything but a turn. Real agents take up to 10 s to start on an idle machine.
MALFORMED = (LookupError, TypeError, AttributeError, ValueError)
"""What reading a message of the wrong shape raises."""

_EXIT_SECONDS = 2.0
_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)  # The second is how a launcher passes the first on.
_MOST_LOGGED = 20  # A flood of bad messages may not push all else out of the log.
_LONGEST_QUOTE = 1500
_NOT_LOGGED_IN = re.compile(r"\b401\b|unauthori[sz]ed|authenticat|api[ _-]?key|not logged in|/login", re.I)
_OVER_LIMIT = re.compile(r"\b429\b|rate.limit|quota", re.I)  # These often mention the key as well.


class AgentProcess(ABC):
    """One run of an agent's program. `spec` is that of the session for which it was started."""

    def __init__(self, home: Home, spec: SessionSpec) -> None:
        self.home, self.spec, self.advice = home, spec, spec.advice
        self.scrub = Redactor()
        self.agent = presets.resolve(spec.agent)
        self.settings = self.agent.settings(
            tools=spec.tools, save=spec.save, trusted=spec.trusted, guest=spec.guest
        )
        if self.agent.hiding:
            self.settings.append(self.agent.hiding(home.env))
        if self.agent.serving and (server := self.mcp_server(spec)):
            self.settings.append(self.agent.serving(server))
        # A whole command line may hold a secret, and is too long for a sentence.
        is_preset = self.agent.name in presets.PRESETS
        self.name = code(self.agent.name if is_preset else Path(self.agent.command[0]).name)
        self.env = {name: value for name, value in spec.env.items() if name != "TIELINE_TOKEN"}
        for setting in self.settings:
            setting.apply_to(self.env)
        if spec.token and not self.agent.shared:
            self.env["TIELINE_TOKEN"] = spec.token
        self.scrub.learn_environment(self.env)
        self.child: Child | None = None
        self.ended = asyncio.Event()
        self.stale = False
        """It should be replaced at the first chance: a login, say, is read only at the start."""
        self._killed_because = ""

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def open(self, spec: SessionSpec) -> DrivenSession: ...

    @property
    def alive(self) -> bool:
        return not self.ended.is_set()

    async def stop(self) -> None:
        if self.child:
            if self.child.status is None:
                self._killed_because = self._killed_because or "was stopped"
            await self.child.stop()
        self.ended.set()

    def list_terminals(self) -> dict[int, str]:
        """Return the session key of each command that the gateway is running for the agent, by pid."""
        return {}

    def kill(self, because: str) -> None:
        self._killed_because = because
        self.stale = True
        if self.child:
            self.child.abort()

    async def launch(self, arguments: Sequence[str] = ()) -> Child:
        fixed = [argument for setting in self.settings for argument in setting.arguments]
        command = [*self.command(), *fixed, *arguments]
        try:
            self.child = await Child.start(command, cwd=self.spec.cwd, env=self.env, on_log=self._log)
        except OSError as error:
            raise Problem(f"{self.name} could not be started: {error.strerror}.") from None
        return self.child

    def command(self) -> list[str]:
        words = list(self.agent.command)
        if self.agent.name not in presets.PRESETS:
            words = [self._anchored(word) for word in words]
        if "/" in words[0]:
            return words
        if not (program := presets.locate(self.home, words[0], self.env)):
            raise Problem(self.agent.not_installed(self.advice.other_agent))
        return [program, *words[1:]]

    def mcp_server(self, spec: SessionSpec) -> Json | None:
        """How the agent is to start tieline's tools for a session."""
        if not spec.mcp_command or spec.tools == "none":
            return None
        env = {"TIELINE_TOKEN": spec.token, "TIELINE_HOME": spec.env.get("TIELINE_HOME", str(self.home.root))}
        return {"command": spec.mcp_command[0], "args": list(spec.mcp_command[1:]), "env": env}

    def _anchored(self, word: str) -> str:
        """A script named from the gateway's folder must still be found from the agent's."""
        is_ours = presets.is_script(word) and not (self.spec.cwd / word).exists()
        return os.path.abspath(word) if is_ours else word

    def _log(self, line: str) -> None:
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s: %s", self.name, self.scrub(line))

    def quote(self, text: str) -> str:
        """The agent's own words, fit for a chat."""
        return fence(self.scrub(text).strip()[-_LONGEST_QUOTE:])

    def failure(self, reason: str, *, logged_out: bool = False) -> Problem:
        """Explain an error that the agent reported."""
        if _OVER_LIMIT.search(reason) or not (logged_out or _NOT_LOGGED_IN.search(reason)):
            return Problem(
                f"{self.name} reported an error:\n\n{self.quote(reason)}\n\n{self.advice.after_error}"
            )
        self.stale = True
        how = f"Run `{self.agent.login}` and log in" if self.agent.login else "Log in to it"
        return Problem(
            f"{self.name} is not logged in, or its key was refused:\n\n{self.quote(reason)}\n\n"
            f"{how}{self.advice.where}, then {self.advice.retry}."
        )

    def last_words(self) -> str:
        said = "\n".join(self.child.last_words) if self.child else ""
        return f" Its last words:\n\n{self.quote(said)}\n\n" if said else " "

    def death(self) -> str:
        assert self.child
        return f"{self.name} {self._killed_because or self.child.ending}.{self.last_words()}"


class LineProcess(AgentProcess):
    """An agent that speaks JSON lines for as long as it runs."""

    child: Child
    _has_answered = False

    @abstractmethod
    def receive(self, message: Json) -> None: ...

    @property
    def alive(self) -> bool:
        return super().alive and not (self.child and (self.child.gone or self._killed_because))

    async def connect(self, arguments: Sequence[str] = ()) -> None:
        spawn(self._read(await self.launch(arguments)))

    async def exchange(self, message: Json, *, patient: bool = False) -> Json:
        """Send a request, and return its whole response. Only a turn's request is `patient`."""
        try:
            async with asyncio.timeout(None if patient else REPLY_SECONDS):
                response = await self.child.request(message)
        except PeerGone:
            raise await self._died() from None
        except TimeoutError:
            self.stale = True
            silence = f"{self.name} did not answer within {REPLY_SECONDS:.0f} seconds."
            raise Problem(silence + self.last_words() + self._try_by_hand()) from None
        self._has_answered = True
        return response

    async def outlive(self, event: asyncio.Event) -> None:
        """Wait for `event`, and raise if the process ends first."""
        either = [asyncio.create_task(event.wait()), asyncio.create_task(self.ended.wait())]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for waiting in either:
                waiting.cancel()
        if not event.is_set():
            raise await self._died()

    async def _died(self) -> Problem:
        await self.ended.wait()
        # A kill from outside, as when memory runs out, is no sign of a broken set-up.
        if self._has_answered or (self.child.status in _KILLED and not self._killed_because):
            return AgentDied(self.death().rstrip())
        return Problem(self.death() + self._try_by_hand())

    def _try_by_hand(self) -> str:
        command = code(self.scrub(shlex.join(self.agent.command)))
        return f"Run {command}{self.advice.where} to see what it needs."

    async def _read(self, child: Child) -> None:
        skipped = 0
        try:
            async for message in child.lines():
                if isinstance(message, Junk):
                    child.last_words.append(message.start)
                    _log_skipped_line("%s: skipped a line that is %s", self.name, message.reason)
                    self._log(message.start)
                    continue
                try:
                    self.receive(message)
                except Exception:  # One bad line must not deafen every session of the process.
                    skipped += 1
                    if skipped <= _MOST_LOGGED:
                        log.warning("skipped a message from %s", self.name, exc_info=True)
            child.close()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(child.wait(), _EXIT_SECONDS)
            if child.status is None:
                self.kill(self._killed_because or "was ended because it closed its output")
            await child.wait()
        finally:
            self.ended.set()
