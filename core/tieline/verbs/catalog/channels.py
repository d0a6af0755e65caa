"""Verbs on channels."""

from tieline.verbs.verb import Param, Verb

_MODULE = "verbs.channels"
_NAME = Param("name", "The channel.", positional=True, required=True)
_WAIT = Param("wait", "For an agent: seconds to wait for the owner's approval.", "number", default=40)

VERBS = [
    Verb("channels_list", _MODULE, "List the channels, each with its state and why.", read_only=True),
    Verb(
        "channels_guide",
        _MODULE,
        "Get the add-channel skill: all that it takes to connect a new platform. Read it before you add one.",
        read_only=True,
    ),
    Verb(
        "channels_new",
        _MODULE,
        "Write a new channel's folder, with a bridge that works. `channels guide` says what to do next.",
        [
            _NAME._replace(help="Lower case, digits and hyphens."),
            Param("from", "A bundled channel to run a second time, with variables of its own."),
        ],
    ),
    Verb(
        "channels_check",
        _MODULE,
        "Run a channel's bridge against the protocol, and say what it earns and how to mend each miss. "
        "The channel pauses meanwhile.",
        [
            _NAME,
            Param("post", "A chat id. Try each op there, for real. Without it nothing is posted."),
            Param(
                "listen", "Seconds to wait for a message, to see what its fields earn.", "number", default=1
            ),
            Param("timeout", "Seconds for the bridge to be ready, and to respond.", "number", default=10),
            _WAIT,
        ],
    ),
    Verb(
        "channels_logs",
        _MODULE,
        "Show the end of a bridge's log.",
        [_NAME, Param("lines", "How many.", "integer", default=40)],
        read_only=True,
    ),
    Verb("channels_restart", _MODULE, "Start a channel's bridge afresh.", [_NAME, _WAIT], offline=False),
    Verb(
        "channels_approve",
        _MODULE,
        "Approve what was changed while an agent was at work. `channels list` shows what that is.",
        [_NAME._replace(help="The channel, or tieline.toml.")],
        callers="owner",
    ),
]
