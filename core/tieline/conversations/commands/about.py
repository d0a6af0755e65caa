"""Commands that only tell."""

import time

from tieline.agents import presets
from tieline.conversations.checkouts import branch_of
from tieline.conversations.commands import COMMANDS
from tieline.conversations.commands.call import Call
from tieline.conversations.setup import Setup, agent_label, setup_of
from tieline.conversations.transcript import count, money, one_line, total
from tieline.errors import Problem
from tieline.render import code, escape


async def help(call: Call) -> str:
    lines = [
        "Write to give the agent a task. Commands start with `/` or `!`.",
        "",
        *(f"- {code(f'/{each.name} {each.arguments}'.strip())} {each.summary}" for each in COMMANDS.values()),
    ]
    if own := [name for name in call.conversation.agent_commands if name not in COMMANDS]:
        lines += ["", f"The agent's own: {', '.join(code(f'/{name}') for name in own)}"]
    return "\n".join(lines)


async def status(call: Call) -> str:
    conversation, services = call.conversation, call.services
    setup, turn = setup_of(conversation), conversation.turn
    branch = await branch_of(setup.cwd, services.agent_env())
    folder = str(setup.cwd) if conversation.is_private else setup.cwd.name
    if turn:
        seconds = time.monotonic() - turn.transcript.began
        now = f"working on “{escape(one_line(turn.item.request.text, 60))}” for {seconds:.0f} s"
    else:
        now = "idle"
    facts = {
        "Agent": f"{code(agent_label(setup.agent))} as {code('@' + setup.persona.name)}",
        "Model": code(model) if (model := call.memory.model or setup.persona.model) else "",
        "Folder": code(folder) + (f" on {code(branch)}" if branch else ""),
        "Approvals": _describe_approvals(setup),
        "Now": now,
        "Waiting": count(len(conversation.queue), "message") if conversation.queue else "",
    }
    if conversation.is_private:
        active = (each for each in services.channels.bridges.values() if each.folder.state != "missing_env")
        facts["Channels"] = ", ".join(
            f"{each.name} {each.state}" for each in active if each.state != "disabled"
        )
        stuck = [
            each for each in services.outbox.parcels.undelivered() if each.state in ("failed", "unknown")
        ]
        facts["Not delivered"] = f"{count(len(stuck), 'message')}: see `tieline outbox`" if stuck else ""
    return "\n".join(f"- **{name}:** {value}" for name, value in facts.items() if value)


def _describe_approvals(setup: Setup) -> str:
    try:
        agent = presets.resolve(setup.agent)
    except Problem:  # `/status` must still show which agent is misconfigured.
        return setup.approvals
    mode, limits = setup.approvals if agent.asks else "none", agent.describe_approval_limits()
    return f"{mode}. {limits}" if limits and mode != "auto" else mode


async def usage(call: Call) -> str:
    turn, used = call.conversation.turn, call.memory.usage
    used = total(used, turn.transcript.usage) if turn else used
    lines = []
    if used.input_tokens or used.output_tokens:
        lines.append(f"- **Tokens:** {used.input_tokens:,} in, {used.output_tokens:,} out")
    if used.context_size:
        lines.append(f"- **Context:** {used.context_used:,} of {used.context_size:,} tokens")
    if used.cost:
        lines.append(f"- **Cost:** {money(used)}")
    return call.privately("\n".join(lines) or "The agent has reported no usage in this session.")


async def whoami(call: Call) -> str:
    conversation = call.conversation
    return f"You are the owner, {code(call.item.request.sender)}. This is {code(str(conversation.place))}."
