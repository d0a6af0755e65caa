"""What every driver turns its agent's protocol into.

A driver raises `Problem` for anything that the owner must hear about.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from tieline.errors import Problem


class AgentDied(Problem):
    """The process ended through no fault of its set-up, so the turn may be worth running again."""


class Text(Struct, frozen=True):
    """The next piece of what the agent says."""

    delta: str


class Tool(Struct, frozen=True):
    """A tool call began or changed. The title is one line: "Running: pytest -q"."""

    id: str
    title: str
    finished: bool = False


class Step(Struct, frozen=True):
    text: str
    state: Literal["pending", "in_progress", "completed"]


class Plan(Struct, frozen=True):
    steps: Sequence[Step]


class Usage(Struct, frozen=True, omit_defaults=True):
    """Tokens and cost add to the turn's; the context figures replace the last ones."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    currency: str = ""
    context_used: int = 0
    context_size: int = 0


class Notice(Struct, frozen=True):
    """Something for the owner that is not part of the answer."""

    text: str


class Thinking(Struct, frozen=True):
    """A sign of life with nothing to show."""


TurnEvent = Text | Tool | Plan | Usage | Notice | Thinking
Ending = Literal["done", "cancelled", "limit", "refusal"]


class Choice(Struct, frozen=True):
    id: str
    label: str
    kind: Literal["allow_once", "allow_always", "reject_once", "reject_always", "other"] = "other"


class Question(Struct, frozen=True):
    """Markdown that the agent wants answered: by a choice or, with none, by free text."""

    text: str
    choices: Sequence[Choice] = ()
    approves: Literal["edit", "other"] | None = None
    """Set on a request for permission. `edit` changes only files inside the session's folder."""


class Listener(Protocol):
    def hear(self, event: TurnEvent) -> None: ...

    async def ask(self, question: Question) -> str | None:
        """Return the choice's id or the text; None if nobody answered. May be cancelled."""


class Attachment(Struct, frozen=True):
    path: Path
    name: str
    mime: str


class Prompt(Struct, frozen=True):
    text: str
    files: Sequence[Attachment] = ()


class Advice(Struct, frozen=True):
    """How an error's next step is worded. The defaults are for someone in a chat."""

    where: str = " on the gateway's machine"
    retry: str = "send your message again"
    other_agent: str = "choose another agent with /agent"
    other_folder: str = "Choose another with /cwd."
    after_error: str = "Try again, or start afresh with /new."


class SessionSpec(Struct, frozen=True, kw_only=True):
    key: str
    """Names the session in the pool: one per conversation."""
    agent: str
    """A preset, or DRIVER:COMMAND."""
    cwd: Path
    resume: str | None = None
    """The `Session.id` to go on with."""
    spent: float = 0
    """The cost recorded so far for `resume`: ACP reports only a session's total."""
    share: str = ""
    """Sessions may share a process only if this, `agent`, `env` and their restrictions are equal."""
    env: Mapping[str, str] = {}
    """The process's whole environment, before its preset adds to it."""
    instructions: str = ""
    """The persona's. Every driver gets them to a new session."""
    briefing: str = ""
    """Where the session speaks, and its tools. Given out of band, where the agent has a way."""
    mcp_command: Sequence[str] = ()
    token: str = ""
    """The session's TIELINE_TOKEN: for its MCP server, and for a process that serves it alone."""
    model: str | None = None
    tools: Literal["all", "none"] = "all"
    save: bool = True
    trusted: bool = False
    """The owner has trusted `cwd`, for an agent that needs that."""
    guest: bool = False
    """It serves someone other than the owner, so it may read nothing outside `cwd` unasked."""
    advice: Advice = Advice()


class Models(Struct, frozen=True):
    current: str | None = None
    choices: Sequence[Choice] = ()


class PastSession(Struct, frozen=True):
    id: str
    title: str
    cwd: str


class Session(ABC):
    id: str | None = None
    """What resumes this session. It may become known only during the first turn."""
    resumed = False
    """Whether the history that `resume` named was found."""
    takes_audio = False
    asking_mode: str | None = None
    """The mode that was set so that the agent requests permission."""
    commands: Mapping[str, str] = {}
    """The agent's own slash commands, with their descriptions."""

    @abstractmethod
    async def prompt(self, prompt: Prompt, listener: Listener) -> Ending:
        """Run one turn."""

    @abstractmethod
    async def cancel(self) -> None:
        """Make `prompt` return "cancelled" within seconds, by force if need be."""

    async def steer(self, text: str) -> bool:
        """Redirect the running turn, if the agent can."""
        return False

    async def models(self) -> Models:
        return Models()

    async def set_model(self, model: str) -> None:
        raise Problem("This agent does not let its model be chosen from here.")

    async def compact(self, focus: str, listener: Listener) -> Ending:
        raise Problem("This agent cannot compact its history. /new starts afresh.")

    async def past_sessions(self) -> Sequence[PastSession]:
        return ()
