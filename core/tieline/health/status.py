"""The `status` verb: what is going on, and whether all is well."""

import os
import time

from tieline.channels import folder as folders
from tieline.channels.channel import Channel
from tieline.conversations.setup import agent_label
from tieline.conversations.transcript import count
from tieline.health import readiness
from tieline.store.outbox import Parcel
from tieline.verbs.dispatch import Caller
from tieline.verbs.tables import table
from tieline.verbs.verb import Result
from tieline_protocol.framing import Json

_STUCK_SECONDS = 300
_AT_EASE = ("running", "stopped", "missing_env", "disabled")
_MOST_ROWS = 20


async def status(caller: Caller) -> Result:
    gateway, services = caller.gateway, caller.services
    agent = services.config.settings.agent or services.default_agent()
    undelivered = [parcel for parcel in services.outbox.parcels.undelivered() if parcel.is_message]
    data: Json = {
        "running": gateway.serving,
        "pid": os.getpid() if gateway.serving else None,
        "home": str(gateway.home.root),
        "agent": agent and agent_label(agent),
        "cwd": str(services.config.cwd) if gateway.serving or services.config.settings.cwd else None,
        "is_fallback_cwd": gateway.serving and services.config.is_fallback_cwd,
        "channels": [
            _channel(each, gateway.serving) for each in services.channels.bridges.values() if is_in_use(each)
        ],
        "turns": _turns(caller),
        "queues": _queues(caller),
        "outgoing": len({parcel.post for parcel in undelivered if not is_stuck(parcel)}),
        "stuck": _stuck(caller, undelivered),
    }
    data["problems"] = _problems(caller, data)
    return Result(_text(data, services.config.describe_cwd()), data, ok=not data["problems"])


def is_in_use(channel: Channel) -> bool:
    """A bundled channel that the user has not begun to set up is not worth a line."""
    folder = channel.folder
    is_begun = not folder.variables.keys().isdisjoint(folders.required_by(folder.manifest))
    return channel.state != "disabled" and (is_begun or not folder.is_bundled)


def is_stuck(parcel: Parcel) -> bool:
    """An answer may wait for its terminal to come back for as long as it takes."""
    is_overdue = time.time() - parcel.created_at > _STUCK_SECONDS and parcel.state != "held"
    return parcel.state in ("failed", "unknown") or (is_overdue and parcel.place.channel != folders.TERMINAL)


def _channel(channel: Channel, serving: bool) -> Json:
    return {
        "name": channel.name,
        "state": "stopped" if channel.state == "starting" and not serving else channel.state,
        "detail": channel.detail,
        "last_contact": channel.last_contact,
    }


def _turns(caller: Caller) -> list[Json]:
    return [
        {
            "in": str(turn.conversation.place),
            "persona": turn.conversation.persona_name,
            "seconds": round(time.monotonic() - turn.transcript.began, 1),
            "asking": caller.services.questions.is_open(turn.conversation.place),
        }
        for turn in sorted(caller.services.turns, key=lambda turn: turn.item.id)
    ]


def _queues(caller: Caller) -> list[Json]:
    """With no gateway, a turn that was cut off is waiting too."""
    states = "'waiting'" if caller.gateway.serving else "'waiting', 'running'"
    rows = caller.services.db.read(
        "SELECT conversation, count(*) FROM inbox INDEXED BY inbox_open"
        f" WHERE state IN ('waiting', 'running') AND state IN ({states}) GROUP BY conversation"
    )
    records = ((caller.services.records.get(number), waiting) for number, waiting in rows.fetchall())
    return [{"in": str(record.place), "waiting": waiting} for record, waiting in records if record]


def _stuck(caller: Caller, undelivered: list[Parcel]) -> list[Json]:
    first_parts = {each.publish_id or each.post: each for each in reversed(undelivered) if is_stuck(each)}
    redact = caller.services.config.redact
    return [
        {"id": name, "to": str(each.place), "state": each.state, "created_at": each.created_at}
        | {"error": each.error and redact(each.error)}
        for name, each in reversed(first_parts.items())
    ]


def _problems(caller: Caller, data: Json) -> list[str]:
    problems = [] if data["running"] else ["No gateway is running. Start one with `tieline run`."]
    problems += readiness.obstacles(caller.services.config, check_cwd=data["cwd"] is not None)
    if unwell := [each["name"] for each in data["channels"] if each["state"] not in _AT_EASE]:
        problems.append(f"Not working: {', '.join(unwell)}. `tieline doctor` gives the fix.")
    if data["stuck"]:
        problems.append(f"{count(len(data['stuck']), 'message')} not delivered: see `tieline outbox`.")
    if fault := caller.services.db.fault:
        problems.append(f"state.db cannot be written: {fault}. Make room on the disk.")
    return problems + [f"{fault} The earlier values stay in use." for fault in caller.gateway.reloader.faults]


def _text(data: Json, cwd_description: str) -> str:
    gateway = f"running (pid {data['pid']})" if data["running"] else "not running"
    agent = (data["agent"] or "none installed") + (f", in {cwd_description}" if data["cwd"] else "")
    channels = [
        [each["name"], each["state"], _ago(each["last_contact"]), each["detail"][:200]]
        for each in data["channels"]
    ]
    turns = [
        [each["in"], f"@{each['persona']}", _span(each["seconds"]), "asking" if each["asking"] else "working"]
        for each in data["turns"]
    ]
    queues = [[each["in"], str(each["waiting"])] for each in data["queues"]]
    stuck = [
        [each["id"], each["to"], each["state"], _ago(each["created_at"]), each["error"] or ""]
        for each in data["stuck"]
    ]
    sections = [
        f"Gateway  {gateway}, home {data['home']}\nAgent    {agent}",
        table(["CHANNEL", "STATE", "LAST CONTACT", "DETAIL"], channels)
        or "No channel is set up. Run `tieline setup`.",
        _short_table(["TURN IN", "PERSONA", "FOR", "NOW"], turns),
        _short_table(["QUEUE IN", "WAITING"], queues),
        _short_table(["STUCK", "TO", "STATE", "SINCE", "ERROR"], stuck),
        f"{count(data['outgoing'], 'message')} on the way out." if data["outgoing"] else "",
        "\n".join(f"✗ {problem}" for problem in data["problems"]) or "✓ All is well.",
    ]
    return "\n\n".join(filter(None, sections))


def _short_table(headings: list[str], rows: list[list[str]]) -> str:
    more = f"\n… and {len(rows) - _MOST_ROWS:,} more: see --json" if len(rows) > _MOST_ROWS else ""
    return table(headings, rows[:_MOST_ROWS]) + more


def _ago(when: float | None) -> str:
    return "-" if when is None else f"{_span(time.time() - when)} ago"


def _span(seconds: float) -> str:
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
