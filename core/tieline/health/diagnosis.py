"""The `diagnose` verb: the part of `tieline doctor` that needs the gateway's own view."""

import asyncio
import contextlib
from collections.abc import Iterator

from tieline import userfiles
from tieline.channels.channel import Channel
from tieline.channels.trial import Trial
from tieline.conversations.services import Services
from tieline.conversations.setup import Setup, check_fit_for_guests
from tieline.conversations.transcript import count
from tieline.errors import Problem
from tieline.health.agent import check_agent
from tieline.health.finding import Finding
from tieline.health.readiness import exposure
from tieline.health.status import is_in_use, is_stuck
from tieline.personas import MAIN, Persona, tidy_name
from tieline.verbs.dispatch import Caller
from tieline.verbs.verb import Result
from tieline.verbs.workflows import workflows_list
from tieline_protocol.events import Event, Message

_CONNECT_SECONDS = 30
_WARNING_SECONDS = 1  # A bridge warns of the first things that it reads.
_AGENTS_AT_ONCE = 4


async def diagnose(caller: Caller) -> Result:
    services = caller.services
    caller.gateway.reloader.reread()
    services.config.create_fallback_cwd()  # The agent is checked in it.
    personas, faults = _personas(services)
    in_use = [channel for channel in services.channels.bridges.values() if is_in_use(channel)]
    agents, *channels = await asyncio.gather(
        _agents(services, personas), *(_channel(caller, channel) for channel in in_use)
    )
    findings = [*faults, *agents, *(finding for each in channels for finding in each), *_gateway(caller)]
    if not in_use:
        findings.append(Finding("note", "channels", "None is set up. Run `tieline setup`."))
    findings += [*_routes(services), *await _check_workflows(caller)]
    findings = [each._replace(text=services.config.redact(each.text)) for each in findings]
    return Result(
        "\n".join(f"{each.level}: {each.subject}: {each.text}" for each in findings),
        [each._asdict() for each in findings],
        ok=all(each.level != "fail" for each in findings),
    )


def _personas(services: Services) -> tuple[dict[str, Persona], list[Finding]]:
    """Those that can work, and what is wrong with the others."""
    personas, faults = {}, []
    try:
        names = services.personas.names()
    except Problem as problem:
        return {}, [Finding("fail", "personas", str(problem))]
    for name in names:
        try:
            persona = services.personas.get(name)
            if not persona.cwd.is_dir():
                raise Problem(f"Its folder {persona.cwd} does not exist. Make it, or correct `cwd`.")
            personas[name] = persona
        except Problem as problem:
            faults.append(Finding("fail", _subject(name), str(problem)))
    if len(names) > 1 and not faults:
        faults.append(Finding("ok", "personas", ", ".join(f"@{name}" for name in names)))
    return personas, faults


async def _check_workflows(caller: Caller) -> list[Finding]:
    return [
        Finding("note" if each["state"] == "held" else "fail", f"workflow {each['name']}", each["detail"])
        for each in (await workflows_list(caller)).data
        if each["detail"]
    ]


def _subject(persona: str) -> str:
    return "agent" if persona == MAIN else f"@{persona}"


async def _agents(services: Services, personas: dict[str, Persona]) -> list[Finding]:
    """Each check costs a request to a model, so personas that are alike share one."""
    distinct: dict[object, Persona] = {}
    for each in sorted(personas.values(), key=lambda persona: persona.name != MAIN):
        distinct.setdefault((each.agent, each.model, each.tools, each.save, *sorted(each.env.items())), each)
    room = asyncio.Semaphore(_AGENTS_AT_ONCE)

    async def check(persona: Persona) -> Finding:
        async with room:
            return await check_agent(services, persona, _subject(persona.name))

    return await asyncio.gather(*map(check, distinct.values()))


class _Probe(Trial):
    """Confirms nothing. A message that its bridge will not offer again is stored, as by a gateway."""

    def __init__(self, services: Services, channel: Channel) -> None:
        super().__init__(channel.folder, services.config.home, services.config.env)
        self._services = services

    def receive(self, channel: Channel, event: Event) -> None:
        super().receive(channel, event)
        if isinstance(event, Message) and self.unacknowledgeable:
            self._services.channels.receive(self, self.unacknowledgeable.pop())


