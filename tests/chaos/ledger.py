"""What a run looked like from outside the gateway. Times are `time.monotonic()`, which processes share."""

from typing import Literal

from msgspec import Struct

Verb = Literal["say", "publish", "post", "delegate", "ask"]
"""The owner's message; `send` to a chat, to a mirrored room, or to a persona; `ask` of a persona."""


class Job(Struct, kw_only=True):
    """One thing that tieline was given to carry. Its text and its answer both hold its id."""

    id: str
    verb: Verb = "say"
    by_agent: bool = False
    lane: str = ""
    """Jobs of one lane were given one after the other, and must keep that order."""
    place: str = ""
    """Where its answer belongs."""
    parts: int = 1
    accepted: bool = True
    """False for a call that was cut off: it may or may not have been stored."""
    returned: str = ""
    """The answer that `ask` printed."""
    asker_left: float | None = None


class Post(Struct, kw_only=True):
    """A post of the bot's, as the platform saw it."""

    place: str
    first: str
    """Its text before any edit."""
    text: str
    deleted: bool = False
    silent: bool = False
    provable: bool = False
    """Its bridge can tell whether a send landed, by `key` or `find`."""


class Run(Struct, kw_only=True):
    """One turn, as the agent logged it."""

    job: str
    at: float
    agent: int
    core: int
    """The pids of the agent and of the gateway that started it."""
    tool: Literal["none", "written", "heard"] = "none"
    """`heard`: the gateway has answered requests that followed the report of the tool."""
    ended: bool = False


class Kill(Struct):
    at: float
    victims: list[str]
    moment: str


class Ledger(Struct, kw_only=True):
    jobs: list[Job] = []
    posts: list[Post] = []
    runs: list[Run] = []
    kills: list[Kill] = []
    faults: int = 0
    continues: list[tuple[str, float]] = []
    """Each press of Continue: for which job, and when."""
    follow_ups: list[str] = []
    """Asks whose answer reached the asking agent as a message."""
    resolved: list[str] = []
    """Each `send --id` that was parked, and that the owner settled with `tieline outbox resolve`."""
    orphans: list[str] = []
    errors: list[str] = []
    """Tracebacks, calls that were refused, and a gateway that ended by itself."""
