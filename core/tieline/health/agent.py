"""Asks an agent one short question, to see that it is installed, is logged in and answers."""

import asyncio
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import structs

from tieline.agents import adapters, presets
from tieline.agents.api import Advice, Prompt, Question, SessionSpec, Text, TurnEvent
from tieline.agents.pool import Pool
from tieline.conversations.services import Services
from tieline.conversations.setup import (
    Setup,
    agent_label,
    check_fit_for_guests,
    find_untrusted_files,
    is_trusted,
)
from tieline.conversations.transcript import one_line
from tieline.errors import Problem
from tieline.health.finding import Finding
from tieline.personas import Persona
from tieline.render import code
from tieline.userfiles import split_ids

_PROMPT = "This is a connection test. Use no tools. Reply with the one word OK."
_ANSWER_SECONDS = 120
_AT_THE_TERMINAL = Advice(
    where="",
    retry="try again",
    other_agent="choose another agent with `tieline setup`",
    other_folder="Create it, or set `cwd` to another.",
    after_error="Run the agent by hand to see more.",
)


class _Refuser:
    """Hears the answer, and allows nothing."""

    def __init__(self) -> None:
        self.text = ""
        self.has_asked = False

    def hear(self, event: TurnEvent) -> None:
        if isinstance(event, Text):
            self.text += event.delta

    async def ask(self, question: Question) -> str | None:
        self.has_asked = True
        return next((choice.id for choice in question.choices if choice.kind == "reject_once"), None)


async def check_agent(services: Services, persona: Persona, subject: str) -> Finding:
    if not (name := persona.agent or services.default_agent()):
        lacking = adapters.missing(services.config.home)
        advice = (
            f"{lacking[0]} lacks its adapter: run `tieline setup`." if lacking else presets.HOW_TO_GET_ONE
        )
        return Finding("fail", subject, f"No coding agent is ready. {advice}")
    guest_personas = _list_guest_personas(services, name)
    try:
        _check_project_guests(services, name, guest_personas)
    except Problem as problem:
        return Finding("fail", subject, str(problem))
    if name == "shell":
        return Finding("ok", subject, "shell is built in. It runs the command that you type, once approved.")
    began, label = time.monotonic(), agent_label(name)
    setup = Setup(persona, name, persona.cwd, "ask")
    try:
        agent, untrusted_files = presets.resolve(name), find_untrusted_files(services, setup)
        with TemporaryDirectory() if untrusted_files else nullcontext(persona.cwd) as cwd:
            heard, asking_mode = await _ask(services, structs.replace(setup, cwd=Path(cwd)))
    except TimeoutError:
        silence = f"{label} gave no answer in {_ANSWER_SECONDS} seconds."
        return Finding("fail", subject, f"{silence} Run it by hand, and check its login and the network.")
    except Problem as problem:
        return Finding("fail", subject, str(problem))
    if not (heard.text.strip() or heard.has_asked):
        advice = (
            f"Run `{agent.login}` to check its login." if agent.login else "Check its login and its model."
        )
        return Finding("fail", subject, f"{label} ended its turn without a word. {advice}")
    answer = f"“{one_line(heard.text, 60)}”" if heard.text.strip() else "with a tool, which was refused,"
    sentences = [f"{label} answered {answer} in {time.monotonic() - began:.1f} s."]
    if agent.is_generic:
        sentences.append(
            f"Its mode is set to {code(asking_mode)}." if asking_mode else "It lists no asking mode."
        )
    sentences.append(agent.describe_approval_limits())
    if untrusted_files:
        sentences.append(
            f"It ran in an empty folder, because it would load {untrusted_files[0]} and {persona.cwd} is not "
            "trusted. Your first message there asks for trust."
        )
    is_unbounded = agent.is_generic and bool(guest_personas)
    if is_unbounded:
        sentences.append("It serves guests. Unless you know that it always asks, give them a preset's agent.")
    return Finding("note" if is_unbounded else "ok", subject, " ".join(filter(None, sentences)))


def _list_guest_personas(services: Services, agent: str) -> list[tuple[Persona, str | None]]:
    """Return each persona that serves guests with `agent`, and the project's name if the guest is one."""
    settings = services.config.settings
    names: list[tuple[str, str | None]] = [
        (channel.guest_persona, None)
        for channel in settings.channels.values()
        if channel.guest_persona and (channel.guests or channel.wakes)
    ]
    for project, grant in settings.projects.items():
        if grant.authority == "guest":
            names += [(name, project) for name in split_ids(grant.personas)]
    personas = []
    for name, project_name in names:
        with suppress(Problem):  # A persona that does not load has a finding of its own.
            persona = services.personas.get(name)
            if (persona.agent or services.default_agent()) == agent:
                personas.append((persona, project_name))
    return personas


def _check_project_guests(services: Services, agent: str, personas: list[tuple[Persona, str | None]]) -> None:
    """A channel's guest persona is checked with that channel's settings."""
    for persona, project in personas:
        try:
            if project:
                check_fit_for_guests(Setup(persona, agent, persona.cwd, "ask"), services.config.cwd)
        except Problem as problem:
            raise Problem(f"[projects.{project}] is a guest of @{persona.name}. {problem}") from None


async def _ask(services: Services, setup: Setup) -> tuple[_Refuser, str | None]:
    """Return the listener of one test turn, and the session's `asking_mode`."""
    agent, persona, listener = presets.resolve(setup.agent), setup.persona, _Refuser()
    agent.settings(tools=persona.tools, save=persona.save)  # Raises if it cannot honour them.
    spec = SessionSpec(
        key="doctor",
        agent=setup.agent,
        cwd=setup.cwd,
        env=services.agent_env() | dict(persona.env),
        model=persona.model,
        tools="none" if agent.supports_no_tools else "all",
        save=not agent.supports_no_save,
        trusted=is_trusted(services, setup),
        advice=_AT_THE_TERMINAL,
    )
    # A process of its own waits behind no turn, and reads the login afresh.
    pool = Pool(services.config.home, max_processes=1, idle_seconds=_ANSWER_SECONDS)
    try:
        async with asyncio.timeout(_ANSWER_SECONDS), pool.session(spec) as session:
            await session.prompt(Prompt(_PROMPT), listener)
    finally:
        await pool.close()
    return listener, session.asking_mode
