"""Verbs that carry messages."""

from tieline.verbs.verb import Param, Verb


def _address(help: str) -> Param:
    return Param("address", help, positional=True, required=True)


def _timeout(seconds: float, help: str = "Seconds to wait.") -> Param:
    return Param("timeout", help, "number", default=seconds)


_TEXT = Param("text", "Markdown.", positional=True, required=True)
_ID = Param("id", "Makes it safe to repeat: the same id gives the first result.")

VERBS = [
    Verb(
        "send",
        "verbs.sending",
        "Send a message or a file to a chat, the owner, a persona or a room.",
        [
            _address(
                "`here` (an agent's own conversation), `@owner`, `@PERSONA`, `#ROOM` or `CHANNEL:CHAT`. "
                "In another project: `@PROJECT/PERSONA` or `#PROJECT/ROOM`."
            ),
            _TEXT._replace(required=False, default=""),
            _ID,
            Param("file", "A file to attach. An agent's must lie in its folder.", "path"),
            Param(
                "mode",
                "For a busy persona: wait for its turn to end, steer that turn, or abort it.",
                default="follow-up",
                choices=("follow-up", "redirect", "interrupt"),
            ),
            Param("thread", "For a room: the thread to reply in.", "integer"),
            Param("tags", "For a room: tags, separated by commas.", default=""),
            _timeout(30, "Seconds to wait for a platform to confirm. The message is kept either way."),
        ],
        callers="guests",
    ),
    Verb(
        "ask",
        "verbs.asking",
        "Ask the owner or a persona, and wait for the answer. A late one arrives as a follow-up.",
        [
            _address("`@owner`, `@PERSONA` or `@PROJECT/PERSONA`."),
            _TEXT,
            Param("choice", "For the owner: an answer to offer as a button.", "array"),
            _timeout(600),
        ],
        offline=False,
    ),
    Verb(
        "wait",
        "verbs.asking",
        "Wait until a persona is idle.",
        [_address("`@PERSONA`."), _timeout(600)],
        offline=False,
        read_only=True,
    ),
    Verb("broadcast", "verbs.sending", "Send a message to every other persona.", [_TEXT, _ID]),
    Verb(
        "read",
        "verbs.reading",
        "Read a room, a conversation's last turns, or the message that woke you.",
        [
            _address("`#[PROJECT/]ROOM`, `@[PROJECT/]PERSONA`, `CHANNEL:CHAT` or `message:ID`."),
            Param("since", "Only what is newer than this, such as 90m, 24h or 7d."),
            Param("thread", "For a room: only this thread.", "integer"),
            Param("limit", "How many of the latest.", "integer", default=20),
        ],
        callers="guests",
        read_only=True,
    ),
    Verb("rooms", "verbs.reading", "List the rooms.", read_only=True),
    Verb(
        "projects",
        "projects.verbs",
        "List the other homes: which are online, and what can be reached there.",
        [_timeout(3, "Seconds to wait for each to respond.")],
        read_only=True,
    ),
    Verb("outbox_list", "verbs.stuck", "List what has not been delivered.", callers="owner", read_only=True),
    Verb(
        "outbox_resolve",
        "verbs.stuck",
        "Settle a message that failed, or whose outcome is unknown.",
        [
            Param("id", "As `tieline outbox` shows it.", positional=True, required=True),
            Param(
                "verdict",
                "It did arrive; send it again; or give it up.",
                positional=True,
                required=True,
                choices=("delivered", "retry", "drop"),
            ),
        ],
        callers="owner",
    ),
]
