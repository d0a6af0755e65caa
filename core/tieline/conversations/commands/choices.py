"""Commands that choose the model, the agent and what needs approval."""

from tieline import userfiles
from tieline.agents import presets
from tieline.agents.prompts import paragraphs
from tieline.conversations.commands.call import Call, Mistake
from tieline.conversations.setup import agent_label, open_session, setup_of
from tieline.conversations.turn import Turn
from tieline.errors import Problem
from tieline.render import code
from tieline.store.conversations import Approvals

_MODES: dict[Approvals, str] = {
    "ask": "the agent asks before it changes anything",
    "edits": "edits inside its folder need no approval",
    "auto": "nothing needs approval",
}
_GENERIC_MODES: dict[Approvals, str] = {"ask": "the agent asks before it acts, where tieline can make it"}
_MOST_MODELS = 24


async def mode(call: Call) -> str | None:
    setup = setup_of(call.conversation)
    agent = presets.resolve(setup.agent)
    if not agent.asks:
        raise Mistake("This agent has no permission step: it acts without asking.")
    modes = _MODES | _GENERIC_MODES if agent.is_generic else _MODES
    limits = agent.describe_approval_limits()
    if not call.argument:
        meanings = "\n".join(f"- {code(name)}: {meaning}" for name, meaning in modes.items())
        text = paragraphs(f"The mode is {code(setup.approvals)}.", meanings, limits, "Which one?")
        return call.pick(text, ((name, f"/mode {name}") for name in _MODES))
    for name, meaning in modes.items():
        if name == call.argument.lower():
            call.memory.approvals = name
            call.conversation.save()
            return paragraphs(f"In this conversation, {meaning}.", "" if name == "auto" else limits)
    raise Mistake(f"The modes are {', '.join(map(code, _MODES))}.")


async def model(call: Call) -> str | None:
    wanted, setup = call.argument.casefold(), setup_of(call.conversation)
    await Turn(call.conversation, call.item, setup).request_trust()
    async with open_session(call.conversation, setup, call.item) as session:
        models = await session.models()
        exact = [each for each in models.choices if wanted in (each.id.casefold(), each.label.casefold())]
        matches = exact[:1] or [
            each for each in models.choices if wanted in f"{each.id} {each.label}".casefold()
        ]
        if models.choices and not matches:
            hint = userfiles.did_you_mean(wanted, (each.id for each in models.choices))
            raise Mistake(f"The agent offers no model like {code(call.argument)}.{hint} /model lists them.")
        if not wanted and not matches:
            raise Mistake("This agent offers no choice of model.")
        if not wanted or len(matches) > 1:
            more = " There are more: `/model PART` narrows them." * (len(matches) > _MOST_MODELS)
            text = f"The model is {code(models.current or 'the default')}.{more}"
            return call.pick(text, ((each.label, f"/model {each.id}") for each in matches[:_MOST_MODELS]))
        chosen = matches[0].id if matches else call.argument
        await session.set_model(chosen)
    call.memory.model = chosen
    call.conversation.save()
    return f"The model is now {code(chosen)}."


async def agent(call: Call) -> str | None:
    conversation, personas = call.conversation, call.services.personas.names()
    name = call.argument.removeprefix("@")
    if name.lower() in (*personas, *presets.PRESETS):  # Phones capitalise.
        name = name.lower()
    if not name:
        crew = [f"@{persona}" for persona in personas] if len(personas) > 1 else []
        names = [*crew, *presets.installed(call.services.config.home)]
        if not names:
            raise Mistake(f"No coding agent is installed. {presets.HOW_TO_GET_ONE}")
        return call.pick(
            "Which one? That starts a new session.", ((each, f"/agent {each}") for each in names)
        )
    project, slash, _ = name.lower().partition("/")
    if slash and project in call.services.config.settings.projects:
        call.memory.persona = name.lower()
        conversation.save()
        return f"This chat now goes to {code('@' + name)}. `/agent main` brings it back."
    if name in personas:
        call.memory.persona, call.memory.agent, call.memory.cwd = name, None, None
        call.memory.approvals = None
    else:
        _check_agent(call, name, personas)
        call.memory.agent = name
    call.memory.model = None
    await conversation.forget_session()
    setup = setup_of(conversation)
    reply = f"A new session with {code(agent_label(setup.agent))} as {code('@' + setup.persona.name)}."
    return f"{reply} {presets.resolve(setup.agent).describe_approval_limits()}".rstrip()


def _check_agent(call: Call, name: str, personas: list[str]) -> None:
    """Before the switch, which ends the session."""
    if ":" not in name and name not in presets.PRESETS:
        hint = userfiles.did_you_mean(name, [*personas, *presets.PRESETS])
        raise Mistake(f"There is no agent or persona {code(name)}.{hint} /agent lists them.")
    try:
        agent = presets.resolve(name)
    except Problem as problem:
        raise Mistake(str(problem)) from None
    if agent.package and name not in presets.installed(call.services.config.home):
        install = code("tieline setup" if agent.adapts else f"npm install -g {agent.package}")
        raise Mistake(f"{code(name)} is not installed where tieline runs. Run {install} there first.")