async def _channel(caller: Caller, channel: Channel) -> list[Finding]:
    channels, name = caller.services.channels, channel.name
    if channel.state == "starting" and caller.gateway.serving:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CONNECT_SECONDS):
                await channels.until(lambda: (channels.get(name) or channel).state != "starting")
        channel = channels.get(name) or channel
    elif channel.state == "starting":
        try:
            async with _Probe(caller.services, channel) as probe:
                if await probe.until_settled(_CONNECT_SECONDS):
                    await probe.until(lambda: probe.warning or probe.state != "running", _WARNING_SECONDS)
        except Problem as problem:
            return [Finding("fail", name, str(problem))]
        channel = probe
    if channel.state != "running":
        return [Finding("fail", name, f"{channel.state}: {_advice(channel)}")]
    remarks = filter(None, [channel.warning and channel.detail, channel.folder.detail])
    connected = Finding("ok", name, f"Connected. The owner is {', '.join(channel.folder.owners)}.")
    return [connected, *(Finding("note", name, remark) for remark in remarks)]


def _advice(channel: Channel) -> str:
    name = channel.name
    logs = f"`tieline channels logs {name}` and `tieline channels check {name}` show more."
    fix = {
        "missing_env": f"Run `tieline setup {name}`.",
        "failed": f"Run `tieline setup {name}` to give new values.",
        "reconnecting": "It keeps trying. Check the network, the proxy and the server's address.",
        "crashed": logs,
        "starting": f"It has not connected in {_CONNECT_SECONDS} seconds. {logs}",
        "unapproved": f"Look it over, then run `tieline channels approve {name}`.",
    }.get(channel.state, "")
    return f"{channel.detail}\n{fix}".strip()


def _gateway(caller: Caller) -> Iterator[Finding]:
    config = caller.services.config
    # With no gateway and no `cwd`, the folder is only where doctor was run.
    if (caller.gateway.serving or config.settings.cwd) and (warning := exposure(config.home, config.cwd)):
        yield Finding("note", "folder", warning)
    if caller.gateway.serving and config.is_fallback_cwd:
        yield Finding("note", "folder", f"The agent works in {config.describe_cwd()}")
    if caller.gateway.serving:
        yield Finding("ok", "gateway", "Running. The agent and channels were checked in its environment.")
    for held in caller.gateway.reloader.proposals.values():
        yield Finding("note", held.name, f"{held.summary} To approve: `{held.command}`.")
    undelivered = caller.services.outbox.parcels.undelivered()
    if stuck := {each.post for each in undelivered if each.is_message and is_stuck(each)}:
        yield Finding(
            "note", "outbox", f"{count(len(stuck), 'message')} not delivered: see `tieline outbox`."
        )


def _routes(services: Services) -> Iterator[Finding]:
    """Who serves each channel's owner and guests."""
    for name, settings in services.config.settings.channels.items():
        subject = f"[channels.{name}]"
        try:
            for persona in filter(None, [settings.persona, *settings.chats.values()]):
                _check_persona(services, persona)
            guests = userfiles.split_ids(settings.guests) + ["alerts"] * settings.wakes
            if guests:
                persona = _guest_persona(services, settings.guest_persona).name
                is_open = settings.guests and not settings.approve_replies
                replies = " Its replies go out unseen (`approve_replies`)." if is_open else ""
                yield Finding(
                    "note" if is_open else "ok", subject, f"@{persona} serves {', '.join(guests)}.{replies}"
                )
        except Problem as problem:
            yield Finding("fail", subject, str(problem))


def _check_persona(services: Services, name: str) -> None:
    if "/" in name:
        from tieline.projects.outgoing import split

        split(services.config, f"@{tidy_name(name)}")
    else:
        services.personas.get(name)


def _guest_persona(services: Services, name: str | None) -> Persona:
    if not name or name.strip(" @").lower() == MAIN:
        raise Problem(f"Guests and alerts are ignored until it has a `guest_persona` other than {MAIN}.")
    persona = services.personas.get(name)
    agent = persona.agent or services.default_agent() or "shell"
    check_fit_for_guests(Setup(persona, agent, persona.cwd, "ask"), services.config.cwd)
    return persona
