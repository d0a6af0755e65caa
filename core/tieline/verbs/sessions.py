"""`tieline sessions`."""

import contextlib
import shlex
from collections.abc import Sequence

from tieline import userfiles
from tieline.agents import presets
from tieline.agents.api import AgentDied
from tieline.channels.folder import CREW
from tieline.conversations.setup import agent_label
from tieline.crew.bookmarks import Bookmarks, Mark
from tieline.errors import Problem
from tieline.store.conversations import SessionRef
from tieline.verbs.dispatch import Caller
from tieline.verbs.tables import moment, table
from tieline.verbs.verb import Result
from tieline_protocol.framing import Json


async def sessions_list(caller: Caller, limit: int) -> Result:
    data: list[Json] = [
        {"number": row.number, "title": row.title, "began_at": row.began_at}
        | _describe(caller, row.ref, row.conversation)
        for row in caller.services.sessions.latest(limit)
    ]
    entries = [
        f"{each['number']}  {each['title']}\n"
        f"   @{each['persona']} · {each['agent']} · {each['place']} · {moment(each['began_at'])}\n"
        f"   {each['resume'] or each['cwd']}"
        for each in data
    ]
    return Result("\n".join(entries) or "There are no sessions yet.", data)


async def sessions_capture(caller: Caller, name: str, role: str | None, replace: bool) -> Result:
    bookmarks, personas = Bookmarks(caller.directory), caller.services.personas
    if not 0 < len(name.strip()) <= 64:
        raise Problem("A bookmark's name has 1 to 64 characters.")
    if bookmarks.saved.get(name) and not replace:
        raise Problem(f"The bookmark {name} exists already. Choose another name, or add --replace.")
    everyone = []
    for each in personas.names():
        try:
            everyone.append(Mark(each, personas.get(each).role))
        except Problem:  # A broken file takes away no session.
            everyone.append(Mark(each, ""))
    bookmark = bookmarks.capture({mark.persona: mark.role for mark in _with_role(everyone, role)})
    if not any(mark.memory for mark in bookmark.marks):
        raise Problem("None of them is in a session, so there is nothing to capture.")
    bookmarks.saved.put(name, bookmark)
    return await sessions_show(caller, name, None)


async def sessions_show(caller: Caller, name: str | None, role: str | None) -> Result:
    if name is None:
        saved = Bookmarks(caller.directory).saved.all()
        listing = table(
            ["NAME", "CAPTURED"], [[key, moment(each.captured_at)] for key, each in saved.items()]
        )
        return Result(
            listing or "No bookmarks yet. `tieline sessions capture NAME` makes one.",
            [{"name": key, "captured_at": each.captured_at} for key, each in saved.items()],
        )
    data = [_entry(caller, mark) for mark in _marks(caller, name, role)]
    rows = [
        [
            f"@{each['persona']}",
            each["role"],
            each.get("place", ""),
            each["id"] or "none",
            each.get("resume") or "",
        ]
        for each in data
    ]
    return Result(table(["PERSONA", "ROLE", "WHERE", "SESSION", "OUTSIDE TIELINE"], rows), data)


async def sessions_resume(caller: Caller, name: str, role: str | None) -> Result:
    bookmarks, data = Bookmarks(caller.directory), []
    for mark in _marks(caller, name, role):
        state, detail = "none", "It had no session, and was left as it is."
        if mark.memory:
            try:
                await bookmarks.restore(mark)
                state, detail = "restored", ""
            except (Problem, AgentDied) as problem:
                state, detail = "not restored", str(problem)
        data.append(_entry(caller, mark) | {"state": state, "detail": detail})
    rows = [[f"@{each['persona']}", each.get("place", ""), each["state"], each["detail"]] for each in data]
    is_whole = all(each["state"] != "not restored" for each in data)
    return Result(table(["PERSONA", "WHERE", "STATE", "DETAIL"], rows), data, is_whole)


def _marks(caller: Caller, name: str, role: str | None) -> Sequence[Mark]:
    saved = Bookmarks(caller.directory).saved
    if (bookmark := saved.get(name)) is None:
        hint = userfiles.did_you_mean(name, saved.all()) or " `tieline sessions show` lists them."
        raise Problem(f"There is no bookmark `{name}`.{hint}")
    return _with_role(bookmark.marks, role)


def _with_role(marks: Sequence[Mark], role: str | None) -> Sequence[Mark]:
    if role is None:
        return marks
    wanted = role.removeprefix("@").casefold()
    if chosen := [mark for mark in marks if wanted in (mark.role.casefold(), mark.persona)]:
        return chosen
    roles = sorted({mark.role or mark.persona for mark in marks})
    raise Problem(f"Nobody has the role `{role}`. There are: {', '.join(roles)}.")


def _entry(caller: Caller, mark: Mark) -> Json:
    ref = mark.memory and mark.memory.session
    session = _describe(caller, ref, mark.conversation) if ref else {"id": None}
    return {"persona": mark.persona, "role": mark.role} | session


def _describe(caller: Caller, ref: SessionRef, conversation: int) -> Json:
    record, hint = caller.services.records.get(conversation), None
    with contextlib.suppress(Problem):  # A preset that is no more.
        hint = presets.resolve(ref.agent).resume_hint(ref.id)
    place = str(record.place) if record else ""
    return {
        "id": ref.id,
        "persona": ref.persona,
        "agent": agent_label(ref.agent),
        "cwd": ref.cwd,
        "place": f"@{ref.persona}~{conversation}" if place.startswith(f"{CREW}:") else place,
        "resume": hint and f"cd {shlex.quote(ref.cwd)} && {hint}",
    }
