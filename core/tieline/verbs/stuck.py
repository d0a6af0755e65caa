"""`tieline outbox`: what has not been delivered, and the owner's word on it."""

from tieline.conversations.transcript import count, one_line
from tieline.errors import Problem
from tieline.store.outbox import Parcel
from tieline.verbs.dispatch import Caller
from tieline.verbs.tables import moment, table
from tieline.verbs.verb import Result
from tieline_protocol.framing import Json


async def outbox_list(caller: Caller) -> Result:
    data: list[Json] = [
        {"id": _name(each), "state": each.state, "to": str(each.place), "created_at": each.created_at}
        | {"text": _text(each), "error": each.error or _obstacle(caller, each)}
        for each in _undelivered(caller)
    ]
    rows = [_row(each) for each in data]
    return Result(table(["ID", "STATE", "TO", "SINCE", "TEXT", "ERROR"], rows) or "Nothing is waiting.", data)


async def outbox_resolve(caller: Caller, id: str, verdict: str) -> Result:
    outbox = caller.services.outbox
    parcels = [parcel for parcel in _undelivered(caller) if _name(parcel) == id]
    if not parcels:
        raise Problem(f"Nothing undelivered has the id {id}. `tieline outbox` lists what there is.")
    states = ("failed", "unknown", "pending") if verdict == "drop" else ("failed", "unknown")
    if not (settled := [parcel for parcel in parcels if parcel.state in states]):
        raise Problem(f"{id} is still on its way, so there is nothing to settle.")
    for parcel in settled:
        if verdict == "retry":
            outbox.retry(parcel)
        elif verdict == "drop":
            if parcel.state == "pending":
                outbox.withdraw(parcel)
            outbox.parcels.remove(parcel)
        else:
            parcel.state, parcel.error = "delivered", None
            outbox.parcels.save(parcel)
    done = {"retry": "queued again", "drop": "dropped", "delivered": "marked as delivered"}[verdict]
    return Result(f"{count(len(settled), 'part')} {done}.", {"id": id, "parts": len(settled)})


def _row(entry: Json) -> list[str]:
    since, text = moment(entry["created_at"]), one_line(entry["text"], 40)
    return [entry["id"], entry["state"], entry["to"], since, text, entry["error"] or ""]


def _undelivered(caller: Caller) -> list[Parcel]:
    return [parcel for parcel in caller.services.outbox.parcels.undelivered() if parcel.is_message]


def _obstacle(caller: Caller, parcel: Parcel) -> str | None:
    try:
        caller.services.channels.check_reachable(parcel.place.channel)
    except Problem as problem:
        return str(problem)
    return None


def _name(parcel: Parcel) -> str:
    return parcel.publish_id or parcel.post


def _text(parcel: Parcel) -> str:
    return parcel.content.part.text if parcel.content.part else str(parcel.content.fields.get("path"))
