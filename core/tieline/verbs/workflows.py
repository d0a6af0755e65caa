"""`tieline workflows`."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from tieline.addresses import OWNER_NAMES, Place, is_abroad
from tieline.agents import presets
from tieline.channels.verdicts import COMMAND_LINE
from tieline.conversations import untrusted
from tieline.conversations.transcript import one_line
from tieline.crew.runs import publish_id
from tieline.crew.workflow import Workflow
from tieline.errors import Problem
from tieline.store.inbox import NOBODY, Item
from tieline.verbs.dispatch import Caller
from tieline.verbs.tables import moment, table
from tieline.verbs.verb import Result, WrongCall
from tieline_protocol.events import Quote
from tieline_protocol.framing import Json

_DELIVERY_SECONDS = 30
_FAILURES = ("failed", "stopped", "undelivered")


async def workflows_list(caller: Caller) -> Result:
    crew = caller.gateway.crew
    crew.review()
    workflows = crew.library.workflows() if crew.exists else {}
    data = [_summary(caller, name, workflow) for name, workflow in workflows.items()]
    listing = table(["NAME", "PERSONA", "TRIGGERS", "NEXT", "LAST"], list(map(_row, data)))
    empty = f"No workflows yet. Write {caller.gateway.home.workflows}/NAME/WORKFLOW.md."
    return Result("\n\n".join([listing or empty, *(each["detail"] for each in data if each["detail"])]), data)


async def workflows_run(caller: Caller, name: str, input: Sequence[str], wait: bool) -> Result:
    crew = caller.gateway.crew
    if wait and not caller.gateway.serving:
        raise Problem("No gateway is running, so there is nothing to wait for. Start one with `tieline run`.")
    workflow, given = crew.library.runnable(name), _inputs(input)
    values, data = workflow.values(given), []
    if caller.agent:  # The task has the owner's authority, and an agent's words may not borrow it.
        data = [Quote(sender=f"input {key}", text=text) for key, text in given.items()]
        values |= {key: f"(the input {key}, quoted below)" for key in given}
    cause = caller.agent.handle if caller.agent else caller.name
    item = crew.runs.start(workflow, cause, values, data=data, hops=caller.hops)
    crew.review()
    if not wait:
        when = "" if caller.gateway.serving else " It begins when the gateway starts."
        text = f"Queued as run {item.id}.{when}\n{_doubt(caller, workflow)}"
        return Result(text.strip(), {"id": item.id, "state": "queued"})
    conversation = caller.directory.get(item.conversation)
    assert conversation
    async with crew.mailbox.waiting(caller.agent, [conversation]):
        if work := caller.directory.busy.get(conversation):
            await asyncio.wait([work])
        await _until_delivered(caller, item)
    run = crew.runs.get(item.id)
    assert run
    detail = untrusted.enclose([Quote(text=run.detail)]) if caller.agent and run.detail else run.detail
    return Result(
        f"Run {run.id}: {run.state}.\n\n{detail}".strip(), run._asdict(), run.state not in _FAILURES
    )


async def workflows_approve(caller: Caller, name: str) -> Result:
    library = caller.gateway.crew.library
    library.review()
    if isinstance(workflow := library.workflows().get(name.lower()), Problem):
        raise workflow
    library.vetting.approve(f"workflows {name.lower()}", COMMAND_LINE)
    return Result(f"Approved {library.runnable(name).path}.", {"name": name.lower(), "state": "ready"})


async def _until_delivered(caller: Caller, item: Item) -> None:
    outbox, settled = caller.services.outbox, asyncio.Event()
    for parcel in outbox.parcels.published(publish_id(item)):
        if parcel.state in ("pending", "sending"):
            outbox.watch(parcel.post, lambda _: settled.set())
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(settled.wait(), _DELIVERY_SECONDS)
            return


def _row(summary: Json) -> list[str]:
    state, last = summary["state"], summary["last_run"]
    next_run = moment(summary["next_run"]) if summary["next_run"] else ""
    return [
        summary["name"],
        f"@{summary['persona']}" if summary["persona"] else "",
        ", ".join(summary["triggers"]) or ("" if state == "invalid" else "by hand"),
        next_run if state == "ready" else state,
        f"{moment(last['began_at'])} {last['state']}" if last else "never",
    ]


def _inputs(pairs: Sequence[str]) -> dict[str, str]:
    given = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals or name.strip() in given:
            raise WrongCall(f"{one_line(pair, 40)!r}: give each input once, as NAME=TEXT.")
        given[name.strip()] = text
    return given


def _summary(caller: Caller, name: str, workflow: Workflow | Problem) -> Json:
    crew = caller.gateway.crew
    last = crew.runs.last(name)
    summary: Json = {"name": name, "state": "invalid", "persona": None, "triggers": [], "next_run": None}
    summary["last_run"] = last and last._asdict()
    if isinstance(workflow, Problem):
        return summary | {"detail": str(workflow)}
    summary |= {"persona": workflow.persona, "triggers": workflow.triggers, "inputs": workflow.inputs}
    summary |= {
        "description": workflow.description,
        "report_to": workflow.report_to,
        "timeout": workflow.timeout,
    }
    if not crew.library.vetting.allows(workflow):
        detail = f"{name} awaits the owner's approval: `tieline workflows approve {name}`."
        return summary | {"state": "held", "detail": detail}
    next_run = crew.library.triggers.next_run(workflow, time.time())
    return summary | {"state": "ready", "next_run": next_run, "detail": _doubt(caller, workflow)}


def _doubt(caller: Caller, workflow: Workflow) -> str:
    """What the file names that does not exist, or cannot run."""
    address = workflow.report_to
    try:
        agent = caller.services.personas.get(workflow.persona).agent
        if agent and presets.resolve(agent).executes_prompt:
            raise Problem(f"@{workflow.persona} runs only commands that you type. Use `cmd:./script`.")
        if address.startswith("@") and address not in OWNER_NAMES and not is_abroad(address):
            caller.services.personas.get(address.partition("~")[0])
        elif address != NOBODY and not address.startswith(("@", "#")):
            caller.services.channels.check_reachable(Place.parse(address).channel)
    except Problem as problem:
        return f"{workflow.path}: {problem}"
    return ""
