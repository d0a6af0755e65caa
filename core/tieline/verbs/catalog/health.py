"""Verbs on the gateway's health, and those behind `tieline setup`."""

from tieline.verbs.verb import Param, Verb

_CHANNEL = Param("name", "The channel.", required=True)

VERBS: list[Verb] = [
    Verb(
        "status",
        "health.status",
        "Show each channel's state and last contact, the running turns, the queues and stuck deliveries. "
        "It fails unless the gateway is running and all is well.",
        read_only=True,
    ),
    Verb(
        "diagnose",
        "health.diagnosis",
        "Check the personas, each agent (which is asked one short question), guests and channels, "
        "and give the fix for each fault.",
        read_only=True,
    ),
    Verb("setup_survey", "guide.verbs", "List what awaits approval.", callers="owner", read_only=True),
    Verb(
        "setup_choose",
        "guide.verbs",
        "Save the agent and its folder.",
        [Param("agent", "The agent."), Param("cwd", "The folder that it works in.")],
        callers="owner",
    ),
    Verb(
        "setup_connect",
        "guide.verbs",
        "Try a channel's variables. If they name no owner, give a one-time code.",
        [_CHANNEL, Param("values", "Each as NAME=value.", "array")],
        callers="owner",
    ),
    Verb(
        "setup_wait",
        "guide.verbs",
        "Wait for the next news of a `setup_connect`.",
        [_CHANNEL],
        callers="owner",
    ),
]
