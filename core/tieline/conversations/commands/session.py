"""Commands that begin, list, move and shorten sessions."""

import contextlib
import time
from collections.abc import Sequence

from tieline.agents import presets
from tieline.agents.api import PastSession
from tieline.conversations.commands.call import Call, Mistake, Then
from tieline.conversations.setup import agent_label, setup_of, spec_of
from tieline.conversations.transcript import one_line
from tieline.conversations.turn import Turn
from tieline.errors import Problem
from tieline.render import code, escape
from tieline.store.conversations import SessionRef, SessionRow

_MOST_LISTED = 10


async def new(call: Call) -> str | Then:
    await call.conversation.forget_session()
    return call.reply_then("✨ A new session.", call.argument)


async def compact(call: Call) -> None:
    if call.memory.session is None:
        raise Mistake("There is no history to compact yet.")
    await Turn(call.conversation, call.item, setup_of(call.conversation), compact=call.argument).run()


async def sessions(call: Call) -> str:
    rows = call.services.sessions.latest(_MOST_LISTED)
    lines = [_describe(call, row) for row in rows]
    known = {row.ref.id for row in rows}
    if own := [each for each in await _agents_own(call) if each.id not in known][:_MOST_LISTED]:
        lines += ["", "The agent's own:", ""]
        lines += [f"- {code(f'/resume {each.id}')} {escape(one_line(each.title, 60))}" for each in own]
    return call.privately("\n".join(lines).strip() or "There are no sessions yet.")


async def resume(call: Call) -> str | None:
    conversation, services = call.conversation, call.services
    if not call.argument:
        rows = [row for row in services.sessions.latest(_MOST_LISTED) if row.ref != call.memory.session]
        if not rows or not conversation.is_private:
            raise Mistake("Give a number from /sessions: `/resume 3`.")
        choices = (
            (f"{_began(row)}, {_where(call, row)}: {row.title}", f"/resume {row.number}") for row in rows
        )
        return call.pick("Which session?", choices)
    ref, title = await _take(call, call.argument.removeprefix("#"))
    await conversation.take_session(ref, title)
    if not conversation.is_private:
        return "Going on with that session here."
    hint = presets.resolve(ref.agent).resume_hint(ref.id)
    native = f" Outside tieline: {code(hint)}" if hint else ""
    return f"Going on with “{escape(title)}” in {code(ref.cwd)}.{native}"


async def _take(call: Call, name: str) -> tuple[SessionRef, str]:
    """Find a session, and take it from the conversation that has it."""
    if row := call.services.sessions.named(name):
        holder = call.directory.get(row.conversation)
        if holder and holder.is_guest:
            raise Mistake("That session served guests, so it cannot be given your authority.")
        if holder and holder is not call.conversation and holder.memory.session == row.ref:
            if holder.turn:
                raise Mistake("A turn is running in that session. Wait for it, or /stop it there.")
            await holder.forget_session()
            if holder.is_private:
                holder.say(
                    f"This session has moved to {code(call.conversation.place.channel)}. "
                    f"{code(f'/resume {row.number}')} brings it back; a message starts a new one."
                )
        return row.ref, row.title
    setup = setup_of(call.conversation)
    for each in await _agents_own(call):
        if each.id == name:
            return SessionRef(
                each.id, setup.agent, each.cwd or str(setup.cwd), setup.persona.name
            ), each.title
    raise Mistake(f"There is no session {code(name)}. /sessions lists them.")


async def _agents_own(call: Call) -> Sequence[PastSession]:
    """A listing should not fail for want of these."""
    with contextlib.suppress(Problem):
        if turn := call.conversation.turn:
            return await turn.session.past_sessions() if turn.session else ()
        async with call.services.pool.session(
            spec_of(call.conversation, setup_of(call.conversation))
        ) as session:
            return [each for each in await session.past_sessions() if each.id != session.id]
    return ()


def _began(row: SessionRow) -> str:
    return time.strftime("%d %b %H:%M", time.localtime(row.began_at))


def _where(call: Call, row: SessionRow) -> str:
    holder = call.services.records.get(row.conversation)
    return "here" if row.ref == call.memory.session else holder.place.channel if holder else ""


def _describe(call: Call, row: SessionRow) -> str:
    hint = presets.resolve(row.ref.agent).resume_hint(row.ref.id)
    facts = [
        code(agent_label(row.ref.agent)),
        code(row.ref.cwd),
        _began(row),
        _where(call, row),
        hint and code(hint),
    ]
    return f"- {code(f'/resume {row.number}')} {escape(row.title)}  \n  {' · '.join(filter(None, facts))}"
